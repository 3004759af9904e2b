//! What a probe showed.

use super::TestTotals;
use crate::base::path::AnyPath;
use crate::base::stop::Reason;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeStatus {
    Pass,
    Fail,
    /// It could not run.
    #[default]
    Skipped,
}

impl fmt::Display for ProbeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Skipped => "SKIPPED",
        })
    }
}

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeView {
    #[default]
    ReadOnly,
    /// Over a throwaway layer on the whole project.
    Writable,
}

/// Why a probe was skipped or stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProbeReason {
    /// It reached a limit of its own, such as its time.
    Stopped(Reason),
    /// The run ended first, through no fault of the probe's.
    RunStopped(Reason),
    CannotStart {
        program: String,
        cause: String,
    },
    /// It needs this folder of the host's.
    OutOfSight(AnyPath),
    /// It changed a source file. `argument` is that path as the user would type it.
    AltersSource {
        path: String,
        argument: String,
    },
    SetupFailed {
        command: String,
        cause: String,
        last_line: Option<String>,
    },
    AgentDidNotFinish,
    RunCutOff,
    AgentStoppedWithoutChanges,
    ChangesCannotMerge,
    Forced,
    /// The words of a stored receipt.
    Recorded(String),
}

impl fmt::Display for ProbeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped(reason) => reason.fmt(f),
            Self::RunStopped(reason) => write!(f, "the run was stopped: {reason}"),
            Self::CannotStart { program, cause } => write!(f, "cannot start {program}: {cause}"),
            Self::OutOfSight(folder) => {
                write!(f, "it needs {folder}, which the sandbox does not show")
            }
            Self::AltersSource { path, argument } => write!(
                f,
                "it alters {path}, so it did not test what would merge; \
                 if that is only its output, add --scratch {argument}"
            ),
            Self::SetupFailed {
                command,
                cause,
                last_line,
            } => {
                write!(f, "the setup `{command}` failed ({cause})")?;
                last_line.iter().try_for_each(|line| write!(f, ": {line}"))
            }
            Self::AgentDidNotFinish => f.write_str("the agent did not finish"),
            Self::RunCutOff => f.write_str("the run was cut off"),
            Self::AgentStoppedWithoutChanges => {
                f.write_str("the agent did not finish, and changed nothing")
            }
            Self::ChangesCannotMerge => f.write_str("the changes cannot merge"),
            Self::Forced => f.write_str("--force waived it"),
            Self::Recorded(words) => f.write_str(words),
        }
    }
}

/// What one probe did on one tree.
#[derive(Debug, Default, Clone)]
pub struct ProbeOutcome {
    pub status: ProbeStatus,
    pub exit: Option<i32>,
    pub duration_ms: u64,
    pub reason: Option<ProbeReason>,
    /// The end of its output.
    pub tail: String,
    pub view: ProbeView,
    pub totals: TestTotals,
}

impl ProbeOutcome {
    pub fn skipped(reason: ProbeReason) -> Self {
        Self::default().into_skipped(reason)
    }

    /// The same outcome, but one that does not count.
    #[must_use]
    pub fn into_skipped(self, reason: ProbeReason) -> Self {
        Self {
            status: ProbeStatus::Skipped,
            reason: Some(reason),
            ..self
        }
    }

    pub fn passed(&self) -> bool {
        self.status == ProbeStatus::Pass
    }

    /// The folder whose `--read` would let it run.
    pub fn needs_read(&self) -> Option<&AnyPath> {
        match &self.reason {
            Some(ProbeReason::OutOfSight(folder)) => Some(folder),
            _ => None,
        }
    }
}

/// What one probe did in every round.
#[derive(Debug, Default, Clone)]
pub struct ProbeResult {
    pub argv: Vec<String>,
    pub expected_exit: u8,
    /// Whether its words name a test runner, which would print a count.
    pub names_runner: bool,
    /// On the untouched project.
    pub before: ProbeOutcome,
    /// With the run's changes.
    pub after: ProbeOutcome,
    /// With the run's changes, less those to tests.
    pub without_test_changes: Option<ProbeOutcome>,
}

impl ProbeResult {
    pub fn went_fail_to_pass(&self) -> bool {
        self.before.status == ProbeStatus::Fail && self.after.passed()
    }
}
