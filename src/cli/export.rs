//! `escrow export`

use super::{RunSelector, print};
use crate::base::error::Failure;
use crate::base::path::shown;
use crate::commands::bundle::{self, Signer};
use anyhow::{Context, Result};
use std::io::{BufWriter, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Write a run's receipt, contract and changes to a tar file, for escrow import elsewhere
#[derive(clap::Args)]
#[command(after_help = "Example:\n  escrow export --output fix.tar --sign ~/.ssh/id_ed25519")]
pub struct Args {
    #[command(flatten)]
    which: RunSelector,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Sign the receipt with this private key, in the namespace "escrow"
    #[arg(long, value_name = "SSH_KEY")]
    sign: Option<PathBuf>,
    /// A lane of a race [default: the one that the run stands by]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
}

fn passphrase() -> Result<String> {
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        return Err(Failure::usage(
            "the key has a passphrase, and there is no terminal to ask for it",
        )
        .into());
    }
    Ok(dialoguer::Password::new()
        .with_prompt("Passphrase")
        .interact()?)
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (_, run) = self.which.open()?;
        let signer = self
            .sign
            .as_deref()
            .map(|key| Signer::read(key, passphrase))
            .transpose()?;
        if self.output.metadata().is_ok_and(|meta| !meta.is_file()) {
            return Err(Failure::usage(format!(
                "--output {} is not a regular file",
                shown(&self.output)
            ))
            .into());
        }
        // The file appears whole or not at all.
        let (folder, unwritable) = (
            self.output.parent().unwrap_or(Path::new(".")).join("."),
            || format!("cannot write {}", shown(&self.output)),
        );
        let mut file = tempfile::Builder::new()
            .permissions(std::fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .with_context(unwritable)?;
        bundle::export(&run, self.lane, signer.as_ref(), BufWriter::new(&mut file))?;
        file.persist(&self.output).with_context(unwritable)?;
        print(&format!(
            "Wrote run {} to {}.\n",
            run.id(),
            shown(&self.output)
        ))
        .map(|()| 0)
    }
}
