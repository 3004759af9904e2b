//! `escrow diff`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::{ignore_broken_pipe, print};
use crate::base::progress::note;
use crate::base::text;
use crate::commands::diff::StoredPatch;
use crate::receipt::Receipt;
use crate::receipt::diff::{BinaryFiles, LineKind};
use crate::receipt::sections::{Tone, change_rows};
use crate::receipt::text::{render_row, style};
use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use std::io::{self, IsTerminal, Write};

/// Print a run's changes, less any violations, as a patch that git apply takes
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// Only the paths and their line counts
    #[arg(long)]
    stat: bool,
    /// Include the contents of binary files
    #[arg(long, conflicts_with = "stat")]
    binary: bool,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
    /// An earlier turn, from 1
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (_, current) = self.selector.open_current(self.turn)?;
        let run = &current.run;
        let patch = StoredPatch::load(run, self.lane)?;
        if self.stat {
            print_stat(patch.receipt())?;
        } else if self.binary {
            print_patch(&patch, BinaryFiles::WithContents)?;
        } else {
            print_patch(&patch, BinaryFiles::NameOnly)?;
        }
        Ok(SUCCESS)
    }
}

fn print_stat(receipt: &Receipt) -> Result<()> {
    let rows: Vec<_> = change_rows(&receipt.changes)
        .map(|row| render_row(&row))
        .collect();
    let count = text::count(rows.len(), "change");
    let (added, removed) = receipt.lines();
    print(&format!("{}{count}, +{added} -{removed}\n", rows.concat()))
}

pub fn print_patch(patch: &StoredPatch, binary_files: BinaryFiles) -> Result<()> {
    for path in patch.lost_bases() {
        note(&format!(
            "note: what {path} held at the start is lost, so its part of the patch may take someone else's edit back"
        ));
    }
    ignore_broken_pipe(write_to_stdout(patch, binary_files))
}

fn write_to_stdout(patch: &StoredPatch, binary_files: BinaryFiles) -> io::Result<()> {
    const MAX_PATHS_NAMED: usize = 5;
    let appearance = Appearance::for_stdout();
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let left_out = patch.write(binary_files, &mut |kind, line| {
        appearance.write_line(&mut stdout, kind, line)
    })?;
    stdout.flush()?;
    if !left_out.is_empty() {
        note(&format!(
            "note: a patch cannot hold empty folders or most modes; --stat also shows {}",
            text::few(left_out, MAX_PATHS_NAMED)
        ));
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Appearance {
    /// The very bytes, for a program such as `git apply`.
    Exact,
    /// Control characters are spelled out, so that a file's contents cannot drive the terminal.
    Escaped,
    EscapedAndColoured,
}

impl Appearance {
    fn for_stdout() -> Self {
        if AutoStream::choice(&io::stdout()) != ColorChoice::Never {
            Self::EscapedAndColoured
        } else if io::stdout().is_terminal() {
            Self::Escaped
        } else {
            Self::Exact
        }
    }

    fn write_line(self, out: &mut impl Write, kind: LineKind, line: &[u8]) -> io::Result<()> {
        let style = match self {
            Self::Exact => {
                out.write_all(line)?;
                return out.write_all(b"\n");
            }
            Self::Escaped => Style::new(),
            Self::EscapedAndColoured => colour_of(kind),
        };
        let line = text::block(&String::from_utf8_lossy(line));
        writeln!(out, "{style}{line}{style:#}")
    }
}

fn colour_of(kind: LineKind) -> Style {
    match kind {
        LineKind::Header => Style::new().bold(),
        LineKind::Hunk => AnsiColor::Cyan.on_default(),
        LineKind::Context => Style::new(),
        LineKind::Added => style(Tone::Good),
        LineKind::Removed => style(Tone::Bad),
    }
}
