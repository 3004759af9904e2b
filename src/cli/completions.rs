//! `escrow completions`

use super::output::print;
use super::{Cli, SUCCESS};
use anyhow::Result;
use clap::CommandFactory;
use std::path::PathBuf;

/// Print a shell's completions, or write the man pages
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  escrow completions bash > ~/.local/share/bash-completion/completions/escrow"
)]
pub struct Args {
    #[arg(required_unless_present = "man")]
    shell: Option<clap_complete::Shell>,
    /// Write the man pages into this folder instead
    #[arg(long, value_name = "DIR", conflicts_with = "shell")]
    man: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if let Some(folder) = self.man {
            std::fs::create_dir_all(&folder)?;
            clap_mangen::generate_to(Cli::command(), folder)?;
        }
        if let Some(shell) = self.shell {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "escrow", &mut script);
            print(&String::from_utf8(script)?)?;
        }
        Ok(SUCCESS)
    }
}
