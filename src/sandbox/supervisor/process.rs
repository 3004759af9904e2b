//! A sandbox's pid 1, as the supervisor holds it.

use super::cgroup::Cgroup;
use super::ids;
use crate::model::{Identity, Limits};
use crate::sandbox::channel;
use crate::sandbox::fault::{During, Fault, SetupStep};
use crate::sandbox::messages::Report;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use serde::Serialize;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

/// Dropping this kills the sandbox, and waits until the kernel has ended every process in it.
pub struct InitProcess {
    pid: Pid,
    pub channel: Arc<UnixStream>,
    pub cgroup: Option<Cgroup>,
}

impl InitProcess {
    pub fn new(pid: Pid, channel: UnixStream) -> Self {
        Self {
            pid,
            channel: Arc::new(channel),
            cgroup: None,
        }
    }

    pub fn map_ids(&self, identity: Identity) -> Result<(), Fault> {
        let Err(own_fault) = ids::write_maps(self.pid, identity).during(SetupStep::IdMaps) else {
            return Ok(());
        };
        // The maps also fail when pid 1 has already given up, and then its reason is the better one.
        self.ask_to_end();
        match self.receive() {
            Ok((Report::Fault(fault), _)) if fault.step != SetupStep::IdMaps => Err(fault),
            _ => Err(own_fault),
        }
    }

    /// If this fails, pid 1 holds the limits itself, and the receipt says so.
    pub fn enter_cgroup(&mut self, parent: &Path, limits: &Limits) {
        self.cgroup = Cgroup::new(parent, limits, self.pid).ok();
    }

    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        match channel::send(&self.channel, message, descriptors) {
            // Pid 1 has failed, and its report is waiting to be read.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                Ok(())
            }
            sent => sent,
        }
    }

    pub fn receive(&self) -> io::Result<(Report, Vec<OwnedFd>)> {
        channel::receive(&self.channel)
    }

    /// Tells pid 1 to end every other process, and to report.
    pub fn ask_to_end(&self) {
        _ = self.channel.shutdown(Shutdown::Write);
    }

    pub fn kill(&self) {
        // The pid cannot be another process's yet, since it is reaped only on drop.
        _ = kill(self.pid, Signal::SIGKILL);
    }
}

impl Drop for InitProcess {
    fn drop(&mut self) {
        // Either of these ends it, so the wait ends even if one fails.
        self.ask_to_end();
        self.kill();
        while waitpid(self.pid, None) == Err(nix::Error::EINTR) {}
    }
}
