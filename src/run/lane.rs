//! One lane: agent, seal, probes and verdict, again with feedback while a retry could help. A plain run is one lane
//! with one attempt.

use super::test_edits;
use crate::base::error::Failure;
use crate::base::stop::{Reason, Stop};
use crate::base::{parallel, text};
use crate::contract::{Agent, Pick};
use crate::gateway::TokenBudget;
use crate::model::ProbeStatus;
use crate::model::Verdict;
use crate::model::{ChangeSet, PathNote};
use crate::receipt::{AgentReport, AttemptRow, Receipt};
use crate::run::agent::{self, Launch, Turn};
use crate::run::context::RunContext;
use crate::run::probes::{Outcome, Round};
use crate::run::record::StoredLane;
use crate::seal;
use crate::survey::Moment;
use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// What the lanes of a run share.
pub struct Race<'a> {
    stage: &'a RunContext<'a>,
    /// Ends the agents and the probes.
    stop: Stop,
    /// Ends the agents alone.
    agents: Stop,
    budget: Arc<TokenBudget>,
    before: OnceLock<Result<Vec<Outcome>, Failure>>,
    /// The first lane to be verified, or 0.
    first: AtomicUsize,
}

impl<'a> Race<'a> {
    pub fn new(stage: &'a RunContext<'a>, whole: &Stop) -> Result<Self> {
        if stage.contract.lanes().len() > 8 {
            // Each lane holds a few dozen descriptors, and the usual soft limit is 1,024.
            let most = getrlimit(Resource::Nofile).maximum;
            _ = setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(most.map_or(65_536, |most| most.min(65_536))),
                    maximum: most,
                },
            );
        }
        let stop = whole.child(None)?;
        let agents = stop.child(None)?;
        let budget = Arc::new(TokenBudget::new(stage.contract.max_tokens, agents.clone()));
        Ok(Self {
            stage,
            stop,
            agents,
            budget,
            before: OnceLock::new(),
            first: AtomicUsize::new(0),
        })
    }

    /// The probes on the untouched project. They run once, for whoever asks first.
    pub fn before(&self) -> Result<&[Outcome], Failure> {
        let round = Round {
            stage: self.stage,
            name: "before",
            before: None,
            stop: &self.stop,
        };
        self.before
            .get_or_init(|| {
                round
                    .all(&ChangeSet::default())
                    .map_err(Failure::from_error)
            })
            .as_deref()
            .map_err(Failure::clone)
    }

    /// Runs every lane. Returns them, and the number of the one that the run stands by.
    pub fn run(&self) -> Result<(Vec<StoredLane>, usize)> {
        let contract = self.stage.contract;
        if !contract.forward.is_empty() {
            // The agent would disturb the service that they use.
            self.before()?;
        }
        let finished =
            parallel::on_own_threads(contract.lanes().into_iter().zip(1..), |(agent, number)| {
                self.lane(number, agent)
            });
        // Nothing waits for the round on the untouched project any more.
        self.stop.fire(Reason::Outrun);
        let (mut lanes, mut errors): (Vec<StoredLane>, Vec<_>) = finished.into_iter().unzip();
        if lanes
            .iter()
            .zip(&errors)
            .all(|(lane, error)| error.is_some() && lane.changes.is_empty())
            && let Some(error) = errors.swap_remove(0)
        {
            return Err(error);
        }
        let attempts: Vec<_> = lanes
            .iter()
            .flat_map(|lane| lane.receipt.attempts.clone())
            .collect();
        lanes
            .iter_mut()
            .for_each(|lane| lane.receipt.attempts = attempts.clone());
        let first = self.first.load(Ordering::SeqCst);
        let rank = |(lane, number): &(&StoredLane, usize)| {
            let (added, removed) = lane.receipt.lines();
            let failing = lane
                .receipt
                .probes
                .iter()
                .filter(|probe| probe.status != ProbeStatus::Pass)
                .count();
            (
                lane.receipt.verdict,
                contract.pick == Pick::First && *number != first,
                failing,
                added + removed,
                lane.changes.len(),
            )
        };
        let chosen = lanes
            .iter()
            .zip(1..)
            .min_by_key(rank)
            .map_or(1, |(_, number)| number);
        Ok((lanes, chosen))
    }

    /// An error ends only its own lane, which keeps its last candidate.
    fn lane(&self, number: usize, agent: &Agent) -> (StoredLane, Option<anyhow::Error>) {
        let (stage, mut lane) = (
            self.stage,
            StoredLane {
                receipt: Receipt::new(self.stage, number),
                ..StoredLane::default()
            },
        );
        let launch = Launch::new(agent, stage.contract, stage.profiles, &self.budget);
        let mut attempts = || {
            let launch = launch.as_ref().map_err(String::clone)?;
            let mut feedback = String::new();
            for attempt in 1..=stage.contract.attempts {
                self.attempt(&mut lane, launch, attempt, &feedback)
                    .map_err(Ending::Error)?;
                if !lane.receipt.is_worth_retrying()
                    || self.budget.is_spent()
                    || self.agents.reason().is_some()
                {
                    break;
                }
                feedback = agent::feedback(stage.contract, &lane.receipt);
            }
            Ok(())
        };
        let (cause, error) = match catch_unwind(AssertUnwindSafe(&mut attempts))
            .unwrap_or_else(|_| Err(Ending::Error(anyhow!("the lane crashed"))))
        {
            Ok(()) => (None, None),
            Err(Ending::NotStarted(cause)) => (Some(format!("it could not start: {cause}")), None),
            Err(Ending::Error(error)) => (Some(format!("{error:#}")), Some(error)),
        };
        if let Some(cause) = cause {
            let receipt = &mut lane.receipt;
            receipt.agent = AgentReport {
                name: agent.to_string(),
                stopped: Some(cause),
                ..AgentReport::default()
            };
            receipt.skip_probes("the agent did not finish");
            receipt.conclude();
            receipt
                .attempts
                .push(AttemptRow::of(receipt, receipt.attempts.len() + 1, 0, None));
        }
        stage.progress.phase(
            number,
            &if error.is_some() {
                "stopped by an error".into()
            } else {
                lane.receipt.verdict.to_string()
            },
        );
        if lane.receipt.verdict == Verdict::Verified
            && self
                .first
                .compare_exchange(0, number, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok()
            && stage.contract.pick == Pick::First
        {
            self.stop.fire(Reason::Outrun);
        }
        (lane, error)
    }

    fn attempt(
        &self,
        lane: &mut StoredLane,
        launch: &Launch,
        attempt: usize,
        feedback: &str,
    ) -> Result<()> {
        let (stage, contract, number) = (self.stage, self.stage.contract, lane.receipt.lane);
        let (name, started) = (
            &format!("lane{number}-attempt{attempt}"),
            stage.elapsed_ms(),
        );
        let of_several = if contract.attempts > 1 {
            format!(" (attempt {attempt} of {})", contract.attempts)
        } else {
            String::new()
        };

        stage
            .progress
            .phase(number, &format!("running the agent{of_several}"));
        let brief = agent::brief(contract, feedback);
        let worked = Turn {
            stage,
            launch,
            lane: number,
            attempt,
            name,
            brief,
            on_top_of: &lane.changes,
        }
        .take(&self.agents.child(None)?)?;
        let mut receipt = Receipt {
            agent: worked.report,
            blocked: worked.blocked,
            attempts: lane.receipt.attempts.clone(),
            ..Receipt::new(stage, number)
        };
        receipt.mark("agent", started, stage);

        let since = stage.elapsed_ms();
        let sealed = seal::seal(
            contract,
            stage.survey,
            &worked.upper,
            &stage.blobs,
            &stage.run.discards(name),
        )
        .context("cannot seal the agent's changes")?;
        receipt.describe(&sealed.changes, &sealed.conflicts, &stage.blobs)?;
        (receipt.violations, receipt.discarded, receipt.review) =
            (sealed.violations, sealed.discarded, sealed.review);
        receipt.conflicts = sealed
            .conflicts
            .iter()
            .cloned()
            .map(PathNote::from)
            .collect();
        receipt.mark("seal", since, stage);
        stage.progress.detail("sealed");
        *lane = StoredLane {
            receipt,
            changes: sealed.changes,
            conflicts: sealed.conflicts,
        };

        let (
            StoredLane {
                receipt, changes, ..
            },
            since,
        ) = (lane, stage.elapsed_ms());
        if worked.stopped.is_some() && changes.is_empty() {
            receipt.skip_probes("the agent was stopped before it changed anything");
        } else if !contract.probes.is_empty() {
            receipt.probes_started = Some(Moment::now());
            stage
                .progress
                .phase(number, &format!("running the probes{of_several}"));
            self.probe(receipt, changes, name)?;
            receipt.mark("probes", since, stage);
        }
        receipt.interrupted = self.stop.reason() == Some(Reason::Interrupted);
        receipt.conclude();
        receipt.attempts.push(AttemptRow::of(
            receipt,
            attempt,
            stage.elapsed_ms() - started,
            worked.traffic.tokens,
        ));
        Ok(())
    }

    /// Probes the candidate and, if it passes with changes to the tests, also without them.
    fn probe(&self, receipt: &mut Receipt, changes: &ChangeSet, name: &str) -> Result<()> {
        let (stage, contract, before) = (self.stage, self.stage.contract, self.before()?);
        let round = |name| Round {
            stage,
            name,
            before: Some(before),
            stop: &self.stop,
        };
        let edits = test_edits::find(
            contract,
            stage.profiles,
            &stage.survey.toolchains,
            changes,
            &stage.blobs,
        )?;
        let (after, synced) = std::thread::scope(|beside| {
            let synced = beside.spawn(|| stage.run.sync_ahead(changes));
            (round(name).all(changes), parallel::join(synced))
        });
        let after = synced.context("cannot store the changes").and(after)?;
        receipt.record_probes(before, &after);
        receipt.test_changes = edits
            .iter()
            .flat_map(|edits| &edits.paths)
            .cloned()
            .map(PathNote::from)
            .collect();
        if contract.allow_test_changes
            || after
                .iter()
                .any(|outcome| outcome.status != ProbeStatus::Pass)
        {
            return Ok(());
        }
        let shortfall = |index: usize, now: &Outcome, same_tests| {
            Some(format!(
                "probe {}: {}",
                index + 1,
                now.totals.shortfall(&before[index].totals, same_tests)?
            ))
        };
        if !changes.is_empty() {
            receipt.review.extend(
                after
                    .iter()
                    .enumerate()
                    .filter_map(|(index, now)| shortfall(index, now, edits.is_none())),
            );
        }
        // A runner that hung or crashed left no count to compare, but one that passes has one to show.
        for (index, probe) in contract.probes.iter().enumerate() {
            let was_cut = before[index].status == ProbeStatus::Fail
                && (before[index].reason.is_some() || before[index].exit > Some(128));
            let is_silent = before[index]
                .totals
                .count()
                .or(after[index].totals.count())
                .is_none();
            if was_cut
                && is_silent
                && test_edits::CommandReader::new(
                    contract,
                    stage.profiles,
                    &stage.survey.toolchains,
                )
                .names_runner(&probe.argv)
            {
                receipt.review.push(format!(
                    "probe {}: it passed without printing a count of tests",
                    index + 1
                ));
            }
        }
        let Some(edits) = edits else { return Ok(()) };
        let name = format!("{name}-without-test-changes");
        let without = Round {
            name: &name,
            ..round("")
        }
        .some(&edits.other_changes, &edits.affected_probes)?;
        for (&index, outcome) in edits.affected_probes.iter().zip(&without) {
            receipt.probes[index].without_test_changes = Some(outcome.status);
            let reason = match (outcome.status, &outcome.reason) {
                (ProbeStatus::Pass, _) => shortfall(index, outcome, true),
                (_, Some(cause)) => Some(format!(
                    "probe {} could not be checked without the run's changes to {}: {cause}",
                    index + 1,
                    text::few(&edits.paths, 5)
                )),
                _ => Some(format!(
                    "probe {} passes only with the run's changes to {}",
                    index + 1,
                    text::few(&edits.paths, 5)
                )),
            };
            receipt
                .review
                .extend(reason.filter(|reason| !receipt.review.contains(reason)));
        }
        Ok(())
    }
}

enum Ending {
    NotStarted(String),
    Error(anyhow::Error),
}

impl From<String> for Ending {
    fn from(cause: String) -> Self {
        Self::NotStarted(cause)
    }
}
