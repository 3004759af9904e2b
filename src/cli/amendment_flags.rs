//! The flags by which `apply` and `continue` add to a stored run's contract.

use super::probe_flags::ProbeFlags;
use crate::base::units::Span;
use crate::commands::amendment::Amendment;
use crate::contract::{HostPattern, Place, Words};
use anyhow::Result;
use std::num::NonZeroU16;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct AmendmentFlags {
    #[command(flatten)]
    probes: ProbeFlags,
    /// Take out the run's probe with this number, from 1; a --probe takes its place (repeatable)
    #[arg(long, value_name = "N")]
    replace_probe: Vec<usize>,
    /// The time for each further probe [default: 10m]
    #[arg(long, value_name = "TIME")]
    probe_timeout: Option<Span>,
    /// A further command to run before the probes, such as one that installs changed dependencies (repeatable)
    #[arg(long, value_name = "CMD")]
    setup: Vec<Words>,
    /// A further host that the agent and the setup may reach (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<HostPattern>,
    /// The same for one exact name that has a private address (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_private_host: Vec<HostPattern>,
    /// A further path outside the project to show read-only (repeatable)
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A hidden path to show (repeatable)
    #[arg(long, value_name = "PATH")]
    reveal: Vec<PathBuf>,
    /// A further path that is writable, and thrown away (repeatable)
    #[arg(long, value_name = "PATH")]
    scratch: Vec<PathBuf>,
    /// A further variable to pass on or set (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A further port on this machine's loopback to forward (repeatable)
    #[arg(long, value_name = "PORT")]
    forward: Vec<NonZeroU16>,
    /// Let the tests that fail without the run's changes go on failing
    #[arg(long)]
    no_new_failures: bool,
}

impl AmendmentFlags {
    pub fn resolve(self, place: &Place) -> Result<Amendment> {
        let probes = self
            .probes
            .0
            .into_iter()
            .map(|probe| probe.finish(self.probe_timeout))
            .collect();
        let read = self.read.iter().map(|path| place.readable(path));
        let reveal = self
            .reveal
            .iter()
            .map(|path| place.inside("--reveal", path));
        let scratch = self
            .scratch
            .iter()
            .map(|path| place.inside("--scratch", path));
        Ok(Amendment {
            scratch: scratch.collect::<Result<_, _>>()?,
            probes,
            replaced: self.replace_probe.into_iter().collect(),
            setup: self.setup.into_iter().map(|words| words.0).collect(),
            allow_hosts: self.allow_host,
            allow_private_hosts: self.allow_private_host,
            read: read.collect::<Result<_, _>>()?,
            reveal: reveal.collect::<Result<_, _>>()?,
            env: self.env,
            forward: self.forward.into_iter().map(u16::from).collect(),
            no_new_failures: self.no_new_failures,
        })
    }
}
