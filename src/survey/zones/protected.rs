//! The paths that stay read-only inside the scope, mostly because the host runs them by itself.

use super::{Zones, real_inside};
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::survey::walk::Note;
use std::collections::BTreeSet;

/// The paths of `--protect`, and those of the profiles that exist in the project.
pub(super) fn find(contract: &Contract, notes: &[(RelPath, Note)]) -> BTreeSet<RelPath> {
    let mut protected: BTreeSet<_> = contract.protect.iter().cloned().collect();
    for (first_name, note) in notes {
        let Note::Protected(pattern) = note else {
            continue;
        };
        let Some(pattern) = RelPath::parse(pattern.as_bytes()) else {
            continue;
        };
        let path = first_name.parent().join(pattern.bytes());
        if path.under(&contract.root).symlink_metadata().is_err() {
            continue;
        }
        // The host would run what a link leads to as readily as the link.
        if let Some(target) = real_inside(&contract.root, &path) {
            protected.insert(target);
        }
        protected.insert(path);
    }
    protected.retain(|path| !is_lifted(contract, path));
    protected
}

/// A scope at or below a protected path is the user's own word that it may change.
fn is_lifted(contract: &Contract, protected: &RelPath) -> bool {
    !contract.untrusted
        && contract
            .scope
            .iter()
            .any(|scope| scope.starts_with(protected))
}

impl Zones<'_> {
    pub(in crate::survey) fn protect(&mut self, paths: Vec<RelPath>) {
        let not_lifted = paths
            .into_iter()
            .filter(|path| !is_lifted(self.contract, path));
        self.protected.extend(not_lifted);
    }

    /// Whether `path` is protected or lies in something that is, whether or not it exists.
    pub fn is_protected(&self, path: &RelPath) -> bool {
        let mut patterns = self.profiles.every(|profile| &profile.protected);
        path.is_in_any(&self.protected)
            || patterns.any(|pattern| self.is_protected_by(pattern, path))
    }

    /// Whether `path`, or a folder above it, ends in the components of `pattern`.
    fn is_protected_by(&self, pattern: &str, path: &RelPath) -> bool {
        // A path may be thousands of folders deep, so only the places where the pattern occurs are tried.
        for start in memchr::memmem::find_iter(path.bytes(), pattern.as_bytes()) {
            let Some(above) = RelPath::parse(&path.bytes()[..start + pattern.len()]) else {
                continue;
            };
            let is_whole_components =
                above.ends_with(pattern.as_bytes()) && path.starts_with(&above);
            if is_whole_components && !is_lifted(self.contract, &above) {
                return true;
            }
        }
        false
    }

    /// Whether a link at `path` would decide what a protected path is, as one named `.github` would.
    pub fn leads_to_protected(&self, path: &RelPath) -> bool {
        if self
            .protected
            .iter()
            .any(|protected| protected.is_below(path))
        {
            return true;
        }
        for pattern in self.profiles.every(|profile| &profile.protected) {
            let mut folders = pattern
                .match_indices('/')
                .map(|(slash, _)| &pattern[..slash]);
            if folders.any(|folder| path.ends_with(folder.as_bytes())) {
                return true;
            }
        }
        false
    }
}
