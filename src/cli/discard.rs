//! `escrow discard`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::print;
use crate::base::text;
use crate::commands::discard::{discard, discard_unmerged};
use anyhow::Result;

/// Delete a stored run. The project is not touched
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// Every run of this project that is not merged
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Even if the run holds the only copy of something that you had not committed
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let RunSelector { run, root } = self.selector;
        if self.all {
            let count = discard_unmerged(root.as_deref())?;
            print(&format!(
                "Discarded {}.\n",
                text::count(count, "unmerged run")
            ))?;
            return Ok(SUCCESS);
        }
        let discarded = discard(run.as_deref(), root.as_deref(), self.force)?;
        let warning = if discarded.was_merged {
            " Its changes stay in the project, and can no longer be undone."
        } else {
            ""
        };
        print(&format!("Discarded run {}.{warning}\n", discarded.id))?;
        Ok(SUCCESS)
    }
}
