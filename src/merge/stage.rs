//! Writes the new contents beside where they are to go, under the units' staging names.

use super::Direction;
use super::unit::{Side, Unit};
use crate::base::durable::Durable;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{file, parallel};
use crate::model::{Blobs, Change, Node};
use crate::model::{Owner, Owners};
use anyhow::{Context, Result};
use rustix::fs::{self, OFlags};
use std::io;
use std::mem::discriminant;
use std::os::fd::{AsFd, OwnedFd};

struct Stager<'a> {
    blobs: &'a Blobs,
    direction: &'a Direction<'a>,
    owners: &'a Owners,
    plain: Owner,
}

pub fn stage(
    units: &[Unit],
    project: &mut Tree,
    blobs: &Blobs,
    direction: &Direction,
    owners: &Owners,
    durable: &mut Durable,
) -> Result<()> {
    let stager = Stager {
        blobs,
        direction,
        owners,
        plain: Owner::default(),
    };
    let entries = units
        .iter()
        .flat_map(|unit| unit.entries(unit.staged(), Side::New));
    let (folders, rest): (Vec<_>, Vec<_>) = entries.partition(|(_, _, node)| node.is_folder());
    let write = |project: &mut Tree, (at, change, node): &(RelPath, &Change, &Node)| {
        stager
            .write(project, at, change, node)
            .with_context(|| format!("cannot write {}", change.path))
    };
    folders
        .iter()
        .try_for_each(|entry| write(project, entry).map(drop))?;
    let keep = durable.wants_files();
    let files = parallel::try_map(
        &rest,
        || project.clone(),
        |project, entry| write(project, entry).map(|file| file.filter(|_| keep)),
    )?;
    files
        .into_iter()
        .flatten()
        .try_for_each(|file| durable.add(file))?;

    // A folder gets its mode last, since that may forbid writing to it.
    for (at, _, node) in folders.iter().rev() {
        let folder = project.folder(at)?;
        let inherited = if matches!(direction, Direction::Apply) {
            fs::fstat(&folder)?.st_mode & libc::S_ISGID
        } else {
            0
        };
        fs::fchmod(&folder, tree::mode(node.mode().unwrap_or(0) | inherited))?;
        durable.add(folder)?;
    }
    // That covers the links too, which cannot be synced by themselves.
    let mut parents: Vec<_> = units
        .iter()
        .filter(|unit| !keep || unit.is_link())
        .map(|unit| unit.path().parent())
        .collect();
    parents.dedup();
    Ok(parents
        .iter()
        .try_for_each(|parent| durable.add(project.folder(parent)?))?)
}

impl Stager<'_> {
    /// Makes one entry, and returns it if it is a file.
    fn write(
        &self,
        project: &mut Tree,
        at: &RelPath,
        change: &Change,
        node: &Node,
    ) -> io::Result<Option<OwnedFd>> {
        let owner = match self.direction {
            Direction::Undo(owners) => Some(owners),
            Direction::Apply => change
                .before
                .as_ref()
                .filter(|old| discriminant(*old) == discriminant(node))
                .map(|_| &self.owners),
        };
        let owner = owner.map(|owners| owners.get(&change.path).unwrap_or(&self.plain));
        let (folder, name) = project.locate(at)?;
        let entry: OwnedFd = match node {
            Node::Folder { .. } => fs::mkdirat(&folder, name, tree::mode(0o700))
                .map_err(Into::into)
                .and_then(|()| tree::folder_at(&folder, name))?,
            Node::Link { target } => {
                fs::symlinkat(&**target, &folder, name)?;
                fs::openat(
                    &folder,
                    name,
                    OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    tree::mode(0),
                )?
            }
            Node::File { blob, .. } => {
                let copy = tree::create_at(&folder, name, 0o600)?;
                file::copy(&self.blobs.file(*blob)?, &copy)?;
                copy.into()
            }
        };
        match owner {
            Some(owner) => owner.give(entry.as_fd(), node.mode().unwrap_or(0))?,
            None if self.plain.uid == 0 => Owner::heir_of(folder.as_fd(), entry.as_fd())?,
            None => {}
        }
        let Node::File { mode, contents, .. } = node else {
            return Ok(None);
        };
        fs::fchmod(&entry, tree::mode(*mode))?;
        let old = if change.before.is_some() {
            project.stat(&change.path)?
        } else {
            None
        };
        fs::futimens(&entry, &file::fresh_times(contents.size, old.as_ref()))?;
        Ok(Some(entry))
    }
}
