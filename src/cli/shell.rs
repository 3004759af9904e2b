//! `escrow shell`

use super::flags::RunSelector;
use crate::commands::shell::{self, Shell};
use crate::contract::distinct_ports;
use crate::sys::signal;
use anyhow::Result;
use std::num::NonZeroU16;

/// Open your shell on the project plus a run's changes. What you write there is thrown away
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selector: RunSelector,
    /// A port of the sandbox to show on this machine's loopback (repeatable)
    #[arg(long, value_name = "PORT")]
    publish: Vec<NonZeroU16>,
    /// A lane of a race [default: the one that was chosen, or last applied]
    #[arg(long, value_name = "N")]
    lane: Option<usize>,
    /// A command to run in place of your shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (store, current) = self.selector.open_current(None)?;
        signal::catch_interrupts()?;
        let options = Shell {
            lane: self.lane,
            publish: distinct_ports(&self.publish),
            command: self.command,
        };
        shell::open(&store, &current.run, options)
    }
}
