//! Keeps the credentials among the host's files out of sight, by a copy without them or by a cover.

use super::finder::{ToolFinder, entries_of};
use crate::base::{names, path};
use crate::survey::git::{self, Repository};
use crate::survey::scrub;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
enum SettingsSyntax {
    GitConfig,
    Other,
}

impl ToolFinder<'_> {
    /// Shows a settings file that a profile names, without its credentials.
    pub(super) fn add_settings(&mut self, file: &Path) {
        if file.ends_with("gitconfig") || file.ends_with(".gitconfig") {
            self.add_scrubbed(file, SettingsSyntax::GitConfig);
        } else {
            self.add_scrubbed(file, SettingsSyntax::Other);
        }
    }

    /// Shows a git folder that lies outside the project, and takes the logins out of any that is in sight.
    pub(super) fn add_repository(&mut self, repository: &Repository) {
        if !self.is_in_project(&repository.common) {
            if repository.hidden {
                return;
            }
            self.add_store(&repository.common, false);
        }
        for file in &repository.settings {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.contains("config") {
                self.add_scrubbed(file, SettingsSyntax::GitConfig);
            } else {
                self.add_scrubbed(file, SettingsSyntax::Other);
            }
        }
    }

    fn add_scrubbed(&mut self, file: &Path, syntax: SettingsSyntax) {
        if !file.exists() {
            return;
        }
        let Some(real) = self.tools.visible.trace(file) else {
            return;
        };
        let copy = match syntax {
            SettingsSyntax::GitConfig => git::config::read_scrubbed(&real),
            SettingsSyntax::Other => scrub::read(&real),
        };
        // A clean file that is in sight anyway needs no copy.
        if let Some(copy) = copy
            && (copy.held_credentials || !self.sees(&real))
        {
            self.tools.settings.insert(real, copy.text);
        }
    }

    /// Covers the profiles' `hide` paths, escrow's own state and any stray secrets, where they have come into sight.
    pub(super) fn hide_credentials(&mut self) {
        let listed = self
            .profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.hide));
        let mut hidden: Vec<_> = listed.filter_map(|path| path::real(&path)).collect();
        hidden.push(self.system.state.clone());
        hidden.retain(|path| self.sees(path));
        hidden.extend(self.stray_secrets());
        self.tools.hidden = hidden;
    }

    /// Secrets at the top of the folders that are shown without the user's asking. A folder on the `PATH` may be a
    /// checkout of its own, such as the user's dotfiles.
    fn stray_secrets(&self) -> Vec<PathBuf> {
        let asked: Vec<_> = self
            .contract
            .read
            .iter()
            .filter_map(|read| path::real(read))
            .collect();
        let mut secrets = Vec::new();
        for folder in &self.tools.visible.paths {
            let was_asked = asked.iter().any(|read| folder.starts_with(read));
            if was_asked || self.system.visible.covers(folder) || self.is_in_project(folder) {
                continue;
            }
            for entry in entries_of(folder) {
                if self.has_secret_name(&entry) && !self.tools.is_store(&entry.path()) {
                    secrets.push(entry.path());
                }
            }
        }
        secrets
    }

    /// The rules that depend on what a file holds are left out, since the host's files are not read.
    fn has_secret_name(&self, entry: &DirEntry) -> bool {
        let Ok(kind) = entry.file_type() else {
            return false;
        };
        if kind.is_symlink() {
            return false;
        }
        let name = entry.file_name().into_encoded_bytes();
        if name == b".git" {
            return true;
        }
        self.profiles
            .every(|profile| &profile.secrets)
            .filter(|rule| rule.folders == kind.is_dir() && rule.if_holds.is_empty())
            .any(|rule| {
                names::any_matches(&rule.names, &name) && !names::any_matches(&rule.except, &name)
            })
    }
}
