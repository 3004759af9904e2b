//! `escrow trust`

use super::SUCCESS;
use super::output::print;
use crate::commands::defaults;
use anyhow::Result;
use std::path::PathBuf;

/// Let the project's escrow.toml apply in full, until it changes
#[derive(clap::Args)]
pub struct Args {
    /// The project
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        print(&defaults::trust(self.root.as_deref())?)?;
        Ok(SUCCESS)
    }
}
