//! The paths that a sandbox may write to, and that never merge.

use super::Zones;
use crate::base::names::{self, NameMap, NamePattern};
use crate::base::path::RelPath;
use crate::profile::{Profile, Profiles};
use crate::survey::walk::Note;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// How much of a file is compared with the profiles' `products`.
const PRODUCT_HEAD_BYTES: usize = 16;

/// Why a path is writable and thrown away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scratch {
    Git,
    Dependency,
    Build,
    Cache,
    /// By `.gitignore` or `--scratch`. It may be somebody's work, so a discard in scope is named.
    Named,
}

impl Scratch {
    /// What a folder called `name` is, when it stands beside one of `profile`'s manifests.
    pub fn beside_manifest(profile: &Profile, name: &[u8]) -> Option<Self> {
        if names::any_matches(&profile.dependencies, name) {
            Some(Self::Dependency)
        } else if names::any_matches(&profile.builds, name) {
            Some(Self::Build)
        } else {
            None
        }
    }
}

/// Why a name is scratch at any depth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Throwaway {
    Cache,
    /// A folder that holds a marker is not searched for secrets, so no run may add one.
    Marker,
}

pub(super) fn throwaway_names(profiles: &Profiles) -> NameMap<Throwaway> {
    let mut entries = Vec::new();
    for profile in profiles.all() {
        for name in &profile.caches {
            entries.push((name.as_str(), Throwaway::Cache));
        }
        for name in markers(profile) {
            entries.push((name.as_str(), Throwaway::Marker));
        }
    }
    entries.into_iter().collect()
}

fn markers(profile: &Profile) -> impl Iterator<Item = &NamePattern> {
    profile
        .dependency_markers
        .iter()
        .chain(&profile.build_markers)
}

/// The scratch that the survey's walk came upon.
pub(super) fn existing(notes: &[(RelPath, Note)]) -> BTreeMap<RelPath, Scratch> {
    let mut scratch = BTreeMap::new();
    for (path, note) in notes {
        let kind = match note {
            Note::Scratch(kind) => *kind,
            Note::Git => Scratch::Git,
            _ => continue,
        };
        scratch.insert(path.clone(), kind);
    }
    scratch
}

impl Zones<'_> {
    /// Whether `path` itself is scratch by its name and place, tracked or not. The folders above it are not looked at, so this is for a walk from the root
    /// that stops at the first scratch it meets.
    pub fn scratch_at(&self, path: &RelPath, is_folder: bool) -> Option<Scratch> {
        if is_dot_git(path) {
            return Some(Scratch::Git);
        }
        if path.is_root() || self.leads_to_scope(path) {
            return None;
        }
        if let Some(kind) = self.scratch.get(path) {
            return Some(*kind);
        }
        if self.throwaway_names.has(path.name()) {
            return Some(Scratch::Cache);
        }
        self.git_rules
            .ignores(path, is_folder)
            .then_some(Scratch::Named)
    }

    /// Like `scratch_at`, for deciding what merges. What git tracks is source, wherever it lies, so a walk goes on
    /// into a scratch folder that holds any. The other entries of that folder are scratch like the folder.
    pub fn untracked_scratch_at(&self, path: &RelPath, is_folder: bool) -> Option<Scratch> {
        if is_dot_git(path) {
            return Some(Scratch::Git);
        }
        if self.is_tracked(path) || self.leads_to_scope(path) {
            return None;
        }
        let own = self.scratch_at(path, is_folder);
        let parent = path.parent();
        if own.is_some() || !self.is_tracked(&parent) {
            return own;
        }
        parent
            .descent()
            .find_map(|above| self.scratch_at(&above, true))
    }

    /// Whether `path` is tracked by git, or is a folder that holds something tracked.
    pub fn is_tracked(&self, path: &RelPath) -> bool {
        self.git_rules.tracks(path)
    }

    /// Whether `path` is scratch or lies in scratch, and is not tracked.
    pub fn scratch_over(&self, path: &RelPath, is_folder: bool) -> Option<Scratch> {
        path.descent()
            .find_map(|step| self.untracked_scratch_at(&step, is_folder || step != *path))
    }

    /// Whether a profile spells out `name` as that of a cache, a build folder or a folder of packages.
    ///
    /// A pattern such as `*.lo` is no such word: somebody's notes can match it too.
    pub fn is_well_known(&self, name: &[u8]) -> bool {
        self.profiles.all().into_iter().any(|profile| {
            let lists = [&profile.caches, &profile.builds, &profile.dependencies];
            let mut patterns = lists.into_iter().flatten();
            patterns.any(|pattern| pattern.as_str().as_bytes() == name)
        })
    }

    /// Whether a folder that a run has just made is scratch, by what it holds or by a manifest beside it.
    pub fn new_scratch(
        &self,
        path: &RelPath,
        mut exists: impl FnMut(&RelPath) -> bool,
    ) -> Option<Scratch> {
        if self.leads_to_scope(path) {
            return None;
        }
        for profile in self.profiles.all() {
            if let Some(kind) = Scratch::beside_manifest(profile, path.name())
                && holds_any(&path.parent(), &profile.manifests, &mut exists)
            {
                return Some(kind);
            }
            // A run can put a marker into any folder, so such a folder is `Named` and its discard is reported.
            if holds_any(path, markers(profile), &mut exists) {
                return Some(Scratch::Named);
            }
        }
        None
    }

    pub(in crate::survey) fn scratch_of_kind(
        &self,
        wanted: Scratch,
    ) -> impl Iterator<Item = &RelPath> {
        self.scratch
            .iter()
            .filter(move |(_, kind)| **kind == wanted)
            .map(|(path, _)| path)
    }

    /// Whether a compiler or linker of one of the project's toolchains wrote `file`.
    pub fn is_build_product(&self, file: &File) -> bool {
        let mut head = [0; PRODUCT_HEAD_BYTES];
        if self.products.is_empty() || file.read_at(&mut head, 0).is_err() {
            return false;
        }
        self.products
            .iter()
            .any(|magic| head.starts_with(magic.as_bytes()))
    }

    /// Whether `name` is one of the profiles' `caches`.
    pub fn is_cache_name(&self, name: &[u8]) -> bool {
        self.throwaway_names
            .find(name)
            .any(|why| *why == Throwaway::Cache)
    }

    pub fn has_ignore_files(&self) -> bool {
        !self.git_rules.ignores_nothing()
    }
}

/// On a filesystem that folds case, git would find its folder under any spelling.
fn is_dot_git(path: &RelPath) -> bool {
    path.name().eq_ignore_ascii_case(b".git")
}

/// Whether `folder` has an entry with one of `names`, each taken literally.
fn holds_any<'n>(
    folder: &RelPath,
    names: impl IntoIterator<Item = &'n NamePattern>,
    mut exists: impl FnMut(&RelPath) -> bool,
) -> bool {
    names
        .into_iter()
        .filter_map(|name| RelPath::parse(name.as_bytes()))
        .any(|name| exists(&folder.join(name.bytes())))
}
