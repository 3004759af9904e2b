//! Makes many files durable at the cost of few syncs.

use nix::sys::resource::{Resource, getrlimit};
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Syncing entries singly keeps them open, so the limit on open files has a say.
fn max_synced_singly() -> usize {
    const AT_MOST: u64 = 128;
    // A merge holds up to four descriptors for each entry, and half of all are left for the rest of escrow.
    const DESCRIPTORS_PER_ENTRY: u64 = 8;
    let allowed = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    AT_MOST.min(allowed / DESCRIPTORS_PER_ENTRY) as usize
}

/// Files and folders that are waiting to be synced.
///
/// A small merge syncs its own files, and so never waits for other programs' dirty pages. A large one syncs each
/// filesystem once.
pub struct Durable {
    is_large: bool,
    files: Vec<OwnedFd>,
    /// One open file on each device, to call `syncfs` with.
    filesystems: HashMap<u64, OwnedFd>,
}

impl Durable {
    /// Chooses how to sync by the number of entries that will be written.
    pub fn for_entries(entries: usize) -> Self {
        Self {
            is_large: entries > max_synced_singly(),
            files: Vec::new(),
            filesystems: HashMap::new(),
        }
    }

    /// Whether a file needs adding even though its folder was added.
    pub fn wants_files(&self) -> bool {
        !self.is_large
    }

    /// Has the next `sync` cover this file or folder.
    pub fn add(&mut self, file: impl Into<OwnedFd>) -> io::Result<()> {
        let file = file.into();
        if self.is_large {
            let device = rustix::fs::fstat(&file)?.st_dev;
            self.filesystems.entry(device).or_insert(file);
        } else {
            crate::sys::start_writeback(file.as_fd());
            self.files.push(file);
        }
        Ok(())
    }

    /// Returns once everything that was added is on disk.
    pub fn sync(&mut self) -> io::Result<()> {
        for file in self.files.drain(..) {
            rustix::fs::fsync(file)?;
        }
        for (_, file) in self.filesystems.drain() {
            rustix::fs::syncfs(file)?;
        }
        Ok(())
    }
}
