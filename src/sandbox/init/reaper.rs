//! Waits for the command, then ends and waits for all that it left behind.

use super::limits::LimitKeeper;
use crate::sandbox::channel;
use crate::sandbox::messages::{Control, Exit, Resource};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// A process can have a timer continue it, so a pause is renewed this often.
const PAUSE_INTERVAL: Duration = Duration::from_millis(20);

/// To `kill`, this means every process in the namespace but pid 1.
const EVERY_PROCESS: Pid = Pid::from_raw(-1);

enum Reaped {
    Command(Exit),
    AnotherChild,
    /// No child has ended since the last call.
    Nothing,
    NoChildLeft,
}

/// Returns the command's exit, and the limit that it was ended at, once no other process is left.
///
/// It also ends everything when the channel closes: the supervisor asks for that, or has died. Unlike a parent-death
/// signal, this cannot miss an early death.
pub fn wait_for_all(
    command: Pid,
    supervisor: &UnixStream,
    limits: &LimitKeeper,
) -> io::Result<(Exit, Option<Resource>)> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block()?;
    let deaths = SignalFd::with_flags(
        &child_signal,
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    )?;
    let mut exit = None;
    let mut exceeded = None;
    let mut is_ending = false;
    let mut is_paused = false;
    let mut next_check = Instant::now() + LIMIT_CHECK_INTERVAL;
    loop {
        if is_ending {
            _ = kill(EVERY_PROCESS, Signal::SIGKILL);
        } else if is_paused {
            _ = kill(EVERY_PROCESS, Signal::SIGSTOP);
        }
        // Only one child is reaped in each round, so the channel and the limits get their turn however fast they die.
        let mut patience = Duration::ZERO;
        match reap_one(command) {
            Reaped::NoChildLeft => {
                // A command can fill the private folders and exit between two checks.
                let exceeded = exceeded.or_else(|| limits.exceeded());
                return Ok((exit.unwrap_or(Exit::KILLED), exceeded));
            }
            Reaped::Command(status) => {
                exit.get_or_insert(status);
                is_ending = true;
            }
            Reaped::AnotherChild => {}
            Reaped::Nothing if is_paused => patience = PAUSE_INTERVAL,
            Reaped::Nothing => patience = next_check.saturating_duration_since(Instant::now()),
        }

        let mut watched = vec![PollFd::new(&deaths, PollFlags::IN)];
        if !is_ending {
            watched.push(PollFd::new(supervisor, PollFlags::IN));
        }
        _ = poll(&mut watched, patience.try_into().ok().as_ref());
        let has_message = watched
            .get(1)
            .is_some_and(|channel| !channel.revents().is_empty());
        if has_message {
            match channel::receive(supervisor) {
                Ok((Control::Pause, _)) => is_paused = true,
                Ok((Control::Resume, _)) => {
                    is_paused = false;
                    _ = kill(EVERY_PROCESS, Signal::SIGCONT);
                }
                Ok((Control::Socket { is_ipv6 }, channels)) => {
                    _ = hand_out_socket(is_ipv6, channels)
                }
                Err(_) => is_ending = true,
            }
        }
        _ = deaths.read_signal();

        if Instant::now() >= next_check {
            if !is_ending {
                exceeded = limits.exceeded();
                is_ending = exceeded.is_some();
            }
            next_check = Instant::now() + LIMIT_CHECK_INTERVAL;
        }
    }
}

fn hand_out_socket(is_ipv6: bool, mut channels: Vec<OwnedFd>) -> io::Result<()> {
    let reply = UnixStream::from(channels.pop().ok_or(io::ErrorKind::InvalidInput)?);
    let family = if is_ipv6 {
        AddressFamily::INET6
    } else {
        AddressFamily::INET
    };
    let socket = rustix::net::socket_with(
        family,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    channel::send(&reply, &(), &[socket.as_fd()])
}

fn reap_one(command: Pid) -> Reaped {
    match waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG)) {
        Ok(WaitStatus::StillAlive) => Reaped::Nothing,
        Ok(WaitStatus::Exited(pid, code)) if pid == command => Reaped::Command(Exit::Code(code)),
        Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => {
            Reaped::Command(Exit::Signal(signal as i32))
        }
        Err(nix::Error::ECHILD) => Reaped::NoChildLeft,
        // nix gives EINVAL for a child that a real-time signal killed, since it has no name for those.
        Err(nix::Error::EINVAL) if kill(command, None).is_err() => {
            Reaped::Command(Exit::Signal(libc::SIGRTMIN()))
        }
        _ => Reaped::AnotherChild,
    }
}
