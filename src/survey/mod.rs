//! Looks at the project and the host once, before the agent starts.

mod baseline;
pub mod changes;
mod git;
mod mounts;
mod scrub;
mod toolchains;
mod tools;
mod visible;
mod walk;
mod zones;

pub use baseline::{Baseline, Folder, Moment, SavedBaseline};
pub use git::{Repository, UserSettings};
pub use tools::{HostTools, Program, ToolCache, find_program};
pub use visible::{System, Visible};
pub use zones::{Mask, Scratch, Zones};

use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::profile::{Profile, Profiles};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use walk::Note;
use zones::GitRules;

const CANNOT_SURVEY: &str = "cannot survey the project";

/// All that a run knows about the project and the host's tools.
pub struct Survey<'a> {
    pub baseline: Baseline,
    pub zones: Zones<'a>,
    /// The toolchain profiles in use, the base one first.
    pub toolchains: Vec<&'a Profile>,
    /// Each manifest, with its profile.
    pub manifests: Vec<(RelPath, &'a Profile)>,
    pub repositories: Vec<Repository>,
    pub git_settings: UserSettings,
    pub tools: HostTools,
    /// Mount points below the root.
    pub mounts: Vec<RelPath>,
}

impl<'a> Survey<'a> {
    /// Reads the project and the host. Nothing is written, and no program is run.
    pub fn take(contract: &'a Contract, profiles: &'a Profiles, system: &System) -> Result<Self> {
        let mut project =
            Tree::open(&contract.root).with_context(|| format!("cannot open {}", contract.root))?;
        let (baseline, notes) = walk::walk(&project, contract, profiles).context(CANNOT_SURVEY)?;
        let manifests = manifests(&notes);
        let toolchains = toolchains::in_use(contract, profiles, &notes);
        let mut repositories = git::find_repositories(contract, &notes).context(CANNOT_SURVEY)?;
        let git_settings = UserSettings::read(&repositories, &notes, &mut project);
        let git_rules = GitRules::read(
            &contract.scope,
            &notes,
            &repositories,
            &git_settings,
            &mut project,
        );
        let mut zones = Zones::new(
            contract,
            profiles,
            &toolchains,
            &notes,
            git_rules,
            &mut project,
        )
        .context(CANNOT_SURVEY)?;
        git::mask_history(contract, profiles, &mut repositories, &mut zones);
        let tools = HostTools::find(
            contract,
            profiles,
            &toolchains,
            system,
            &zones,
            &repositories,
        );
        zones.add_missing(&manifests, &tools.stores_inside, &mut project);
        check_scope_is_visible(contract, &zones)?;
        Ok(Self {
            baseline,
            zones,
            toolchains,
            manifests,
            repositories,
            git_settings,
            tools,
            mounts: mounts::below(&contract.root)?,
        })
    }

    /// The innermost repository whose work tree holds `path`.
    pub fn repository_of(&self, path: &RelPath) -> Option<&Repository> {
        let repositories = self.repositories.iter();
        let holders = repositories.filter(|repository| path.is_below(&repository.work_tree));
        holders.max_by_key(|repository| &repository.work_tree)
    }

    /// A folder that the project's repository depends on, and that is not shown on the project's word alone.
    pub fn git_folder_elsewhere(&self, root: &Path) -> Option<PathBuf> {
        let at_root = self
            .repositories
            .iter()
            .find(|repository| repository.work_tree.is_root());
        let pointer = match at_root {
            Some(repository) => repository.common.join("objects/info/alternates"),
            None => root.join(".git"),
        };
        let folder = git::read_pointer(&pointer)?;
        (folder.is_absolute() && !self.tools.visible.covers(&folder)).then_some(folder)
    }
}

fn manifests<'a>(notes: &[(RelPath, Note<'a>)]) -> Vec<(RelPath, &'a Profile)> {
    let mut manifests = Vec::new();
    for (path, note) in notes {
        if let Note::Manifest(profile) = note {
            manifests.push((path.clone(), *profile));
        }
    }
    manifests
}

fn check_scope_is_visible(contract: &Contract, zones: &Zones) -> Result<(), Failure> {
    for scope in &contract.scope {
        if zones.mask_over(scope).is_some() {
            let message = format!("--scope {scope} is hidden, because it looks like a secret");
            let word = scope.word_from(&contract.cwd);
            let hint = format!("add --reveal {word} if the agent may read it");
            return Err(Failure::usage(message).hint(hint));
        }
    }
    Ok(())
}
