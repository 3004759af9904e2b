//! Everything that is known about one lane of a run. The verdict, the advice and the receipt are all drawn from this.

use super::{
    AgentOutcome, BlockedWrite, ChangeRow, Discard, Evidence, Finding, Guards, Loss, PathNote,
    Planted, ProbeResult, ProbeStatus, Tokens, Traffic, Verdict, Violation,
};
use crate::base::path::RelPath;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone)]
pub struct Facts {
    /// RFC 3339.
    pub started: String,
    /// From 1.
    pub lane: usize,
    pub agent: AgentOutcome,
    pub blocked: Vec<BlockedWrite>,
    /// What may merge.
    pub changes: Vec<ChangeRow>,
    pub violations: Vec<Violation>,
    pub discarded: Vec<Discard>,
    /// Changed both by the run and by someone else.
    pub conflicts: Vec<RelPath>,
    /// The files in which the run's edits were merged with someone else's.
    pub three_way: Vec<RelPath>,
    /// The runs that merged after this one had started.
    pub overtaken_by: Vec<String>,
    /// The other runs whose changes were probed together with these.
    pub probed_with: Vec<String>,
    /// The name that `--branch` asked for.
    pub wanted_branch: Option<String>,
    /// Whether the probes saw a branch's tree that differs from the working tree.
    pub was_probed_on_branch: bool,
    pub branch: Option<BranchReport>,
    pub probes: Vec<ProbeResult>,
    /// The run's changes to tests and runner configuration.
    pub test_changes: Vec<RelPath>,
    pub allow_test_changes: bool,
    pub findings: Vec<Finding>,
    /// The findings that an earlier receipt on this machine has shown, and that `escrow apply` therefore accepts.
    pub accepted: Vec<Finding>,
    /// The uncommitted work that an earlier receipt of the run found to be removed.
    pub earlier_losses: Vec<PathNote>,
    /// The changes that the host runs or obeys by itself.
    pub runs_on_host: Vec<PathNote>,
    /// The changes that hold a credential from `--env`.
    pub leaks: Vec<PathNote>,
    /// The secrets that came into the agent's sight.
    pub exposed: Vec<PathNote>,
    /// The hidden paths that a failed command names.
    pub needs_reveal: Vec<RelPath>,
    pub user_changes: UserChanges,
    /// Whether the probes that failed before also pass on today's project alone.
    pub passes_without_run: bool,
    /// Whether this is a look at a run that is not over.
    pub is_live: bool,
    pub interrupted: bool,
    /// Whether the run was stopped before its changes were collected. They are then not among these facts.
    pub uncollected: bool,
    /// Set when `escrow apply` checks a stored run.
    pub applied: Option<Applied>,
    /// Set for a run that came in a bundle: whose signature it had, if any.
    pub origin: Option<String>,
    /// Of every lane.
    pub attempts: Vec<AttemptRow>,
    pub network: Traffic,
    /// `None` if no sandbox ran.
    pub guards: Option<Guards>,
    pub timeline: Vec<Phase>,
}

impl Facts {
    pub fn any_probe_is(&self, status: ProbeStatus) -> bool {
        let has_status =
            |probe: &ProbeResult| probe.after.status == status && !probe.after.is_tolerated;
        self.probes.iter().any(has_status)
    }

    pub fn any_went_fail_to_pass(&self) -> bool {
        let is_fixed =
            |probe: &ProbeResult| probe.went_fail_to_pass() || probe.confirmation.shows_fix();
        self.probes.iter().any(is_fixed)
    }

    pub fn are_probes_accepted(&self) -> bool {
        !self.probes.is_empty() && self.probes.iter().all(|probe| probe.after.is_accepted())
    }

    pub fn evidence(&self) -> Evidence {
        let is_disarmed = |probe: &ProbeResult| probe.confirmation.planted == Planted::DidNotFail;
        if !self.are_probes_accepted()
            || self.probes.iter().any(is_disarmed)
            || (self.origin.is_some() && self.applied.is_none())
        {
            Evidence::None
        } else if !self.passes_without_run
            && self
                .probes
                .iter()
                .any(|probe| probe.confirmation.shows_fix())
        {
            Evidence::Fixed
        } else {
            Evidence::NothingBroke
        }
    }

    /// The user's uncommitted work that a merge would remove.
    pub fn losses(&self) -> &[Loss] {
        let found = self.findings.iter().find_map(|finding| match finding {
            Finding::LosesUncommittedWork(losses) => Some(&losses[..]),
            _ => None,
        });
        found.unwrap_or_default()
    }

    /// The discarded edits that may be somebody's work.
    pub fn lost_edits(&self) -> Vec<&RelPath> {
        let lost = self
            .discarded
            .iter()
            .filter(|discard| discard.reason.is_somebodys_work());
        lost.map(|discard| &discard.path).collect()
    }
}

/// What the user, or any program but the agent, changed.
#[derive(Debug, Default, Clone)]
pub struct UserChanges {
    /// Uncommitted at the start.
    pub pre_existing: Vec<RelPath>,
    /// Whether git failed to say what that was.
    pub pre_existing_is_unknown: bool,
    /// Changed during the run.
    pub concurrent: Vec<RelPath>,
    /// The part of `concurrent` that changed after the probes had started.
    pub during_probes: Vec<RelPath>,
}

impl UserChanges {
    /// Adds what a later look has found.
    pub fn add(&mut self, later: Self) {
        self.concurrent.extend(later.concurrent);
        self.concurrent.sort();
        self.concurrent.dedup();
        self.during_probes = later.during_probes;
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

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// The verdict with which the run ended.
    pub first_verdict: Verdict,
    /// Why it needed review then.
    #[serde(default)]
    pub first_review: Vec<String>,
    /// Whether `--force` waived the probes.
    pub forced: bool,
    /// The flags that changed how it was probed, as they would be typed again. A variable's value is left out.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The run's own probes that `--replace-probe` took out.
    #[serde(default)]
    pub replaced_probes: Vec<Vec<String>>,
}

/// One stretch of a run's time.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    pub name: String,
    pub start_ms: u64,
    pub duration_ms: u64,
}

/// The branch that a run's changes were committed to.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BranchReport {
    pub name: String,
    /// The ids of the new commits, the oldest first.
    pub commits: Vec<String>,
    /// What the agent's own commits held, and the branch does not, since it may not merge.
    pub left_out: Vec<RelPath>,
    /// The remote to push it to.
    pub remote: String,
}
