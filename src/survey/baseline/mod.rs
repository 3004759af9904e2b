//! What the project held when the run started, and whether someone has changed a path since.
//!
//! It is the names in each folder, each folder's identity, and the moment. A file needs no record of its own: whatever
//! changes it, renames it into place or links it also moves its ctime, which no user can set back.

mod moment;
mod saved;

pub use moment::Moment;
pub use saved::SavedBaseline;

use crate::base::path::RelPath;
use crate::base::tree::{self, PERMISSION_BITS, Tree};
use rustix::fs::{FileType, Stat};
use std::collections::HashMap;
use std::io;

/// A folder as it was at the start.
pub struct Folder {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    device: u64,
    inode: u64,
    /// Sorted by name.
    entries: Vec<(Vec<u8>, FileType)>,
}

impl Folder {
    pub(super) fn new(stat: &Stat, entries: Vec<(Vec<u8>, FileType)>) -> Self {
        Self {
            mode: stat.st_mode & PERMISSION_BITS,
            uid: stat.st_uid,
            gid: stat.st_gid,
            device: stat.st_dev,
            inode: stat.st_ino,
            entries,
        }
    }

    /// Each name, and whether it was a folder.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&[u8], bool)> {
        self.entries
            .iter()
            .map(|(name, kind)| (name.as_slice(), kind.is_dir()))
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&[u8], FileType)> {
        self.entries
            .iter()
            .map(|(name, kind)| (name.as_slice(), *kind))
    }

    /// Whether it held an entry of this name.
    pub fn has(&self, name: &[u8]) -> bool {
        self.entries
            .binary_search_by(|(entry, _)| entry.as_slice().cmp(name))
            .is_ok()
    }

    /// Whether `stat` is of this very folder, and not of another in its place.
    pub fn is(&self, stat: &Stat) -> bool {
        self.device == stat.st_dev && self.inode == stat.st_ino
    }
}

/// The project as it was at the start.
pub struct Baseline {
    pub start: Moment,
    /// Every folder but the dependency folders and caches.
    pub folders: HashMap<RelPath, Folder>,
}

impl Baseline {
    /// Whether `path` was an entry of a surveyed folder.
    pub fn has(&self, path: &RelPath) -> bool {
        let folder = self.folders.get(&path.parent());
        folder.is_some_and(|folder| folder.has(path.name()))
    }

    /// Whether it is known that nothing stood at `path`.
    pub fn lacked(&self, path: &RelPath) -> bool {
        let first_new = path.descent().find(|step| !self.has(step));
        first_new.is_some_and(|new| self.folders.contains_key(&new.parent()))
    }

    /// Whether someone changed `path` since the start. `now` is what is there now.
    pub fn touched(
        &self,
        project: &mut Tree,
        path: &RelPath,
        now: Option<&Stat>,
    ) -> io::Result<bool> {
        if let Some(folder) = self.folders.get(path) {
            let is_same = now
                .is_some_and(|now| folder.is(now) && folder.mode == now.st_mode & PERMISSION_BITS);
            return Ok(!is_same);
        }
        let parent = path.parent();
        let Some((above, folder)) = self.nearest_surveyed(&parent) else {
            return Ok(true);
        };
        // This is `path` itself, or the folder around it that the survey skipped.
        let way_down = path.strip(&above).unwrap_or_default();
        let child = above.join(way_down.components().next().unwrap_or_default());

        // Swapping a folder for another leaves the ctimes in both alone, so the folder's identity is checked too.
        let Some((holder, name)) = tree::found(project.locate(&child))? else {
            return Ok(true);
        };
        if !folder.is(&rustix::fs::fstat(holder)?) {
            return Ok(true);
        }
        if !folder.has(name) {
            return Ok(now.is_some());
        }
        match now {
            Some(now) => Ok(self.start.saw_change(now)),
            // It was deleted, unless it lies in a skipped folder, where it may never have been.
            None => Ok(above == parent),
        }
    }

    /// Whether the surveyed folder at `path` was removed, even if another now stands there under the same inode number.
    pub fn was_replaced(&self, project: &Tree, path: &RelPath) -> io::Result<bool> {
        let Some(folder) = self.folders.get(path) else {
            return Ok(false);
        };
        let Some(now) = tree::found(project.folder(path))? else {
            return Ok(true);
        };
        Ok(!folder.is(&rustix::fs::fstat(&now)?) || self.start.saw_birth(&now)?)
    }

    /// The deepest surveyed folder at or above `path`.
    pub fn nearest_surveyed(&self, path: &RelPath) -> Option<(RelPath, &Folder)> {
        let surveyed = |path: RelPath| self.folders.get(&path).map(|folder| (path, folder));
        surveyed(path.clone()).or_else(|| {
            // Searching from the root ends early, however deep a new tree below it is.
            let from_root = std::iter::once(RelPath::ROOT).chain(path.descent());
            from_root.map_while(surveyed).last()
        })
    }
}
