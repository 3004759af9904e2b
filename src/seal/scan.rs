//! Lists what an upper layer may have changed, with its whiteouts and opaque folders expanded into deletions.

use super::excess;
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::layers::{is_opaque, is_whiteout};
use crate::model::{ChangeBudget, ChangeLimit, Discard, DiscardReason, Violation, ViolationReason};
use crate::survey::{Scratch, Zones};
use rustix::fs::FileType;
use std::collections::HashSet;
use std::io;

/// Each one costs another scan. Past this many, the whole layer is refused.
const MAX_REFUSED_FOLDERS: usize = 8;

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
    /// The part of that which is in scope, and is no known cache.
    pub to_name: Vec<Discard>,
    /// The folders of nested repositories that were removed.
    pub moved_repositories: Vec<RelPath>,
}

/// A folder that takes the changes past a limit is refused, and the scan starts again without it.
pub fn scan(
    zones: &Zones,
    upper: &Tree,
    top_mode: u32,
    project: &Tree,
    patience: &Patience,
) -> io::Result<Scan> {
    let mut refused: Vec<Violation> = Vec::new();
    loop {
        let mut scanner = Scanner {
            zones,
            upper: upper.clone(),
            project: project.clone(),
            patience,
            budget: ChangeBudget::default(),
            refused: refused.iter().map(|found| found.path.clone()).collect(),
            remade: HashSet::new(),
            scan: Scan::default(),
        };
        let Err(error) = scanner.scan_all(top_mode) else {
            scanner.scan.violations.extend(refused);
            return Ok(scanner.scan);
        };
        let limit = ChangeLimit::in_error(&error).ok_or(error)?;
        let reason = ViolationReason::PastLimit(limit);
        if refused.len() == MAX_REFUSED_FOLDERS {
            return Ok(Scan {
                violations: vec![Violation::new(RelPath::ROOT, reason)],
                ..Scan::default()
            });
        }
        let folder = excess::folder_to_blame(limit, &scanner.scan, &mut scanner.project);
        refused.push(Violation::new(folder, reason));
    }
}

struct Scanner<'a> {
    zones: &'a Zones<'a>,
    upper: Tree,
    project: Tree,
    patience: &'a Patience,
    budget: ChangeBudget,
    /// In these folders, only edits to the project's own files are taken.
    refused: Vec<RelPath>,
    /// Folders that were removed and made again. Only the top of such a tree has the overlay's mark.
    remade: HashSet<RelPath>,
    scan: Scan,
}

impl Scanner<'_> {
    fn scan_all(&mut self, top_mode: u32) -> io::Result<()> {
        self.add(RelPath::ROOT, EntryKind::Folder { mode: top_mode })?;
        let upper = self.upper.clone();
        walk::entries(&upper, &RelPath::ROOT, Locked::UnlockToRead, |entry| {
            self.visit(entry)
        })
    }

    fn add(&mut self, path: RelPath, kind: EntryKind) -> io::Result<()> {
        self.patience.check()?;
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
        let is_refused = path.is_in_any(&self.refused);
        if is_refused && in_project != Some(entry.kind) {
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
            && !is_refused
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
        let mut scratch = self.zones.untracked_scratch_at(path, is_folder);
        if scratch.is_none() && is_folder && !is_in_project && !self.zones.is_tracked(path) {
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
        if self.zones.in_scope(&path)
            && let Some(reason) = self.reason_to_name(&path, scratch)
        {
            self.scan.to_name.push(Discard::new(path.clone(), reason));
        }
        self.scan.scratch.push(path);
    }

    /// `None` for a known cache, which is dropped without a word.
    fn reason_to_name(&mut self, path: &RelPath, scratch: Scratch) -> Option<DiscardReason> {
        match scratch {
            Scratch::Git if self.project.kind(path).is_some() => None,
            Scratch::Git => Some(DiscardReason::NewRepository),
            Scratch::Named => Some(DiscardReason::Ignored),
            _ if self.zones.is_well_known(path.name()) => None,
            Scratch::Dependency | Scratch::Build => Some(DiscardReason::InToolsFolder),
            Scratch::Cache if self.is_binary_file(path) => None,
            Scratch::Cache => Some(DiscardReason::GeneratedName),
        }
    }

    /// Goes by the layer's file, or by the project's where the layer has none.
    fn is_binary_file(&mut self, path: &RelPath) -> bool {
        // Git looks this far for a zero byte.
        const HEAD_BYTES: u64 = 8000;
        let tree = match self.upper.kind(path) {
            Some(FileType::RegularFile | FileType::Directory) => &mut self.upper,
            _ => &mut self.project,
        };
        tree.read(path, HEAD_BYTES)
            .is_ok_and(|head| head.contains(&0))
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
        if path.is_in_any(&self.refused) {
            return Ok(Step::Skip);
        }
        match self.zones.untracked_scratch_at(&path, is_folder) {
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
