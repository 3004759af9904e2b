//! Names the edits in scope that do not merge, and keeps them where the user can read them.

use super::is_same_file;
use crate::base::file::allocated_bytes;
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::layers::is_whiteout;
use crate::model::{ChangeBudget, Discard, DiscardReason};
use crate::survey::Zones;
use rustix::fs::{self, AtFlags};
use rustix::io::Errno;
use std::io;
use std::path::Path;

/// Past this many files in one discarded folder, the folder is named instead.
const MAX_NAMED: usize = 20;

/// Hard-links discarded files from the layer into a folder of the stored run.
pub struct Keeper<'a> {
    pub zones: &'a Zones<'a>,
    pub upper: Tree,
    pub project: Tree,
    pub into: &'a Path,
    pub patience: &'a Patience,
    pub budget: ChangeBudget,
    pub disk_left: u64,
}

/// What was edited at or below one discarded path.
#[derive(Default)]
struct Edits {
    paths: Vec<RelPath>,
    is_past_limit: bool,
}

impl Keeper<'_> {
    /// Returns what was really edited at or below each of `discards`.
    pub fn keep(&mut self, discards: Vec<Discard>) -> io::Result<Vec<Discard>> {
        let mut named = Vec::new();
        for Discard { path: top, reason } in discards {
            let edits = self.keep_tree(&top)?;
            if edits.is_past_limit {
                named.push(Discard::new(top, DiscardReason::TooLargeToKeep));
            } else if edits.paths.len() > MAX_NAMED {
                named.push(Discard::new(top, reason));
            } else {
                for path in edits.paths {
                    let is_deletion = self
                        .upper
                        .stat(&path)?
                        .is_none_or(|stat| is_whiteout(&stat));
                    let reason = if is_deletion {
                        DiscardReason::DeletionOfIgnored
                    } else {
                        reason.clone()
                    };
                    named.push(Discard::new(path, reason));
                }
            }
        }
        Ok(named)
    }

    fn keep_tree(&mut self, top: &RelPath) -> io::Result<Edits> {
        let mut edits = Edits::default();
        if !self.upper.kind(top).is_some_and(|kind| kind.is_dir()) {
            self.keep_if_edited(top, &mut edits)?;
            return Ok(edits);
        }
        let layer = self.upper.clone();
        walk::entries(&layer, top, Locked::UnlockToRead, |entry| {
            self.patience.check()?;
            let name = entry.path.name();
            if self.zones.is_cache_name(name) && self.zones.is_well_known(name) {
                return Ok(Step::Skip);
            }
            if self.budget.add_entry(&entry.path).is_err() {
                edits.is_past_limit = true;
                return Ok(Step::Stop);
            }
            if !entry.kind.is_dir() {
                self.keep_if_edited(&entry.path, &mut edits)?;
            }
            Ok(Step::Enter)
        })?;
        Ok(edits)
    }

    /// A deletion is an edit too, with nothing to keep.
    fn keep_if_edited(&mut self, path: &RelPath, edits: &mut Edits) -> io::Result<()> {
        let stat = self.upper.stat(path)?;
        let kind = stat.as_ref().map(tree::kind);
        let is_file = kind.is_some_and(|kind| kind.is_file());
        if is_file && is_same_file(path, &mut self.upper, &mut self.project) {
            return Ok(());
        }
        edits.paths.push(path.clone());
        if !is_file && !kind.is_some_and(|kind| kind.is_symlink()) {
            return Ok(());
        }
        let size = stat.as_ref().map_or(0, allocated_bytes);
        let Some(disk_left) = self.disk_left.checked_sub(size) else {
            edits.is_past_limit = true;
            return Ok(());
        };
        self.disk_left = disk_left;
        self.link_out(path)
    }

    fn link_out(&mut self, path: &RelPath) -> io::Result<()> {
        std::fs::create_dir_all(self.into)?;
        let kept = Tree::open(self.into)?;
        let parent = path.parent();
        let folder = match tree::found(kept.folder(&parent))? {
            Some(folder) => folder,
            None => make_folders(&kept, &parent)?,
        };
        let (from, name) = self.upper.locate(path)?;
        match fs::linkat(from, name, folder, name, AtFlags::empty()) {
            // An earlier seal of this layer was cut off.
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn make_folders(kept: &Tree, path: &RelPath) -> io::Result<std::os::fd::OwnedFd> {
    let mut folder = kept.folder(&RelPath::ROOT)?;
    for name in path.components() {
        match fs::mkdirat(&folder, name, tree::mode(0o700)) {
            Ok(()) | Err(Errno::EXIST) => folder = tree::folder_at(&folder, name)?,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(folder)
}
