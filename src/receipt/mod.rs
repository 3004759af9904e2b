//! The receipt: one model, and a renderer for each format.

mod changes;
pub mod diff;
pub mod html;
pub mod markdown;
pub mod sections;
pub mod text;

pub use changes::{ChangeKind, ChangeRow};

use crate::base::path::{AnyPath, RelPath};
use crate::base::units::{Size, Span};
use crate::model::Verdict;
use crate::model::{Blobs, ChangeSet, PathNote};
use crate::model::{FORMAT, RunState};
use crate::model::{ProbeStatus, TestCount};
use crate::model::{Tokens, Traffic};
use crate::run::context::RunContext;
use crate::run::probes::Outcome;
use crate::survey::Moment;
use crate::verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a run did, and what proves it. Paths are relative to the root. One that is not UTF-8, or that starts with a
/// double quote, stands in double quotes with C escapes.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "escrow receipt")]
pub struct Receipt {
    pub format: u32,
    pub run: String,
    pub verdict: Verdict,
    /// Whether the changes are in the project.
    pub merged: bool,
    pub state: RunState,
    pub goal: Option<String>,
    pub root: AnyPath,
    pub cwd: RelPath,
    pub scope: Vec<RelPath>,
    /// RFC 3339.
    pub started: String,
    /// From 1.
    pub lane: usize,
    pub agent: AgentReport,
    /// A folder appears only when it is empty or changed in mode.
    pub changes: Vec<ChangeRow>,
    pub violations: Vec<PathNote>,
    pub conflicts: Vec<PathNote>,
    /// Writes that the guards refused.
    pub blocked: Vec<PathNote>,
    /// Edits in scope that went to scratch.
    pub discarded: Vec<PathNote>,
    /// The user's uncommitted changes at the start.
    pub pre_existing: Vec<PathNote>,
    /// What others changed during the run.
    pub concurrent: Vec<PathNote>,
    pub changed_during_probes: Vec<PathNote>,
    /// Of every lane.
    pub attempts: Vec<AttemptRow>,
    pub probes: Vec<ProbeRow>,
    /// The run's changes to tests and runner configuration.
    pub test_changes: Vec<PathNote>,
    pub allow_test_changes: bool,
    /// Why passing probes are not enough.
    pub review: Vec<String>,
    /// Whether the probes that failed before also pass on today's project alone.
    pub passes_without_run: bool,
    pub interrupted: bool,
    /// Set on the receipt of `escrow apply`.
    pub applied: Option<Applied>,
    /// Set on a run that came in a bundle: whose signature it had, if any.
    pub origin: Option<String>,
    pub network: Traffic,
    /// Absent if no sandbox ran.
    pub guards: Option<Guards>,
    pub timeline: Vec<Phase>,
    pub uncertainty: Vec<String>,
    pub next_action: String,
    pub decided_by: String,
    /// Only in a bundle: the BLAKE3 hash of each of its other files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    #[serde(skip)]
    pub probes_started: Option<Moment>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentReport {
    pub name: String,
    /// 128 plus the signal, if one killed it. Absent if it never started.
    pub exit: Option<i32>,
    pub duration_ms: u64,
    /// Why it could not start or was stopped.
    pub stopped: Option<String>,
    pub provider_error: Option<String>,
    /// "commit" and "stash".
    pub left_in_git: Vec<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ProbeRow {
    pub argv: Vec<String>,
    pub expected_exit: u8,
    /// On the untouched project.
    pub before: ProbeStatus,
    pub status: ProbeStatus,
    pub exit: Option<i32>,
    pub duration_ms: u64,
    /// Why it was skipped or stopped.
    pub reason: Option<String>,
    /// The end of its output.
    pub tail: Option<String>,
    pub view: ProbeView,
    pub tests_before: Option<TestCount>,
    pub tests: Option<TestCount>,
    pub without_test_changes: Option<ProbeStatus>,
    /// The `--read` that would let it run.
    pub needs_read: Option<AnyPath>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeView {
    #[default]
    ReadOnly,
    /// Over a throwaway layer on the whole project.
    Writable,
}

impl ProbeRow {
    pub fn went_fail_to_pass(&self) -> bool {
        self.before == ProbeStatus::Fail && self.status == ProbeStatus::Pass
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AttemptRow {
    pub lane: usize,
    pub attempt: usize,
    pub agent: String,
    pub verdict: Verdict,
    /// Why the agent could not start, or why it or its probes were stopped.
    pub stopped: Option<String>,
    pub files: usize,
    pub lines_added: u64,
    pub lines_removed: u64,
    pub duration_ms: u64,
    pub tokens: Option<Tokens>,
    /// Whether any probe ran on it.
    pub probed: bool,
}

impl AttemptRow {
    pub fn of(receipt: &Receipt, attempt: usize, duration_ms: u64, tokens: Option<Tokens>) -> Self {
        let Receipt {
            lane,
            verdict,
            agent,
            changes,
            probes,
            ..
        } = receipt;
        let ((lines_added, lines_removed), probed) = (
            receipt.lines(),
            probes
                .iter()
                .any(|probe| probe.status != ProbeStatus::Skipped),
        );
        let in_probes = || {
            probes
                .iter()
                .filter_map(|probe| probe.reason.clone())
                .find(|why| why.starts_with(crate::run::probes::STOPPED))
        };
        let (lane, verdict, stopped, agent, files) = (
            *lane,
            *verdict,
            agent.stopped.clone().or_else(in_probes),
            agent.name.clone(),
            changes.len(),
        );
        Self {
            lane,
            attempt,
            agent,
            verdict,
            stopped,
            files,
            lines_added,
            lines_removed,
            duration_ms,
            tokens,
            probed,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// The verdict with which the run was held.
    pub first_verdict: Verdict,
    /// Whether `--force` waived the probes.
    pub forced: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Guards {
    pub landlock_abi: u32,
    /// False for a project under a folder such as /tmp, which Landlock has to grant whole.
    pub landlock_enforces_scope: bool,
    /// Folders around a file in scope that had too many entries to bind read-only.
    pub crowded_folders: Vec<RelPath>,
    pub writes_observed: bool,
    pub masked: Vec<RelPath>,
    pub limits: Limits,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// "cgroup" or "rlimits", for memory and processes.
    pub enforced_by: String,
    pub time: Span,
    pub memory: Size,
    pub processes: u64,
    pub disk: Size,
    pub log: Size,
    pub tokens: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    pub name: String,
    pub start_ms: u64,
    pub duration_ms: u64,
}

impl Receipt {
    /// A receipt that knows only the contract.
    pub fn new(stage: &RunContext, lane: usize) -> Self {
        let contract = stage.contract;
        Self {
            format: FORMAT,
            run: stage.run.id().to_owned(),
            goal: contract.goal.clone(),
            root: contract.root.clone(),
            cwd: contract.cwd.clone(),
            scope: contract.scope.clone(),
            started: format!("{:.0}", stage.run.created().unwrap_or_default()),
            lane,
            probes: contract
                .probes
                .iter()
                .map(|probe| ProbeRow {
                    argv: probe.argv.clone(),
                    expected_exit: probe.exit,
                    ..ProbeRow::default()
                })
                .collect(),
            allow_test_changes: contract.allow_test_changes,
            ..Self::default()
        }
    }

    /// The goal, or the agent where there is none.
    pub fn title(&self) -> &str {
        self.goal.as_ref().unwrap_or(&self.agent.name)
    }

    /// Lines added and removed.
    pub fn lines(&self) -> (u64, u64) {
        self.changes.iter().fold((0, 0), |(added, removed), row| {
            (added + row.lines_added, removed + row.lines_removed)
        })
    }

    /// At a conflict the old side is the user's version, and a count of lines would blame the run for their edit.
    pub fn describe(
        &mut self,
        changes: &ChangeSet,
        conflicts: &[RelPath],
        blobs: &Blobs,
    ) -> std::io::Result<()> {
        self.changes = changes::rows(changes, blobs)?;
        for row in self
            .changes
            .iter_mut()
            .filter(|row| conflicts.binary_search(&row.path).is_ok())
        {
            (row.before, row.lines_added, row.lines_removed) = (None, 0, 0);
        }
        // What the user put into a folder that the run deleted is a conflict, and no change of the run's.
        self.changes.retain(|row| {
            row.kind != ChangeKind::Deleted || conflicts.binary_search(&row.path).is_err()
        });
        Ok(())
    }

    pub fn mark(&mut self, name: &str, start_ms: u64, stage: &RunContext) {
        self.timeline.push(Phase {
            name: name.into(),
            start_ms,
            duration_ms: stage.elapsed_ms() - start_ms,
        });
    }

    pub fn record_probes(&mut self, before: &[Outcome], after: &[Outcome]) {
        for ((row, before), after) in self
            .probes
            .iter_mut()
            .zip(before)
            .zip(after.iter().cloned())
        {
            *row = ProbeRow {
                before: before.status,
                status: after.status,
                exit: after.exit,
                duration_ms: after.duration_ms,
                reason: after.reason,
                tail: Some(after.tail).filter(|tail| !tail.is_empty()),
                view: if after.writable {
                    ProbeView::Writable
                } else {
                    ProbeView::ReadOnly
                },
                tests_before: before.totals.count(),
                tests: after.totals.count(),
                needs_read: after.needs_read,
                ..std::mem::take(row)
            };
        }
    }

    pub fn skip_probes(&mut self, reason: &str) {
        for row in &mut self.probes {
            *row = ProbeRow {
                argv: std::mem::take(&mut row.argv),
                expected_exit: row.expected_exit,
                reason: Some(reason.into()),
                ..ProbeRow::default()
            };
        }
    }

    /// Whether another attempt could end better. A skipped probe or a stopped agent would be so again.
    pub fn is_worth_retrying(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Failed | Verdict::NeedsReview | Verdict::Violation
        ) && self.agent.stopped.is_none()
            && self.conflicts.is_empty()
            && self
                .probes
                .iter()
                .all(|probe| probe.status != ProbeStatus::Skipped)
    }

    /// Draws the conclusions from the facts.
    pub fn conclude(&mut self) {
        let (verdict, decided_by) = verdict::decide(self);
        (self.verdict, self.decided_by) = (verdict, decided_by.into());
        (self.uncertainty, self.next_action) =
            (verdict::uncertainty(self), verdict::next_action(self));
    }

    /// Brings the receipt up to date with what has become of the run.
    pub fn settle(&mut self, state: RunState) {
        (self.state, self.merged) = (
            state,
            matches!(state, RunState::Merged | RunState::PartlyMerged),
        );
        self.next_action = verdict::next_action(self);
    }
}

impl Receipt {
    #[must_use]
    pub fn in_state(mut self, state: RunState) -> Self {
        self.settle(state);
        self
    }

    /// A copy for someone who may not see what the probes printed.
    #[must_use]
    pub fn without_probe_output(self) -> Self {
        let probes = self
            .probes
            .into_iter()
            .map(|probe| ProbeRow {
                tail: None,
                ..probe
            })
            .collect();
        Self { probes, ..self }
    }

    pub fn exit_code(&self) -> u8 {
        verdict::exit_code(self)
    }
}
