//! Frees space in the state folder.

use crate::store::{self, Store};
use anyhow::Result;
use std::time::Duration;

/// Deletes the old merged runs of all projects, the copies of git's history, and the work folders that no run uses. Returns the number of runs.
pub fn collect_garbage(store: &Store) -> Result<usize> {
    let pruned = store.prune(None)?;
    store.remove_git_caches(Duration::ZERO)?;
    store::delete_unused_work(&store.work_folder())?;
    Ok(pruned)
}
