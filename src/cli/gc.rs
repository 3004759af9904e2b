//! `escrow gc`

use super::{open_store, print};
use crate::base::text;
use crate::store::{self, Store};
use anyhow::Result;

/// Delete leftover scratch, and old merged runs
///
/// A run is old after 30 days, once its project has 20 newer ones. A run with unmerged changes is never deleted.
#[derive(clap::Args)]
pub struct Args {
    /// Only the scratch, silently. A command starts this to delete its own after it has returned
    #[arg(long, hide = true)]
    leftovers: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.leftovers {
            _ = rustix::process::nice(10);
            return Ok(store::sweep(&Store::locate()?.work_folder()).map(|()| 0)?);
        }
        let store = open_store(None)?;
        let pruned = store.prune(None)?;
        store::sweep(&store.work_folder())?;
        store.forget_listings()?;
        print(&format!("Pruned {}, and deleted all leftover scratch.\n", text::count(pruned, "old run"))).map(|()| 0)
    }
}
