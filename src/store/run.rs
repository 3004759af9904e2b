//! One stored run: its record, its history, its files and its logs.

use super::{Store, WorkFolder, line, parse, project_key};
use crate::base::durable::Durable;
use crate::base::error::{Failure, FailureKind};
use crate::base::file;
use crate::base::path::{AnyPath, RelPath, shown};
use crate::model::Owners;
use crate::model::RunState;
use crate::model::Verdict;
use crate::model::{Blobs, ChangeSet};
use crate::model::{Change, Node};
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const RECORD: &str = "run.json";
pub(super) const HISTORY: &str = "history.jsonl";
const FILES: &str = "files";

/// One line of a run's history. The last whole line counts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HistoryLine {
    pub format: u32,
    pub root: AnyPath,
    /// The start of the goal.
    pub title: String,
    pub verdict: Verdict,
    pub state: RunState,
    /// From 1: the lane that was chosen, or last applied.
    pub lane: usize,
    pub changes: usize,
    /// The merge or undo that this line commits.
    pub merge: Option<String>,
    /// The changes that are in the project, unless that is all of them or none.
    pub applied: Option<Vec<RelPath>>,
    /// The file with the receipt of the `apply` that merged them.
    pub receipt: Option<String>,
    /// Of the entries that were replaced, for the undo.
    pub owners: Owners,
}

/// A run's folder, named `TIME-PROJECT-ID` so that runs are found and ordered without opening one.
pub struct Run {
    first_path: PathBuf,
    published: OnceLock<PathBuf>,
    lock: Option<File>,
}

impl Run {
    pub(super) fn at(path: PathBuf) -> Self {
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

    pub fn publish(
        &self,
        store: &Store,
        record: &impl Serialize,
        status: &HistoryLine,
    ) -> Result<()> {
        let path = store.runs_folder().join(self.name());
        let publish = || {
            fs::write(self.path().join(RECORD), line(record)?)?;
            fs::write(self.path().join(HISTORY), line(status)?)?;
            anyhow::Ok(fs::rename(self.path(), &path)?)
        };
        publish().with_context(|| format!("cannot store the run in {}", shown(store.path())))?;
        _ = self.published.set(path);
        Ok(())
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

    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.name().split('-').next()?.parse().ok()?).ok()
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
        folder.try_lock().map_err(|_| {
            Failure::new(
                FailureKind::Refused,
                format!("another escrow command is working on run {}", self.id()),
            )
        })?;
        self.lock = Some(folder);
        Ok(())
    }

    fn read(&self, name: &str) -> Result<(Vec<u8>, PathBuf)> {
        let path = self.path().join(name);
        let bytes = File::open(&path).and_then(|file| crate::base::file::head(file, u64::MAX));
        Ok((
            bytes.with_context(|| {
                format!(
                    "run {} is damaged, and was left alone: cannot read {}",
                    self.id(),
                    shown(&path)
                )
            })?,
            path,
        ))
    }

    pub fn status(&self) -> Result<HistoryLine> {
        let (bytes, path) = self.read(HISTORY)?;
        Ok(parse(last_whole_line(&bytes).unwrap_or(&bytes), &path)?)
    }

    /// Adds a line to the history, durably. On an error the line does not count.
    pub fn append(&self, status: &HistoryLine) -> Result<()> {
        let (bytes, path) = self.read(HISTORY)?;
        let whole = whole_lines(&bytes).map(<[u8]>::len).sum::<usize>();
        let mut file = File::options().append(true).open(path)?;
        if whole < bytes.len() {
            file.set_len(whole as u64)?;
        }
        let appended = file
            .write_all(&line(status)?)
            .and_then(|()| file.sync_data());
        Ok(appended.inspect_err(|_| _ = file.set_len(whole as u64))?)
    }

    pub fn record_path(&self) -> PathBuf {
        self.path().join(RECORD)
    }

    pub fn read_record<T: DeserializeOwned>(&self) -> Result<T> {
        self.read_document(RECORD)
    }

    /// Reads the record, or a receipt that the history names.
    pub fn read_document<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let (bytes, path) = self.read(name)?;
        Ok(parse(&bytes, &path)?)
    }

    /// Stores one more receipt, durably, and returns its file's name.
    pub fn add_receipt(&self, receipt: &impl Serialize) -> Result<String> {
        let mut file = tempfile::Builder::new()
            .prefix("receipt-")
            .suffix(".json")
            .tempfile_in(self.path())?;
        file.write_all(&line(receipt)?)?;
        file.as_file().sync_data()?;
        Ok(file
            .keep()?
            .1
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned())
    }

    pub fn blobs(&self) -> io::Result<Blobs> {
        Blobs::open(&self.path().join(FILES))
    }

    /// Makes the published run durable, with the files of these changes.
    pub fn sync<'a>(&self, changes: impl IntoIterator<Item = &'a ChangeSet>) -> Result<()> {
        let mut durable = self.files_to_sync(changes)?;
        [RECORD, HISTORY, FILES, ".", ".."]
            .iter()
            .try_for_each(|name| durable.add(File::open(self.path().join(name))?))?;
        Ok(durable.sync()?)
    }

    /// Syncs the files of a small change set ahead, so that `sync` has less to wait for.
    pub fn sync_ahead(&self, changes: &ChangeSet) -> io::Result<()> {
        // Every lane may be doing this at once, with each file open.
        const MAX_CHANGES: usize = 8;
        if changes.len() > MAX_CHANGES {
            Ok(())
        } else {
            self.files_to_sync([changes])?.sync()
        }
    }

    fn files_to_sync<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a ChangeSet>,
    ) -> io::Result<Durable> {
        let (blobs, files): (_, Vec<_>) = (
            self.blobs()?,
            changes.into_iter().flat_map(ChangeSet::files).collect(),
        );
        let mut durable = Durable::for_entries(files.len().div_ceil(2));
        if durable.wants_files() {
            files
                .iter()
                .try_for_each(|(blob, _)| durable.add(blobs.file(*blob)?))?;
        }
        Ok(durable)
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

    /// The `log` files or the `discarded` folders, in the order in which they were last written.
    pub fn entries_ending(&self, ending: &str) -> io::Result<Vec<PathBuf>> {
        let mut logs = self
            .path()
            .read_dir()?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        logs.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == ending)
        });
        logs.sort_by_cached_key(|path| {
            (
                path.metadata().and_then(|meta| meta.modified()).ok(),
                path.clone(),
            )
        });
        Ok(logs)
    }

    /// The folder that holds what one attempt wrote to scratch in scope.
    pub fn discards(&self, attempt: &str) -> PathBuf {
        self.path().join(format!("{attempt}.discarded"))
    }
}

/// A line that a crash cut off has no end, or has zeroes where its blocks were not written.
fn whole_lines(history: &[u8]) -> impl Iterator<Item = &[u8]> {
    history
        .split_inclusive(|&byte| byte == b'\n')
        .take_while(|line| line.ends_with(b"\n") && !line.contains(&0))
}

pub(super) fn last_whole_line(history: &[u8]) -> Option<&[u8]> {
    whole_lines(history).last()
}
