//! Deletes a stored run.

use super::stored::open_locked_run;
use crate::model::RunState;
use anyhow::Result;
use std::path::Path;

pub struct DiscardedRun {
    pub id: String,
    /// Whether some of its changes are in the project, where they can now no longer be undone.
    pub was_merged: bool,
}

/// Deletes the run whose id starts with `id`, or else the project's latest.
pub fn discard(id: Option<&str>, root: Option<&Path>) -> Result<DiscardedRun> {
    let (store, run) = open_locked_run(id, root)?;
    let was_merged = match run.status() {
        Ok(status) => matches!(status.state, RunState::Merged | RunState::PartlyMerged),
        // A damaged run is deleted only when the user names it.
        Err(error) if id.is_none() => return Err(error),
        Err(_) => false,
    };
    let id = run.id().to_owned();
    store.remove(run)?;
    Ok(DiscardedRun { id, was_merged })
}
