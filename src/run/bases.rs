//! Sets the agent's changes apart from what others did to the same paths meanwhile, and merges the two.

use super::context::RunContext;
use super::originals::{Base, Originals};
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::merge::{self, Ground, Rebased};
use crate::model::{Change, ChangeSet, Node};
use crate::seal::Sealed;
use anyhow::Result;

/// The sealed changes, each starting from what the run started from. Also returns the paths at which that is lost.
pub fn restore(
    sealed: &Sealed,
    originals: &Originals<'_>,
    stop: &Stop,
) -> Result<(ChangeSet, Vec<RelPath>)> {
    let mut changes = Vec::new();
    let mut lost = Vec::new();
    for change in sealed.changes.iter() {
        let has_new_stamp = sealed.conflicts.binary_search(&change.path).is_ok();
        let before = match originals.base(&change.path, &change.before, stop)? {
            Base::Known(Some(base)) => Some(originals.later_base(change, &base)?.unwrap_or(base)),
            Base::Known(None) => None,
            Base::Unknown if !has_new_stamp => change.before.clone(),
            Base::Unknown | Base::Lost => {
                lost.push(change.path.clone());
                change.before.clone()
            }
        };
        if !Node::are_alike(&before, &change.after) {
            changes.push(Change {
                before,
                ..change.clone()
            });
        }
    }
    // Where someone has put a file in a folder's place, or the reverse, the bases need not fit together.
    Ok(match ChangeSet::new(changes) {
        Ok(changes) => (changes, lost),
        Err(_) => (sealed.changes.clone(), sealed.conflicts.clone()),
    })
}

impl RunContext<'_> {
    /// Puts `changes` on the project as it is now, with `under` made to it.
    pub fn rebase(
        &self,
        changes: &ChangeSet,
        lost_bases: &[RelPath],
        under: &ChangeSet,
    ) -> Result<Rebased> {
        let ground = Ground {
            project: &Tree::open(&self.contract.root)?,
            under,
            blobs: &self.blobs,
            caches: &merge::caches(self.profiles),
        };
        ground.rebase(changes, lost_bases)
    }
}
