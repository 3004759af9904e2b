//! Refuses a contract that is incomplete, too large, or at odds with itself.

use super::{Contract, Purpose};
use crate::base::error::Failure;
use crate::base::path::{self, RelPath};
use std::io::ErrorKind;
use std::path::Path;

const MAX_ATTEMPTS: usize = 20;
const MAX_LANES: usize = 64;
const MAX_PROBES: usize = 256;
const MAX_SETUP_COMMANDS: usize = 32;
const MAX_PORTS: usize = 100;
/// The goal goes to the agent in one variable or argument, and the kernel takes 128 KiB for each.
const MAX_GOAL_BYTES: usize = 100_000;
const MIN_MEMORY_BYTES: u64 = 16 << 20;

impl Contract {
    pub(super) fn check_complete(&self, purpose: Purpose) -> Result<(), Failure> {
        if purpose == Purpose::Explore {
            return Ok(());
        }
        let Some(goal) = &self.goal else {
            return Err(Failure::usage("no goal was given")
                .hint("escrow fix \"what should be true\" --scope PATH --probe COMMAND"));
        };
        if goal.trim().is_empty() {
            return Err(
                Failure::usage("the goal is blank").hint("say in a sentence what should be true")
            );
        }
        if self.probes.is_empty() {
            return Err(Failure::usage("no probe was given")
                .hint("add --probe with a command that passes once the goal is met"));
        }
        if self.scope.is_empty() && purpose == Purpose::Fix {
            return Err(Failure::usage("no scope was given")
                .hint("add --scope with a path that the agent may change; --scope . allows all"));
        }
        Ok(())
    }

    /// The checks that need no look at the project. A contract that was read from elsewhere must pass them too.
    pub fn check_values(&self) -> Result<(), Failure> {
        if let Some(host) = self
            .allow_private_hosts
            .iter()
            .find(|host| host.is_wildcard())
        {
            return Err(Failure::usage(format!(
                "--allow-private-host takes one exact name, and not {host}"
            )));
        }
        self.check_amounts()?;
        self.check_texts()
    }

    fn check_amounts(&self) -> Result<(), Failure> {
        let goal_bytes = self.goal.as_ref().map_or(0, String::len);
        // With no agent named, the default one will run.
        let lanes = self.race.saturating_mul(self.agents.len().max(1));
        at_most("bytes of goal", goal_bytes, MAX_GOAL_BYTES)?;
        at_most("probes", self.probes.len(), MAX_PROBES)?;
        at_most("setup commands", self.setup.len(), MAX_SETUP_COMMANDS)?;
        at_most("forwarded ports", self.forward.len(), MAX_PORTS)?;
        at_most("published ports", self.session.publish.len(), MAX_PORTS)?;
        at_most(
            "bytes of prompt",
            self.session.prompt.as_ref().map_or(0, String::len) + goal_bytes,
            MAX_GOAL_BYTES,
        )?;
        if let Some(port) = self
            .session
            .publish
            .iter()
            .find(|port| lanes > 1 || self.forward.contains(port))
        {
            return Err(Failure::usage(format!(
                "--publish {port} needs a run with one lane, in which that port is not forwarded"
            )));
        }
        at_most("attempts", self.attempts, MAX_ATTEMPTS)?;
        at_most("lanes", lanes, MAX_LANES)?;
        if let Some(memory) = self.max_memory
            && memory.0 < MIN_MEMORY_BYTES
        {
            return Err(Failure::usage(format!(
                "--max-memory {memory} is less than the 16M that a sandbox needs"
            )));
        }
        Ok(())
    }

    fn check_texts(&self) -> Result<(), Failure> {
        let agent_words = self.agent_commands().flatten();
        for text in agent_words
            .chain(&self.goal)
            .chain(&self.model)
            .chain(&self.session.prompt)
            .chain(&self.session.agent_args)
            .chain(&self.env)
        {
            if text.contains('\0') {
                return Err(Failure::usage(format!(
                    "{text:?} holds a NUL, which no program can be given"
                )));
            }
        }
        for name in self.env_names() {
            if !is_variable_name(name) {
                return Err(Failure::usage(format!(
                    "--env: {name:?} is not the name of a variable"
                )));
            }
        }
        Ok(())
    }

    pub fn check_paths(&self) -> Result<(), Failure> {
        for scope in &self.scope {
            if scope.components().any(|name| name == b".git") {
                return Err(Failure::usage(format!(
                    "--scope {scope} is git's own folder, which never merges"
                )));
            }
        }
        self.check_hidden("--hide", &self.hide)?;
        self.check_hidden("--holdout", &self.holdout)?;
        for path in self.scope.iter().chain(&self.scratch) {
            let metadata = path.under(&self.root).metadata();
            if metadata.is_err_and(|error| error.kind() == ErrorKind::NotADirectory) {
                return Err(Failure::usage(format!("{path} lies below a file")));
            }
        }
        Ok(())
    }

    fn check_hidden(&self, flag: &str, hidden: &[RelPath]) -> Result<(), Failure> {
        // A mistyped path would leave in sight what the user meant to hide.
        for path in hidden {
            if path.under(&self.root).symlink_metadata().is_err() {
                return Err(Failure::usage(format!("{flag} {path} does not exist")));
            }
        }
        for path in self.scope.iter().chain([&self.cwd]) {
            if path.is_in_any(hidden) {
                return Err(Failure::usage(format!(
                    "{flag} would hide {path}, where the agent is to work"
                )));
            }
        }
        Ok(())
    }

    /// Refuses a state folder that the agent's view of the project would hold, or that would hold the project.
    pub fn check_state(&self, state: &Path) -> Result<(), Failure> {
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

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn at_most(what: &str, count: usize, most: usize) -> Result<(), Failure> {
    if count > most {
        return Err(Failure::usage(format!(
            "too many {what}: {count}, and the limit is {most}"
        )));
    }
    Ok(())
}
