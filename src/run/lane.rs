//! One lane: the agent, the seal, the probes and the checks, again with feedback while another attempt could help.

use super::agent::{self, FinishedTurn, Launch, Turn};
use super::candidate::{AttemptLayer, Candidate, attempt_name};
use super::commits::CommitSeal;
use super::early::EarlyRounds;
use super::probes::{self, Probed, Prober};
use super::race::Race;
use crate::base::parallel;
use crate::base::stop::Reason;
use crate::contract::Agent;
use crate::model::{
    AgentOutcome, AgentStop, AttemptRow, ChangeSet, Explained, Facts, Finding, GitLeftover,
    ProbeReason, ProbeResult, ProbeStatus, Tokens, Verdict, count_lines,
};
use crate::verdict::decide;
use anyhow::{Result, anyhow};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

pub struct Lane<'a> {
    race: &'a Race<'a>,
    number: usize,
    latest: Candidate,
    attempts: Vec<AttemptRow>,
}

impl<'a> Lane<'a> {
    /// Returns the lane's last candidate. An error is escrow's own, and never the agent's.
    pub fn run(race: &'a Race<'a>, number: usize, agent: &Agent) -> Result<Candidate> {
        let context = race.context;
        let mut lane = Self {
            race,
            number,
            latest: Candidate::empty(context, number),
            attempts: Vec::new(),
        };
        let mut feedback = String::new();
        if let Some(earlier) = race.earlier {
            (lane.latest, feedback) = earlier.carry_over(context)?;
        }
        match Launch::new(agent, context.contract, context.profiles, &race.tokens) {
            Err(cause) => {
                let probes = probes::skip_all(context, &ProbeReason::AgentDidNotFinish);
                lane.end_early(agent, AgentStop::CannotStart(cause), probes);
            }
            Ok(_) if let Some(probes) = race.prober.doomed() => {
                lane.end_early(agent, AgentStop::Spared, probes)
            }
            Ok(launch) => {
                let attempted =
                    catch_unwind(AssertUnwindSafe(|| lane.run_attempts(&launch, feedback)));
                attempted.unwrap_or_else(|_| Err(anyhow!("lane {number} crashed")))?;
            }
        }
        lane.latest.facts.attempts = lane.attempts;
        Ok(lane.latest)
    }

    fn run_attempts(&mut self, launch: &Launch<'_>, mut feedback: String) -> Result<()> {
        let contract = self.race.context.contract;
        for attempt in 1..=contract.attempts {
            self.attempt(launch, attempt, &feedback)?;
            let may_go_on = is_worth_retrying(&self.latest.facts)
                && !self.race.tokens.is_spent()
                && self.race.stop_agents.reason().is_none();
            if !may_go_on {
                break;
            }
            feedback = agent::feedback(
                contract,
                decide(&self.latest.facts).verdict(),
                &self.latest.facts,
            );
        }
        Ok(())
    }

    fn attempt(&mut self, launch: &Launch<'_>, attempt: usize, feedback: &str) -> Result<()> {
        let race = self.race;
        let name = attempt_name(self.number, attempt);
        let started = Instant::now();
        let early = EarlyRounds::new(race, &name)?;
        let earlier_changes = self.latest.changes.clone();
        let turn = Turn {
            context: race.context,
            launch,
            lane: self.number,
            attempt,
            name: &name,
            feedback,
            published: &race.published,
            early: &early,
            earlier_changes: &earlier_changes,
        };
        self.report_phase("running the agent", attempt);
        let (tokens, at_risk) = std::thread::scope(|threads| {
            let watcher = threads.spawn(|| early.watch(threads));
            // The scope waits for the watcher, which has to end even after an error or a panic.
            let _cancel = CancelOnDrop(&early);
            let turn = turn.take(&race.stop_agents.child(None)?)?;
            let tokens = turn.tokens;
            let early_rounds = parallel::join(watcher);
            self.collect(turn, &name, started)?;
            let (changes, conflicts) = (
                self.latest.changes.clone(),
                self.latest.facts.conflicts.clone(),
            );
            let at_risk = threads.spawn(move || race.uncommitted.touched_by(&changes, &conflicts));
            self.probe(attempt, |changes| {
                match early.result_for(changes, early_rounds)? {
                    Some(probed) => Ok(probed),
                    None if race.context.executor.later.ports().is_empty() => {
                        race.prober.probe(&name, changes, &race.stop)
                    }
                    // The round before ran without the ports that were forwarded since.
                    None => Prober::new(race.context, "before", race.stop.clone())?
                        .probe(&name, changes, &race.stop),
                }
            })?;
            anyhow::Ok((tokens, parallel::join(at_risk)?))
        })?;
        self.latest.check(race.context, &at_risk)?;
        self.latest.facts.interrupted = race.stop.reason() == Some(Reason::Interrupted);
        self.record_attempt(started.elapsed().as_millis() as u64, tokens);
        Ok(())
    }

