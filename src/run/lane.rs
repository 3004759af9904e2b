//! One lane: the agent, the seal, the probes and the checks, again with feedback while another attempt could help.

use super::agent::{self, Launch, Turn};
use super::race::Race;
use crate::base::path::RelPath;
use crate::base::stop::Reason;
use crate::checks::{self, CheckInput};
use crate::contract::Agent;
use crate::model::{
    AgentOutcome, AgentStop, AttemptRow, ChangeSet, Facts, ProbeReason, ProbeStatus, Tokens,
    Verdict, count_lines,
};
use crate::receipt::change_rows;
use crate::seal;
use crate::survey::Moment;
use crate::verdict::decide;
use anyhow::{Context, Error, Result, anyhow};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// The changes that an attempt offers for merging, and what is known of them.
#[derive(Default)]
pub struct Candidate {
    pub changes: ChangeSet,
    /// Paths that someone else changed while the agent worked. What the agent started from is lost.
    pub lost_bases: Vec<RelPath>,
    pub facts: Facts,
    pub probes_started: Option<Moment>,
}

pub struct Lane<'a> {
    race: &'a Race<'a>,
    number: usize,
    /// It is replaced as soon as an attempt is sealed, so that an error after that does not lose the attempt's work.
    latest: Candidate,
    attempts: Vec<AttemptRow>,
}

impl<'a> Lane<'a> {
    /// Returns the lane's last candidate, and the error that ended the lane if one did.
    pub fn run(race: &'a Race<'a>, number: usize, agent: &Agent) -> (Candidate, Option<Error>) {
        let context = race.context;
        let latest = Candidate {
            facts: context.new_facts(number),
            ..Candidate::default()
        };
        let mut lane = Self {
            race,
            number,
            latest,
            attempts: Vec::new(),
        };
        let mut error = None;
        match Launch::new(agent, context.contract, context.profiles, &race.tokens) {
            Err(cause) => lane.end_early(agent, AgentStop::CannotStart(cause)),
            Ok(launch) => {
                let attempted = catch_unwind(AssertUnwindSafe(|| lane.run_attempts(&launch)));
                error = attempted
                    .unwrap_or_else(|_| Err(anyhow!("the lane crashed")))
                    .err();
            }
        }
        if let Some(error) = &error {
            lane.end_early(agent, AgentStop::Error(format!("{error:#}")));
        }
        lane.latest.facts.attempts = lane.attempts;
        (lane.latest, error)
    }

    fn run_attempts(&mut self, launch: &Launch<'_>) -> Result<()> {
        let contract = self.race.context.contract;
        let mut feedback = String::new();
        for attempt in 1..=contract.attempts {
            self.attempt(launch, attempt, &feedback)?;
            let may_go_on = is_worth_retrying(&self.latest.facts)
                && !self.race.tokens.is_spent()
                && self.race.stop_agents.reason().is_none();
            if !may_go_on {
                break;
            }
            feedback = agent::feedback(contract, &self.latest.facts);
        }
        Ok(())
    }

    fn attempt(&mut self, launch: &Launch<'_>, attempt: usize, feedback: &str) -> Result<()> {
        let context = self.race.context;
        let contract = context.contract;
        let name = format!("lane{}-attempt{attempt}", self.number);

        let started = Instant::now();
        self.report_phase("running the agent", attempt);
        let turn = Turn {
            context,
            launch,
            lane: self.number,
            attempt,
            log_name: &name,
            brief: agent::brief(contract, feedback),
            earlier_changes: &self.latest.changes,
        };
        let turn = turn.take(&self.race.stop_agents.child(None)?)?;
        let agent_phase = context.phase_since("agent", started);

        let seal_started = Instant::now();
        let sealed = seal::seal(
            contract,
            context.survey,
            &turn.upper,
            &context.blobs,
            &context.run.discards(&name),
        )
        .context("cannot collect the agent's changes")?;
        let facts = Facts {
            agent: turn.outcome,
            blocked: turn.blocked,
            changes: change_rows(&sealed.changes, &sealed.conflicts, &context.blobs)?,
            violations: sealed.violations,
            discarded: sealed.discarded,
            conflicts: sealed.conflicts.clone(),
            timeline: vec![agent_phase, context.phase_since("changes", seal_started)],
            ..context.new_facts(self.number)
        };
        context.progress.detail("collected the changes");
        self.latest = Candidate {
            changes: sealed.changes,
            lost_bases: sealed.conflicts,
            facts,
            probes_started: None,
        };

        self.probe(&name, attempt)?;
        let facts = &mut self.latest.facts;
        facts.findings = checks::run_all(&CheckInput {
            changes: &self.latest.changes,
            discarded: &facts.discarded,
            moved_repositories: &sealed.moved_repositories,
            probes: &facts.probes,
            test_changes: &facts.test_changes,
            allow_test_changes: contract.allow_test_changes,
        });
        facts.interrupted = self.race.stop.reason() == Some(Reason::Interrupted);
        self.record_attempt(started.elapsed().as_millis() as u64, turn.tokens);
        Ok(())
    }

