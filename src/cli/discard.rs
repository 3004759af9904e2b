//! `escrow discard`

use super::{RunSelector, print};
use crate::model::RunState;
use anyhow::Result;

/// Delete a stored run. The project is not touched
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: RunSelector,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (store, run) = self.which.open_locked()?;
        let state = match run.status() {
            Ok(status) => status.state,
            // A damaged run goes only when it is named.
            Err(error) if self.which.run.is_none() => return Err(error),
            Err(_) => RunState::Held,
        };
        let id = run.id().to_owned();
        store.remove(run)?;
        let stays = if matches!(state, RunState::Merged | RunState::PartlyMerged) {
            " Its changes stay in the project, and can no longer be undone."
        } else {
            ""
        };
        print(&format!("Discarded run {id}.{stays}\n")).map(|()| 0)
    }
}
