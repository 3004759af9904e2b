//! Lists what an upper layer may have changed, with its whiteouts and opaque folders expanded into deletions.

use super::PathNote;
use crate::base::path::{self, RelPath};
use crate::base::tree::{self, Tree};
use crate::layers::{is_opaque, is_whiteout};
use crate::model::ChangeBudget;
use crate::survey::{Scratch, Survey};
use rustix::fs::{CWD, FileType};
use std::io;
use std::path::Path;

/// A path that may have changed.
pub struct Entry {
    pub path: RelPath,
    pub after: After,
}

#[derive(Clone, Copy)]
pub enum After {
    Nothing,
    File,
    Link,
    Folder { mode: u32 },
}

#[derive(Default)]
pub struct Scan {
    pub entries: Vec<Entry>,
    pub violations: Vec<PathNote>,
    /// Scratch that was written to or removed. It stays as it is in the project.
    pub scratch: Vec<RelPath>,
    /// The part of that which is in scope and may be somebody's work.
    pub named: Vec<RelPath>,
    /// The `.git` of each repository whose folder was removed.
    pub repositories: Vec<RelPath>,
}

struct Scanner<'a> {
    survey: &'a Survey<'a>,
    upper: Tree,
    project: Tree,
    budget: &'a ChangeBudget,
    scan: Scan,
}

pub fn scan(
    survey: &Survey,
    upper: &Path,
    project: Tree,
    budget: &ChangeBudget,
) -> io::Result<(Tree, Scan)> {
    let top = rustix::fs::lstat(upper)?;
    tree::unlock_at(CWD, path::bytes(upper), &top, 0o700)?;
    let mut scanner = Scanner {
        survey,
        upper: Tree::open(upper)?,
        project,
        budget,
        scan: Scan::default(),
    };
    scanner.add(RelPath::ROOT, After::Folder { mode: top.st_mode })?;
    // Only the top of a remade tree is marked, so the mark is handed down.
    let mut ahead = vec![(RelPath::ROOT, false)];
    while let Some((path, is_hidden)) = ahead.pop() {
        scanner.folder(&path, is_hidden, &mut ahead)?;
    }
    Ok((scanner.upper, scanner.scan))
}

impl Scanner<'_> {
    fn add(&mut self, path: RelPath, after: After) -> io::Result<()> {
        self.budget.add_entry(&path)?;
        self.scan.entries.push(Entry { path, after });
        Ok(())
    }

    fn folder(
        &mut self,
        parent: &RelPath,
        is_hidden: bool,
        ahead: &mut Vec<(RelPath, bool)>,
    ) -> io::Result<()> {
        let open = self.upper.folder(parent)?;
        let (names, is_hidden) = (tree::names(&open)?, is_hidden || is_opaque(&open));
        let is_new = !self.project.kind(parent).is_some_and(FileType::is_dir);
        for (name, kind) in &names {
            let path = parent.join(name);
            let real = if is_new {
                None
            } else {
                self.project.kind(&path)
            };
            let stat = if kind.is_file() || kind.is_symlink() {
                None
            } else {
                tree::stat_at(&open, name)?
            };
            let is_gone = stat.as_ref().is_some_and(is_whiteout);
            if let Some(stat) = stat.as_ref().filter(|_| kind.is_dir()) {
                tree::unlock_at(&open, name, stat, 0o700)?;
            }
            if let Some(scratch) = self.scratch(
                &path,
                if is_gone {
                    real.unwrap_or(*kind)
                } else {
                    *kind
                },
                real,
            ) {
                self.leave(path, scratch);
                continue;
            }
            let after = match (kind, stat) {
                _ if is_gone => After::Nothing,
                (FileType::RegularFile, _) => After::File,
                (FileType::Symlink, _) => After::Link,
                (FileType::Directory, Some(stat)) => After::Folder { mode: stat.st_mode },
                _ => {
                    self.budget.add_entry(&path)?;
                    self.scan
                        .violations
                        .push(PathNote::new(path, "it is a FIFO, a socket or a device"));
                    continue;
                }
            };
            if kind.is_dir() {
                ahead.push((path.clone(), is_hidden));
            } else if real.is_some_and(FileType::is_dir) {
                self.delete_below(&path, |_| false, true)?;
            }
            self.add(path, after)?;
        }
        if is_hidden && !is_new {
            self.delete_below(
                parent,
                |name| {
                    names
                        .binary_search_by(|(known, _)| known[..].cmp(name))
                        .is_ok()
                },
                false,
            )?;
        }
        Ok(())
    }

    fn scratch(
        &mut self,
        path: &RelPath,
        kind: FileType,
        real: Option<FileType>,
    ) -> Option<Scratch> {
        let Self {
            survey,
            upper,
            project,
            ..
        } = self;
        let zones = &survey.zones;
        let is_new_folder = kind.is_dir() && real.is_none();
        let exists = |path: &RelPath| upper.kind(path).or_else(|| project.kind(path)).is_some();
        let scratch = zones
            .scratch_at(path, kind.is_dir())
            .or_else(|| is_new_folder.then(|| zones.new_scratch(path, exists))?)?;
        // Creating a protected path is a violation, though git would ignore it.
        Some(scratch)
            .filter(|_| scratch != Scratch::Named || !zones.is_protected(path) || real.is_some())
    }

    fn leave(&mut self, path: RelPath, scratch: Scratch) {
        if scratch == Scratch::Named && self.survey.zones.in_scope(&path) {
            self.scan.named.push(path.clone());
        }
        self.scan.scratch.push(path);
    }

    /// Deletes what the project has below `top`, but for the entries of `top` itself that `is_there` knows.
    fn delete_below(
        &mut self,
        top: &RelPath,
        is_there: impl Fn(&[u8]) -> bool,
        goes_too: bool,
    ) -> io::Result<()> {
        let mut ahead = vec![(top.clone(), goes_too)];
        while let Some((folder, goes_too)) = ahead.pop() {
            let names = match tree::found(self.project.names(&folder)) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.scan.violations.push(PathNote::new(
                        folder,
                        "it cannot be read, so its removal could not be undone",
                    ));
                    continue;
                }
                names => names?.unwrap_or_default(),
            };
            for (name, kind) in names
                .into_iter()
                .filter(|(name, _)| folder != *top || !is_there(name))
            {
                let path = folder.join(&name);
                match self.survey.zones.scratch_at(&path, kind.is_dir()) {
                    // A cache goes with its folder. Other scratch stays, and so does the folder.
                    Some(Scratch::Git) if goes_too => {
                        self.scan.repositories.push(path.clone());
                        self.leave(path, Scratch::Git);
                    }
                    Some(Scratch::Cache)
                        if goes_too && kind.is_dir() && self.survey.zones.is_cache_name(&name) => {}
                    Some(scratch) if scratch != Scratch::Cache || !goes_too => {
                        self.leave(path, scratch)
                    }
                    _ => {
                        ahead.extend(kind.is_dir().then(|| (path.clone(), true)));
                        self.add(path, After::Nothing)?;
                    }
                }
            }
        }
        Ok(())
    }
}
