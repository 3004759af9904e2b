//! `escrow undo`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::print;
use crate::commands::undo::undo;
use crate::sys::signal;
use anyhow::Result;

/// Take a merged run back, unless one of its files has changed since
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (store, run) = self.selector.open_locked()?;
        signal::catch_interrupts()?;
        undo(&store, &run)?;
        let id = run.id();
        print(&format!(
            "Undid run {id}. `escrow apply {id}` merges it again.\n"
        ))?;
        Ok(SUCCESS)
    }
}
