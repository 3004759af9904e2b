//! Finds the programs that a run names, so that each is inside what it is outside.

use super::finder::ToolFinder;
use super::{Program, shell, toolchain_folder};
use crate::base::path;
use crate::contract::Agent;
use crate::profile::Profile;
use std::path::{Path, PathBuf};

/// A script's interpreter may be a script too. This many files of such a chain are looked at.
pub(super) const MAX_SCRIPT_CHAIN: usize = 4;

/// What to do with a program that belongs to no known install.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoneFile {
    Show,
    LeaveOut,
}

impl ToolFinder<'_> {
    /// Adds the program of each agent, probe and setup command.
    pub(super) fn add_programs(&mut self) {
        let contract = self.contract;
        for agent in &contract.agents {
            match agent {
                Agent::Command(argv) => self.add_program(&argv[0], LoneFile::Show),
                Agent::Profile(name) => {
                    if let Some(profile) = self.profiles.named(name) {
                        self.add_agent(profile);
                    }
                }
            }
        }
        for probe in &contract.probes {
            if !self.is_untrusted_path(&probe.argv[0]) {
                self.add_command(&probe.argv[0]);
            }
        }
        for argv in &contract.setup {
            self.add_command(&argv[0]);
        }
    }

    /// Records whether each program that `add_programs` passed over is in sight anyway.
    pub(super) fn judge_untrusted_programs(&mut self) {
        for probe in &self.contract.probes {
            let name = &probe.argv[0];
            if self.is_untrusted_path(name) {
                let needed =
                    self.tools
                        .out_of_sight(&self.cwd.join(name), self.system, &self.contract.root);
                let program = needed.map_or(Program::Unknown, Program::OutOfSight);
                self.tools.programs.insert(name.clone(), program);
            }
        }
    }

    /// Whether an untrusted contract names a probe by a path outside the project. That brings nothing into sight.
    fn is_untrusted_path(&self, name: &str) -> bool {
        if !self.contract.untrusted || !name.contains('/') {
            return false;
        }
        let real = path::real(&self.cwd.join(name));
        !real.is_some_and(|real| self.is_in_project(&real))
    }

    fn add_agent(&mut self, profile: &Profile) {
        for path in profile.paths(&profile.read) {
            self.show(&path);
        }
        if let Some(agent) = &profile.agent {
            self.add_program(&agent.program, LoneFile::Show);
        }
    }

    /// A probe or a setup command gets a file by itself only from the `PATH`, and not by naming its path.
    fn add_command(&mut self, name: &str) {
        let lone_file = if name.contains('/') {
            LoneFile::LeaveOut
        } else {
            LoneFile::Show
        };
        self.add_program(name, lone_file);
    }

    fn add_program(&mut self, name: &str, lone_file: LoneFile) {
        let Some(found) = shell::find_on(&self.search_path, name, &self.cwd) else {
            let places = shell::places_of(&self.search_path, name, &self.cwd);
            self.tools
                .programs
                .insert(name.to_owned(), Program::Missing(places));
            return;
        };
        let program = match self.add_with_interpreters(found.clone(), lone_file) {
            Some(unseen) => Program::OutOfSight(toolchain_folder(&unseen, self.system)),
            None if name.contains('/') => Program::Unknown,
            None => Program::At(found),
        };
        self.tools.programs.insert(name.to_owned(), program);
    }

    /// Adds a program, its interpreter, and that one's in turn. Returns the first of them that stays out of sight.
    fn add_with_interpreters(
        &mut self,
        mut program: PathBuf,
        lone_file: LoneFile,
    ) -> Option<PathBuf> {
        for _ in 0..MAX_SCRIPT_CHAIN {
            let real = self.add_file(&program, lone_file)?;
            if !self.sees(&real) {
                return Some(real);
            }
            let interpreter = shell::interpreter(&real)?;
            program = shell::find_on(&self.search_path, &interpreter, &self.cwd)?;
            // What a file in the project names is not shown on its word alone.
            if self.is_in_project(&real) {
                let interpreter = self.tools.visible.trace(&program)?;
                return (!self.sees(&interpreter)).then_some(interpreter);
            }
        }
        None
    }

    /// Shows the install of the program at `path`, and returns the program's real path.
    pub(super) fn add_file(&mut self, path: &Path, lone_file: LoneFile) -> Option<PathBuf> {
        let real = self.tools.visible.trace(path)?;
        // A venv's python is a link to another install, and needs both.
        let beside_link = path.parent().and_then(path::real);
        for folder in [beside_link.as_deref(), real.parent()]
            .into_iter()
            .flatten()
        {
            if !self.system.visible.covers(folder) {
                self.add_install(folder);
            }
        }
        if lone_file == LoneFile::Show && !self.sees(&real) {
            self.show(&real);
        }
        Some(real)
    }
}
