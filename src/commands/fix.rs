//! `escrow fix` and `escrow run`: from a draft contract to its preview, or to the receipt of its run.

use crate::base::error::Failure;
use crate::base::path::{RelPath, shown};
use crate::base::patience::OutOfPatience;
use crate::base::progress::Progress;
use crate::base::stop::{Reason, Stop};
use crate::base::tree::Tree;
use crate::commands::preview::Preview;
use crate::commands::stored;
use crate::contract::{Contract, Draft, Purpose};
use crate::gateway::Published;
use crate::model::{AgentOutcome, AgentStop, Facts};
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::run::context::RunInputs;
use crate::run::earlier::EarlierTurn;
use crate::run::landing::Branch;
use crate::run::unfinished::{self, Collected};
use crate::run::{agent, pipeline};
use crate::store::{Store, WorkFolder};
use crate::survey::{Survey, System};
use anyhow::{Error, Result};
use jiff::Timestamp;

/// A checked contract, with all that it takes to preview it or carry it out.
pub struct PreparedRun {
    pub contract: Contract,
    pub profiles: Profiles,
    pub store: Store,
    /// What `escrow continue` starts from.
    pub earlier: Option<EarlierTurn>,
    origins: Vec<String>,
}

impl PreparedRun {
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self> {
        let origins = draft.origins.clone();
        Ok(Self {
            origins,
            ..Self::of(Contract::new(draft, purpose)?, purpose)?
        })
    }

    pub(super) fn of(mut contract: Contract, purpose: Purpose) -> Result<Self> {
        let profiles = Profiles::load()?;
        let store = Store::locate()?;
        // A preview goes ahead without an agent, and says so.
        let may_lack_agent = purpose == Purpose::Preview && contract.agents.is_empty();
        let chosen = agent::choose(&mut contract, &profiles);
        if !may_lack_agent {
            chosen?;
        }
        agent::describe_routes(&contract, &profiles)?;
        agent::describe_set_ups(&contract, &profiles)?;
        Published::take(&contract.session.publish)?;
        contract.check_state(store.path())?;
        if let Some(name) = &contract.branch {
            Branch::plan(&contract.root, name)?;
        }
        stored::recover(&store, Some(&contract.root))?;
        Ok(Self {
            contract,
            profiles,
            store,
            earlier: None,
            origins: Vec::new(),
        })
    }

    pub fn preview(&self) -> Result<Preview> {
        Preview::new(
            &self.contract,
            &self.profiles,
            &self.store,
            self.origins.clone(),
        )
    }

    /// Refuses a scope that would override scratch or show ignored files, unless the user's own `allowed` scope does.
    pub fn check_scope_is_source(&self, allowed: Vec<RelPath>) -> Result<()> {
        let users = Contract {
            scope: allowed,
            ..self.contract.clone()
        };
        let system = System::find(&self.profiles, &users.root, self.store.path())?;
        let zones = Survey::take(&users, &self.profiles, &system)?.zones;
        let mut project = Tree::open(&users.root)?;
        for scope in &self.contract.scope {
            let is_folder = project.kind(scope).is_none_or(|kind| kind.is_dir());
            let mut exists = |path: &RelPath| project.kind(path).is_some();
            let would_be_scratch = scope.descent().any(|step| {
                !zones.is_tracked(&step) && zones.new_scratch(&step, &mut exists).is_some()
            });
            let overrides =
                |path: &RelPath, is_folder| zones.scratch_over(path, is_folder).is_some();
            // `dir/*` does not ignore `dir`, but a scope there would overrule it.
            let overrules_ignore =
                is_folder && !scope.is_root() && overrides(&scope.join(b"\x01"), false);
            if would_be_scratch || overrides(scope, is_folder) || overrules_ignore {
                let message = format!(
                    "{scope} is ignored, installed or built, so only the user can put it in a scope"
                );
                return Err(Failure::usage(message).into());
            }
        }
        Ok(())
    }

    /// Carries the contract out.
    pub fn run(&self, progress: &dyn Progress, stop: &Stop) -> Result<FinishedRun> {
        let work = match &self.earlier {
            Some(earlier) if self.contract.turn() > 1 => {
                WorkFolder::for_next_turn(&self.store, earlier.run.id())?
            }
            _ => WorkFolder::new(&self.store)?,
        };
        let inputs = RunInputs {
            contract: &self.contract,
            profiles: &self.profiles,
            store: &self.store,
            progress,
        };
        let started = Timestamp::now();
        let receipt = match pipeline::run(inputs, self.earlier.as_ref(), &work, stop) {
            Ok(receipt) => receipt,
            Err(error) => match error.downcast_ref().and_then(OutOfPatience::reason_in) {
                Some(reason) => self.uncollected_receipt(&work, started, reason),
                None => return Err(self.save_work(&work, error).into()),
            },
        };
        Ok(FinishedRun {
            receipt,
            _work: work,
        })
    }

    /// For a run that was stopped while its changes were being collected. The next command does that again.
    fn uncollected_receipt(
        &self,
        work: &WorkFolder,
        started: Timestamp,
        reason: Reason,
    ) -> Receipt {
        let agent = AgentOutcome {
            name: self.contract.lanes()[0].to_string(),
            stopped: Some(AgentStop::Stopped(reason)),
            ..AgentOutcome::default()
        };
        let facts = Facts {
            started: format!("{started:.0}"),
            lane: 1,
            agent,
            interrupted: true,
            uncollected: true,
            ..Facts::default()
        };
        Receipt::build(work.id(), &self.contract, &facts)
    }

    /// Stores what the agent has done before `error`, and adds to the error where that is.
    fn save_work(&self, work: &WorkFolder, error: Error) -> Failure {
        let failure = Failure::from_error(error);
        let id = work.id();
        let whereabouts = match unfinished::collect(
            &self.store,
            work,
            None,
            Some(failure.message.clone()),
        ) {
            Ok(Collected::Nothing) => return failure,
            Ok(Collected::AlreadyStored | Collected::AsInterrupted) => format!(
                "the agent's work is stored as run {id}: `escrow diff {id}` shows it, and `escrow apply {id}` merges it"
            ),
            Err(_) => format!(
                "the agent's work is kept in {}. Once the cause is gone, `escrow list` stores it as run {id}. If the \
                 project was moved, add --root with its new place",
                shown(work.path())
            ),
        };
        match failure.hint.clone() {
            Some(hint) => failure.hint(format!("{hint}\nhint: {whereabouts}")),
            None => failure.hint(whereabouts),
        }
    }
}

/// The receipt of a run. Dropping this deletes the run's layers, which can take a while, so show the receipt first.
pub struct FinishedRun {
    pub receipt: Receipt,
    _work: WorkFolder,
}
