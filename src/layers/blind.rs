//! Layers that hide what was made from the project's files: bytecode, caches and builds.

use super::Layer;
use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Entry, Locked, Step};
use crate::contract::Contract;
use crate::profile::Profiles;
use crate::survey::{Scratch, Zones};
use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blindness {
    /// For a probe that has to build from nothing.
    Builds,
    /// For make. It leaves the build folders, whose tools keep track of headers.
    Objects,
    /// For the agent, when there are holdouts. It also hides those, editors' copies of them, and all ignored files.
    Holdouts,
}

pub fn fill(
    layer: &mut Layer,
    blindness: Blindness,
    contract: &Contract,
    profiles: &Profiles,
    zones: &Zones,
) -> io::Result<()> {
    let project = Tree::open(&contract.root)?;
    let for_holdouts = blindness == Blindness::Holdouts;
    walk::entries(&project, &RelPath::ROOT, Locked::Fail, |entry| {
        let path = &entry.path;
        let is_folder = entry.kind.is_dir();
        if zones.hidden.covers(path) {
            return Ok(Step::Skip);
        }
        if for_holdouts && zones.mask_over(path).is_some() {
            layer.stand_in(path, "")?;
            return Ok(Step::Skip);
        }
        if !is_folder && !for_holdouts && zones.is_tracked(path) {
            return Ok(Step::Skip);
        }
        match zones.scratch_at(path, is_folder) {
            Some(Scratch::Git) => {}
            Some(Scratch::Named) if !for_holdouts && is_folder => return Ok(Step::Enter),
            Some(Scratch::Named) if !for_holdouts && !is_build_product(entry, zones) => {}
            Some(Scratch::Build | Scratch::Dependency) if blindness == Blindness::Objects => {}
            Some(Scratch::Dependency) => hide_caches_in(layer, path, &project, profiles)?,
            Some(_) if is_folder => layer.opaque(path)?,
            Some(_) => layer.whiteout(path)?,
            None if is_folder => return Ok(Step::Enter),
            None => {
                if (for_holdouts && is_copy_of_holdout(path, contract))
                    || is_build_product(entry, zones)
                {
                    layer.whiteout(path)?;
                }
            }
        }
        Ok(Step::Skip)
    })
}

/// Installed packages stay, but tools keep what they compiled from the project among them.
fn hide_caches_in(
    layer: &mut Layer,
    dependencies: &RelPath,
    project: &Tree,
    profiles: &Profiles,
) -> io::Result<()> {
    for (name, _) in project.names(dependencies).unwrap_or_default() {
        if names::any_matches(profiles.every(|profile| &profile.dependency_caches), &name) {
            layer.whiteout(&dependencies.join(&name))?;
        }
    }
    Ok(())
}

/// Recognises `t.py~`, `.t.py.swp`, `#t.py#` and `t.py.orig` beside a holdout `t.py`.
fn is_copy_of_holdout(path: &RelPath, contract: &Contract) -> bool {
    let (folder, name) = path.split();
    let bare_name = name
        .strip_prefix(b".")
        .or(name.strip_prefix(b"#"))
        .unwrap_or(name);
    let mut beside = contract
        .holdout
        .iter()
        .filter(|holdout| holdout.split().0 == folder);
    beside.any(|holdout| {
        matches!(
            bare_name.strip_prefix(holdout.name()),
            Some([b'~' | b'.' | b'#', ..])
        )
    })
}

fn is_build_product(entry: &Entry<'_>, zones: &Zones) -> bool {
    !zones.products.is_empty()
        && tree::file_at(entry.parent, entry.path.name())
            .is_ok_and(|file| zones.is_build_product(&file))
}
