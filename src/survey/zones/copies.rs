//! Finds the copies of secret files that a build has made. The survey's own walk does not enter build folders.

use super::{Scratch, Zones};
use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::base::walk::{self, Locked, Step};
use crate::profile::Profile;
use std::collections::BTreeSet;
use std::io;

/// Entries with a secret's name at the top of a build folder, or anywhere in the part that resources are copied to.
pub(super) fn find(
    zones: &Zones,
    toolchains: &[&Profile],
    project: &Tree,
) -> io::Result<Vec<RelPath>> {
    let secret_names: BTreeSet<_> = zones.hidden.secrets().map(RelPath::name).collect();
    let mut copies = Vec::new();
    if secret_names.is_empty() {
        return Ok(copies);
    }
    let holds_resources = |name: &[u8]| {
        let patterns = toolchains.iter().flat_map(|profile| &profile.resources);
        names::any_matches(patterns, name)
    };
    for build in zones.scratch_of_kind(Scratch::Build) {
        walk::entries(project, build, Locked::Skip, |entry| {
            let name = entry.path.name();
            if secret_names.contains(name) {
                copies.push(entry.path.clone());
                return Ok(Step::Skip);
            }
            let is_at_top = entry.path.parent() == *build;
            if is_at_top && !holds_resources(name) {
                return Ok(Step::Skip);
            }
            Ok(Step::Enter)
        })?;
    }
    Ok(copies)
}
