//! Puts a change set into the project wholly or not at all, whenever the process or the power fails.
//!
//! The order of the steps is what makes a crash safe:
//!
//! 1. Under the project's lock, check that every path still holds what the changes start from.
//! 2. Write the journal and sync it. Whatever happens to the project from now on, the next command knows of it.
//! 3. Stage the new contents beside their paths and sync them, so that no rename can expose an unwritten file.
//! 4. Swap each path. What was displaced is kept and checked again, since the user may have written to it meanwhile.
//! 5. Sync the folders, and the stored run with its copy of the old contents.
//! 6. Commit, by adding one line to the run's history.
//! 7. Clear away what was displaced, and only then remove the journal.
//!
//! After a crash, the next command rolls back a merge that did not reach step 6, and finishes one that did.

mod folder_modes;
mod inverse;
mod journal;
mod lock;
mod owner;
mod rebase;
mod recovery;
mod staging;
mod three_way;
mod unit;

pub use inverse::inverse;
pub use lock::Turnstile;
pub use rebase::{Ground, Rebased};
pub use recovery::recover;
pub use three_way::{MAX_MERGED_BYTES, merge_lines};

use crate::base::names::NamePattern;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::model::{Change, ChangeSet, Owners};
use crate::profile::Profiles;
use crate::store::{HistoryLine, Run, Store};
use anyhow::{Context, Result};
use jiff::Timestamp;
use journal::Journal;
use recovery::Resolution;
use staging::Stager;
use std::collections::BTreeSet;
use std::path::Path;
use unit::{Side, Unit};

pub enum Direction<'a> {
    Apply,
    /// Holds the owners that the entries had before the merge that is now undone.
    Undo(&'a Owners),
}

pub struct Merge<'a> {
    pub store: &'a Store,
    pub run: &'a Run,
    pub root: &'a Path,
    pub changes: &'a ChangeSet,
    pub profiles: &'a Profiles,
    /// Ends the wait for the project's lock. A merge that has begun is carried through.
    pub stop: &'a Stop,
}

impl Merge<'_> {
    /// Returns the paths that were in the way. If there are any, nothing was merged.
    ///
    /// `commit_line` makes the line that commits the merge, from the owners of what was replaced.
    pub fn run(
        self,
        direction: Direction,
        commit_line: impl FnOnce(Owners) -> HistoryLine,
    ) -> Result<Vec<RelPath>> {
        let _lock = lock::wait_for(self.store, self.root, self.stop)?;
        recovery::recover_locked(self.store, self.root)?;
        let mut project = Tree::open(self.root)?;
        let conflicts = conflicts(self.changes, &project, &caches(self.profiles))?;
        if !conflicts.is_empty() {
            return Ok(conflicts);
        }
        let journal = Journal::new(&self, &mut project)?;

        let attempt = self.swap_and_commit(&journal, &mut project, &direction, commit_line);
        // Success and failure both end in the code that runs after a crash, which the crash tests cover.
        let resolution = recovery::finish_or_roll_back(&journal, self.store, &mut project);
        match (resolution, attempt) {
            (Ok(Resolution::Finished), _) => Ok(Vec::new()),
            (Ok(Resolution::RolledBack), attempt) => {
                attempt.context("the merge failed, and was rolled back")
            }
            // The merge is committed. The next command clears away what this one could not.
            (Err(_), Ok(conflicts)) if conflicts.is_empty() => Ok(conflicts),
            (Err(error), _) => Err(error.context(
                "the merge could not be finished; the next escrow command will finish it or roll it back",
            )),
        }
    }

    /// Steps 2 to 6. It commits only if the conflicts that it returns are none.
    fn swap_and_commit(
        &self,
        journal: &Journal,
        project: &mut Tree,
        direction: &Direction,
        commit_line: impl FnOnce(Owners) -> HistoryLine,
    ) -> Result<Vec<RelPath>> {
        let conflicts = std::thread::scope(|threads| {
            let syncing = threads.spawn(|| self.sync_undo_copy(direction));
            let swapped = self.stage_and_swap(journal, project, direction);
            parallel::join(syncing)?;
            swapped
        })?;
        if conflicts.is_empty() {
            self.run.append(&HistoryLine {
                merge: Some(journal.id.clone()),
                merged_at: Some(Timestamp::now()),
                ..commit_line(journal.owners.clone())
            })?;
        }
        Ok(conflicts)
    }

    /// The stored run holds the old contents for an undo, so it must be on disk before the originals are removed.
    fn sync_undo_copy(&self, direction: &Direction) -> Result<()> {
        match direction {
            Direction::Apply => self.run.sync([self.changes]),
            Direction::Undo(_) => Ok(()),
        }
    }

    /// Stops at the first swap that meets a change of the user's, and returns the paths of that conflict.
    fn stage_and_swap(
        &self,
        journal: &Journal,
        project: &mut Tree,
        direction: &Direction,
    ) -> Result<Vec<RelPath>> {
        journal.write(self.store)?;
        journal.modes.make_writable(project)?;

        let units = journal.units();
        let blobs = self.run.blobs()?;
        let stager = Stager::new(&blobs, direction, &journal.owners);
        stager.stage_and_sync(&units, self.changes.len(), project)?;

        for unit in &units {
            let conflicts = unit
                .swap(project)
                .with_context(|| format!("cannot replace {}", unit.path()))?;
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
        }
        journal.sync_folders(project)?;
        Ok(Vec::new())
    }
}

/// Whether a merge in the project at `root` has not been brought to its end.
pub fn is_unfinished(store: &Store, root: &Path) -> bool {
    journal::file_of(store, root).try_exists().unwrap_or(true)
}

/// The names of cache folders. Tools make those at any moment, so one inside a deleted folder is deleted with it, and
/// is no conflict.
pub fn caches(profiles: &Profiles) -> Vec<NamePattern> {
    profiles.every(|profile| &profile.caches).cloned().collect()
}

/// The paths that no longer hold what the changes start from.
pub fn conflicts(
    changes: &ChangeSet,
    project: &Tree,
    caches: &[NamePattern],
) -> Result<Vec<RelPath>> {
    // The id only goes into temporary names, which a check does not use.
    let merge_id = "";
    let units = Unit::group(changes, merge_id, caches);
    let differences = parallel::try_map(
        &units,
        || project.clone(),
        |project, unit| unit.differences(project, unit.path(), Side::Old),
    )?;
    let mut conflicts: BTreeSet<_> = differences.into_iter().flatten().collect();
    for change in changes.iter() {
        if is_folder_mode_change(change)
            && let Some(old) = &change.before
            && !old.stands_at(&mut project.clone(), &change.path)?
        {
            conflicts.insert(change.path.clone());
        }
    }
    Ok(conflicts.into_iter().collect())
}

/// Such a change is made in place, and belongs to no unit.
fn is_folder_mode_change(change: &Change) -> bool {
    change.was_folder() && change.is_folder()
}