    /// Seals what the agent has left, and makes that the latest candidate.
    fn collect(&mut self, mut turn: FinishedTurn, name: &str, started: Instant) -> Result<()> {
        let Race {
            context,
            originals,
            stop,
            ..
        } = self.race;
        let agent_phase = context.phase_since("agent", started);
        let mut exposed = std::mem::take(&mut self.latest.facts.exposed);
        for note in context.exposed_to_agent()?.iter().map(Explained::to_note) {
            if !exposed.contains(&note) {
                exposed.push(note);
            }
        }
        let seal_started = Instant::now();
        let layer = AttemptLayer {
            lane: self.number,
            discards: context.run.discards(name),
            upper: &turn.upper,
            baseline: &context.survey.baseline,
            originals: Some(originals),
        };
        let earlier_commits = std::mem::take(&mut self.latest.commits);
        let earlier_conflicts = std::mem::take(&mut self.latest.earlier_conflicts);
        self.latest = Candidate::collect(context, &layer, stop)?;
        self.latest.earlier_conflicts = earlier_conflicts;
        let seal = CommitSeal {
            context,
            originals,
            reviewed: &self.latest.changes,
            stop,
        };
        let kept = turn
            .commits
            .and_then(|written| seal.run(&written, &earlier_commits).ok());
        if kept.is_some() {
            turn.outcome
                .left_in_git
                .retain(|left| *left != GitLeftover::Commit);
        }
        self.latest.commits = kept.unwrap_or(earlier_commits);
        context.progress.detail("collected the changes");
        let facts = &mut self.latest.facts;
        facts.agent = turn.outcome;
        facts.blocked = turn.blocked;
        facts.exposed = exposed;
        facts.timeline = vec![agent_phase, context.phase_since("changes", seal_started)];
        Ok(())
    }

    fn probe(
        &mut self,
        attempt: usize,
        probe: impl FnOnce(&ChangeSet) -> Result<Probed>,
    ) -> Result<()> {
        let context = self.race.context;
        if self.latest.facts.agent.stopped.is_some() && self.latest.changes.is_empty() {
            self.latest.facts.probes =
                probes::skip_all(context, &ProbeReason::AgentStoppedWithoutChanges);
        } else if !context.contract.probes.is_empty() {
            self.report_phase("running the probes", attempt);
            self.latest.probe(context, probe)?;
        }
        Ok(())
    }

    fn end_early(&mut self, agent: &Agent, cause: AgentStop, probes: Vec<ProbeResult>) {
        let facts = &mut self.latest.facts;
        facts.agent = AgentOutcome {
            name: agent.to_string(),
            stopped: Some(cause),
            ..AgentOutcome::default()
        };
        facts.probes = probes;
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

struct CancelOnDrop<'a>(&'a EarlyRounds<'a>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Whether another attempt could end better. A skipped probe, a conflict or a stopped agent would be so again.
fn is_worth_retrying(facts: &Facts) -> bool {
    matches!(
        decide(facts).verdict(),
        Verdict::Failed | Verdict::NeedsReview | Verdict::Violation
    ) && facts.agent.stopped.is_none()
        && facts.conflicts.is_empty()
        && !is_only_for_the_user(facts)
        && !facts.any_probe_is(ProbeStatus::Skipped)
}

/// Whether all that holds the run is what the goal may well call for. Another attempt could only leave it out.
fn is_only_for_the_user(facts: &Facts) -> bool {
    let is_for_user = |finding: &Finding| {
        matches!(
            finding,
            Finding::ChangedPackages(_) | Finding::OldOutput(_) | Finding::RunsOnHost(_)
        )
    };
    decide(facts).verdict() == Verdict::NeedsReview && facts.findings.iter().all(is_for_user)
}
