//! Gathers what a sandbox gets from the host: folders, stores, settings and variables.

mod installs;
mod shell;

pub use shell::find_program;

use super::git::Repository;
use super::scrub;
use super::visible::{System, Visible};
use super::zones::{Scratch, Zones};
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::contract::{Agent, Contract};
use crate::model::PRIVATE;
use crate::profile::{Profile, Profiles};
use shell::search_path;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// A folder that the host does not have.
const EMPTY_STORES: &str = "/escrow/stores";

/// A folder outside the project that a sandbox gets as scratch: a package cache, or a worktree's git folder.
#[derive(Debug)]
pub struct ToolCache {
    pub path: PathBuf,
    /// Whether it holds what was compiled from the project.
    pub is_build: bool,
    /// If not, it starts empty.
    pub exists: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// What a shell outside would run.
    At(PathBuf),
    /// In the project, or nowhere yet: the run or its setup may bring it.
    Unknown,
    /// It needs this folder, which no profile knows for a toolchain.
    OutOfSight(PathBuf),
}

#[derive(Debug, Default)]
pub struct HostTools {
    pub visible: Visible,
    pub stores: Vec<ToolCache>,
    /// Stores that the user's variables put inside the project.
    pub stores_inside: Vec<RelPath>,
    /// Settings files, as the sandbox gets them: without credentials.
    pub settings: BTreeMap<PathBuf, String>,
    pub hidden: Vec<PathBuf>,
    pub programs: HashMap<String, Program>,
    /// The user's variables that are passed on, and the profiles' own.
    pub env: BTreeMap<String, String>,
    pub probe_env: BTreeMap<String, String>,
    /// For a sandbox with no way out.
    pub offline_env: BTreeMap<String, String>,
    /// Those of `--env`, which have the last word.
    pub own_env: BTreeMap<String, String>,
}

struct Finder<'a> {
    tools: HostTools,
    contract: &'a Contract,
    profiles: &'a Profiles,
    system: &'a System,
    never: Vec<PathBuf>,
    looked_at: BTreeSet<PathBuf>,
    search_path: String,
    cwd: PathBuf,
}

impl HostTools {
    pub(super) fn find(
        contract: &Contract,
        profiles: &Profiles,
        toolchains: &[&Profile],
        system: &System,
        zones: &Zones,
        repositories: &[Repository],
    ) -> Self {
        let never = profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.never_installs))
            .filter_map(|path| path::real(&path))
            .collect();
        let own_env: BTreeMap<_, _> = contract
            .env
            .iter()
            .filter_map(|entry| match entry.split_once('=') {
                Some((name, value)) => Some((name.to_owned(), value.to_owned())),
                None => Some((entry.clone(), std::env::var(entry).ok()?)),
            })
            .collect();
        let search_path = own_env.get("PATH").cloned().unwrap_or_else(search_path);
        let tools = Self {
            own_env,
            env: [("PATH".to_owned(), search_path.clone())].into(),
            ..Self::default()
        };
        let cwd = contract.cwd.under(&contract.root);
        let mut finder = Finder {
            tools,
            contract,
            profiles,
            system,
            never,
            looked_at: BTreeSet::new(),
            search_path,
            cwd,
        };

        contract
            .read
            .iter()
            .for_each(|path| finder.tools.visible.show(path));
        toolchains
            .iter()
            .for_each(|profile| finder.add_profile(profile));
        finder.add_search_path();
        for (folder, _) in zones
            .scratch
            .iter()
            .filter(|(_, scratch)| **scratch == Scratch::Dependency)
        {
            finder.add_base_install(&folder.under(&contract.root));
        }
        for agent in &contract.agents {
            match agent {
                Agent::Command(argv) => finder.add_program(&argv[0], true),
                Agent::Profile(name) => profiles
                    .named(name)
                    .into_iter()
                    .for_each(|profile| finder.add_agent(profile)),
            }
        }
        for argv in contract
            .probes
            .iter()
            .map(|probe| &probe.argv)
            .chain(&contract.setup)
        {
            finder.add_program(&argv[0], false);
        }
        repositories
            .iter()
            .for_each(|repository| finder.add_repository(repository));
        let logins = profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.hide))
            .filter_map(|path| path::real(&path));
        let hidden = logins
            .chain([system.state.clone()])
            .filter(|path| finder.sees(path))
            .chain(finder.stray_secrets())
            .collect();
        Self {
            hidden,
            ..finder.tools
        }
    }

    /// The folder to `--read`, if `path` exists here and not in a sandbox.
    pub fn out_of_sight(&self, path: &Path, system: &System, root: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let is_seen = self.sees(&real, system, root)
            || ["/proc", "/dev", "/sys"]
                .iter()
                .any(|own| real.starts_with(own));
        (!is_seen && !system.home.starts_with(&real) && !root.starts_with(&real))
            .then(|| toolchain_folder(&real, system))
    }

    pub fn sees(&self, real: &Path, system: &System, root: &Path) -> bool {
        real.starts_with(root)
            || system.visible.covers(real)
            || self.visible.covers(real)
            || self
                .stores
                .iter()
                .any(|store| real.starts_with(&store.path))
    }
}

