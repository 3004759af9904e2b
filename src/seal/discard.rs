//! Names the edits in scope that do not merge, and keeps them where the user can read them.

use super::is_same_file;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::layers::is_whiteout;
use crate::model::Discard;
use rustix::fs::{self, FileType};
use std::io;
use std::path::Path;

/// Past this many files in one discarded folder, the folder is named instead.
const MAX_NAMED: usize = 20;

/// Moves each of `discards` from the layer to the folder `into`. Returns what was really edited in them, sorted.
pub fn keep(
    discards: impl Iterator<Item = Discard>,
    upper: &mut Tree,
    project: &mut Tree,
    into: &Path,
) -> io::Result<Vec<Discard>> {
    let mut named = Vec::new();
    for Discard { path: top, reason } in discards {
        let edited = edited_at(&top, upper, project)?;
        let has_contents = upper.stat(&top)?.is_some_and(|stat| !is_whiteout(&stat));
        if !edited.is_empty() && has_contents {
            move_out(&top, upper, into)?;
        }
        named.extend(
            edited
                .into_iter()
                .map(|path| Discard::new(path, reason.clone())),
        );
    }
    named.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(named)
}

/// The paths at or below `top` that differ from the project's.
fn edited_at(top: &RelPath, upper: &mut Tree, project: &mut Tree) -> io::Result<Vec<RelPath>> {
    let layer = upper.clone();
    let top_kind = upper.kind(top);
    let mut is_edit = |path: &RelPath, kind: Option<FileType>| match kind {
        Some(FileType::Directory) => false,
        Some(FileType::RegularFile) => !is_same_file(path, upper, project),
        _ => true,
    };
    if top_kind != Some(FileType::Directory) {
        return Ok(if is_edit(top, top_kind) {
            vec![top.clone()]
        } else {
            Vec::new()
        });
    }
    let mut edited = Vec::new();
    walk::entries(&layer, top, Locked::Unlock, |entry| {
        if is_edit(&entry.path, Some(entry.kind)) {
            edited.push(entry.path.clone());
        }
        let is_too_deep = entry.path.bytes().len() - top.bytes().len() > libc::PATH_MAX as usize;
        if edited.len() > MAX_NAMED || is_too_deep {
            edited = vec![top.clone()];
            return Ok(Step::Stop);
        }
        Ok(Step::Enter)
    })?;
    Ok(edited)
}

fn move_out(path: &RelPath, upper: &mut Tree, into: &Path) -> io::Result<()> {
    std::fs::create_dir_all(into)?;
    let mut folder = Tree::open(into)?.folder(&RelPath::ROOT)?;
    for name in path.parent().components() {
        _ = fs::mkdirat(&folder, name, tree::mode(0o700));
        folder = tree::folder_at(&folder, name)?;
    }
    let (from, name) = upper.locate(path)?;
    fs::renameat(from, name, folder, name)?;
    upper.refresh();
    Ok(())
}
