//! Puts a change set into the project wholly or not at all, whenever the process or the power fails.
//!
//! Check every path; write the journal; stage and sync the new contents; swap; check what was displaced; commit; clear
//! away. The commit is one line in the run's history. Before it a crash rolls back, and after it forward.

mod journal;
mod owner;
mod stage;
mod unit;

use crate::model::Owners;
pub use journal::recover;

use crate::base::durable::Durable;
use crate::base::names::NamePattern;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::ChangeSet;
use crate::profile::Profiles;
use crate::store::{HistoryLine, Run, Store};
use anyhow::{Context, Result};
use journal::Journal;
use std::collections::BTreeSet;
use std::path::Path;
use unit::{Side, Unit};

pub enum Direction<'a> {
    Apply,
    /// With the owners that the merge found.
    Undo(&'a Owners),
}

pub struct Merge<'a> {
    pub store: &'a Store,
    pub run: &'a Run,
    pub root: &'a Path,
    pub changes: &'a ChangeSet,
    pub profiles: &'a Profiles,
}

/// The names of cache folders. Tools make those at any moment, so one goes with a deleted folder, and is no conflict.
pub fn caches(profiles: &Profiles) -> Vec<NamePattern> {
    profiles.every(|profile| &profile.caches).cloned().collect()
}

impl Merge<'_> {
    /// Returns the paths that were in the way. If there are any, nothing was merged.
    ///
    /// `status` makes the line that commits it, from the owners of what was replaced.
    pub fn run(
        self,
        direction: Direction,
        status: impl FnOnce(Owners) -> HistoryLine,
    ) -> Result<Vec<RelPath>> {
        let Self {
            store,
            run,
            root,
            changes,
            profiles,
        } = self;
        let _turn = journal::take_turn(store, root)?;
        let mut project = Tree::open(root)?;
        let journal = Journal::new(root, run, changes, caches(profiles), &mut project)?;
        let conflicts = conflicts(changes, &project, &journal.caches)?;
        if !conflicts.is_empty() {
            return Ok(conflicts);
        }
        let owners = owner::read(changes, &project)?;

        let swapped = std::thread::scope(|beside| {
            // The run holds the undo copy, which must outlive the files that it replaces.
            let synced = beside.spawn(|| {
                if matches!(direction, Direction::Apply) {
                    run.sync([changes])
                } else {
                    Ok(())
                }
            });
            let swapped = swap_in(store, run, &journal, &mut project, &direction, &owners);
            parallel::join(synced).and(swapped)
        });
        let outcome = swapped.and_then(|conflicts| {
            if conflicts.is_empty() {
                run.append(&HistoryLine {
                    merge: Some(journal.id.clone()),
                    ..status(owners)
                })?;
            }
            Ok(conflicts)
        });
        // The same code as after a crash, so that every failure takes the path that the crash tests take.
        match (journal.settle(store, &mut project), outcome) {
            (Ok(true), _) => Ok(Vec::new()),
            (Ok(false), outcome) => outcome.context("the merge failed, and was rolled back"),
            // It is committed. The next command clears away what this one could not.
            (Err(_), Ok(conflicts)) if conflicts.is_empty() => Ok(conflicts),
            (Err(error), _) => Err(error.context(
                "the merge could not be finished; the next escrow command will settle it",
            )),
        }
    }
}

/// The paths that no longer hold what the changes start from.
pub fn conflicts(
    changes: &ChangeSet,
    project: &Tree,
    caches: &[NamePattern],
) -> Result<Vec<RelPath>> {
    let units = Unit::group(changes, "", caches);
    let found = parallel::try_map(
        &units,
        || project.clone(),
        |project, unit| unit.differences(project, unit.path(), Side::Old),
    )?;
    let mut conflicts: BTreeSet<_> = found.into_iter().flatten().collect();
    for change in changes
        .iter()
        .filter(|change| change.was_folder() && change.is_folder())
    {
        if !change.before.as_ref().map_or(Ok(false), |node| {
            node.stands_at(&mut project.clone(), &change.path)
        })? {
            conflicts.insert(change.path.clone());
        }
    }
    Ok(conflicts.into_iter().collect())
}

fn swap_in(
    store: &Store,
    run: &Run,
    journal: &Journal,
    project: &mut Tree,
    direction: &Direction,
    owners: &Owners,
) -> Result<Vec<RelPath>> {
    journal.write(store)?;
    journal.open_folders(project)?;
    let (units, mut durable) = (journal.units(), Durable::for_entries(journal.changes.len()));
    stage::stage(
        &units,
        project,
        &run.blobs()?,
        direction,
        owners,
        &mut durable,
    )?;
    durable.sync()?;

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

/// What takes `changes` back. A new folder stays if the user has since put something in it.
pub fn inverse(changes: &ChangeSet, root: &Path, profiles: &Profiles) -> Result<ChangeSet> {
    let (project, caches, mut strangers) = (Tree::open(root)?, caches(profiles), BTreeSet::new());
    for folder in changes
        .iter()
        .filter(|change| change.is_folder() && !change.was_folder())
    {
        let entries = project
            .names(&folder.path)
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| !unit::is_cache(&caches, entry))
            .map(|(name, _)| folder.path.join(&name));
        strangers.extend(entries.filter(|path| changes.get(path).is_none()));
    }
    let inverse = changes.inverse();
    let kept = inverse.clone().without(&strangers);
    // A folder that replaced a file has to go, or the file could not come back. Then the check finds the conflict.
    Ok(
        if inverse
            .iter()
            .any(|change| change.after.is_some() && kept.get(&change.path).is_none())
        {
            inverse
        } else {
            kept
        },
    )
}
