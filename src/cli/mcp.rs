//! `escrow mcp`

use super::SUCCESS;
use super::probe_flags::ProbeFlags;
use crate::contract::Draft;
use anyhow::Result;

/// Serve suggest, preview, run, show and diff to a model, over MCP on standard input and output
///
/// The flags given here apply to every run, and a caller can only narrow them: --scope and --agent bound its choice.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  claude mcp add escrow -- escrow mcp --hold")]
pub struct Args {
    #[command(flatten)]
    probes: ProbeFlags,
    #[command(flatten)]
    flags: Draft,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        crate::mcp::serve(Draft {
            probe: self.probes.0,
            ..self.flags
        })?;
        Ok(SUCCESS)
    }
}
