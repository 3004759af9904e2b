//! What a receipt says and in which order, for every format that people read. No string here holds a control character,
//! but for the line ends and tabs of an excerpt.

use super::{AttemptRow, ChangeKind, ChangeRow, ProbeRow, ProbeView, Receipt};
use crate::base::text::{self, few};
use crate::base::units::elapsed;
use crate::model::PathNote;
use crate::model::RunState;
use crate::model::Verdict;
use crate::model::{ProbeStatus, TestCount};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Verified | Verdict::AlreadySatisfied => Self::Good,
            Verdict::NeedsReview | Verdict::Unverified | Verdict::Interrupted => Self::Doubtful,
            _ => Self::Bad,
        }
    }
}

#[derive(Debug, Default)]
pub struct Row {
    pub mark: String,
    pub tone: Tone,
    /// A path or a command.
    pub subject: String,
    pub note: String,
    /// Lines of a program's output.
    pub excerpt: String,
}

impl Row {
    pub fn new(mark: &str, tone: Tone, subject: impl ToString, note: &str) -> Self {
        Self {
            mark: mark.into(),
            tone,
            subject: text::line(&subject.to_string()),
            note: text::line(note),
            excerpt: String::new(),
        }
    }

    pub fn sentence(note: &str) -> Self {
        Self::new("", Tone::Plain, "", note)
    }
}

#[derive(Debug)]
pub struct Section {
    pub title: String,
    pub rows: Vec<Row>,
}

impl Section {
    /// A section with the first `most` rows, and a count of the rest.
    pub fn new(title: impl ToString, mut rows: impl Iterator<Item = Row>, most: usize) -> Self {
        let mut shown: Vec<_> = rows.by_ref().take(most).collect();
        shown.extend(
            Some(rows.count())
                .filter(|&more| more > 0)
                .map(|more| Row::sentence(&format!("and {more} more"))),
        );
        Self {
            title: title.to_string(),
            rows: shown,
        }
    }
}

/// The parts between the verdict and the next action. Empty ones are left out, and a list shows at most `most` changes.
pub fn sections(receipt: &Receipt, most: usize) -> Vec<Section> {
    const MAX_FLAGS: usize = 10;
    let flags = |title: &str, flags: &[PathNote], mark: &str, tone: Tone| {
        Section::new(
            title,
            flags.iter().map(|flag| {
                Row::new(
                    mark,
                    tone,
                    &flag.path,
                    flag.reason.as_deref().unwrap_or_default(),
                )
            }),
            MAX_FLAGS.max(most / 5),
        )
    };
    let sentences = |title: &str, sentences: &[String]| {
        Section::new(
            title,
            sentences.iter().map(|sentence| Row::sentence(sentence)),
            usize::MAX,
        )
    };
    let fate = match receipt.state {
        RunState::Merged | RunState::PartlyMerged => "merged",
        RunState::Undone => "undone",
        RunState::Held | RunState::Empty => "not merged",
    };
    let mut sections = vec![
        Section::new(
            format!("Changes made by this run ({fate})"),
            change_rows(&receipt.changes),
            most,
        ),
        sentences("Changes made by this run", no_changes(receipt).as_slice()),
        flags("Discarded", &receipt.discarded, "", Tone::Plain),
        flags(
            "Your own changes, from before the run",
            &receipt.pre_existing,
            "",
            Tone::Plain,
        ),
        flags(
            "Your own changes, during the run",
            &receipt.concurrent,
            "",
            Tone::Plain,
        ),
        flags(
            "Conflicts: changed both by the run and by someone else",
            &receipt.conflicts,
            "!",
            Tone::Bad,
        ),
        flags("Violations", &receipt.violations, "!", Tone::Bad),
        flags(
            "Blocked attempts to write",
            &receipt.blocked,
            "",
            Tone::Plain,
        ),
        sentences(
            "Agent",
            Vec::from_iter(
                receipt
                    .agent
                    .stopped
                    .as_ref()
                    .map(|why| format!("{} did not finish: {why}", short(&receipt.agent.name))),
            )
            .as_slice(),
        ),
        sentences("Network", &network(receipt)),
        Section::new(
            "Attempts",
            receipt
                .attempts
                .iter()
                .filter(|_| receipt.attempts.len() > 1)
                .map(attempt),
            usize::MAX,
        ),
        Section::new(
            "Probes (before -> after the changes)",
            receipt.probes.iter().map(probe),
            usize::MAX,
        ),
        sentences("Needs review", &receipt.review),
        sentences("History", &history(receipt)),
        sentences("Remaining uncertainty", &receipt.uncertainty),
    ];
    sections.retain(|section| !section.rows.is_empty());
    sections
}

/// What to say in place of an empty list of changes.
fn no_changes(receipt: &Receipt) -> Option<String> {
    if !receipt.changes.is_empty() {
        return None;
    }
    let has_other_edits = !receipt.violations.is_empty()
        || !receipt.discarded.is_empty()
        || !receipt.conflicts.is_empty();
    let sentence = if has_other_edits {
        "none that can be merged"
    } else if receipt.verdict == Verdict::AlreadySatisfied {
        "none: the agent changed nothing, and the probes already pass"
    } else {
        "none: the agent changed nothing"
    };
    Some(sentence.to_owned())
}

