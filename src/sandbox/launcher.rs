//! The process that each sandbox's pid 1 is forked from.
//!
//! A fork of the supervisor would carry its environment, and with it the user's keys, into the sandbox. The launcher is
//! a fresh exec with no environment or arguments, and is told nothing until it has forked for the last time. One
//! exec serves a whole run.

use super::wire::{self, During, Fault, Step};
use crate::base::path::AnyPath;
use crate::base::{exit, lock, par};
use crate::sys;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

const NAME: &str = "escrow-init";
const OWN_BINARY: &str = "/proc/self/exe";

static EARLY: Mutex<Option<Launcher>> = Mutex::new(None);

/// Starts the next run's launcher and its first pid 1 now, while the contract and the profiles are read.
pub fn start_early() {
    let start = || {
        let mut launcher = Launcher::start(OWN_BINARY.as_ref())?;
        launcher.asked = Some(launcher.ask()?);
        Ok::<_, Fault>(launcher)
    };
    // A command that is then refused just exits.
    *lock(&EARLY) = exit::may_leave_children().then(start).and_then(Result::ok);
}

#[derive(Serialize, Deserialize)]
enum Request {
    /// Sent with the channel for the new pid 1.
    Fork,
    Leftovers(AnyPath),
}

pub struct Launcher {
    process: Child,
    requests: UnixStream,
    /// The channel of a request whose answer has not been read.
    asked: Option<UnixStream>,
}

impl Launcher {
    pub fn start(escrow: &Path) -> Result<Self, Fault> {
        let (requests, theirs) = UnixStream::pair().during(Step::UserNamespace)?;
        let mut command = Command::new(escrow);
        // In a group of its own, Ctrl-C is the supervisor's to deal with.
        command
            .arg0(NAME)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = command.spawn().during(Step::UserNamespace)?;
        par::send_elsewhere(Pid::from_child(&process));
        Ok(Self { process, requests, asked: None })
    }

    pub(super) fn take() -> Result<Self, Fault> {
        lock(&EARLY).take().map_or_else(|| Self::start(OWN_BINARY.as_ref()), Ok)
    }

    fn ask(&self) -> Result<UnixStream, Fault> {
        let (channel, theirs) = UnixStream::pair().during(Step::UserNamespace)?;
        wire::send(&self.requests, &Request::Fork, &[theirs.as_fd()]).during(Step::UserNamespace)?;
        Ok(channel)
    }

    /// A new pid 1, which is a child of this process, and the channel to it.
    pub(super) fn launch(&mut self) -> Result<(Pid, UnixStream), Fault> {
        let channel = self.asked.take().map_or_else(|| self.ask(), Ok)?;
        let (pid, _) = wire::receive::<Result<i32, Fault>>(&self.requests).during(Step::UserNamespace)?;
        Ok((Pid::from_raw(pid?).ok_or(io::ErrorKind::InvalidData).during(Step::UserNamespace)?, channel))
    }

    /// Leaves the launcher a folder to clear and a descriptor to close, and does not wait for either.
    pub fn bequeath(self, leftovers: &Path, descriptor: Option<OwnedFd>) -> io::Result<()> {
        let descriptors = Vec::from_iter(descriptor.as_ref().map(AsFd::as_fd));
        wire::send(&self.requests, &Request::Leftovers(leftovers.into()), &descriptors)?;
        drop(descriptor);
        exit::let_go(self);
        Ok(())
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        _ = self.requests.shutdown(std::net::Shutdown::Both);
        _ = self.process.wait();
    }
}

pub fn is_this_process() -> bool {
    std::env::args_os().eq([NAME])
}

/// Serves requests until the supervisor is done or gone, and calls `clear` with what it leaves. In each fork, it returns
/// when that sandbox has ended.
pub fn main(clear: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    sys::spawn::close_inherited()?;
    let requests = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No pid 1 may be left with a way to ask for another.
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    loop {
        let (request, mut descriptors) = wire::receive(&requests)?;
        if let Request::Leftovers(folder) = request {
            // Until the supervisor has let go, it has the cores and the disk.
            _ = rustix::io::read(&requests, &mut [0; 1]);
            _ = rustix::process::nice(10);
            return clear(&folder);
        }
        let channel = descriptors.pop().ok_or(io::ErrorKind::InvalidInput)?;
        let Some(forked) = sys::spawn::fork_init().transpose() else {
            drop(requests);
            return super::init::main(channel.into());
        };
        wire::send(&requests, &forked.map(|pid| pid.as_raw_nonzero().get()).during(Step::UserNamespace), &[])?;
    }
}
