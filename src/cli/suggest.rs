//! `escrow suggest`

use super::SUCCESS;
use super::output::{print, print_json};
use crate::base::text;
use crate::commands::stored::open_project;
use crate::commands::suggest::{Suggestions, suggest};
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
        let (place, store) = open_project(self.root.as_deref())?;
        let suggestions = suggest(&place, &store)?;
        if self.json {
            print_json(&suggestions)?;
        } else {
            print(&render(&suggestions))?;
        }
        Ok(SUCCESS)
    }
}

/// The offers as flags that can be pasted into a shell.
fn render(suggestions: &Suggestions) -> String {
    if suggestions.scopes.is_empty() {
        return "There is no file here to suggest.\n".to_owned();
    }
    let mut out = format!("From {}:\n", suggestions.based_on);
    for scope in &suggestions.scopes {
        out += &format!("  --scope {}\n", text::word(scope.path.as_bytes()));
        for probe in &scope.probes {
            out += &format!("      --probe {}\n", text::word(probe.command.as_bytes()));
        }
    }
    out
}