/// The start of a text that may be long.
pub fn short(text: &str) -> String {
    const MOST: usize = 60;
    let line = text.trim().lines().next().unwrap_or_default();
    if line.len() < text.trim().len() || line.chars().count() > MOST {
        line.chars().take(MOST - 3).chain("...".chars()).collect()
    } else {
        line.to_owned()
    }
}

pub fn change_rows(changes: &[ChangeRow]) -> impl Iterator<Item = Row> {
    changes
        .iter()
        .filter(|row| row.renamed_to.is_none())
        .map(|row| {
            let (mark, tone) = match row.kind {
                _ if row.renamed_from.is_some() => ("R", Tone::Plain),
                ChangeKind::Added => ("A", Tone::Good),
                ChangeKind::Modified => ("M", Tone::Plain),
                ChangeKind::Deleted => ("D", Tone::Bad),
            };
            let form = match (&row.was, &row.is) {
                (Some(was), Some(is)) if was != is => Some(format!("{was} -> {is}")),
                (_, Some(form)) | (Some(form), _) => form
                    .split(' ')
                    .next()
                    .filter(|kind| *kind != "file")
                    .map(str::to_owned),
                _ => None,
            };
            let lines = (row.lines_added + row.lines_removed > 0)
                .then(|| format!("+{} -{}", row.lines_added, row.lines_removed));
            let note: Vec<_> = [lines, row.binary.then(|| "binary".into()), form]
                .into_iter()
                .flatten()
                .collect();
            let from = row
                .renamed_from
                .as_ref()
                .map(|from| format!("{from} -> "))
                .unwrap_or_default();
            Row::new(mark, tone, format!("{from}{}", row.path), &note.join(", "))
        })
}

fn probe(row: &ProbeRow) -> Row {
    let count = |count: Option<TestCount>| match count {
        None => "no count".to_owned(),
        Some(TestCount { ran, skipped: 0 }) => format!("{ran} ran"),
        Some(TestCount { ran, skipped }) => format!("{ran} ran and {skipped} skipped"),
    };
    let tests = if row.tests == row.tests_before {
        count(row.tests)
    } else {
        format!("{} -> {}", count(row.tests_before), count(row.tests))
    };
    let expected = if row.expected_exit == 0 {
        String::new()
    } else {
        format!(" of {} expected", row.expected_exit)
    };
    let notes = [
        row.exit
            .map(|exit| format!("exit {exit}{expected}, {}", elapsed(row.duration_ms))),
        row.reason.clone(),
        row.tests
            .or(row.tests_before)
            .filter(|_| row.status != ProbeStatus::Skipped)
            .map(|_| format!("tests: {tests}")),
        (row.view == ProbeView::Writable).then(|| "on a throwaway writable layer".into()),
        row.without_test_changes
            .map(|status| format!("{status} without the run's changes to tests")),
    ];
    let (tone, excerpt) = match row.status {
        ProbeStatus::Pass => (Tone::Good, None),
        ProbeStatus::Fail => (Tone::Bad, row.tail.as_deref()),
        ProbeStatus::Skipped => (Tone::Doubtful, row.tail.as_deref()),
    };
    let mark = if (row.before, row.status) == (ProbeStatus::Skipped, ProbeStatus::Skipped) {
        row.status.to_string()
    } else {
        format!("{} -> {}", row.before, row.status)
    };
    let note = format!(
        "({})",
        notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    );
    Row {
        excerpt: text::block(excerpt.unwrap_or_default()),
        ..Row::new(&mark, tone, text::command(&row.argv), &note)
    }
}

fn attempt(row: &AttemptRow) -> Row {
    let tokens = row
        .tokens
        .map(|tokens| format!(", {} tokens", tokens.total()))
        .unwrap_or_default();
    let stopped = row
        .stopped
        .as_ref()
        .map(|why| format!(" ({why})"))
        .unwrap_or_default();
    let size = format!(
        "{}, +{} -{}",
        text::count(row.files, "file"),
        row.lines_added,
        row.lines_removed
    );
    let mark = format!("lane {} attempt {}: {}", row.lane, row.attempt, row.verdict);
    Row::new(
        &mark,
        row.verdict.into(),
        short(&row.agent),
        &format!("{size}, {}{tokens}{stopped}", elapsed(row.duration_ms)),
    )
}

fn network(receipt: &Receipt) -> Vec<String> {
    let network = &receipt.network;
    let hosts = [("reached", &network.reached), ("refused", &network.refused)]
        .into_iter()
        .filter(|(_, hosts)| !hosts.is_empty());
    let tokens = network
        .tokens
        .map(|tokens| format!("tokens: {} in, {} out", tokens.input, tokens.output));
    hosts
        .map(|(what, hosts)| format!("{what}: {}", few(hosts, 10)))
        .chain(tokens)
        .collect()
}

fn history(receipt: &Receipt) -> Vec<String> {
    let applied = receipt.applied.as_ref().map(|applied| {
        format!(
            "held as {}, then checked by `escrow apply{}`",
            applied.first_verdict,
            if applied.forced { " --force" } else { "" }
        )
    });
    receipt.origin.iter().cloned().chain(applied).collect()
}
