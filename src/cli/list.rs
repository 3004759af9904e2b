//! `escrow list`

use super::SUCCESS;
use super::output::{print, print_json};
use crate::base::progress::note;
use crate::base::text;
use crate::commands::list::{self, ListedRun, RunSummary, UnfinishedState};
use crate::receipt::sections::short;
use anyhow::Result;
use jiff::Timestamp;
use std::path::PathBuf;

/// List this project's stored runs, the latest first
#[derive(clap::Args)]
pub struct Args {
    /// Those of every project
    #[arg(long, conflicts_with = "root")]
    all: bool,
    /// The project
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let runs = if self.all {
            list::all_runs()?
        } else {
            list::project_runs(self.root.as_deref())?
        };
        if self.json {
            print_json(&runs)?;
        } else if runs.is_empty() {
            let hint = if self.all {
                ""
            } else {
                " --all lists those of other projects, and of one that was moved."
            };
            note(&format!("No stored runs.{hint}"));
        } else {
            let now = Timestamp::now();
            let rows: String = runs.iter().map(|run| self.row(run, now)).collect();
            print(&rows)?;
        }
        Ok(SUCCESS)
    }

    fn row(&self, listed: &ListedRun, now: Timestamp) -> String {
        let id = text::line(&listed.run);
        let age = age(listed.started, now);
        format!("{id}  {age:>7} ago  {}\n", self.columns(&listed.summary))
    }

    fn columns(&self, summary: &RunSummary) -> String {
        let (start, title, root) = match summary {
            RunSummary::Intact {
                verdict,
                state,
                changes,
                title,
                root,
                ..
            } => {
                let changes = text::count(*changes, "change");
                (
                    format!("{verdict:<17}  {state:<13}  {changes:>11}"),
                    title,
                    root,
                )
            }
            RunSummary::Unfinished {
                state, title, root, ..
            } => {
                let state = match state {
                    UnfinishedState::Running => "running",
                    UnfinishedState::Uncollected => "cut off, and not collected yet",
                };
                (format!("{state:<45}"), title, root)
            }
            RunSummary::Damaged { error } => return text::line(error),
        };
        let title = text::line(&short(title));
        if self.all {
            format!("{start}  {title}  ({root})")
        } else {
            format!("{start}  {title}")
        }
    }
}

/// An age in the largest unit of which there are at least two.
fn age(started: Timestamp, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    let seconds = now.duration_since(started).as_secs().max(0);
    for (unit, name) in [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")] {
        if seconds >= 2 * unit {
            return format!("{} {name}", seconds / unit);
        }
    }
    format!("{seconds} s")
}
