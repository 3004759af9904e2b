//! Starts the sandbox's command.

use crate::plan::Command;
use crate::sys;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

/// Whoever started escrow may have had these ignored, as `nohup` does, and the command would inherit that.
const RESET_SIGNALS: [Signal; 5] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGCHLD,
];

/// Replaces `stdio` with a new terminal that has the size and modes of the user's, and returns its other end.
pub fn open_terminal(stdio: &mut Vec<OwnedFd>) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = pty::openpt(flags)?;
    pty::unlockpt(&outer)?;
    let inner = pty::ioctl_tiocgptpeer(&outer, flags)?;
    let users_terminal = stdio.first().ok_or(io::ErrorKind::InvalidInput)?;
    termios::tcsetwinsize(&inner, termios::tcgetwinsize(users_terminal)?)?;
    termios::tcsetattr(
        &inner,
        OptionalActions::Now,
        &termios::tcgetattr(users_terminal)?,
    )?;
    *stdio = vec![inner.try_clone()?, inner.try_clone()?, inner];
    Ok(outer)
}

pub fn start(command: &Command, stdio: Vec<OwnedFd>, has_terminal: bool) -> io::Result<Pid> {
    let [stdin, stdout, stderr] =
        <[OwnedFd; 3]>::try_from(stdio).or(Err(io::ErrorKind::InvalidInput))?;
    let (name, args) = command
        .argv
        .split_first()
        .ok_or(io::ErrorKind::InvalidInput)?;
    SigSet::empty().thread_set_mask()?;
    sys::signal::restore_defaults(&RESET_SIGNALS);
    std::env::set_current_dir(&*command.cwd)?;

    let program = command.program.as_deref().unwrap_or(name.as_ref());
    let mut child = std::process::Command::new(program);
    child.arg0(name).args(args).env_clear().envs(&command.env);
    child.stdin(stdin).stdout(stdout).stderr(stderr);
    if command.drops_errors {
        child.stderr(Stdio::null());
    }
    if has_terminal {
        sys::spawn::take_terminal(&mut child);
    }
    Ok(Pid::from_raw(child.spawn()?.id() as i32))
}
