//! What the user asked for, validated: the goal, the scope, the probes and the constraints.

mod draft;
mod host;
mod place;
mod probe;

pub use draft::Draft;
pub use host::{Endpoint, HostPattern};
pub use place::{Place, home};
pub use probe::{Probe, ProbeDraft, Words};

use crate::base::error::Failure;
use crate::base::path::{self, AnyPath, RelPath};
use crate::base::units::{Size, Span};
use crate::model::Limits;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MAX_ATTEMPTS: usize = 20;
const MAX_LANES: usize = 64;
const MAX_PROBES: usize = 256;
const MAX_PORTS: usize = 100;
const MAX_PATHS: usize = 10_000;
/// The goal goes to the agent in one variable or argument, and the kernel takes 128 KiB for each.
const MAX_GOAL_BYTES: usize = 100_000;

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
    Preview,
    Fix,
    /// `escrow run`: no goal, and nothing merges.
    Explore,
}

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
    pub forward: Vec<u16>,
    pub probe_writable: bool,
    pub allow_test_changes: bool,
    pub hold: bool,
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
    /// program into sight.
    pub untrusted: bool,
}

impl Contract {
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self, Failure> {
        let place = Place::find(draft.root.as_deref())?;
        let inside = |flag: &str, paths: &[std::path::PathBuf]| {
            at_most(flag, paths.len(), MAX_PATHS)?;
            let mut paths = paths
                .iter()
                .map(|path| place.inside(flag, path))
                .collect::<Result<Vec<_>, _>>()?;
            paths.sort();
            paths.dedup();
            Ok::<_, Failure>(paths)
        };
        let agents = match (draft.agent.is_empty(), draft.command.is_empty()) {
            (false, false) => {
                return Err(Failure::usage(
                    "name an agent with --agent or give a command after --, not both",
                ));
            }
            (true, false) => vec![Agent::Command(draft.command)],
            _ => draft.agent.into_iter().map(Agent::Profile).collect(),
        };
        let mut contract = Self {
            goal: draft.goal,
            scope: inside("--scope", &draft.scope)?,
            probes: draft
                .probe
                .into_iter()
                .map(|probe| probe.finish(draft.probe_timeout))
                .collect(),
            setup: draft.setup.into_iter().map(|words| words.0).collect(),
            agents,
            model: draft.model,
            scratch: inside("--scratch", &draft.scratch)?,
            protect: inside("--protect", &draft.protect)?,
            hide: inside("--hide", &draft.hide)?,
            reveal: inside("--reveal", &draft.reveal)?,
            holdout: inside("--holdout", &draft.holdout)?,
            read: draft
                .read
                .iter()
                .map(|path| place.readable(path))
                .collect::<Result<_, _>>()?,
            env: draft.env,
            allow_hosts: draft.allow_host,
            forward: draft
                .forward
                .into_iter()
                .map(u16::from)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
            probe_writable: draft.probe_writable,
            allow_test_changes: draft.allow_test_changes,
            hold: draft.hold || purpose == Purpose::Explore,
            attempts: draft.attempts.map_or(1, usize::from),
            race: draft.race.map_or(1, usize::from),
            pick: draft.pick.unwrap_or_default(),
            timeout: draft.timeout,
            max_tokens: draft.max_tokens.map(u64::from),
            max_memory: draft.max_memory,
            max_processes: draft.max_processes.map(|count| u32::from(count).into()),
            max_disk: draft.max_disk,
            max_log: draft.max_log,
            untrusted: false,
            root: place.root.into(),
            cwd: place.cwd,
        };
        if purpose == Purpose::Explore && contract.scope.is_empty() {
            contract.scope.push(contract.cwd.clone());
        }
        contract.check_complete(purpose)?;
        contract.check_values()?;
        contract.check_paths()?;
        Ok(contract)
    }

    fn check_complete(&self, purpose: Purpose) -> Result<(), Failure> {
        let missing = |what: &str, hint: &str| Err(Failure::usage(what).hint(hint));
        match &self.goal {
            _ if purpose == Purpose::Explore => Ok(()),
            None => missing(
                "no goal was given",
                "escrow fix \"what should be true\" --scope PATH --probe COMMAND",
            ),
            Some(goal) if goal.trim().is_empty() => {
                missing("the goal is blank", "say in a sentence what should be true")
            }
            _ if self.probes.is_empty() => missing(
                "no probe was given",
                "add --probe with a command that passes once the goal is met",
            ),
            _ if self.scope.is_empty() && purpose == Purpose::Fix => missing(
                "no scope was given",
                "add --scope with a path that the agent may change; --scope . allows all",
            ),
            _ => Ok(()),
        }
    }

