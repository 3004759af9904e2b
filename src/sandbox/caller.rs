//! Reads what a waiting system call points to. The caller can change any of it afterwards.

use crate::sys::seccomp::Call;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::io::IoSliceMut;

fn read(pid: Pid, address: usize, buffer: &mut [u8]) -> Option<usize> {
    let remote = [RemoteIoVec {
        base: address,
        len: buffer.len(),
    }];
    process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote).ok()
}

impl Call {
    /// Fills `buffer` up to where the caller's memory ends, and returns how far that is.
    pub(super) fn read(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        (address != 0).then(|| read(Pid::from_raw(self.pid), address as usize, buffer))?
    }

    pub(super) fn path(&self, address: u64) -> Option<Vec<u8>> {
        // Most paths are short, and every further page has to be pinned.
        [256, libc::PATH_MAX as usize]
            .into_iter()
            .find_map(|length| {
                let mut path = vec![0; length];
                let got = self.read(address, &mut path)?;
                path.truncate(memchr::memchr(0, &path[..got])?);
                Some(path)
            })
    }

    /// The link to the folder that a relative path starts from.
    pub(super) fn folder(&self, descriptor: i32) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.pid),
            _ => format!("/proc/{}/fd/{descriptor}", self.pid),
        }
    }
}
