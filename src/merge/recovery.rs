//! Brings a merge that has a journal to its end: forward if it was committed, and back if not.

use super::journal::{self, Journal};
use crate::base::path::shown;
use crate::base::progress::note;
use crate::base::tree::{self, Tree};
use crate::store::{self, Store};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io;
use std::path::Path;

#[derive(Clone, Copy)]
pub enum Resolution {
    Finished,
    RolledBack,
}

/// Waits for the project's lock, and recovers any merge that its last holder left. Dropping the file unlocks it.
pub fn lock_project(store: &Store, root: &Path) -> Result<File> {
    let lock = store.lock_file(&store::project_key(root))?;
    lock.lock()?;
    recover_one(store, &journal::file_of(store, root))?;
    Ok(lock)
}

/// Finishes or rolls back every merge that was cut off.
///
/// `root` is the project that the command is about. Only a merge there is waited for, and only a failure there is an
/// error, so that one project cannot hold up the commands for another.
pub fn recover(store: &Store, root: Option<&Path>) -> Result<()> {
    let Ok(entries) = store.journals().read_dir() else {
        return Ok(());
    };
    for entry in entries {
        let file = entry?.path();
        let is_this_project = root.is_some_and(|root| file == journal::file_of(store, root));
        let project_key = file.file_name().unwrap_or_default().to_string_lossy();
        let lock = store.lock_file(&project_key)?;
        let has_lock = if is_this_project {
            lock.lock().is_ok()
        } else {
            lock.try_lock().is_ok()
        };
        // While another process holds the lock, the journal is that of a merge that is still running.
        if !has_lock {
            continue;
        }
        match recover_one(store, &file) {
            Ok(()) => {}
            Err(error) if is_this_project => return Err(error),
            Err(error) => note(&format!("note: {error:#}")),
        }
    }
    Ok(())
}

/// The caller holds the lock of the journal's project.
fn recover_one(store: &Store, file: &Path) -> Result<()> {
    let Some(bytes) = tree::found(fs::read(file))? else {
        return Ok(());
    };
    let Some(journal) = Journal::parse(&bytes, file)? else {
        // Nothing is staged until the journal is whole and synced, so one that was cut off has nothing to take back.
        fs::remove_file(file)?;
        return Ok(());
    };
    let root = &journal.root;
    let failed = || {
        let file = shown(file);
        format!("cannot finish or roll back the interrupted merge in {root} that {file} records")
    };
    let mut project = Tree::open(root).with_context(failed)?;
    let resolution = finish_or_roll_back(&journal, store, &mut project).with_context(failed)?;
    let done = match resolution {
        Resolution::Finished => "finished",
        Resolution::RolledBack => "rolled back",
    };
    note(&format!("note: an interrupted merge in {root} was {done}"));
    Ok(())
}

/// This may itself be cut off and run again, because the journal is removed only after all else is on disk.
pub fn finish_or_roll_back(
    journal: &Journal,
    store: &Store,
    project: &mut Tree,
) -> Result<Resolution> {
    let is_committed = store.has_committed(&journal.run, &journal.id)?;
    project.refresh();
    let resolution = if is_committed {
        finish(journal, project)?;
        Resolution::Finished
    } else {
        roll_back(journal, project)?;
        Resolution::RolledBack
    };
    journal.remove(store)?;
    Ok(resolution)
}

fn finish(journal: &Journal, project: &mut Tree) -> io::Result<()> {
    journal.modes.make_writable(project)?;
    for unit in journal.units() {
        unit.clear_away(project)?;
    }
    journal.modes.set_new(project)?;

    // A merge that only adds entries has changed nothing since the sync before its commit.
    let has_displaced = journal.changes.iter().any(|change| change.before.is_some());
    if has_displaced || !journal.modes.is_empty() {
        journal.sync_folders(project)?;
    }
    Ok(())
}

fn roll_back(journal: &Journal, project: &mut Tree) -> io::Result<()> {
    // This fails for a folder that belongs to someone else. It then failed in the merge too, before any staging.
    _ = journal.modes.make_writable(project);
    for unit in journal.units().iter().rev() {
        unit.roll_back(project)?;
    }
    journal.modes.restore_old(project)?;
    journal.sync_folders(project)
}
