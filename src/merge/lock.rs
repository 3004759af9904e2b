//! The lock by which the merges of one project take turns.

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

/// Waits for the project's lock, unless `stop` fires first. Dropping the file unlocks it.
pub fn wait_for(store: &Store, root: &Path, stop: &Stop) -> Result<File> {
    let lock = store.lock_file(&store::project_key(root))?;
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
            Ok(()) => return Ok(lock),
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
