//! Starts a program as pid 1 of new user and pid namespaces.

use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets};
use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicI32, Ordering};

/// What pid 1 needs to build a sandbox. They count only inside its own user namespace, and it drops them all.
const SET_UP: [CapabilitySet; 12] = [
    CapabilitySet::SYS_ADMIN,
    CapabilitySet::NET_ADMIN,
    CapabilitySet::NET_BIND_SERVICE,
    CapabilitySet::SETUID,
    CapabilitySet::SETGID,
    CapabilitySet::SETPCAP,
    // overlayfs does its own work in the upper layer with the credentials of whoever mounted it.
    CapabilitySet::DAC_OVERRIDE,
    CapabilitySet::DAC_READ_SEARCH,
    CapabilitySet::FOWNER,
    CapabilitySet::FSETID,
    CapabilitySet::CHOWN,
    CapabilitySet::MKNOD,
];

struct Launch<'a> {
    program: &'a CStr,
    name: &'a CStr,
    channel: BorrowedFd<'a>,
    errno: AtomicI32,
}

/// Runs between `clone` and `exec` in the parent's memory, so it only makes system calls.
extern "C" fn become_init(launch: *mut libc::c_void) -> libc::c_int {
    // SAFETY: `init` passes a `Launch` and is suspended until this process execs or exits.
    let launch = unsafe { &*launch.cast::<Launch>() };
    let prepare = || {
        // An exec keeps only ambient capabilities for a user other than root.
        let all = SET_UP.into_iter().collect();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: all, permitted: all, inheritable: all })?;
        SET_UP.into_iter().try_for_each(|one| rustix::thread::configure_capability_in_ambient_set(one, true))?;
        rustix::process::setsid()?;
        rustix::stdio::dup2_stdin(launch.channel)
    };
    let errno = prepare().map_or_else(rustix::io::Errno::raw_os_error, |()| {
        let (argv, envp) = ([launch.name.as_ptr(), std::ptr::null()], [std::ptr::null()]);
        // SAFETY: both lists hold C strings and end with a null pointer.
        unsafe { libc::execve(launch.program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
        nix::errno::Errno::last_raw()
    });
    launch.errno.store(errno, Ordering::SeqCst);
    127
}

/// Runs `program` under `name`, with no argument, no environment and `channel` as its standard input.
pub fn init(program: &CStr, name: &CStr, channel: BorrowedFd<'_>) -> io::Result<Pid> {
    debug_assert_ne!(channel.as_raw_fd(), 0);
    let launch = Launch { program, name, channel, errno: AtomicI32::new(0) };
    let mut stack = [MaybeUninit::<u128>::uninit(); 2048];
    // Sharing the memory until the exec spares a copy of the page tables, however large the survey has made them.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD;
    // SAFETY: the child runs on its own aligned stack while CLONE_VFORK suspends this thread, so `stack` and `launch`
    // outlive its use of them. It allocates nothing and takes no lock.
    let pid = unsafe {
        libc::clone(become_init, stack.as_mut_ptr_range().end.cast(), flags, (&raw const launch).cast_mut().cast())
    };
    let pid = Pid::from_raw(super::check(pid)? as i32).ok_or(io::ErrorKind::InvalidData)?;
    match launch.errno.load(Ordering::SeqCst) {
        0 => Ok(pid),
        errno => {
            _ = rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty());
            Err(io::Error::from_raw_os_error(errno))
        }
    }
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
