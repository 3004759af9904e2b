//! The state of the search for the host's tools. Each neighbouring module adds one kind of thing to it.

use super::home::HomeMap;
use super::{HostTools, holds_private, shell};
use crate::base::path;
use crate::contract::Contract;
use crate::profile::Profiles;
use crate::survey::visible::System;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirEntry;
use std::path::{Component, Path, PathBuf};

pub(super) struct ToolFinder<'a> {
    /// What has been found so far.
    pub tools: HostTools,
    pub contract: &'a Contract,
    pub profiles: &'a Profiles,
    pub system: &'a System,
    /// The real paths of the profiles' `never-installs`.
    pub never_installs: Vec<PathBuf>,
    pub installs_shown: BTreeSet<PathBuf>,
    /// The sandbox's `PATH`.
    pub search_path: String,
    pub cwd: PathBuf,
}

impl<'a> ToolFinder<'a> {
    pub fn new(contract: &'a Contract, profiles: &'a Profiles, system: &'a System) -> Self {
        let own_env = own_env(contract);
        let search_path = own_env
            .get("PATH")
            .cloned()
            .unwrap_or_else(shell::search_path);
        let search_path = shell::without_detours(&search_path);
        let never_installs = profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.never_installs))
            .filter_map(|path| path::real(&path))
            .collect();
        Self {
            tools: HostTools {
                own_env,
                home_map: HomeMap::new(&system.home),
                env: [("PATH".to_owned(), search_path.clone())].into(),
                ..HostTools::default()
            },
            contract,
            profiles,
            system,
            never_installs,
            installs_shown: BTreeSet::new(),
            search_path,
            cwd: contract.cwd.under(&contract.root),
        }
    }

    pub fn sees(&self, real: &Path) -> bool {
        self.tools.sees(real, self.system, &self.contract.root)
    }

    pub fn is_in_project(&self, real: &Path) -> bool {
        real.starts_with(&*self.contract.root)
    }

    /// Shows a path that the user did not name, unless it holds something private such as the home folder.
    pub fn show(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize()
            && !holds_private(&real, self.system)
        {
            self.tools.visible.show(path);
        }
    }

    /// Lets a tool that looks in its home folder find `path`, if that is in the user's and in sight.
    pub fn link_from_home(&mut self, path: &Path) {
        if let Some(real) = path::real(path)
            && self.sees(&real)
            && let Some(link) = self.tools.home_map.inside(path)
            && !link.components().any(|part| part == Component::ParentDir)
        {
            self.tools.home_links.insert(link, real);
        }
    }
}

/// The variables of `--env`. A bare name takes the user's value, and is left out if there is none.
fn own_env(contract: &Contract) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for entry in &contract.env {
        if let Some((name, value)) = entry.split_once('=') {
            variables.insert(name.to_owned(), value.to_owned());
        } else if let Ok(value) = std::env::var(entry) {
            variables.insert(entry.clone(), value);
        }
    }
    variables
}

/// What can be listed of one of the host's folders. An error counts as nothing there.
pub(super) fn entries_of(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}
