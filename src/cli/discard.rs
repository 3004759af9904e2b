//! `escrow discard`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::print;
use crate::commands::discard::discard;
use anyhow::Result;

/// Delete a stored run. The project is not touched
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let RunSelector { run, root } = self.selector;
        let discarded = discard(run.as_deref(), root.as_deref())?;
        let warning = if discarded.was_merged {
            " Its changes stay in the project, and can no longer be undone."
        } else {
            ""
        };
        print(&format!("Discarded run {}.{warning}\n", discarded.id))?;
        Ok(SUCCESS)
    }
}
