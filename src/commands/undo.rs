//! Takes a merged run back.

use crate::base::error::Failure;
use crate::base::text;
use crate::merge::{self, Direction, Merge};
use crate::model::RunState;
use crate::profile::Profiles;
use crate::run::record::Record;
use crate::store::{HistoryLine, Run, Store};
use anyhow::{Result, bail};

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
    let is_merged = |change: &crate::model::Change| {
        status
            .applied
            .as_ref()
            .is_none_or(|applied| applied.binary_search(&change.path).is_ok())
    };
    let root = &record.contract.root;
    // A mistake in one of the user's profiles must not stand in the way of an undo.
    let profiles = &Profiles::load().or_else(|_| Profiles::built_in())?;
    let changes = merge::inverse(
        &record.lane(status.lane)?.changes.part(is_merged)?,
        root,
        profiles,
    )?;
    run.verify_files(&changes)?;
    let undone = |_| HistoryLine {
        state: RunState::Undone,
        applied: None,
        owners: crate::model::Owners::new(),
        ..status.clone()
    };
    let conflicts = Merge {
        store,
        run,
        root,
        changes: &changes,
        profiles,
    }
    .run(Direction::Undo(&status.owners), undone)?;
    if !conflicts.is_empty() {
        let message = format!(
            "nothing was undone: {} changed since the merge",
            text::few(&conflicts, 10)
        );
        bail!(Failure::refused(message).hint(format!(
            "escrow diff {} shows what to take back by hand",
            run.id()
        )));
    }
    Ok(())
}
