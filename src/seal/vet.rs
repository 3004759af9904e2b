//! Sorts changes into those that may merge and violations. It runs at the seal, and again before any later merge.

use super::{Change, ChangeSet, Node, PathNote};
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::survey::Zones;
use std::collections::BTreeSet;
use std::path::Path;

pub fn vet(
    mut changes: ChangeSet,
    root: &Path,
    zones: &Zones,
    project: &mut Tree,
) -> (ChangeSet, Vec<PathNote>) {
    const MAX_ROUNDS: usize = 8;
    let mut violations = Vec::new();
    // Dropping one link can change where another leads.
    for round in 0.. {
        let mut objection = |change: &Change| match &change.after {
            Some(Node::Link { .. }) if round == MAX_ROUNDS => {
                Some("it is one of a tangle of links")
            }
            Some(Node::Link { .. }) => misplaced(change, zones)
                .or_else(|| misleading(change, &changes, root, zones, project)),
            _ => misplaced(change, zones),
        };
        let found: Vec<_> = changes
            .iter()
            .enumerate()
            .filter_map(|(index, change)| Some((index, objection(change)?)))
            .collect();
        if found.is_empty() {
            break;
        }
        let paths: BTreeSet<_> = found
            .iter()
            .map(|(index, _)| changes[*index].path.clone())
            .collect();
        // A folder that comes or goes with its contents is told by them.
        let is_told = |index: usize| {
            changes.has_below(index)
                && (changes[index].before.is_none() || changes[index].after.is_none())
        };
        violations.extend(
            found
                .into_iter()
                .filter(|(index, _)| !is_told(*index))
                .map(|(index, reason)| PathNote::new(changes[index].path.clone(), reason)),
        );
        changes = changes.without(&paths);
    }
    (changes, violations)
}

fn is_git(path: &RelPath) -> bool {
    path.components()
        .any(|name| name.eq_ignore_ascii_case(b".git"))
}

fn misplaced(change: &Change, zones: &Zones) -> Option<&'static str> {
    let path = &change.path;
    let is_missing_parent =
        change.before.is_none() && change.is_folder() && zones.leads_to_scope(path);
    [
        (
            !zones.in_scope(path) && !is_missing_parent,
            "it is outside the scope",
        ),
        (is_git(path), "it is in git's own folder"),
        (
            zones.mask_over(path).is_some(),
            "it is hidden from the agent",
        ),
        (zones.is_protected(path), "it is protected"),
    ]
    .into_iter()
    .find_map(|(applies, reason)| applies.then_some(reason))
}

/// Follows a link through the project as it would be after the merge.
fn misleading(
    link: &Change,
    changes: &ChangeSet,
    root: &Path,
    zones: &Zones,
    project: &mut Tree,
) -> Option<&'static str> {
    const LEAVES: &str = "it links to a path outside the project";
    let mut objection = zones
        .leads_to_protected(&link.path)
        .then_some("it is a link in place of a protected path's folder");
    let end = path::follow(&link.path.under(root), |step| {
        let Some(inside) = RelPath::within(root, step) else {
            // What lies outside can change, and with it where the link leads.
            objection = objection.or((!root.starts_with(step)).then_some(LEAVES));
            return None;
        };
        if inside != link.path
            && (is_git(&inside)
                || zones.mask_over(&inside).is_some()
                || zones.is_protected(&inside))
        {
            objection = objection.or(Some(
                "it links to git's folder, or to a hidden or protected path",
            ));
        }
        match changes.get(&inside).map(|change| &change.after) {
            Some(Some(Node::Link { target })) => Some(target.to_path_buf()),
            Some(_) => None,
            None => project.link(&inside).ok(),
        }
    });
    // A loop of links leads nowhere.
    objection.or(end
        .is_some_and(|end| !end.starts_with(root))
        .then_some(LEAVES))
}
