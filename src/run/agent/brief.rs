//! What the agent is told.

use crate::base::text;
use crate::contract::Contract;
use crate::gateway::NODE_PROXY_SWITCH;
use crate::model::{Facts, GIVE_UP, OUTPUT, Verdict};
use crate::run::context::RunContext;

/// With the longest goal, the brief still fits in one argument.
pub const MAX_FEEDBACK_BYTES: usize = 12 << 10;
const MAX_VIOLATIONS_LISTED: usize = 20;

/// The goal, and what holds for every turn.
pub fn rules(context: &RunContext<'_>) -> String {
    let contract = context.contract;
    let mut out = String::new();
    if let Some(goal) = &contract.goal {
        out += &format!("Goal:\n{goal}\n\n");
    }
    out +=
        "You may change or create only these paths. Any other write is refused or voids the run:\n";
    for path in &contract.scope {
        out += &format!("- {}\n", path.word_from(&contract.cwd));
    }
    if !contract.probes.is_empty() {
        out += "\nWhen you stop, these commands run on your changes, \
                and they alone decide whether the changes are kept:\n";
    }
    for probe in &contract.probes {
        out += &format!(
            "- {} (must exit {})\n",
            text::command(&probe.argv),
            probe.exit
        );
    }
    out += "\nLeave your changes in the files. You may commit them too, but do not use git stash: \
            a stash is thrown away, and so are build products and ignored files.\n";
    if !contract.allow_test_changes {
        out += "Do not weaken, skip or delete tests: the commands also run without your changes to tests. \
                You may add tests, and one that fails without your fix is the best evidence for it.\n";
    }
    out += &format!(
        "If the goal cannot be met honestly, write why to the file {OUTPUT}/{GIVE_UP} ($ESCROW_GIVE_UP), and stop. \
         That is a good answer, and special-casing or disarming the tests is not.\n"
    );
    out += &format!(
        "If you need a host or a local port that is refused, ask the user to run `escrow allow {} --allow-host HOST`, or \
         `--forward PORT`. Node's own fetch reaches a host only with {NODE_PROXY_SWITCH}=1.\n",
        context.run.id()
    );
    let offline: Vec<_> = context.survey.tools.offline_env.keys().collect();
    if !offline.is_empty() {
        out += &format!(
            "Then unset whichever of these keeps your tool offline: {}.\n",
            text::few(offline, usize::MAX)
        );
    }
    out
}

/// What is new in this attempt or turn.
pub fn message(contract: &Contract, feedback: &str) -> String {
    match &contract.session.prompt {
        Some(prompt) if contract.goal.is_some() => {
            format!("{feedback}\nThe user now asks:\n{prompt}\n")
        }
        Some(prompt) => format!("{feedback}\n{prompt}\n"),
        None => feedback.to_owned(),
    }
}

/// What the next attempt learns from the last.
pub fn feedback(contract: &Contract, verdict: Verdict, last: &Facts) -> String {
    // Every probe can read the holdouts, so with any of those it says only whether it passed.
    let may_quote_probes = contract.holdout.is_empty();
    let mut out = format!(
        "\nYour last attempt ended as: {verdict}. Its accepted changes are still in place.\n"
    );
    for violation in last.violations.iter().take(MAX_VIOLATIONS_LISTED) {
        out += &format!("- {} was dropped: {}\n", violation.path, violation.reason);
    }
    if !last.blocked.is_empty() {
        let paths = last.blocked.iter().map(|write| &write.path);
        out += &format!("- These writes were refused: {}\n", text::few(paths, 10));
    }
    if may_quote_probes {
        for finding in &last.findings {
            out += &format!("- {finding}\n");
        }
    }
    for probe in &last.probes {
        out += &format!("\n{}: {}\n", probe.after.status, text::command(&probe.argv));
        if probe.after.is_accepted() || !may_quote_probes {
            continue;
        }
        if let Some(reason) = &probe.after.reason {
            out += &format!("{reason}\n");
        }
        if !probe.after.tail.is_empty() {
            out += &format!("{}\n", probe.after.tail);
        }
    }
    out.truncate(out.floor_char_boundary(MAX_FEEDBACK_BYTES));
    out
}
