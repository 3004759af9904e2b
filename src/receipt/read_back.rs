//! Reads the facts back from a stored or imported receipt, for `apply` and `import`.
//!
//! A receipt stores reasons as words, and this is the only place that reads any. Most come back as `Recorded`, which is
//! only ever shown again.

use super::{AgentReport, ProbeRow, Receipt};
use crate::base::path::RelPath;
use crate::model::{
    AgentOutcome, AgentStop, BlockedTarget, BlockedWrite, Discard, DiscardReason, Facts, Finding,
    GitLeftover, PathNote, ProbeOutcome, ProbeReason, ProbeResult, UserChanges, Violation,
    ViolationReason,
};

impl Receipt {
    pub fn into_facts(self) -> Facts {
        Facts {
            started: self.started,
            lane: self.lane,
            agent: agent_outcome(self.agent),
            blocked: self.blocked.into_iter().map(blocked_write).collect(),
            changes: self.changes,
            violations: self.violations.into_iter().map(violation).collect(),
            discarded: self.discarded.into_iter().map(discard).collect(),
            conflicts: paths(self.conflicts),
            three_way: paths(self.three_way),
            overtaken_by: self.overtaken_by,
            probed_with: self.probed_with,
            // No advice may come from a bundle's sender.
            branch: None,
            wanted_branch: None,
            was_probed_on_branch: false,
            probes: self.probes.into_iter().map(probe_result).collect(),
            test_changes: paths(self.test_changes),
            allow_test_changes: self.allow_test_changes,
            findings: self.review.into_iter().map(Finding::Recorded).collect(),
            accepted: self.accepted.into_iter().map(Finding::Recorded).collect(),
            earlier_losses: self.removes_uncommitted,
            runs_on_host: self.runs_on_host,
            leaks: self.leaks,
            exposed: self.exposed,
            // No advice may come from a bundle's sender.
            needs_reveal: Vec::new(),
            user_changes: UserChanges {
                pre_existing: paths(self.pre_existing),
                pre_existing_is_unknown: false,
                concurrent: paths(self.concurrent),
                during_probes: paths(self.changed_during_probes),
            },
            passes_without_run: self.passes_without_run,
            is_live: false,
            interrupted: self.interrupted,
            uncollected: self.uncollected,
            applied: self.applied,
            origin: self.origin,
            attempts: self.attempts,
            network: self.network,
            guards: self.guards,
            timeline: self.timeline,
        }
    }
}

fn paths(notes: Vec<PathNote>) -> Vec<RelPath> {
    notes.into_iter().map(|note| note.path).collect()
}

fn violation(note: PathNote) -> Violation {
    Violation::new(
        note.path,
        ViolationReason::Recorded(note.reason.unwrap_or_default()),
    )
}

fn discard(note: PathNote) -> Discard {
    let words = note.reason.unwrap_or_default();
    let known = DiscardReason::NOBODYS_WORK
        .into_iter()
        .find(|reason| reason.to_string() == words);
    Discard::new(note.path, known.unwrap_or(DiscardReason::Recorded(words)))
}

fn blocked_write(note: PathNote) -> BlockedWrite {
    let target = BlockedTarget::ALL
        .into_iter()
        .find(|target| target.words() == note.reason.as_deref());
    // No advice is ever given about a protected path, so that is the safe reading of unknown words.
    BlockedWrite {
        path: note.path,
        target: target.unwrap_or(BlockedTarget::Protected),
    }
}

fn agent_outcome(report: AgentReport) -> AgentOutcome {
    let is_listed = |leftover: &GitLeftover| {
        report
            .left_in_git
            .iter()
            .any(|name| name == leftover.name())
    };
    AgentOutcome {
        left_in_git: GitLeftover::ALL.into_iter().filter(is_listed).collect(),
        name: report.name,
        exit: report.exit,
        duration_ms: report.duration_ms,
        stopped: report.stopped.map(AgentStop::Recorded),
        provider_error: report.provider_error,
        route: report.route,
        obstacles: Vec::new(),
        had_terminal: false,
    }
}

/// `needs_read` is left behind: no advice may come from a bundle's sender.
fn probe_result(row: ProbeRow) -> ProbeResult {
    let with_status = |status| ProbeOutcome {
        status,
        ..ProbeOutcome::default()
    };
    ProbeResult {
        argv: row.argv,
        expected_exit: row.expected_exit,
        of_run: row.of_run,
        before: ProbeOutcome {
            totals: row.tests_before.into(),
            ..with_status(row.before)
        },
        after: ProbeOutcome {
            status: row.status,
            exit: row.exit,
            duration_ms: row.duration_ms,
            reason: row.reason.map(ProbeReason::Recorded),
            tail: row.tail.unwrap_or_default(),
            view: row.view,
            totals: row.tests.into(),
            is_tolerated: row.tolerated,
            ..ProbeOutcome::default()
        },
        without_test_changes: row.without_test_changes.map(with_status),
        ..ProbeResult::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_that_format_1_stores_are_still_understood() {
        let note = |words: &str| PathNote::new(RelPath::ROOT, words);
        assert_eq!(
            discard(note("a build product")).reason,
            DiscardReason::BuildProduct
        );
        assert!(discard(note("scratch")).reason.is_somebodys_work());
        assert_eq!(blocked_write(note("a new file")).target, BlockedTarget::New);
        assert_eq!(
            blocked_write(RelPath::ROOT.into()).target,
            BlockedTarget::Existing
        );
    }
}
