//! The folder that holds the layers of a run.
//!
//! The run's process holds a lock on it. From the agent's start until the run is stored whole, it also holds the file
//! `start.json`. A folder with that file is never deleted unasked, since its layers may be the only copy of the work.

use super::{Store, line, parse};
use crate::base::error::Failure;
use crate::base::path::{self, shown};
use crate::base::{random_id, tree};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const START: &str = "start.json";
const BASELINE: &str = "baseline.json";
const SANDBOX_LOCK: &str = "sandboxes.lock";

pub struct WorkFolder {
    path: PathBuf,
    lock: File,
}

/// The work folder of a run that is not stored whole yet. The run may be live, or may have been cut off.
pub struct UnfinishedRun {
    path: PathBuf,
}

impl WorkFolder {
    pub fn new(store: &Store) -> Result<Self> {
        store.prepare()?;
        Self::with_id(store, || random_id(8))
    }

    /// The folder for another turn of a run. It is an error if a turn is live, or was cut off and is not collected.
    pub fn for_next_turn(store: &Store, id: &str) -> Result<Self> {
        delete_unused_work(&store.work_folder())?;
        let is_taken = store.work_folder().join(id).exists();
        ensure!(
            !is_taken,
            Failure::refused(format!("another escrow command is working on run {id}"))
        );
        Self::with_id(store, || id.to_owned())
    }

    fn with_id(store: &Store, id: impl Fn() -> String) -> Result<Self> {
        let unwritable = || format!("cannot write to the state folder {}", shown(store.path()));
        loop {
            let path = store.work_folder().join(id());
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
        id_of(&self.path)
    }

    /// A file for each sandbox to hold open. While any does, a lock on it shows that a layer may still be written to.
    pub fn sandbox_lock(&self) -> io::Result<File> {
        let path = self.path.join(SANDBOX_LOCK);
        File::options().append(true).create(true).open(&path)?;
        File::open(path)
    }

    /// Stores what it takes to finish the run later. From now on the folder outlasts its process.
    pub fn keep(&self, start: &impl Serialize, baseline: &impl Serialize) -> Result<()> {
        fs::write(self.path.join(BASELINE), line(baseline)?)?;
        let draft = self.path.join(START).with_extension("new");
        fs::write(&draft, line(start)?)?;
        Ok(fs::rename(draft, self.path.join(START))?)
    }

    /// Makes what `keep` stored outlast a power cut too.
    pub fn sync(&self) -> io::Result<()> {
        for name in [BASELINE, START, ".", ".."] {
            File::open(self.path.join(name))?.sync_all()?;
        }
        Ok(())
    }

    /// Undoes `keep`, once the run is stored whole and durably, or is to be thrown away.
    pub fn release(&self) -> io::Result<()> {
        tree::found(fs::remove_file(self.path.join(START)))?;
        Ok(())
    }

    /// `None` unless the folder is kept.
    pub fn read_start<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        read(&self.path.join(START))
    }

    pub fn read_baseline<T: DeserializeOwned>(&self) -> Result<T> {
        read(&self.path.join(BASELINE))?.context("its record of the project is missing")
    }

    /// Notes that `upper` is ready to be the layer of the attempt with this name.
    pub fn name_layer(&self, attempt: &str, upper: &Path) -> io::Result<()> {
        let target = upper.strip_prefix(&self.path).unwrap_or(upper);
        std::os::unix::fs::symlink(target, self.layer_link(attempt))
    }

    /// The layer of an attempt, if that got so far.
    pub fn layer_of(&self, attempt: &str) -> io::Result<Option<PathBuf>> {
        let target = tree::found(self.layer_link(attempt).read_link())?;
        Ok(target.map(|target| self.path.join(target)))
    }

    fn layer_link(&self, attempt: &str) -> PathBuf {
        self.path.join(format!("{attempt}.layer"))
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

impl UnfinishedRun {
    pub fn id(&self) -> &str {
        id_of(&self.path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if the run has been finished in the meantime.
    pub fn read_start<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        read(&self.path.join(START))
    }

    /// Takes the folder over. `None` if another process has it.
    pub fn claim(&self) -> io::Result<Option<WorkFolder>> {
        let Some(lock) = tree::found(File::open(&self.path))? else {
            return Ok(None);
        };
        let is_free = lock.try_lock().is_ok();
        let path = self.path.clone();
        Ok(is_free.then(|| WorkFolder { path, lock }))
    }
}

impl Store {
    pub fn unfinished_runs(&self) -> Result<Vec<UnfinishedRun>> {
        let mut runs = Vec::new();
        let entries = tree::found(self.work_folder().read_dir())?;
        for entry in entries.into_iter().flatten() {
            let path = entry?.path();
            if is_kept(&path) {
                runs.push(UnfinishedRun { path });
            }
        }
        Ok(runs)
    }
}

fn id_of(folder: &Path) -> &str {
    let name = folder.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let Some(bytes) = tree::found(fs::read(file))? else {
        return Ok(None);
    };
    Ok(Some(parse(&bytes, file)?))
}

/// If that cannot be told, the folder counts as kept.
fn is_kept(folder: &Path) -> bool {
    let start = tree::found(folder.join(START).symlink_metadata());
    !matches!(start, Ok(None))
}

/// Deletes the folders in `work` that are neither kept nor in use.
pub fn delete_unused_work(work: &Path) -> io::Result<()> {
    let Some(parent) = tree::found(File::open(work))? else {
        return Ok(());
    };
    // With one deletion at a time, everything unused is gone when this returns.
    parent.lock()?;
    for (name, _) in tree::names(&parent)? {
        let path = work.join(path::from_bytes(&name));
        let Ok(folder) = File::open(&path) else {
            continue;
        };
        // The first look spares a kept folder the lock, which would make it seem live to another command.
        if !is_kept(&path) && folder.try_lock().is_ok() && !is_kept(&path) {
            // Each layer may hold thousands of files, so they go side by side. What is left is met again below.
            let entries = tree::names(&folder).unwrap_or_default();
            entries
                .par_iter()
                .for_each(|(entry, _)| _ = tree::remove(&folder, entry));
            tree::remove(&parent, &name)?;
        }
    }
    Ok(())
}
