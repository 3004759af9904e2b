//! The paths in the project that a sandbox may not read.

use super::{Zones, real_inside};
use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::profile::Secret;
use crate::survey::walk::Note;
use std::collections::BTreeMap;

/// Why a path cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mask {
    Secret,
    /// A socket, a FIFO, or a folder that could not be searched for secrets.
    Unsafe,
    /// Tests that only the probes may read.
    Holdout,
    /// A git folder that would show this secret.
    History(RelPath),
    /// A git folder that could show this holdout.
    HoldoutHistory(RelPath),
}

impl Mask {
    /// Whether the probes may read the path all the same.
    pub fn spares_probes(&self) -> bool {
        matches!(self, Self::Holdout | Self::HoldoutHistory(_))
    }
}

impl Zones<'_> {
    /// The nearest mask at or above `path`.
    pub fn mask_over(&self, path: &RelPath) -> Option<&Mask> {
        let mut earlier = self.masks.range(..=path);
        let (_, mask) = earlier.rfind(|(masked, _)| path.starts_with(masked))?;
        Some(mask)
    }

    pub(in crate::survey) fn masked_as(&self, wanted: &Mask) -> impl Iterator<Item = &RelPath> {
        self.masks
            .iter()
            .filter(move |(_, mask)| *mask == wanted)
            .map(|(path, _)| path)
    }
}

/// The masks that the project's names and the contract ask for. Those on git's folders are added later.
pub(super) fn find(
    contract: &Contract,
    notes: &[(RelPath, Note)],
    project: &mut Tree,
) -> BTreeMap<RelPath, Mask> {
    let mut masks = BTreeMap::new();
    for (path, note) in notes {
        match note {
            Note::Channel | Note::Unreadable => {
                masks.insert(path.clone(), Mask::Unsafe);
            }
            Note::Secret(rule) if !path.is_in_any(&contract.reveal) => {
                if let Some(secret) = secret_behind(path, rule, contract, project) {
                    masks.insert(secret, Mask::Secret);
                }
            }
            _ => {}
        }
    }
    // `--reveal` may name the target of a link as well as the link. It never reveals what is unsafe.
    masks.retain(|path, mask| *mask == Mask::Unsafe || !path.is_in_any(&contract.reveal));
    for path in &contract.holdout {
        // A holdout that is a secret stays one.
        masks.entry(path.clone()).or_insert(Mask::Holdout);
    }
    for path in &contract.hide {
        masks.insert(path.clone(), Mask::Secret);
    }
    masks
}

/// What to mask for a `path` whose name matches `rule`. If it is a link, its target is as secret as its name says.
fn secret_behind(
    path: &RelPath,
    rule: &Secret,
    contract: &Contract,
    project: &mut Tree,
) -> Option<RelPath> {
    let real = real_inside(&contract.root, path)?;
    if project.kind(&real)?.is_dir() != rule.folders {
        return None;
    }
    let read = || project.read(&real, MAX_CONFIG_BYTES).ok();
    is_secret(rule, path, read).then_some(real)
}

/// Whether a `path` whose name matches `rule` is a secret. `read` is called only if its contents matter.
pub fn is_secret(rule: &Secret, path: &RelPath, read: impl FnOnce() -> Option<Vec<u8>>) -> bool {
    let is_fixture = path
        .parent()
        .components()
        .any(|name| names::any_matches(&rule.except_in, name));
    if is_fixture || names::any_matches(&rule.except, path.name()) {
        return false;
    }
    if rule.if_holds.is_empty() && rule.unless_holds.is_empty() {
        return true;
    }
    // A file that cannot be read to its end may hold anything.
    let Some(bytes) = read().filter(|bytes| (bytes.len() as u64) < MAX_CONFIG_BYTES) else {
        return true;
    };
    if holds_any(&bytes, &rule.if_holds) {
        return true;
    }
    !rule.unless_holds.is_empty() && !holds_any(&bytes, &rule.unless_holds)
}

fn holds_any(bytes: &[u8], marks: &[String]) -> bool {
    marks
        .iter()
        .any(|mark| memchr::memmem::find(bytes, mark.as_bytes()).is_some())
}
