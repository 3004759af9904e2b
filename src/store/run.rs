//! One stored run: its record, its files and its logs.

use super::history::HISTORY;
use super::{HistoryLine, Store, WorkFolder, line, parse, project_key};
use crate::base::durable::Durable;
use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::{file, tree};
use crate::model::{Blobs, Change, ChangeSet, Node};
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const RECORD: &str = "run.json";
const FILES: &str = "files";

/// A run's folder, named `TIME-PROJECT-ID` so that runs are found and ordered without opening one.
pub struct Run {
    /// Where the run was found or begun.
    first_path: PathBuf,
    /// Where a run that was begun in a work folder has moved to.
    published: OnceLock<PathBuf>,
    lock: Option<File>,
}

impl Run {
    pub fn at(path: PathBuf) -> Self {
        Self {
            first_path: path,
            published: OnceLock::new(),
            lock: None,
        }
    }

    /// Starts a run in its work folder. No other command sees it until it is published.
    pub fn begin(work: &WorkFolder, root: &Path) -> Result<Self> {
        let name = format!(
            "{:017}-{}-{}",
            Timestamp::now().as_microsecond(),
            project_key(root),
            work.id()
        );
        let mut run = Self::at(work.path().join(name));
        fs::create_dir(run.path())?;
        fs::create_dir(run.path().join(FILES))?;
        run.lock()?;
        Ok(run)
    }

    /// Starts a folder at `path` for a picture of a live run.
    pub fn begin_copy(path: &Path, live: &Self) -> io::Result<Self> {
        let run = Self::at(path.join(live.name()));
        fs::create_dir_all(run.path().join(FILES))?;
        Ok(run)
    }

    /// The run of this name, if it was published.
    pub fn published(store: &Store, name: &str) -> Result<Option<Self>> {
        let path = store.runs_folder().join(name);
        Ok(path.try_exists()?.then(|| Self::at(path)))
    }

    /// Starts a run that was cut off again, in its work folder. It keeps its logs, and has no stored files.
    pub fn begin_again(store: &Store, work: &WorkFolder, name: &str) -> Result<Self> {
        let mut run = Self::at(work.path().join(name));
        tree::found(fs::rename(store.runs_folder().join(name), run.path()))?;
        fs::create_dir_all(run.path())?;
        tree::remove(File::open(run.path())?, FILES.as_bytes())?;
        fs::create_dir(run.path().join(FILES))?;
        run.lock()?;
        Ok(run)
    }

    /// Writes the record and the history, and moves the run to where other commands see it.
    pub fn publish(
        &self,
        store: &Store,
        record: &impl Serialize,
        status: &HistoryLine,
    ) -> Result<()> {
        let path = store.runs_folder().join(self.name());
        let publish = || {
            self.write_record(record, status)?;
            anyhow::Ok(fs::rename(self.path(), &path)?)
        };
        publish().with_context(|| format!("cannot store the run in {}", shown(store.path())))?;
        _ = self.published.set(path);
        Ok(())
    }

    pub fn write_record(&self, record: &impl Serialize, status: &HistoryLine) -> Result<()> {
        fs::write(self.path().join(RECORD), line(record)?)?;
        Ok(fs::write(self.path().join(HISTORY), line(status)?)?)
    }

    pub fn path(&self) -> &Path {
        self.published.get().unwrap_or(&self.first_path)
    }

    pub fn name(&self) -> &str {
        self.path()
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    /// Moves a stored run among those of the project at `root`, after that was moved. Its own path is then stale.
    pub fn file_under(&self, root: &Path) -> io::Result<()> {
        let old_key = self.project().unwrap_or_default();
        let name = self.name().replacen(old_key, &project_key(root), 1);
        if name != self.name() {
            fs::rename(self.path(), self.path().with_file_name(name))?;
        }
        Ok(())
    }

    pub fn created(&self) -> Option<Timestamp> {
        let (microseconds, _) = self.name().split_once('-')?;
        Timestamp::from_microsecond(microseconds.parse().ok()?).ok()
    }

    pub(super) fn project(&self) -> Option<&str> {
        self.name().split('-').nth(1)
    }

    pub fn id(&self) -> &str {
        self.name().rsplit('-').next().unwrap_or_default()
    }

    /// Keeps other commands from changing the run while this one does.
    pub fn lock(&mut self) -> Result<()> {
        let folder = File::open(self.path())?;
        if folder.try_lock().is_err() {
            let message = format!("another escrow command is working on run {}", self.id());
            return Err(Failure::new(FailureKind::Refused, message).into());
        }
        self.lock = Some(folder);
        Ok(())
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.path().join(name);
        let bytes = File::open(&path).and_then(|opened| file::head(opened, u64::MAX));
        bytes.with_context(|| {
            format!(
                "run {} is damaged, and was left alone: cannot read {}",
                self.id(),
                shown(&path)
            )
        })
    }

    pub fn record_path(&self) -> PathBuf {
        self.path().join(RECORD)
    }

    pub fn read_record<T: DeserializeOwned>(&self) -> Result<T> {
        self.read_document(RECORD)
    }

    /// Reads the record, or another document that the history names.
    pub fn read_document<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let bytes = self.read(name)?;
        Ok(parse(&bytes, &self.path().join(name))?)
    }

