//! All of the changes of a run, checked to fit together.

use super::{Blobs, Change, Contents, Node};
use crate::base::path::RelPath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;

/// Changes sorted by path, in which nothing lies below what is no folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Change>")]
pub struct ChangeSet(Vec<Change>);

impl TryFrom<Vec<Change>> for ChangeSet {
    type Error = String;

    fn try_from(changes: Vec<Change>) -> Result<Self, String> {
        let mut previous: Option<&RelPath> = None;
        // The changes to the folders above the current one, the nearest last.
        let mut above: Vec<&Change> = Vec::new();
        for change in &changes {
            while above
                .last()
                .is_some_and(|folder| !change.path.is_below(&folder.path))
            {
                above.pop();
            }
            let is_in_order = previous.is_none_or(|previous| *previous < change.path);
            let fits_above = above.last().is_none_or(|folder| fits_below(change, folder));
            if !is_in_order || !is_possible(change) || !fits_above {
                return Err(format!(
                    "the change to {} does not fit the others",
                    change.path
                ));
            }
            previous = Some(&change.path);
            above.push(change);
        }
        Ok(Self(changes))
    }
}

/// A change changes something, and of the root only the mode.
fn is_possible(change: &Change) -> bool {
    change.before != change.after
        && (!change.path.is_root() || (change.was_folder() && change.is_folder()))
}

/// Whether `change` can be made below `above`, the nearest other change on its way.
fn fits_below(change: &Change, above: &Change) -> bool {
    let stays_a_folder = above.was_folder() && above.is_folder();
    // In a folder that comes or goes, every folder in between comes or goes too.
    let is_reachable = stays_a_folder || above.path == change.path.parent();
    is_reachable
        && (change.before.is_none() || above.was_folder())
        && (change.after.is_none() || above.is_folder())
}

impl std::ops::Deref for ChangeSet {
    type Target = [Change];

    fn deref(&self) -> &[Change] {
        &self.0
    }
}

impl ChangeSet {
    pub fn new(mut changes: Vec<Change>) -> io::Result<Self> {
        changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        changes.try_into().map_err(io::Error::other)
    }

    pub fn get(&self, path: &RelPath) -> Option<&Change> {
        let index = self
            .0
            .binary_search_by(|change| change.path.cmp(path))
            .ok()?;
        Some(&self.0[index])
    }

    /// Whether the change at `index` has others below it.
    pub fn has_below(&self, index: usize) -> bool {
        self.0
            .get(index + 1)
            .is_some_and(|next| next.path.is_below(&self.0[index].path))
    }

    /// Whether the change at `index` is a folder that comes or goes with its contents, and so need not be listed.
    pub fn is_implied_by_contents(&self, index: usize) -> bool {
        let change = &self.0[index];
        self.has_below(index) && (change.before.is_none() || change.after.is_none())
    }

    /// What takes these changes back.
    #[must_use]
    pub fn inverse(&self) -> Self {
        let mut changes = self.0.clone();
        for change in &mut changes {
            std::mem::swap(&mut change.before, &mut change.after);
        }
        Self(changes)
    }

    /// Whether both make the same of the same, wherever their files are stored.
    pub fn is_like(&self, other: &Self) -> bool {
        let are_alike = |(one, two): (&Change, &Change)| {
            one.path == two.path
                && Node::are_alike(&one.before, &two.before)
                && Node::are_alike(&one.after, &two.after)
        };
        self.len() == other.len() && self.iter().zip(other.iter()).all(are_alike)
    }

    /// These changes and then `later`, as one set. It is an error if they do not fit together.
    pub fn then(&self, later: &Self) -> io::Result<Self> {
        let untouched = self
            .iter()
            .filter(|change| later.get(&change.path).is_none());
        let mut both: Vec<_> = untouched.cloned().collect();
        for change in later.iter() {
            let before = self.get(&change.path).unwrap_or(change).before.clone();
            if !Node::are_alike(&before, &change.after) {
                both.push(Change {
                    before,
                    ..change.clone()
                });
            }
        }
        Self::new(both)
    }

