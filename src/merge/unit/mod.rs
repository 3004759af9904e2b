//! A unit is what one swap puts in place or takes away: a file, a link, or a folder with all that is below it.
//!
//! A unit uses two temporary names beside its path:
//!
//! - What has the *staged* name is always escrow's own, perhaps half written, and may be removed unseen.
//! - What has the *aside* name is either the whole new entry, about to be exchanged, or what was displaced. It may
//!   hold the user's work, so a rollback compares it before it removes it.
//!
//! No progress is recorded. After a crash, what is found under the three names tells how far the swap got.

mod clear_away;
mod compare;
mod restore;
mod roll_back;
mod swap;

use super::is_folder_mode_change;
use crate::base::names::{self, NamePattern};
use crate::base::path::RelPath;
use crate::base::progress::note;
use crate::base::tree::{self, Tree};
use crate::model::{Change, Node};
use rustix::fs::{self, AtFlags, FileType, RenameFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::AsFd;

const CHANGED_MEANWHILE: &str = "was changed in the middle of a merge";

/// The state before a change, or after it.
#[derive(Clone, Copy)]
pub enum Side {
    Old,
    New,
}

impl Side {
    fn of(self, change: &Change) -> Option<&Node> {
        match self {
            Self::Old => change.before.as_ref(),
            Self::New => change.after.as_ref(),
        }
    }
}

pub struct Unit<'a> {
    /// The change at the unit's path, then those below it.
    changes: &'a [Change],
    merge_id: &'a str,
    /// Its place among the merge's units, which keeps their temporary names apart.
    number: usize,
    caches: &'a [NamePattern],
}

/// One file, link or folder on one side of a unit.
pub struct UnitEntry<'a> {
    /// Where it is to be found. That is `change.path`, unless the unit is under one of its temporary names.
    pub location: RelPath,
    pub change: &'a Change,
    pub node: &'a Node,
}

impl<'a> Unit<'a> {
    /// Divides sorted changes into units. The same changes always give the same units, which recovery relies on.
    pub fn group(changes: &'a [Change], merge_id: &'a str, caches: &'a [NamePattern]) -> Vec<Self> {
        let mut units = Vec::new();
        let mut rest = changes;
        while let Some((top, following)) = rest.split_first() {
            if is_folder_mode_change(top) {
                rest = following;
                continue;
            }
            let below = following
                .iter()
                .take_while(|change| change.path.is_below(&top.path))
                .count();
            units.push(Self {
                changes: &rest[..=below],
                merge_id,
                number: units.len(),
                caches,
            });
            rest = &following[below..];
        }
        units
    }

    fn top(&self) -> &Change {
        &self.changes[0]
    }

    pub fn path(&self) -> &RelPath {
        &self.top().path
    }

    pub fn is_link(&self) -> bool {
        matches!(self.top().after, Some(Node::Link { .. }))
    }

    /// An addition has no old side, and a deletion has no new one.
    fn has(&self, side: Side) -> bool {
        side.of(self.top()).is_some()
    }

    /// A file or a link is replaced by an exchange, so that its path is never empty. A folder moves aside first.
    fn is_exchange(&self) -> bool {
        self.has(Side::Old) && self.has(Side::New) && !self.top().was_folder()
    }

    pub fn staged(&self) -> RelPath {
        self.temporary_path("new")
    }

    fn aside(&self) -> RelPath {
        self.temporary_path("swap")
    }

    pub fn has_temporary_entry(&self, project: &mut Tree) -> bool {
        project.kind(&self.staged()).is_some() || project.kind(&self.aside()).is_some()
    }

    fn temporary_path(&self, ending: &str) -> RelPath {
        let name = format!(".escrow-{}-{}.{ending}", self.merge_id, self.number);
        self.path().parent().join(name.as_bytes())
    }

    /// The entries of one side when its top is at `location`. A folder comes before what it holds.
    pub fn entries(
        &self,
        location: RelPath,
        side: Side,
    ) -> impl DoubleEndedIterator<Item = UnitEntry<'a>> {
        self.changes.iter().filter_map(move |change| {
            let below_top = change.path.strip(self.path())?;
            Some(UnitEntry {
                location: location.join(below_top.bytes()),
                change,
                node: side.of(change)?,
            })
        })
    }

    fn remove_caches_in(&self, project: &Tree, path: &RelPath) -> io::Result<()> {
        let folder = project.folder(path)?;
        for (name, kind) in tree::names(&folder)? {
            if is_cache(self.caches, &name, kind) {
                tree::remove(&folder, &name)?;
            }
        }
        Ok(())
    }

    /// Keeps what is aside under a name that the user will see, and tells them `why`.
    fn save_aside(&self, project: &mut Tree, why: &str) -> io::Result<()> {
        // This leaves room for the ending within the 255 bytes that a name may have.
        const MAX_STEM_BYTES: usize = 200;
        let path = self.path();
        let mut name = path.name().to_vec();
        name.truncate(MAX_STEM_BYTES);
        name.extend(format!(".saved-{}-{}", self.merge_id, self.number).bytes());
        let saved = path.parent().join(&name);
        rename(project, &self.aside(), &saved, RenameFlags::NOREPLACE)?;
        note(&format!(
            "note: {path} {why}; that version is kept as {saved}"
        ));
        Ok(())
    }
}

pub fn is_cache(caches: &[NamePattern], name: &[u8], kind: FileType) -> bool {
    kind.is_dir() && names::any_matches(caches, name)
}

/// Renames within one folder. Returns `false` if the source is missing or the target is taken.
fn rename(
    project: &mut Tree,
    from: &RelPath,
    to: &RelPath,
    flags: RenameFlags,
) -> io::Result<bool> {
    let Some((folder, name)) = tree::found(project.locate(from))? else {
        return Ok(false);
    };
    match fs::renameat_with(&folder, name, &folder, to.name(), flags) {
        Ok(()) => Ok(true),
        Err(Errno::EXIST | Errno::NOENT) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Removes one entry. A folder goes only if it is empty, so that nothing unknown goes with it.
fn unlink(parent: impl AsFd, name: &[u8], node: &Node) -> Result<(), Errno> {
    let flags = if node.is_folder() {
        AtFlags::REMOVEDIR
    } else {
        AtFlags::empty()
    };
    fs::unlinkat(parent, name, flags)
}
