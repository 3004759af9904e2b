//! The locks by which the merges of one project take turns.

use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::progress::note;
use crate::base::stop::{Reason, Stop};
use crate::store::{self, Store};
use anyhow::{Result, bail};
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(3);
/// Most merges are over sooner than this, and a wait for one is not worth a word.
const SILENT_WAIT: Duration = Duration::from_millis(300);

/// Counts the runs that have landed in a project, so that a run can tell whether one has overtaken it.
pub struct Turnstile<'a> {
    root: &'a Path,
    /// Its length is the count.
    file: File,
}

impl<'a> Turnstile<'a> {
    pub fn open(store: &Store, root: &'a Path) -> Result<Self> {
        let file = store.lock_file(&format!("{}.landings", store::project_key(root)))?;
        Ok(Self { root, file })
    }

    pub fn count(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Lets no other run land until this is dropped.
    pub fn close(&self, stop: &Stop) -> Result<()> {
        wait_to_lock(&self.file, self.root, stop)
    }

    /// Call this before a merge, with the turnstile closed.
    pub fn add_one(&self) -> Result<()> {
        Ok(self.file.set_len(self.count()? + 1)?)
    }
}

/// Waits for the project's lock, unless `stop` fires first. Dropping the file unlocks it.
pub fn wait_for(store: &Store, root: &Path, stop: &Stop) -> Result<File> {
    let lock = store.lock_file(&store::project_key(root))?;
    wait_to_lock(&lock, root, stop)?;
    Ok(lock)
}

fn wait_to_lock(lock: &File, root: &Path, stop: &Stop) -> Result<()> {
    let awaited = format!("another escrow command's merge in {}", shown(root));
    let started = Instant::now();
    let mut has_said_so = false;
    loop {
        if stop.reason() == Some(Reason::Interrupted) {
            bail!(Failure::new(
                FailureKind::Interrupted,
                "interrupted before the project was changed"
            ));
        }
        match lock.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        if let Some(reason @ Reason::TimedOut(_)) = stop.reason() {
            bail!("{reason}, while waiting for {awaited}");
        }
        if !has_said_so && started.elapsed() > SILENT_WAIT {
            note(&format!("escrow: waiting for {awaited}"));
            has_said_so = true;
        }
        std::thread::sleep(PAUSE);
    }
}
