//! `escrow export`

use super::SUCCESS;
use super::flags::RunSelector;
use super::output::print;
use crate::base::error::Failure;
use crate::base::path::shown;
use crate::commands::bundle::{self, Signer};
use anyhow::{Result, bail};
use std::io::{self, IsTerminal};
use std::path::PathBuf;

/// Write a run's receipt, contract and changes to a tar file, for escrow import elsewhere
#[derive(clap::Args)]
#[command(after_help = "Example:\n  escrow export --output fix.tar --sign ~/.ssh/id_ed25519")]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Sign the receipt with this private key, in the namespace "escrow"
    #[arg(long, value_name = "SSH_KEY")]
    sign: Option<PathBuf>,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let run = self.selector.open()?;
        let signer = match &self.sign {
            Some(key_file) => Some(Signer::read(key_file, ask_passphrase)?),
            None => None,
        };
        bundle::export(&run, self.lane, signer.as_ref(), &self.output)?;
        let output = shown(&self.output);
        print(&format!("Wrote run {} to {output}.\n", run.id()))?;
        Ok(SUCCESS)
    }
}

fn ask_passphrase() -> Result<String> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        bail!(Failure::usage(
            "the key has a passphrase, and there is no terminal to ask for it"
        ));
    }
    let prompt = dialoguer::Password::new().with_prompt("Passphrase");
    Ok(prompt.interact()?)
}
