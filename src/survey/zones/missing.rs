//! Adds the scratch that flags and profiles ask for. A build could not make it in a read-only project.

use super::{Scratch, Zones};
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::profile::Profile;
use std::collections::BTreeSet;

/// From this many manifest folders of one toolchain on, only those near the work are given scratch.
const MANY_MANIFEST_FOLDERS: usize = 16;

/// A path that is to be scratch, whether or not it exists.
struct WantedScratch {
    path: RelPath,
    is_folder: bool,
    kind: Scratch,
}

impl Zones<'_> {
    /// Adds the paths of `--scratch`, the stores that lie in the project, and what each profile's `create` lists.
    pub(in crate::survey) fn add_missing(
        &mut self,
        manifests: &[(RelPath, &Profile)],
        stores_inside: &[RelPath],
        project: &mut Tree,
    ) {
        let mut wanted = Vec::new();
        for (paths, kind) in [
            (&self.contract.scratch[..], Scratch::Named),
            (stores_inside, Scratch::Build),
        ] {
            wanted.extend(paths.iter().map(|path| WantedScratch {
                path: path.clone(),
                is_folder: true,
                kind,
            }));
        }
        for profile in self.profiles.all() {
            wanted.extend(self.to_create(profile, manifests, project));
        }
        for WantedScratch {
            path,
            is_folder,
            kind,
        } in wanted
        {
            if self.leads_to_scope(&path) || self.mask_over(&path).is_some() {
                continue;
            }
            if project.kind(&path).is_none() {
                self.missing.insert(path.clone(), is_folder);
            }
            self.scratch.entry(path).or_insert(kind);
        }
    }

    /// The entries of `profile`'s `create` that are missing where a build is likely to run.
    fn to_create(
        &self,
        profile: &Profile,
        manifests: &[(RelPath, &Profile)],
        project: &mut Tree,
    ) -> Vec<WantedScratch> {
        let mut wanted = Vec::new();
        if profile.create.is_empty() {
            return wanted;
        }
        let folders = ManifestFolders::of(profile, manifests);
        for folder in self.likely_build_places(&folders) {
            for entry in &profile.create {
                let is_folder = entry.ends_with('/');
                let Some(name) = RelPath::parse(entry.trim_end_matches('/').as_bytes()) else {
                    continue;
                };
                let path = folder.join(name.bytes());
                // A file, such as a lock file, is written only at the top of a workspace.
                if project.kind(&path).is_none() && (is_folder || folders.is_top(folder)) {
                    let kind =
                        Scratch::beside_manifest(profile, name.bytes()).unwrap_or(Scratch::Cache);
                    wanted.push(WantedScratch {
                        path,
                        is_folder,
                        kind,
                    });
                }
            }
        }
        wanted
    }

    /// The members of a workspace build at its top. But the manifest nearest to the work may be a project of its own.
    fn likely_build_places<'f>(&self, folders: &'f ManifestFolders) -> Vec<&'f RelPath> {
        let work = self.contract.scope.iter().chain([&self.contract.cwd]);
        let worked_in: BTreeSet<_> = work.filter_map(|path| folders.nearest(path)).collect();
        let are_few = folders.0.len() < MANY_MANIFEST_FOLDERS;
        let mut places = Vec::new();
        for folder in &folders.0 {
            let is_near_work =
                self.in_scope(folder) || worked_in.iter().any(|work| work.starts_with(folder));
            if worked_in.contains(folder) || (folders.is_top(folder) && (is_near_work || are_few)) {
                places.push(folder);
            }
        }
        places
    }
}

/// The folders that hold a manifest of one toolchain.
struct ManifestFolders(BTreeSet<RelPath>);

impl ManifestFolders {
    fn of(profile: &Profile, manifests: &[(RelPath, &Profile)]) -> Self {
        let own = manifests
            .iter()
            .filter(|(_, owner)| owner.name == profile.name);
        Self(own.map(|(manifest, _)| manifest.parent()).collect())
    }

    /// The nearest of them at or above `path`.
    fn nearest(&self, path: &RelPath) -> Option<RelPath> {
        path.ancestors().find(|above| self.0.contains(above))
    }

    /// Whether none of them lies above `folder`.
    fn is_top(&self, folder: &RelPath) -> bool {
        folder.is_root() || self.nearest(&folder.parent()).is_none()
    }
}
