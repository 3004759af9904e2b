//! A run's history: one line of JSON for each merge or undo. Adding the line is what commits either.

use super::{Run, Store, line, parse};
use crate::base::path::{AnyPath, RelPath};
use crate::base::tree;
use crate::model::{Owners, RunState, Verdict};
use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

pub(super) const HISTORY: &str = "history.jsonl";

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
    /// When that was.
    #[serde(default)]
    pub merged_at: Option<Timestamp>,
    /// The file with the changes as they were merged, if the project had moved on since the run.
    #[serde(default)]
    pub landed: Option<String>,
    /// The changes that are in the project, unless that is all of them or none.
    pub applied: Option<Vec<RelPath>>,
    /// The file with the receipt of the `apply` that merged them.
    pub receipt: Option<String>,
    /// Of the entries that were replaced, for the undo.
    pub owners: Owners,
    /// Whether the run's changes remove work that the user had not committed. Such a run is never pruned.
    #[serde(default)]
    pub removes_uncommitted: bool,
}

impl Run {
    pub fn status(&self) -> Result<HistoryLine> {
        let bytes = self.read(HISTORY)?;
        // If no line is whole, the parser's error says what is wrong.
        let last = whole_lines(&bytes).last().unwrap_or(&bytes);
        Ok(parse(last, &self.path().join(HISTORY))?)
    }

    /// Adds a line to the history, durably. On an error the line does not count.
    pub fn append(&self, status: &HistoryLine) -> Result<()> {
        let bytes = self.read(HISTORY)?;
        let whole_length: usize = whole_lines(&bytes).map(<[u8]>::len).sum();
        let path = self.path().join(HISTORY);
        let mut file = File::options().append(true).open(path)?;
        if whole_length < bytes.len() {
            file.set_len(whole_length as u64)?;
        }
        let written = file.write_all(&line(status)?);
        if let Err(error) = written.and_then(|()| file.sync_data()) {
            _ = file.set_len(whole_length as u64);
            return Err(error.into());
        }
        Ok(())
    }
}

impl Store {
    /// Whether the history of the run named `run` ends with the line that commits `merge`.
    pub fn has_committed(&self, run: &str, merge: &str) -> Result<bool> {
        let path = self.runs_folder().join(run).join(HISTORY);
        // A run is synced before the commit, so one that a power cut took was not committed.
        let history = tree::found(fs::read(path))?.unwrap_or_default();
        let Some(last) = whole_lines(&history).last() else {
            return Ok(false);
        };
        let status: HistoryLine = parse(last, Path::new(run))?;
        Ok(status.merge.as_deref() == Some(merge))
    }
}

/// A line that a crash cut off has no end, or has zeroes where its blocks were not written.
fn whole_lines(history: &[u8]) -> impl Iterator<Item = &[u8]> {
    history
        .split_inclusive(|&byte| byte == b'\n')
        .take_while(|line| line.ends_with(b"\n") && !line.contains(&0))
}
