//! `escrow import`

use super::SUCCESS;
use super::output::print_receipt;
use crate::base::error::FailureKind;
use crate::commands::bundle;
use crate::commands::stored::open_project;
use anyhow::Result;
use std::path::PathBuf;

/// Check a bundle from escrow export, and store it as a held run of this project
///
/// Nothing merges until escrow apply has probed it here.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  escrow import fix.tar --signers allowed_signers && escrow diff && escrow apply"
)]
pub struct Args {
    /// The tar file
    bundle: PathBuf,
    /// Require a signature by a key in this file, which has ssh-keygen's allowed-signers format
    #[arg(long, value_name = "FILE")]
    signers: Option<PathBuf>,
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
        let receipt = bundle::import(&store, &place, &self.bundle, self.signers.as_deref())?;
        print_receipt(&receipt, self.json)?;
        // The import worked whatever the run's verdict, unless it held something that can never merge here.
        if receipt.violations.is_empty() {
            Ok(SUCCESS)
        } else {
            Ok(FailureKind::Refused as u8)
        }
    }
}
