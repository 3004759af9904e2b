//! Takes back as much of a unit's swap as was done.
//!
//! The user may have worked in the project since the crash, so the path is touched only while it holds what the merge
//! put there. A rollback may itself be cut off. Each step therefore leaves a state from which it can start again.

use super::{CHANGED_MEANWHILE, Side, Unit, rename, unlink};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use rustix::fs::RenameFlags;
use rustix::io::Errno;
use std::io;

impl Unit<'_> {
    pub fn roll_back(&self, project: &mut Tree) -> io::Result<()> {
        project.refresh();
        self.withdraw_new_side(project)?;
        if project.stat(&self.aside())?.is_some() {
            self.vacate_aside(project)?;
        }
        self.remove_staged(project)
    }

    /// Takes the new side away from the path, if it got there.
    fn withdraw_new_side(&self, project: &mut Tree) -> io::Result<()> {
        let path = self.path();
        let staged = self.staged();
        let aside = self.aside();
        let has_aside = project.stat(&aside)?.is_some();
        // A whole swap leaves nothing staged, and leaves something aside exactly if there was an old entry.
        let looks_swapped = has_aside == self.has(Side::Old) && project.stat(&staged)?.is_none();

        if looks_swapped
            && self.top().is_folder()
            && !self.is_new_at(project, &aside)?
            && !self.is_new_at(project, path)?
        {
            self.remove_own_entries(project)?;
        }

        if self.is_exchange() {
            if has_aside && !self.is_new_at(project, &aside)? && self.is_new_at(project, path)? {
                rename(project, &aside, path, RenameFlags::EXCHANGE)?;
            }
        } else if looks_swapped && self.is_new_at(project, path)? {
            // The aside name is used if it is free, because what is there is compared once more before it is removed.
            let target = if has_aside { &staged } else { &aside };
            rename(project, path, target, RenameFlags::NOREPLACE)?;
        }
        Ok(())
    }

    /// Takes the merge's own entries out of a new folder that the user has since written to.
    fn remove_own_entries(&self, project: &mut Tree) -> io::Result<()> {
        for entry in self.entries(self.path().clone(), Side::New).rev() {
            if !entry.node.stands_at(project, &entry.location)? {
                continue;
            }
            let (parent, name) = project.locate(&entry.location)?;
            match unlink(parent, name, entry.node) {
                Ok(()) | Err(Errno::NOTEMPTY | Errno::ACCESS) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Decides what becomes of the entry that has the aside name.
    fn vacate_aside(&self, project: &mut Tree) -> io::Result<()> {
        let aside = self.aside();
        if self.is_new_at(project, &aside)? {
            return self.mark_aside_for_removal(project);
        }
        let is_back = self.move_old(project, &aside, self.path())?;
        if is_back {
            return Ok(());
        }
        // The user has put something at the path. The old contents can go, since the stored run has them too.
        if self.has(Side::Old) && self.is_at(project, &aside, Side::Old)? {
            return self.mark_aside_for_removal(project);
        }
        self.save_aside(project, CHANGED_MEANWHILE)
    }

    /// Gives what is aside the staged name. Left half removed under the aside name, it would pass for the user's work.
    fn mark_aside_for_removal(&self, project: &mut Tree) -> io::Result<()> {
        self.remove_staged(project)?;
        rename(
            project,
            &self.aside(),
            &self.staged(),
            RenameFlags::NOREPLACE,
        )?;
        Ok(())
    }

    pub(super) fn remove_staged(&self, project: &mut Tree) -> io::Result<()> {
        project.refresh();
        match tree::found(project.locate(&self.staged()))? {
            Some((parent, name)) => tree::remove(parent, name),
            None => Ok(()),
        }
    }

    pub(super) fn is_new_at(&self, project: &mut Tree, location: &RelPath) -> io::Result<bool> {
        // The folder that the tree keeps open may just have been renamed.
        project.refresh();
        Ok(self.has(Side::New) && self.is_at(project, location, Side::New)?)
    }
}
