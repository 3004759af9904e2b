//! Removes what a committed merge displaced.

use super::{CHANGED_MEANWHILE, Side, Unit, UnitEntry, unlink};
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
        let mut first_refusal = None;
        for entry in self.entries(self.aside(), Side::Old).rev() {
            match self.remove_displaced(project, &entry) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    let path = &entry.change.path;
                    first_refusal.get_or_insert(format!(
                        "could not be removed whole: you have no permission to remove {path}"
                    ));
                }
                // A program that had the folder open wrote to it after the check, or a part of it was refused.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                removed => removed?,
            }
        }
        project.refresh();
        if self.has(Side::Old) && project.stat(&self.aside())?.is_some() {
            self.save_aside(
                project,
                first_refusal.as_deref().unwrap_or(CHANGED_MEANWHILE),
            )?;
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
            Err(error) => Err(error.into()),
        }
    }
}
