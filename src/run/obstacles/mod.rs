//! Finds the sandbox's part in a failure, by comparing what a command asked for with what the host has.
//!
//! Nothing here knows a toolchain. An untrusted contract gets no answer that tells what is on the host.

mod paths;
mod ports;

use super::context::RunContext;
use crate::base::file;
use crate::base::path::{AnyPath, RelPath};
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
            for (name, folders) in self.search_paths_of_programs(trace) {
                found.push(Obstacle::Variable(name));
                wanted.extend(folders.into_iter().filter(|folder| !self.is_shown(folder)));
            }
        }
        found.extend(self.for_paths(wanted));
        self.finish(found)
    }

    /// For a probe that passed with tests skipped, where the output is the reasons that they gave.
    ///
    /// Many suites open a hidden `.env` in passing, so a secret counts only if it sets a variable that a reason names.
    /// Runners look for their caches and much else, so a path outside counts only if a reason names it, or the tests
    /// do. `tests_hold` says whether their text has a word.
    pub fn of_skips(
        &self,
        mut trace: Option<Trace>,
        tests_hold: impl Fn(&str) -> bool,
    ) -> Vec<Obstacle> {
        if let Some(trace) = &mut trace {
            trace.paths.retain(|(path, used)| {
                let outside = self.context.survey.tools.home_map.outside(path);
                *used != PathUse::Missed
                    || outside.starts_with(&*self.context.contract.root)
                    || self.is_in_output(&outside)
                    || (outside.exists()
                        && self.telling_names(&outside).into_iter().all(&tests_hold))
            });
        }
        let sets_named_variable = |secret: &RelPath| {
            let text = file::head_of_regular(
                &secret.under(&self.context.contract.root),
                file::MAX_CONFIG_BYTES,
            )
            .unwrap_or_default();
            let text = String::from_utf8_lossy_owned(text);
            variable_names_in(self.output)
                .any(|name| variable_names_in(&text).any(|set| set == name))
        };
        let mut found = self.of_probe(&[], trace.as_ref(), &BTreeMap::new());
        found.retain(|obstacle| match obstacle {
            Obstacle::Secret(path) => {
                self.is_in_output(path.as_path()) || sets_named_variable(path)
            }
            other => other.flag(&RelPath::ROOT).is_some(),
        });
        found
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
        let words: BTreeSet<_> = variable_names_in(self.output).collect();
        let is_said = |name: &str| words.contains(name);
        if !std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_said)) {
            return Vec::new();
        }
        let names = self.withheld_variables().into_keys();
        names
            .filter(|name| is_said(name))
            .map(Obstacle::Variable)
            .collect()
    }

    /// The withheld variables that list folders and are named after a program that ran, as `PERL5LIB` is.
    fn search_paths_of_programs(&self, trace: &Trace) -> Vec<(String, Vec<PathBuf>)> {
        let letters = |program: &AnyPath| {
            let name = program
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_uppercase();
            name.chars()
                .take_while(char::is_ascii_alphabetic)
                .collect::<String>()
        };
        let programs = trace.paths_with(PathUse::Executed).map(letters);
        let programs: BTreeSet<_> = programs
            .filter(|name| name.len() >= MIN_WORD_BYTES)
            .collect();
        let mut found = Vec::new();
        for (name, value) in self.withheld_variables() {
            let folders: Vec<_> = std::env::split_paths(&value)
                .filter(|folder| folder.is_absolute() && folder.is_dir())
                .collect();
            if !folders.is_empty() && programs.iter().any(|program| name.starts_with(program)) {
                found.push((name, folders));
            }
        }
        found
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

fn variable_names_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| {
        word.len() >= MIN_WORD_BYTES
            && word.contains(char::is_uppercase)
            && !word.contains(char::is_lowercase)
    })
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
