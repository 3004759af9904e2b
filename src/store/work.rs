//! The folder that holds the layers of a live run.
//!
//! The run's process holds a lock on it. A folder that nobody holds is left over from a run that was killed.

use super::Store;
use crate::base::path::{self, shown};
use crate::base::{random_id, tree};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct WorkFolder {
    path: PathBuf,
    lock: File,
}

impl WorkFolder {
    pub fn new(store: &Store) -> Result<Self> {
        store.prepare()?;
        let unwritable = || format!("cannot write to the state folder {}", shown(store.path()));
        loop {
            let path = store.work_folder().join(random_id(8));
            fs::create_dir(&path).with_context(unwritable)?;
            // Another command may take the folder for a leftover in the instant before it is locked.
            let Some(lock) = tree::found(File::open(&path))? else {
                continue;
            };
            lock.lock()?;
            if lock.metadata()?.nlink() > 0 && path.exists() {
                return Ok(Self { path, lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> &str {
        self.path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        // Whatever cannot be deleted now is tried again by the next command.
        _ = self.lock.unlock();
        if let Some(parent) = self.path.parent() {
            _ = delete_unused_work(parent);
        }
    }
}

/// Deletes the folders in `work` that no live run holds.
pub fn delete_unused_work(work: &Path) -> io::Result<()> {
    let Some(parent) = tree::found(File::open(work))? else {
        return Ok(());
    };
    // With one deletion at a time, everything unused is gone when this returns.
    parent.lock()?;
    for (name, _) in tree::names(&parent)? {
        let Ok(folder) = File::open(work.join(path::from_bytes(&name))) else {
            continue;
        };
        if folder.try_lock().is_ok() {
            tree::remove(&parent, &name)?;
        }
    }
    Ok(())
}
