//! Builds a receipt from the facts of a run. It is never changed afterwards: the other functions here make copies.

use super::{AgentReport, ObstacleRow, ProbeRow, Receipt, TestLists};
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::model::{
    AgentOutcome, BlockedWrite, Discard, FORMAT, Facts, Finding, Loss, PathNote, ProbeResult,
    ProbeStatus, RunState, TestStatus, Violation,
};
use crate::verdict;
use crate::verdict::obstacles::{self, Listed};
use std::collections::BTreeMap;

impl Receipt {
    /// The receipt of a run that is not merged yet.
    pub fn build(run: &str, contract: &Contract, facts: &Facts) -> Self {
        let decision = verdict::decide(facts);
        let doubts = || facts.findings.iter().chain(&facts.accepted);
        let losses = facts.losses().iter().map(Loss::to_note);
        Self {
            format: FORMAT,
            run: run.to_owned(),
            verdict: decision.verdict(),
            evidence: facts.evidence(),
            evidence_summary: verdict::evidence::summary(facts),
            merged: false,
            state: RunState::Held,
            goal: contract.goal.clone(),
            root: contract.root.clone(),
            cwd: contract.cwd.clone(),
            scope: contract.scope.clone(),
            started: facts.started.clone(),
            lane: facts.lane,
            turn: contract.turn(),
            agent: agent_report(&facts.agent),
            removes_uncommitted: losses.chain(facts.earlier_losses.clone()).collect(),
            runs_on_host: facts.runs_on_host.clone(),
            leaks: facts.leaks.clone(),
            exposed: facts.exposed.clone(),
            needs_reveal: facts.needs_reveal.clone(),
            obstacles: obstacle_rows(facts, &contract.cwd),
            changes: facts.changes.clone(),
            violations: facts.violations.iter().map(Violation::to_note).collect(),
            conflicts: notes(&facts.conflicts),
            three_way: notes(&facts.three_way),
            overtaken_by: facts.overtaken_by.clone(),
            probed_with: facts.probed_with.clone(),
            branch: facts.branch.clone(),
            blocked: facts.blocked.iter().map(BlockedWrite::to_note).collect(),
            discarded: facts.discarded.iter().map(Discard::to_note).collect(),
            pre_existing: notes(&facts.user_changes.pre_existing),
            concurrent: notes(&facts.user_changes.concurrent),
            changed_during_probes: notes(&facts.user_changes.during_probes),
            attempts: facts.attempts.clone(),
            probes: facts.probes.iter().map(probe_row).collect(),
            test_changes: notes(&facts.test_changes),
            allow_test_changes: facts.allow_test_changes,
            review: facts.findings.iter().map(ToString::to_string).collect(),
            accepted: facts.accepted.iter().map(ToString::to_string).collect(),
            doubts: doubts().flat_map(Finding::keys).collect(),
            quoted: doubts().flat_map(Finding::quoted_lines).cloned().collect(),
            passes_without_run: facts.passes_without_run,
            interrupted: facts.interrupted,
            uncollected: facts.uncollected,
            applied: facts.applied.clone(),
            origin: facts.origin.clone(),
            network: facts.network.clone(),
            guards: facts.guards.clone(),
            timeline: facts.timeline.clone(),
            uncertainty: verdict::uncertainty(facts),
            next_action: verdict::next_action(facts, run, &contract.cwd),
            decided_by: decision.explanation().to_owned(),
            files: BTreeMap::new(),
        }
    }

    /// This receipt as it reads once the run has reached `state`.
    #[must_use]
    pub fn in_state(self, state: RunState) -> Self {
        let has_other_lanes = self
            .attempts
            .iter()
            .any(|attempt| attempt.lane != self.lane);
        let lane = has_other_lanes.then_some(self.lane);
        let advice = verdict::next_action_after_merge(
            state,
            self.verdict,
            &self.run,
            lane,
            !self.removes_uncommitted.is_empty(),
        );
        Self {
            state,
            merged: state.is_merged(),
            next_action: advice.unwrap_or(self.next_action),
            ..self
        }
    }

