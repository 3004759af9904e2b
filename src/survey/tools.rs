//! Finds the programs that a run names, and all of their installs, so that each is inside what it is outside.

use super::git::Repository;
use super::scrub;
use super::visible::{System, Visible};
use super::zones::{Scratch, Zones};
use crate::base::path::{self, RelPath};
use crate::base::{file, names, tree};
use crate::contract::{Agent, Contract};
use crate::plan::PRIVATE;
use crate::profile::{Profile, Profiles};
use rustix::fs::Access;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// A folder that the host does not have.
const EMPTY_STORES: &str = "/escrow/stores";

/// A folder outside the project that a sandbox gets as scratch: a package cache, or a worktree's git folder.
#[derive(Debug)]
pub struct Store {
    pub path: PathBuf,
    /// Whether it holds what was compiled from the project.
    pub is_build: bool,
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
pub struct Tools {
    pub visible: Visible,
    pub stores: Vec<Store>,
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

fn search_path() -> String {
    std::env::var("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into())
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// What a shell in `cwd` would run for `name`.
pub fn find_program(name: &str, cwd: &Path) -> Option<PathBuf> {
    find_on(&search_path(), name, cwd)
}

fn find_on(search_path: &str, name: &str, cwd: &Path) -> Option<PathBuf> {
    let folders = if name.contains('/') { "" } else { search_path };
    folders.split(':').map(|folder| cwd.join(folder).join(name)).find(|path| is_program(path))
}

struct Finder<'a> {
    tools: Tools,
    contract: &'a Contract,
    profiles: &'a Profiles,
    system: &'a System,
    never: Vec<PathBuf>,
    looked_at: BTreeSet<PathBuf>,
    search_path: String,
    cwd: PathBuf,
}

impl Tools {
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
        let tools = Self { own_env, env: [("PATH".to_owned(), search_path.clone())].into(), ..Self::default() };
        let cwd = contract.cwd.under(&contract.root);
        let mut finder =
            Finder { tools, contract, profiles, system, never, looked_at: BTreeSet::new(), search_path, cwd };

        contract.read.iter().for_each(|path| finder.tools.visible.show(path));
        toolchains.iter().for_each(|profile| finder.add_profile(profile));
        finder.add_search_path();
        for (folder, _) in zones.scratch.iter().filter(|(_, scratch)| **scratch == Scratch::Dependency) {
            finder.add_base_install(&folder.under(&contract.root));
        }
        for agent in &contract.agents {
            match agent {
                Agent::Command(argv) => finder.add_program(&argv[0], true),
                Agent::Profile(name) => profiles.named(name).into_iter().for_each(|profile| finder.add_agent(profile)),
            }
        }
        for argv in contract.probes.iter().map(|probe| &probe.argv).chain(&contract.setup) {
            finder.add_program(&argv[0], false);
        }
        repositories
            .iter()
            .filter(|repository| !repository.hidden)
            .for_each(|repository| finder.add_repository(repository));
        let logins =
            profiles.all().flat_map(|profile| profile.paths(&profile.hide)).filter_map(|path| path::real(&path));
        let hidden = logins.chain([system.state.clone()]).filter(|path| finder.sees(path)).collect();
        Self { hidden, ..finder.tools }
    }

    /// The folder to `--read`, if `path` exists here and not in a sandbox.
    pub fn out_of_sight(&self, path: &Path, system: &System, root: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let is_seen =
            self.sees(&real, system, root) || ["/proc", "/dev", "/sys"].iter().any(|own| real.starts_with(own));
        (!is_seen && !system.home.starts_with(&real) && !root.starts_with(&real))
            .then(|| toolchain_folder(&real, system))
    }

    pub fn sees(&self, real: &Path, system: &System, root: &Path) -> bool {
        real.starts_with(root)
            || system.visible.covers(real)
            || self.visible.covers(real)
            || self.stores.iter().any(|store| real.starts_with(&store.path))
    }
}

/// The folder that a program most likely needs: the one above its `bin`, or its own.
fn toolchain_folder(real: &Path, system: &System) -> PathBuf {
    let parent = if real.is_dir() { Some(real) } else { real.parent() };
    let above = parent.filter(|parent| parent.ends_with("bin") || parent.ends_with("lib")).and_then(Path::parent);
    [above, parent].into_iter().flatten().find(|folder| !holds_private(folder, system)).unwrap_or(real).to_owned()
}

fn holds_private(real: &Path, system: &System) -> bool {
    PRIVATE.iter().map(Path::new).chain([&*system.home, &system.state]).any(|private| private.starts_with(real))
}

impl Finder<'_> {
    fn sees(&self, real: &Path) -> bool {
        self.tools.sees(real, self.system, &self.contract.root)
    }

