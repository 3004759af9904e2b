//! Finds the git folders of a project, and reads their settings. Git itself is not run.

pub(super) mod config;
mod hooks;
mod index;
mod locate;
mod user;
mod worktrees;

pub(super) use hooks::Hooks;
pub(super) use index::Index;
pub(super) use locate::read_pointer;
pub(super) use user::AttributesFile;
pub use user::UserSettings;
pub(super) use worktrees::{mask_git_folders, mask_other_worktrees};

use super::walk::Note;
use crate::base::file::{self, MAX_CONFIG_BYTES};
use crate::base::path::RelPath;
use crate::contract::{self, Contract};
use gix_hash::{Kind as HashKind, ObjectId};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The sections of a repository's configuration that say how to read and convert files, or name its remotes.
const SHARED_SECTIONS: [&str; 8] = [
    "branch",
    "diff",
    "filter",
    "index",
    "merge",
    "remote",
    "submodule",
    "user",
];
const SHARED_CORE_KEYS: [&str; 11] = [
    "autocrlf",
    "eol",
    "safecrlf",
    "filemode",
    "symlinks",
    "ignorecase",
    "quotepath",
    "whitespace",
    "abbrev",
    "sparsecheckout",
    "sparsecheckoutcone",
];
/// These would have git look for a key or a server that a sandbox does not have.
const UNSHARED_KEYS: [&str; 3] = ["signingkey", "promisor", "partialclonefilter"];

/// A work tree in the project, and its git folders.
pub struct Repository {
    /// The folder that holds `.git`.
    pub work_tree: RelPath,
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds the objects and the configuration. It is `own`, but for a linked worktree.
    pub common: PathBuf,
    /// The object folders of other repositories that a shared clone borrows from.
    pub alternates: Vec<PathBuf>,
    pub(super) index: Arc<Index>,
}

/// A repository whose top lies above the project's root.
pub(super) struct Enclosing {
    pub repository: Repository,
    /// The way from its top down to the root.
    pub root: RelPath,
    /// Its `.gitignore` files above the root, the outermost first, each with the way from there down to the root.
    pub ignore_files: Vec<(RelPath, Vec<u8>)>,
}

impl Repository {
    fn new(work_tree: RelPath, folders: locate::GitFolders) -> Self {
        Self {
            work_tree,
            alternates: locate::alternates(&folders.common.join("objects")),
            index: Arc::new(Index::read(&folders.own, &folders.common)),
            own: folders.own,
            common: folders.common,
        }
    }

    /// The id in the index of a file whose changes `git status` does not list.
    pub fn unwatched(&self, path: &RelPath) -> Option<ObjectId> {
        self.index.unwatched(path.strip(&self.work_tree)?.bytes())
    }

    /// The id of the contents that `git checkout` would give to `path`.
    pub fn indexed(&self, path: &RelPath) -> Option<ObjectId> {
        self.index.id_of(path.strip(&self.work_tree)?.bytes())
    }

    /// The id of what the file at `path` holds, if the index vouches for that.
    pub fn id_if_clean(&self, path: &RelPath, now: &rustix::fs::Stat) -> Option<ObjectId> {
        self.index
            .id_if_clean(path.strip(&self.work_tree)?.bytes(), now)
    }

    pub fn all_unwatched(&self) -> impl Iterator<Item = RelPath> {
        self.index
            .all_unwatched()
            .filter_map(RelPath::parse)
            .map(|path| self.work_tree.join(path.bytes()))
    }

    pub fn dot_git(&self) -> RelPath {
        self.work_tree.join(b".git")
    }

    /// Whether the index is in one file, and all of that could be read.
    pub fn has_plain_index(&self) -> bool {
        self.index.is_plain()
    }

    /// The settings that a repository made for a run takes over, without logins. `keeps_filter` gets a filter's name.
    pub fn shared_config(&self, keeps_filter: impl Fn(&str) -> bool) -> String {
        let is_shared = |section: &str, subsection: Option<&str>, key: &str| match section {
            "core" => SHARED_CORE_KEYS.contains(&key),
            "filter" | "diff" | "merge" if subsection.is_some_and(|name| !keeps_filter(name)) => {
                false
            }
            _ => SHARED_SECTIONS.contains(&section) && !UNSHARED_KEYS.contains(&key),
        };
        let mut text = String::new();
        for path in [self.common.join("config"), self.own.join("config.worktree")] {
            let bytes = file::head_of_regular(&path, MAX_CONFIG_BYTES).unwrap_or_default();
            text += &config::excerpt(&bytes, is_shared);
        }
        text
    }

    pub fn uses_lfs(&self) -> bool {
        self.common.join("lfs/objects").is_dir()
    }

    pub fn hash_kind(&self) -> HashKind {
        index::possible_hashes(&self.common)[0]
    }
}

/// Whether git would take a folder for a repository, where `has` says which names the folder holds.
///
/// This is `is_git_directory` of git's setup.c, without its look at what `HEAD` says.
pub fn is_shaped_like_git_folder(mut has: impl FnMut(&[u8]) -> bool) -> bool {
    has(b"HEAD") && (has(b"commondir") || (has(b"objects") && has(b"refs")))
}

/// The repositories in the project, in the order of their `.git` entries.
pub(super) fn find_repositories(contract: &Contract, notes: &[(RelPath, Note)]) -> Vec<Repository> {
    let mut repositories = Vec::new();
    for (path, note) in notes {
        if matches!(note, Note::Git)
            && let Some(folders) =
                locate::git_folders(&path.under(&contract.root), &contract.root, &contract.read)
        {
            repositories.push(Repository::new(path.parent(), folders));
        }
    }
    repositories
}

/// The way down to `root` from the top of the repository that holds it, and that repository's kind of hash.
pub fn place_in_repository(root: &Path) -> (RelPath, HashKind) {
    let find = || {
        let top = top_above(root)?;
        let folders = locate::git_folders(&top.join(".git"), top, &[])?;
        Some((
            RelPath::within(top, root)?,
            index::possible_hashes(&folders.common)[0],
        ))
    };
    find().unwrap_or((RelPath::ROOT, HashKind::Sha1))
}

/// A repository of the whole home folder does not count.
fn top_above(root: &Path) -> Option<&Path> {
    let home = contract::home();
    let mut above = root
        .ancestors()
        .take_while(|folder| !home.starts_with(folder));
    above.find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

/// `None` if the root has a `.git` of its own.
pub(super) fn find_enclosing(contract: &Contract) -> Option<Enclosing> {
    let top = top_above(&contract.root)?;
    let root = RelPath::within(top, &contract.root).filter(|root| !root.is_root())?;
    let folders = locate::git_folders(&top.join(".git"), top, &[])?;
    let mut ignore_files = Vec::new();
    for folder in root.ancestors().skip(1) {
        if let Ok(bytes) =
            file::head_of_regular(&folder.under(top).join(".gitignore"), MAX_CONFIG_BYTES)
        {
            ignore_files.insert(0, (root.strip(&folder)?, bytes));
        }
    }
    Some(Enclosing {
        repository: Repository::new(RelPath::ROOT, folders),
        root,
        ignore_files,
    })
}