    /// Stores one more document of this `kind`, durably, and returns its file's name.
    pub fn add_document(&self, kind: &str, document: &impl Serialize) -> Result<String> {
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{kind}-"))
            .suffix(".json")
            .tempfile_in(self.path())?;
        file.write_all(&line(document)?)?;
        file.as_file().sync_data()?;
        let (_, path) = file.keep()?;
        let name = path.file_name().unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }

    pub fn blobs(&self) -> io::Result<Blobs> {
        Blobs::open(&self.path().join(FILES))
    }

    /// Makes the published run durable, with the files of these changes.
    pub fn sync<'a>(&self, changes: impl IntoIterator<Item = &'a ChangeSet>) -> Result<()> {
        let blobs = self.blobs()?;
        let files: Vec<_> = changes.into_iter().flat_map(ChangeSet::files).collect();
        // A change has up to two files, the old and the new.
        let mut durable = Durable::for_entries(files.len().div_ceil(2));
        if durable.wants_files() {
            for (blob, _) in files {
                durable.add(blobs.file(blob)?)?;
            }
        }
        for name in [RECORD, HISTORY, FILES, ".", ".."] {
            durable.add(File::open(self.path().join(name))?)?;
        }
        Ok(durable.sync()?)
    }

    /// Refuses a run whose stored files are not the ones that it recorded.
    pub fn verify_files(&self, changes: &ChangeSet) -> Result<()> {
        let blobs = self.blobs()?;
        let is_intact = |node: &Node| match node {
            Node::File { contents, blob, .. } => {
                let hash = blobs.file(*blob).and_then(|stored| file::hash(&stored));
                hash.is_ok_and(|hash| hash == contents.hash.0)
            }
            Node::Folder { .. } | Node::Link { .. } => true,
        };
        let damaged = changes
            .par_iter()
            .find_first(|change| !change.before.iter().chain(&change.after).all(is_intact));
        if let Some(Change { path, .. }) = damaged {
            bail!(
                "run {} is damaged, and was left alone: its copy of {path} is not the one recorded",
                self.id()
            );
        }
        Ok(())
    }

    /// Where the agent's version of a file is kept.
    pub fn blob_path(&self, blob: u32) -> PathBuf {
        self.path().join(FILES).join(blob.to_string())
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.path().join(format!("{name}.log"))
    }

    /// Gives the logs whose names start with `old` the start `new`, or with none deletes them.
    pub fn rename_logs(&self, old: &str, new: Option<&str>) -> io::Result<()> {
        for log in self.entries_ending("log")? {
            let name = log.file_name().unwrap_or_default().to_string_lossy();
            match (name.strip_prefix(&format!("{old}-")), new) {
                (Some(rest), Some(new)) => {
                    fs::rename(&log, self.path().join(format!("{new}-{rest}")))?
                }
                (Some(_), None) => fs::remove_file(&log)?,
                (None, _) => {}
            }
        }
        Ok(())
    }

    pub fn copy_logs_of(&self, other: &Self) -> io::Result<()> {
        for log in other.entries_ending("log")? {
            fs::copy(&log, self.path().join(log.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// The `log` files or the `discarded` folders, in the order in which they were last written.
    pub fn entries_ending(&self, ending: &str) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in self.path().read_dir()? {
            let path = entry?.path();
            if path.extension() == Some(ending.as_ref()) {
                let written = path.metadata().and_then(|metadata| metadata.modified());
                found.push((written.ok(), path));
            }
        }
        found.sort();
        Ok(found.into_iter().map(|(_, path)| path).collect())
    }

    /// The folder that keeps the files of a lane's conversation with its model.
    pub fn conversation(&self, lane: usize) -> PathBuf {
        self.path().join(format!("lane{lane}.conversation"))
    }

    /// The folder that keeps the ignored and temporary files that one attempt wrote in scope.
    pub fn discards(&self, attempt: &str) -> PathBuf {
        self.path().join(format!("{attempt}.discarded"))
    }
}
