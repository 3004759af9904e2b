//! Follows a `.git` entry to the folders that it stands for.

use super::config;
use crate::base::{file, path};
use std::path::{Path, PathBuf};

const MAX_POINTER_BYTES: u64 = libc::PATH_MAX as u64;

/// The real paths that become `Repository::own` and `Repository::common`.
pub(super) struct GitFolders {
    pub own: PathBuf,
    pub common: PathBuf,
}

/// The path in one of git's one-line files, such as a `.git` file or `commondir`. `None` if it is no regular file.
pub fn read_pointer(file: &Path) -> Option<PathBuf> {
    let text = file::head_of_regular(file, MAX_POINTER_BYTES).ok()?;
    let target = text.strip_prefix(b"gitdir: ").unwrap_or(&text);
    Some(path::from_bytes(target.trim_ascii_end()).to_owned())
}

/// `None` unless `dot_git` leads to a repository that belongs to the project in `root`.
pub(super) fn git_folders(dot_git: &Path, root: &Path) -> Option<GitFolders> {
    let own = match read_pointer(dot_git) {
        Some(pointer) => dot_git.with_file_name(pointer),
        None => dot_git.to_owned(),
    };
    let own = own.canonicalize().ok()?;
    let common = match read_pointer(&own.join("commondir")) {
        Some(pointer) => own.join(pointer).canonicalize().ok()?,
        None => own.clone(),
    };
    let folders = GitFolders { own, common };
    let is_repository = folders.common.join("objects").is_dir();
    (is_repository && folders.belong_to(dot_git, root)).then_some(folders)
}

impl GitFolders {
    /// A file in the project must not be able to bring just any repository into the sandbox. So one that lies outside
    /// has to point back, from a file that the project could not have supplied.
    fn belong_to(&self, dot_git: &Path, root: &Path) -> bool {
        if self.common.starts_with(root) {
            return true;
        }
        if self.own.starts_with(root) {
            return false;
        }
        self.point_back_as_worktree(dot_git) || self.point_back_as_submodule(dot_git)
    }

    fn point_back_as_worktree(&self, dot_git: &Path) -> bool {
        if !self.own.starts_with(&self.common) {
            return false;
        }
        let back = read_pointer(&self.own.join("gitdir"));
        back.is_some_and(|back| self.leads_to(&back, dot_git))
    }

    fn point_back_as_submodule(&self, dot_git: &Path) -> bool {
        if self.own == self.common
            && let Ok(Some(back)) = config::value(&self.own, "core.worktree")
            && let Some(work_tree) = dot_git.parent()
        {
            return self.leads_to(path::from_bytes(&back), work_tree);
        }
        false
    }

    fn leads_to(&self, pointer: &Path, expected: &Path) -> bool {
        path::real(&self.own.join(pointer)).is_some_and(|real| real == expected)
    }
}
