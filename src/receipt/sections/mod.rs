//! What a receipt says and in which order, for every format that people read.

mod row;
mod run_rows;

pub use row::{Row, Section, Tone};
pub use run_rows::change_rows;

use super::{ObstacleRow, Receipt};
use crate::base::text::{self, few};
use crate::model::{PathNote, RunState, Verdict};
use run_rows::{attempt_row, probe_rows, quoted_row};
use std::collections::BTreeSet;

/// Any other list of paths gets this share of the rows that the changes get, but at least `MIN_PATHS_SHOWN`.
const CHANGES_PER_OTHER_PATH: usize = 5;
const MIN_PATHS_SHOWN: usize = 10;
const MAX_HOSTS_SHOWN: usize = 10;
const MAX_RUNS_SHOWN: usize = 5;

/// The parts between the verdict and the next action. Empty ones are left out.
pub fn sections(receipt: &Receipt, max_changes: usize) -> Vec<Section> {
    let max_paths = MIN_PATHS_SHOWN.max(max_changes / CHANGES_PER_OTHER_PATH);
    let paths = |title: &str, notes: &[PathNote]| {
        Section::limited(title, notes.iter().map(Row::for_path), max_paths)
    };
    let problems = |title: &str, notes: &[PathNote]| {
        Section::limited(title, notes.iter().map(Row::for_problem), max_paths)
    };
    let probes = receipt
        .probes
        .iter()
        .flat_map(|probe| probe_rows(probe, max_paths));
    let quoted = receipt.quoted.iter().map(quoted_row);
    let mut sections = vec![
        problems(
            "Your uncommitted work that this run removes",
            &receipt.removes_uncommitted,
        ),
        problems(
            "Changes that your tools run or obey without being asked",
            &receipt.runs_on_host,
        ),
        changes(receipt, max_changes),
        problems("Secrets that the agent may have read", &receipt.exposed),
        paths("Discarded", &receipt.discarded),
        paths(
            "Your own changes, from before the run",
            &receipt.pre_existing,
        ),
        paths("Your own changes, during the run", &receipt.concurrent),
        paths(
            match receipt.branch {
                Some(_) => "Fitted line by line to the branch's version of the file",
                None => "Merged line by line with someone else's edits",
            },
            &receipt.three_way,
        ),
        problems(
            "Conflicts: changed both by the run and by someone else",
            &receipt.conflicts,
        ),
        problems("Violations", &receipt.violations),
        paths("Blocked attempts to write", &receipt.blocked),
        Section::of_sentences("Agent", why_unfinished(receipt)),
        Section::of_sentences("Network", network(receipt)),
        Section::new("Attempts", attempts(receipt)),
        Section::new("Probes (before -> after the changes)", probes.collect()),
        Section::of_sentences(
            "What the sandbox kept back",
            receipt.obstacles.iter().map(obstacle_sentence),
        ),
        Section::of_sentences("Needs review", &receipt.review),
        Section::of_sentences("Accepted by review", &receipt.accepted),
        Section::limited("Added lines that deserve a look", quoted, max_paths),
        Section::of_sentences("History", history(receipt)),
        Section::of_sentences("Remaining uncertainty", &receipt.uncertainty),
    ];
    sections.retain(|section| !section.rows.is_empty());
    sections
}

fn changes(receipt: &Receipt, max_changes: usize) -> Section {
    const TITLE: &str = "Changes made by this run";
    if receipt.changes.is_empty() {
        return Section::of_sentences(TITLE, [why_no_changes(receipt)]);
    }
    let fate = match receipt.state {
        RunState::Merged | RunState::PartlyMerged => "merged",
        RunState::Undone => "undone",
        RunState::Branched => "on a branch",
        RunState::Running => "so far",
        RunState::Held | RunState::Empty => "not merged",
    };
    let title = format!("{TITLE} ({fate})");
    Section::limited(&title, change_rows(&receipt.changes), max_changes)
}

fn why_no_changes(receipt: &Receipt) -> &'static str {
    let has_other_edits = !receipt.violations.is_empty()
        || !receipt.discarded.is_empty()
        || !receipt.conflicts.is_empty();
    if receipt.uncollected {
        "not collected yet: they are kept, and the next escrow command collects them"
    } else if has_other_edits {
        "none that can be merged"
    } else if receipt.applied.is_some() || !receipt.overtaken_by.is_empty() {
        "none that are not there already"
    } else if receipt.verdict == Verdict::AlreadySatisfied {
        "none: the agent changed nothing, and the probes already pass"
    } else {
        "none: the agent changed nothing"
    }
}

