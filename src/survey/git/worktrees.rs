//! Masks the ways around a mask that git offers in the project itself: other worktrees, and git folders by any name.

use super::Repository;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::survey::zones::{Mask, Zones};

/// Each `.git` is replaced by a repository made for the run. This masks the git folders that have another name.
pub(in crate::survey) fn mask_git_folders(
    contract: &Contract,
    repositories: &[Repository],
    zones: &mut Zones,
) {
    for folder in repositories
        .iter()
        .flat_map(|repository| [&repository.own, &repository.common])
    {
        if let Some(inside) = RelPath::within(&contract.root, folder)
            && !inside.is_root()
            && !inside.components().any(|name| name == b".git")
        {
            zones.add_mask(inside, Mask::GitFolder);
        }
    }
}

/// Masks the copies of `--holdout` and `--hide` paths in the other worktrees of their repository.
pub(in crate::survey) fn mask_other_worktrees(
    contract: &Contract,
    repositories: &[Repository],
    zones: &mut Zones,
) {
    for (paths, mask) in [
        (&contract.holdout, Mask::Holdout),
        (&contract.hide, Mask::Asked),
    ] {
        for copy in paths
            .iter()
            .flat_map(|path| in_each_worktree(path, repositories))
        {
            if copy.under(&contract.root).exists() {
                zones.add_mask(copy, mask.clone());
            }
        }
    }
}

/// Where each worktree of the repository that holds `path` would have that file.
fn in_each_worktree(path: &RelPath, repositories: &[Repository]) -> Vec<RelPath> {
    let holder = repositories.iter().rev().find_map(|repository| {
        let inside = path.strip(&repository.work_tree)?;
        Some((repository, inside))
    });
    let Some((holder, inside)) = holder else {
        return Vec::new();
    };
    repositories
        .iter()
        .filter(|other| other.common == holder.common)
        .map(|other| other.work_tree.join(inside.bytes()))
        .collect()
}
