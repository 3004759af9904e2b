//! Makes a unit's displaced entries again from the stored run, so that a rollback has something to put back.

use super::{Side, Unit, UnitEntry};
use crate::base::tree::{self, Tree};
use crate::merge::staging::Stager;
use anyhow::{Result, ensure};
use rustix::fs::{self, RenameFlags};
use std::io;

impl Unit<'_> {
    /// Whether the old side has left its path, and some of it is not under the aside name either.
    pub fn lacks_displaced(&self, project: &mut Tree) -> io::Result<bool> {
        project.refresh();
        let path = self.path();
        if !self.has(Side::Old) || tree::found(project.locate(path))?.is_none() {
            return Ok(false);
        }
        let has_left = match project.stat(path)? {
            None => true,
            // Of a new folder, any part may be left.
            Some(stat) if self.top().is_folder() => tree::kind(&stat).is_dir(),
            Some(_) => self.is_new_at(project, path)?,
        };
        if !has_left {
            return Ok(false);
        }
        for entry in self.entries(self.aside(), Side::Old) {
            if project.stat(&entry.location)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each entry is made under the staged name and moved once it is whole, so that this too may be cut off.
    pub fn restore_displaced(&self, project: &mut Tree, stager: &Stager) -> Result<()> {
        self.remove_staged(project)?;
        let mut made_folders = Vec::new();
        for entry in self.entries(self.aside(), Side::Old) {
            if project.stat(&entry.location)?.is_some() {
                continue;
            }
            let staged = UnitEntry {
                location: self.staged(),
                ..entry
            };
            if let Some(file) = stager.write(project, &staged)? {
                fs::fsync(file)?;
                let is_intact = entry.node.stands_at(project, &staged.location)?;
                ensure!(is_intact, "its copy of {} is damaged", entry.change.path);
            }
            let (from, staged_name) = project.locate(&staged.location)?;
            let (to, name) = project.locate(&entry.location)?;
            fs::renameat_with(from, staged_name, &to, name, RenameFlags::NOREPLACE)?;
            if entry.node.is_folder() {
                made_folders.push(entry);
            }
        }
        for folder in made_folders.iter().rev() {
            fs::fsync(stager.set_folder_mode(project, folder)?)?;
        }
        Ok(())
    }
}
