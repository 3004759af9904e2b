//! The receipt as it is stored and printed as JSON. `docs/receipt.schema.json` is made from these types.

use crate::base::path::{AnyPath, RelPath};
use crate::model::{
    Applied, AttemptRow, BranchReport, ChangeRow, Evidence, Guards, PathNote, Phase, ProbeStatus,
    ProbeView, QuotedLine, RouteReport, RunState, TestCount, Traffic, Verdict, count_lines,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a run did, and what proves it. Paths are relative to the root. One that is not UTF-8, or that starts with a
/// double quote, stands in double quotes with C escapes.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "escrow receipt")]
pub struct Receipt {
    pub format: u32,
    pub run: String,
    pub verdict: Verdict,
    #[serde(default)]
    pub evidence: Evidence,
    /// The same in words, unless it is `none`.
    #[serde(default)]
    pub evidence_summary: Option<String>,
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
    /// From 1. Each `escrow continue` adds one.
    #[serde(default = "first_turn")]
    pub turn: usize,
    pub agent: AgentReport,
    /// The user's uncommitted work that the changes remove.
    #[serde(default)]
    pub removes_uncommitted: Vec<PathNote>,
    /// The changes that a tool on the host runs or obeys without being asked.
    #[serde(default)]
    pub runs_on_host: Vec<PathNote>,
    /// The changes that hold a credential from `--env`, each with the variable's name.
    #[serde(default)]
    pub leaks: Vec<PathNote>,
    /// The secrets that came into the agent's sight during the run.
    #[serde(default)]
    pub exposed: Vec<PathNote>,
    /// The hidden paths that a failed command names.
    #[serde(default)]
    pub needs_reveal: Vec<RelPath>,
    /// What the sandbox kept from a probe or an agent that failed.
    #[serde(default)]
    pub obstacles: Vec<ObstacleRow>,
    /// A folder appears only when it is empty or changed in mode.
    pub changes: Vec<ChangeRow>,
    pub violations: Vec<PathNote>,
    pub conflicts: Vec<PathNote>,
    /// The files in which the run's edits were merged with someone else's, line by line.
    #[serde(default)]
    pub three_way: Vec<PathNote>,
    /// The runs that merged after this one had started. Their probes ran too.
    #[serde(default)]
    pub overtaken_by: Vec<String>,
    /// The other runs whose changes were probed together with these.
    #[serde(default)]
    pub probed_with: Vec<String>,
    /// Set if the changes were committed to a branch.
    #[serde(default)]
    pub branch: Option<BranchReport>,
    /// Writes that the guards refused.
    pub blocked: Vec<PathNote>,
    /// Edits in scope that do not merge, such as those to ignored files.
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
    /// The same for the doubts that an earlier receipt has shown, and that `escrow apply` has accepted.
    #[serde(default)]
    pub accepted: Vec<String>,
    /// Names by which a later `escrow apply` knows the doubts of both lists again.
    #[serde(default)]
    pub doubts: Vec<String>,
    /// The added lines that those doubts are about.
    #[serde(default)]
    pub quoted: Vec<QuotedLine>,
    /// Whether the probes that failed before also pass on today's project alone.
    pub passes_without_run: bool,
    pub interrupted: bool,
    /// Whether the run was stopped before its changes were collected. The next command collects them.
    #[serde(default)]
    pub uncollected: bool,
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
}

fn first_turn() -> usize {
    1
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentReport {
    pub name: String,
    /// 128 plus the signal, if one killed it. Absent if it never started, or if the run was cut off.
    pub exit: Option<i32>,
    pub duration_ms: u64,
    /// Why it could not start or was stopped.
    pub stopped: Option<String>,
    pub provider_error: Option<String>,
    /// Absent for an agent with no model.
    #[serde(default)]
    pub route: Option<RouteReport>,
    /// "commit" and "stash".
    pub left_in_git: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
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
    #[serde(default)]
    pub only_test_changes: Option<ProbeStatus>,
    /// Whether it failed only by tests that failed before, and `--no-new-failures` lets those be.
    #[serde(default)]
    pub tolerated: bool,
    /// The run that it belongs to, if that is one which overtook this.
    #[serde(default)]
    pub of_run: Option<String>,
    /// Absent if its tests could not be read one by one.
    #[serde(default)]
    pub by_test: Option<TestLists>,
    /// The `--read` that would let it run.
    pub needs_read: Option<AnyPath>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ObstacleRow {
    /// The probe's number, from 1. Absent for the agent.
    pub probe: Option<usize>,
    pub wanted: String,
    /// The flag that would provide it. Absent if none can, or if only the run's own changes ask for it.
    pub flag: Option<String>,
    /// Whether it is asked for only with the run's changes.
    pub only_with_changes: bool,
}

/// The ids of a probe's tests, by what became of them.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct TestLists {
    /// They fail without the changes, and pass with them.
    pub fixed: Vec<String>,
    /// They fail, and did not before.
    pub broke: Vec<String>,
    pub still_failing: Vec<String>,
    /// They ran before, and are gone.
    pub vanished: Vec<String>,
    pub skipped: Vec<String>,
    /// They gave both results on one tree.
    pub flaky: Vec<String>,
}

impl Receipt {
    /// The goal, or the agent where there is none.
    pub fn title(&self) -> &str {
        self.goal.as_ref().unwrap_or(&self.agent.name)
    }

    /// Lines added and removed.
    pub fn lines(&self) -> (u64, u64) {
        count_lines(&self.changes)
    }

    /// Whether this is a session with no goal that ended in the ordinary way, and that nothing has checked yet.
    pub fn awaits_review(&self) -> bool {
        self.goal.is_none()
            && self.verdict == Verdict::Unverified
            && self.probes.is_empty()
            && self.applied.is_none()
    }

    /// Whether the changes are in the project or on a branch.
    pub fn has_landed(&self) -> bool {
        self.merged || self.branch.is_some()
    }

    pub fn exit_code(&self) -> u8 {
        match self.verdict {
            _ if self.has_landed() => 0,
            Verdict::Verified | Verdict::AlreadySatisfied => 0,
            Verdict::Unverified if self.probes.is_empty() => 0,
            Verdict::AgentFailed => 2,
            Verdict::Interrupted => 130,
            _ => 1,
        }
    }
}
