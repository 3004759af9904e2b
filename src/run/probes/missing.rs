//! Notices a probe that failed only because a program or script of the host's is not shown in the sandbox.

use crate::base::names;
use crate::base::path::AnyPath;
use crate::contract::Probe;
use crate::model::{ProbeOutcome, ProbeReason, ProbeStatus};
use crate::run::context::RunContext;
use crate::survey::find_program;
use std::path::Path;

/// How shells and interpreters say that a file is missing. Some words lack their first letter, whose case varies.
const COMPLAINTS: [&str; 5] = [
    "No such file",
    "not found",
    "annot open",
    "an't open",
    "annot find",
];

/// Turns such a failure into a skip that names the folder to `--read`.
///
/// Only the user's own code may lead to that advice. So with the agent's changes, the folder has to be the one that
/// was missing `before`, on the untouched project.
pub fn skip_if_out_of_sight(
    context: &RunContext<'_>,
    probe: &Probe,
    outcome: ProbeOutcome,
    before: Option<&ProbeOutcome>,
) -> ProbeOutcome {
    let Some(folder) = missing_folder(context, probe, &outcome) else {
        return outcome;
    };
    let is_trusted = match before {
        Some(before) => before.needs_read() == Some(&folder),
        None => !context.contract.untrusted,
    };
    if is_trusted {
        outcome.into_skipped(ProbeReason::OutOfSight(folder))
    } else {
        outcome
    }
}

fn missing_folder(
    context: &RunContext<'_>,
    probe: &Probe,
    outcome: &ProbeOutcome,
) -> Option<AnyPath> {
    if outcome.status != ProbeStatus::Fail {
        return None;
    }
    let complaints = outcome
        .tail
        .lines()
        .filter(|line| COMPLAINTS.iter().any(|words| line.contains(words)));
    let words = complaints.flat_map(|line| line.split([' ', ':', '\'', '"', '`', ',']));
    // A shell exits 126 or 127 when it cannot run a command.
    let could_not_run = matches!(outcome.exit, Some(126 | 127));
    let script = script_of(context, probe);
    for path in words.filter(|word| word.starts_with('/')) {
        let is_code =
            could_not_run || script == Some(path) || find_program(path, Path::new("/")).is_some();
        if is_code
            && let Some(folder) = context.survey.tools.out_of_sight(
                Path::new(path),
                context.system,
                &context.contract.root,
            )
        {
            return Some(folder.into());
        }
    }
    None
}

/// The first argument of a probe whose program is an interpreter.
fn script_of<'a>(context: &RunContext<'_>, probe: &'a Probe) -> Option<&'a str> {
    let [program, script, ..] = &probe.argv[..] else {
        return None;
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    let interpreters = context
        .profiles
        .every(|profile| &profile.testing.interpreters);
    names::any_matches(interpreters, name.as_bytes()).then_some(script)
}
