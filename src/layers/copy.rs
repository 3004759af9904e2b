//! Copies a folder that a sandbox has written, or is still writing. No link in it is followed.

use super::{OPAQUE, is_opaque, is_whiteout};
use crate::base::file;
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Entry, Locked, Step};
use crate::model::Identity;
use rustix::fs::{self, AtFlags, FileType, Gid, Uid, XattrFlags};
use std::io;
use std::path::Path;

/// Fills the empty folder `to` with the entries of `from` that are `wanted`, and with the overlay's marks.
///
/// An entry that goes or changes its kind meanwhile is left out.
pub fn copy_tree(
    from: &Path,
    to: &Path,
    identity: Identity,
    patience: &Patience,
    mut wanted: impl FnMut(&Entry<'_>) -> bool,
) -> io::Result<()> {
    let source = Tree::open(from)?;
    let mut target = Tree::open(to)?;
    let mut folders = Vec::new();
    walk::entries(&source, &RelPath::ROOT, Locked::Skip, |entry| {
        patience.check()?;
        let name = entry.path.name();
        let Some(stat) = tree::stat_at(entry.parent, name)?.filter(|_| wanted(entry)) else {
            return Ok(Step::Skip);
        };
        let (folder, _) = target.locate(&entry.path)?;
        let mode = tree::mode(stat.st_mode & 0o777);
        if let Ok(inner) = tree::folder_at(entry.parent, name) {
            fs::mkdirat(&folder, name, tree::mode(0o700))?;
            if is_opaque(inner) {
                fs::fsetxattr(
                    tree::folder_at(&folder, name)?,
                    OPAQUE,
                    b"y",
                    XattrFlags::empty(),
                )?;
            }
            folders.push((entry.path.clone(), mode));
        } else if is_whiteout(&stat) {
            fs::mknodat(&folder, name, FileType::CharacterDevice, tree::mode(0), 0)?;
        } else if let Ok(link) = tree::link_at(entry.parent, name) {
            fs::symlinkat(link, &folder, name)?;
        } else if let Ok(original) = tree::file_at(entry.parent, name) {
            let copy = tree::create_at(&folder, name, 0o600)?;
            file::copy_with_patience(&original, &copy, patience)?;
            copy.set_modified(original.metadata()?.modified()?)?;
            fs::fchmod(copy, mode)?;
        } else {
            return Ok(Step::Skip);
        }
        if identity.privileged {
            let (uid, gid) = (
                Uid::from_raw(identity.host_uid),
                Gid::from_raw(identity.host_gid),
            );
            fs::chownat(
                &folder,
                name,
                Some(uid),
                Some(gid),
                AtFlags::SYMLINK_NOFOLLOW,
            )?;
        }
        let is_copied_folder = folders.last().is_some_and(|(path, _)| *path == entry.path);
        Ok(if is_copied_folder {
            Step::Enter
        } else {
            Step::Skip
        })
    })?;
    // A folder's mode may forbid adding to it.
    for (path, mode) in folders.iter().rev() {
        fs::fchmod(target.folder(path)?, *mode)?;
    }
    Ok(fs::chmod(
        to,
        tree::mode(fs::fstat(source.root())?.st_mode & 0o777),
    )?)
}
