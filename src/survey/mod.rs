//! Looks at the project and the host once, before the agent starts.

pub mod arrivals;
mod baseline;
pub mod changes;
mod covers;
mod git;
mod host_facts;
mod mounts;
mod scrub;
mod secrets;
mod toolchains;
mod tools;
mod visible;
mod walk;
mod whole_host;
mod zones;

pub use baseline::{Baseline, Folder, Moment, SavedBaseline};
pub use covers::{Covers, Shown};
pub use git::{Repository, UserSettings, is_shaped_like_git_folder, place_in_repository};
pub use host_facts::HostFacts;
pub use secrets::{Judge, MAX_SCANNED_BYTES, Standing};
pub use tools::{HostTools, Program, ToolCache, find_program, holds_private, toolchain_folder};
pub use visible::{System, Visible};
pub use zones::{Hidden, Mask, Scratch, Zones, first_unignored};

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
    /// The text of each of the user's git hooks, with the folder that it runs in.
    pub hook_scripts: Vec<(RelPath, Vec<u8>)>,
    /// Every entry named `.git`, whether or not it leads to a repository.
    pub dot_gits: Vec<RelPath>,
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
        let repositories = git::find_repositories(contract, &notes);
        let enclosing = git::find_enclosing(contract);
        let git_settings = UserSettings::read(&repositories, &notes, profiles, &mut project);
        let git_rules = GitRules::read(
            &contract.scope,
            &notes,
            &repositories,
            enclosing.as_ref(),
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
        let hooks = find_hooks(
            &contract.root,
            &repositories,
            enclosing.as_ref(),
            &git_settings,
        );
        zones.protect(hooks.paths);
        git::mask_other_worktrees(contract, &repositories, &mut zones);
        git::mask_git_folders(contract, &repositories, &mut zones);
        zones.mask_encrypted(&git_settings.attributes_files, &baseline);

        let mut tools = HostTools::find(contract, profiles, &toolchains, system, &zones);
        zones.program_folders = tools.program_folders_inside.clone();
        for (path, text) in &tools.settings_inside {
            zones.add_mask(path.clone(), Mask::Logins(text.clone()));
        }
        zones.add_missing(&manifests, &tools.stores_inside, &mut project);
        zones.hide_ignored(&baseline, &project);
        zones
            .mask_other_names(&baseline, &mut project)
            .context(CANNOT_SURVEY)?;
        tools.hide_secrets(contract, profiles, system, &zones);
        tools.add_git_folders(&repositories, &contract.root);
        check_scope_is_visible(contract, &zones)?;
        Ok(Self {
            baseline,
            zones,
            toolchains,
            manifests,
            repositories,
            git_settings,
            hook_scripts: hooks.scripts,
            dot_gits: dot_gits(&notes),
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
        if self
            .repositories
            .iter()
            .any(|repository| repository.work_tree.is_root())
        {
            return None;
        }
        git::read_pointer(&root.join(".git")).filter(|folder| folder.is_absolute())
    }
}

fn find_hooks(
    root: &Path,
    repositories: &[Repository],
    enclosing: Option<&git::Enclosing>,
    settings: &UserSettings,
) -> git::Hooks {
    let mut hooks = git::Hooks::default();
    for repository in repositories {
        hooks.add(
            repository,
            &repository.work_tree.under(root),
            settings,
            root,
        );
    }
    if let Some(enclosing) = enclosing
        && let Some(top) = root.ancestors().nth(enclosing.root.components().count())
    {
        hooks.add(&enclosing.repository, top, settings, root);
    }
    hooks
}

fn dot_gits(notes: &[(RelPath, Note)]) -> Vec<RelPath> {
    let named = notes.iter().filter(|(_, note)| matches!(note, Note::Git));
    named.map(|(path, _)| path.clone()).collect()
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
