//! The side of a sandbox that is outside it: starting its pid 1, passing its output on, and ending it.

pub mod cgroup;
mod disk;
pub mod hosts;
mod ids;
mod launcher;
mod network;
mod process;
mod running;
mod streams;
mod suspend;
mod terminal;

pub use launcher::Launcher;
pub use network::InnerNetwork;
pub use running::{Ended, Enforced, Running};
pub use streams::Input;

use super::fault::{During, Fault, SetupStep};
use crate::base::lock;
use crate::model::Limits;
use crate::plan::{Base, Plan};
use anyhow::Result;
use process::InitProcess;
use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::Scope;

/// Past this many finished sandboxes, the oldest is waited for.
const MAX_UNREAPED: usize = 16;

/// Makes the sandboxes of one run. When it is dropped, none of their processes is left.
pub struct Sandboxes {
    launcher: Mutex<Result<Launcher, Fault>>,
    base: Base,
    limits: Limits,
    cgroup_parent: Option<PathBuf>,
    /// Each pid 1 holds this open until its last process is gone.
    held_file: Option<File>,
    spares: Mutex<Spares>,
    spare_arrived: Condvar,
    /// Sandboxes that have reported their end. The kernel takes them down while the run goes on.
    finished: Mutex<VecDeque<InitProcess>>,
}

/// Sandboxes that are built ahead, as far as the `Base`.
#[derive(Default)]
struct Spares {
    ready: VecDeque<InitProcess>,
    coming: usize,
}

impl Sandboxes {
    pub fn new(base: Base, limits: Limits) -> Self {
        Self::with_launcher(Launcher::start(Path::new("/proc/self/exe")), base, limits)
    }

    /// For a program other than escrow, which has to name an escrow binary for the launcher.
    pub fn with_launcher(launcher: Result<Launcher, Fault>, base: Base, limits: Limits) -> Self {
        Self {
            launcher: Mutex::new(launcher),
            base,
            limits,
            cgroup_parent: cgroup::delegated_cgroup(),
            held_file: None,
            spares: Mutex::default(),
            spare_arrived: Condvar::new(),
            finished: Mutex::default(),
        }
    }

    /// Has each pid 1 hold `file` open. A lock on it then lasts until no sandbox can write any more, even if escrow is
    /// killed.
    #[must_use]
    pub fn holding(self, file: File) -> Self {
        Self {
            held_file: Some(file),
            ..self
        }
    }

    /// Starts building `count` sandboxes on another thread, so that they are ready when their plans are.
    ///
    /// A failure is left for `start` to meet again.
    pub fn prepare<'scope>(&'scope self, count: usize, threads: &'scope Scope<'scope, '_>) {
        lock(&self.spares).coming += count;
        threads.spawn(move || {
            for _ in 0..count {
                let launched = self.launch();
                let mut spares = lock(&self.spares);
                spares.ready.extend(launched);
                spares.coming -= 1;
                self.spare_arrived.notify_all();
            }
        });
    }

    /// Runs `plan`, and returns once its guards stand.
    pub fn start(&self, plan: Plan, input: Input) -> Result<Running<'_>> {
        let init = match self.take_spare() {
            Some(spare) => spare,
            None => self.launch().map_err(|fault| hosts::explain(&fault))?,
        };
        Running::start(self, init, plan, input)
    }

    /// Returns once no finished sandbox has a layer mounted. overlayfs objects to a layer that is still in use.
    pub fn unmount_finished(&self) {
        lock(&self.finished).clear();
    }

    fn take_spare(&self) -> Option<InitProcess> {
        let is_worth_waiting = |spares: &mut Spares| spares.ready.is_empty() && spares.coming > 0;
        let waited = self
            .spare_arrived
            .wait_while(lock(&self.spares), is_worth_waiting);
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .ready
            .pop_front()
    }

    fn launch(&self) -> Result<InitProcess, Fault> {
        let (pid, channel) = match &mut *lock(&self.launcher) {
            Ok(launcher) => launcher.launch()?,
            Err(fault) => return Err(fault.clone()),
        };
        let mut init = InitProcess::new(pid, channel);
        init.map_ids(self.base.identity)?;
        if let Some(parent) = &self.cgroup_parent {
            init.enter_cgroup(parent, &self.limits);
        }
        init.send(&self.base, &[]).during(SetupStep::Namespaces)?;
        Ok(init)
    }

    fn retire(&self, init: InitProcess) {
        let mut finished = lock(&self.finished);
        finished.push_back(init);
        if finished.len() > MAX_UNREAPED {
            finished.pop_front();
        }
    }
}