    fn probe(&mut self, name: &str, attempt: usize) -> Result<()> {
        let context = self.race.context;
        let prober = &self.race.prober;
        if self.latest.facts.agent.stopped.is_some() && self.latest.changes.is_empty() {
            self.latest.facts.probes = prober.skip_all(&ProbeReason::AgentStoppedWithoutChanges);
        } else if !context.contract.probes.is_empty() {
            let started = Instant::now();
            self.latest.probes_started = Some(Moment::now());
            self.report_phase("running the probes", attempt);
            let probed = prober.run_with_and_without_test_changes(name, &self.latest.changes)?;
            let facts = &mut self.latest.facts;
            facts.probes = probed.results;
            facts.test_changes = probed.test_changes;
            facts.timeline.push(context.phase_since("probes", started));
        }
        Ok(())
    }

    fn end_early(&mut self, agent: &Agent, cause: AgentStop) {
        let facts = &mut self.latest.facts;
        facts.agent = AgentOutcome {
            name: agent.to_string(),
            stopped: Some(cause),
            ..AgentOutcome::default()
        };
        facts.probes = self.race.prober.skip_all(&ProbeReason::AgentDidNotFinish);
        self.record_attempt(0, None);
    }

    fn record_attempt(&mut self, duration_ms: u64, tokens: Option<Tokens>) {
        let facts = &self.latest.facts;
        let (lines_added, lines_removed) = count_lines(&facts.changes);
        let mut probe_reasons = facts
            .probes
            .iter()
            .filter_map(|probe| probe.after.reason.as_ref());
        let probes_stopped =
            probe_reasons.find(|reason| matches!(reason, ProbeReason::RunStopped(_)));
        let agent_stopped = facts.agent.stopped.as_ref().map(ToString::to_string);
        self.attempts.push(AttemptRow {
            lane: self.number,
            attempt: self.attempts.len() + 1,
            agent: facts.agent.name.clone(),
            verdict: decide(facts).verdict(),
            stopped: agent_stopped.or(probes_stopped.map(ToString::to_string)),
            files: facts.changes.len(),
            lines_added,
            lines_removed,
            duration_ms,
            tokens,
            probed: facts
                .probes
                .iter()
                .any(|probe| probe.after.status != ProbeStatus::Skipped),
        });
    }

    fn report_phase(&self, phase: &str, attempt: usize) {
        let context = self.race.context;
        match context.contract.attempts {
            1 => context.progress.phase(self.number, phase),
            attempts => context.progress.phase(
                self.number,
                &format!("{phase} (attempt {attempt} of {attempts})"),
            ),
        }
    }
}

/// Whether another attempt could end better. A skipped probe, a conflict or a stopped agent would be so again.
fn is_worth_retrying(facts: &Facts) -> bool {
    matches!(
        decide(facts).verdict(),
        Verdict::Failed | Verdict::NeedsReview | Verdict::Violation
    ) && facts.agent.stopped.is_none()
        && facts.conflicts.is_empty()
        && !facts.any_probe_is(ProbeStatus::Skipped)
}
