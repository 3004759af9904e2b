//! What the supervisor and pid 1 tell each other.
//!
//! The supervisor sends a `plan::Base` and then an `Order`, and later any `Control`s. Pid 1 answers `Report::Ready` and then `Report::Done`, or
//! `Report::Fault` alone.

use super::fault::Fault;
use crate::base::path::RelPath;
use crate::model::{Limits, Trace};
use crate::plan::Plan;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The name under which escrow's binary acts as the launcher.
pub const LAUNCHER_NAME: &str = "escrow-init";

/// Pid 1 and its observer count against the limit on processes, and must not use up the command's share.
pub const INIT_THREADS: u64 = 2;

/// Under a smaller limit on the disk than this, its use is measured at every check.
pub const SMALL_DISK_LIMIT: u64 = 1 << 30;

/// Sent with the command's standard input, output and error, and perhaps a file for pid 1 to hold open.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub plan: Plan,
    pub limits: Limits,
    /// If not, pid 1 holds the limits on memory and processes.
    pub has_cgroup: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Control {
    Pause,
    Resume,
    /// Asks for a new TCP socket of the sandbox's network. Sent with the channel that it is to come back on.
    Socket {
        is_ipv6: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A guard could not be set up, and nothing ran.
    Fault(Fault),
    /// The guards stand. Sent with the terminal, if the plan asks for one, and then a listener for each port.
    Ready {
        landlock_abi: u32,
        observed: bool,
        ports: Vec<u16>,
    },
    /// The last process is gone.
    Done(Done),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {
    pub exit: Exit,
    pub duration_ms: u64,
    /// Paths in the project at which a write was refused.
    pub blocked: BTreeSet<RelPath>,
    pub trace: Option<Trace>,
    /// The limit at which pid 1 ended the command.
    pub exceeded: Option<Resource>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

impl Exit {
    pub const KILLED: Self = Self::Signal(libc::SIGKILL);

    /// The exit code as a shell reports it.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(*code),
            Self::Signal(signal) => Some(128 + signal),
            Self::NotStarted(_) => None,
        }
    }
}

/// What a sandbox can use too much of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Memory,
    Processes,
    Disk,
    /// It has put some of what it wrote out of sight, which counts as too much.
    HiddenDisk,
}

impl Resource {
    pub fn describe_excess(self, limits: &Limits) -> String {
        match self {
            Self::Memory => format!("it used more than {} of memory", limits.memory),
            Self::Processes => format!("it ran {} processes at once", limits.processes),
            Self::Disk => format!("it wrote more than {} to disk", limits.disk),
            Self::HiddenDisk => format!(
                "a folder that it made unreadable may hold more than {}",
                limits.disk
            ),
        }
    }
}
