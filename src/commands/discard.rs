//! Deletes stored runs.

use super::stored::{open_locked_run, open_project};
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::text;
use crate::model::Node;
use crate::run::record::Record;
use crate::store::{Run, Store};
use anyhow::{Result, bail};
use std::collections::HashSet;
use std::path::Path;

const MAX_PATHS_NAMED: usize = 10;

pub struct DiscardedRun {
    pub id: String,
    /// Whether some of its changes are in the project, where they can now no longer be undone.
    pub was_merged: bool,
}

/// Deletes the run whose id starts with `id`, or else the project's latest.
pub fn discard(id: Option<&str>, root: Option<&Path>, force: bool) -> Result<DiscardedRun> {
    let (store, run) = match open_locked_run(id, root) {
        Ok(opened) => opened,
        Err(error) => return discard_unfinished(id)?.ok_or(error),
    };
    let was_merged = match run.status() {
        Ok(status) => status.state.is_merged(),
        // A damaged run is deleted only when the user names it.
        Err(error) if id.is_none() => return Err(error),
        Err(_) => false,
    };
    let id = run.id().to_owned();
    if was_merged && !force {
        let paths = only_copies(&run).unwrap_or_default();
        if !paths.is_empty() {
            let paths = text::few(paths, MAX_PATHS_NAMED);
            let message =
                format!("run {id} holds the only copy of your uncommitted version of {paths}");
            let hint =
                format!("escrow undo {id} --only PATH brings it back, and --force deletes it");
            bail!(Failure::refused(message).hint(hint));
        }
    }
    store.remove(run)?;
    Ok(DiscardedRun { id, was_merged })
}

/// Deletes a run that was cut off, and whose changes cannot be collected. `None` if `id` names no such run.
fn discard_unfinished(id: Option<&str>) -> Result<Option<DiscardedRun>> {
    let Some(run) = Store::locate()?.find_unfinished(id.unwrap_or_default())? else {
        return Ok(None);
    };
    let Some(work) = run.claim()? else {
        return Ok(None);
    };
    work.release()?;
    Ok(Some(DiscardedRun {
        id: work.id().to_owned(),
        was_merged: false,
    }))
}

/// Deletes the project's runs that have nothing in it, and returns how many. It spares those that are in use or damaged.
pub fn discard_unmerged(root: Option<&Path>) -> Result<usize> {
    let (place, store) = open_project(root)?;
    let mut discarded = 0;
    for mut run in store.runs(Some(&place.root))? {
        if run.lock().is_ok() && run.status().is_ok_and(|status| !status.state.is_merged()) {
            store.remove(run)?;
            discarded += 1;
        }
    }
    Ok(discarded)
}

/// The paths at which the merge replaced an uncommitted version, which it put nowhere else.
fn only_copies(run: &Run) -> Result<Vec<RelPath>> {
    let (record, status) = Record::load(run)?;
    let receipt = &record.lane(status.lane)?.receipt;
    let latest = record.receipt(run, &status, status.lane)?;
    let uncommitted = receipt
        .pre_existing
        .iter()
        .chain(&latest.three_way)
        .chain(&receipt.removes_uncommitted);
    let uncommitted: HashSet<_> = uncommitted.map(|note| &note.path).collect();
    let merged = record.merged_changes(run, &status)?;
    let in_project: HashSet<_> = merged
        .iter()
        .filter_map(|change| change.after.as_ref()?.hash())
        .collect();
    let mut paths = Vec::new();
    for change in merged
        .iter()
        .filter(|change| uncommitted.contains(&change.path))
    {
        let old = change.before.as_ref().and_then(Node::hash);
        if old.is_some_and(|old| !in_project.contains(&old)) {
            paths.push(change.path.clone());
        }
    }
    Ok(paths)
}
