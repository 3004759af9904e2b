//! Compares what is on disk with one side of a unit.

use super::{Side, Unit, UnitEntry, is_cache};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use std::io;

impl Unit<'_> {
    /// Where what is at `location` differs from `side`. The paths are the project's, never temporary ones.
    pub fn differences(
        &self,
        project: &mut Tree,
        location: &RelPath,
        side: Side,
    ) -> io::Result<Vec<RelPath>> {
        if !self.has(side) {
            let has_parent = tree::found(project.locate(location))?.is_some();
            if has_parent && project.stat(location)?.is_none() {
                return Ok(Vec::new());
            }
            return Ok(vec![self.path().clone()]);
        }
        let entries: Vec<_> = self.entries(location.clone(), side).collect();
        // Most units are one file. Using the caller's tree lets the next unit reuse its open folder.
        if let [entry] = &entries[..] {
            return self.differences_at(project, entry, side);
        }
        let differences = parallel::try_map(
            &entries,
            || project.clone(),
            |project, entry| self.differences_at(project, entry, side),
        )?;
        Ok(differences.into_iter().flatten().collect())
    }

    /// Whether exactly `side` is at `location`.
    pub(super) fn is_at(
        &self,
        project: &mut Tree,
        location: &RelPath,
        side: Side,
    ) -> io::Result<bool> {
        Ok(self.differences(project, location, side)?.is_empty())
    }

    fn differences_at(
        &self,
        project: &mut Tree,
        entry: &UnitEntry,
        side: Side,
    ) -> io::Result<Vec<RelPath>> {
        let is_same = match entry.node.stands_at(project, &entry.location) {
            // What cannot be read is not known to be the same.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => false,
            result => result?,
        };
        if !is_same {
            Ok(vec![entry.change.path.clone()])
        } else if entry.node.is_folder() {
            self.unexpected_entries(project, entry, side)
        } else {
            Ok(Vec::new())
        }
    }

    /// What a folder holds beyond the entries of `side` and caches.
    fn unexpected_entries(
        &self,
        project: &Tree,
        folder: &UnitEntry,
        side: Side,
    ) -> io::Result<Vec<RelPath>> {
        let mut unexpected = Vec::new();
        let Some(names) = tree::still_there(project.names(&folder.location))? else {
            return Ok(vec![folder.change.path.clone()]);
        };
        for (name, kind) in names {
            let path = folder.change.path.join(&name);
            if !is_cache(self.caches, &name, kind) && !self.expects(&path, side) {
                unexpected.push(path);
            }
        }
        Ok(unexpected)
    }

    fn expects(&self, path: &RelPath, side: Side) -> bool {
        self.changes
            .binary_search_by(|change| change.path.cmp(path))
            .is_ok_and(|index| side.of(&self.changes[index]).is_some())
    }
}
