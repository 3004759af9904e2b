//! `escrow gc`

use super::SUCCESS;
use super::output::print;
use crate::base::text;
use crate::commands::gc::collect_garbage;
use crate::commands::stored::open_store;
use anyhow::Result;

/// Delete leftover temporary files, copies of git history, and old merged runs
///
/// A run is old after 30 days, once its project has 20 newer ones. A run with unmerged changes is never deleted.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<u8> {
        let pruned = collect_garbage(&open_store(None)?)?;
        print(&format!(
            "Pruned {}, and deleted all leftover temporary files.\n",
            text::count(pruned, "old run")
        ))?;
        Ok(SUCCESS)
    }
}
