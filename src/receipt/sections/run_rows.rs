//! The rows for a run's changes, probes and attempts.

use super::{Row, Tone, short};
use crate::base::text;
use crate::base::units::elapsed;
use crate::model::{ProbeStatus, QuotedLine, TestCount};
use crate::receipt::{AttemptRow, ChangeKind, ChangeRow, ProbeRow, ProbeView};

/// One row for each change. A rename has one row, at its new path.
pub fn change_rows(changes: &[ChangeRow]) -> impl Iterator<Item = Row> {
    changes
        .iter()
        .filter(|change| change.renamed_to.is_none())
        .map(change_row)
}

fn change_row(change: &ChangeRow) -> Row {
    let mut notes = Vec::new();
    if change.lines_added + change.lines_removed > 0 {
        notes.push(format!("+{} -{}", change.lines_added, change.lines_removed));
    }
    if change.binary {
        notes.push("binary".to_owned());
    }
    if let Some(note) = kind_and_mode_note(change) {
        notes.push(note);
    }
    let note = notes.join(", ");

    if let Some(from) = &change.renamed_from {
        return Row::new(
            "R",
            Tone::Plain,
            &format!("{from} -> {}", change.path),
            &note,
        );
    }
    let (mark, tone) = match change.kind {
        ChangeKind::Added => ("A", Tone::Good),
        ChangeKind::Modified => ("M", Tone::Plain),
        ChangeKind::Deleted => ("D", Tone::Bad),
    };
    Row::new(mark, tone, &change.path.to_string(), &note)
}

/// Both forms if the kind or the mode changed. Otherwise only the kind, and nothing for a plain file.
fn kind_and_mode_note(change: &ChangeRow) -> Option<String> {
    if let (Some(was), Some(is)) = (&change.was, &change.is)
        && was != is
    {
        return Some(format!("{was} -> {is}"));
    }
    // The receipt stores a form as text, whose first word is the kind.
    let form = change.is.as_ref().or(change.was.as_ref())?;
    match form.split(' ').next()? {
        "file" => None,
        kind => Some(kind.to_owned()),
    }
}

/// The probe's own row, and one for each kind of test that it has. Skipped tests are under the uncertainty.
pub fn probe_rows(probe: &ProbeRow, max_named: usize) -> Vec<Row> {
    let mut rows = vec![probe_row(probe)];
    let Some(tests) = &probe.by_test else {
        return rows;
    };
    for (mark, tone, ids) in [
        ("fixed", Tone::Good, &tests.fixed),
        ("broke", Tone::Bad, &tests.broke),
        ("still failing", Tone::Bad, &tests.still_failing),
        ("vanished", Tone::Doubtful, &tests.vanished),
        ("flaky", Tone::Doubtful, &tests.flaky),
    ] {
        if !ids.is_empty() {
            rows.push(Row::new(mark, tone, &text::few(ids, max_named), ""));
        }
    }
    rows
}

pub fn quoted_row(line: &QuotedLine) -> Row {
    let place = format!("{}:{}", line.path, line.line);
    Row::new("", Tone::Plain, &place, &line.reason).with_excerpt(&line.text)
}

fn probe_row(probe: &ProbeRow) -> Row {
    let mark = match (probe.before, probe.status) {
        (ProbeStatus::Skipped, ProbeStatus::Skipped) => probe.status.to_string(),
        (before, after) => format!("{before} -> {after}"),
    };
    let tone = match probe.status {
        ProbeStatus::Pass => Tone::Good,
        ProbeStatus::Fail if probe.tolerated => Tone::Doubtful,
        ProbeStatus::Fail => Tone::Bad,
        ProbeStatus::Skipped => Tone::Doubtful,
    };
    let note = format!("({})", probe_notes(probe).join("; "));
    let row = Row::new(&mark, tone, &text::command(&probe.argv), &note);
    match &probe.tail {
        Some(output) if probe.status != ProbeStatus::Pass && !probe.tolerated => {
            row.with_excerpt(output)
        }
        _ => row,
    }
}

fn probe_notes(probe: &ProbeRow) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(exit) = probe.exit {
        let expected = match probe.expected_exit {
            0 => String::new(),
            code => format!(" of {code} expected"),
        };
        let time = elapsed(probe.duration_ms);
        notes.push(format!("exit {exit}{expected}, {time}"));
    }
    if let Some(reason) = &probe.reason {
        notes.push(reason.clone());
    }
    let has_count = probe.tests.is_some() || probe.tests_before.is_some();
    if has_count && probe.status != ProbeStatus::Skipped {
        notes.push(tests_note(probe.tests_before, probe.tests));
    }
    notes.extend(
        probe
            .of_run
            .iter()
            .map(|run| format!("a probe of run {run}")),
    );
    if probe.tolerated {
        notes.push("no new failure".to_owned());
    }
    if probe.view == ProbeView::Writable {
        notes.push("on a throwaway writable layer".to_owned());
    }
    if let Some(status) = probe.without_test_changes {
        notes.push(format!("{status} without the run's changes to tests"));
    }
    notes
}

fn tests_note(before: Option<TestCount>, after: Option<TestCount>) -> String {
    if before == after {
        format!("tests: {}", describe_count(after))
    } else {
        format!(
            "tests: {} -> {}",
            describe_count(before),
            describe_count(after)
        )
    }
}

fn describe_count(count: Option<TestCount>) -> String {
    match count {
        None => "no count".to_owned(),
        Some(TestCount { ran, skipped: 0 }) => format!("{ran} ran"),
        Some(TestCount { ran, skipped }) => format!("{ran} ran and {skipped} skipped"),
    }
}

pub fn attempt_row(row: &AttemptRow) -> Row {
    let mut note = format!(
        "{}, +{} -{}, {}",
        text::count(row.files, "file"),
        row.lines_added,
        row.lines_removed,
        elapsed(row.duration_ms)
    );
    if let Some(tokens) = row.tokens {
        note += &format!(", {} tokens", tokens.total());
    }
    if let Some(why) = &row.stopped {
        note += &format!(" ({why})");
    }
    let mark = format!("lane {} attempt {}: {}", row.lane, row.attempt, row.verdict);
    Row::new(&mark, row.verdict.into(), &short(&row.agent), &note)
}
