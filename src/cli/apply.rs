//! `escrow apply`

use super::amendment_flags::AmendmentFlags;
use super::flags::Verbosity;
use super::output::print_receipt;
use super::queue::print_queue;
use crate::base::error::Failure;
use crate::commands::apply::{Apply, apply, lock_queue};
use crate::commands::stored;
use crate::contract::Place;
use crate::store::{Run, Store};
use crate::sys::signal;
use anyhow::{Result, bail};
use std::path::PathBuf;

/// Probe stored runs on today's project, and merge those that pass
#[derive(clap::Args)]
pub struct Args {
    /// Runs' ids, or the starts of them, in the order in which they are to land [default: this project's latest]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Every held and verified run of this project, the oldest first
    #[arg(long, conflicts_with_all = ["runs", "only", "lane"])]
    all: bool,
    /// Commit to this new branch from HEAD, and leave the working tree alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The project. With one id: where that run's project is now
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Only the changes at or below this path (repeatable)
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    #[command(flatten)]
    amendment: AmendmentFlags,
    /// Waive the probes, and record that. Violations and conflicts still do not merge
    #[arg(long, conflicts_with_all = ["probe", "probe-argv"])]
    force: bool,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, verbosity: Verbosity) -> Result<u8> {
        let is_queue = self.all || self.runs.len() > 1;
        if is_queue && (self.lane.is_some() || !self.only.is_empty()) {
            bail!(Failure::usage(
                "--only and --lane are for one run at a time"
            ));
        }
        let (store, place, runs) = self.lock_runs(is_queue)?;
        let only = place.entries("--only", &self.only)?;
        let request = Apply {
            root: self.root,
            branch: self.branch,
            lane: self.lane,
            only,
            amendment: self.amendment.resolve(&place)?,
            only_checks: false,
            force: self.force,
        };
        signal::catch_interrupts()?;
        let receipts = apply(&store, &runs, &request, &*verbosity.progress(1))?;
        match &receipts[..] {
            [receipt] if !is_queue => print_receipt(receipt, self.json),
            all => print_queue(all, self.json),
        }
    }

    /// One id by itself may name a run of any project.
    fn lock_runs(&self, is_queue: bool) -> Result<(Store, Place, Vec<Run>)> {
        let root = self.root.as_deref();
        if is_queue || (self.branch.is_some() && !self.runs.is_empty()) {
            let (place, store) = stored::open_project(root)?;
            let runs = lock_queue(&store, &place, &self.runs)?;
            return Ok((store, place, runs));
        }
        let (store, run) = stored::open_locked_run(self.runs.first().map(String::as_str), root)?;
        Ok((store, stored::project_of(&run, root)?, vec![run]))
    }
}