    /// This receipt for someone who may not see what the probes printed.
    #[must_use]
    pub fn without_probe_output(self) -> Self {
        let probes = self
            .probes
            .into_iter()
            .map(|probe| ProbeRow {
                tail: None,
                by_test: None,
                ..probe
            })
            .collect();
        // These sentences name tests, and the code under test chooses the names.
        let is_general = |line: &&String| !line.starts_with("probe ");
        let general =
            |lines: &[String]| lines.iter().filter(is_general).cloned().collect::<Vec<_>>();
        let mut review = general(&self.review);
        if review.len() < self.review.len() {
            review.push("a probe's tests give a reason that is not shown here".to_owned());
        }
        Self {
            probes,
            obstacles: Vec::new(),
            review,
            uncertainty: general(&self.uncertainty),
            ..self
        }
    }
}

fn notes(paths: &[RelPath]) -> Vec<PathNote> {
    paths.iter().cloned().map(PathNote::from).collect()
}

fn obstacle_rows(facts: &Facts, cwd: &RelPath) -> Vec<ObstacleRow> {
    let row = |listed: Listed<'_>| ObstacleRow {
        probe: listed.probe,
        wanted: listed.obstacle.to_string(),
        flag: listed.obstacle.flag(cwd).filter(|_| !listed.is_runs_wish),
        only_with_changes: listed.is_runs_wish,
    };
    obstacles::listed(facts).into_iter().map(row).collect()
}

fn agent_report(agent: &AgentOutcome) -> AgentReport {
    AgentReport {
        name: agent.name.clone(),
        exit: agent.exit,
        duration_ms: agent.duration_ms,
        stopped: agent.stopped.as_ref().map(ToString::to_string),
        provider_error: agent.provider_error.clone(),
        route: agent.route.clone(),
        left_in_git: agent
            .left_in_git
            .iter()
            .map(|leftover| leftover.name().to_owned())
            .collect(),
    }
}

fn probe_row(probe: &ProbeResult) -> ProbeRow {
    let after = &probe.after;
    ProbeRow {
        argv: probe.argv.clone(),
        expected_exit: probe.expected_exit,
        before: probe.before.status,
        status: after.status,
        exit: after.exit,
        duration_ms: after.duration_ms,
        reason: after.reason.as_ref().map(ToString::to_string),
        tail: Some(after.tail.clone()).filter(|tail| !tail.is_empty()),
        view: after.view,
        tests_before: probe.before.count(),
        tests: after.count(),
        without_test_changes: probe
            .without_test_changes
            .as_ref()
            .map(|outcome| outcome.status),
        only_test_changes: probe
            .only_test_changes
            .as_ref()
            .map(|outcome| outcome.status),
        tolerated: after.is_tolerated,
        of_run: probe.of_run.clone(),
        by_test: (!after.tests.is_empty() || !probe.before.tests.is_empty())
            .then(|| test_lists(probe)),
        needs_read: after.needs_read().cloned(),
    }
}

fn test_lists(probe: &ProbeResult) -> TestLists {
    let before = &probe.before.tests;
    let after = &probe.after.tests;
    let flaky = probe.flaky();
    let failed = after
        .with_status(TestStatus::Failed)
        .filter(|id| flaky.binary_search(id).is_err())
        .cloned();
    let (still_failing, broke) =
        failed.partition(|id| before.status(id) == Some(TestStatus::Failed));
    let has_run = probe.after.status != ProbeStatus::Skipped
        && (probe.after.names_all_tests() || before.has(TestStatus::Passed));
    let mut fixed = probe.flipped();
    fixed.retain(|id| !flaky.contains(id) && !probe.confirmation.not_fixes.contains(id));
    TestLists {
        fixed,
        broke,
        still_failing,
        vanished: before
            .beside(after)
            .filter(|&(_, was, is)| has_run && was != TestStatus::Skipped && is.is_none())
            .map(|(id, ..)| id.clone())
            .collect(),
        skipped: after.with_status(TestStatus::Skipped).cloned().collect(),
        flaky,
    }
}
