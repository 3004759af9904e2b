//! What the user asked for, validated: the goal, the scope, the probes and the constraints.

mod build;
mod check;
mod draft;
mod host;
mod place;
mod probe;

pub use build::distinct_ports;
pub use draft::Draft;
pub use host::{Endpoint, HostPattern};
pub use place::{Place, TEAM_FILE, home};
pub use probe::{Probe, ProbeDraft, Words};

use crate::base::parallel;
use crate::base::path::{AnyPath, RelPath};
use crate::base::units::{Size, Span};
use crate::model::Limits;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const DEFAULT_FIX_TIMEOUT: Span = Span(Duration::from_secs(4 * 3600));
const DEFAULT_EXPLORE_TIMEOUT: Span = Span(Duration::from_secs(24 * 3600));
const DEFAULT_MAX_LOG: Size = Size(16 << 20);
const DEFAULT_MAX_DISK: Size = Size(64 << 30);
const DEFAULT_MAX_PROCESSES: u64 = 8192;
const DIGEST_HEX_DIGITS: usize = 32;

/// The program that does the work: an agent profile by its name, or any command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agent {
    Profile(String),
    Command(Vec<String>),
}

impl std::fmt::Display for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Profile(name) => f.write_str(name),
            Self::Command(argv) => f.write_str(&crate::base::text::command(argv)),
        }
    }
}

/// Which verified lane of a race merges.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Pick {
    #[default]
    First,
    Smallest,
}

/// What a contract is for, which decides what it must hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// `escrow fix` without `--run`, which needs no scope yet.
    Preview,
    Fix,
    /// `escrow run`: no goal, and nothing merges.
    Explore,
}

/// A checked `Draft`, with its paths resolved and its lists of paths sorted. `Draft` explains each field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub goal: Option<String>,
    pub root: AnyPath,
    /// Where the agent and the probes start.
    pub cwd: RelPath,
    pub scope: Vec<RelPath>,
    pub probes: Vec<Probe>,
    pub setup: Vec<Vec<String>>,
    /// Empty until the default agent is chosen.
    pub agents: Vec<Agent>,
    pub model: Option<String>,
    pub scratch: Vec<RelPath>,
    pub protect: Vec<RelPath>,
    pub hide: Vec<RelPath>,
    pub reveal: Vec<RelPath>,
    pub holdout: Vec<RelPath>,
    pub read: Vec<AnyPath>,
    /// `NAME`, or `NAME=VALUE`.
    pub env: Vec<String>,
    pub allow_hosts: Vec<HostPattern>,
    #[serde(default)]
    pub allow_private_hosts: Vec<HostPattern>,
    #[serde(default)]
    pub allow_provider_tools: bool,
    pub forward: Vec<u16>,
    pub probe_writable: bool,
    pub allow_test_changes: bool,
    #[serde(default)]
    pub require_fix: bool,
    #[serde(default)]
    pub no_new_failures: bool,
    pub hold: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(flatten)]
    pub session: Session,
    pub attempts: usize,
    /// Lanes for each agent.
    pub race: usize,
    pub pick: Pick,
    pub timeout: Option<Span>,
    pub max_tokens: Option<u64>,
    pub max_memory: Option<Size>,
    pub max_processes: Option<u64>,
    pub max_disk: Option<Size>,
    pub max_log: Option<Size>,
    /// Whether it came in a bundle or from a model. Then its scope lifts no protection, and its probes bring no
    /// program or toolchain into sight.
    pub untrusted: bool,
    /// In an untrusted contract, the argv of each probe that is the user's own.
    #[serde(default)]
    pub users_probes: Vec<Vec<String>>,
}

/// The part of a contract that concerns only the agent's own session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The opening prompt of `escrow run`, or the instruction of `escrow continue`.
    pub prompt: Option<String>,
    pub agent_args: Vec<String>,
    pub mcp: Vec<String>,
    pub fresh: bool,
    pub publish: Vec<u16>,
    /// How many turns of this run came before.
    pub earlier_turns: usize,
}

