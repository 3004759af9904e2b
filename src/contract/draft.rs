//! A contract as it is written: the flags of the command line, and the keys of a contract file.

use super::{HostPattern, Pick, ProbeDraft, Words};
use crate::base::error::Failure;
use crate::base::units::{Size, Span};
use crate::base::{file, path, text};
use serde::{Deserialize, Serialize};
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

// The headings under which `--help` groups the flags.
const PATHS: &str = "What the agent sees";
const SET_UP: &str = "The agent's set-up";
const NETWORK: &str = "Network";
const PROBES: &str = "Probes";
const RETRIES: &str = "Retries and races";
const LIMITS: &str = "Limits";

/// What an agent is to do, where it may write, and what proves it. Relative paths start at the current folder.
#[derive(
    Debug, Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "escrow contract")]
pub struct Draft {
    /// What should be true, in your words
    #[arg(skip)]
    pub goal: Option<String>,
    /// A folder or file that the agent may change or create (repeatable)
    #[arg(long, value_name = "PATH")]
    pub scope: Vec<PathBuf>,
    /// A command that passes once the goal is met; it never reaches a shell (repeatable)
    #[arg(skip)]
    #[serde(alias = "probes")]
    pub probe: Vec<ProbeDraft>,
    /// An agent profile; several race each other
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "one_or_more")]
    pub agent: Vec<String>,
    /// The agent's model, passed as it is
    #[arg(long)]
    pub model: Option<String>,
    /// Verify, but do not merge
    #[arg(long)]
    pub hold: bool,
    /// Commit to this new branch, and leave the working tree alone
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The project's folder [default: the nearest that holds .git or escrow.toml, else the current one]
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Any command as the agent. It finds the goal in $ESCROW_GOAL, and its brief in the file $ESCROW_BRIEF
    #[arg(skip)]
    pub command: Vec<String>,

    /// The opening prompt of `escrow run`.
    #[arg(skip)]
    #[serde(skip)]
    pub prompt: Option<String>,
    /// Which file each default came from, in words.
    #[arg(skip)]
    #[serde(skip)]
    pub origins: Vec<String>,

    /// One more argument for the agent's own command line
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = SET_UP)]
    pub agent_arg: Vec<String>,
    /// One of your MCP servers for the agent, by name. It runs inside the sandbox
    #[arg(long, value_name = "NAME", help_heading = SET_UP)]
    pub mcp: Vec<String>,
    /// Bring none of your instructions, skills, commands and settings
    #[arg(long, help_heading = SET_UP)]
    pub fresh: bool,

    /// Writable, and thrown away
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub scratch: Vec<PathBuf>,
    /// Read-only, even inside the scope
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub protect: Vec<PathBuf>,
    /// Unreadable to the agent and the probes
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub hide: Vec<PathBuf>,
    /// Readable, though it looks like a secret
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub reveal: Vec<PathBuf>,
    /// Tests that the probes can read and the agent cannot
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub holdout: Vec<PathBuf>,
    /// A path outside the project to show read-only
    #[arg(long, value_name = "PATH", help_heading = PATHS)]
    pub read: Vec<PathBuf>,
    /// A variable to pass on or set
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = PATHS)]
    pub env: Vec<String>,

    /// A host that the agent and the setup may reach: NAME or *.DOMAIN, with :PORT unless 443
    #[arg(long, value_name = "HOST", help_heading = NETWORK)]
    pub allow_host: Vec<HostPattern>,
    /// The same for one exact name that has a private address, such as a company's mirror
    #[arg(long, value_name = "HOST", help_heading = NETWORK)]
    pub allow_private_host: Vec<HostPattern>,
    /// Let the agent use the provider's own web search, remote tools and stored files, which get round the sandbox
    #[arg(long, help_heading = NETWORK)]
    pub allow_provider_tools: bool,
    /// A port on this machine's loopback that the agent and the probes may reach
    #[arg(long, value_name = "PORT", help_heading = NETWORK)]
    pub forward: Vec<NonZeroU16>,
    /// A port of the agent's sandbox to show on this machine's loopback
    #[arg(long, value_name = "PORT", help_heading = NETWORK)]
    pub publish: Vec<NonZeroU16>,

    /// A command to run before the probes, with the network; they see the packages and builds that it leaves
    #[arg(long, value_name = "CMD", help_heading = PROBES)]
    pub setup: Vec<Words>,
    /// Let the probes write beside the source, into a throwaway layer
    #[arg(long, help_heading = PROBES)]
    pub probe_writable: bool,
    /// The goal changes the tests on purpose
    #[arg(long, help_heading = PROBES)]
    pub allow_test_changes: bool,
    /// Hold the run unless a probe or a test fails without its changes and passes with them
    #[arg(long, help_heading = PROBES)]
    pub require_fix: bool,
    /// Let the tests that failed before the run go on failing
    #[arg(long, help_heading = PROBES)]
    pub no_new_failures: bool,
    /// The time for each probe and setup command [default: 10m]
    #[arg(long, value_name = "TIME", help_heading = PROBES)]
    pub probe_timeout: Option<Span>,

    /// Tries for each lane, each with feedback from the last [default: 1; at most 20]
    #[arg(long, value_name = "N", help_heading = RETRIES)]
    pub attempts: Option<NonZeroUsize>,
    /// Lanes to run at once for each agent [default: 1; at most 64 in all]
    #[arg(long, value_name = "N", help_heading = RETRIES)]
    pub race: Option<NonZeroUsize>,
    /// Which verified lane merges [default: first]
    #[arg(long, value_name = "RULE", help_heading = RETRIES)]
    pub pick: Option<Pick>,

    /// The time for the whole run [default: 4h; 24h for escrow run]
    #[arg(long, value_name = "TIME", help_heading = LIMITS)]
    pub timeout: Option<Span>,
    /// Tokens for the whole run, as the provider counts them
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_tokens: Option<NonZeroU64>,
    /// Memory for each sandbox [default: three quarters of this machine's]
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_memory: Option<Size>,
    /// Processes and threads for each sandbox [default: 8192]
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_processes: Option<NonZeroU32>,
    /// Disk space for each sandbox's writes [default: 64G]
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_disk: Option<Size>,
    /// How much of each log is kept [default: 16M]
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_log: Option<Size>,
}

