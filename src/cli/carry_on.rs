//! `escrow continue`

use super::amendment_flags::AmendmentFlags;
use super::flags::Verbosity;
use super::review;
use crate::commands::carry_on::{self, Continue};
use crate::commands::stored;
use crate::contract::distinct_ports;
use crate::store::Store;
use anyhow::Result;
use std::num::NonZeroU16;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  escrow continue                        the agent gets the last verdict and failures
  escrow continue \"also handle zero\" --scope tests
  escrow continue ygj4j2zn --from 1";

/// Give a run's agent another turn, with its files and its conversation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's id, or the start of one [default: this project's latest]
    run: Option<String>,
    /// What the agent is to do next
    instruction: Option<String>,
    /// Go back to the files and the conversation of this turn, from 1
    #[arg(long, value_name = "N")]
    from: Option<usize>,
    /// A further folder or file that the agent may change (repeatable)
    #[arg(long, value_name = "PATH")]
    scope: Vec<PathBuf>,
    #[command(flatten)]
    amendment: AmendmentFlags,
    /// A further port of the agent's sandbox to show on this machine's loopback (repeatable)
    #[arg(long, value_name = "PORT")]
    publish: Vec<NonZeroU16>,
    /// Verify, but do not merge
    #[arg(long)]
    hold: bool,
    /// Another model for the agent
    #[arg(long)]
    model: Option<String>,
    /// Keep only the files: start a new conversation, without your set-up
    #[arg(long)]
    fresh: bool,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
    /// The project. With an id: where that run's project is now
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Any command as the agent, in place of the run's own
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

impl Args {
    pub fn run(mut self, verbosity: Verbosity) -> Result<u8> {
        if self.instruction.is_none() && !self.run.as_deref().map_or(Ok(true), may_be_id)? {
            self.instruction = self.run.take();
        }
        let (store, run) = stored::open_locked_run(self.run.as_deref(), self.root.as_deref())?;
        let place = stored::project_of(&run, self.root.as_deref())?;
        let scope = self.scope.iter().map(|path| place.inside("--scope", path));
        let options = Continue {
            scope: scope.collect::<Result<_, _>>()?,
            amendment: self.amendment.resolve(&place)?,
            publish: distinct_ports(&self.publish),
            root: self.root,
            lane: self.lane,
            from: self.from,
            instruction: self.instruction,
            command: self.command,
            model: self.model,
            fresh: self.fresh,
            hold: self.hold,
        };
        review::run_and_review(
            carry_on::prepare(&store, &run, options)?,
            Some(run),
            self.json,
            verbosity,
        )
    }
}

/// A word by itself is an id if a run's starts with it, or if it has a digit, as a mistyped one would.
fn may_be_id(word: &str) -> Result<bool> {
    let store = Store::locate()?;
    let is_known = store
        .runs(None)?
        .iter()
        .any(|run| run.id().starts_with(word))
        || store.find_unfinished(word)?.is_some();
    Ok(is_known
        || (word.chars().all(|c| c.is_ascii_alphanumeric())
            && word.contains(|c: char| c.is_ascii_digit())))
}
