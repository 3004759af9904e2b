//! Removes what a committed merge displaced.

use super::{Side, Unit, UnitEntry, unlink};
use crate::base::tree::{self, Tree};
use crate::merge::folder_modes::{OWNER_ACCESS, has_owner_access};
use crate::model::Node;
use rustix::fs;
use rustix::io::Errno;
use std::io;

impl Unit<'_> {
    /// Removes only the entries that the swap checked, and caches. Whatever has appeared among them since is kept.
    pub fn clear_away(&self, project: &mut Tree) -> io::Result<()> {
        self.unlock_displaced_folders(project)?;
        for entry in self.entries(self.aside(), Side::Old).rev() {
            self.remove_displaced(project, &entry)?;
        }
        Ok(())
    }

    /// Nothing can be removed from a read-only folder.
    fn unlock_displaced_folders(&self, project: &Tree) -> io::Result<()> {
        for entry in self.entries(self.aside(), Side::Old) {
            if let Node::Folder { mode } = entry.node
                && !has_owner_access(*mode)
                && let Some(folder) = tree::found(project.folder(&entry.location))?
            {
                _ = fs::fchmod(folder, tree::mode(OWNER_ACCESS));
            }
        }
        Ok(())
    }

    fn remove_displaced(&self, project: &mut Tree, entry: &UnitEntry) -> io::Result<()> {
        if entry.node.is_folder()
            && let Err(error) = tree::found(self.remove_caches_in(project, &entry.location))
            && error.kind() != io::ErrorKind::PermissionDenied
        {
            return Err(error);
        }
        let Some((parent, name)) = tree::found(project.locate(&entry.location))? else {
            return Ok(());
        };
        match unlink(parent, name, entry.node) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            // A program that had the folder open wrote to it after the check, or a part of it is someone else's. The
            // top comes last, and is saved with all that is left in it.
            Err(Errno::NOTEMPTY | Errno::ACCESS | Errno::PERM) => {
                if entry.location == self.aside() {
                    self.save_aside(project)?;
                }
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }
}
