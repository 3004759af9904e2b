//! `escrow schema`

use super::SUCCESS;
use super::output::print_json;
use anyhow::Result;

/// Print the JSON Schema of a receipt or of a contract file
#[derive(clap::Args)]
pub struct Args {
    of: Document,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Receipt,
    Contract,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let schema = match self.of {
            Document::Receipt => schemars::schema_for!(crate::receipt::Receipt),
            Document::Contract => schemars::schema_for!(crate::contract::Draft),
        };
        print_json(&schema)?;
        Ok(SUCCESS)
    }
}
