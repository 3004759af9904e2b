//! `escrow show`

use super::{RunSelector, print};
use crate::base::lines::Lines;
use crate::base::{path, text};
use crate::receipt;
use crate::run::record::Record;
use crate::store::Run;
use anyhow::Result;
use std::io::Read;

/// Print a stored run's receipt, or its logs
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: RunSelector,
    /// The form of the receipt
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print the agent's and the probes' output instead
    #[arg(long, conflicts_with_all = ["format", "json"])]
    logs: bool,
    /// A lane of a race [default: the one that the run stands by]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a pull request
    Markdown,
    /// One page that needs no script or network
    Html,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (_, run) = self.which.open()?;
        let (record, status) = Record::load(&run)?;
        let lane = self.lane.unwrap_or(status.lane);
        let receipt = record.receipt(&run, &status, lane)?;
        match if self.json { Format::Json } else { self.format } {
            _ if self.logs => print_logs(&run, self.lane)?,
            Format::Json => print(&text::json(&receipt)?)?,
            Format::Markdown => print(&receipt::markdown::render(&receipt))?,
            Format::Html => print(&receipt::html::render(
                &receipt,
                &record.lane(lane)?.patch(),
                &run.blobs()?,
            )?)?,
            Format::Text => {
                print(&receipt::text::render(&receipt))?;
                for folder in run.entries_ending("discarded")? {
                    crate::base::progress::note(&format!(
                        "note: what was discarded is kept in {}",
                        path::shown(&folder)
                    ));
                }
            }
        }
        Ok(0)
    }
}

fn print_logs(run: &Run, lane: Option<usize>) -> Result<()> {
    let logs = run.entries_ending("log")?;
    if logs.is_empty() {
        crate::base::progress::note("Neither the agent nor the probes printed anything.");
    }
    for log in logs {
        let name = log.file_stem().unwrap_or_default().to_string_lossy();
        if lane.is_some_and(|lane| {
            name.starts_with("lane") && !name.starts_with(&format!("lane{lane}-"))
        }) {
            continue;
        }
        let (mut file, mut lines, mut buffer) = (
            std::fs::File::open(&log)?,
            Lines::default(),
            vec![0; 64 << 10],
        );
        let mut out = format!("==> {} <==\n", text::line(&name));
        loop {
            let read = file.read(&mut buffer)?;
            let add = |line: &[u8]| out.extend(["| ", &text::output(line), "\n"]);
            if read == 0 {
                lines.finish(add)
            } else {
                lines.add(&buffer[..read], add)
            }
            print(&std::mem::take(&mut out))?;
            if read == 0 {
                break;
            }
        }
    }
    Ok(())
}
