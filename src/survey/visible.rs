//! The paths of the host that a sandbox may read.

use crate::base::path;
use crate::model::Identity;
use crate::profile::Profiles;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Real paths, and the links by which programs know them.
#[derive(Debug, Default, Clone)]
pub struct Visible {
    pub paths: BTreeSet<PathBuf>,
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Visible {
    pub fn covers(&self, real: &Path) -> bool {
        real.ancestors().any(|above| self.paths.contains(above))
    }

    /// Where `path` leads, with the links on the way kept for the sandbox.
    pub fn trace(&mut self, path: &Path) -> Option<PathBuf> {
        path::follow(path, |step| {
            step.read_link()
                .ok()
                .inspect(|target| _ = self.links.insert(step.to_owned(), target.clone()))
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
    pub home: PathBuf,
    pub state: PathBuf,
    /// Whether a bind of a folder in it allows all that an overlay does. A bind inherits `noexec` and `nosymfollow`.
    pub state_is_plain: bool,
    pub identity: Identity,
}

impl System {
    pub fn find(profiles: &Profiles, root: &Path, state: &Path) -> std::io::Result<Self> {
        const ST_NOSYMFOLLOW: u64 = 0x2000;
        const HINDRANCES: u64 = libc::ST_NOEXEC | ST_NOSYMFOLLOW;
        let owner = root.metadata()?;
        let identity = Identity::for_owner(owner.uid(), owner.gid());
        let mut visible = Visible::default();
        profiles
            .all()
            .flat_map(|profile| profile.paths(&profile.system))
            .for_each(|path| visible.show(&path));
        let mut hidden = Vec::new();
        if identity.host_uid == 0 {
            hidden.extend(
                profiles
                    .all()
                    .flat_map(|profile| profile.paths(&profile.hide_from_root)),
            );
            hidden.extend(private_files(Path::new("/etc")));
        }
        let etc = ["passwd", "group", "hosts"]
            .into_iter()
            .filter_map(|name| Some((name, path::real(&Path::new("/etc").join(name))?)));
        Ok(Self {
            visible,
            hidden,
            etc: etc.collect(),
            home: crate::contract::home(),
            state: state.to_owned(),
            state_is_plain: rustix::fs::statvfs(state)
                .is_ok_and(|stat| stat.f_flag.bits() & HINDRANCES == 0),
            identity,
        })
    }
}

/// What others may not read below `folder`. Its owner needs no capability to.
fn private_files(folder: &Path) -> Vec<PathBuf> {
    use walkdir::os::unix::MetadataExt;
    let (mut private, mut entries) = (Vec::new(), walkdir::WalkDir::new(folder).into_iter());
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|entry| !entry.file_type().is_symlink()) else {
            continue;
        };
        let needed = if entry.file_type().is_dir() {
            0o005
        } else {
            0o004
        };
        if entry
            .metadata()
            .is_ok_and(|meta| meta.mode() & needed != needed)
        {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            private.push(entry.into_path());
        }
    }
    private
}
