//! The process that each sandbox's pid 1 is forked from.
//!
//! A fork of the supervisor would carry its environment, and with it the user's keys, into the sandbox. The launcher is
//! a fresh exec with no environment or arguments, and is told nothing until it has forked for the last time. One
//! exec serves a whole run.

use super::wire::{self, During, Fault, Step};
use crate::sys;
use rustix::process::Pid;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const NAME: &str = "escrow-init";
const OWN_BINARY: &str = "/proc/self/exe";

pub struct Launcher {
    process: Child,
    requests: UnixStream,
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
        Ok(Self { process, requests })
    }

    pub(super) fn of_this_binary() -> Result<Self, Fault> {
        Self::start(OWN_BINARY.as_ref())
    }

    /// A new pid 1, which is a child of this process, and the channel to it.
    pub(super) fn launch(&mut self) -> Result<(Pid, UnixStream), Fault> {
        let (channel, theirs) = UnixStream::pair().during(Step::UserNamespace)?;
        wire::send(&self.requests, &(), &[theirs.as_fd()]).during(Step::UserNamespace)?;
        let (pid, _) =
            wire::receive::<Result<i32, Fault>>(&self.requests).during(Step::UserNamespace)?;
        Ok((
            Pid::from_raw(pid?)
                .ok_or(io::ErrorKind::InvalidData)
                .during(Step::UserNamespace)?,
            channel,
        ))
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

/// Serves requests until the supervisor is done or gone. In each fork, it returns when that sandbox has ended.
pub fn main() -> io::Result<()> {
    sys::spawn::close_inherited()?;
    let requests = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No pid 1 may be left with a way to ask for another.
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    loop {
        let ((), mut descriptors) = wire::receive(&requests)?;
        let channel = descriptors.pop().ok_or(io::ErrorKind::InvalidInput)?;
        let Some(forked) = sys::spawn::fork_init().transpose() else {
            drop(requests);
            return super::init::main(channel.into());
        };
        wire::send(
            &requests,
            &forked
                .map(|pid| pid.as_raw_nonzero().get())
                .during(Step::UserNamespace),
            &[],
        )?;
    }
}
