//! Lists what an upper layer may have changed, with its whiteouts and opaque folders expanded into deletions.

use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::layers::{is_opaque, is_whiteout};
use crate::model::{ChangeBudget, Violation, ViolationReason};
use crate::survey::{Scratch, Zones};
use rustix::fs::FileType;
use std::collections::HashSet;
use std::io;

/// A path that may have changed.
pub struct LayerEntry {
    pub path: RelPath,
    pub kind: EntryKind,
}

/// What the layer has at a path.
#[derive(Clone, Copy)]
pub enum EntryKind {
    Deletion,
    File,
    Link,
    Folder { mode: u32 },
}

#[derive(Default)]
pub struct Scan {
    pub entries: Vec<LayerEntry>,
    pub violations: Vec<Violation>,
    /// Scratch that was written to or removed. It stays as it is in the project.
    pub scratch: Vec<RelPath>,
    /// The part of that which is in scope and may be somebody's work.
    pub ignored_in_scope: Vec<RelPath>,
    /// The folders of nested repositories that were removed.
    pub moved_repositories: Vec<RelPath>,
}

pub fn scan(
    zones: &Zones,
    upper: &Tree,
    top_mode: u32,
    project: &Tree,
    budget: &ChangeBudget,
) -> io::Result<Scan> {
    let mut scanner = Scanner {
        zones,
        upper: upper.clone(),
        project: project.clone(),
        budget,
        remade: HashSet::new(),
        scan: Scan::default(),
    };
    scanner.add(RelPath::ROOT, EntryKind::Folder { mode: top_mode })?;
    walk::entries(upper, &RelPath::ROOT, Locked::Unlock, |entry| {
        scanner.visit(entry)
    })?;
    Ok(scanner.scan)
}

struct Scanner<'a> {
    zones: &'a Zones<'a>,
    upper: Tree,
    project: Tree,
    budget: &'a ChangeBudget,
    /// Folders that were removed and made again. Only the top of such a tree has the overlay's mark.
    remade: HashSet<RelPath>,
    scan: Scan,
}

impl Scanner<'_> {
    fn add(&mut self, path: RelPath, kind: EntryKind) -> io::Result<()> {
        self.budget.add_entry(&path)?;
        self.scan.entries.push(LayerEntry { path, kind });
        Ok(())
    }

    fn visit(&mut self, entry: &walk::Entry<'_>) -> io::Result<Step> {
        let path = &entry.path;
        let kind = layer_kind(entry)?;
        let in_project = self.project.kind(path);
        let was_folder = in_project.is_some_and(FileType::is_dir);
        let is_folder = if matches!(kind, Some(EntryKind::Deletion)) {
            was_folder
        } else {
            entry.kind.is_dir()
        };
        if let Some(scratch) = self.scratch_at(path, is_folder, in_project.is_some()) {
            self.leave_alone(path.clone(), scratch);
            return Ok(Step::Skip);
        }
        let Some(kind) = kind else {
            self.budget.add_entry(path)?;
            self.scan
                .violations
                .push(Violation::new(path.clone(), ViolationReason::SpecialFile));
            return Ok(Step::Skip);
        };
        if was_folder && !entry.kind.is_dir() {
            self.delete_contents(path, false)?;
        } else if was_folder
            && (self.remade.contains(&path.parent()) || is_opaque(self.upper.folder(path)?))
        {
            self.remade.insert(path.clone());
            self.delete_contents(path, true)?;
        }
        self.add(path.clone(), kind)?;
        Ok(Step::Enter)
    }

    fn scratch_at(
        &mut self,
        path: &RelPath,
        is_folder: bool,
        is_in_project: bool,
    ) -> Option<Scratch> {
        let mut scratch = self.zones.scratch_at(path, is_folder);
        if scratch.is_none() && is_folder && !is_in_project {
            let exists = |path: &RelPath| {
                self.upper.kind(path).is_some() || self.project.kind(path).is_some()
            };
            scratch = self.zones.new_scratch(path, exists);
        }
        // Creating a protected path is a violation, even where git would ignore it.
        let creates_protected =
            scratch == Some(Scratch::Named) && !is_in_project && self.zones.is_protected(path);
        scratch.filter(|_| !creates_protected)
    }

    fn leave_alone(&mut self, path: RelPath, scratch: Scratch) {
        if scratch == Scratch::Named && self.zones.in_scope(&path) {
            self.scan.ignored_in_scope.push(path.clone());
        }
        self.scan.scratch.push(path);
    }

    /// Adds the deletion of what the project has below `top`.
    ///
    /// If `top` was remade it stays, and so do those of its entries that the layer has again.
    fn delete_contents(&mut self, top: &RelPath, is_remade: bool) -> io::Result<()> {
        if !self.check_readable(top) {
            return Ok(());
        }
        let project = self.project.clone();
        walk::entries(&project, top, Locked::Skip, |entry| {
            let folder_stays = is_remade && entry.path.split().0 == top.bytes();
            if folder_stays && self.upper.kind(&entry.path).is_some() {
                return Ok(Step::Skip);
            }
            self.delete(entry, folder_stays)
        })
    }

    fn delete(&mut self, entry: &walk::Entry<'_>, folder_stays: bool) -> io::Result<Step> {
        let path = entry.path.clone();
        let is_folder = entry.kind.is_dir();
        match self.zones.scratch_at(&path, is_folder) {
            // The merge removes a cache folder along with the folder that holds it.
            Some(Scratch::Cache)
                if !folder_stays && is_folder && self.zones.is_cache_name(path.name()) =>
            {
                return Ok(Step::Skip);
            }
            // Any other cache is deleted like a file. All other scratch stays, and so does the folder above it.
            Some(Scratch::Cache) if !folder_stays => {}
            Some(scratch) => {
                if scratch == Scratch::Git && !folder_stays {
                    self.scan.moved_repositories.push(path.parent());
                }
                self.leave_alone(path, scratch);
                return Ok(Step::Skip);
            }
            None => {}
        }
        let can_enter = is_folder && self.check_readable(&path);
        self.add(path, EntryKind::Deletion)?;
        Ok(if can_enter { Step::Enter } else { Step::Skip })
    }

    /// Records a violation for a folder of the project that cannot be listed.
    fn check_readable(&mut self, folder: &RelPath) -> bool {
        let is_closed = self
            .project
            .folder(folder)
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        if is_closed {
            self.scan.violations.push(Violation::new(
                folder.clone(),
                ViolationReason::UnreadableFolder,
            ));
        }
        !is_closed
    }
}

/// `None` for a FIFO, a socket or a device.
fn layer_kind(entry: &walk::Entry<'_>) -> io::Result<Option<EntryKind>> {
    Ok(match entry.kind {
        FileType::RegularFile => Some(EntryKind::File),
        FileType::Symlink => Some(EntryKind::Link),
        FileType::Directory => entry
            .mode_before_unlock
            .map(|mode| EntryKind::Folder { mode }),
        _ => tree::stat_at(entry.parent, entry.path.name())?
            .filter(is_whiteout)
            .map(|_| EntryKind::Deletion),
    })
}
