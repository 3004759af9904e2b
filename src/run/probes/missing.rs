//! Notices a probe whose program or script is missing, or is the host's and not shown in the sandbox.

use crate::base::path::{self, AnyPath, RelPath};
use crate::base::{names, text};
use crate::contract::Probe;
use crate::model::{ProbeOutcome, ProbeReason, ProbeStatus};
use crate::run::context::RunContext;
use crate::survey::{Program, find_program};
use std::path::Path;

/// How shells and interpreters say that a file is missing. Some words lack their first letter, whose case varies.
const COMPLAINTS: [&str; 5] = [
    "No such file",
    "not found",
    "annot open",
    "an't open",
    "annot find",
];

/// The outcome of a probe whose program is not there, and cannot come from the run, the setup or an earlier probe.
pub fn skip_if_never_there(context: &RunContext<'_>, index: usize) -> Option<ProbeOutcome> {
    let RunContext {
        contract, survey, ..
    } = context;
    let name = &contract.probes[index].argv[0];
    let places = match survey.tools.programs.get(name)? {
        Program::OutOfSight(folder) => {
            return Some(ProbeOutcome::skipped(ProbeReason::OutOfSight(
                folder.into(),
            )));
        }
        Program::Missing(places) => places,
        Program::At(_) | Program::Unknown => return None,
    };
    let may_be_built = !contract.setup.is_empty() || index > 0;
    let may_come = |real: &Path| match RelPath::within(&contract.root, real) {
        Some(inside) => may_be_built || survey.zones.in_scope(&inside),
        None => may_be_built && survey.tools.is_in_store(real),
    };
    if places
        .iter()
        .filter_map(|place| path::real(place))
        .any(|real| may_come(&real))
    {
        return None;
    }
    let cause = if !name.contains('/') {
        "it is not on your PATH"
    } else if places.iter().any(|place| place.exists()) {
        "it is not executable"
    } else {
        "there is no such file"
    };
    Some(ProbeOutcome::skipped(ProbeReason::CannotStart {
        program: text::word(name.as_bytes()),
        cause: cause.to_owned(),
    }))
}

/// Turns a failure for want of one of the host's programs into a skip that names the folder to `--read`.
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
