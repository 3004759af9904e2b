//! Says of any path in the project whether it is scratch, protected or masked.
//!
//! Scratch is writable and thrown away. A protected path is read-only, even in the scope. A masked one is unreadable.

mod copies;
mod encrypted;
mod git_rules;
mod ignored;
mod masks;
mod missing;
mod other_names;
mod protected;
mod scratch;

pub(super) use git_rules::GitRules;
pub use git_rules::first_unignored;
pub(super) use ignored::Sight;
pub use masks::{Hidden, Mask};
pub(super) use other_names::HiddenFiles;
pub use scratch::Scratch;

use super::secrets::Judge;
use super::walk::Note;
use crate::base::names::NameMap;
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::profile::{Profile, Profiles};
use scratch::Throwaway;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

/// The parts of the project that are not plain source.
pub struct Zones<'a> {
    contract: &'a Contract,
    profiles: &'a Profiles,
    /// Scratch that exists, or that is to be made. Ignored paths are not listed.
    pub scratch: BTreeMap<RelPath, Scratch>,
    /// Scratch that does not exist yet, and whether it is a folder.
    pub missing: BTreeMap<RelPath, bool>,
    /// The protected paths that exist, and those of `--protect`.
    pub protected: BTreeSet<RelPath>,
    pub hidden: Hidden,
    /// Files with alarming names that were found harmless. A sandbox gets them as they were then.
    pub harmless: BTreeSet<RelPath>,
    pub judge: Judge<'a>,
    /// Git-ignored source files in which the scan found nothing.
    pub(super) scanned: Vec<RelPath>,
    /// Git-ignored files that a compiler wrote.
    compiled: Vec<RelPath>,
    pub(super) hidden_files: HiddenFiles,
    /// The folders of the project that are on the `PATH`.
    pub(super) program_folders: Vec<RelPath>,
    /// How the files that a compiler or linker wrote begin.
    pub products: Vec<&'a String>,
    /// Copies of masked files that a build has made.
    pub copies: Vec<RelPath>,
    throwaway_names: NameMap<Throwaway>,
    git_rules: GitRules,
}

impl<'a> Zones<'a> {
    pub(super) fn new(
        contract: &'a Contract,
        profiles: &'a Profiles,
        toolchains: &[&'a Profile],
        notes: &[(RelPath, Note)],
        git_rules: GitRules,
        project: &mut Tree,
    ) -> io::Result<Self> {
        let products = toolchains.iter().flat_map(|profile| &profile.products);
        let mut zones = Self {
            contract,
            profiles,
            scratch: scratch::existing(notes),
            missing: BTreeMap::new(),
            protected: protected::find(contract, notes),
            hidden: Hidden::default(),
            harmless: BTreeSet::new(),
            judge: Judge::new(profiles),
            scanned: Vec::new(),
            compiled: Vec::new(),
            hidden_files: HiddenFiles::default(),
            program_folders: Vec::new(),
            products: products.collect(),
            copies: Vec::new(),
            throwaway_names: scratch::throwaway_names(profiles),
            git_rules,
        };
        zones.add_named_masks(notes, project);
        zones.copies = copies::find(&zones, toolchains, project)?;
        Ok(zones)
    }

    /// Whether `path` is a scope or lies in one.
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
}

/// Where `path` really leads, if that is below the project's root.
pub(super) fn real_inside(root: &Path, path: &RelPath) -> Option<RelPath> {
    let real = path::real(&path.under(root))?;
    RelPath::within(root, &real).filter(|inside| !inside.is_root())
}
