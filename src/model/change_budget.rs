//! The limits on the size of one change set.

use crate::base::path::RelPath;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

/// The limits on one change set.
#[derive(Default)]
pub struct ChangeBudget {
    entries: AtomicU64,
    name_bytes: AtomicU64,
    bytes: AtomicU64,
}

impl ChangeBudget {
    pub const EXCEEDED: io::ErrorKind = io::ErrorKind::ArgumentListTooLong;
    const MAX_ENTRIES: u64 = 250_000;
    const MAX_DEPTH: u64 = 4096;
    const MAX_NAME_BYTES: u64 = 32 << 20;
    const MAX_BYTES: u64 = 64 << 30;

    fn check(used: u64, most: u64, what: &str) -> io::Result<()> {
        if used > most {
            Err(io::Error::new(
                Self::EXCEEDED,
                format!("the changes pass the limit of {what}"),
            ))
        } else {
            Ok(())
        }
    }

    pub fn add_entry(&self, path: &RelPath) -> io::Result<()> {
        let length = path.bytes().len() as u64;
        Self::check(
            self.entries.fetch_add(1, Ordering::Relaxed) + 1,
            Self::MAX_ENTRIES,
            "250,000 entries",
        )?;
        Self::check(
            path.components().count() as u64,
            Self::MAX_DEPTH,
            "4,096 nested folders",
        )?;
        Self::check(
            self.name_bytes.fetch_add(length, Ordering::Relaxed) + length,
            Self::MAX_NAME_BYTES,
            "32 MiB of path names",
        )
    }

    /// Holes count, since they are hashed.
    pub fn add_bytes(&self, size: u64) -> io::Result<()> {
        let size = size.min(Self::MAX_BYTES + 1);
        Self::check(
            self.bytes.fetch_add(size, Ordering::Relaxed) + size,
            Self::MAX_BYTES,
            "64 GiB of contents",
        )
    }
}