impl Contract {
    /// From 1.
    pub fn turn(&self) -> usize {
        self.session.earlier_turns + 1
    }

    /// A hash that names this contract, and no other.
    pub fn digest(&self) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        blake3::hash(&json).to_hex()[..DIGEST_HEX_DIGITS].to_owned()
    }

    /// The names in `env`, without their values.
    pub fn env_names(&self) -> impl Iterator<Item = &str> {
        self.env.iter().map(|entry| match entry.split_once('=') {
            Some((name, _)) => name,
            None => entry,
        })
    }

    /// The argv of each agent that is a command, and not a profile.
    pub fn agent_commands(&self) -> impl Iterator<Item = &Vec<String>> {
        self.agents.iter().filter_map(|agent| match agent {
            Agent::Command(argv) => Some(argv),
            Agent::Profile(_) => None,
        })
    }

    /// The argv of each probe and setup command that is in the user's own words.
    pub fn trusted_commands(&self) -> impl Iterator<Item = &Vec<String>> {
        let probes = self.probes.iter().map(|probe| &probe.argv);
        let trusted = probes.filter(|argv| !self.untrusted || self.users_probes.contains(argv));
        trusted.chain(&self.setup)
    }

    /// Whether the user has named exactly this path in `--scope`, and so has asked for its change.
    pub fn names_exactly(&self, path: &RelPath) -> bool {
        !self.untrusted && self.scope.contains(path)
    }

    /// This contract less its probes, its scope, and all that concerns only the agent.
    #[must_use]
    pub fn probe_settings(&self) -> Self {
        Self {
            goal: None,
            scope: Vec::new(),
            probes: Vec::new(),
            agents: Vec::new(),
            model: None,
            allow_provider_tools: false,
            hold: false,
            branch: None,
            session: Session::default(),
            attempts: 1,
            race: 1,
            pick: Pick::default(),
            max_tokens: None,
            timeout: None,
            users_probes: if self.untrusted {
                self.users_probes.clone()
            } else {
                Vec::new()
            },
            ..self.clone()
        }
    }

    /// Adds those of `probes` that it lacks.
    pub fn add_probes(&mut self, probes: &[Probe]) {
        for probe in probes {
            if !self.probes.contains(probe) {
                self.probes.push(probe.clone());
            }
        }
    }

    pub fn widen_scope(&mut self, more: &[RelPath]) {
        self.scope.extend_from_slice(more);
        self.scope.sort();
        self.scope.dedup();
    }

    /// The agent of each lane.
    pub fn lanes(&self) -> Vec<&Agent> {
        self.agents
            .iter()
            .flat_map(|agent| std::iter::repeat_n(agent, self.race))
            .collect()
    }

    /// How many probes may run at the same time.
    pub fn probes_at_once(&self) -> usize {
        // Probes that share a forwarded service would disturb each other.
        let most = if self.forward.is_empty() {
            parallel::cores()
        } else {
            1
        };
        self.probes.len().min(most)
    }

    /// The time for the whole run.
    pub fn timeout(&self) -> Span {
        match self.timeout {
            Some(timeout) => timeout,
            None if self.goal.is_some() => DEFAULT_FIX_TIMEOUT,
            None => DEFAULT_EXPLORE_TIMEOUT,
        }
    }

    /// How much of each log is kept.
    pub fn max_log(&self) -> Size {
        self.max_log.unwrap_or(DEFAULT_MAX_LOG)
    }

    /// What each sandbox may use.
    pub fn limits(&self) -> Limits {
        Limits {
            memory: self.max_memory.unwrap_or_else(default_max_memory),
            strict_memory: self.max_memory.is_some(),
            processes: self.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES),
            disk: self.max_disk.unwrap_or(DEFAULT_MAX_DISK),
        }
    }
}

/// Three quarters of this machine's memory, in whole mebibytes so that it prints with a unit.
fn default_max_memory() -> Size {
    const MEBIBYTE: u64 = 1 << 20;
    let total = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |info| info.ram_total());
    let share = total / 4 * 3;
    Size(share - share % MEBIBYTE)
}
