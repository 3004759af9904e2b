//! Looks at the project and the host once, before the agent starts.

mod baseline;
pub mod changes;
mod git;
mod ignored;
mod mounts;
mod scrub;
mod tools;
mod visible;
mod walk;
mod zones;

pub use baseline::{Baseline, Folder, Moment};
pub use git::Repository;
pub use tools::{HostTools, Program, ToolCache, find_program};
pub use visible::{System, Visible};
pub use zones::{Mask, Scratch, Zones};

use crate::base::error::Failure;
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract::{Agent, Contract, Probe};
use crate::profile::{Profile, Profiles};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use walk::Note;

pub struct Survey<'a> {
    pub baseline: Baseline,
    pub zones: Zones<'a>,
    /// The toolchain profiles in use, the base one first.
    pub toolchains: Vec<&'a Profile>,
    /// Each manifest, with its profile.
    pub manifests: Vec<(RelPath, &'a Profile)>,
    pub repositories: Vec<Repository>,
    pub tools: HostTools,
    /// Mount points below the root.
    pub mounts: Vec<RelPath>,
}

impl<'a> Survey<'a> {
    pub fn take(contract: &'a Contract, profiles: &'a Profiles, system: &System) -> Result<Self> {
        let mut project =
            Tree::open(&contract.root).with_context(|| format!("cannot open {}", contract.root))?;
        let (baseline, notes) =
            walk::walk(&project, contract, profiles).context("cannot survey the project")?;
        let manifest = |(path, note): &(RelPath, Note<'a>)| {
            if let Note::Manifest(profile) = note {
                Some((path.clone(), *profile))
            } else {
                None
            }
        };
        let manifests: Vec<_> = notes.iter().filter_map(manifest).collect();
        let toolchains = toolchains(contract, profiles, &notes);
        let mut zones = Zones::new(contract, profiles, &toolchains, &notes, &mut project)
            .context("cannot survey the project")?;
        let repositories = git::survey(contract, profiles, &notes, &mut zones)
            .context("cannot survey the project")?;
        let mut tools = find_tools(contract, system, |contract| {
            HostTools::find(
                contract,
                profiles,
                &toolchains,
                system,
                &zones,
                &repositories,
            )
        });
        // No mount point can be made in a read-only folder.
        tools
            .stores
            .retain(|store| store.exists || !tools.visible.covers(&store.path));
        zones.add_missing(&manifests, &tools, &mut project);
        if let Some(scope) = contract
            .scope
            .iter()
            .find(|scope| zones.mask_over(scope).is_some())
        {
            let hint = format!(
                "add --reveal {} if the agent may read it",
                scope.word_from(&contract.cwd)
            );
            return Err(Failure::usage(format!(
                "--scope {scope} is hidden, because it looks like a secret"
            ))
            .hint(hint)
            .into());
        }
        Ok(Self {
            baseline,
            zones,
            toolchains,
            manifests,
            repositories,
            tools,
            mounts: mounts::below(&contract.root)?,
        })
    }

    /// A folder that the project's repository depends on, and that is not shown on the project's word alone.
    pub fn git_folder_elsewhere(&self, root: &std::path::Path) -> Option<std::path::PathBuf> {
        let pointer = match self
            .repositories
            .iter()
            .find(|repository| repository.work_tree.is_root())
        {
            Some(repository) => repository.common.join("objects/info/alternates"),
            None => root.join(".git"),
        };
        git::first_line(&pointer)
            .filter(|folder| folder.is_absolute() && !self.tools.visible.covers(folder))
    }
}

/// A probe of an untrusted contract gets only what is on the `PATH` or in sight anyway, whatever path it names.
fn find_tools(
    contract: &Contract,
    system: &System,
    find: impl Fn(&Contract) -> HostTools,
) -> HostTools {
    if !contract.untrusted {
        return find(contract);
    }
    let cwd = contract.cwd.under(&contract.root);
    let is_inside = |program: &str| {
        path::real(&cwd.join(program)).is_some_and(|path| path.starts_with(&*contract.root))
    };
    let (probes, outside): (_, Vec<_>) = contract
        .probes
        .iter()
        .cloned()
        .partition(|probe| !probe.argv[0].contains('/') || is_inside(&probe.argv[0]));
    let mut tools = find(&Contract {
        probes,
        ..contract.clone()
    });
    for Probe { argv, .. } in outside {
        let folder = tools.out_of_sight(&cwd.join(&argv[0]), system, &contract.root);
        tools.programs.insert(
            argv[0].clone(),
            folder.map_or(Program::Unknown, Program::OutOfSight),
        );
    }
    tools
}

/// Those whose files are in the project, and those whose programs the contract names.
fn toolchains<'a>(
    contract: &Contract,
    profiles: &'a Profiles,
    notes: &[(RelPath, Note<'a>)],
) -> Vec<&'a Profile> {
    let seen: BTreeSet<&str> = notes
        .iter()
        .filter_map(|(_, note)| {
            if let Note::Manifest(profile) | Note::Source(profile) = note {
                Some(&profile.name[..])
            } else {
                None
            }
        })
        .collect();
    let agents = contract.agents.iter().filter_map(|agent| {
        if let Agent::Command(argv) = agent {
            Some(argv)
        } else {
            None
        }
    });
    let commands = contract
        .probes
        .iter()
        .map(|probe| &probe.argv)
        .chain(&contract.setup)
        .chain(agents);
    // Any word may be a program: `sh -c "cargo test"`, `timeout 60 pytest`.
    let words: BTreeSet<&str> = commands
        .flatten()
        .flat_map(|arg| arg.split([' ', '\n', ';', '&', '|', '(']))
        .filter_map(|word| word.rsplit('/').next())
        .collect();
    let is_named = |profile: &Profile| {
        words
            .iter()
            .any(|word| names::any_matches(&profile.programs, word.as_bytes()))
    };
    profiles
        .all()
        .filter(|profile| profile.always || seen.contains(&profile.name[..]) || is_named(profile))
        .collect()
}
