//! Shows the folders on the `PATH`, and the installs around them: a venv, say, or one version of Node.

use super::finder::{ToolFinder, entries_of};
use super::programs::LoneFile;
use super::{holds_private, shell};
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::survey::scrub;
use std::path::{Path, PathBuf};

impl ToolFinder<'_> {
    pub(super) fn add_search_path(&mut self) {
        let search_path = self.search_path.clone();
        for folder in search_path.split(':').map(Path::new) {
            if folder.is_absolute()
                && folder.is_dir()
                && let Some(real) = self.tools.visible.trace(folder)
                && !self.system.visible.covers(&real)
            {
                self.add_program_folder(&real);
            }
        }
    }

    fn add_program_folder(&mut self, folder: &Path) {
        let is_in_install = self.add_install(folder);
        let inside = RelPath::within(&self.contract.root, folder);
        if is_in_install || inside.is_some() {
            self.tools.program_folders_inside.extend(inside);
            return;
        }
        self.tools.loose_program_folders.push(folder.to_owned());
        self.show(folder);
        // A link that dangled inside would let the search go on to another version of its program.
        for entry in entries_of(folder) {
            let link = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && leads_to_another_folder(&link)
                && shell::is_program(&link)
            {
                self.add_file(&link, LoneFile::Show);
            }
        }
    }

    /// Shows the install around `folder`, which holds programs, and says whether there is one.
    pub(super) fn add_install(&mut self, folder: &Path) -> bool {
        let Some(install) = self.install_around(folder) else {
            return false;
        };
        if holds_private(install, self.system) {
            return false;
        }
        let is_new = self.installs_shown.insert(install.to_owned());
        if is_new {
            self.show(install);
            self.link_from_home(install);
            self.add_base_install(install);
            for name in self.profiles.every(|profile| &profile.install_settings) {
                self.add_settings(&install.join(name));
            }
        }
        true
    }

    /// The outermost folder with an install's name, or else the parent if it has an install's contents.
    fn install_around<'p>(&self, folder: &'p Path) -> Option<&'p Path> {
        let named = folder
            .ancestors()
            .filter(|above| self.has_install_name(above));
        named.last().or_else(|| {
            folder
                .parent()
                .filter(|parent| self.has_install_contents(parent))
        })
    }

    pub(super) fn has_install_name(&self, folder: &Path) -> bool {
        let patterns = self.profiles.every(|profile| &profile.install_folders);
        folder
            .file_name()
            .is_some_and(|name| names::any_matches(patterns, name.as_encoded_bytes()))
    }

    fn has_install_contents(&self, folder: &Path) -> bool {
        if self.never_installs.iter().any(|never| never == folder) {
            return false;
        }
        self.profiles
            .every(|profile| &profile.installs)
            .any(|marks| marks.iter().all(|mark| folder.join(mark).exists()))
    }

    /// Shows the install that `install` was made from, as a venv is from an interpreter.
    pub(super) fn add_base_install(&mut self, install: &Path) {
        for (file, key) in self
            .profiles
            .all()
            .flat_map(|profile| &profile.base_installs)
        {
            let Some(base) = self.named_base(&install.join(file), key) else {
                continue;
            };
            // The file may be the project's, so only an original install counts, and only the parts that it runs from.
            let is_original = self.has_install_contents(&base) && !base.join(file).exists();
            if !is_original {
                continue;
            }
            for part in self.profiles.every(|profile| &profile.base_parts) {
                self.show(&base.join(part));
            }
        }
    }

    /// The install whose folder of programs `file` gives as `key`, unless every sandbox has it anyway.
    fn named_base(&mut self, file: &Path, key: &str) -> Option<PathBuf> {
        let text = scrub::read(file)?.text;
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        let (_, value) = settings.find(|(name, _)| name.trim() == key)?;
        let programs = self.tools.visible.trace(Path::new(value.trim()))?;
        if self.system.visible.covers(&programs) {
            return None;
        }
        Some(programs.parent()?.to_owned())
    }
}

fn leads_to_another_folder(link: &Path) -> bool {
    link.read_link()
        .is_ok_and(|target| path::bytes(&target).contains(&b'/'))
}
