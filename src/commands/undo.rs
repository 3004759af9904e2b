//! Takes a merged run back, or a part of it.

use super::stored;
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::text;
use crate::merge::{self, Direction, Merge};
use crate::model::{ChangeSet, RunState};
use crate::profile::Profiles;
use crate::run::record::Record;
use crate::store::{HistoryLine, Run, Store};
use anyhow::{Result, bail};
use std::path::Path;

const MAX_CONFLICTS_NAMED: usize = 10;

/// Takes a run's changes at or below `only` out of the project at `root`, or all of them if `only` is empty.
///
/// The run must be locked. Returns the state that it is left in.
pub fn undo(store: &Store, run: &Run, root: &Path, only: &[RelPath]) -> Result<RunState> {
    let (record, status) = Record::load(run)?;
    let id = run.id();
    if !status.state.is_merged() {
        bail!(Failure::refused(format!(
            "none of run {id} is merged, so there is nothing to undo"
        )));
    }
    let merged = record.merged_changes(run, &status)?;
    let undoing = select(id, &merged, only)?;
    // A mistake in one of the user's profiles must not stand in the way of an undo.
    let profiles = Profiles::load().or_else(|_| Profiles::built_in())?;
    let changes = merge::inverse(&undoing, root, &profiles)?;
    run.verify_files(&changes)?;

    let mut staying: Vec<_> = merged.iter().map(|change| change.path.clone()).collect();
    staying.retain(|path| undoing.get(path).is_none());
    let state = if staying.is_empty() {
        RunState::Undone
    } else {
        RunState::PartlyMerged
    };
    let mut owners = status.owners.clone();
    owners.retain(|path, _| staying.binary_search(path).is_ok());
    let undone = HistoryLine {
        root: root.into(),
        state,
        applied: Some(staying).filter(|paths| !paths.is_empty()),
        owners,
        ..status.clone()
    };
    let merge = Merge {
        store,
        run,
        root,
        changes: &changes,
        profiles: &profiles,
        stop: &Stop::new()?,
    };
    let conflicts = merge.run(Direction::Undo(&status.owners), |_| undone)?;
    if !conflicts.is_empty() {
        bail!(refusal(id, &conflicts));
    }
    stored::follow_project(store, run, root);
    Ok(state)
}

/// The part of `merged` to take back. A deleted folder comes back with any of its files.
fn select(id: &str, merged: &ChangeSet, only: &[RelPath]) -> Result<ChangeSet> {
    if only.is_empty() {
        return Ok(merged.clone());
    }
    let part = merged.inverse().only(|change| change.path.is_in_any(only));
    for path in only {
        if !part.iter().any(|change| change.path.starts_with(path)) {
            let mistake =
                Failure::usage(format!("run {id} has no merged change to undo at {path}"));
            bail!(mistake.hint(format!("escrow diff --stat {id} lists its changes")));
        }
    }
    Ok(part.inverse())
}

fn refusal(id: &str, conflicts: &[RelPath]) -> Failure {
    let paths = text::few(conflicts, MAX_CONFLICTS_NAMED);
    let message = format!("nothing was undone: {paths} changed since the merge");
    Failure::refused(message).hint(format!(
        "if a later run did that, undo it first. escrow undo {id} --only PATH takes the other paths back, and escrow diff {id} shows what to take back by hand"
    ))
}
