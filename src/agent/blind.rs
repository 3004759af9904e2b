//! Hides from the agent whatever may have been made from a holdout: bytecode, caches, builds and ignored files.

use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::seal;
use crate::stage::Stage;
use crate::survey::Scratch;
use std::io;
use std::path::PathBuf;

/// The layer that does so, if the contract has holdouts.
pub fn blind(stage: &Stage) -> io::Result<Option<PathBuf>> {
    if stage.contract.holdout.is_empty() {
        return Ok(None);
    }
    let (zones, path, mut project) = (&stage.survey.zones, stage.work.slot(), Tree::open(&stage.contract.root)?);
    stage.layer(&path, |layer| {
        let mut ahead = vec![RelPath::ROOT];
        while let Some(folder) = ahead.pop() {
            for (name, kind) in project.names(&folder)? {
                let entry = folder.join(&name);
                match zones.scratch_at(&entry, kind.is_dir()) {
                    _ if zones.mask_over(&entry).is_some() => {}
                    Some(Scratch::Git) => {}
                    Some(Scratch::Dependency) => {
                        let is_cache = |name: &[u8]| {
                            names::any_matches(stage.profiles.every(|profile| &profile.dependency_caches), name)
                        };
                        let mut caches =
                            project.names(&entry).unwrap_or_default().into_iter().filter(|(name, _)| is_cache(name));
                        caches.try_for_each(|(name, _)| layer.whiteout(&entry.join(&name)))?;
                    }
                    Some(_) if kind.is_dir() => layer.opaque(&entry)?,
                    Some(_) => layer.whiteout(&entry)?,
                    None if kind.is_dir() => ahead.push(entry),
                    None if !zones.products.is_empty()
                        && project.file(&entry).is_ok_and(|file| seal::is_product(zones, &file)) =>
                    {
                        layer.whiteout(&entry)?
                    }
                    None => {}
                }
            }
        }
        Ok(())
    })?;
    Ok(Some(path))
}
