//! Puts a staged unit in place. Every rename either exchanges or refuses to replace, so none can destroy anything.

use super::{Side, Unit, rename, unlink};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::merge::folder_modes::OWNER_ACCESS;
use rustix::fs::{self, AtFlags, FileType, Gid, RenameFlags, Stat, Uid};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

impl Unit<'_> {
    /// Returns the paths that the user changed first. If there are any, the caller rolls back.
    pub fn swap(&self, project: &mut Tree) -> io::Result<Vec<RelPath>> {
        let is_swapped = if self.is_exchange() {
            self.exchange(project)?
        } else {
            self.move_out_and_in(project)?
        };
        if !is_swapped {
            return Ok(vec![self.path().clone()]);
        }
        if !self.has(Side::Old) {
            return Ok(Vec::new());
        }
        // The user may have written to the old entry between the first check and the rename.
        self.differences(project, &self.aside(), Side::Old)
    }

    fn exchange(&self, project: &mut Tree) -> io::Result<bool> {
        // A direct exchange would leave the user's file under the staged name, where a rollback removes it unseen.
        let aside = self.aside();
        if !rename(project, &self.staged(), &aside, RenameFlags::NOREPLACE)? {
            return Ok(false);
        }
        rename(project, &aside, self.path(), RenameFlags::EXCHANGE)
    }

    fn move_out_and_in(&self, project: &mut Tree) -> io::Result<bool> {
        if self.has(Side::Old) && !self.move_old(project, self.path(), &self.aside())? {
            return Ok(false);
        }
        if self.has(Side::New) {
            return rename(project, &self.staged(), self.path(), RenameFlags::NOREPLACE);
        }
        Ok(true)
    }

    /// Moves the old side, and says whether all of it has left `from`.
    pub(super) fn move_old(
        &self,
        project: &mut Tree,
        from: &RelPath,
        to: &RelPath,
    ) -> io::Result<bool> {
        match rename(project, from, to, RenameFlags::NOREPLACE) {
            // Where the project is itself on overlayfs, as in a container, an old folder cannot be renamed.
            Err(error) if error.raw_os_error() == Some(libc::EXDEV) => {
                self.move_entry_by_entry(project, from, to)
            }
            // Such a move can be cut off, so on the way back a part of the folder may be at `to` already.
            Ok(false)
                if self.top().was_folder()
                    && is_folder(project, from)
                    && is_folder(project, to) =>
            {
                self.move_entry_by_entry(project, from, to)
            }
            result => result,
        }
    }

    fn move_entry_by_entry(
        &self,
        project: &mut Tree,
        from: &RelPath,
        to: &RelPath,
    ) -> io::Result<bool> {
        // A tree keeps its last folder open, so each end of the move gets its own.
        let mut target_tree = project.clone();
        let sources = self.entries(from.clone(), Side::Old);
        let targets = self.entries(to.clone(), Side::Old);
        for (source, target) in sources.zip(targets) {
            let stat = project.stat(&source.location)?;
            let destination = tree::found(target_tree.locate(&target.location))?;
            let (Some(stat), Some((new_parent, new_name))) = (stat, destination) else {
                continue;
            };
            let (parent, name) = project.locate(&source.location)?;
            let moved = if source.node.is_folder() && tree::kind(&stat).is_dir() {
                make_folder_like(&stat, new_parent.as_fd(), new_name)
            } else {
                fs::renameat_with(parent, name, new_parent, new_name, RenameFlags::NOREPLACE)
            };
            match moved {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.remove_emptied_folders(project, from);
        project.refresh();
        Ok(project.stat(from)?.is_none())
    }

    /// Errors are ignored, since the caller goes by whether the top folder is gone.
    fn remove_emptied_folders(&self, project: &mut Tree, location: &RelPath) {
        for entry in self.entries(location.clone(), Side::Old).rev() {
            if !entry.node.is_folder() {
                continue;
            }
            _ = self.remove_caches_in(project, &entry.location);
            if let Ok((parent, name)) = project.locate(&entry.location) {
                _ = unlink(parent, name, entry.node);
            }
        }
    }
}

fn is_folder(project: &mut Tree, path: &RelPath) -> bool {
    project.kind(path).is_some_and(FileType::is_dir)
}

/// Makes an empty folder with the mode of `original`, and with its owner where that is allowed.
fn make_folder_like(original: &Stat, parent: BorrowedFd<'_>, name: &[u8]) -> Result<(), Errno> {
    fs::mkdirat(parent, name, tree::mode(OWNER_ACCESS))?;
    let uid = Some(Uid::from_raw(original.st_uid));
    let gid = Some(Gid::from_raw(original.st_gid));
    _ = fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW);
    fs::chmodat(parent, name, tree::mode(original.st_mode), AtFlags::empty())
}
