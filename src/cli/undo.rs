//! `escrow undo`

use super::{RunSelector, print};
use crate::commands::undo::undo;
use anyhow::Result;

/// Take a merged run back, unless one of its files has changed since
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: RunSelector,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (store, run) = self.which.open_locked()?;
        crate::sys::signal::catch_interrupts()?;
        undo(&store, &run)?;
        print(&format!(
            "Undid run {0}. `escrow apply {0}` merges it again.\n",
            run.id()
        ))
        .map(|()| 0)
    }
}
