//! Finds the files in the project that the user's git runs or reads as its configuration.

use super::user::{expand_home, read_or_empty};
use super::{Repository, UserSettings};
use crate::base::path::{self, RelPath};
use gix_config::file::Metadata;
use gix_config::file::init::Options;
use std::path::{Path, PathBuf};

const MAX_CONFIG_FILES: usize = 32;

#[derive(Default)]
pub(in crate::survey) struct Hooks {
    /// Folders of hooks, hooks, included configuration, and each link on the way to one. They need not exist.
    pub paths: Vec<RelPath>,
    /// The text of each hook, with the folder that it runs in.
    pub scripts: Vec<(RelPath, Vec<u8>)>,
}

impl Hooks {
    /// `top` is the real path of the repository's work tree.
    pub fn add(
        &mut self,
        repository: &Repository,
        top: &Path,
        settings: &UserSettings,
        root: &Path,
    ) {
        let mut folders = vec![repository.common.join("hooks")];
        folders.extend(settings.hooks_path.iter().map(|folder| top.join(folder)));
        let mut files = vec![
            repository.common.join("config"),
            repository.own.join("config.worktree"),
        ];
        for _ in 0..MAX_CONFIG_FILES {
            let Some(file) = files.pop() else { break };
            self.add_path(&file, root);
            let named = NamedPaths::read(&file);
            folders.extend(named.hooks.iter().map(|folder| top.join(folder)));
            files.extend(
                named
                    .includes
                    .iter()
                    .map(|included| file.with_file_name("").join(included)),
            );
            if let Some(monitor) = named.monitor.filter(|monitor| top.join(monitor).is_file()) {
                self.add_path(&top.join(monitor), root);
            }
        }
        for folder in folders {
            self.add_path(&folder, root);
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let hook = entry.path();
                if hook.extension().is_some_and(|ending| ending == "sample") {
                    continue;
                }
                if hook.is_symlink() {
                    self.add_path(&hook, root);
                }
                self.scripts
                    .push((repository.work_tree.clone(), read_or_empty(&hook)));
            }
        }
    }

    fn add_path(&mut self, named: &Path, root: &Path) {
        let mut places = Vec::new();
        let end = path::follow(named, |step| {
            let target = step.read_link().ok()?;
            places.push(step.to_owned());
            Some(target)
        });
        for place in places.into_iter().chain(end) {
            // Git's own folder never merges anyway, and a sandbox has another in its place.
            if let Some(inside) = RelPath::within(root, &place)
                && !inside.is_root()
                && !inside.components().any(|name| name == b".git")
            {
                self.paths.push(inside);
            }
        }
    }
}

/// The paths that one configuration file names.
#[derive(Default)]
struct NamedPaths {
    hooks: Option<PathBuf>,
    monitor: Option<PathBuf>,
    /// Whatever their conditions, which may hold tomorrow.
    includes: Vec<PathBuf>,
}

impl NamedPaths {
    fn read(file: &Path) -> Self {
        let bytes = read_or_empty(file);
        let Ok(config) =
            gix_config::File::from_bytes_no_includes(&bytes, Metadata::api(), Options::default())
        else {
            return Self::default();
        };
        let mut includes = Vec::new();
        for name in ["include", "includeIf"] {
            for section in config.sections_by_name(name).into_iter().flatten() {
                includes.extend(
                    section
                        .values("path")
                        .iter()
                        .map(|value| expand_home(value)),
                );
            }
        }
        Self {
            hooks: config
                .string("core.hooksPath")
                .map(|value| expand_home(&value)),
            monitor: config
                .string("core.fsmonitor")
                .map(|value| expand_home(&value)),
            includes,
        }
    }
}