/// Lets a contract file say `agent = "x"` as well as `agent = ["x", "y"]`.
fn one_or_more<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a name, or a list of names")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}

impl Draft {
    /// Reads a contract file.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let text = file::read_config(path)?;
        file::parse_toml(&path::shown(path), &text)
    }

    /// The keys that are set, as a contract file has them.
    pub fn to_table(&self) -> Result<toml::Table, toml::ser::Error> {
        let mut table = toml::Table::try_from(self)?;
        table.retain(|_, value| match value {
            toml::Value::Boolean(is_on) => *is_on,
            toml::Value::Array(items) => !items.is_empty(),
            _ => true,
        });
        Ok(table)
    }

    /// The `escrow fix` line that says the same, if flags can.
    pub fn to_command(&self) -> Option<String> {
        let goal = self.goal.clone()?;
        if goal.starts_with('-') {
            return None;
        }
        let mut words = vec!["escrow".to_owned(), "fix".to_owned(), goal];
        for (key, value) in self.to_table().ok()? {
            // These two are arguments, and every other key is the name of a flag.
            if key == "goal" || key == "command" {
                continue;
            }
            let items = match value {
                toml::Value::Array(items) => items,
                single => vec![single],
            };
            for item in items {
                words.push(format!("--{key}"));
                if !item.is_bool() {
                    words.push(flag_value(item)?);
                }
            }
        }
        words.push("--run".to_owned());
        if !self.command.is_empty() {
            words.push("--".to_owned());
            words.extend_from_slice(&self.command);
        }
        Some(text::command(&words))
    }

    /// Adds the command line to a contract file. Lists join; a single value, or an agent, replaces the file's.
    #[must_use]
    pub fn with(mut self, flags: Self) -> Self {
        // The macro takes `flags` apart with no `..`, so a new field does not compile until it is listed below.
        macro_rules! combine {
            (join $($list:ident)*; replace $($value:ident)*; either $($switch:ident)*) => {
                let Self { $($list,)* $($value,)* $($switch,)* agent, command } = flags;
                $(self.$list.extend($list);)*
                $(self.$value = $value.or(self.$value);)*
                $(self.$switch |= $switch;)*
                if !agent.is_empty() || !command.is_empty() {
                    self.agent = agent;
                    self.command = command;
                }
            };
        }
        combine! {
            join scope probe scratch protect hide reveal holdout read env allow_host allow_private_host forward setup
                agent_arg mcp publish origins;
            replace goal prompt model branch root probe_timeout attempts race pick
                timeout max_tokens max_memory max_processes max_disk max_log;
            either hold fresh allow_provider_tools probe_writable allow_test_changes require_fix no_new_failures
        }
        self
    }
}

/// A value of a contract file as the argument of a flag. `None` if only a file can say it.
fn flag_value(value: toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text),
        toml::Value::Integer(number) => Some(number.to_string()),
        command => {
            let argv: Vec<String> = command.try_into().ok()?;
            let line = text::command(&argv);
            line.parse::<Words>().is_ok().then_some(line)
        }
    }
}
