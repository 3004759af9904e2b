//! Receives and answers the system calls that a seccomp filter holds back. seccompiler has no support for this.

use super::check;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

fn load(program: &[libc::sock_filter], flags: libc::c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    // SAFETY: `program` points at `len` instructions, which the kernel copies and checks.
    check(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    })
}

/// Receives the calls that a filter marks `SECCOMP_RET_USER_NOTIF`.
pub struct Listener(OwnedFd);

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, which the libc crate lacks.
const SYNCHRONOUS_WAKE_UP: libc::c_ulong = 1;

/// A system call that waits for an answer.
pub struct Call {
    id: u64,
    pub pid: i32,
    pub number: i64,
    pub args: [u64; 6],
}

pub enum Answer {
    /// The kernel carries on with the call.
    GoOn,
    /// It was done for the caller.
    Done(io::Result<()>),
}

impl Listener {
    /// Filters this thread and all that it starts. It fails where an outer sandbox already listens.
    pub fn install(program: &[libc::sock_filter]) -> io::Result<Self> {
        // Once a call is received, only a fatal signal ends its wait: it is never done twice.
        let fd = load(
            program,
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        )?;
        // SAFETY: with NEW_LISTENER the result is a new descriptor that nothing else owns.
        let fd = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        Ok(Self(fd))
    }

    /// Has the caller and the listener hand one core back and forth. Before Linux 6.6 this fails, which is only slower.
    pub fn wake_on_callers_core(&self) {
        // SAFETY: the request takes its flags by value.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNCHRONOUS_WAKE_UP,
            )
        };
    }

    pub fn receive(&self) -> io::Result<Call> {
        let data = libc::seccomp_data {
            nr: 0,
            arch: 0,
            instruction_pointer: 0,
            args: [0; 6],
        };
        let mut call = libc::seccomp_notif {
            id: 0,
            pid: 0,
            flags: 0,
            data,
        };
        // SAFETY: the request writes one `seccomp_notif`, which must be zeroed first.
        check(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &raw mut call,
            )
        })?;
        Ok(Call {
            id: call.id,
            pid: call.pid as i32,
            number: call.data.nr.into(),
            args: call.data.args,
        })
    }

    /// Whether the caller still waits for its answer. If it has died, its pid may now be another process's, and what
    /// was read through that pid must not be used.
    pub fn is_waiting(&self, call: &Call) -> bool {
        // SAFETY: the request reads one `u64`.
        let result = unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const call.id,
            )
        };
        result == 0
    }

    pub fn answer(&self, call: &Call, answer: Answer) {
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match answer {
            Answer::GoOn => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Answer::Done(Ok(())) => {}
            Answer::Done(Err(error)) => response.error = -error.raw_os_error().unwrap_or(libc::EIO),
        }
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails only if the caller has died.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const response,
            )
        };
    }
}
