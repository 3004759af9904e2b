//! Runs a contract's probes on the untouched project, and on the project plus some changes.

mod command;
mod counter;
mod leftovers;
mod missing;
mod round;

use super::context::RunContext;
use super::test_edits::{self, CommandReader};
use crate::base::error::Failure;
use crate::base::lock;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::contract::Probe;
use crate::model::{ChangeSet, ProbeOutcome, ProbeReason, ProbeResult};
use anyhow::Result;
use round::{ProbeRun, Round};
use std::sync::{Mutex, OnceLock};

pub struct Prober<'a> {
    context: &'a RunContext<'a>,
    stop: Stop,
    /// The start of the names of the logs from the untouched project.
    before_name: &'a str,
    before: OnceLock<Result<Vec<ProbeRun>, Failure>>,
    /// Held by the round that is using the forwarded ports.
    forwarded_ports: Mutex<()>,
}

pub struct Probed {
    pub results: Vec<ProbeResult>,
    /// The changes to tests and runner configuration that any probe depends on.
    pub test_changes: Vec<RelPath>,
}

impl<'a> Prober<'a> {
    pub fn new(context: &'a RunContext<'a>, before_name: &'a str, stop: Stop) -> Self {
        Self {
            context,
            stop,
            before_name,
            before: OnceLock::new(),
            forwarded_ports: Mutex::default(),
        }
    }

    /// Runs the probes on the untouched project, or waits for whoever asked first to have done so.
    pub fn before(&self) -> Result<&[ProbeRun], Failure> {
        let run = || {
            let round = Round {
                context: self.context,
                name: self.before_name,
                before: None,
                stop: &self.stop,
            };
            self.run_round(&round, &ChangeSet::default(), &self.all_indexes())
                .map_err(Failure::from_error)
        };
        self.before
            .get_or_init(run)
            .as_deref()
            .map_err(Failure::clone)
    }

    /// Runs every probe with `changes`. `name` starts the names of the logs.
    pub fn run_all(&self, name: &str, changes: &ChangeSet) -> Result<Vec<ProbeResult>> {
        let after = self.run_some(name, changes, &self.all_indexes(), &self.stop)?;
        let mut results = Vec::new();
        for ((probe, before), after) in self
            .context
            .contract
            .probes
            .iter()
            .zip(self.before()?)
            .zip(after)
        {
            results.push(ProbeResult {
                before: before.outcome.clone(),
                after,
                ..self.empty_result(probe)
            });
        }
        Ok(results)
    }

    /// Like `run_all`. If they all pass and the changes include some to tests, they also run without those.
    pub fn run_with_and_without_test_changes(
        &self,
        name: &str,
        changes: &ChangeSet,
    ) -> Result<Probed> {
        let RunContext {
            contract,
            profiles,
            survey,
            blobs,
            ..
        } = self.context;
        let mut results = self.run_all(name, changes)?;
        let Some(edits) = test_edits::find(contract, profiles, &survey.toolchains, changes, blobs)?
        else {
            return Ok(Probed {
                results,
                test_changes: Vec::new(),
            });
        };
        if !contract.allow_test_changes && results.iter().all(|result| result.after.passed()) {
            let name = format!("{name}-without-test-changes");
            let outcomes = self.run_some(
                &name,
                &edits.other_changes,
                &edits.affected_probes,
                &self.stop,
            )?;
            for (index, outcome) in edits.affected_probes.into_iter().zip(outcomes) {
                results[index].without_test_changes = Some(outcome);
            }
        }
        Ok(Probed {
            results,
            test_changes: edits.paths,
        })
    }

    /// Runs the probes that have these indexes.
    pub fn run_some(
        &self,
        name: &str,
        changes: &ChangeSet,
        indexes: &[usize],
        stop: &Stop,
    ) -> Result<Vec<ProbeOutcome>> {
        let round = Round {
            context: self.context,
            name,
            before: Some(self.before()?),
            stop,
        };
        let runs = self.run_round(&round, changes, indexes)?;
        Ok(runs.into_iter().map(|run| run.outcome).collect())
    }

    /// The results of probes that were not run at all.
    pub fn skip_all(&self, reason: &ProbeReason) -> Vec<ProbeResult> {
        let skip = |probe| ProbeResult {
            after: ProbeOutcome::skipped(reason.clone()),
            ..self.empty_result(probe)
        };
        self.context.contract.probes.iter().map(skip).collect()
    }

    fn run_round(
        &self,
        round: &Round<'_>,
        changes: &ChangeSet,
        indexes: &[usize],
    ) -> Result<Vec<ProbeRun>> {
        let uses_ports = !self.context.contract.forward.is_empty();
        let _turn = uses_ports.then(|| lock(&self.forwarded_ports));
        round.run(changes, indexes)
    }

    fn all_indexes(&self) -> Vec<usize> {
        (0..self.context.contract.probes.len()).collect()
    }

    fn empty_result(&self, probe: &Probe) -> ProbeResult {
        let RunContext {
            contract,
            profiles,
            survey,
            ..
        } = self.context;
        ProbeResult {
            argv: probe.argv.clone(),
            expected_exit: probe.exit,
            names_runner: CommandReader::new(contract, profiles, &survey.toolchains)
                .names_runner(&probe.argv),
            ..ProbeResult::default()
        }
    }
}
