//! `escrow list`

use super::{open_store, print};
use crate::base::path::AnyPath;
use crate::base::{parallel, text};
use crate::contract::Place;
use crate::model::RunState;
use crate::model::Verdict;
use crate::receipt::sections::short;
use crate::store::Run;
use anyhow::Result;
use std::fmt::Write;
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

#[derive(serde::Serialize)]
struct Entry<'a> {
    run: &'a str,
    started: jiff::Timestamp,
    #[serde(flatten)]
    found: Found,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Found {
    Whole {
        verdict: Verdict,
        state: RunState,
        merged: bool,
        changes: usize,
        title: String,
        root: AnyPath,
    },
    Damaged {
        error: String,
    },
}

fn entry(run: &Run) -> Entry<'_> {
    let found = match run.status() {
        Ok(status) => {
            let merged = matches!(status.state, RunState::Merged | RunState::PartlyMerged);
            Found::Whole {
                verdict: status.verdict,
                state: status.state,
                merged,
                changes: status.changes,
                title: status.title,
                root: status.root,
            }
        }
        Err(error) => Found::Damaged {
            error: format!("{error:#}"),
        },
    };
    Entry {
        run: run.id(),
        started: run.created().unwrap_or_default(),
        found,
    }
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let root = (!self.all)
            .then(|| Place::find(self.root.as_deref()))
            .transpose();
        let store = open_store(
            root.as_ref()
                .ok()
                .and_then(|place| Some(&*place.as_ref()?.root)),
        )?;
        let runs = store.runs(root?.map(|place| place.root).as_deref())?;
        let entries = parallel::map(&Vec::from_iter(&runs), |run| entry(run));
        if self.json {
            return print(&text::json(&entries)?).map(|()| 0);
        }
        let (mut out, now) = (String::new(), jiff::Timestamp::now());
        for Entry {
            run,
            started,
            found,
        } in &entries
        {
            let age = match now.duration_since(*started).as_secs().max(0) {
                seconds @ ..120 => format!("{seconds} s"),
                seconds @ ..7200 => format!("{} min", seconds / 60),
                seconds @ ..172_800 => format!("{} h", seconds / 3600),
                seconds => format!("{} d", seconds / 86_400),
            };
            _ = write!(out, "{}  {age:>7} ago  ", text::line(run));
            _ = match found {
                Found::Whole {
                    verdict,
                    state,
                    changes,
                    title,
                    root,
                    ..
                } => {
                    let root = if self.all {
                        format!("  ({root})")
                    } else {
                        String::new()
                    };
                    writeln!(
                        out,
                        "{verdict:<17}  {state:<13}  {:>11}  {}{root}",
                        text::count(*changes, "change"),
                        text::line(&short(title))
                    )
                }
                Found::Damaged { error } => writeln!(out, "{}", text::line(error)),
            };
        }
        if entries.is_empty() {
            crate::base::progress::note("No stored runs.");
        }
        print(&out).map(|()| 0)
    }
}
