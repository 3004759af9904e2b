//! `escrow apply`

use super::flags::Verbosity;
use super::output::print_receipt;
use super::probe_flags::ProbeFlags;
use super::queue::print_queue;
use crate::base::error::Failure;
use crate::base::units::Span;
use crate::commands::amendment::Amendment;
use crate::commands::apply::{Apply, apply, lock_queue};
use crate::commands::stored;
use crate::contract::{HostPattern, Place, Words};
use crate::store::{Run, Store};
use crate::sys::signal;
use anyhow::{Result, bail};
use std::num::NonZeroU16;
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
    probes: ProbeFlags,
    /// Take out the run's probe with this number, from 1; a --probe takes its place (repeatable)
    #[arg(long, value_name = "N")]
    replace_probe: Vec<usize>,
    /// The time for each further probe [default: 10m]
    #[arg(long, value_name = "TIME")]
    probe_timeout: Option<Span>,
    /// A further command to run before the probes, such as one that installs changed dependencies (repeatable)
    #[arg(long, value_name = "CMD")]
    setup: Vec<Words>,
    /// A further host that the setup may reach (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<HostPattern>,
    /// The same for one exact name that has a private address (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_private_host: Vec<HostPattern>,
    /// A further path outside the project to show read-only (repeatable)
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A hidden path that the probes may read (repeatable)
    #[arg(long, value_name = "PATH")]
    reveal: Vec<PathBuf>,
    /// A further path that the probes may change, and that is thrown away (repeatable)
    #[arg(long, value_name = "PATH")]
    scratch: Vec<PathBuf>,
    /// A further variable to pass on or set (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A further port on this machine's loopback that the probes may reach (repeatable)
    #[arg(long, value_name = "PORT")]
    forward: Vec<NonZeroU16>,
    /// Let the tests that fail without the run's changes go on failing
    #[arg(long)]
    no_new_failures: bool,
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
        let probes = self
            .probes
            .0
            .into_iter()
            .map(|probe| probe.finish(self.probe_timeout))
            .collect();
        let read = self.read.iter().map(|path| place.readable(path));
        let reveal = self
            .reveal
            .iter()
            .map(|path| place.inside("--reveal", path));
        let scratch = self
            .scratch
            .iter()
            .map(|path| place.inside("--scratch", path));
        let amendment = Amendment {
            scratch: scratch.collect::<Result<_, _>>()?,
            probes,
            replaced: self.replace_probe.into_iter().collect(),
            setup: self.setup.into_iter().map(|words| words.0).collect(),
            allow_hosts: self.allow_host,
            allow_private_hosts: self.allow_private_host,
            read: read.collect::<Result<_, _>>()?,
            reveal: reveal.collect::<Result<_, _>>()?,
            env: self.env,
            forward: self.forward.into_iter().map(u16::from).collect(),
            no_new_failures: self.no_new_failures,
        };
        let request = Apply {
            root: self.root,
            branch: self.branch,
            lane: self.lane,
            only,
            amendment,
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
