//! `escrow undo`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::print;
use crate::commands::stored::project_of;
use crate::commands::undo::undo;
use crate::model::RunState;
use crate::sys::signal;
use anyhow::Result;
use std::path::PathBuf;

/// Take a merged run back, unless one of its files has changed since
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// Only the changes at or below this path (repeatable)
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (store, run) = self.selector.open_locked()?;
        let place = project_of(&run, self.selector.root.as_deref())?;
        let only = place.entries("--only", &self.only)?;
        signal::catch_interrupts()?;
        let part = match undo(&store, &run, &place.root, &only)? {
            RunState::PartlyMerged => "a part of ",
            _ => "",
        };
        let id = run.id();
        print(&format!(
            "Undid {part}run {id}. `escrow apply {id}` merges it again.\n"
        ))?;
        Ok(SUCCESS)
    }
}
