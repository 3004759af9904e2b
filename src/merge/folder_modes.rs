//! The modes of the folders that stay in place during a merge.
//!
//! A mode changes either because the run changed it, or for a moment, so that the merge can write in a read-only
//! folder. Both are in the journal, so that neither outlasts a merge that is rolled back.

use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::model::{ChangeSet, Node};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The owner may list, write and enter.
pub const OWNER_ACCESS: u32 = 0o700;
const PERMISSION_BITS: u32 = 0o777;
/// Set-user-id, set-group-id and sticky.
const SPECIAL_BITS: u32 = 0o7000;
const ALL_BITS: u32 = SPECIAL_BITS | PERMISSION_BITS;

pub fn has_owner_access(mode: u32) -> bool {
    mode & OWNER_ACCESS == OWNER_ACCESS
}

/// For each folder, its mode before the merge and after it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FolderModes(pub BTreeMap<RelPath, (u32, u32)>);

impl FolderModes {
    /// `parents` are the folders in which the merge makes and renames entries.
    pub fn read(
        project: &mut Tree,
        parents: BTreeSet<RelPath>,
        changes: &ChangeSet,
    ) -> io::Result<Self> {
        let mut modes = BTreeMap::new();
        let user = geteuid().as_raw();
        for parent in parents {
            if let Some(stat) = project.stat(&parent)?
                && tree::kind(&stat).is_dir()
                && stat.st_uid == user
                && !has_owner_access(stat.st_mode)
            {
                let mode = stat.st_mode & ALL_BITS;
                modes.insert(parent, (mode, mode));
            }
        }
        for change in changes.iter() {
            if change.was_folder()
                && let Some(stat) = project.stat(&change.path)?
                && let Some(Node::Folder { mode }) = &change.after
            {
                let old = stat.st_mode & ALL_BITS;
                // A run has no say over the special bits.
                let new = (old & SPECIAL_BITS) | (mode & PERMISSION_BITS);
                modes.insert(change.path.clone(), (old, new));
            }
        }
        Ok(Self(modes))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn folders(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    /// Gives the folders their new modes, with full access for the owner on top.
    pub fn make_writable(&self, project: &Tree) -> io::Result<()> {
        self.set(project, |_, new| new | OWNER_ACCESS)
    }

    pub fn set_new(&self, project: &Tree) -> io::Result<()> {
        self.set(project, |_, new| new)
    }

    pub fn restore_old(&self, project: &Tree) -> io::Result<()> {
        self.set(project, |old, _| old)
    }

    /// Sets each folder's mode, unless the user has given it one of their own since the merge began.
    fn set(&self, project: &Tree, choose: impl Fn(u32, u32) -> u32) -> io::Result<()> {
        for (path, &(old, new)) in &self.0 {
            let Some(folder) = tree::found(project.folder(path))? else {
                continue;
            };
            let current = rustix::fs::fstat(&folder)?.st_mode;
            let is_current = |mode: u32| mode & PERMISSION_BITS == current & PERMISSION_BITS;
            let is_expected = [old, new, new | OWNER_ACCESS].into_iter().any(is_current);
            let wanted = choose(old, new);
            if is_expected && !is_current(wanted) {
                rustix::fs::fchmod(folder, tree::mode(wanted))?;
            }
        }
        Ok(())
    }
}
