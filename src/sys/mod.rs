//! The only `unsafe`: system calls that no library wraps safely.
#![allow(unsafe_code)]

pub mod seccomp;
pub mod signal;
pub mod spawn;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Turns a negative result of a system call into its error.
fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Sets `MOUNT_ATTR_*` flags on a mount. Unlike a remount, this need not repeat the flags that the kernel has locked.
pub fn restrict_mount(mount: BorrowedFd<'_>, attributes: u64, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is a C string and `change` has the size given; the kernel only reads both.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    check(result).map(drop)
}

/// Brings up the loopback device of the network namespace that `socket` belongs to.
pub fn raise_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    let flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: flags },
    };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, of which it uses the name and the flags.
    let result = unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    check(result).map(drop)
}

/// Starts writing a file's pages without waiting, so that the `fsync` of many files shares one journal commit.
pub fn start_writeback(file: BorrowedFd<'_>) {
    // SAFETY: the call takes no pointer. It is only a hint, so a failure is left for the `fsync` to find.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Puts this thread, and all that it starts, behind every other in its group.
pub fn use_idle_policy() -> io::Result<()> {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the kernel only reads one `sched_param`.
    check(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &raw const priority) }).map(drop)
}
