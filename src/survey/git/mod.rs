//! Finds the git folders of a project, and what in them would give a secret away. Git itself is not run.

pub(super) mod config;
mod history;
mod index;
mod locate;
mod settings;

pub(super) use locate::read_pointer;

use super::walk::Note;
use super::zones::Zones;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::profile::Profiles;
use std::io;
use std::path::PathBuf;

/// A work tree in the project, and its git folders.
#[derive(Debug)]
pub struct Repository {
    /// The folder that holds `.git`.
    pub work_tree: RelPath,
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds the objects and the configuration. It is `own`, but for a linked worktree.
    pub common: PathBuf,
    /// Whether its `.git` is masked.
    pub hidden: bool,
    /// The files in `common` that may hold a login.
    pub(super) settings: Vec<PathBuf>,
}

impl Repository {
    fn dot_git(&self) -> RelPath {
        self.work_tree.join(b".git")
    }
}

/// Finds the repositories, and masks in `zones` whatever would show a secret or a holdout.
pub(super) fn survey(
    contract: &Contract,
    profiles: &Profiles,
    notes: &[(RelPath, Note)],
    zones: &mut Zones,
) -> io::Result<Vec<Repository>> {
    let mut repositories = Vec::new();
    for (path, note) in notes {
        if matches!(note, Note::Git)
            && let Some(folders) = locate::git_folders(&path.under(&contract.root), &contract.root)
        {
            repositories.push(Repository {
                work_tree: path.parent(),
                settings: settings::find(&folders.common)?,
                own: folders.own,
                common: folders.common,
                hidden: false,
            });
        }
    }
    history::mask_other_worktrees(contract, &repositories, zones);
    history::mask_git_folders(contract, profiles, &mut repositories, zones);
    Ok(repositories)
}
