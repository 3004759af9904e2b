//! Frees space in the state folder.

use crate::store::{self, Store};
use anyhow::Result;

/// Deletes the old merged runs of all projects, and the work folders that no run uses. Returns the number of runs.
pub fn collect_garbage(store: &Store) -> Result<usize> {
    let pruned = store.prune(None)?;
    store::delete_unused_work(&store.work_folder())?;
    Ok(pruned)
}
