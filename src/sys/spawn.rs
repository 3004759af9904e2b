//! Starts processes in ways that `std` cannot.

use rustix::process::Pid;
use std::io;
use std::os::unix::process::CommandExt;

/// Forks a sibling of this process that is pid 1 of new user and pid namespaces. Returns its pid, and `None` in it.
///
/// The process must have only one thread.
pub fn fork_init() -> io::Result<Option<Pid>> {
    let flags = libc::CLONE_PARENT | libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD;
    // SAFETY: with no stack and no CLONE_VM this is a fork. With one thread no lock is held, so the child may go on to
    // run any code.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0, 0, 0, 0) };
    Ok(Pid::from_raw(super::check(pid)? as i32))
}

/// Closes every descriptor above standard error. Call it first of all, while nothing in the process owns one.
pub fn close_inherited() -> io::Result<()> {
    // SAFETY: the call takes no pointer, and by the rule above no `OwnedFd` is left dangling.
    super::check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// Makes the command's standard input, a terminal, the controlling terminal of a new session.
pub fn take_terminal(command: &mut std::process::Command) {
    let take = || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(take) };
}
