//! Runs a contract's lanes at once, and picks the one that the run stands by. A plain run has one lane.

use super::candidate::Candidate;
use super::context::RunContext;
use super::earlier::EarlierTurn;
use super::lane::Lane;
use super::live;
use super::originals::Originals;
use super::probes::Prober;
use super::uncommitted::UncommittedFinder;
use crate::base::parallel;
use crate::base::stop::{Reason, Stop};
use crate::contract::{Agent, Pick};
use crate::gateway::{Published, TokenBudget};
use crate::model::{Verdict, count_lines};
use crate::verdict::decide;
use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Each lane holds a few dozen descriptors, and the usual soft limit is 1,024.
const LANES_WITHIN_USUAL_LIMIT: usize = 8;
const DESCRIPTORS_FOR_A_LARGE_RACE: u64 = 65_536;

/// What the lanes of a run share.
pub struct Race<'a> {
    pub context: &'a RunContext<'a>,
    pub prober: Prober<'a>,
    pub originals: Originals<'a>,
    pub earlier: Option<&'a EarlierTurn>,
    pub published: Arc<Published>,
    pub uncommitted: &'a UncommittedFinder<'a>,
    /// Ends the agents and the probes.
    pub stop: Stop,
    /// Ends the agents alone.
    pub stop_agents: Stop,
    /// Fires when the first agent is about to start, or when none will.
    pub agent_starts: Stop,
    pub tokens: Arc<TokenBudget>,
    first_verified: OnceLock<usize>,
}

/// What lanes are ranked by, the weightiest first. Less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    verdict: Verdict,
    was_outrun: bool,
    probes_not_passed: usize,
    lines_changed: u64,
    entries_changed: usize,
}

impl<'a> Race<'a> {
    pub fn new(
        context: &'a RunContext<'a>,
        uncommitted: &'a UncommittedFinder<'a>,
        earlier: Option<&'a EarlierTurn>,
        whole_run: &Stop,
    ) -> Result<Self> {
        if context.contract.lanes().len() > LANES_WITHIN_USUAL_LIMIT {
            let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
            _ = setrlimit(
                Resource::RLIMIT_NOFILE,
                hard.min(DESCRIPTORS_FOR_A_LARGE_RACE),
                hard,
            );
        }
        let stop = whole_run.child(None)?;
        let stop_agents = stop.child(None)?;
        Ok(Self {
            context,
            earlier,
            published: Arc::new(Published::take(&context.contract.session.publish)?),
            prober: Prober::new(context, "before", stop.clone())?,
            originals: Originals::new(context)?,
            tokens: Arc::new(TokenBudget::new(
                context.contract.max_tokens,
                stop_agents.clone(),
            )),
            agent_starts: stop.child(None)?,
            stop,
            stop_agents,
            uncommitted,
            first_verified: OnceLock::new(),
        })
    }

    /// Returns each lane's last candidate, and the number of the best.
    pub fn run(&self) -> Result<(Vec<Candidate>, usize)> {
        let contract = self.context.contract;
        let listener = live::listen(self.context.work.path())?;
        let take_other_originals = self.originals.start()?;
        if !contract.forward.is_empty() && self.prober.doomed().is_none() {
            // These probes cannot run beside the agent, which would disturb the service that they use.
            self.prober.before()?;
        }
        let finished = std::thread::scope(|threads| {
            threads.spawn(|| live::serve(self, listener));
            threads.spawn(|| {
                self.wait_for_an_agent();
                take_other_originals(&self.stop);
            });
            threads.spawn(|| self.prober.before().is_ok());
            let lanes = (1..).zip(contract.lanes());
            let finished =
                parallel::on_own_threads(lanes, |(number, agent)| self.run_lane(number, agent));
            // Nothing waits for the probes on the untouched project any more.
            self.stop.fire(Reason::Outrun);
            finished
        });

        let mut candidates = finished.into_iter().collect::<Result<Vec<_>>>()?;
        let all_attempts: Vec<_> = candidates
            .iter()
            .flat_map(|candidate| candidate.facts.attempts.clone())
            .collect();
        for candidate in &mut candidates {
            candidate.facts.attempts = all_attempts.clone();
        }
        let best = candidates
            .iter()
            .min_by_key(|candidate| self.rank(candidate));
        let chosen = best.map_or(1, |candidate| candidate.facts.lane);
        Ok((candidates, chosen))
    }

    /// Work that nobody needs yet would only slow the first agent's start.
    pub fn wait_for_an_agent(&self) {
        while self.agent_starts.sleep(Duration::from_secs(1)) {}
    }

    /// An error in one lane lets the others finish their work, and then ends the run.
    fn run_lane(&self, number: usize, agent: &Agent) -> Result<Candidate> {
        let progress = self.context.progress;
        let candidate =
            Lane::run(self, number, agent).inspect_err(|_| progress.phase(number, "stopped"))?;
        let verdict = decide(&candidate.facts).verdict();
        progress.phase(number, &verdict.to_string());
        let is_first = verdict == Verdict::Verified && self.first_verified.set(number).is_ok();
        if is_first && self.context.contract.pick == Pick::First {
            self.stop.fire(Reason::Outrun);
        }
        Ok(candidate)
    }

    fn rank(&self, candidate: &Candidate) -> Rank {
        let facts = &candidate.facts;
        let (added, removed) = count_lines(&facts.changes);
        Rank {
            verdict: decide(facts).verdict(),
            was_outrun: self.context.contract.pick == Pick::First
                && self.first_verified.get() != Some(&facts.lane),
            probes_not_passed: facts
                .probes
                .iter()
                .filter(|probe| !probe.after.is_accepted())
                .count(),
            lines_changed: added + removed,
            entries_changed: candidate.changes.len(),
        }
    }
}
