//! What all the steps of one run share.

use super::executor::Executor;
use super::git::Git;
use super::sight::Repositories;
use super::variables;
use crate::base::path::AnyPath;
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::contract::Contract;
use crate::layers::LayerFactory;
use crate::model::{Blobs, Explained, Facts, Guards, LimitEnforcer, LimitsInForce, Phase};
use crate::plan::{self, Layout};
use crate::profile::Profiles;
use crate::sandbox::{Sandboxes, hosts};
use crate::store::{Run, Store, WorkFolder};
use crate::survey::{Survey, System};
use anyhow::{Context, Result};
use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

const MAX_IGNORED_LISTED: usize = 1000;

/// What a run starts from.
#[derive(Clone, Copy)]
pub struct RunInputs<'a> {
    pub contract: &'a Contract,
    pub profiles: &'a Profiles,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// The inputs, what the survey found, and the means to make layers and run sandboxes.
pub struct RunContext<'a> {
    pub contract: &'a Contract,
    pub profiles: &'a Profiles,
    pub progress: &'a dyn Progress,
    pub store: &'a Store,
    pub system: &'a System,
    pub survey: &'a Survey<'a>,
    pub layout: Layout<'a>,
    pub layers: LayerFactory<'a>,
    pub executor: Executor<'a>,
    pub work: &'a WorkFolder,
    /// Where logs and changed files are stored.
    pub run: &'a Run,
    pub blobs: Blobs,
    pub(super) repositories: Repositories,
    /// A layer that shows another tree in place of the working tree.
    pub(super) ground: OnceLock<PathBuf>,
    started: Instant,
}

impl RunContext<'_> {
    /// Surveys the project and calls `body`. When this returns, nothing runs in any sandbox.
    pub fn with<T>(
        inputs: RunInputs<'_>,
        work: &WorkFolder,
        run: &Run,
        body: impl FnOnce(&RunContext<'_>) -> Result<T>,
    ) -> Result<T> {
        let RunInputs {
            contract,
            profiles,
            store,
            progress,
        } = inputs;
        let started = Instant::now();
        hosts::check_state(work.path(), store.path())?;
        hosts::check_project(&contract.root)?;
        let system = System::find(profiles, &contract.root, store.path())?;
        let limits = contract.limits();
        let sandbox_lock = work.sandbox_lock()?;
        sandbox_lock.lock()?;
        let sandboxes = Sandboxes::new(plan::base(&system, &limits), limits).holding(sandbox_lock);
        std::thread::scope(|threads| {
            // Each agent needs a sandbox, and so do the probes before and after. Git needs two.
            let for_git = if contract.root.join(".git").exists() {
                2
            } else {
                0
            };
            sandboxes.prepare(
                for_git + contract.lanes().len() + 2 * contract.probes_at_once(),
                threads,
            );
            let survey = Survey::take(contract, profiles, &system)?;
            progress.detail("surveyed");
            let context = RunContext {
                contract,
                profiles,
                progress,
                store,
                repositories: Repositories::default(),
                ground: OnceLock::new(),
                system: &system,
                survey: &survey,
                layout: Layout::new(contract, &survey, &system),
                layers: LayerFactory::new(
                    work.path(),
                    contract,
                    profiles,
                    &survey,
                    system.identity,
                ),
                executor: Executor::new(&sandboxes, progress, variables::to_redact(&survey)),
                work,
                run,
                blobs: run.blobs()?,
                started,
            };
            context
                .layers
                .make_shared(&context.layout)
                .context("cannot prepare the project's layers")?;
            // From here on, any change to the project gets a later time stamp than the survey's start.
            survey.baseline.start.wait_out(File::open(work.path())?)?;
            body(&context)
        })
    }

    /// The contract with what `escrow allow` has added.
    pub fn widened_contract(&self) -> Contract {
        let mut contract = self.contract.clone();
        contract.allow_hosts.extend(self.executor.later.hosts());
        contract.forward.extend(self.executor.later.ports());
        contract
    }

    /// Asks git questions in this run's sandboxes, until `stop` fires.
    pub fn git<'g>(&'g self, stop: &'g Stop) -> Git<'g> {
        Git {
            layout: &self.layout,
            sandboxes: self.executor.sandboxes,
            stop,
        }
    }

    pub fn forwards_ports(&self) -> bool {
        !self.contract.forward.is_empty() || !self.executor.later.ports().is_empty()
    }

    /// The facts of a lane in which nothing has happened yet.
    pub fn new_facts(&self, lane: usize) -> Facts {
        Facts {
            started: format!("{:.0}", self.run.created().unwrap_or_default()),
            lane,
            allow_test_changes: self.contract.allow_test_changes,
            wanted_branch: self.contract.branch.clone(),
            ..Facts::default()
        }
    }

    /// The phase of the run's timeline that began at `start` and ends now.
    pub fn phase_since(&self, name: &str, start: Instant) -> Phase {
        Phase {
            name: name.to_owned(),
            start_ms: start.duration_since(self.started).as_millis() as u64,
            duration_ms: start.elapsed().as_millis() as u64,
        }
    }

    /// What was in force, if any sandbox ran.
    pub fn guards(&self) -> Option<Guards> {
        let enforced = self.executor.weakest_guards()?;
        let limits = self.contract.limits();
        let hidden = &self.survey.zones.hidden;
        let tools = &self.survey.tools;
        Some(Guards {
            landlock_abi: enforced.landlock_abi,
            landlock_enforces_scope: self.layout.is_under_landlock(),
            crowded_folders: self.layout.crowded(),
            writes_observed: enforced.observed,
            masked: hidden.masks.keys().cloned().collect(),
            ignored: hidden
                .ignored
                .keys()
                .take(MAX_IGNORED_LISTED)
                .cloned()
                .collect(),
            without_history: self
                .repositories
                .gaps()
                .iter()
                .map(Explained::to_note)
                .collect(),
            unsearched: tools.unsearched.iter().map(AnyPath::from).collect(),
            unfrozen: tools.covers.crowded.iter().map(AnyPath::from).collect(),
            limits: LimitsInForce {
                enforced_by: if enforced.cgroup {
                    LimitEnforcer::Cgroup
                } else {
                    LimitEnforcer::Rlimits
                },
                time: self.contract.timeout(),
                memory: limits.memory,
                processes: limits.processes,
                disk: limits.disk,
                log: self.contract.max_log(),
                tokens: self.contract.max_tokens,
            },
        })
    }
}
