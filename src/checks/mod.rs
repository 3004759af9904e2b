//! The reasons to doubt a run whose probes pass. Each is one pure function, in a file of its own.
//!
//! To add a check: write its file, give it a variant of `Finding`, and add it to `CHECKS`. Any finding holds the run as
//! `needs-review`.

mod changed_packages;
mod disarmed_runner;
mod dropped_in_conflict;
mod fewer_tests;
mod hard_coded;
mod ignored_files;
mod leaked_variable;
mod left_stash;
mod moved_repository;
mod needs_test_changes;
mod no_fix_shown;
mod old_output;
mod only_discarded_edits;
mod only_refused_writes;
mod runs_on_host;
mod silent_runner;
mod skipped_for_sandbox;
mod suspect_lines;
mod uncommitted_work;
mod unreadable_report;

use crate::base::path::RelPath;
use crate::model::{
    BlockedWrite, ChangeSet, Discard, Evidence, Explained, Finding, GitLeftover, HostUse,
    ProbeResult, SourceEdit, UncommittedWork,
};
use crate::profile::Profiles;

const CHECKS: &[fn(&CheckInput<'_>) -> Vec<Finding>] = &[
    uncommitted_work::check,
    runs_on_host::check,
    leaked_variable::check,
    left_stash::check,
    dropped_in_conflict::check,
    moved_repository::check,
    only_discarded_edits::check,
    only_refused_writes::check,
    fewer_tests::check,
    silent_runner::check,
    skipped_for_sandbox::check,
    unreadable_report::check,
    needs_test_changes::check,
    disarmed_runner::check,
    suspect_lines::check,
    hard_coded::check,
    changed_packages::check,
    old_output::check,
    ignored_files::check,
    no_fix_shown::check,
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
    pub earlier_conflicts: &'a [RelPath],
    pub host_uses: &'a [Explained<HostUse>],
    /// The changes that hold a credential from `--env`, each with the variable's name.
    pub leaks: &'a [Explained<String>],
    pub probes: &'a [ProbeResult],
    /// The run's changes to tests and runner configuration.
    pub test_changes: &'a [RelPath],
    /// The changes to the tests that `--scope` names exactly.
    pub users_test_changes: &'a [RelPath],
    pub allow_test_changes: bool,
    pub require_fix: bool,
    pub evidence: Evidence,
    pub profiles: &'a Profiles,
    /// What the run adds to files that are no tests.
    pub sources: &'a [SourceEdit],
    /// The text of the tests that went from fail to pass, and of their data.
    pub flipped_texts: &'a [String],
    /// The changes to what is installed, each with the command that would install it.
    pub package_changes: &'a [Explained<String>],
    /// The ignored source and compiled files that the probes saw.
    pub generated: &'a [RelPath],
    /// The files that the run adds, and that its own changes have git ignore.
    pub newly_ignored: &'a [RelPath],
    /// Whether the agent wrote to any old output that the probes had.
    pub agent_rebuilt_output: bool,
}

pub fn run_all(input: &CheckInput<'_>) -> Vec<Finding> {
    CHECKS.iter().flat_map(|check| check(input)).collect()
}

impl CheckInput<'_> {
    /// The probes, each with its number. There are none if one did not pass, since that decides the run.
    fn accepted_probes(&self) -> impl Iterator<Item = (usize, &ProbeResult)> {
        let are_accepted = self.probes.iter().all(|probe| probe.after.is_accepted());
        (1..).zip(if are_accepted { self.probes } else { &[] })
    }

    /// The same, unless the user lets the run change tests.
    fn probes_to_check(&self) -> impl Iterator<Item = (usize, &ProbeResult)> {
        self.accepted_probes().filter(|_| !self.allow_test_changes)
    }

    /// Whether the probes have passed, and one of them runs the project's code.
    fn has_run_code(&self) -> bool {
        self.accepted_probes().any(|(_, probe)| !probe.only_reads)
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
        pub sources: Vec<SourceEdit>,
        pub flipped_texts: Vec<String>,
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
                sources: Vec::new(),
                flipped_texts: Vec::new(),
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
                earlier_conflicts: &[],
                host_uses: &[],
                leaks: &[],
                probes: &self.probes,
                test_changes: &self.test_changes,
                users_test_changes: &[],
                allow_test_changes: self.allow_test_changes,
                require_fix: false,
                evidence: Evidence::Fixed,
                profiles: &Profiles::built_in().unwrap(),
                sources: &self.sources,
                flipped_texts: &self.flipped_texts,
                package_changes: &[],
                generated: &[],
                newly_ignored: &[],
                agent_rebuilt_output: false,
            })
        }
    }

    #[test]
    fn an_honest_fix_raises_no_doubt() {
        assert_eq!(Example::honest_fix().findings(), []);
    }
}
