//! Finds the sandbox's part in a failure, by comparing what a command asked for with what the host has.
//!
//! Nothing here knows a toolchain. An untrusted contract gets no answer that tells what is on the host.

mod paths;
mod ports;

use super::context::RunContext;
use crate::base::path::AnyPath;
use crate::model::{HostRefusal, Obstacle, PathUse, RefusedCall, Trace};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_LISTED: usize = 8;
/// A shorter name or value would be found in any text.
const MIN_WORD_BYTES: usize = 3;

pub struct ObstacleFinder<'a> {
    context: &'a RunContext<'a>,
    /// The end of what the command printed.
    output: &'a str,
}

impl<'a> ObstacleFinder<'a> {
    pub fn new(context: &'a RunContext<'a>, output: &'a str) -> Self {
        Self { context, output }
    }

    /// The likeliest causes come first.
    pub fn of_probe(
        &self,
        argv: &[String],
        trace: Option<&Trace>,
        refused_hosts: &BTreeMap<String, HostRefusal>,
    ) -> Vec<Obstacle> {
        let mut found = self.variables_in_output();
        let mut wanted = self.named_in(argv);
        if let Some(trace) = trace {
            found.extend(ports::unforwarded(trace, &self.context.contract.forward));
            found.extend(
                refused_hosts
                    .keys()
                    .map(|host| Obstacle::Network(Some(host.clone()))),
            );
            if refused_hosts.is_empty() && ports::has_tried_network(trace) {
                found.push(Obstacle::Network(None));
            }
            found.extend(refused_calls(trace));
            wanted.extend(self.wanted_in(trace));
        }
        found.extend(self.for_paths(wanted));
        self.finish(found)
    }

    /// For the agent or a setup command, which is not traced.
    pub fn of_command(
        &self,
        argv: &[String],
        refused_hosts: &BTreeMap<String, HostRefusal>,
    ) -> Vec<Obstacle> {
        let mut found = self.variables_in_output();
        found.extend(self.for_paths(self.named_in(argv)));
        // With no port, `--allow-host` means that of HTTPS.
        for (host, why) in refused_hosts {
            found.push(Obstacle::RefusedHost(
                host.strip_suffix(":443").unwrap_or(host).to_owned(),
                *why,
            ));
        }
        self.finish(found)
    }

    /// For a shim that used the paths `outside` to find `program`, and that finds another when it is traced `inside`.
    pub fn of_shim(
        &self,
        inside: &Trace,
        outside: &[(AnyPath, PathUse)],
        program: &Path,
    ) -> Vec<Obstacle> {
        let mut wanted = self.wanted_in(inside);
        let used = outside.iter().map(|(path, _)| path.to_path_buf());
        wanted.extend(used.filter(|path| !self.is_shown(path)));
        let mut found = self.for_paths(wanted);
        // A variable may name a version, or the folder in which the versions are.
        let chooses = |value: &str| {
            program.iter().any(|part| part == value)
                || (value.starts_with('/') && program.starts_with(value))
        };
        let variables = self.withheld_variables().into_iter();
        found.extend(
            variables
                .filter(|(_, value)| chooses(value))
                .map(|(name, _)| Obstacle::Variable(name)),
        );
        found.retain(|obstacle| !matches!(obstacle, Obstacle::Login(_) | Obstacle::Unavailable(_)));
        self.finish(found)
    }

    fn finish(&self, found: Vec<Obstacle>) -> Vec<Obstacle> {
        let mut distinct = Vec::new();
        for obstacle in found {
            let may_be_told =
                !self.context.contract.untrusted || obstacle == Obstacle::Network(None);
            if may_be_told && distinct.len() < MAX_LISTED && !distinct.contains(&obstacle) {
                distinct.push(obstacle);
            }
        }
        distinct
    }

    /// The host's paths for those that the trace did not find, or found empty.
    fn wanted_in(&self, trace: &Trace) -> Vec<PathBuf> {
        let missed = trace
            .paths_with(PathUse::Missed)
            .map(|path| self.context.survey.tools.home_map.outside(path));
        let empty = trace
            .paths_with(PathUse::ReadEmpty)
            .map(|path| path.to_path_buf());
        missed
            .chain(empty.filter(|path| !self.is_shown(path)))
            .collect()
    }

    /// The arguments of a command that are paths which the sandbox does not show.
    fn named_in(&self, argv: &[String]) -> Vec<PathBuf> {
        let contract = self.context.contract;
        let cwd = contract.cwd.under(&contract.root);
        let values = argv
            .iter()
            .map(|word| word.rsplit('=').next().unwrap_or(word));
        let paths = values.map(|value| cwd.join(value));
        paths
            .filter(|path| path.exists() && !self.is_shown(path))
            .collect()
    }

    /// No call shows that a program wants a variable, but one that misses it nearly always says its name.
    fn variables_in_output(&self) -> Vec<Obstacle> {
        let words: BTreeSet<_> = self
            .output
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .collect();
        let is_said = |name: &str| {
            name.len() >= MIN_WORD_BYTES
                && !name.contains(char::is_lowercase)
                && words.contains(name)
        };
        if !std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_said)) {
            return Vec::new();
        }
        let names = self.withheld_variables().into_keys();
        names
            .filter(|name| is_said(name))
            .map(Obstacle::Variable)
            .collect()
    }

    /// The user's variables that a probe does not get, but for credentials and those that only shells use.
    fn withheld_variables(&self) -> BTreeMap<String, String> {
        let RunContext {
            contract,
            survey,
            layout,
            ..
        } = self.context;
        let inside = layout.plain_probe_environment(&contract.root);
        let mut variables = survey.users_variables(contract.root.to_path_buf());
        variables.retain(|name, _| {
            !inside.contains_key(name)
                && !["_", "OLDPWD", "SHLVL"].contains(&name.as_str())
                && !name.starts_with("XDG_")
        });
        variables
    }
}

fn refused_calls(trace: &Trace) -> Vec<Obstacle> {
    let describe = |call: &RefusedCall| match call {
        RefusedCall::Namespace => "a nested sandbox, such as Chrome's or bwrap's",
        RefusedCall::Keyring => "the kernel's keyring",
        RefusedCall::KernelTracing => "bpf, perf or userfaultfd",
        RefusedCall::Other => "a system call that reaches the host",
    };
    let mut words: Vec<_> = trace.refused_calls.iter().map(describe).collect();
    let is_set_id = |program: &AnyPath| {
        program
            .metadata()
            .is_ok_and(|about| about.mode() & libc::S_ISUID != 0)
    };
    if trace.paths_with(PathUse::Executed).any(is_set_id) {
        words.push("a program that gains privileges, such as sudo");
    }
    words
        .into_iter()
        .map(|what| Obstacle::Unavailable(what.to_owned()))
        .collect()
}
