//! The one function that gives a run its verdict.

use crate::model::{AgentStop, Facts, ProbeStatus, Verdict};

/// Which rule decided a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    StillRunning,
    Interrupted,
    Violation,
    Conflict,
    AgentDidNotFinish,
    AgentGaveUp,
    ProbeFailed,
    Forced,
    ProbeSkipped,
    NoProbes,
    Doubt,
    NothingChanged,
    ProbesPassed,
}

/// The first rule that applies wins.
pub fn decide(facts: &Facts) -> Decision {
    // Once a person applies a run, how its agent ended no longer counts.
    let agent_counts = facts.applied.is_none();
    let is_forced = facts.applied.as_ref().is_some_and(|applied| applied.forced);
    if facts.is_live {
        Decision::StillRunning
    } else if facts.interrupted {
        Decision::Interrupted
    } else if !facts.violations.is_empty() {
        Decision::Violation
    } else if !facts.conflicts.is_empty() {
        Decision::Conflict
    } else if facts.agent.stopped == Some(AgentStop::Spared) {
        Decision::ProbeSkipped
    } else if agent_counts && facts.agent.stopped.is_some() {
        Decision::AgentDidNotFinish
    } else if agent_counts
        && facts.agent.exit != Some(0)
        && !facts.agent.had_terminal
        && !facts.any_went_fail_to_pass()
    {
        Decision::AgentGaveUp
    } else if facts.any_probe_is(ProbeStatus::Fail) {
        Decision::ProbeFailed
    } else if is_forced {
        Decision::Forced
    } else if facts.any_probe_is(ProbeStatus::Skipped) {
        Decision::ProbeSkipped
    } else if facts.probes.is_empty() && (agent_counts || facts.findings.is_empty()) {
        Decision::NoProbes
    } else if !facts.findings.is_empty() {
        Decision::Doubt
    } else if facts.changes.is_empty() {
        Decision::NothingChanged
    } else {
        Decision::ProbesPassed
    }
}

impl Decision {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Interrupted => Verdict::Interrupted,
            Self::Violation => Verdict::Violation,
            Self::Conflict => Verdict::Conflict,
            Self::AgentDidNotFinish | Self::AgentGaveUp => Verdict::AgentFailed,
            Self::ProbeFailed => Verdict::Failed,
            Self::StillRunning | Self::Forced | Self::ProbeSkipped | Self::NoProbes => {
                Verdict::Unverified
            }
            Self::Doubt => Verdict::NeedsReview,
            Self::NothingChanged => Verdict::AlreadySatisfied,
            Self::ProbesPassed => Verdict::Verified,
        }
    }

    /// The last line of the receipt.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::StillRunning => "Not decided: the run is not over.",
            Self::Interrupted => "Not merged: the run was interrupted.",
            Self::Violation => {
                "Not merged, whatever the probes say: the run made changes that are not allowed."
            }
            Self::Conflict => {
                "Not merged, whatever the probes say: someone else changed the same files."
            }
            Self::AgentDidNotFinish => "Not merged: the agent did not finish.",
            Self::AgentGaveUp => {
                "Not merged: the agent exited with an error, and no probe went from fail to pass."
            }
            Self::Forced => "Decided by --force. No probe ran.",
            Self::ProbeSkipped => "Not merged: a probe could not run, and that is never a pass.",
            Self::NoProbes => "Nothing checked the changes: there were no probes.",
            Self::Doubt => {
                "Not merged: the probes pass, but the reasons under \"Needs review\" remain."
            }
            Self::ProbeFailed | Self::NothingChanged | Self::ProbesPassed => {
                "Decided by the probes, not by the agent's exit."
            }
        }
    }
}
