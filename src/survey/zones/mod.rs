//! Says of any path in the project whether it is scratch, protected or masked.

mod copies;

use super::ignored::Ignored;
use super::tools::HostTools;
use super::walk::Note;
use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names::{self, NameMap, NamePattern};
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::profile::{Profile, Profiles, Secret};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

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
    pub fn beside_manifest(profile: &Profile, name: &[u8]) -> Option<Self> {
        let lists = [
            (&profile.dependencies, Self::Dependency),
            (&profile.builds, Self::Build),
        ];
        lists
            .into_iter()
            .find(|(patterns, _)| names::any_matches(*patterns, name))
            .map(|(_, scratch)| scratch)
    }
}

/// Why a path cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mask {
    Secret,
    /// A socket, a FIFO, or a folder that could not be searched for secrets.
    Unsafe,
    /// Only from the agent.
    Holdout,
    /// A git folder that would show this secret.
    History(RelPath),
    /// A git folder that could show this holdout.
    HoldoutHistory(RelPath),
}

impl Mask {
    pub fn spares_probes(&self) -> bool {
        matches!(self, Self::Holdout | Self::HoldoutHistory(_))
    }
}

pub struct Zones<'a> {
    contract: &'a Contract,
    profiles: &'a Profiles,
    /// Scratch that exists, or that is to be made. Ignored paths are not listed.
    pub scratch: BTreeMap<RelPath, Scratch>,
    /// Scratch that does not exist yet, and whether it is a folder.
    pub missing: BTreeMap<RelPath, bool>,
    /// The protected paths that exist, and those of `--protect`.
    pub protected: BTreeSet<RelPath>,
    pub masks: BTreeMap<RelPath, Mask>,
    /// How the files that a compiler or linker wrote begin.
    pub products: Vec<&'a String>,
    /// With the markers: a folder that holds one is not searched for secrets, so no run may add one.
    caches: NameMap<bool>,
    /// Copies of masked files that a build has made.
    pub copies: Vec<RelPath>,
    ignored: Ignored<'a>,
}

