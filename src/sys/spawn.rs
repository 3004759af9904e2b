//! Starts processes in ways that `std` cannot.

use super::check;
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::CommandExt;

/// Which side of a fork this is.
pub enum Forked {
    Parent { child: Pid },
    Child,
}

/// Forks a sibling of this process that is pid 1 of new user and pid namespaces.
///
/// It is an error to call this in a process with more than one thread.
pub fn fork_init() -> io::Result<Forked> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other(
            "a process with several threads cannot fork",
        ));
    }
    // SAFETY: this is the only thread, and only it could have started another since the check.
    unsafe { fork_init_unchecked() }
}

/// # Safety
///
/// The process must have only one thread. Another could hold a lock, which would stay locked in the child.
unsafe fn fork_init_unchecked() -> io::Result<Forked> {
    let flags = libc::CLONE_PARENT | libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD;
    // SAFETY: with no stack and no CLONE_VM this is a fork, and the caller has ruled out other threads.
    let result = unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0, 0, 0, 0) };
    match check(result)? {
        0 => Ok(Forked::Child),
        child => Ok(Forked::Parent {
            child: Pid::from_raw(child as i32),
        }),
    }
}

/// Keeps the descriptors above standard error that escrow inherited from reaching the programs that it starts.
pub fn close_inherited_on_exec() -> io::Result<()> {
    // SAFETY: the call takes no pointer, and with this flag it closes nothing.
    let result = unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    };
    check(result).map(drop)
}

/// Makes the command's standard input, a terminal, the controlling terminal of a new session.
pub fn take_terminal(command: &mut std::process::Command) {
    let take = || {
        nix::unistd::setsid()?;
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        Ok(())
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(take) };
}
