//! `escrow allow`

use super::SUCCESS;
use super::output::print;
use crate::commands::live;
use crate::contract::{HostPattern, distinct_ports};
use anyhow::Result;
use std::num::NonZeroU16;
use std::path::PathBuf;

/// Let a live run reach one more host or port, on the record
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("grant").required(true).multiple(true))]
pub struct Args {
    /// A run's id, or the start of one [default: this project's only live run]
    run: Option<String>,
    /// A host that the agent and the setup may reach: NAME or *.DOMAIN, with :PORT unless 443 (repeatable)
    #[arg(long, value_name = "HOST", group = "grant")]
    allow_host: Vec<HostPattern>,
    /// A port on this machine's loopback that the agent and the probes may reach (repeatable)
    #[arg(long, value_name = "PORT", group = "grant")]
    forward: Vec<NonZeroU16>,
    /// The project
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let hosts = self.allow_host.iter().map(ToString::to_string);
        let granted: Vec<_> = hosts
            .chain(self.forward.iter().map(|port| format!("localhost:{port}")))
            .collect();
        let id = live::allow(
            self.run.as_deref(),
            self.root.as_deref(),
            self.allow_host,
            distinct_ports(&self.forward),
        )?;
        print(&format!(
            "Run {id} may now reach {}.\n",
            granted.join(" and ")
        ))?;
        Ok(SUCCESS)
    }
}
