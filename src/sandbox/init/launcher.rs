//! The process that each sandbox's pid 1 is forked from.
//!
//! A fork of the supervisor would carry its environment, and with it the user's keys, into the sandbox. The launcher is
//! a fresh exec of escrow's binary with no environment or arguments, and it is never told anything about the run.

use crate::sandbox::channel;
use crate::sandbox::fault::{During, Fault, SetupStep};
use crate::sandbox::messages::LAUNCHER_NAME;
use crate::sys::spawn::{Forked, fork_init};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

pub fn is_this_process() -> bool {
    std::env::args_os().eq([LAUNCHER_NAME])
}

/// Forks a pid 1 for each channel that arrives, until the supervisor is done or gone.
///
/// In each fork, this returns when that sandbox has ended.
pub fn main() -> io::Result<()> {
    let requests = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No pid 1 may be left with a way to ask for another, so standard input becomes /dev/null too.
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    loop {
        let ((), mut descriptors) = channel::receive(&requests)?;
        let to_supervisor = descriptors.pop().ok_or(io::ErrorKind::InvalidInput)?;
        let answer: Result<i32, Fault> = match fork_init().during(SetupStep::UserNamespace) {
            Ok(Forked::Child) => {
                drop(requests);
                return super::main(&to_supervisor.into());
            }
            Ok(Forked::Parent { child }) => Ok(child.as_raw()),
            Err(fault) => Err(fault),
        };
        channel::send(&requests, &answer, &[])?;
    }
}
