//! What all sandboxes of a run share in their view of the project: where overlays start, and what can be written.

use super::guarded;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::model::PRIVATE;
use crate::survey::{Scratch, Survey, System};
use std::collections::{BTreeMap, BTreeSet};

/// The most entries of one folder that are each given a mount.
const MAX_PINS: usize = 400;
const MAX_CACHE_MOUNTS: usize = 64;
const MAX_SCRATCH_MOUNTS: usize = 2000;

/// The shape of the project's mounts, from which each sandbox's `Plan` is made.
pub struct Layout<'a> {
    pub(super) contract: &'a Contract,
    pub(super) survey: &'a Survey<'a>,
    pub(super) system: &'a System,
    /// The folders that are overlaid each by itself, and whether the real one can be a layer. It cannot where a mount
    /// lies below it; then the scaffold has a copy of its files, and each folder in it is overlaid in turn.
    pub roots: BTreeMap<RelPath, bool>,
    /// The scratch folders that get a mount where they are not writable already.
    pub(super) scratch: Vec<RelPath>,
    /// The names of secrets and of editors' copies that are hidden before they exist.
    pub covered_ahead: BTreeSet<RelPath>,
    pub(super) guarded: BTreeSet<RelPath>,
}

impl<'a> Layout<'a> {
    pub fn new(contract: &'a Contract, survey: &'a Survey<'a>, system: &'a System) -> Self {
        let covered_ahead = guarded::names_covered_ahead(survey);
        Self {
            guarded: guarded::folders(survey, &covered_ahead),
            covered_ahead,
            contract,
            survey,
            system,
            roots: overlay_roots(survey),
            scratch: scratch_to_mount(survey),
        }
    }

    /// Opened folders with too many entries to pin. There, a write outside the scope is caught only after the run.
    pub fn crowded(&self) -> Vec<RelPath> {
        let opened = self.opened().into_iter();
        opened.filter(|folder| self.is_crowded(folder)).collect()
    }

    /// Whether the project's root is the top of a git work tree.
    pub fn is_repository(&self) -> bool {
        self.survey
            .repositories
            .iter()
            .any(|repository| repository.work_tree.is_root())
    }

    /// Whether the project lies outside every folder that Landlock grants for the sandbox's own use.
    pub fn is_under_landlock(&self) -> bool {
        !PRIVATE
            .iter()
            .any(|private| self.contract.root.starts_with(private))
    }

    /// Whether the agent could write at or below `path`, or has to pass through it to write.
    pub fn is_on_the_way(&self, path: &RelPath) -> bool {
        let mut writable = self.contract.scope.iter().chain(&self.scratch);
        writable.any(|area| area.starts_with(path) || path.starts_with(area))
    }

    /// The folders outside the scope that must be writable, because a scope in them is a file or does not exist yet.
    pub(super) fn opened(&self) -> BTreeSet<RelPath> {
        self.contract
            .scope
            .iter()
            .map(|scope| self.nearest_folder(scope))
            .filter(|folder| !self.survey.zones.in_scope(folder))
            .collect()
    }

    /// The nearest folder that exists, at or above `path`.
    pub(super) fn nearest_folder(&self, path: &RelPath) -> RelPath {
        let nearest = self.survey.baseline.nearest_surveyed(path);
        nearest.map_or(RelPath::ROOT, |(folder, _)| folder)
    }

    pub(super) fn is_in_scratch(&self, path: &RelPath) -> bool {
        // None lies in another, so only the one before `path` can hold it.
        let after = self.scratch.partition_point(|scratch| scratch <= path);
        self.scratch[..after]
            .last()
            .is_some_and(|scratch| path.starts_with(scratch))
    }

    pub(super) fn is_crowded(&self, folder: &RelPath) -> bool {
        let surveyed = self.survey.baseline.folders.get(folder);
        surveyed.is_some_and(|folder| folder.entries().len() > MAX_PINS)
    }

    /// The one of `roots` whose overlay holds `path`.
    pub(super) fn overlay_root_of(&self, path: &RelPath) -> RelPath {
        let nearest = path
            .ancestors()
            .find(|above| self.roots.contains_key(above));
        nearest.unwrap_or(RelPath::ROOT)
    }
}

fn overlay_roots(survey: &Survey) -> BTreeMap<RelPath, bool> {
    let mut roots = BTreeMap::new();
    let mut pending = vec![RelPath::ROOT];
    while let Some(path) = pending.pop() {
        let is_shown = !survey.zones.hidden.covers(&path);
        let holds_mount = is_shown && survey.mounts.iter().any(|mount| mount.is_below(&path));
        if holds_mount && let Some(folder) = survey.baseline.folders.get(&path) {
            for (name, is_folder) in folder.entries() {
                if is_folder {
                    pending.push(path.join(name));
                }
            }
        }
        roots.insert(path, !holds_mount);
    }
    roots
}

/// The outermost scratch paths, sorted.
fn scratch_to_mount(survey: &Survey) -> Vec<RelPath> {
    let zones = &survey.zones;
    let mut scratch = Vec::new();
    let mut caches = Vec::new();
    for (path, kind) in &zones.scratch {
        if *kind == Scratch::Cache && !zones.missing.contains_key(path) {
            caches.push(path);
        } else {
            scratch.push(path);
        }
    }
    // A project may have a cache in every folder, and tools do without one that they cannot write to.
    caches.truncate(MAX_CACHE_MOUNTS);
    scratch.extend(caches);
    if zones.has_ignore_files() {
        let folders = survey.baseline.folders.keys();
        scratch.extend(folders.filter(|path| zones.scratch_at(path, true).is_some()));
    }
    scratch.sort();
    scratch.dedup_by(|later, earlier| later.starts_with(earlier));
    scratch.truncate(MAX_SCRATCH_MOUNTS);
    scratch.into_iter().cloned().collect()
}
