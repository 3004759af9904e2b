//! Finds the files in a git folder that may hold a login.

use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::walk::{self, Locked, Step};
use std::io;
use std::path::{Path, PathBuf};

/// Those of the repository in `common`, of its worktrees and of its submodules.
pub(super) fn find(common: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let tree = match Tree::open(common) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(files),
        tree => tree?,
    };
    walk::entries(&tree, &RelPath::ROOT, Locked::Skip, |entry| {
        if entry.kind.is_dir() && may_lead_to_git_folder(&entry.path, common) {
            return Ok(Step::Enter);
        }
        if !entry.kind.is_dir() && may_hold_login(entry.path.name()) {
            files.push(entry.path.under(common));
        }
        Ok(Step::Skip)
    })?;
    Ok(files)
}

/// A git folder keeps others only in `modules` and `worktrees`. Below those, a submodule's name may have many parts.
fn may_lead_to_git_folder(folder: &RelPath, common: &Path) -> bool {
    let parent = folder.parent();
    let is_in_git_folder = parent.is_root() || parent.under(common).join("HEAD").is_file();
    !is_in_git_folder || matches!(folder.name(), b"modules" | b"worktrees")
}

fn may_hold_login(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    // FETCH_HEAD records the URL that was fetched from.
    name.contains("config") || name.contains("credentials") || name == "FETCH_HEAD"
}
