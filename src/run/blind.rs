//! Layers that hide what was made from the project's files: bytecode, caches and builds.

use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::{lock, names};
use crate::layers::Layer;
use crate::run::context::RunContext;
use crate::survey::Scratch;
use std::io;
use std::path::PathBuf;

impl RunContext<'_> {
    /// Hides whatever may have been made from a holdout, if there is one: ignored files and editors' copies too.
    pub fn blind_to_holdouts(&self) -> io::Result<Option<PathBuf>> {
        let mut made = lock(&self.holdouts_blind);
        if made.is_none() && !self.contract.holdout.is_empty() {
            *made = Some(self.blind(true)?);
        }
        Ok(made.clone())
    }

    /// Makes a probe build from nothing.
    pub fn blind_to_builds(&self) -> io::Result<PathBuf> {
        self.blind(false)
    }

    fn blind(&self, for_holdouts: bool) -> io::Result<PathBuf> {
        let path = self.work.slot();
        self.layer(&path, |layer| self.hide(layer, for_holdouts))
            .map(|()| path)
    }

    fn hide(&self, layer: &mut Layer, for_holdouts: bool) -> io::Result<()> {
        let (zones, mut project, mut ahead) = (
            &self.survey.zones,
            Tree::open(&self.contract.root)?,
            vec![RelPath::ROOT],
        );
        let is_copy = |entry: &RelPath| {
            let mut beside = self
                .contract
                .holdout
                .iter()
                .filter(|holdout| holdout.split().0 == entry.split().0);
            // As in `t.py~`, `.t.py.swp`, `#t.py#` and `t.py.orig`.
            let bare = entry
                .name()
                .strip_prefix(b".")
                .or(entry.name().strip_prefix(b"#"))
                .unwrap_or(entry.name());
            beside.any(|holdout| {
                bare.strip_prefix(holdout.name())
                    .is_some_and(|rest| rest.first().is_some_and(|next| b"~.#".contains(next)))
            })
        };
        while let Some(folder) = ahead.pop() {
            for (name, kind) in project.names(&folder)? {
                let entry = folder.join(&name);
                match zones.scratch_at(&entry, kind.is_dir()) {
                    _ if zones
                        .mask_over(&entry)
                        .is_some_and(|mask| for_holdouts || !mask.spares_probes()) => {}
                    Some(Scratch::Git) => {}
                    Some(Scratch::Named) if !for_holdouts => {}
                    Some(Scratch::Dependency) => {
                        let is_cache = |name: &[u8]| {
                            names::any_matches(
                                self.profiles.every(|profile| &profile.dependency_caches),
                                name,
                            )
                        };
                        let mut caches = project
                            .names(&entry)
                            .unwrap_or_default()
                            .into_iter()
                            .filter(|(name, _)| is_cache(name));
                        caches.try_for_each(|(name, _)| layer.whiteout(&entry.join(&name)))?;
                    }
                    Some(_) if kind.is_dir() => layer.opaque(&entry)?,
                    Some(_) => layer.whiteout(&entry)?,
                    None if kind.is_dir() => ahead.push(entry),
                    None if for_holdouts && is_copy(&entry) => layer.whiteout(&entry)?,
                    None if !zones.products.is_empty()
                        && project
                            .file(&entry)
                            .is_ok_and(|file| zones.is_build_product(&file)) =>
                    {
                        layer.whiteout(&entry)?
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }
}
