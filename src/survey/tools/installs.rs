//! Finds the programs that a run names, and all of their installs, so that each is inside what it is outside.

use super::shell::{find_on, interpreter, is_program};
use super::{Finder, Program, holds_private, toolchain_folder};
use crate::base::{names, path};
use crate::survey::scrub;
use std::path::{Path, PathBuf};

impl Finder<'_> {
    pub(super) fn add_search_path(&mut self) {
        let search_path = self.search_path.clone();
        for folder in search_path
            .split(':')
            .map(Path::new)
            .filter(|folder| folder.is_absolute() && folder.is_dir())
        {
            let Some(real) = self
                .tools
                .visible
                .trace(folder)
                .filter(|real| !self.system.visible.covers(real))
            else {
                continue;
            };
            if self.add_install(&real) || real.starts_with(&*self.contract.root) {
                continue;
            }
            self.show(&real);
            // A link that dangled inside would let the search go on to another version of its program.
            let links = real
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            for link in links.map(|entry| entry.path()) {
                if link
                    .read_link()
                    .is_ok_and(|target| path::bytes(&target).contains(&b'/'))
                    && is_program(&link)
                {
                    self.add_file(&link, true);
                }
            }
        }
    }

    fn is_install(&self, folder: &Path) -> bool {
        !self.never.iter().any(|never| never == folder)
            && self
                .profiles
                .every(|profile| &profile.installs)
                .any(|marks| marks.iter().all(|mark| folder.join(mark).exists()))
    }

    /// Shows the install around `folder`, which holds programs, and says whether there is one.
    fn add_install(&mut self, folder: &Path) -> bool {
        let is_named = |above: &&Path| {
            above.file_name().is_some_and(|name| {
                names::any_matches(
                    self.profiles.every(|profile| &profile.install_folders),
                    name.as_encoded_bytes(),
                )
            })
        };
        let install = folder
            .ancestors()
            .filter(is_named)
            .last()
            .or_else(|| folder.parent().filter(|above| self.is_install(above)));
        let Some(install) = install.filter(|install| !holds_private(install, self.system)) else {
            return false;
        };
        if self.looked_at.insert(install.to_owned()) {
            self.show(install);
            self.add_base_install(install);
            self.profiles
                .every(|profile| &profile.install_settings)
                .for_each(|name| self.add_settings(&install.join(name)));
        }
        true
    }

    /// Shows the install that `install` was made from, as a venv is from an interpreter.
    pub(super) fn add_base_install(&mut self, install: &Path) {
        for (file, key) in self
            .profiles
            .all()
            .flat_map(|profile| &profile.base_installs)
        {
            let text = scrub::read(&install.join(file))
                .map(|copy| copy.text)
                .unwrap_or_default();
            let value = text
                .lines()
                .filter_map(|line| line.split_once('='))
                .find(|(name, _)| name.trim() == key)
                .map(|(_, value)| value.trim());
            let folder = value.and_then(|folder| self.tools.visible.trace(Path::new(folder)));
            // The file may be the project's, so only an original install counts, and only the parts that it runs from.
            let base = folder
                .filter(|folder| !self.system.visible.covers(folder))
                .and_then(|folder| Some(folder.parent()?.to_owned()));
            if let Some(base) =
                base.filter(|base| self.is_install(base) && !base.join(file).exists())
            {
                self.profiles
                    .every(|profile| &profile.base_parts)
                    .for_each(|part| self.show(&base.join(part)));
            }
        }
    }

    /// Shows the install of the program at `path`, or with `alone` at least the file. Returns its real path.
    fn add_file(&mut self, path: &Path, alone: bool) -> Option<PathBuf> {
        let real = self.tools.visible.trace(path)?;
        // A venv's python is a link to another install, and needs both.
        let beside = path.parent().and_then(path::real);
        for folder in [beside.as_deref(), real.parent()]
            .into_iter()
            .flatten()
            .filter(|folder| !self.system.visible.covers(folder))
        {
            self.add_install(folder);
        }
        if alone && !self.sees(&real) {
            self.show(&real);
        }
        Some(real)
    }

    pub(super) fn add_program(&mut self, name: &str, is_agent: bool) {
        let found = find_on(&self.search_path, name, &self.cwd);
        let mut program = found
            .clone()
            .filter(|_| !name.contains('/'))
            .map_or(Program::Unknown, Program::At);
        // A script, its interpreter, and that one's in turn.
        let mut next = found;
        for _ in 0..4 {
            let Some(real) =
                next.and_then(|path| self.add_file(&path, is_agent || !name.contains('/')))
            else {
                break;
            };
            if !self.sees(&real) {
                program = Program::OutOfSight(toolchain_folder(&real, self.system));
                break;
            }
            next = interpreter(&real).and_then(|name| find_on(&self.search_path, &name, &self.cwd));
            // What a file in the project names is not shown on its word alone.
            if real.starts_with(&*self.contract.root)
                && let Some(real) = next.take().and_then(|path| self.tools.visible.trace(&path))
                && !self.sees(&real)
            {
                program = Program::OutOfSight(toolchain_folder(&real, self.system));
            }
        }
        self.tools.programs.insert(name.to_owned(), program);
    }
}
