//! What is stored of a finished run: its contract, and each lane's receipt and changes.

use crate::base::error::Failure;
use crate::base::path::{RelPath, shown};
use crate::contract::Contract;
use crate::model::{Change, ChangeSet, FORMAT, Owners, RunState};
use crate::receipt::Receipt;
use crate::store::{HistoryLine, Run};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub contract: Contract,
    pub lanes: Vec<StoredLane>,
}

impl Record {
    /// Reads a run's record, with the last line of its history.
    pub fn load(run: &Run) -> Result<(Self, HistoryLine)> {
        let status = run.status()?;
        let mut record: Self = run.read_record()?;
        // The history knows if the project has moved.
        record.contract.root = status.root.clone();
        let has_lane = record.lane(status.lane).is_ok();
        ensure!(
            has_lane,
            "{} is damaged, and was left alone: a lane is missing",
            shown(&run.record_path())
        );
        Ok((record, status))
    }

    /// A lane's latest receipt, saying what is true of the project now.
    pub fn receipt(&self, run: &Run, status: &HistoryLine, lane: usize) -> Result<Receipt> {
        let first = &self.lane(lane)?.receipt;
        if lane != status.lane {
            return Ok(first.clone());
        }
        let latest = match &status.receipt {
            Some(name) => run.read_document(name)?,
            None => first.clone(),
        };
        Ok(latest.in_state(status.state))
    }

    /// The first line of the history of a run that stands by `lane`.
    pub fn first_status(&self, lane: usize) -> HistoryLine {
        const MAX_TITLE_CHARACTERS: usize = 100;
        let receipt = &self.lanes[lane - 1].receipt;
        let is_empty = self
            .lanes
            .iter()
            .all(|lane| lane.changes.is_empty() && lane.receipt.discarded.is_empty());
        HistoryLine {
            format: FORMAT,
            root: self.contract.root.clone(),
            title: receipt.title().chars().take(MAX_TITLE_CHARACTERS).collect(),
            verdict: receipt.verdict,
            state: if is_empty {
                RunState::Empty
            } else {
                RunState::Held
            },
            lane,
            changes: receipt.changes.len(),
            merge: None,
            merged_at: None,
            landed: None,
            applied: None,
            receipt: None,
            owners: Owners::new(),
            removes_uncommitted: self
                .lanes
                .iter()
                .any(|lane| !lane.receipt.removes_uncommitted.is_empty()),
        }
    }

    /// The run's changes that are in the project. After `--only`, those are not all of them.
    pub fn merged_changes(&self, run: &Run, status: &HistoryLine) -> Result<ChangeSet> {
        let changes = match &status.landed {
            Some(name) => &run.read_document::<Landed>(name)?.changes,
            None => &self.lane(status.lane)?.changes,
        };
        let merged = changes.part(|change| match &status.applied {
            Some(applied) => applied.binary_search(&change.path).is_ok(),
            None => status.state.is_merged(),
        })?;
        Ok(merged)
    }

    /// The changes of a lane that are not in the project.
    pub fn pending_changes(&self, status: &HistoryLine, lane: usize) -> Result<ChangeSet> {
        let is_pending = |change: &Change| match (status.state, &status.applied) {
            _ if lane != status.lane => true,
            (RunState::PartlyMerged, Some(applied)) => applied.binary_search(&change.path).is_err(),
            (state, _) => !state.is_merged(),
        };
        Ok(self.lane(lane)?.changes.part(is_pending)?)
    }

    /// Lanes count from 1.
    pub fn lane(&self, number: usize) -> Result<&StoredLane, Failure> {
        let lane = number
            .checked_sub(1)
            .and_then(|index| self.lanes.get(index));
        lane.ok_or_else(|| {
            Failure::usage(format!(
                "there is no lane {number}: the run has {}",
                self.lanes.len()
            ))
        })
    }
}

/// A run's changes as they were merged, where the project had moved on since the run.
#[derive(Serialize, Deserialize)]
pub struct Landed {
    pub format: u32,
    pub changes: ChangeSet,
}

/// One of the agent's own commits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentCommit {
    pub message: String,
    /// What this commit and those before it make of the project, less what may not merge.
    pub changes: ChangeSet,
    pub left_out: Vec<RelPath>,
}

/// A lane's last attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredLane {
    pub receipt: Receipt,
    pub changes: ChangeSet,
    /// Paths that someone else changed while the agent worked. What the agent started from is lost, so they never
    /// merge.
    pub conflicts: Vec<RelPath>,
    #[serde(default)]
    pub commits: Vec<AgentCommit>,
}

impl StoredLane {
    /// Refuses to hand the changes to anyone else if they hold a credential from `--env`.
    pub fn check_shareable(&self) -> Result<(), Failure> {
        let Some(leak) = self.receipt.leaks.first() else {
            return Ok(());
        };
        let name = leak.reason.as_deref().unwrap_or_default();
        let failure = Failure::refused(format!(
            "{} holds the value of {name}, so these changes are not shared",
            leak.path
        ));
        Err(failure.hint(format!(
            "escrow diff {} shows them to you",
            self.receipt.run
        )))
    }

    /// The changes that a patch may show. A deletion with no base may be of a file that the user has just made.
    pub fn patch(&self) -> ChangeSet {
        let is_deletion = |path: &&RelPath| {
            self.changes
                .get(path)
                .is_some_and(|change| change.after.is_none())
        };
        let doubtful = self.conflicts.iter().filter(is_deletion);
        self.changes.clone().without(&doubtful.cloned().collect())
    }

    /// The changes, and those of each commit.
    pub fn change_sets(&self) -> impl Iterator<Item = &ChangeSet> {
        self.commits
            .iter()
            .map(|commit| &commit.changes)
            .chain([&self.changes])
    }
}
