//! The paths of the host that a sandbox may read.

use super::host_facts::{HostFacts, text_of};
use crate::base::path;
use crate::model::Identity;
use crate::profile::Profiles;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files in `/etc` that a sandbox gets its own of.
const REPLACED_IN_ETC: [&str; 3] = ["passwd", "group", "hosts"];

/// Real paths, and the links by which programs know them.
#[derive(Debug, Default, Clone)]
pub struct Visible {
    pub paths: BTreeSet<PathBuf>,
    /// Each link, and its target as written.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Visible {
    /// Whether `real` is one of the paths or lies in one.
    pub fn covers(&self, real: &Path) -> bool {
        real.ancestors().any(|above| self.paths.contains(above))
    }

    /// The outermost of the paths that `real` is or lies in.
    pub fn top_of<'p>(&self, real: &'p Path) -> Option<&'p Path> {
        real.ancestors()
            .filter(|above| self.paths.contains(*above))
            .last()
    }

    /// Where `path` leads, with the links on the way kept for the sandbox.
    pub fn trace(&mut self, path: &Path) -> Option<PathBuf> {
        path::follow(path, |step| {
            let target = step.read_link().ok()?;
            self.links.insert(step.to_owned(), target.clone());
            Some(target)
        })
    }

    /// Shows `path`, if it exists.
    pub fn show(&mut self, path: &Path) {
        if path.exists()
            && let Some(real) = self.trace(path)
        {
            self.paths.insert(real);
        }
    }
}

/// What every sandbox sees, whatever the project.
#[derive(Debug)]
pub struct System {
    pub visible: Visible,
    /// Paths within `visible` that the sandbox's user could read and must not.
    pub hidden: Vec<PathBuf>,
    /// The real place of each file in `/etc` that the sandbox gets its own of.
    pub etc: BTreeMap<&'static str, PathBuf>,
    /// Files of the host's that a sandbox gets as copies of its user's own, by their real paths.
    pub copies: BTreeMap<PathBuf, String>,
    pub facts: HostFacts,
    /// The user's home folder on the host.
    pub home: PathBuf,
    /// The folder in which escrow keeps its runs.
    pub state: PathBuf,
    /// Whether a bind of a folder in `state` allows all that an overlay does. A bind inherits `noexec` and
    /// `nosymfollow` from its filesystem.
    pub state_is_plain: bool,
    pub identity: Identity,
}

impl System {
    /// Looks at the host. Of the project in `root`, only its owner matters.
    pub fn find(profiles: &Profiles, root: &Path, state: &Path) -> std::io::Result<Self> {
        let owner = root.metadata()?;
        let identity = Identity::for_owner(owner.uid(), owner.gid());
        let mut visible = Visible::default();
        for path in profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.system))
        {
            visible.show(&path);
        }
        let mut hidden = Vec::new();
        // A sandbox has no capabilities, but as the host's root it owns these files and needs none to read them.
        if identity.host_uid == 0 {
            for profile in profiles.all() {
                hidden.extend(profile.paths(&profile.hide_from_root));
            }
            hidden.extend(private_files(Path::new("/etc")));
        }
        let mut etc = BTreeMap::new();
        for name in REPLACED_IN_ETC {
            if let Some(real) = visible.trace(&Path::new("/etc").join(name)) {
                etc.insert(name, real);
            }
        }
        Ok(Self {
            copies: copies(profiles, &mut visible),
            facts: HostFacts::find(identity),
            visible,
            hidden,
            etc,
            home: crate::contract::home(),
            state: state.to_owned(),
            state_is_plain: allows_programs_and_links(state),
            identity,
        })
    }
}

/// The files that the profiles' `copies` name, or that lie in a folder which they name, where everyone may read them.
fn copies(profiles: &Profiles, visible: &mut Visible) -> BTreeMap<PathBuf, String> {
    let mut copies = BTreeMap::new();
    for named in profiles
        .all()
        .flat_map(|profile| profile.paths(&profile.copies))
    {
        let files = match named.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![named],
        };
        for file in files {
            let is_public = file
                .metadata()
                .is_ok_and(|about| about.is_file() && about.mode() & libc::S_IROTH != 0);
            if is_public && let Some(real) = visible.trace(&file) {
                copies.insert(real, text_of(&file));
            }
        }
    }
    copies
}

fn allows_programs_and_links(folder: &Path) -> bool {
    const ST_NOSYMFOLLOW: u64 = 0x2000;
    rustix::fs::statvfs(folder)
        .is_ok_and(|stat| stat.f_flag.bits() & (libc::ST_NOEXEC | ST_NOSYMFOLLOW) == 0)
}

/// The topmost entries below `folder` that other users may not read.
fn private_files(folder: &Path) -> Vec<PathBuf> {
    use walkdir::os::unix::MetadataExt;
    let mut private = Vec::new();
    let mut entries = walkdir::WalkDir::new(folder).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_symlink() {
            continue;
        }
        let is_folder = entry.file_type().is_dir();
        let needed = if is_folder {
            libc::S_IROTH | libc::S_IXOTH
        } else {
            libc::S_IROTH
        };
        if entry
            .metadata()
            .is_ok_and(|metadata| metadata.mode() & needed != needed)
        {
            if is_folder {
                entries.skip_current_dir();
            }
            private.push(entry.into_path());
        }
    }
    private
}
