//! Sorts changes into those that may merge and violations. It runs at the seal, and again before any later merge.

use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::model::{Change, ChangeSet, Node, Violation, ViolationReason};
use crate::survey::{Zones, is_shaped_like_git_folder};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Dropping one link can change where another leads, so links are checked in rounds. After these, all are dropped.
const MAX_ROUNDS: usize = 8;

pub fn vet(
    mut changes: ChangeSet,
    root: &Path,
    zones: &Zones,
    project: &mut Tree,
) -> (ChangeSet, Vec<Violation>) {
    let mut violations = Vec::new();
    for round in 0.. {
        let mut refused = BTreeSet::new();
        for (index, change) in changes.iter().enumerate() {
            let is_link = matches!(change.after, Some(Node::Link { .. }));
            let mut reason = check_place(change, zones);
            if reason.is_none() && is_part_of_git_folder(change, &changes, project) {
                reason = Some(ViolationReason::ShapedLikeGitFolder);
            }
            if is_link && round == MAX_ROUNDS {
                reason = Some(ViolationReason::TangleOfLinks);
            } else if is_link && reason.is_none() {
                reason = check_link(&change.path, &changes, root, zones, project);
            }
            let Some(reason) = reason else { continue };
            refused.insert(change.path.clone());
            if !changes.is_implied_by_contents(index) {
                violations.push(Violation::new(change.path.clone(), reason));
            }
        }
        if refused.is_empty() {
            break;
        }
        changes = changes.without(&refused);
    }
    (changes, violations)
}

/// On a filesystem that folds case, git would find its folder under any spelling.
fn is_in_git_folder(path: &RelPath) -> bool {
    path.components()
        .any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// Whether `change` adds to a folder that git would take for a repository, and whose settings it would then obey.
fn is_part_of_git_folder(change: &Change, changes: &ChangeSet, project: &mut Tree) -> bool {
    const GITS_OWN: [&[u8]; 9] = [
        b"HEAD",
        b"objects",
        b"refs",
        b"commondir",
        b"config",
        b"config.worktree",
        b"hooks",
        b"index",
        b"info",
    ];
    if change.after.is_none()
        || !change
            .path
            .components()
            .any(|name| GITS_OWN.contains(&name))
    {
        return false;
    }
    let mut will_exist = |path: RelPath| match changes.get(&path) {
        Some(change) => change.after.is_some(),
        None => project.kind(&path).is_some(),
    };
    let mut gits_own = change
        .path
        .descent()
        .filter(|step| GITS_OWN.contains(&step.name()));
    gits_own.any(|step| is_shaped_like_git_folder(|name| will_exist(step.parent().join(name))))
}

fn check_place(change: &Change, zones: &Zones) -> Option<ViolationReason> {
    let path = &change.path;
    let is_missing_parent_of_scope =
        change.before.is_none() && change.is_folder() && zones.leads_to_scope(path);
    if !zones.in_scope(path) && !is_missing_parent_of_scope {
        Some(ViolationReason::OutsideScope)
    } else if is_in_git_folder(path) {
        Some(ViolationReason::InGitFolder)
    } else if zones.mask_over(path).is_some() {
        Some(ViolationReason::Hidden)
    } else if zones.is_protected(path) {
        Some(ViolationReason::Protected)
    } else {
        None
    }
}

/// Follows a link through the project as it would be after the merge.
fn check_link(
    link: &RelPath,
    changes: &ChangeSet,
    root: &Path,
    zones: &Zones,
    project: &mut Tree,
) -> Option<ViolationReason> {
    if zones.leads_to_protected(link) {
        return Some(ViolationReason::LinkInPlaceOfProtectedFolder);
    }
    let is_guarded = |path: &RelPath| {
        // What is harmless today, under such a name, is where tomorrow's secret goes.
        let may_be_secret = zones.mask_over(path).is_some() || zones.harmless.contains(path);
        is_in_git_folder(path) || may_be_secret || zones.is_protected(path)
    };
    let mut first_fault = None;
    let end = path::follow(&link.under(root), |step| {
        let Some(inside) = RelPath::within(root, step) else {
            // What lies outside can change, and with it where the link leads.
            if !root.starts_with(step) {
                first_fault.get_or_insert(ViolationReason::LinkLeavesProject);
            }
            return None;
        };
        if inside != *link && is_guarded(&inside) {
            first_fault.get_or_insert(ViolationReason::LinkToGuardedPath);
        }
        target_after_merge(&inside, changes, project)
    });
    // A loop of links has no end, and leads nowhere.
    let ends_outside = end.is_some_and(|end| !end.starts_with(root));
    first_fault.or(ends_outside.then_some(ViolationReason::LinkLeavesProject))
}

/// Where `path` will lead, if it will be a link.
fn target_after_merge(path: &RelPath, changes: &ChangeSet, project: &mut Tree) -> Option<PathBuf> {
    match changes.get(path).map(|change| &change.after) {
        Some(Some(Node::Link { target })) => Some(target.to_path_buf()),
        Some(_) => None,
        None => project.link(path).ok(),
    }
}
