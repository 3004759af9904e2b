//! What the agent is told.

use crate::base::text;
use crate::contract::Contract;
use crate::model::ProbeStatus;
use crate::receipt::Receipt;
use std::fmt::Write;

/// With the longest goal, this still fits in one argument.
const MAX_FEEDBACK_BYTES: usize = 16 << 10;

pub fn brief(contract: &Contract, feedback: &str) -> String {
    let mut out = contract
        .goal
        .as_ref()
        .map(|goal| format!("Goal:\n{goal}\n\n"))
        .unwrap_or_default();
    out +=
        "You may change or create only these paths. Any other write is refused or voids the run:\n";
    contract
        .scope
        .iter()
        .for_each(|path| _ = writeln!(out, "- {}", path.word_from(&contract.cwd)));
    if !contract.probes.is_empty() {
        out += "\nWhen you stop, these commands run on your changes, and they alone decide whether the changes are kept:\n";
    }
    for probe in &contract.probes {
        _ = writeln!(
            out,
            "- {} (must exit {})",
            text::command(&probe.argv),
            probe.exit
        );
    }
    out += "\nLeave your changes in the files. Do not commit or use git stash: .git is thrown away, and so are build products \
            and ignored files.\n";
    if !contract.allow_test_changes {
        out += "Do not weaken, skip or delete tests: the commands also run without your changes to tests. You may add tests.\n";
    }
    out + feedback
}

/// What the next attempt learns from the last. If there are holdouts, every probe can read them, and so says only
/// whether it passed.
pub fn feedback(contract: &Contract, last: &Receipt) -> String {
    let is_blind = !contract.holdout.is_empty();
    let mut out = format!(
        "\nYour last attempt ended as: {}. Its accepted changes are still in place.\n",
        last.verdict
    );
    for flag in last.violations.iter().take(20) {
        _ = writeln!(
            out,
            "- {} was dropped: {}",
            flag.path,
            flag.reason.as_deref().unwrap_or_default()
        );
    }
    if !last.blocked.is_empty() {
        _ = writeln!(
            out,
            "- These writes were refused: {}",
            text::few(last.blocked.iter().map(|flag| &flag.path), 10)
        );
    }
    last.review
        .iter()
        .filter(|_| !is_blind)
        .for_each(|reason| _ = writeln!(out, "- {reason}"));
    for probe in &last.probes {
        _ = writeln!(out, "\n{}: {}", probe.status, text::command(&probe.argv));
        if probe.status != ProbeStatus::Pass && !is_blind {
            [&probe.reason, &probe.tail]
                .into_iter()
                .flatten()
                .for_each(|text| _ = writeln!(out, "{text}"));
        }
    }
    out.truncate(out.floor_char_boundary(MAX_FEEDBACK_BYTES));
    out
}
