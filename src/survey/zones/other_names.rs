//! Masks the other names under which a hidden file's contents lie in the project: hard links and editors' copies.

use super::{Mask, Zones};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Locked, Step};
use crate::survey::baseline::Baseline;
use rustix::fs::Stat;
use std::collections::HashMap;
use std::io;

/// Tells a file from all others, and stays the same when the file is renamed or linked.
///
/// A filesystem soon gives a freed inode's number to a new file, so the time of the last write is part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::survey) struct FileIdentity {
    device: u64,
    inode: u64,
    modified: (i64, u64),
}

impl From<&Stat> for FileIdentity {
    fn from(stat: &Stat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
            modified: (stat.st_mtime, stat.st_mtime_nsec),
        }
    }
}

/// The hidden files, each with the mask that any other name for it gets.
#[derive(Default)]
pub(in crate::survey) struct HiddenFiles {
    masks: HashMap<FileIdentity, Mask>,
    /// Whether any of them has more than one name.
    pub has_links: bool,
}

impl HiddenFiles {
    fn add(&mut self, stat: &Stat, mask: Mask) {
        // Tools that share equal files, such as pnpm, link every empty one to the same.
        if tree::kind(stat).is_file() && stat.st_size > 0 {
            self.has_links |= stat.st_nlink > 1;
            self.masks.entry(stat.into()).or_insert(mask);
        }
    }

    pub fn mask_of(&self, stat: &Stat) -> Option<&Mask> {
        self.masks.get(&stat.into())
    }
}

impl Zones<'_> {
    pub(in crate::survey) fn mask_other_names(
        &mut self,
        baseline: &Baseline,
        project: &mut Tree,
    ) -> io::Result<()> {
        self.mask_editor_copies(baseline);
        self.hidden_files = self.identify_hidden_files(project)?;
        if self.hidden_files.has_links {
            for (path, mask) in self.find_links(baseline, project) {
                self.add_mask(path, mask);
            }
        }
        Ok(())
    }

    fn mask_editor_copies(&mut self, baseline: &Baseline) {
        let ignored_files = self
            .hidden
            .ignored
            .iter()
            .filter(|(_, is_folder)| !**is_folder);
        let originals = self
            .hidden
            .secrets()
            .chain(ignored_files.map(|(path, _)| path));
        let mut copies: Vec<_> = originals
            .flat_map(|path| self.editor_copies(path))
            .collect();
        copies.retain(|copy| {
            baseline.has(copy) && !self.is_tracked(copy) && !self.hidden.covers(copy)
        });
        for copy in copies {
            self.add_mask(copy, Mask::Copy);
        }
    }

    fn identify_hidden_files(&self, project: &mut Tree) -> io::Result<HiddenFiles> {
        let mut files = HiddenFiles::default();
        let masks = self.hidden.masks.iter();
        for (path, mask) in
            masks.filter(|(_, mask)| !matches!(mask, Mask::Unsafe | Mask::GitFolder))
        {
            let of_link = if mask.spares_probes() {
                Mask::Holdout
            } else {
                Mask::Copy
            };
            if let Ok(Some(stat)) = project.stat(path) {
                files.add(&stat, of_link.clone());
            }
            walk::entries(project, path, Locked::Skip, |entry| {
                if let Ok(Some(stat)) = tree::stat_at(entry.parent, entry.path.name()) {
                    files.add(&stat, of_link.clone());
                }
                Ok(Step::Enter)
            })?;
        }
        for path in self.hidden.ignored.keys() {
            if let Ok(Some(stat)) = project.stat(path) {
                files.add(&stat, Mask::Copy);
            }
        }
        for path in self
            .profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.hide))
        {
            if let Ok(stat) = rustix::fs::stat(path) {
                files.add(&stat, Mask::Copy);
            }
        }
        Ok(files)
    }

    fn find_links(&self, baseline: &Baseline, project: &Tree) -> Vec<(RelPath, Mask)> {
        let folders: Vec<_> = baseline.folders.iter().collect();
        let found = parallel::map(&folders, |(path, folder)| {
            let mut project = project.clone();
            let mut links = Vec::new();
            for (name, _) in folder.kinds().filter(|(_, kind)| kind.is_file()) {
                let file = path.join(name);
                if let Ok(Some(stat)) = project.stat(&file)
                    && let Some(mask) = self.hidden_files.mask_of(&stat)
                    && !self.hidden.covers(&file)
                    && self.mask_over(&file) != Some(mask)
                {
                    links.push((file, mask.clone()));
                }
            }
            links
        });
        found.concat()
    }
}