impl<'a> Zones<'a> {
    pub(super) fn new(
        contract: &'a Contract,
        profiles: &'a Profiles,
        toolchains: &[&'a Profile],
        notes: &[(RelPath, Note)],
        project: &mut Tree,
    ) -> std::io::Result<Self> {
        let ignore_files = notes
            .iter()
            .filter(|(_, note)| matches!(note, Note::IgnoreFile))
            .filter_map(|(path, _)| {
                Some((
                    path.parent(),
                    String::from_utf8_lossy(&project.read(path, MAX_CONFIG_BYTES).ok()?)
                        .into_owned(),
                ))
            });
        let caches = profiles
            .every(|profile| &profile.caches)
            .map(|name| (&name[..], false));
        let markers = profiles
            .all()
            .flat_map(|profile| {
                profile
                    .dependency_markers
                    .iter()
                    .chain(&profile.build_markers)
            })
            .map(|name| (&name[..], true));
        let mut zones = Self {
            contract,
            profiles,
            ignored: Ignored::new(&contract.scope, ignore_files),
            scratch: BTreeMap::new(),
            missing: BTreeMap::new(),
            protected: contract.protect.iter().cloned().collect(),
            masks: BTreeMap::new(),
            products: toolchains
                .iter()
                .flat_map(|profile| &profile.products)
                .collect(),
            caches: caches.chain(markers).collect(),
            copies: Vec::new(),
        };
        // What a link stands for is as secret, or as sure to be run, as the link's name says.
        let target = |path: &RelPath| {
            RelPath::within(&contract.root, &path::real(&path.under(&contract.root))?)
                .filter(|real| !real.is_root())
        };
        for (path, note) in notes {
            match note {
                Note::Scratch(scratch) => _ = zones.scratch.insert(path.clone(), *scratch),
                Note::Git => _ = zones.scratch.insert(path.clone(), Scratch::Git),
                Note::Channel | Note::Unreadable => {
                    _ = zones.masks.insert(path.clone(), Mask::Unsafe)
                }
                Note::Secret(secret) => {
                    let real = target(path).filter(|real| {
                        project
                            .kind(real)
                            .is_some_and(|kind| kind.is_dir() == secret.folders)
                    });
                    let real = real.filter(|real| {
                        is_secret(secret, path, || project.read(real, MAX_CONFIG_BYTES).ok())
                    });
                    zones.masks.extend(
                        real.filter(|_| !path.is_in_any(&contract.reveal))
                            .map(|real| (real, Mask::Secret)),
                    );
                }
                Note::Protected(pattern) => {
                    let whole = RelPath::parse(pattern.as_bytes())
                        .map(|tail| path.parent().join(tail.bytes()));
                    let whole = whole
                        .filter(|whole| whole.under(&contract.root).symlink_metadata().is_ok());
                    zones.protected.extend(
                        whole
                            .iter()
                            .flat_map(|whole| target(whole).into_iter().chain([whole.clone()])),
                    );
                }
                Note::Manifest(_) | Note::Source(_) | Note::IgnoreFile => {}
            }
        }
        zones
            .masks
            .retain(|path, mask| *mask == Mask::Unsafe || !path.is_in_any(&contract.reveal));
        // A holdout that is a secret stays one.
        contract
            .holdout
            .iter()
            .for_each(|path| _ = zones.masks.entry(path.clone()).or_insert(Mask::Holdout));
        zones.masks.extend(
            contract
                .hide
                .iter()
                .map(|path| (path.clone(), Mask::Secret)),
        );
        zones.copies = copies::find(&zones, toolchains, project)?;
        let protected = std::mem::take(&mut zones.protected);
        zones.protected = protected
            .into_iter()
            .filter(|path| !zones.lifts_protection(path))
            .collect();
        Ok(zones)
    }

    pub(super) fn masked_as(&self, wanted: &Mask) -> impl Iterator<Item = &RelPath> {
        self.masks
            .iter()
            .filter(move |(_, mask)| *mask == wanted)
            .map(|(path, _)| path)
    }

    pub(super) fn scratch_of_kind(&self, wanted: Scratch) -> impl Iterator<Item = &RelPath> {
        self.scratch
            .iter()
            .filter(move |(_, kind)| **kind == wanted)
            .map(|(path, _)| path)
    }

    /// Adds the scratch that flags and profiles name, whether or not it exists.
    pub(super) fn add_missing(
        &mut self,
        manifests: &[(RelPath, &Profile)],
        tools: &HostTools,
        project: &mut Tree,
    ) {
        let mut named: Vec<_> = self
            .contract
            .scratch
            .iter()
            .map(|path| (path.clone(), true, Scratch::Named))
            .collect();
        named.extend(
            tools
                .stores_inside
                .iter()
                .map(|path| (path.clone(), true, Scratch::Build)),
        );
        for profile in self
            .profiles
            .all()
            .filter(|profile| !profile.create.is_empty())
        {
            let folders: BTreeSet<_> = manifests
                .iter()
                .filter(|(_, own)| own.name == profile.name)
                .map(|(path, _)| path.parent())
                .collect();
            // The members of a workspace build at its top. A project of its own may lie around the work.
            let around = |path: &RelPath| path.ancestors().find(|above| folders.contains(above));
            let worked_in: BTreeSet<_> = self
                .contract
                .scope
                .iter()
                .chain([&self.contract.cwd])
                .filter_map(around)
                .collect();
            let is_top = |folder: &RelPath| folder.is_root() || around(&folder.parent()).is_none();
            let is_near_work = |folder: &RelPath| {
                self.in_scope(folder) || worked_in.iter().any(|work| work.starts_with(folder))
            };
            for folder in folders.iter().filter(|folder| {
                worked_in.contains(folder)
                    || (is_top(folder) && (is_near_work(folder) || folders.len() < 16))
            }) {
                for name in &profile.create {
                    let Some(tail) = RelPath::parse(name.trim_end_matches('/').as_bytes()) else {
                        continue;
                    };
                    let (path, is_folder) = (folder.join(tail.bytes()), name.ends_with('/'));
                    if project.kind(&path).is_none() && (is_folder || is_top(folder)) {
                        named.push((
                            path,
                            is_folder,
                            Scratch::beside_manifest(profile, tail.bytes())
                                .unwrap_or(Scratch::Cache),
                        ));
                    }
                }
            }
        }
        for (path, is_folder, scratch) in named {
            if !self.leads_to_scope(&path) && self.mask_over(&path).is_none() {
                self.missing.extend(
                    project
                        .kind(&path)
                        .is_none()
                        .then(|| (path.clone(), is_folder)),
                );
                self.scratch.entry(path).or_insert(scratch);
            }
        }
    }

    pub fn in_scope(&self, path: &RelPath) -> bool {
        path.is_in_any(&self.contract.scope)
    }

    /// Whether `path` is a scope or a folder above one.
    pub fn leads_to_scope(&self, path: &RelPath) -> bool {
        self.contract
            .scope
            .iter()
            .any(|scope| scope.starts_with(path))
    }

    /// Whether a compiler or linker of one of the project's toolchains wrote `file`.
    pub fn is_build_product(&self, file: &File) -> bool {
        let mut head = [0; 16];
        if self.products.is_empty() || file.read_at(&mut head, 0).is_err() {
            return false;
        }
        self.products
            .iter()
            .any(|magic| head.starts_with(magic.as_bytes()))
    }

    pub fn is_cache_name(&self, name: &[u8]) -> bool {
        self.caches.find(name).any(|is_marker| !is_marker)
    }

    pub fn has_ignore_files(&self) -> bool {
        !self.ignored.is_empty()
    }

    /// Whether `path` itself is scratch, for one who walks down from the root and stops at the first.
    pub fn scratch_at(&self, path: &RelPath, is_folder: bool) -> Option<Scratch> {
        // On a filesystem that folds case, git would find its folder under any spelling.
        if path.name().eq_ignore_ascii_case(b".git") {
            return Some(Scratch::Git);
        }
        if path.is_root() || self.leads_to_scope(path) {
            return None;
        }
        let cache = || self.caches.has(path.name()).then_some(Scratch::Cache);
        let ignored = || {
            self.ignored
                .names(path, is_folder)
                .then_some(Scratch::Named)
        };
        self.scratch
            .get(path)
            .copied()
            .or_else(cache)
            .or_else(ignored)
    }

    /// Whether `path` is scratch, or lies in scratch.
    pub fn scratch_over(&self, path: &RelPath, is_folder: bool) -> Option<Scratch> {
        path.descent()
            .find_map(|step| self.scratch_at(&step, is_folder || step != *path))
    }

    /// Whether a folder that a run has just made is scratch, by what it holds or by a manifest beside it.
    pub fn new_scratch(
        &self,
        path: &RelPath,
        mut exists: impl FnMut(&RelPath) -> bool,
    ) -> Option<Scratch> {
        let mut has = |folder: &RelPath, names: &[NamePattern]| {
            names
                .iter()
                .filter_map(|name| RelPath::parse(name.as_bytes()))
                .any(|name| exists(&folder.join(name.bytes())))
        };
        let scratch = self.profiles.all().find_map(|profile| {
            let anchored = Scratch::beside_manifest(profile, path.name())
                .filter(|_| has(&path.parent(), &profile.manifests));
            let markers = [
                (&profile.dependency_markers, Scratch::Dependency),
                (&profile.build_markers, Scratch::Build),
            ];
            // Any folder can be given a marker, so one that has no scratch name is discarded in plain sight.
            anchored.or_else(|| {
                markers
                    .into_iter()
                    .any(|(names, _)| has(path, names))
                    .then_some(Scratch::Named)
            })
        });
        scratch.filter(|_| !self.leads_to_scope(path))
    }

    fn lifts_protection(&self, protected: &RelPath) -> bool {
        !self.contract.untrusted
            && self
                .contract
                .scope
                .iter()
                .any(|scope| scope.starts_with(protected))
    }

    pub fn is_protected(&self, path: &RelPath) -> bool {
        let by_name = |pattern: &String| {
            let ends = memchr::memmem::find_iter(path.bytes(), pattern.as_bytes())
                .map(|start| start + pattern.len());
            let mut found = ends.filter_map(|end| RelPath::parse(&path.bytes()[..end]));
            found.any(|above| {
                above.ends_with(pattern.as_bytes())
                    && path.starts_with(&above)
                    && !self.lifts_protection(&above)
            })
        };
        path.is_in_any(&self.protected)
            || self
                .profiles
                .every(|profile| &profile.protected)
                .any(by_name)
    }

    /// Whether a link at `path` would decide what a protected path is, as one named `.github` would.
    pub fn leads_to_protected(&self, path: &RelPath) -> bool {
        let leads = |pattern: &String| {
            pattern
                .match_indices('/')
                .any(|(slash, _)| path.ends_with(&pattern.as_bytes()[..slash]))
        };
        self.protected
            .iter()
            .any(|protected| protected.is_below(path))
            || self.profiles.every(|profile| &profile.protected).any(leads)
    }

    pub fn mask_over(&self, path: &RelPath) -> Option<&Mask> {
        self.masks
            .range(..=path)
            .rev()
            .find(|(masked, _)| path.starts_with(masked))
            .map(|(_, mask)| mask)
    }
}

pub(super) fn is_secret(
    rule: &Secret,
    path: &RelPath,
    read: impl FnOnce() -> Option<Vec<u8>>,
) -> bool {
    if names::any_matches(&rule.except, path.name())
        || path
            .parent()
            .components()
            .any(|name| names::any_matches(&rule.except_in, name))
    {
        return false;
    }
    if rule.if_holds.is_empty() && rule.unless_holds.is_empty() {
        return true;
    }
    let Some(bytes) = read().filter(|bytes| (bytes.len() as u64) < MAX_CONFIG_BYTES) else {
        return true;
    };
    let holds = |marks: &[String]| {
        marks
            .iter()
            .any(|mark| memchr::memmem::find(&bytes, mark.as_bytes()).is_some())
    };
    holds(&rule.if_holds) || !(rule.unless_holds.is_empty() || holds(&rule.unless_holds))
}
