//! The limits on the size of one change set.

use crate::base::path::RelPath;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, io};

const MAX_ENTRIES: u64 = 250_000;
const MAX_DEPTH: usize = 4096;
const MAX_NAME_BYTES: u64 = 32 << 20;
/// Of old and new contents together. Holes count, since they are hashed.
pub const MAX_CONTENT_BYTES: u64 = 64 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeLimit {
    Entries,
    Depth,
    NameBytes,
    ContentBytes,
}

impl ChangeLimit {
    /// The limit that was passed, if that is what `error` is.
    pub fn in_error(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl fmt::Display for ChangeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = match self {
            Self::Entries => "250,000 entries",
            Self::Depth => "4,096 nested folders",
            Self::NameBytes => "32 MiB of path names",
            Self::ContentBytes => "64 GiB of contents",
        };
        write!(f, "the changes pass the limit of {limit}")
    }
}

impl std::error::Error for ChangeLimit {}

/// Counts what a change set holds. Past a limit, it gives an error that holds a `ChangeLimit`.
#[derive(Default)]
pub struct ChangeBudget {
    entries: AtomicU64,
    name_bytes: AtomicU64,
    content_bytes: AtomicU64,
}

impl ChangeBudget {
    pub fn add_entry(&self, path: &RelPath) -> io::Result<()> {
        if path.components().count() > MAX_DEPTH {
            return Err(io::Error::other(ChangeLimit::Depth));
        }
        spend(&self.entries, 1, MAX_ENTRIES, ChangeLimit::Entries)?;
        spend(
            &self.name_bytes,
            path.bytes().len() as u64,
            MAX_NAME_BYTES,
            ChangeLimit::NameBytes,
        )
    }

    pub fn add_bytes(&self, size: u64) -> io::Result<()> {
        spend(
            &self.content_bytes,
            size,
            MAX_CONTENT_BYTES,
            ChangeLimit::ContentBytes,
        )
    }
}

fn spend(used: &AtomicU64, amount: u64, max: u64, limit: ChangeLimit) -> io::Result<()> {
    let add_if_it_fits = |used: u64| used.checked_add(amount).filter(|total| *total <= max);
    match used.try_update(Ordering::Relaxed, Ordering::Relaxed, add_if_it_fits) {
        Ok(_) => Ok(()),
        Err(_) => Err(io::Error::other(limit)),
    }
}
