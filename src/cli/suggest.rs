//! `escrow suggest`

use super::{open_store, print};
use crate::base::text;
use crate::commands::suggest::{Scope, suggest};
use crate::contract::Place;
use anyhow::Result;
use std::path::PathBuf;

/// Offer scopes from the files that you have been changing, and probes from the tests that match them
#[derive(clap::Args)]
pub struct Args {
    /// The project
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let place = Place::find(self.root.as_deref())?;
        let suggestions = suggest(&place, &open_store(Some(&place.root))?)?;
        let flags = |scope: &Scope| {
            let probes = scope
                .probes
                .iter()
                .map(|probe| format!("      --probe {}\n", text::word(probe.command.as_bytes())));
            format!(
                "  --scope {}\n{}",
                text::word(scope.path.as_bytes()),
                probes.collect::<String>()
            )
        };
        print(&match &suggestions.scopes[..] {
            _ if self.json => text::json(&suggestions)?,
            [] => "There is no file here to suggest.\n".into(),
            scopes => format!(
                "From {}:\n{}",
                suggestions.based_on,
                scopes.iter().map(flags).collect::<String>()
            ),
        })
        .map(|()| 0)
    }
}
