//! Writes the new contents beside where they are to go, under the units' staged names.

use super::folder_modes::OWNER_ACCESS;
use super::unit::{Side, Unit, UnitEntry};
use super::{Direction, owner};
use crate::base::durable::Durable;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{file, parallel};
use crate::model::{Blobs, Node, Owner, Owners};
use anyhow::{Context, Result};
use rustix::fs::{self, Mode, OFlags};
use std::io;
use std::mem::discriminant;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Nobody else can open a staged file until it has its own owner and mode.
const PRIVATE_FILE_MODE: u32 = 0o600;

pub struct Stager<'a> {
    blobs: &'a Blobs,
    direction: &'a Direction<'a>,
    /// The owners of the entries that this merge replaces.
    replaced: &'a Owners,
    /// The user who runs escrow, who owns every entry that a list of owners leaves out.
    user: Owner,
}

impl<'a> Stager<'a> {
    pub fn new(blobs: &'a Blobs, direction: &'a Direction<'a>, replaced: &'a Owners) -> Self {
        Self {
            blobs,
            direction,
            replaced,
            user: Owner::default(),
        }
    }

    /// Returns once the new side of every unit is whole and on disk.
    pub fn stage_and_sync(
        &self,
        units: &[Unit],
        change_count: usize,
        project: &mut Tree,
    ) -> Result<()> {
        let mut durable = Durable::for_entries(change_count);
        let (folders, files_and_links): (Vec<_>, Vec<_>) = units
            .iter()
            .flat_map(|unit| unit.entries(unit.staged(), Side::New))
            .partition(|entry| entry.node.is_folder());

        // The folders come first and in order, so that the rest can be written on all cores.
        for folder in &folders {
            self.write(project, folder)?;
        }
        self.write_all(project, &files_and_links, &mut durable)?;
        // A folder gets its mode last, from the inside out, since that mode may forbid writing to it.
        for folder in folders.iter().rev() {
            durable.add(self.set_folder_mode(project, folder)?)?;
        }
        for parent in parents_to_sync(units, &durable) {
            durable.add(project.folder(&parent)?)?;
        }
        Ok(durable.sync()?)
    }

    fn write_all(
        &self,
        project: &Tree,
        entries: &[UnitEntry],
        durable: &mut Durable,
    ) -> Result<()> {
        // A large merge closes each file at once, or it would run out of descriptors.
        let keeps_files_open = durable.wants_files();
        let open_files = parallel::try_map(
            entries,
            || project.clone(),
            |project, entry| {
                let file = self.write(project, entry)?;
                anyhow::Ok(file.filter(|_| keeps_files_open))
            },
        )?;
        for file in open_files.into_iter().flatten() {
            durable.add(file)?;
        }
        Ok(())
    }

    /// Makes one entry, and returns it if it is a file.
    pub fn write(&self, project: &mut Tree, entry: &UnitEntry) -> Result<Option<OwnedFd>> {
        self.create_with_metadata(project, entry)
            .with_context(|| format!("cannot write {}", entry.change.path))
    }

    fn create_with_metadata(
        &self,
        project: &mut Tree,
        entry: &UnitEntry,
    ) -> io::Result<Option<OwnedFd>> {
        let (parent, name) = project.locate(&entry.location)?;
        let created = self.create(parent.as_fd(), name, entry.node)?;
        // The owner comes before the mode, because `chown` clears the set-id bits and an ACL rewrites the others.
        if let Some(owner) = self.former_owner(entry) {
            owner::give(owner, created.as_fd(), entry.node.mode().unwrap_or(0))?;
        } else if self.user.uid == owner::ROOT_UID {
            owner::inherit(parent.as_fd(), created.as_fd())?;
        }

        let Node::File { mode, contents, .. } = entry.node else {
            return Ok(None);
        };
        fs::fchmod(&created, tree::mode(*mode))?;
        let old_stat = match entry.change.before {
            Some(_) => project.stat(&entry.change.path)?,
            None => None,
        };
        let times = file::fresh_times(contents.size, old_stat.as_ref());
        fs::futimens(&created, &times)?;
        Ok(Some(created))
    }

    fn create(&self, parent: BorrowedFd<'_>, name: &[u8], node: &Node) -> io::Result<OwnedFd> {
        match node {
            Node::Folder { .. } => {
                fs::mkdirat(parent, name, tree::mode(OWNER_ACCESS))?;
                tree::folder_at(parent, name)
            }
            Node::Link { target } => {
                fs::symlinkat(&**target, parent, name)?;
                let link_itself = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                Ok(fs::openat(parent, name, link_itself, Mode::empty())?)
            }
            Node::File { blob, .. } => {
                let copy = tree::create_at(parent, name, PRIVATE_FILE_MODE)?;
                file::copy(&self.blobs.file(*blob)?, &copy)?;
                Ok(copy.into())
            }
        }
    }

    /// The owner that an entry takes over. `None` if it is new, or replaces an entry of another kind.
    fn former_owner(&self, entry: &UnitEntry) -> Option<&Owner> {
        let owners = match (self.direction, &entry.change.before) {
            (Direction::Undo(owners), _) => owners,
            (Direction::Apply, Some(old)) if discriminant(old) == discriminant(entry.node) => {
                self.replaced
            }
            (Direction::Apply, _) => return None,
        };
        Some(owners.get(&entry.change.path).unwrap_or(&self.user))
    }

    /// Returns the open folder.
    pub fn set_folder_mode(&self, project: &Tree, entry: &UnitEntry) -> io::Result<OwnedFd> {
        let folder = project.folder(&entry.location)?;
        let mut mode = entry.node.mode().unwrap_or(0);
        if let Direction::Apply = self.direction {
            // A new folder keeps the set-group-id bit that it inherited, as it would after a plain `mkdir`.
            mode |= fs::fstat(&folder)?.st_mode & libc::S_ISGID;
        }
        fs::fchmod(&folder, tree::mode(mode))?;
        Ok(folder)
    }
}

/// A link cannot be synced by itself, only through its folder. A large merge adds no files to `durable`, so there the
/// folders tell it which filesystems to sync.
fn parents_to_sync(units: &[Unit], durable: &Durable) -> Vec<RelPath> {
    let mut parents: Vec<_> = units
        .iter()
        .filter(|unit| unit.is_link() || !durable.wants_files())
        .map(|unit| unit.path().parent())
        .collect();
    parents.dedup();
    parents
}