/// The folder that a program most likely needs: the one above its `bin`, or its own.
fn toolchain_folder(real: &Path, system: &System) -> PathBuf {
    let parent = if real.is_dir() {
        Some(real)
    } else {
        real.parent()
    };
    let above = parent
        .filter(|parent| parent.ends_with("bin") || parent.ends_with("lib"))
        .and_then(Path::parent);
    [above, parent]
        .into_iter()
        .flatten()
        .find(|folder| !holds_private(folder, system))
        .unwrap_or(real)
        .to_owned()
}

fn holds_private(real: &Path, system: &System) -> bool {
    PRIVATE
        .iter()
        .map(Path::new)
        .chain([&*system.home, &system.state])
        .any(|private| private.starts_with(real))
}

impl Finder<'_> {
    fn sees(&self, real: &Path) -> bool {
        self.tools.sees(real, self.system, &self.contract.root)
    }

    /// Shows a path that the user did not name. It is never a folder that holds the home folder.
    fn show(&mut self, path: &Path) {
        if path
            .canonicalize()
            .is_ok_and(|real| !holds_private(&real, self.system))
        {
            self.tools.visible.show(path);
        }
    }

    fn add_agent(&mut self, profile: &Profile) {
        profile
            .paths(&profile.read)
            .for_each(|path| self.show(&path));
        profile
            .agent
            .iter()
            .for_each(|agent| self.add_program(&agent.program, true));
    }

    fn add_read(&mut self, profile: &Profile, template: &str) {
        let Some(value) = profile.expand(template) else {
            return;
        };
        let is_list = template.starts_with("${") && template.ends_with("PATH}");
        for path in value
            .split(|c| is_list && c == ':')
            .map(Path::new)
            .filter(|path| path.is_absolute())
        {
            // A search path may name the folder that holds all of the user's projects.
            if is_list && path::real(path).is_some_and(|real| self.contract.root.starts_with(real))
            {
                continue;
            }
            self.show(path);
            // It may be a folder of venvs, each made from an interpreter that is on no PATH.
            if !profile.base_installs.is_empty() && !path.starts_with(&*self.contract.root) {
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|entry| self.add_base_install(&entry.path()));
            }
        }
    }

    fn add_profile(&mut self, profile: &Profile) {
        profile
            .read
            .iter()
            .for_each(|template| self.add_read(profile, template));
        for (stores, is_build) in [(&profile.stores, false), (&profile.build_stores, true)] {
            for store in stores {
                match store
                    .strip_prefix("/tmp/")
                    .filter(|name| !name.contains('/'))
                {
                    Some(name) => self.add_empty_store(name, is_build),
                    None => profile
                        .expand(store)
                        .iter()
                        .for_each(|path| self.add_store(&self.cwd.join(path), is_build)),
                }
            }
        }
        // A version file above the project chooses the toolchain as much as one in it.
        let inherited = self
            .contract
            .root
            .ancestors()
            .flat_map(|above| profile.inherited.iter().map(|name| above.join(name)));
        profile
            .paths(&profile.settings)
            .chain(inherited)
            .for_each(|file| self.add_settings(&file));

        let passed = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.tools
            .env
            .extend(passed.filter(|(name, _)| names::any_matches(&profile.pass, name.as_bytes())));
        self.tools.env.extend(
            profile
                .folders
                .keys()
                .filter_map(|name| Some((name.clone(), profile.variable(name)?))),
        );
        let HostTools {
            env,
            probe_env,
            offline_env,
            ..
        } = &mut self.tools;
        for (into, from) in [
            (env, &profile.env),
            (probe_env, &profile.probe_env),
            (offline_env, &profile.offline_env),
        ] {
            into.extend(from.iter().filter_map(|(name, value)| {
                Some((name.clone(), profile.expand(value)?.trim_start().to_owned()))
            }));
        }
    }

    /// A cache in the host's `/tmp` holds the user's other projects, and anyone can plant one. So the sandbox's starts
    /// empty, and the round on the untouched project warms it.
    fn add_empty_store(&mut self, name: &str, is_build: bool) {
        let name = name.replace("${UID36}", &base36(self.system.identity.uid));
        let (link, path) = (
            Path::new("/tmp").join(&name),
            Path::new(EMPTY_STORES).join(&name),
        );
        if !self.contract.root.starts_with(&link)
            && self
                .tools
                .visible
                .links
                .insert(link, path.clone())
                .is_none()
        {
            self.tools.stores.push(ToolCache {
                exists: path.exists(),
                path,
                is_build,
            });
        }
    }

    fn add_store(&mut self, path: &Path, is_build: bool) {
        let Some(path) = self
            .tools
            .visible
            .trace(path)
            .filter(|real| !holds_private(real, self.system))
        else {
            return;
        };
        if let Some(inside) = RelPath::within(&self.contract.root, &path) {
            self.tools.stores_inside.push(inside);
        } else if self.contract.root.starts_with(&path) {
            // Landlock's grant on it would cover the project.
            self.show(&path);
        } else if path.is_dir() && !self.tools.stores.iter().any(|store| store.path == path)
            || !(path.exists() || self.sees(&path))
        {
            self.tools.stores.push(ToolCache {
                exists: path.exists(),
                path,
                is_build,
            });
        }
    }

    fn add_settings(&mut self, file: &Path) {
        let is_git_config = file.ends_with("gitconfig") || file.ends_with(".gitconfig");
        self.add_scrubbed(file, is_git_config);
    }

    fn add_scrubbed(&mut self, file: &Path, is_git_config: bool) {
        let read = if is_git_config {
            super::git::config::read_scrubbed
        } else {
            scrub::read
        };
        if file.exists()
            && let Some(real) = self.tools.visible.trace(file)
            && let Some(copy) = read(&real)
            && (copy.held_credentials || !self.sees(&real))
        {
            self.tools.settings.insert(real, copy.text);
        }
    }

    fn add_repository(&mut self, repository: &Repository) {
        if !repository.common.starts_with(&*self.contract.root) {
            if repository.hidden {
                return;
            }
            self.add_store(&repository.common, false);
        }
        for file in &repository.settings {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            self.add_scrubbed(file, name.contains("config"));
        }
    }

    /// A folder on the `PATH` may be a checkout of its own, such as the user's dotfiles.
    fn stray_secrets(&self) -> Vec<PathBuf> {
        let is_secret = |name: &[u8], is_folder: bool| {
            let mut rules = self
                .profiles
                .every(|profile| &profile.secrets)
                .filter(|rule| rule.folders == is_folder && rule.if_holds.is_empty());
            name == b".git"
                || rules.any(|rule| {
                    names::any_matches(&rule.names, name) && !names::any_matches(&rule.except, name)
                })
        };
        let was_asked = |path: &&PathBuf| {
            self.contract
                .read
                .iter()
                .any(|read| path::real(read).is_some_and(|read| path.starts_with(read)))
        };
        let unasked = self.tools.visible.paths.iter().filter(|path| {
            !was_asked(path)
                && !self.system.visible.covers(path)
                && !path.starts_with(&*self.contract.root)
        });
        let entries = unasked.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let secrets = entries.filter(|entry| {
            entry.file_type().is_ok_and(|kind| {
                !kind.is_symlink() && is_secret(entry.file_name().as_encoded_bytes(), kind.is_dir())
            })
        });
        secrets
            .map(|entry| entry.path())
            .filter(|path| !self.tools.stores.iter().any(|store| store.path == *path))
            .collect()
    }
}

fn base36(number: u32) -> String {
    let higher = if number < 36 {
        String::new()
    } else {
        base36(number / 36)
    };
    higher
        .chars()
        .chain(char::from_digit(number % 36, 36))
        .collect()
}
