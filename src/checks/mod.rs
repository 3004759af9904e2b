//! The reasons to doubt a run whose probes pass. Each is one pure function, in a file of its own.
//!
//! To add a check: write its file, give it a variant of `Finding`, and add it to `CHECKS`. Any finding holds the run as
//! `needs-review`.

mod fewer_tests;
mod leaked_variable;
mod left_stash;
mod moved_repository;
mod needs_test_changes;
mod only_discarded_edits;
mod only_refused_writes;
mod runs_on_host;
mod silent_runner;
mod uncommitted_work;

use crate::base::path::RelPath;
use crate::model::{
    BlockedWrite, ChangeSet, Discard, Explained, Finding, GitLeftover, HostUse, ProbeResult,
    UncommittedWork,
};

const CHECKS: &[fn(&CheckInput<'_>) -> Vec<Finding>] = &[
    uncommitted_work::check,
    runs_on_host::check,
    leaked_variable::check,
    left_stash::check,
    moved_repository::check,
    only_discarded_edits::check,
    only_refused_writes::check,
    fewer_tests::check,
    silent_runner::check,
    needs_test_changes::check,
];

/// What a check may look at.
pub struct CheckInput<'a> {
    pub changes: &'a ChangeSet,
    pub discarded: &'a [Discard],
    pub blocked: &'a [BlockedWrite],
    pub uncommitted: &'a UncommittedWork,
    pub left_in_git: &'a [GitLeftover],
    /// The folders of nested repositories that the run moved or removed.
    pub moved_repositories: &'a [RelPath],
    pub host_uses: &'a [Explained<HostUse>],
    /// The changes that hold a credential from `--env`, each with the variable's name.
    pub leaks: &'a [Explained<String>],
    pub probes: &'a [ProbeResult],
    /// The run's changes to tests and runner configuration.
    pub test_changes: &'a [RelPath],
    pub allow_test_changes: bool,
}

pub fn run_all(input: &CheckInput<'_>) -> Vec<Finding> {
    CHECKS.iter().flat_map(|check| check(input)).collect()
}

impl CheckInput<'_> {
    /// The probes whose tests are to be checked, each with its number.
    ///
    /// There are none if a probe did not pass, since that decides the run, or if the user lets the run change tests.
    fn probes_to_check(&self) -> impl Iterator<Item = (usize, &ProbeResult)> {
        let all_pass = self.probes.iter().all(|probe| probe.after.passed());
        let probes = if all_pass && !self.allow_test_changes {
            self.probes
        } else {
            &[]
        };
        (1..).zip(probes)
    }
}

/// Builds the input of the checks' tests.
#[cfg(test)]
mod example {
    use super::*;
    use crate::model::{Change, Node, ProbeOutcome, ProbeStatus, TestCount, TestTotals};

    pub struct Example {
        pub changes: ChangeSet,
        pub discarded: Vec<Discard>,
        pub blocked: Vec<BlockedWrite>,
        pub uncommitted: UncommittedWork,
        pub left_in_git: Vec<GitLeftover>,
        pub moved_repositories: Vec<RelPath>,
        pub probes: Vec<ProbeResult>,
        pub test_changes: Vec<RelPath>,
        pub allow_test_changes: bool,
    }

    pub fn path(text: &str) -> RelPath {
        RelPath::parse(text.as_bytes()).unwrap()
    }

    /// An outcome whose suites ran and skipped these numbers of tests.
    pub fn outcome(status: ProbeStatus, suites: &[(u64, u64)]) -> ProbeOutcome {
        let suites = suites
            .iter()
            .map(|&(ran, skipped)| TestCount { ran, skipped })
            .collect();
        ProbeOutcome {
            status,
            totals: TestTotals {
                suites,
                ..TestTotals::default()
            },
            ..ProbeOutcome::default()
        }
    }

    impl Example {
        /// One change, and one probe of three tests that goes from fail to pass.
        pub fn honest_fix() -> Self {
            let change = Change {
                path: path("new"),
                before: None,
                after: Some(Node::Folder { mode: 0o755 }),
            };
            let probe = ProbeResult {
                names_runner: true,
                before: outcome(ProbeStatus::Fail, &[(3, 0)]),
                after: outcome(ProbeStatus::Pass, &[(3, 0)]),
                ..ProbeResult::default()
            };
            Self {
                changes: ChangeSet::new(vec![change]).unwrap(),
                discarded: Vec::new(),
                blocked: Vec::new(),
                uncommitted: UncommittedWork::default(),
                left_in_git: Vec::new(),
                moved_repositories: Vec::new(),
                probes: vec![probe],
                test_changes: Vec::new(),
                allow_test_changes: false,
            }
        }

        pub fn findings(&self) -> Vec<Finding> {
            run_all(&CheckInput {
                changes: &self.changes,
                discarded: &self.discarded,
                blocked: &self.blocked,
                uncommitted: &self.uncommitted,
                left_in_git: &self.left_in_git,
                moved_repositories: &self.moved_repositories,
                host_uses: &[],
                leaks: &[],
                probes: &self.probes,
                test_changes: &self.test_changes,
                allow_test_changes: self.allow_test_changes,
            })
        }
    }

    #[test]
    fn an_honest_fix_raises_no_doubt() {
        assert_eq!(Example::honest_fix().findings(), []);
    }
}
