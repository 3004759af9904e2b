//! The receipt as one page, with no script and nothing to fetch.

use super::Receipt;
use super::diff::{self, Line};
use super::sections::{Section, Tone, sections};
use crate::base::text;
use crate::base::units::elapsed;
use crate::model::{Blobs, ChangeSet};
use askama::Template;
use std::io;

/// Past this the page would no longer open.
const MAX_DIFF_BYTES: usize = 8 << 20;

#[derive(Template)]
#[template(path = "page.html", config = "src/receipt/askama.toml")]
struct Page<'a> {
    receipt: &'a Receipt,
    title: String,
    tone: Tone,
    sections: Vec<Section>,
    /// Runs of lines of one kind.
    diff: Vec<(Line, String)>,
    is_diff_cut: bool,
    timeline: Vec<Bar>,
    /// Text and commands in turn.
    next: Vec<String>,
}

struct Bar {
    name: String,
    time: String,
    /// In percent.
    start: u64,
    width: u64,
}

pub fn render(receipt: &Receipt, changes: &ChangeSet, blobs: &Blobs) -> anyhow::Result<String> {
    let (mut lines, mut bytes) = (Vec::<(Line, String)>::new(), 0);
    let written = diff::write(changes, blobs, false, &mut |kind, line| {
        bytes += line.len();
        if bytes > MAX_DIFF_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let line = text::block(&String::from_utf8_lossy(line)) + "\n";
        match lines.last_mut().filter(|(last, _)| *last == kind) {
            Some((_, run)) => *run += &line,
            None => lines.push((kind, line)),
        }
        Ok(())
    });
    let is_diff_cut = bytes > MAX_DIFF_BYTES || written.map(|_| false)?;
    let end = receipt
        .timeline
        .iter()
        .map(|phase| phase.start_ms.saturating_add(phase.duration_ms))
        .max()
        .unwrap_or(0)
        .max(1);
    let percent = |milliseconds: u64| (u128::from(milliseconds) * 100 / u128::from(end)) as u64;
    let bar = |phase: &super::Phase| Bar {
        name: text::line(&phase.name),
        time: elapsed(phase.duration_ms),
        start: percent(phase.start_ms).min(99),
        width: percent(phase.duration_ms).max(1),
    };
    let page = Page {
        receipt,
        title: text::line(receipt.title()),
        tone: receipt.verdict.into(),
        sections: sections(receipt, 10_000),
        diff: lines,
        is_diff_cut,
        timeline: receipt.timeline.iter().map(bar).collect(),
        next: text::line(&receipt.next_action)
            .split('`')
            .map(str::to_owned)
            .collect(),
    };
    Ok(page.render()? + "\n")
}
