//! `escrow show`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::{print, print_json};
use crate::base::path::shown;
use crate::base::progress::note;
use crate::commands::logs;
use crate::commands::show::StoredReceipt;
use crate::receipt;
use crate::store::Run;
use anyhow::Result;

/// Print a run's receipt, or its logs
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// The form of the receipt
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print the agent's and the probes' output instead
    #[arg(long, conflicts_with_all = ["format", "json"])]
    logs: bool,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
    /// An earlier turn, from 1
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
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
        let (_, current) = self.selector.open_current(self.turn)?;
        let run = &current.run;
        // This comes before the logs too, since it refuses a damaged run and a lane that does not exist.
        let stored = StoredReceipt::load(run, self.lane)?;
        if self.logs {
            print_logs(run, self.lane)?;
            return Ok(SUCCESS);
        }
        let format = if self.json { Format::Json } else { self.format };
        match format {
            Format::Json => print_json(&stored.receipt)?,
            Format::Markdown => print(&receipt::markdown::render(&stored.receipt))?,
            Format::Html => print(&stored.to_html()?)?,
            Format::Text => {
                print(&receipt::text::render(&stored.receipt))?;
                for folder in run.entries_ending("discarded")? {
                    let folder = shown(&folder);
                    note(&format!("note: what was discarded is kept in {folder}"));
                }
            }
        }
        Ok(SUCCESS)
    }
}

fn print_logs(run: &Run, lane: Option<usize>) -> Result<()> {
    let logs = logs::find(run)?;
    if logs.is_empty() {
        note("Neither the agent nor the probes printed anything.");
    }
    for log in logs {
        if lane.is_none_or(|lane| log.belongs_to(lane)) {
            log.render(print)?;
        }
    }
    Ok(())
}
