//! `escrow diff`

use super::{RunSelector, print, unless_closed};
use crate::base::{path, text};
use crate::model::Node;
use crate::receipt::diff::{self, Line};
use crate::receipt::sections::{Tone, change_rows};
use crate::receipt::text::{render_row, style};
use crate::run::record::Record;
use crate::run::record::StoredLane;
use crate::store::Run;
use anyhow::Result;
use clap::builder::styling::AnsiColor;
use std::io::{self, IsTerminal, Write};

/// Print a stored run's accepted changes, as a patch that git apply takes
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: RunSelector,
    /// Only the paths and their line counts
    #[arg(long)]
    stat: bool,
    /// Include the contents of binary files
    #[arg(long, conflicts_with = "stat")]
    binary: bool,
    /// A lane of a race [default: the one that the run stands by]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (_, run) = self.which.open()?;
        let (record, status) = Record::load(&run)?;
        let lane = record.lane(self.lane.unwrap_or(status.lane))?;
        if self.stat {
            let (rows, (added, removed)): (Vec<_>, _) = (
                change_rows(&lane.receipt.changes)
                    .map(|row| render_row(&row))
                    .collect(),
                lane.receipt.lines(),
            );
            print(&format!(
                "{}{}, +{added} -{removed}\n",
                rows.concat(),
                text::count(rows.len(), "change")
            ))?;
        } else {
            print_patch(&run, lane, self.binary)?;
        }
        Ok(0)
    }
}

/// In a pipe the patch is exact. On a terminal it is coloured, and its control characters are spelled out.
pub fn print_patch(run: &Run, lane: &StoredLane, binary: bool) -> Result<()> {
    for change in lane
        .conflicts
        .iter()
        .filter_map(|path| lane.changes.get(path))
    {
        let kept = if let Some(Node::File { blob, .. }) = change.after {
            format!(
                "; the agent's version is {}",
                path::shown(&run.blob_path(blob))
            )
        } else {
            String::new()
        };
        crate::base::progress::note(&format!(
            "note: {} is left out, since someone else changed it too{kept}",
            change.path
        ));
    }
    let is_coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let (is_read, mut out) = (
        io::stdout().is_terminal() || is_coloured,
        io::BufWriter::new(io::stdout().lock()),
    );
    let mut sink = |kind: Line, line: &[u8]| {
        let style = match kind {
            _ if !is_read => return out.write_all(line).and_then(|()| out.write_all(b"\n")),
            _ if !is_coloured => style(Tone::Plain),
            Line::Header => style(Tone::Plain).bold(),
            Line::Hunk => AnsiColor::Cyan.on_default(),
            Line::Context => style(Tone::Plain),
            Line::Added => style(Tone::Good),
            Line::Removed => style(Tone::Bad),
        };
        writeln!(
            out,
            "{style}{}{style:#}",
            text::block(&String::from_utf8_lossy(line))
        )
    };
    let written = diff::write(&lane.patch(), &run.blobs()?, binary, &mut sink)
        .and_then(|left_out| out.flush().map(|()| left_out));
    unless_closed(written.map(|left_out| {
        if !left_out.is_empty() {
            crate::base::progress::note(&format!(
                "note: a patch cannot hold empty folders or most modes; --stat also shows {}",
                text::few(left_out, 5)
            ));
        }
    }))
}
