//! All of the changes of a run, checked to fit together.

use super::{Change, Contents, Node};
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
        let mut above: Vec<&Change> = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            while above
                .pop_if(|folder| !change.path.is_below(&folder.path))
                .is_some()
            {}
            let fits_below = |parent: &&Change| {
                let is_whole = parent.was_folder() && parent.is_folder();
                (is_whole || parent.path.bytes() == change.path.split().0)
                    && (change.before.is_none() || parent.was_folder())
                    && (change.after.is_none() || parent.is_folder())
            };
            let is_in_order = index == 0 || changes[index - 1].path < change.path;
            let is_change = change.before != change.after
                && (!change.path.is_root() || (change.was_folder() && change.is_folder()));
            if !(is_in_order && is_change && above.last().is_none_or(fits_below)) {
                return Err(format!(
                    "the change to {} does not fit the others",
                    change.path
                ));
            }
            above.push(change);
        }
        Ok(Self(changes))
    }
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
        self.0
            .binary_search_by(|change| change.path.cmp(path))
            .ok()
            .map(|index| &self.0[index])
    }

    /// Whether the change at `index` has others below it.
    pub fn has_below(&self, index: usize) -> bool {
        self.0
            .get(index + 1)
            .is_some_and(|next| next.path.is_below(&self.0[index].path))
    }

    /// What takes these changes back.
    #[must_use]
    pub fn inverse(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|change| Change {
                    path: change.path.clone(),
                    before: change.after.clone(),
                    after: change.before.clone(),
                })
                .collect(),
        )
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
        let (mut kept, mut unmade) = (Vec::<Change>::new(), None::<RelPath>);
        for change in self.0 {
            if unmade
                .as_ref()
                .is_some_and(|folder| change.path.is_below(folder))
            {
                continue;
            }
            if paths.contains(&change.path)
                || (change.was_folder() && !change.is_folder() && holds_one(&change.path))
            {
                unmade = (!change.was_folder()).then_some(change.path).or(unmade);
            } else {
                kept.push(change);
            }
        }
        let mut needed = Vec::<Change>::new();
        for change in kept.into_iter().rev() {
            let is_empty = !needed
                .last()
                .is_some_and(|next| next.path.is_below(&change.path));
            if !(change.before.is_none() && is_empty && holds_one(&change.path)) {
                needed.push(change);
            }
        }
        needed.reverse();
        Self(needed)
    }

    /// The changes that `wanted` picks, with the new folders that they need.
    #[must_use]
    pub fn only(&self, wanted: impl Fn(&Change) -> bool) -> Self {
        let (mut dropped, mut next_kept) = (BTreeSet::new(), None::<&RelPath>);
        for change in self.0.iter().rev() {
            let is_needed = change.is_folder()
                && !change.was_folder()
                && next_kept.is_some_and(|next| next.is_below(&change.path));
            if is_needed || wanted(change) {
                next_kept = Some(&change.path)
            } else {
                _ = dropped.insert(change.path.clone())
            }
        }
        self.clone().without(&dropped)
    }

    /// What is in the project, or what is not yet, after some of the changes were merged.
    pub fn part(&self, wanted: impl Fn(&Change) -> bool) -> io::Result<Self> {
        Self::new(
            self.0
                .iter()
                .filter(|change| wanted(change))
                .cloned()
                .collect(),
        )
    }

    /// The same changes, with other contents for some of the files.
    #[must_use]
    pub fn with_contents(
        mut self,
        mut replace: impl FnMut(&Change) -> Option<(Contents, u32)>,
    ) -> Self {
        for change in &mut self.0 {
            if let (Some(new), Some(Node::File { contents, blob, .. })) =
                (replace(change), &mut change.after)
            {
                (*contents, *blob) = new;
            }
        }
        self
    }

    /// The stored files that these changes refer to.
    pub fn files(&self) -> impl Iterator<Item = (u32, &Contents)> {
        let nodes = self
            .0
            .iter()
            .flat_map(|change| [&change.before, &change.after])
            .flatten();
        nodes.filter_map(|node| {
            if let Node::File { blob, contents, .. } = node {
                Some((*blob, contents))
            } else {
                None
            }
        })
    }
}
