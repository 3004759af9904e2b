//! The folders of the project in which something is hidden, or in which a secret is likely to appear.
//!
//! Every sandbox gets them from the overlay, where the layer of masks lies over the real names. For the agent, those that
//! lead to something hidden are also frozen, unless it can write to them.

use super::{Layout, Op};
use crate::base::path::RelPath;
use crate::survey::{Shown, Survey};
use std::collections::BTreeSet;

/// The usual names of secrets are covered beside this many manifests, the shallowest first.
const MAX_PACKAGE_FOLDERS: usize = 16;
/// Editors' copies are covered for this many hidden files.
const MAX_FILES_WITH_COPIES: usize = 200;
/// Each entry of a frozen folder costs a mount.
const MAX_FROZEN_ENTRIES: usize = 2000;

/// The paths that do not exist, and are to stay out of sight if they come to.
pub(super) fn names_covered_ahead(survey: &Survey) -> BTreeSet<RelPath> {
    let zones = &survey.zones;
    let mut packages: Vec<_> = survey
        .manifests
        .iter()
        .map(|(manifest, _)| manifest.parent())
        .collect();
    packages.sort_by_key(|folder| (folder.components().count(), folder.clone()));
    packages.dedup();
    packages.truncate(MAX_PACKAGE_FOLDERS);

    let mut covered = BTreeSet::new();
    for folder in packages.iter().chain([&RelPath::ROOT]) {
        covered.extend(
            zones
                .expected_secrets()
                .map(|name| folder.join(name.bytes())),
        );
    }
    let is_file = |path: &&RelPath| !survey.baseline.folders.contains_key(path);
    let hidden_files = zones
        .hidden
        .paths()
        .filter(is_file)
        .take(MAX_FILES_WITH_COPIES);
    for file in hidden_files.chain(&zones.harmless) {
        if !zones
            .mask_over(file)
            .is_some_and(|mask| mask.spares_probes())
        {
            covered.extend(zones.editor_copies(file));
        }
    }
    covered.retain(|path| {
        let is_free = !survey.baseline.has(path) && !zones.missing.contains_key(path);
        is_free
            && survey.baseline.folders.contains_key(&path.parent())
            && !zones.is_revealed(path)
            && !zones.hidden.covers(path)
    });
    covered
}

/// Every folder above a path that the layers hide or replace.
pub(super) fn folders(survey: &Survey, covered_ahead: &BTreeSet<RelPath>) -> BTreeSet<RelPath> {
    let zones = &survey.zones;
    let replaced = zones
        .harmless
        .iter()
        .chain(&zones.copies)
        .chain(&survey.dot_gits)
        .chain(covered_ahead);
    let mut folders = BTreeSet::from([RelPath::ROOT]);
    for path in zones.hidden.paths().chain(replaced) {
        for folder in path.ancestors().skip(1) {
            if !folders.insert(folder) {
                break;
            }
        }
    }
    folders
}

impl Layout<'_> {
    /// Whether a sandbox gets something else than the real entry at `path`, and than all that lies below it.
    pub(super) fn is_replaced(&self, path: &RelPath) -> bool {
        path.components().any(|name| name == b".git") || self.survey.zones.hidden.covers(path)
    }

    /// Whether the real entry at `path` can be mounted as it is.
    pub(super) fn is_plain(&self, path: &RelPath) -> bool {
        let zones = &self.survey.zones;
        let is_layered = zones.harmless.contains(path)
            || self.covered_ahead.contains(path)
            || zones.mask_over(path).is_some();
        !is_layered && !self.guarded.contains(path) && !self.is_replaced(path)
    }

    /// The root and the folders above a hidden path, where the agent gets them frozen. Those on the way to a mask have the first claim to the mounts.
    pub fn frozen(&self) -> BTreeSet<RelPath> {
        let Survey {
            zones, baseline, ..
        } = self.survey;
        let opened = self.opened();
        let above_hidden = zones
            .hidden
            .paths()
            .flat_map(|path| path.parent().descent().collect::<Vec<_>>());
        let candidates = [RelPath::ROOT].into_iter().chain(above_hidden);
        let mut frozen = BTreeSet::new();
        let mut entries_left = MAX_FROZEN_ENTRIES;
        for path in candidates {
            let Some(folder) = baseline.folders.get(&path) else {
                continue;
            };
            if frozen.contains(&path) || folder.entries().len() > entries_left {
                continue;
            }
            let is_writable =
                zones.in_scope(&path) || opened.contains(&path) || self.is_in_scratch(&path);
            if !is_writable && !self.is_replaced(&path) && zones.mask_over(&path).is_none() {
                entries_left -= folder.entries().len();
                frozen.insert(path);
            }
        }
        frozen
    }

    pub(super) fn freeze(&self, folder: &RelPath) -> Op {
        let Survey {
            zones, baseline, ..
        } = self.survey;
        let surveyed = baseline.folders[folder]
            .entries()
            .map(|(name, _)| name.to_vec());
        let made = zones
            .missing
            .keys()
            .filter_map(|missing| Some(missing.strip(folder)?.components().next()?.to_vec()));
        let names = surveyed.chain(made).map(|name| RelPath::ROOT.join(&name));
        Op::Freeze {
            at: folder.under(&self.contract.root).into(),
            entries: names.map(|name| (name, Shown::AsItIs)).collect(),
        }
    }
}
