//! `--probe-argv`, and its place among the values of `--probe`.

use crate::contract::ProbeDraft;
use clap::{Arg, ArgAction, ArgMatches, Command};

const AS_LINE: &str = "probe";
const AS_LIST: &str = "probe-argv";

/// Every probe of the command line, in the order in which they were typed: one can use what an earlier one builds.
pub struct ProbeFlags(pub Vec<ProbeDraft>);

impl clap::FromArgMatches for ProbeFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut placed = Vec::new();
        for flag in [AS_LINE, AS_LIST] {
            let places = matches.indices_of(flag).into_iter().flatten();
            let probes = matches.get_many::<ProbeDraft>(flag).into_iter().flatten();
            placed.extend(places.zip(probes.cloned()));
        }
        placed.sort_by_key(|(place, _)| *place);
        Ok(Self(placed.into_iter().map(|(_, probe)| probe).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for ProbeFlags {
    fn augment_args(command: Command) -> Command {
        let as_line = Arg::new(AS_LINE)
            .long(AS_LINE)
            .value_name("CMD")
            .value_parser(str::parse::<ProbeDraft>)
            .help(
                "A command that passes once the goal is met; it never reaches a shell (repeatable)",
            );
        let as_list = Arg::new(AS_LIST)
            .long(AS_LIST)
            .value_name("JSON")
            .value_parser(ProbeDraft::from_json)
            .help("The same as a list of words, which may hold any character");
        command.args([as_line, as_list].map(|flag| flag.action(ArgAction::Append)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