    /// The same changes, with their files linked from one run's folder into another's.
    pub fn moved(&self, from: &Blobs, to: &Blobs) -> io::Result<Self> {
        let mut changes = self.0.clone();
        for change in &mut changes {
            for node in change.before.iter_mut().chain(&mut change.after) {
                if let Node::File { blob, .. } = node {
                    *blob = to.link_from(from, *blob)?;
                }
            }
        }
        Ok(Self(changes))
    }

    /// Leaves `paths` as they are in the project, and drops what then cannot be done: the removal of a folder above
    /// one, additions below one, and a new folder that was only there to hold one.
    #[must_use]
    pub fn without(self, paths: &BTreeSet<RelPath>) -> Self {
        if paths.is_empty() {
            return self;
        }
        let holds_one = |folder: &RelPath| {
            paths
                .range(folder..)
                .next()
                .is_some_and(|path| path.starts_with(folder))
        };
        let mut kept = Vec::new();
        let mut folder_not_made: Option<RelPath> = None;
        for change in self.0 {
            if folder_not_made
                .as_ref()
                .is_some_and(|folder| change.path.is_below(folder))
            {
                continue;
            }
            let removes_folder = change.was_folder() && !change.is_folder();
            let is_dropped =
                paths.contains(&change.path) || (removes_folder && holds_one(&change.path));
            if !is_dropped {
                kept.push(change);
            } else if !change.was_folder() {
                folder_not_made = Some(change.path);
            }
        }
        // Going backwards, a folder's contents are decided before the folder is.
        let mut needed: Vec<Change> = Vec::new();
        for change in kept.into_iter().rev() {
            let has_contents = needed
                .last()
                .is_some_and(|next| next.path.is_below(&change.path));
            let is_left_empty = change.before.is_none() && !has_contents && holds_one(&change.path);
            if !is_left_empty {
                needed.push(change);
            }
        }
        needed.reverse();
        Self(needed)
    }

    /// The changes that `wanted` picks, with the new folders that they need.
    #[must_use]
    pub fn only(&self, wanted: impl Fn(&Change) -> bool) -> Self {
        let mut dropped = BTreeSet::new();
        let mut next_kept: Option<&RelPath> = None;
        for change in self.0.iter().rev() {
            let is_new_folder = change.is_folder() && !change.was_folder();
            let is_needed =
                is_new_folder && next_kept.is_some_and(|next| next.is_below(&change.path));
            if is_needed || wanted(change) {
                next_kept = Some(&change.path);
            } else {
                dropped.insert(change.path.clone());
            }
        }
        self.clone().without(&dropped)
    }

    /// Exactly the changes that `wanted` picks: those that are merged, or those that are not yet.
    pub fn part(&self, wanted: impl Fn(&Change) -> bool) -> io::Result<Self> {
        Self::new(
            self.0
                .iter()
                .filter(|change| wanted(change))
                .cloned()
                .collect(),
        )
    }

    /// The same changes, with other contents and blobs for some of the files.
    #[must_use]
    pub fn with_contents(
        mut self,
        mut replace: impl FnMut(&Change) -> Option<(Contents, u32)>,
    ) -> Self {
        for change in &mut self.0 {
            if let Some((new_contents, new_blob)) = replace(change)
                && let Some(Node::File { contents, blob, .. }) = &mut change.after
            {
                *contents = new_contents;
                *blob = new_blob;
            }
        }
        self
    }

    /// The stored files that these changes refer to.
    pub fn files(&self) -> impl Iterator<Item = (u32, &Contents)> {
        let nodes = self
            .0
            .iter()
            .flat_map(|change| change.before.iter().chain(&change.after));
        nodes.filter_map(|node| match node {
            Node::File { blob, contents, .. } => Some((*blob, contents)),
            Node::Folder { .. } | Node::Link { .. } => None,
        })
    }
}
