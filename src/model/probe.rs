//! What a probe showed.

use super::{Confirmation, Obstacle, TestCount, TestResults, TestStatus, TestTotals};
use crate::base::path::{AnyPath, RelPath};
use crate::base::stop::Reason;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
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
    /// It runs a shim that leads to another program inside than outside.
    OtherProgram {
        shim: AnyPath,
        outside: Option<AnyPath>,
    },
    AnotherCannotRun,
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
    /// It exited as expected all the same.
    ReportsFailure,
    AgentDidNotFinish,
    RunCutOff,
    StillRunning,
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
            Self::OtherProgram {
                shim,
                outside: Some(outside),
            } => write!(
                f,
                "{shim} runs {outside} outside the sandbox, and not inside"
            ),
            Self::OtherProgram {
                shim,
                outside: None,
            } => write!(
                f,
                "{shim} runs another program outside the sandbox than inside"
            ),
            Self::AnotherCannotRun => {
                f.write_str("another probe cannot run, so the agent was not started")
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
            Self::ReportsFailure => {
                f.write_str("it reports a failing test, whatever its exit code")
            }
            Self::AgentDidNotFinish => f.write_str("the agent did not finish"),
            Self::StillRunning => f.write_str("the run is not over"),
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
    pub tests: TestResults,
    /// Whether it failed only by tests that failed before, and `--no-new-failures` lets those be.
    pub is_tolerated: bool,
    /// The tests that failed, and then passed in a second run on the same tree.
    pub flaky: Vec<String>,
    /// What the sandbox kept from it, if it did not pass.
    pub obstacles: Vec<Obstacle>,
    /// What it kept from the tests that were skipped. Only known on the untouched project.
    pub behind_skips: Vec<Obstacle>,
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

    /// Whether it lets the run merge.
    pub fn is_accepted(&self) -> bool {
        self.passed() || self.is_tolerated
    }

    pub fn reports_failure(&self) -> bool {
        self.totals.failed > 0 || self.tests.has(TestStatus::Failed) || self.tests.has_broken_file
    }

    /// The runner's own count, or else that of the tests that it names.
    pub fn count(&self) -> Option<TestCount> {
        let named = TestCount {
            ran: self.tests.ran().count() as u64,
            skipped: self.tests.with_status(TestStatus::Skipped).count() as u64,
        };
        let own = self.totals.count().filter(|_| !self.tests.are_wrapped);
        own.or((!self.tests.is_empty()).then_some(named))
    }

    /// Whether every test that it counts is named too.
    pub fn names_all_tests(&self) -> bool {
        !self.tests.is_empty()
            && self
                .count()
                .is_some_and(|count| count.ran <= self.tests.ran().count() as u64)
    }

    /// Whether it ran to its end, and failed for no other reason than tests that failed `before` too.
    pub fn has_only_failures_of(&self, before: &Self) -> bool {
        let mut failed = self.tests.with_status(TestStatus::Failed);
        let failed_before = |id: &String| {
            let earlier = before.tests.by_id.get(id);
            earlier.is_some_and(|earlier| self.tests.by_id[id].fails_only_as(earlier))
        };
        self.status == ProbeStatus::Fail
            && self.tests.has(TestStatus::Failed)
            && !self.was_cut_short()
            && self.exit == before.exit
            && self.totals.failed <= before.totals.failed
            && failed.all(failed_before)
    }

    /// The tests that pass here and failed in `old`. If `old` could not load its tests, those that are new since `before`.
    pub fn flipped_from(&self, old: &Self, before: Option<&Self>) -> Vec<String> {
        let could_not_load = old.status == ProbeStatus::Fail
            && (old.was_cut_short() || old.tests.is_empty() && old.totals.count().is_none());
        let known = before
            .filter(|before| could_not_load && before.names_all_tests() && !before.was_cut_short());
        let has_flipped = |&(id, is, was): &(&String, TestStatus, Option<TestStatus>)| match was {
            _ if is != TestStatus::Passed => false,
            Some(was) => was == TestStatus::Failed,
            None => known.is_some_and(|known| known.tests.status(id).is_none()),
        };
        self.tests
            .beside(&old.tests)
            .filter(has_flipped)
            .map(|(id, ..)| id.clone())
            .collect()
    }

    /// Whether it gave up before it had seen every test.
    pub fn was_cut_short(&self) -> bool {
        self.totals.cut_short
            || self.tests.has_broken_file
            || matches!(self.reason, Some(ProbeReason::Stopped(_)))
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
    /// The run that it belongs to, if that is one which overtook this.
    pub of_run: Option<String>,
    /// Whether its words name a test runner, which would print a count.
    pub names_runner: bool,
    /// On the untouched project.
    pub before: ProbeOutcome,
    /// With the run's changes.
    pub after: ProbeOutcome,
    /// With the run's changes, less those to tests.
    pub without_test_changes: Option<ProbeOutcome>,
    /// With only the run's changes to tests.
    pub only_test_changes: Option<ProbeOutcome>,
    /// Whether every file that it is told to run is one that the run adds.
    pub runs_only_new_tests: bool,
    /// Whether it only reads files, as `grep` and linters do.
    pub only_reads: bool,
    pub confirmation: Confirmation,
    /// The ignored output that it was given, or may have used, and that may be out of date.
    pub old_output: Vec<RelPath>,
    /// The programs that it may run, of which escrow cannot tell whether they are the same as outside.
    pub unchecked_programs: Vec<AnyPath>,
}

impl ProbeResult {
    /// Its outcome with the run's tests and without the rest of the changes.
    pub fn on_old_code(&self) -> &ProbeOutcome {
        self.only_test_changes.as_ref().unwrap_or(&self.before)
    }

    /// The tests that pass with the changes, and that failed or could not even load without them.
    pub fn flipped(&self) -> Vec<String> {
        match &self.only_test_changes {
            Some(old) => self.after.flipped_from(old, Some(&self.before)),
            None => self.after.flipped_from(&self.before, None),
        }
    }

    /// The tests that gave both results on one tree, in any round.
    pub fn flaky(&self) -> Vec<String> {
        let all: BTreeSet<_> = self
            .confirmation
            .flaky
            .iter()
            .chain(&self.after.flaky)
            .collect();
        all.into_iter().cloned().collect()
    }

    /// What the sandbox keeps from tests that skip themselves, before the changes and with them.
    pub fn behind_skips(&self) -> &[Obstacle] {
        let still_skips = self.after.count().is_some_and(|count| count.skipped > 0);
        if self.after.is_accepted() && still_skips {
            &self.before.behind_skips
        } else {
            &[]
        }
    }

    /// Whether it complained and failed in the same way on both trees, with no test run.
    pub fn never_got_to_a_test(&self) -> bool {
        let ran_nothing = |outcome: &ProbeOutcome| {
            outcome.status == ProbeStatus::Fail
                && outcome.count().is_none_or(|count| count.ran == 0)
        };
        !self.only_reads
            && ran_nothing(&self.before)
            && ran_nothing(&self.after)
            && !self.after.tail.is_empty()
            && self.before.exit == self.after.exit
    }

    /// Whether it was made to pass a test that the run did not write.
    pub fn mends_old_failure(&self) -> bool {
        let had_failed = |id: &String| self.before.tests.status(id) == Some(TestStatus::Failed);
        self.went_fail_to_pass() && !self.runs_only_new_tests
            || self.flipped().iter().any(had_failed)
    }

    pub fn went_fail_to_pass(&self) -> bool {
        self.before.status == ProbeStatus::Fail && self.after.passed()
    }
}
