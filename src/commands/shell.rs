//! `escrow shell`: the project plus a run's changes, to try by hand.

use super::{defaults, stored};
use crate::base::progress::{Silent, note};
use crate::base::text;
use crate::contract::{Contract, Probe};
use crate::model::ChangeSet;
use crate::profile::Profiles;
use crate::run::context::{RunContext, RunInputs};
use crate::run::record::Record;
use crate::run::shell;
use crate::store::{Run, Store, WorkFolder};
use anyhow::Result;

#[derive(Default)]
pub struct Shell {
    pub lane: Option<usize>,
    pub publish: Vec<u16>,
    /// Empty for the user's shell.
    pub command: Vec<String>,
}

/// Returns the command's exit code.
pub fn open(store: &Store, run: &Run, options: Shell) -> Result<u8> {
    let (record, status) = Record::load(run)?;
    let lane = record.lane(options.lane.unwrap_or(status.lane))?;
    let mut argv = options.command;
    if argv.is_empty() {
        argv.push(std::env::var("SHELL").unwrap_or("/bin/sh".into()));
    }
    let root = stored::project_of(run, None)?.root.into();
    let mut contract = Contract {
        root,
        agents: Vec::new(),
        race: 1,
        ..record.contract.clone()
    };
    contract.session.publish = options.publish;
    // As a probe, the command has its program and its toolchain shown.
    contract.add_probes(&[Probe {
        argv: argv.clone(),
        exit: 0,
        timeout: Probe::TIMEOUT,
    }]);
    contract.users_probes.push(argv.clone());
    defaults::restrict(&mut contract)?;
    contract.check_values()?;

    let work = WorkFolder::new(store)?;
    let inputs = RunInputs {
        contract: &contract,
        profiles: &Profiles::load()?,
        store,
        progress: &Silent,
    };
    RunContext::with(
        inputs,
        &work,
        &Run::begin(&work, &contract.root)?,
        |context| {
            let pending = record
                .pending_changes(&status, lane.receipt.lane)?
                .moved(&run.blobs()?, &context.blobs)?;
            let rebased = context.rebase(&pending, &lane.conflicts, &ChangeSet::default())?;
            if !rebased.conflicts.is_empty() {
                note(&format!(
                    "note: these are in conflict, and have the agent's version here: {}",
                    text::few(&rebased.conflicts, 5)
                ));
            }
            shell::open(context, &rebased.changes, &argv)
        },
    )
}
