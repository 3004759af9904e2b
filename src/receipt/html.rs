//! The receipt as one page, with no script and nothing to fetch.
//!
//! The template escapes all markup. Control characters are spelled out here, before they reach it.

use super::Receipt;
use super::diff::{self, LineKind, PatchForm};
use super::sections::{Section, Tone, sections, short};
use crate::base::text;
use crate::base::units::elapsed;
use crate::model::{Blobs, ChangeSet};
use askama::Template;
use std::io;

/// Past this the page would no longer open.
const MAX_DIFF_BYTES: usize = 8 << 20;
const MAX_CHANGES: usize = 10_000;

#[derive(Template)]
#[template(path = "page.html", config = "src/receipt/askama.toml")]
struct Page<'a> {
    receipt: &'a Receipt,
    title: String,
    evidence: Option<String>,
    started: String,
    agent: String,
    tone: Tone,
    sections: Vec<Section>,
    diff: PageDiff,
    timeline: Vec<TimelineBar>,
    /// The next action, cut at its backticks: text and commands in turn.
    next_action: Vec<String>,
}

#[derive(Default)]
struct PageDiff {
    /// Neighbouring lines of one kind are joined, so that the page has fewer elements.
    blocks: Vec<(LineKind, String)>,
    bytes: usize,
}

struct TimelineBar {
    name: String,
    time: String,
    start_percent: u64,
    width_percent: u64,
}

pub fn render(receipt: &Receipt, changes: &ChangeSet, blobs: &Blobs) -> anyhow::Result<String> {
    let next_action = text::line(&receipt.next_action);
    let page = Page {
        receipt,
        title: text::line(receipt.title()),
        evidence: receipt.evidence_summary.as_deref().map(text::line),
        started: text::line(&receipt.started),
        agent: text::line(&short(&receipt.agent.name)),
        tone: receipt.verdict.into(),
        sections: sections(receipt, MAX_CHANGES),
        diff: PageDiff::of(changes, blobs)?,
        timeline: timeline(receipt),
        next_action: next_action.split('`').map(str::to_owned).collect(),
    };
    Ok(page.render()? + "\n")
}

impl PageDiff {
    fn of(changes: &ChangeSet, blobs: &Blobs) -> io::Result<Self> {
        let mut page_diff = Self::default();
        let mut sink = |kind, line: &[u8]| page_diff.add(kind, line);
        match diff::write(changes, blobs, &PatchForm::FOR_READING, &mut sink) {
            Err(error) if !page_diff.is_cut() => Err(error),
            _ => Ok(page_diff),
        }
    }

    /// Fails once the diff is too large, which stops the work on the rest of it.
    fn add(&mut self, kind: LineKind, line: &[u8]) -> io::Result<()> {
        self.bytes += line.len();
        if self.is_cut() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let line = text::block(&String::from_utf8_lossy(line)) + "\n";
        match self.blocks.last_mut() {
            Some((last_kind, block)) if *last_kind == kind => *block += &line,
            _ => self.blocks.push((kind, line)),
        }
        Ok(())
    }

    fn is_cut(&self) -> bool {
        self.bytes > MAX_DIFF_BYTES
    }
}

fn timeline(receipt: &Receipt) -> Vec<TimelineBar> {
    // An imported receipt may hold any numbers, so nothing here may overflow or divide by zero.
    let mut total_ms = 1;
    for phase in &receipt.timeline {
        total_ms = phase
            .start_ms
            .saturating_add(phase.duration_ms)
            .max(total_ms);
    }
    let percent = |ms: u64| (u128::from(ms) * 100 / u128::from(total_ms)) as u64;
    let bars = receipt.timeline.iter().map(|phase| TimelineBar {
        name: text::line(&phase.name),
        time: elapsed(phase.duration_ms),
        // Even the shortest phase gets a bar that can be seen.
        start_percent: percent(phase.start_ms).min(99),
        width_percent: percent(phase.duration_ms).max(1),
    });
    bars.collect()
}