    pub fn check_values(&self) -> Result<(), Failure> {
        at_most(
            "bytes of goal",
            self.goal.as_ref().map_or(0, String::len),
            MAX_GOAL_BYTES,
        )?;
        at_most("probes", self.probes.len(), MAX_PROBES)?;
        at_most("setup commands", self.setup.len(), 32)?;
        at_most("forwarded ports", self.forward.len(), MAX_PORTS)?;
        at_most("attempts", self.attempts, MAX_ATTEMPTS)?;
        at_most(
            "lanes",
            self.race.saturating_mul(self.agents.len().max(1)),
            MAX_LANES,
        )?;
        if let Some(memory) = self.max_memory.filter(|memory| memory.0 < 16 << 20) {
            return Err(Failure::usage(format!(
                "--max-memory {memory} is less than the 16M that a sandbox needs"
            )));
        }
        let commands = self.agents.iter().flat_map(|agent| match agent {
            Agent::Command(argv) => &argv[..],
            Agent::Profile(_) => &[],
        });
        if let Some(text) = commands
            .chain(&self.goal)
            .chain(&self.model)
            .chain(&self.env)
            .find(|text| text.contains('\0'))
        {
            return Err(Failure::usage(format!(
                "{text:?} holds a NUL, which no program can be given"
            )));
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match self.env_names().find(|name| !is_name(name)) {
            Some(name) => Err(Failure::usage(format!(
                "--env: {name:?} is not the name of a variable"
            ))),
            None => Ok(()),
        }
    }

    fn check_paths(&self) -> Result<(), Failure> {
        if let Some(scope) = self
            .scope
            .iter()
            .find(|scope| scope.components().any(|name| name == b".git"))
        {
            return Err(Failure::usage(format!(
                "--scope {scope} is git's own folder, which never merges"
            )));
        }
        for (flag, paths) in [("--hide", &self.hide), ("--holdout", &self.holdout)] {
            // A slip here would leave in sight what the user meant to hide.
            if let Some(path) = paths
                .iter()
                .find(|path| path.under(&self.root).symlink_metadata().is_err())
            {
                return Err(Failure::usage(format!("{flag} {path} does not exist")));
            }
            if let Some(path) = self
                .scope
                .iter()
                .chain([&self.cwd])
                .find(|path| path.is_in_any(paths))
            {
                return Err(Failure::usage(format!(
                    "{flag} would hide {path}, where the agent is to work"
                )));
            }
        }
        let is_below_file = |path: &&RelPath| {
            path.under(&self.root)
                .metadata()
                .is_err_and(|error| error.raw_os_error() == Some(libc::ENOTDIR))
        };
        match self.scope.iter().chain(&self.scratch).find(is_below_file) {
            Some(path) => Err(Failure::usage(format!("{path} lies below a file"))),
            None => Ok(()),
        }
    }

    /// Names this contract, and no other.
    pub fn digest(&self) -> String {
        blake3::hash(&serde_json::to_vec(self).unwrap_or_default()).to_hex()[..32].to_owned()
    }

    pub fn env_names(&self) -> impl Iterator<Item = &str> {
        self.env
            .iter()
            .map(|entry| entry.split_once('=').map_or(&entry[..], |(name, _)| name))
    }

    /// The agent of each lane.
    pub fn lanes(&self) -> Vec<&Agent> {
        self.agents
            .iter()
            .flat_map(|agent| std::iter::repeat_n(agent, self.race))
            .collect()
    }

    /// Probes that share a forwarded service would disturb each other.
    pub fn probes_at_once(&self) -> usize {
        self.probes.len().min(if self.forward.is_empty() {
            crate::base::parallel::cores()
        } else {
            1
        })
    }

    pub fn timeout(&self) -> Span {
        let hours = if self.goal.is_some() { 4 } else { 24 };
        self.timeout
            .unwrap_or(Span(Duration::from_secs(hours * 3600)))
    }

    pub fn max_log(&self) -> Size {
        self.max_log.unwrap_or(Size(16 << 20))
    }

    pub fn limits(&self) -> Limits {
        let ram = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |info| info.ram_total());
        Limits {
            memory: self.max_memory.unwrap_or(Size((ram / 4 * 3) >> 20 << 20)),
            strict_memory: self.max_memory.is_some(),
            processes: self.max_processes.unwrap_or(8192),
            disk: self.max_disk.unwrap_or(Size(64 << 30)),
        }
    }

    /// Refuses a state folder that the agent's view of the project would hold, or that would hold the project.
    pub fn check_state(&self, state: &std::path::Path) -> Result<(), Failure> {
        if state.starts_with(&*self.root) || self.root.starts_with(state) {
            let message = format!(
                "the state folder {} and the project {} lie inside one another",
                path::shown(state),
                self.root
            );
            return Err(Failure::usage(message)
                .hint("set ESCROW_STATE_DIR to a folder outside the project"));
        }
        Ok(())
    }
}

fn at_most(what: &str, count: usize, most: usize) -> Result<(), Failure> {
    if count > most {
        Err(Failure::usage(format!(
            "too many {what}: {count}, and the limit is {most}"
        )))
    } else {
        Ok(())
    }
}
