//! The state folder: stored runs, journals, locks, and the work folders of live runs. `docs/storage.md` has the format.

mod log;
mod run;
mod work;

pub use log::Log;
pub use run::{HistoryLine, Run};
pub use work::{WorkFolder, delete_unused_work};

use crate::base::error::{Failure, FailureKind};
use crate::base::path::{self, shown};
use crate::base::tree;
use crate::model::{FORMAT, RunState};
use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A merged run is pruned once it is this old and its project has this many newer runs.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const KEPT_RUNS: usize = 20;

const MARK: &str = "escrow-state";
const FOLDERS: [&str; 4] = ["runs", "journals", "locks", "work"];

pub struct Store {
    path: PathBuf,
}

pub fn project_key(root: &Path) -> String {
    blake3::hash(path::bytes(root)).to_hex()[..16].to_owned()
}

/// `value` as one line of JSON.
pub fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// Reads a stored value. What is damaged or from a newer release is an error that says so.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], origin: &Path) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = |error| {
        Failure::new(
            FailureKind::Io,
            format!("{} is damaged, and was left alone: {error}", shown(origin)),
        )
    };
    // Everything that escrow writes starts with its format, which spares a second pass.
    if !bytes.starts_with(format!("{{\"format\":{FORMAT},").as_bytes()) {
        let Versioned { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format != FORMAT {
            let message = format!(
                "{} has format {format}, and this escrow reads format {FORMAT}; it was left alone",
                shown(origin)
            );
            return Err(
                Failure::new(FailureKind::Io, message).hint("use the newer escrow that wrote it")
            );
        }
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

impl Store {
    /// Finds the state folder. It is not made until something is stored.
    pub fn locate() -> Result<Self> {
        let chosen = std::env::var_os("ESCROW_STATE_DIR")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from);
        let default = || {
            Some(
                etcetera::choose_base_strategy()
                    .ok()?
                    .state_dir()?
                    .join("escrow"),
            )
        };
        let path = chosen
            .or_else(default)
            .and_then(|path| path::real(&std::path::absolute(path).ok()?));
        let path = path.ok_or_else(|| {
            Failure::usage("cannot find a state folder").hint("set ESCROW_STATE_DIR")
        })?;
        // escrow deletes what it finds in these, so they must be its own. The mark is made before any of them.
        let is_marked = || path.join(MARK).exists();
        if !is_marked()
            && let Some(name) = FOLDERS.iter().find(|name| path.join(name).exists())
            && !is_marked()
        {
            let message = format!(
                "{} holds a `{name}` that escrow did not make, so it cannot be the state folder",
                shown(&path)
            );
            return Err(Failure::usage(message)
                .hint("set ESCROW_STATE_DIR to a new or empty folder")
                .into());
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

    fn prepare(&self) -> Result<()> {
        let prepare = || {
            if !FOLDERS.iter().all(|name| self.path.join(name).exists()) {
                let make = |folder: &Path| {
                    fs::DirBuilder::new()
                        .recursive(true)
                        .mode(0o700)
                        .create(folder)
                };
                make(&self.path)?;
                File::create(self.path.join(MARK))?.sync_all()?;
                FOLDERS
                    .iter()
                    .try_for_each(|name| make(&self.path.join(name)))?;
                self.path
                    .ancestors()
                    .take(4)
                    .filter_map(|folder| File::open(folder).ok())
                    .for_each(|folder| _ = folder.sync_all());
            }
            let meta = self.path.metadata()?;
            anyhow::ensure!(
                meta.uid() == rustix::process::geteuid().as_raw(),
                "it belongs to another user"
            );
            if meta.mode() & 0o077 != 0 {
                fs::set_permissions(&self.path, fs::Permissions::from_mode(0o700))?;
            }
            Ok(())
        };
        prepare().with_context(|| format!("cannot use the state folder {}", shown(&self.path)))
    }

    pub fn lock_file(&self, name: &str) -> std::io::Result<File> {
        File::options()
            .append(true)
            .create(true)
            .open(self.path.join("locks").join(name))
    }

    /// Whether a run's history holds the line that commits a merge.
    pub fn has_committed(&self, run: &str, merge: &str) -> Result<bool> {
        // A run is synced before the commit, so one that a power cut took was not committed.
        let history = tree::found(fs::read(self.runs_folder().join(run).join(run::HISTORY)))?
            .unwrap_or_default();
        let status = run::last_whole_line(&history)
            .map(|line| parse::<HistoryLine>(line, Path::new(run)))
            .transpose()?;
        Ok(status.is_some_and(|status| status.merge.is_some_and(|id| id == merge)))
    }

    /// The runs of one project or of all, the latest first.
    pub fn runs(&self, root: Option<&Path>) -> Result<Vec<Run>> {
        let (folder, key) = (self.runs_folder(), root.map(project_key));
        let names = tree::found(File::open(&folder))?
            .map(tree::names)
            .transpose()?
            .unwrap_or_default();
        let runs = names
            .into_iter()
            .rev()
            .map(|(name, _)| Run::at(folder.join(path::from_bytes(&name))));
        Ok(runs
            .filter(|run| {
                run.project()
                    .is_some_and(|own| key.as_ref().is_none_or(|key| key == own))
            })
            .collect())
    }

    /// The run whose id starts with `prefix`, or else the latest of the project.
    pub fn find(
        &self,
        prefix: Option<&str>,
        root: impl FnOnce() -> Result<PathBuf, Failure>,
    ) -> Result<Run> {
        let Some(prefix) = prefix else {
            let root = root()?;
            let none = || {
                Failure::usage(format!("{} has no stored run", shown(&root)))
                    .hint("escrow list --all shows those of other projects")
            };
            return Ok(self
                .runs(Some(&root))?
                .into_iter()
                .next()
                .ok_or_else(none)?);
        };
        let mut runs = self.runs(None)?;
        runs.retain(|run| !prefix.is_empty() && run.id().starts_with(prefix));
        match runs.len() {
            1 => Ok(runs.remove(0)),
            0 => Err(Failure::usage(format!("there is no run {prefix:?}"))
                .hint("escrow list shows the stored runs")
                .into()),
            _ => Err(Failure::usage(format!(
                "{prefix:?} could be {}",
                crate::base::text::few(runs.iter().map(Run::id), 5)
            ))
            .into()),
        }
    }

    /// Removes the old merged runs of one project or of all, and returns how many. No other run is ever removed
    /// unasked.
    pub fn prune(&self, root: Option<&Path>) -> Result<usize> {
        let (mut newer, mut pruned, now) = (
            std::collections::HashMap::<String, usize>::new(),
            0,
            Timestamp::now(),
        );
        for mut run in self.runs(root)? {
            let count = newer
                .entry(run.project().unwrap_or_default().to_owned())
                .or_default();
            *count += 1;
            let is_old = *count > KEPT_RUNS
                && run
                    .created()
                    .is_some_and(|created| now.duration_since(created) > KEPT_FOR);
            if is_old
                && run
                    .status()
                    .is_ok_and(|status| matches!(status.state, RunState::Merged | RunState::Empty))
                && run.lock().is_ok()
            {
                self.remove(run)?;
                pruned += 1;
            }
        }
        Ok(pruned)
    }

    /// Takes a locked run out of the store in one step, and then deletes its files.
    pub fn remove(&self, run: Run) -> Result<()> {
        let work = WorkFolder::new(self)?;
        fs::rename(run.path(), work.path().join("removed"))?;
        Ok(())
    }
}
