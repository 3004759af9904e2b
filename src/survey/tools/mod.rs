//! Gathers what a sandbox gets from the host: folders, stores, settings and variables.

mod finder;
mod home;
mod installs;
mod programs;
mod secrets;
mod settings;
mod shell;
mod shims;
mod stores;
mod toolchain;

pub use shell::find_program;

use super::covers::Covers;
use super::git::Repository;
use super::visible::{System, Visible};
use super::zones::{Scratch, Zones};
use crate::base::path::{self, RelPath};
use crate::contract::Contract;
use crate::model::PRIVATE;
use crate::profile::{Profile, Profiles};
use finder::ToolFinder;
use home::HomeMap;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The kernel's own filesystems, which `--read` cannot usefully bring into a sandbox.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/dev", "/sys"];

/// A folder outside the project that a sandbox gets as scratch, such as a package cache.
#[derive(Debug)]
pub struct ToolCache {
    pub path: PathBuf,
    /// Whether it holds what was compiled from the project.
    pub is_build: bool,
    /// If not, it starts empty.
    pub exists: bool,
}

/// Where a program that the contract names was found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// What a shell outside would run.
    At(PathBuf),
    /// It is named by its path, which the sandbox follows by itself.
    Unknown,
    /// It is in none of these places, where a shell would look.
    Missing(Vec<PathBuf>),
    /// It needs this folder, which no profile knows for a toolchain.
    OutOfSight(PathBuf),
}

/// What this project's sandboxes get from the host, on top of `System`.
#[derive(Debug, Default)]
pub struct HostTools {
    pub visible: Visible,
    pub stores: Vec<ToolCache>,
    /// Stores that the user's variables put inside the project.
    pub stores_inside: Vec<RelPath>,
    /// Settings files, as the sandbox gets them: without credentials.
    pub settings: BTreeMap<PathBuf, String>,
    /// The same for those that lie in the project, and for those that go into the private home folder too.
    pub(super) settings_inside: BTreeMap<RelPath, String>,
    pub home_settings: BTreeMap<RelPath, String>,
    pub home_map: HomeMap,
    /// The names in the private home that lead to what is shown of the user's.
    pub home_links: BTreeMap<PathBuf, PathBuf>,
    /// How what would be in sight, and must not be, is hidden.
    pub covers: Covers,
    /// The secrets and sockets that a search of the shown folders found.
    pub secrets: Vec<PathBuf>,
    /// The folders that were too large to search whole.
    pub unsearched: Vec<PathBuf>,
    /// The git folders outside the project, which only escrow's own calls to git see.
    pub git_folders: Visible,
    pub(super) program_folders_inside: Vec<RelPath>,
    /// The folders on the `PATH` that belong to no install.
    loose_program_folders: Vec<PathBuf>,
    /// The first word of each command, and what it names.
    pub programs: HashMap<String, Program>,
    /// Programs that may start another, which they choose by what they find, each with the indexes of the probes that
    /// are sure to run it.
    pub possible_shims: BTreeMap<PathBuf, Vec<usize>>,
    /// The user's variables that are passed on, and the profiles' own.
    pub env: BTreeMap<String, String>,
    pub probe_env: BTreeMap<String, String>,
    /// For a sandbox with no way out.
    pub offline_env: BTreeMap<String, String>,
    /// Those of `--env`, which have the last word.
    pub own_env: BTreeMap<String, String>,
}

impl HostTools {
    pub(super) fn find(
        contract: &Contract,
        profiles: &Profiles,
        toolchains: &[&Profile],
        system: &System,
        zones: &Zones,
    ) -> Self {
        let mut finder = ToolFinder::new(contract, profiles, system);
        for path in &contract.read {
            finder.tools.visible.show(path);
            finder.link_from_home(path);
            finder.add_store_if_tools_own(path);
        }
        for profile in toolchains {
            finder.add_toolchain(profile);
        }
        finder.add_search_path();
        for folder in zones.scratch_of_kind(Scratch::Dependency) {
            finder.add_base_install(&folder.under(&contract.root));
        }
        finder.add_programs();
        // This depends on everything that was brought into sight above.
        finder.judge_untrusted_programs();
        finder.add_possible_shims(toolchains);

        let mut tools = finder.tools;
        // No mount point can be made in a read-only folder.
        tools
            .stores
            .retain(|store| store.exists || !tools.visible.covers(&store.path));
        tools
    }

    pub(super) fn add_git_folders(&mut self, repositories: &[Repository], root: &Path) {
        for repository in repositories {
            for folder in [&repository.common]
                .into_iter()
                .chain(&repository.alternates)
            {
                if !path::real(folder).is_some_and(|real| real.starts_with(root)) {
                    self.git_folders.show(folder);
                }
            }
        }
    }

    /// The folder to `--read`, if `path` exists here and not in a sandbox.
    pub fn out_of_sight(&self, path: &Path, system: &System, root: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let is_kernels = KERNEL_FOLDERS.iter().any(|folder| real.starts_with(folder));
        let is_too_wide = system.home.starts_with(&real) || root.starts_with(&real);
        if self.sees(&real, system, root) || is_kernels || is_too_wide {
            return None;
        }
        Some(toolchain_folder(&real, system))
    }

    /// Whether a sandbox has the host's path `real`, which holds no link.
    pub fn sees(&self, real: &Path, system: &System, root: &Path) -> bool {
        real.starts_with(root)
            || system.visible.covers(real)
            || self.visible.covers(real)
            || self.is_in_store(real)
    }

    /// Whether `real` is a store or lies in one.
    pub fn is_in_store(&self, real: &Path) -> bool {
        self.stores
            .iter()
            .any(|store| real.starts_with(&store.path))
    }

    fn is_store(&self, real: &Path) -> bool {
        self.stores.iter().any(|store| store.path == real)
    }
}

/// The folder that a program most likely needs: the one above its `bin`, or its own.
pub fn toolchain_folder(real: &Path, system: &System) -> PathBuf {
    let own = if real.is_dir() {
        Some(real)
    } else {
        real.parent()
    };
    let above = own
        .filter(|own| own.ends_with("bin") || own.ends_with("lib"))
        .and_then(Path::parent);
    let mut candidates = [above, own].into_iter().flatten();
    let folder = candidates.find(|folder| !holds_private(folder, system));
    folder.unwrap_or(real).to_owned()
}

/// Whether showing `real` would show the user's home or escrow's state, or replace one of a sandbox's own folders.
pub fn holds_private(real: &Path, system: &System) -> bool {
    system.home.starts_with(real)
        || system.state.starts_with(real)
        || PRIVATE
            .iter()
            .any(|private| Path::new(private).starts_with(real))
}
