//! Makes a run's changes start from what the project holds now. Only contents count, and never time stamps.

use super::three_way::{MAX_MERGED_BYTES, merge_lines};
use crate::base::names::NamePattern;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::{Blobs, Change, ChangeSet, Node};
use anyhow::Result;
use std::collections::BTreeSet;

/// What changes are put on: the project, as other changes would leave it.
pub struct Ground<'a> {
    pub project: &'a Tree,
    pub under: &'a ChangeSet,
    /// Holds the files of `under` and of the changes, and takes the merged ones.
    pub blobs: &'a Blobs,
    pub caches: &'a [NamePattern],
}

#[derive(Default)]
pub struct Rebased {
    /// Without what is there already. At a conflict, the change is the run's own.
    pub changes: ChangeSet,
    /// The files that hold the edits of both sides, sorted.
    pub combined: Vec<RelPath>,
    /// Sorted.
    pub conflicts: Vec<RelPath>,
}

impl Ground<'_> {
    /// `lost_bases` are the paths at which it is not known what the run started from.
    pub fn rebase(&self, changes: &ChangeSet, lost_bases: &[RelPath]) -> Result<Rebased> {
        let mut project = self.project.clone();
        let changes = changes.part(|change| !self.is_folder_there(change))?;
        let mut stale = BTreeSet::from_iter(super::conflicts(&changes, &project, self.caches)?);
        stale.extend(self.under.iter().map(|change| change.path.clone()));
        stale.extend(lost_bases.iter().cloned());
        if stale.is_empty() {
            return Ok(Rebased {
                changes,
                ..Rebased::default()
            });
        }

        let mut rebased = Vec::new();
        let mut combined = Vec::new();
        let mut conflicts = BTreeSet::new();
        for change in changes.iter() {
            let path = &change.path;
            if !stale.contains(path) {
                rebased.push(change.clone());
                continue;
            }
            let now = match self.under.get(path) {
                Some(under) => Ok(under.after.clone()),
                None => self.blobs.keep(&mut project, path),
            };
            let moved = match now {
                Ok(now) if Node::are_alike(&now, &change.after) => continue,
                Ok(now) if !lost_bases.contains(path) => self.move_onto(now, change)?,
                // What cannot be read is not known to be the same.
                _ => None,
            };
            let Some(moved) = moved else {
                conflicts.insert(path.clone());
                rebased.push(change.clone());
                continue;
            };
            if moved.after.as_ref().and_then(Node::hash)
                != change.after.as_ref().and_then(Node::hash)
            {
                combined.push(path.clone());
            }
            if !Node::are_alike(&moved.before, &moved.after) {
                rebased.push(moved);
            }
        }
        let rebased = ChangeSet::new(rebased)?;
        combined.retain(|path| rebased.get(path).is_some());
        conflicts.extend(self.misfits(&rebased)?);
        Ok(Rebased {
            changes: rebased,
            combined,
            conflicts: conflicts.into_iter().collect(),
        })
    }

    /// A folder that the run adds may have been added by someone else since, and then there is nothing to do.
    fn is_folder_there(&self, change: &Change) -> bool {
        let is_there = || match self.under.get(&change.path) {
            Some(under) => under.is_folder(),
            None => self
                .project
                .clone()
                .kind(&change.path)
                .is_some_and(|kind| kind.is_dir()),
        };
        change.before.is_none() && change.is_folder() && is_there()
    }

    /// The same change, made to `now`. `None` for a conflict.
    fn move_onto(&self, now: Option<Node>, change: &Change) -> Result<Option<Change>> {
        let after = match (&change.before, &now, &change.after) {
            (base, _, runs) if Node::are_alike(base, &now) => runs.clone(),
            (Some(base), Some(users), Some(runs)) => match self.merge_files(base, users, runs)? {
                Some(merged) => Some(merged),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Change {
            path: change.path.clone(),
            before: now,
            after,
        }))
    }

    fn merge_files(&self, base: &Node, users: &Node, runs: &Node) -> Result<Option<Node>> {
        let versions = [base, users, runs];
        if versions.iter().any(|version| version.contents().is_none()) {
            return Ok(None);
        }
        let mode_of = |node: &Node| node.mode().map(|mode| mode & 0o777);
        let Some(mode) = side_that_changed(versions, mode_of).and_then(mode_of) else {
            return Ok(None);
        };
        if let Some(Node::File { blob, .. }) = side_that_changed(versions, Node::hash) {
            return Ok(Some(self.blobs.add_file(self.blobs.file(*blob)?, mode)?));
        }
        let [base, users, runs] =
            versions.map(|node| self.blobs.text(Some(node), MAX_MERGED_BYTES));
        let (Some(base), Some(users), Some(runs)) = (base?, users?, runs?) else {
            return Ok(None);
        };
        let merged = merge_lines(&base, &users, &runs);
        Ok(merged
            .map(|text| self.blobs.add_file(&text[..], mode))
            .transpose()?)
    }

    /// The paths at which `changes` meet what is around them, such as a new file in a folder that they remove.
    fn misfits(&self, changes: &ChangeSet) -> Result<Vec<RelPath>> {
        match self.under.then(changes) {
            Ok(both) => super::conflicts(&both, self.project, self.caches),
            Err(_) => {
                let is_near = |path: &RelPath, other: &Change| {
                    path.starts_with(&other.path) || other.path.starts_with(path)
                };
                let paths = changes.iter().map(|change| change.path.clone());
                Ok(paths
                    .filter(|path| self.under.iter().any(|other| is_near(path, other)))
                    .collect())
            }
        }
    }
}

/// The version whose `part` stands. `None` if both sides changed that part, each in its own way.
fn side_that_changed<T: PartialEq>(
    [base, users, runs]: [&Node; 3],
    part: impl Fn(&Node) -> T,
) -> Option<&Node> {
    if part(users) == part(base) || part(users) == part(runs) {
        Some(runs)
    } else {
        (part(runs) == part(base)).then_some(users)
    }
}
