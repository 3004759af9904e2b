//! Carries a `Plan` out. Knows nothing of agents, probes or receipts.

mod assist;
mod caller;
mod confine;
mod filter;
pub mod hosts;
mod ids;
mod init;
pub mod launcher;
pub mod limits;
mod mounts;
mod observe;
mod running;
mod terminal;
mod wire;

pub use running::{Input, Running};
pub use wire::{Fault, Step};

use crate::base::lock;
use crate::base::path::RelPath;
use crate::base::stop::Reason;
use crate::model::Limits;
use crate::plan::{Base, Plan};
use anyhow::Result;
use launcher::Launcher;
use limits::Cgroup;
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, VecDeque};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex};
use wire::During;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

impl Default for Exit {
    fn default() -> Self {
        Self::Signal(libc::SIGKILL)
    }
}

impl Exit {
    /// As a shell reports it.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(*code),
            Self::Signal(signal) => Some(128 + signal),
            Self::NotStarted(_) => None,
        }
    }
}

/// How a sandbox ended. No process of the command's is left.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ended {
    pub exit: Exit,
    pub duration_ms: u64,
    /// Paths in the project at which a write was refused.
    pub blocked: BTreeSet<RelPath>,
    /// The limit at which pid 1 ended it.
    limit: Option<String>,
    #[serde(skip)]
    pub stopped: Option<Reason>,
    #[serde(skip)]
    pub guards: Guards,
}

/// What was in force.
#[derive(Debug, Default, Clone, Copy)]
pub struct Guards {
    pub landlock_abi: u32,
    pub observed: bool,
    pub cgroup: bool,
}

/// A pid 1 and the channel to it.
struct Init {
    pid: Pid,
    channel: UnixStream,
    cgroup: Option<Cgroup>,
}

impl Init {
    fn kill(&self) {
        // The pid is still ours: it is reaped only on drop.
        _ = rustix::process::kill_process(self.pid, Signal::KILL);
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.kill();
        _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.pid), WaitOptions::empty())
        });
    }
}

/// Makes the sandboxes of one run. When it is dropped, none of their processes is left.
pub struct Sandboxes {
    launcher: Mutex<Option<Result<Launcher, Fault>>>,
    base: Base,
    limits: Limits,
    cgroups: Option<PathBuf>,
    /// Those built ahead, up to the `Base`, and how many more are on their way.
    spare: Mutex<(VecDeque<Init>, usize)>,
    built: Condvar,
    /// Finished. Each holds nothing but its idle pid 1, which ends by itself.
    spent: Mutex<Vec<Init>>,
}

impl Sandboxes {
    pub fn new(base: Base, limits: Limits) -> Self {
        Self::with_launcher(Launcher::of_this_binary(), base, limits)
    }

    /// For a program other than escrow, which has to name an escrow binary for the launcher.
    pub fn with_launcher(launcher: Result<Launcher, Fault>, base: Base, limits: Limits) -> Self {
        Self {
            launcher: Mutex::new(Some(launcher)),
            base,
            limits,
            cgroups: limits::delegated_cgroup(),
            spare: Mutex::default(),
            built: Condvar::new(),
            spent: Mutex::default(),
        }
    }

    /// Starts building `count` sandboxes, so that they are ready when their plans are. A failure shows at `start`.
    pub fn prepare<'scope>(
        &'scope self,
        count: usize,
        threads: &'scope std::thread::Scope<'scope, '_>,
    ) {
        threads.spawn(self.promise(count));
    }

    /// Like `prepare`, on this thread.
    pub fn prepare_now(&self, count: usize) {
        self.promise(count)();
    }

    fn promise(&self, count: usize) -> impl FnOnce() + Send {
        lock(&self.spare).1 += count;
        move || {
            for init in (0..count).map(|_| self.launch()) {
                let mut spare = lock(&self.spare);
                spare.0.extend(init);
                spare.1 -= 1;
                self.built.notify_all();
            }
        }
    }

    /// Runs `plan`, and returns once its guards stand.
    pub fn start(&self, plan: Plan, input: Input) -> Result<Running<'_>> {
        let spare = self.built.wait_while(lock(&self.spare), |(spare, coming)| {
            spare.is_empty() && *coming > 0
        });
        let spare = spare.ok().and_then(|mut spare| spare.0.pop_front());
        let init = spare
            .map_or_else(|| self.launch(), Ok)
            .map_err(|fault| hosts::explain(&fault))?;
        Running::start(self, init, plan, input)
    }

    /// Returns once no finished sandbox has a layer mounted.
    pub fn unmount_finished(&self) {
        let mut spent = lock(&self.spent);
        spent.iter().for_each(Init::kill);
        spent.clear();
    }

    fn launch(&self) -> Result<Init, Fault> {
        let (pid, channel) = lock(&self.launcher)
            .get_or_insert_with(Launcher::of_this_binary)
            .as_mut()
            .map_err(|fault| fault.clone())?
            .launch()?;
        let mut init = Init {
            pid,
            channel,
            cgroup: None,
        };
        let mapped = ids::write_maps(pid, self.base.identity).during(Step::IdMaps);
        if mapped.is_err() {
            // The maps also fail when pid 1 has already given up, and then its reason is the better one.
            _ = init.channel.shutdown(std::net::Shutdown::Write);
            if let Ok((wire::Report::Fault(fault), _)) = wire::receive(&init.channel)
                && fault.step != Step::IdMaps
            {
                return Err(fault);
            }
        }
        mapped?;
        init.cgroup = self
            .cgroups
            .as_ref()
            .and_then(|parent| Cgroup::new(parent, &self.limits, pid).ok());
        // If pid 1 has failed by now, its report is waiting to be read.
        _ = wire::send(&init.channel, &self.base, &[]);
        Ok(init)
    }

    fn retire(&self, init: Init) {
        const MAX_WAITING: usize = 16;
        let mut spent = lock(&self.spent);
        spent.push(init);
        if spent.len() > MAX_WAITING {
            spent.remove(0);
        }
    }
}
