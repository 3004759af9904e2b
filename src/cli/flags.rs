//! Groups of flags that several commands share.

use super::probe_flags::ProbeFlags;
use super::progress::StderrProgress;
use crate::base::progress::{Progress, Silent};
use crate::commands::live::{self, CurrentRun};
use crate::commands::{defaults, stored};
use crate::contract::Draft;
use crate::store::{Run, Store};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Verbosity {
    /// Print no progress and none of the agent's output
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print each step with its time
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
}

impl Verbosity {
    pub fn progress(self, lanes: usize) -> Box<dyn Progress> {
        if self.quiet {
            Box::new(Silent)
        } else {
            Box::new(StderrProgress::new(lanes, self.verbose))
        }
    }
}

/// Names a stored run.
#[derive(clap::Args)]
pub struct RunSelector {
    /// A run's id, or the start of one [default: this project's latest]
    pub run: Option<String>,
    /// The project whose latest run is meant. For apply and undo with an id: where the run's project is now
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
}

impl RunSelector {
    pub fn open(&self) -> Result<Run> {
        let (_, run) = stored::open_run(self.run.as_deref(), self.root.as_deref())?;
        Ok(run)
    }

    /// For a command that only looks, and so can take a live run or an earlier `turn`.
    pub fn open_current(&self, turn: Option<usize>) -> Result<(Store, CurrentRun)> {
        let (store, current) = live::open_current(self.run.as_deref(), self.root.as_deref())?;
        let earlier = turn
            .map(|number| store.turn(current.run.id(), number))
            .transpose()?;
        Ok((store, earlier.map_or(current, CurrentRun::from)))
    }

    /// For a command that changes the run.
    pub fn open_locked(&self) -> Result<(Store, Run)> {
        stored::open_locked_run(self.run.as_deref(), self.root.as_deref())
    }
}

/// What `fix` and `run` have in common.
#[derive(clap::Args)]
pub struct ContractFlags {
    /// Read the contract from a TOML file; flags add to it
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Any command as the agent. It finds the goal in $ESCROW_GOAL, and its brief in the file $ESCROW_BRIEF
    #[arg(last = true, value_name = "CMD", id = "agent_command")]
    command: Vec<String>,
    #[command(flatten)]
    probes: ProbeFlags,
    #[command(flatten)]
    flags: Draft,
}

impl ContractFlags {
    /// `adapt` gets the user's defaults, before anything is put on top of them.
    pub fn into_draft(
        self,
        goal: Option<String>,
        adapt: impl FnOnce(Draft) -> Draft,
    ) -> Result<Draft> {
        let from_file = match &self.contract {
            Some(file) => Draft::read(file)?,
            None => Draft::default(),
        };
        let from_flags = Draft {
            goal,
            probe: self.probes.0,
            command: self.command,
            ..self.flags
        };
        let asked = from_file.with(from_flags);
        Ok(defaults::over(
            adapt(defaults::load(asked.root.as_deref())?),
            asked,
        ))
    }
}
