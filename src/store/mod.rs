//! The state folder: stored runs, journals, locks, and the work folders of live runs. `docs/storage.md` has the format.

mod catalog;
mod git_cache;
mod history;
mod json;
mod log;
mod run;
mod trust;
mod work;

pub use git_cache::GitCache;
pub use history::HistoryLine;
pub use json::{line, parse};
pub use log::Log;
pub use run::Run;
pub use work::{UnfinishedRun, WorkFolder, delete_unused_work};

use crate::base::error::Failure;
use crate::base::path::{self, shown};
use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use nix::unistd::geteuid;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The file that marks a folder as escrow's state folder.
const MARK: &str = "escrow-state";
const FOLDERS: [&str; 4] = ["runs", "journals", "locks", "work"];
const OWNER_ONLY: u32 = 0o700;
/// The default place, `~/.local/state/escrow`, is three folders below one that exists already.
const MAX_NEW_ANCESTORS: usize = 4;

pub struct Store {
    path: PathBuf,
}

/// A short name for a project, which the names of its runs, its journal and its lock carry.
pub fn project_key(root: &Path) -> String {
    blake3::hash(path::bytes(root)).to_hex()[..16].to_owned()
}

fn configured_path() -> Option<PathBuf> {
    let path = match std::env::var_os("ESCROW_STATE_DIR") {
        Some(chosen) if !chosen.is_empty() => PathBuf::from(chosen),
        _ => {
            let folders = etcetera::choose_base_strategy().ok()?;
            folders.state_dir()?.join("escrow")
        }
    };
    path::real(&std::path::absolute(path).ok()?)
}

impl Store {
    /// Finds the state folder. It is not made until something is stored.
    pub fn locate() -> Result<Self> {
        let Some(path) = configured_path() else {
            let failure = Failure::usage("cannot find a state folder");
            return Err(failure.hint("set ESCROW_STATE_DIR").into());
        };
        // escrow deletes what it finds in these folders, so they must be its own. Another escrow may be making them
        // right now. It makes the mark first, so the mark is looked for last.
        if let Some(name) = FOLDERS.iter().find(|name| path.join(name).exists())
            && !path.join(MARK).exists()
        {
            let failure = Failure::usage(format!(
                "{} holds a `{name}` that escrow did not make, so it cannot be the state folder",
                shown(&path)
            ));
            let hint = "set ESCROW_STATE_DIR to a new or empty folder";
            return Err(failure.hint(hint).into());
        }
        Ok(Self { path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn runs_folder(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn journals(&self) -> PathBuf {
        self.path.join("journals")
    }

    pub fn work_folder(&self) -> PathBuf {
        self.path.join("work")
    }

    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.path.join("locks").join(name);
        File::options().append(true).create(true).open(path)
    }

    /// Makes the state folder if it is missing, and makes sure that it is the user's alone.
    fn prepare(&self) -> Result<()> {
        let unusable = || format!("cannot use the state folder {}", shown(&self.path));
        if !FOLDERS.iter().all(|name| self.path.join(name).exists()) {
            self.create().with_context(unusable)?;
        }
        self.make_private().with_context(unusable)
    }

    fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(OWNER_ONLY);
        builder.create(&self.path)?;
        File::create(self.path.join(MARK))?.sync_all()?;
        for name in FOLDERS {
            builder.create(self.path.join(name))?;
        }
        // An ancestor that cannot be opened is not one that was made here.
        for folder in self.path.ancestors().take(MAX_NEW_ANCESTORS) {
            if let Ok(folder) = File::open(folder) {
                _ = folder.sync_all();
            }
        }
        Ok(())
    }

    fn make_private(&self) -> Result<()> {
        let metadata = self.path.metadata()?;
        let is_ours = metadata.uid() == geteuid().as_raw();
        ensure!(is_ours, "it belongs to another user");
        if metadata.mode() & 0o777 != OWNER_ONLY {
            fs::set_permissions(&self.path, fs::Permissions::from_mode(OWNER_ONLY))?;
        }
        Ok(())
    }
}
