//! `escrow fix` and `escrow run`: from a draft contract to its preview, or to the receipt of its run.

use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::commands::preview::Preview;
use crate::contract::{Contract, Draft, Purpose};
use crate::merge;
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::run::context::RunInputs;
use crate::run::{agent, pipeline};
use crate::store::{Store, WorkFolder};
use anyhow::Result;

/// A checked contract, with all that it takes to preview it or carry it out.
pub struct PreparedRun {
    pub contract: Contract,
    pub profiles: Profiles,
    pub store: Store,
}

impl PreparedRun {
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self> {
        let mut contract = Contract::new(draft, purpose)?;
        let profiles = Profiles::load()?;
        let store = Store::locate()?;
        // A preview goes ahead without an agent, and says so.
        let may_lack_agent = purpose == Purpose::Preview && contract.agents.is_empty();
        let chosen = agent::choose(&mut contract, &profiles);
        if !may_lack_agent {
            chosen?;
        }
        contract.check_state(store.path())?;
        merge::recover(&store, Some(&contract.root))?;
        Ok(Self {
            contract,
            profiles,
            store,
        })
    }

    pub fn preview(&self) -> Result<Preview> {
        Preview::new(&self.contract, &self.profiles, &self.store)
    }

    /// Carries the contract out.
    pub fn run(&self, progress: &dyn Progress, stop: &Stop) -> Result<FinishedRun> {
        let work = WorkFolder::new(&self.store)?;
        let inputs = RunInputs {
            contract: &self.contract,
            profiles: &self.profiles,
            store: &self.store,
            progress,
        };
        let receipt = pipeline::run(inputs, &work, stop)?;
        Ok(FinishedRun {
            receipt,
            _work: work,
        })
    }
}

/// The receipt of a run. Dropping this deletes the run's layers, which can take a while, so show the receipt first.
pub struct FinishedRun {
    pub receipt: Receipt,
    _work: WorkFolder,
}
