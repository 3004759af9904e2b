//! Brings a merge that has a journal to its end: forward if it was committed, and back if not.

use super::Direction;
use super::journal::{self, DRAFT_EXTENSION, Journal};
use super::lock;
use super::staging::Stager;
use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::progress::note;
use crate::base::stop::Stop;
use crate::base::tree::{self, Tree};
use crate::store::{Run, Store};
use anyhow::{Context, Result, bail};
use std::fs;
use std::io;
use std::path::Path;

#[derive(Clone, Copy)]
pub enum Resolution {
    Finished,
    RolledBack,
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
        let file = entry?.path().with_extension("");
        if let Some(root) = root
            && file == journal::file_of(store, root)
        {
            let _lock = lock::wait_for(store, root, &Stop::new()?)?;
            recover_locked(store, root)?;
            continue;
        }
        let project_key = file.file_name().unwrap_or_default().to_string_lossy();
        let lock = store.lock_file(&project_key)?;
        // While another process holds the lock, the journal is that of a merge that is still running.
        if lock.try_lock().is_ok()
            && let Err(error) = recover_one(store, &file, root)
        {
            let failure = Failure::from_error(error);
            let hint = failure.hint.map(|hint| format!("; {hint}"));
            note(&format!(
                "note: {}{}",
                failure.message,
                hint.unwrap_or_default()
            ));
        }
    }
    Ok(())
}

/// Recovers the merge that the last holder of the project's lock left, if any. The caller holds that lock.
pub fn recover_locked(store: &Store, root: &Path) -> Result<()> {
    recover_one(store, &journal::file_of(store, root), None)
}

/// The journal's project may have been moved to `here`.
fn recover_one(store: &Store, file: &Path, here: Option<&Path>) -> Result<()> {
    // Nothing in the project is touched while the journal is a draft.
    tree::found(fs::remove_file(file.with_extension(DRAFT_EXTENSION)))?;
    let Some(bytes) = tree::found(fs::read(file))? else {
        return Ok(());
    };
    let journal = Journal::parse(&bytes, file)?;
    let root = find_project(&journal, file, here)?;
    let place = shown(root);
    let recover = || {
        let mut project = Tree::open(root)?;
        if !store.has_committed(&journal.run, &journal.id)? {
            restore_displaced(&journal, store, &mut project)?;
        }
        finish_or_roll_back(&journal, store, &mut project)
    };
    let resolution = recover().with_context(|| {
        let file = shown(file);
        format!("cannot finish or roll back the interrupted merge in {place} that {file} records")
    })?;
    let done = match resolution {
        Resolution::Finished => "finished",
        Resolution::RolledBack => "rolled back",
    };
    note(&format!("note: an interrupted merge in {place} was {done}"));
    Ok(())
}

fn find_project<'a>(journal: &'a Journal, file: &Path, here: Option<&'a Path>) -> Result<&'a Path> {
    for folder in [&*journal.root].into_iter().chain(here) {
        if journal.is_about(folder)? {
            return Ok(folder);
        }
    }
    let message = format!(
        "a merge was interrupted in {}, and that project is no longer there",
        journal.root
    );
    let hint = format!(
        "if you moved it, run `escrow list --root NEW`; if it is gone for good, delete {}",
        shown(file)
    );
    bail!(Failure::new(FailureKind::Io, message).hint(hint))
}

/// Since the crash, something like `git clean` may have removed the old entries that wait under temporary names.
fn restore_displaced(journal: &Journal, store: &Store, project: &mut Tree) -> Result<()> {
    _ = journal.modes.make_writable(project);
    for unit in journal.units() {
        if !unit.lacks_displaced(project)? {
            continue;
        }
        let failed = || format!("cannot restore {} from the stored run", unit.path());
        let blobs = Run::published(store, &journal.run)?
            .with_context(failed)?
            .blobs()?;
        let direction = Direction::Undo(&journal.owners);
        let stager = Stager::new(&blobs, &direction, &journal.owners);
        unit.restore_displaced(project, &stager)
            .with_context(failed)?;
    }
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
