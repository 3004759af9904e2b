//! Takes a merged run back.

use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::text;
use crate::merge::{self, Direction, Merge};
use crate::model::{ChangeSet, Owners, RunState};
use crate::profile::Profiles;
use crate::run::record::Record;
use crate::store::{HistoryLine, Run, Store};
use anyhow::{Result, bail};

const MAX_CONFLICTS_NAMED: usize = 10;

/// Takes a merged run out of the project. The run must be locked.
pub fn undo(store: &Store, run: &Run) -> Result<()> {
    let (record, status) = Record::load(run)?;
    if !matches!(status.state, RunState::Merged | RunState::PartlyMerged) {
        bail!(Failure::refused(format!(
            "run {} is {}, so there is nothing to undo",
            run.id(),
            status.state
        )));
    }
    let root = &record.contract.root;
    // A mistake in one of the user's profiles must not stand in the way of an undo.
    let profiles = Profiles::load().or_else(|_| Profiles::built_in())?;
    let changes = merge::inverse(&merged_changes(&record, &status)?, root, &profiles)?;
    run.verify_files(&changes)?;

    let merge = Merge {
        store,
        run,
        root,
        changes: &changes,
        profiles: &profiles,
    };
    let undone = HistoryLine {
        state: RunState::Undone,
        applied: None,
        owners: Owners::new(),
        ..status.clone()
    };
    let conflicts = merge.run(Direction::Undo(&status.owners), |_| undone)?;
    if !conflicts.is_empty() {
        bail!(refusal(run, &conflicts));
    }
    Ok(())
}

/// The run's changes that are in the project. After `apply --only` those are not all of them.
fn merged_changes(record: &Record, status: &HistoryLine) -> Result<ChangeSet> {
    let changes = &record.lane(status.lane)?.changes;
    let merged = changes.part(|change| match &status.applied {
        Some(applied) => applied.binary_search(&change.path).is_ok(),
        None => true,
    })?;
    Ok(merged)
}

fn refusal(run: &Run, conflicts: &[RelPath]) -> Failure {
    let paths = text::few(conflicts, MAX_CONFLICTS_NAMED);
    let message = format!("nothing was undone: {paths} changed since the merge");
    let hint = format!("escrow diff {} shows what to take back by hand", run.id());
    Failure::refused(message).hint(hint)
}