fn why_unfinished(receipt: &Receipt) -> Option<String> {
    let why = receipt.agent.stopped.as_ref()?;
    let agent = short(&receipt.agent.name);
    if receipt.interrupted && receipt.agent.exit.is_none() {
        return Some(format!("how {agent} ended is not on record: {why}"));
    }
    Some(format!("{agent} did not finish: {why}"))
}

fn obstacle_sentence(row: &ObstacleRow) -> String {
    let who = row
        .probe
        .map_or("the agent".to_owned(), |number| format!("probe {number}"));
    let when = if row.only_with_changes {
        ", only with the run's changes,"
    } else {
        ""
    };
    let flag = row
        .flag
        .as_ref()
        .map_or(String::new(), |flag| format!(" ({flag})"));
    format!("{who}{when} asked for {}{flag}", row.wanted)
}

fn network(receipt: &Receipt) -> Vec<String> {
    let network = &receipt.network;
    let mut lines = Vec::from_iter(
        receipt
            .agent
            .route
            .as_ref()
            .map(|route| format!("route: {route}")),
    );
    let with_reason = |host: &String| match network.refusal_reasons.get(host) {
        Some(why) => format!("{host} ({why})"),
        None => host.clone(),
    };
    let refused: BTreeSet<_> = network.refused.iter().map(with_reason).collect();
    for (what, names) in [
        ("models", &network.models),
        ("allowed during the run", &network.allowed_later),
        ("reached", &network.reached),
        ("refused", &refused),
        (
            "refused without --allow-provider-tools",
            &network.refused_provider_tools,
        ),
    ] {
        if !names.is_empty() {
            lines.push(format!("{what}: {}", few(names, MAX_HOSTS_SHOWN)));
        }
    }
    if let Some(tokens) = network.tokens {
        lines.push(format!(
            "tokens: {} in, {} out",
            tokens.input, tokens.output
        ));
    }
    lines
}

/// A single attempt gets no row, since the rest of the receipt is about it.
fn attempts(receipt: &Receipt) -> Vec<Row> {
    if receipt.attempts.len() <= 1 {
        return Vec::new();
    }
    receipt.attempts.iter().map(attempt_row).collect()
}

fn history(receipt: &Receipt) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(origin) = &receipt.origin {
        lines.push(origin.clone());
    }
    if !receipt.overtaken_by.is_empty() {
        let runs = few(&receipt.overtaken_by, MAX_RUNS_SHOWN);
        lines.push(format!(
            "it was overtaken by {runs}, whose probes count too"
        ));
    }
    if !receipt.probed_with.is_empty() {
        lines.push(format!(
            "it was probed together with {}",
            few(&receipt.probed_with, MAX_RUNS_SHOWN)
        ));
    }
    if let Some(branch) = &receipt.branch {
        lines.push(format!(
            "the branch {} has {} for it",
            branch.name,
            text::count(branch.commits.len(), "commit")
        ));
        if !branch.left_out.is_empty() {
            lines.push(format!(
                "these may not merge, and were left out of the agent's commits: {}",
                few(&branch.left_out, MIN_PATHS_SHOWN)
            ));
        }
    }
    if let Some(applied) = &receipt.applied {
        lines.extend(
            applied
                .replaced_probes
                .iter()
                .map(|argv| format!("you replaced the probe `{}`", text::command(argv))),
        );
        let verdict = applied.first_verdict;
        let flag = if applied.forced { " --force" } else { "" };
        lines.push(format!(
            "the run ended as {verdict}, and this is the receipt of `escrow apply{flag}`"
        ));
        for reason in applied
            .first_review
            .iter()
            .filter(|reason| !receipt.accepted.contains(reason) && !receipt.review.contains(reason))
        {
            lines.push(format!("it needed review because: {reason}"));
        }
    }
    lines
}

/// The start of a text that may be long, or have several lines.
pub fn short(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    const ELLIPSIS: &str = "...";
    let text = text.trim();
    let first_line = text.lines().next().unwrap_or_default();
    if first_line == text && text.chars().count() <= MAX_CHARACTERS {
        return text.to_owned();
    }
    let start: String = first_line
        .chars()
        .take(MAX_CHARACTERS - ELLIPSIS.len())
        .collect();
    start + ELLIPSIS
}