    /// Shows a path that the user did not name. It is never a folder that holds the home folder.
    fn show(&mut self, path: &Path) {
        if path.canonicalize().is_ok_and(|real| !holds_private(&real, self.system)) {
            self.tools.visible.show(path);
        }
    }

    fn add_agent(&mut self, profile: &Profile) {
        profile.paths(&profile.read).for_each(|path| self.show(&path));
        profile.agent.iter().for_each(|agent| self.add_program(&agent.program, true));
    }

    fn add_read(&mut self, profile: &Profile, template: &str) {
        let Some(value) = profile.expand(template) else { return };
        let is_list = template.starts_with("${") && template.ends_with("PATH}");
        for path in value.split(|c| is_list && c == ':').map(Path::new).filter(|path| path.is_absolute()) {
            // A search path may name the folder that holds all of the user's projects.
            if is_list && path::real(path).is_some_and(|real| self.contract.root.starts_with(real)) {
                continue;
            }
            self.show(path);
            // It may be a folder of venvs, each made from an interpreter that is on no PATH.
            if !profile.base_installs.is_empty() && !path.starts_with(&*self.contract.root) {
                path.read_dir().into_iter().flatten().flatten().for_each(|entry| self.add_base_install(&entry.path()));
            }
        }
    }

    fn add_profile(&mut self, profile: &Profile) {
        profile.read.iter().for_each(|template| self.add_read(profile, template));
        for (stores, is_build) in [(&profile.stores, false), (&profile.build_stores, true)] {
            for store in stores {
                match store.strip_prefix("/tmp/").filter(|name| !name.contains('/')) {
                    Some(name) => self.add_empty_store(name, is_build),
                    None => {
                        profile.expand(store).iter().for_each(|path| self.add_store(&self.cwd.join(path), is_build))
                    }
                }
            }
        }
        // A version file above the project chooses the toolchain as much as one in it.
        let inherited = self
            .contract
            .root
            .ancestors()
            .skip(1)
            .flat_map(|above| profile.inherited.iter().map(|name| above.join(name)));
        profile.paths(&profile.settings).chain(inherited).for_each(|file| self.add_settings(&file));

        let passed =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.tools.env.extend(passed.filter(|(name, _)| names::any_matches(&profile.pass, name.as_bytes())));
        self.tools.env.extend(profile.folders.keys().filter_map(|name| Some((name.clone(), profile.variable(name)?))));
        let Tools { env, probe_env, offline_env, .. } = &mut self.tools;
        for (into, from) in [(env, &profile.env), (probe_env, &profile.probe_env), (offline_env, &profile.offline_env)]
        {
            into.extend(
                from.iter()
                    .filter_map(|(name, value)| Some((name.clone(), profile.expand(value)?.trim_start().to_owned()))),
            );
        }
    }

    /// A cache in the host's `/tmp` holds the user's other projects, and anyone can plant one. So the sandbox's starts
    /// empty, and the round on the untouched project warms it.
    fn add_empty_store(&mut self, name: &str, is_build: bool) {
        let name = name.replace("${UID36}", &base36(self.system.identity.uid));
        let (link, path) = (Path::new("/tmp").join(&name), Path::new(EMPTY_STORES).join(&name));
        if !self.contract.root.starts_with(&link) && self.tools.visible.links.insert(link, path.clone()).is_none() {
            self.tools.stores.push(Store { path, is_build });
        }
    }

    fn add_store(&mut self, path: &Path, is_build: bool) {
        let Some(path) = self.tools.visible.trace(path).filter(|real| !holds_private(real, self.system)) else {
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
            self.tools.stores.push(Store { path, is_build });
        }
    }

    fn add_settings(&mut self, file: &Path) {
        if file.exists()
            && let Some(real) = self.tools.visible.trace(file)
            && let Some((text, held_credentials)) = scrub::read(&real)
            && (held_credentials || !self.sees(&real))
        {
            self.tools.settings.insert(real, text);
        }
    }

    fn add_repository(&mut self, repository: &Repository) {
        if !repository.common.starts_with(&*self.contract.root) {
            self.add_store(&repository.common, false);
        }
        repository.settings().iter().for_each(|file| self.add_settings(file));
    }

