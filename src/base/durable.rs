//! Makes many files durable at the cost of few syncs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// A small merge syncs its own files, and so never waits for other programs' dirty pages. A large one syncs each
/// filesystem once.
pub struct Durable {
    is_large: bool,
    files: Vec<OwnedFd>,
    filesystems: HashMap<u64, OwnedFd>,
}

impl Durable {
    pub fn for_entries(entries: usize) -> Self {
        const MAX_SYNCED_SINGLY: usize = 128;
        Self {
            is_large: entries > MAX_SYNCED_SINGLY,
            files: Vec::new(),
            filesystems: HashMap::new(),
        }
    }

    /// Whether a file needs adding even though its folder was added.
    pub fn wants_files(&self) -> bool {
        !self.is_large
    }

    pub fn add(&mut self, file: impl Into<OwnedFd>) -> io::Result<()> {
        let file = file.into();
        if !self.is_large {
            crate::sys::start_writeback(file.as_fd());
            self.files.push(file);
        } else if let Entry::Vacant(entry) =
            self.filesystems.entry(rustix::fs::fstat(&file)?.st_dev)
        {
            entry.insert(file);
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.files.drain(..).try_for_each(rustix::fs::fsync)?;
        Ok(self
            .filesystems
            .drain()
            .try_for_each(|(_, file)| rustix::fs::syncfs(file))?)
    }
}
