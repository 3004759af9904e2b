//! `escrow gc`

use super::{open_store, print};
use crate::base::text;
use crate::store;
use anyhow::Result;

/// Delete leftover scratch, and old merged runs
///
/// A run is old after 30 days, once its project has 20 newer ones. A run with unmerged changes is never deleted.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<u8> {
        let store = open_store(None)?;
        let pruned = store.prune(None)?;
        store::delete_unused_work(&store.work_folder())?;
        print(&format!(
            "Pruned {}, and deleted all leftover scratch.\n",
            text::count(pruned, "old run")
        ))
        .map(|()| 0)
    }
}
