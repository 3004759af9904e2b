//! Follows a `.git` entry to the folders that it stands for.

use super::{Index, config};
use crate::base::file;
use crate::base::path::{self, AnyPath};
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

/// `None` unless `dot_git` leads to a repository that belongs to the project in `root`, or that lies in one of the
/// folders which the user has made `readable`.
pub(super) fn git_folders(dot_git: &Path, root: &Path, readable: &[AnyPath]) -> Option<GitFolders> {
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
    let is_asked_for =
        |folder: PathBuf| folders.own.starts_with(&folder) && folders.common.starts_with(&folder);
    let is_readable = readable
        .iter()
        .filter_map(|folder| path::real(folder))
        .any(is_asked_for);
    (is_repository && (is_readable || folders.belong_to(dot_git, root))).then_some(folders)
}

/// The object folders that `objects` borrows from, and those that they borrow from in turn.
///
/// Only escrow's own calls to git see them, and of their objects only those that the project's refs reach are copied.
pub(super) fn alternates(objects: &Path) -> Vec<PathBuf> {
    const MAX_ALTERNATES: usize = 64;
    let mut found: Vec<PathBuf> = Vec::new();
    let mut pending = vec![objects.to_owned()];
    while let Some(objects) = pending.pop() {
        let list = file::head_of_regular(&objects.join("info/alternates"), file::MAX_CONFIG_BYTES)
            .unwrap_or_default();
        for line in list.split(|&byte| byte == b'\n') {
            let other = objects.join(path::from_bytes(line));
            let is_object_folder =
                !line.is_empty() && other.ends_with("objects") && other.join("../HEAD").exists();
            if is_object_folder && !found.contains(&other) && found.len() < MAX_ALTERNATES {
                found.push(other.clone());
                pending.push(other);
            }
        }
    }
    found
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
        self.point_back_as_worktree(dot_git)
            || self.point_back_as_submodule(dot_git)
            || self.point_back_by_index(dot_git)
    }

    /// Neither `--separate-git-dir` nor a link leaves a way back. But git notes the inode of each file that it tracks.
    fn point_back_by_index(&self, dot_git: &Path) -> bool {
        let index = Index::read(&self.own, &self.common);
        dot_git
            .parent()
            .is_some_and(|work_tree| index.was_made_from(work_tree))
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
