//! Finds the git folders of a project, and what in them would give a secret away. Git itself is not run.

pub(super) mod config;
mod history;
mod index;
mod locate;
mod settings;
mod user;

pub(super) use index::Index;
pub(super) use locate::read_pointer;
pub use user::UserSettings;

use super::walk::Note;
use super::zones::Zones;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::profile::Profiles;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// A work tree in the project, and its git folders.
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
    pub(super) index: Arc<Index>,
}

impl Repository {
    /// The id in the index of a file whose changes `git status` does not list.
    pub fn unwatched(&self, path: &RelPath) -> Option<gix_hash::ObjectId> {
        self.index.unwatched(path.strip(&self.work_tree)?.bytes())
    }

    fn dot_git(&self) -> RelPath {
        self.work_tree.join(b".git")
    }
}

/// The repositories in the project, in the order of their `.git` entries.
pub(super) fn find_repositories(
    contract: &Contract,
    notes: &[(RelPath, Note)],
) -> io::Result<Vec<Repository>> {
    let mut repositories = Vec::new();
    for (path, note) in notes {
        if matches!(note, Note::Git)
            && let Some(folders) = locate::git_folders(&path.under(&contract.root), &contract.root)
        {
            repositories.push(Repository {
                work_tree: path.parent(),
                settings: settings::find(&folders.common)?,
                index: Arc::new(Index::read(&folders.own, &folders.common)),
                own: folders.own,
                common: folders.common,
                hidden: false,
            });
        }
    }
    Ok(repositories)
}

/// Masks in `zones` whatever of the repositories would show a secret or a holdout.
pub(super) fn mask_history(
    contract: &Contract,
    profiles: &Profiles,
    repositories: &mut [Repository],
    zones: &mut Zones,
) {
    history::mask_other_worktrees(contract, repositories, zones);
    history::mask_git_folders(contract, profiles, repositories, zones);
}
