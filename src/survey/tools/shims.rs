//! Lists the programs that a probe may run, and that may only stand in for another, as a version manager's shims do.

use super::finder::ToolFinder;
use super::programs::MAX_SCRIPT_CHAIN;
use super::shell;
use crate::base::path;
use crate::profile::Profile;
use crate::survey::toolchains::WORD_SEPARATORS;
use std::path::{Path, PathBuf};

impl ToolFinder<'_> {
    pub(super) fn add_possible_shims(&mut self, toolchains: &[&Profile]) {
        let contract = self.contract;
        if contract.probes.is_empty() {
            return;
        }
        for (index, probe) in contract.probes.iter().enumerate() {
            for shim in self.shims_behind(&probe.argv[0]) {
                self.tools
                    .possible_shims
                    .entry(shim)
                    .or_default()
                    .push(index);
            }
        }
        // A script or a Makefile may run any of the project's runtimes, and a wrapper any of its own arguments.
        let runtimes = toolchains
            .iter()
            .flat_map(|profile| &profile.runtimes)
            .map(String::as_str);
        let words = contract
            .trusted_commands()
            .flatten()
            .flat_map(|word| word.split(WORD_SEPARATORS));
        for name in runtimes.chain(words.filter(|word| !word.is_empty() && !word.contains('/'))) {
            for shim in self.shims_behind(name) {
                self.tools.possible_shims.entry(shim).or_default();
            }
        }
    }

    /// The possible shims among a program, its interpreter, and that one's in turn.
    fn shims_behind(&self, name: &str) -> Vec<PathBuf> {
        let find = |name: &str| shell::find_on(&self.search_path, name, &self.cwd);
        let chain = std::iter::successors(find(name), |program| {
            find(&shell::interpreter(&path::real(program)?)?)
        });
        chain
            .take(MAX_SCRIPT_CHAIN)
            .filter(|program| self.may_be_shim(program))
            .collect()
    }

    /// The system's programs, the project's, and those in the `bin` of an install are what they seem.
    fn may_be_shim(&self, program: &Path) -> bool {
        let (Some(folder), Some(real)) =
            (program.parent().and_then(path::real), path::real(program))
        else {
            return false;
        };
        let is_systems = self.system.visible.covers(&folder) && self.system.visible.covers(&real);
        let is_installed = |folder: &Path| {
            let is_in_packages = folder.ancestors().any(|above| self.has_install_name(above));
            is_in_packages
                || (folder.ends_with("bin")
                    && folder
                        .parent()
                        .is_some_and(|top| self.installs_shown.contains(top)))
        };
        let is_an_installs = is_installed(&folder)
            || (real.file_name() == program.file_name() && real.parent().is_some_and(is_installed));
        self.sees(&real)
            && !is_systems
            && !self.is_in_project(&folder)
            && !self.is_in_project(&real)
            && !is_an_installs
    }
}
