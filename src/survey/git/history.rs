//! Masks the ways around a mask that git offers: its history, and the same file in another worktree.

use super::Repository;
use crate::base::names::NameMap;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::profile::{Profiles, Secret};
use crate::survey::zones::{self, Mask, Zones};

/// Masks the copies of `--holdout` and `--hide` paths in the other worktrees of their repository.
pub(super) fn mask_other_worktrees(
    contract: &Contract,
    repositories: &[Repository],
    zones: &mut Zones,
) {
    for (paths, mask) in [
        (&contract.holdout, Mask::Holdout),
        (&contract.hide, Mask::Secret),
    ] {
        for copy in paths
            .iter()
            .flat_map(|path| in_each_worktree(path, repositories))
        {
            if copy.under(&contract.root).exists() {
                zones.masks.entry(copy).or_insert(mask.clone());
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

/// Masks each git folder that could show a secret or a holdout, and sets `hidden` on its repository.
pub(super) fn mask_git_folders(
    contract: &Contract,
    profiles: &Profiles,
    repositories: &mut [Repository],
    zones: &mut Zones,
) {
    let judge = HistoryJudge {
        contract,
        secrets: zones.masked_as(&Mask::Secret).cloned().collect(),
        holdouts: zones.masked_as(&Mask::Holdout).cloned().collect(),
        rules: rules_by_name(profiles),
    };
    for repository in repositories {
        if let Some(mask) = judge.mask_for(repository) {
            for path in git_paths_inside(repository, contract) {
                // A mask that binds the probes too is never replaced, since the new one may be weaker.
                if zones.masks.get(&path).is_none_or(Mask::spares_probes) {
                    zones.masks.insert(path, mask.clone());
                }
            }
        }
        repository.hidden = zones.mask_over(&repository.dot_git()).is_some();
    }
}

fn rules_by_name(profiles: &Profiles) -> NameMap<&Secret> {
    let mut entries = Vec::new();
    for rule in profiles.every(|profile| &profile.secrets) {
        entries.extend(rule.names.iter().map(|name| (name.as_str(), rule)));
    }
    entries.into_iter().collect()
}

/// The repository's `.git`, and those of its git folders that lie in the project.
fn git_paths_inside(repository: &Repository, contract: &Contract) -> Vec<RelPath> {
    [&repository.own, &repository.common]
        .into_iter()
        .filter_map(|folder| RelPath::within(&contract.root, folder))
        .chain([repository.dot_git()])
        .collect()
}

/// Decides whether a repository's history has to be hidden.
struct HistoryJudge<'a> {
    contract: &'a Contract,
    secrets: Vec<RelPath>,
    holdouts: Vec<RelPath>,
    rules: NameMap<&'a Secret>,
}

impl HistoryJudge<'_> {
    fn mask_for(&self, repository: &Repository) -> Option<Mask> {
        if repository.dot_git().is_in_any(&self.contract.reveal) {
            return None;
        }
        if let Some(secret) = self.tracked_secret(repository) {
            return Some(Mask::History(secret));
        }
        // A holdout may be in any commit, stash or loose object, tracked today or not.
        let work_tree = &repository.work_tree;
        let holdout = self
            .holdouts
            .iter()
            .find(|path| path.starts_with(work_tree))?;
        Some(Mask::HoldoutHistory(holdout.clone()))
    }

    fn tracked_secret(&self, repository: &Repository) -> Option<RelPath> {
        let work_tree = &repository.work_tree;
        let present: Vec<_> = self
            .secrets
            .iter()
            .filter_map(|secret| secret.strip(work_tree))
            .collect();
        let secret_at = |tracked: &[u8]| match present
            .iter()
            .find(|secret| is_at_or_below(tracked, secret))
        {
            Some(secret) => Some(work_tree.join(secret.bytes())),
            None => self.absent_secret(work_tree, tracked),
        };
        let found = repository.index.paths().find_map(secret_at);
        if found.is_some() || repository.index.is_complete {
            return found;
        }
        // An index that cannot be read is taken to list every secret.
        present.first().map(|secret| work_tree.join(secret.bytes()))
    }

    /// Git still has a secret that was deleted from the work tree, or left out of a sparse one.
    fn absent_secret(&self, work_tree: &RelPath, tracked: &[u8]) -> Option<RelPath> {
        let name_start = memchr::memrchr(b'/', tracked).map_or(0, |slash| slash + 1);
        let rule = self
            .rules
            .find(&tracked[name_start..])
            .find(|rule| !rule.folders)?;
        let path = work_tree.join(RelPath::parse(tracked)?.bytes());
        let is_present = path.under(&self.contract.root).symlink_metadata().is_ok();
        if is_present || path.is_in_any(&self.contract.reveal) {
            return None;
        }
        // Its contents are out of reach, so it is judged as an empty file.
        zones::is_secret(rule, &path, || Some(Vec::new())).then_some(path)
    }
}

/// Like `RelPath::starts_with`, for a path from an index, which need not be a plain one.
fn is_at_or_below(tracked: &[u8], secret: &RelPath) -> bool {
    let rest = tracked.strip_prefix(secret.bytes());
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}