    fn add_search_path(&mut self) {
        let search_path = self.search_path.clone();
        for folder in search_path.split(':').map(Path::new).filter(|folder| folder.is_absolute() && folder.is_dir()) {
            let Some(real) = self.tools.visible.trace(folder).filter(|real| !self.system.visible.covers(real)) else {
                continue;
            };
            if self.add_install(&real) || real.starts_with(&*self.contract.root) {
                continue;
            }
            self.show(&real);
            // A link that dangled inside would let the search go on to another version of its program.
            let links = real
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            for link in links.map(|entry| entry.path()) {
                if link.read_link().is_ok_and(|target| path::bytes(&target).contains(&b'/')) && is_program(&link) {
                    self.add_file(&link, true);
                }
            }
        }
    }

    /// Shows the install around `folder`, which holds programs, and says whether there is one.
    fn add_install(&mut self, folder: &Path) -> bool {
        let is_named = |above: &&Path| {
            above.file_name().is_some_and(|name| {
                names::any_matches(self.profiles.every(|profile| &profile.install_folders), name.as_encoded_bytes())
            })
        };
        let is_marked = |above: &&Path| {
            !self.never.iter().any(|never| never == above)
                && self
                    .profiles
                    .every(|profile| &profile.installs)
                    .any(|marks| marks.iter().all(|mark| above.join(mark).exists()))
        };
        let install = folder.ancestors().filter(is_named).last().or_else(|| folder.parent().filter(is_marked));
        let Some(install) = install.filter(|install| !holds_private(install, self.system)) else { return false };
        if self.looked_at.insert(install.to_owned()) {
            self.show(install);
            self.add_base_install(install);
            self.profiles
                .every(|profile| &profile.install_settings)
                .for_each(|name| self.add_settings(&install.join(name)));
        }
        true
    }

    /// Shows the install that `install` was made from, as a venv is from an interpreter.
    fn add_base_install(&mut self, install: &Path) {
        for (file, key) in self.profiles.all().flat_map(|profile| &profile.base_installs) {
            let (text, _) = scrub::read(&install.join(file)).unwrap_or_default();
            let value = text
                .lines()
                .filter_map(|line| line.split_once('='))
                .find(|(name, _)| name.trim() == key)
                .map(|(_, value)| value.trim());
            let folder = value.and_then(|folder| self.tools.visible.trace(Path::new(folder)));
            folder.filter(|folder| !self.system.visible.covers(folder)).map(|folder| self.add_install(&folder));
        }
    }

    /// Shows the install of the program at `path`, or with `alone` at least the file. Returns its real path.
    fn add_file(&mut self, path: &Path, alone: bool) -> Option<PathBuf> {
        let real = self.tools.visible.trace(path)?;
        // A venv's python is a link to another install, and needs both.
        let beside = path.parent().and_then(path::real);
        for folder in [beside.as_deref(), real.parent()]
            .into_iter()
            .flatten()
            .filter(|folder| !self.system.visible.covers(folder))
        {
            self.add_install(folder);
        }
        if alone && !self.sees(&real) {
            self.show(&real);
        }
        Some(real)
    }

    fn add_program(&mut self, name: &str, is_agent: bool) {
        let found = find_on(&self.search_path, name, &self.cwd);
        let mut program = found.clone().filter(|_| !name.contains('/')).map_or(Program::Unknown, Program::At);
        // A script, its interpreter, and that one's in turn.
        let mut next = found;
        for _ in 0..4 {
            let Some(real) = next.and_then(|path| self.add_file(&path, is_agent || !name.contains('/'))) else { break };
            if !self.sees(&real) {
                program = Program::OutOfSight(toolchain_folder(&real, self.system));
                break;
            }
            next = interpreter(&real).and_then(|name| find_on(&self.search_path, &name, &self.cwd));
            // What a file in the project names is not shown on its word alone.
            if real.starts_with(&*self.contract.root)
                && let Some(real) = next.take().and_then(|path| self.add_file(&path, false))
                && !self.sees(&real)
            {
                program = Program::OutOfSight(toolchain_folder(&real, self.system));
            }
        }
        self.tools.programs.insert(name.to_owned(), program);
    }
}

fn base36(number: u32) -> String {
    let higher = if number < 36 { String::new() } else { base36(number / 36) };
    higher.chars().chain(char::from_digit(number % 36, 36)).collect()
}

/// The program on a script's first line.
fn interpreter(script: &Path) -> Option<String> {
    let head = file::head(tree::file_at(rustix::fs::CWD, path::bytes(script)).ok()?, 256).ok()?;
    let line = String::from_utf8_lossy(head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?).into_owned();
    line.split_whitespace()
        .find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('='))
        .map(str::to_owned)
}
