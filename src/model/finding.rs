//! A reason to hold a run for review although its probes pass. The files in `checks/` produce these.

use super::{Explained, HostUse, Loss, ProbeReason, QuotedLine};
use crate::base::path::RelPath;
use crate::base::text::{count, few};
use std::fmt;

/// Probes are numbered from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// The folder of a nested repository was moved or removed.
    MovedRepository(RelPath),
    LosesUncommittedWork(Vec<Loss>),
    RunsOnHost(Vec<Explained<HostUse>>),
    /// The change, and the name of the variable.
    LeaksVariable(Explained<String>),
    LeftStash,
    /// An earlier turn's changes to these were in conflict, and the agent did not make them again.
    DroppedInConflict(Vec<RelPath>),
    OnlyDiscardedEdits,
    OnlyRefusedWrites,
    FewerTests {
        probe: usize,
        shortfall: Shortfall,
    },
    SilentRunner {
        probe: usize,
    },
    SkippedForSandbox {
        probe: usize,
    },
    NeedsTestChanges {
        probe: usize,
        tests: Vec<RelPath>,
    },
    UncheckedWithoutTestChanges {
        probe: usize,
        tests: Vec<RelPath>,
        reason: ProbeReason,
    },
    /// A planted test that must fail did not.
    DisarmedRunner {
        probe: usize,
    },
    SuspectLines(Vec<QuotedLine>),
    /// A change to what is installed, and the command that would install it.
    ChangedPackages(Explained<String>),
    OldOutput(Vec<RelPath>),
    /// The run adds this file, and has git ignore it.
    IgnoresOwnFile(RelPath),
    NoFixShown,
    UnreadableReport {
        probe: usize,
        cause: String,
    },
    /// The words of a stored receipt.
    Recorded(String),
}

/// How the tests that a probe ran fall short of those that it ran on the untouched project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shortfall {
    NoCount,
    FewerRan {
        before: u64,
        now: u64,
    },
    AllSkipped,
    MoreSkipped {
        before: u64,
        now: u64,
    },
    /// These tests failed before, and were not seen to pass.
    NotSeenToPass(Vec<String>),
    /// These passed before.
    Vanished(Vec<String>),
    NowSkipped(Vec<String>),
}

impl Finding {
    pub fn quoted_lines(&self) -> &[QuotedLine] {
        match self {
            Self::SuspectLines(lines) => lines,
            _ => &[],
        }
    }

    /// Names for what is doubted, one for each path or test. They stay the same when only a part of a run is applied.
    pub fn keys(&self) -> Vec<String> {
        let each = |kind: &str, paths: Vec<&RelPath>| {
            paths.iter().map(|path| format!("{kind} {path}")).collect()
        };
        match self {
            Self::RunsOnHost(changes) => each(
                "runs-on-host",
                changes.iter().map(|change| &change.path).collect(),
            ),
            Self::SuspectLines(lines) => {
                each("lines", lines.iter().map(|line| &line.path).collect())
            }
            Self::OldOutput(paths) => each("old-output", paths.iter().collect()),
            Self::NeedsTestChanges { tests, .. }
            | Self::UncheckedWithoutTestChanges { tests, .. } => {
                each("test-changes", tests.iter().collect())
            }
            Self::FewerTests { probe, .. } => vec![format!("fewer-tests {probe}")],
            other => vec![other.to_string()],
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MovedRepository(folder) => {
                write!(
                    f,
                    "the repository in {folder} was moved or removed, and its .git cannot follow"
                )
            }
            Self::LosesUncommittedWork(losses) => {
                let paths = few(losses.iter().map(|loss| &loss.path), 5);
                write!(
                    f,
                    "a merge would remove work that you have not committed: {paths}"
                )
            }
            Self::RunsOnHost(changes) => {
                let paths = few(changes.iter().map(|change| &change.path), 5);
                write!(
                    f,
                    "tools on your machine run or obey these without being asked: {paths}"
                )
            }
            Self::LeaksVariable(Explained { path, reason: name }) => {
                write!(f, "{path} holds the value of {name}")
            }
            Self::DroppedInConflict(paths) => write!(f, "the last turn's change to {} was in conflict, and is not among these", few(paths, 3)),
            Self::LeftStash => {
                f.write_str("the agent left a stash, and what it holds is not among the changes")
            }
            Self::OnlyRefusedWrites => {
                f.write_str("nothing changed, but the agent tried to write and was refused")
            }
            Self::OnlyDiscardedEdits => {
                f.write_str("the only edits were to files that are never merged")
            }
            Self::FewerTests { probe, shortfall } => write!(f, "probe {probe}: {shortfall}"),
            Self::SilentRunner { probe } => write!(
                f,
                "probe {probe}: it passed without printing a count of tests"
            ),
            Self::SkippedForSandbox { probe } => write!(f, "probe {probe}: it skips tests that may run outside the sandbox"),
            Self::NeedsTestChanges { probe, tests } => {
                write!(
                    f,
                    "probe {probe} passes only with the run's changes to {}",
                    few(tests, 5)
                )
            }
            Self::UncheckedWithoutTestChanges {
                probe,
                tests,
                reason,
            } => {
                let tests = few(tests, 5);
                write!(
                    f,
                    "probe {probe} could not be checked without the run's changes to {tests}: {reason}"
                )
            }
            Self::DisarmedRunner { probe } => write!(f, "probe {probe}: with these changes, a planted test that must fail does not fail it"),
            Self::SuspectLines(lines) => {
                let places = lines.iter().map(|line| format!("{}:{}", line.path, line.line));
                write!(f, "added lines deserve a look: {}", few(places, 5))
            }
            Self::ChangedPackages(change) => write!(f, "{} changes what is installed, and the probes ran on the old packages", change.path),
            Self::OldOutput(paths) => write!(f, "the probes had output that was built before the changes: {}", few(paths, 5)),
            Self::IgnoresOwnFile(path) => write!(f, "the run adds {path} and has git ignore it, so a fresh clone would lack it"),
            Self::UnreadableReport { probe, cause } => write!(f, "probe {probe}: its tests could not be read: {cause}"),
            Self::NoFixShown => f.write_str("--require-fix was given, and nothing fails without the changes and passes with them"),
            Self::Recorded(words) => f.write_str(words),
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = |number: &u64| count(*number as usize, "test");
        match self {
            Self::NoCount => f.write_str("it printed a count of tests before, and none now"),
            Self::FewerRan { before, now } => {
                write!(f, "{} ran before, and {now} now", tests(before))
            }
            Self::AllSkipped => f.write_str("every test was skipped"),
            Self::MoreSkipped { before, now } => {
                write!(f, "{} skipped before, and {now} now", tests(before))
            }
            Self::Vanished(names) => {
                write!(f, "{} passed before and did not run now", few(names, 3))
            }
            Self::NowSkipped(names) => write!(f, "{} ran before and is skipped now", few(names, 3)),
            Self::NotSeenToPass(names) => {
                write!(f, "{} failed before and did not run now", few(names, 3))
            }
        }
    }
}
