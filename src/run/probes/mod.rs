//! Runs a contract's probes in rounds, each on another tree.
//!
//! | Round | Tree |
//! |---|---|
//! | Before | The project |
//! | After | With the changes |
//! | Old tests | With the changes, less those to tests |
//! | New tests | With only the changes to tests |
//! | Confirm | The second, and the last or else the first |

mod command;
mod confirm;
mod leftovers;
mod missing;
mod old_output;
mod plant;
mod results;
mod round;
mod tree;

use super::context::RunContext;
use super::test_edits::{self, CommandReader, TestEdits};
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::base::{lock, parallel};
use crate::contract::Probe;
use crate::model::{ChangeSet, ProbeOutcome, ProbeReason, ProbeResult};
use anyhow::Result;
use confirm::{Confirmer, Side};
use round::{ProbeRun, Round};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock};

type Runs = BTreeMap<usize, ProbeRun>;

pub struct Prober<'a> {
    context: &'a RunContext<'a>,
    stop: Stop,
    /// The start of the names of the logs from the untouched project.
    before_name: &'a str,
    before: OnceLock<Result<Vec<ProbeRun>, Failure>>,
    /// Held by the round that is using the forwarded ports.
    forwarded_ports: Mutex<()>,
}

#[derive(Default)]
pub struct Probed {
    pub results: Vec<ProbeResult>,
    pub edits: TestEdits,
    /// The text of the tests that went from fail to pass, and of their data.
    pub flipped_texts: Vec<String>,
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
                changes: &ChangeSet::default(),
                before: None,
                stop: &self.stop,
            };
            let _turn = self.take_turn();
            let runs = round
                .run(&self.all_indexes())
                .map_err(Failure::from_error)?;
            Ok(runs.into_values().collect())
        };
        self.before
            .get_or_init(run)
            .as_deref()
            .map_err(Failure::clone)
    }

    /// Runs every round that `changes` call for. `name` starts the names of the logs.
    pub fn probe(&self, name: &str, changes: &ChangeSet) -> Result<Probed> {
        let edits = test_edits::find(self.context, changes)?;
        let before = self.before()?;
        let [after, old_tests, new_tests] = self.run_side_by_side(name, changes, &edits)?;

        let mut probed = Probed::default();
        let untouched = ChangeSet::default();
        let are_accepted = after.values().all(|run| run.outcome.is_accepted());
        for (index, probe) in self.context.contract.probes.iter().enumerate() {
            let outcome_in = |runs: &Runs| {
                runs.get(&index)
                    .filter(|_| are_accepted)
                    .map(|run| run.outcome.clone())
            };
            let mut result = ProbeResult {
                before: before[index].outcome.clone(),
                after: after[&index].outcome.clone(),
                without_test_changes: outcome_in(&old_tests),
                only_test_changes: outcome_in(&new_tests),
                runs_only_new_tests: self.runs_only_new_tests(probe, changes, &edits),
                old_output: after[&index].given.clone(),
                ..self.empty_result(probe)
            };
            if are_accepted && !edits.other_changes.is_empty() {
                let old = match new_tests.get(&index) {
                    Some(run) => Side {
                        run,
                        changes: &edits.test_changes,
                    },
                    None => Side {
                        run: &before[index],
                        changes: &untouched,
                    },
                };
                let new = Side {
                    run: &after[&index],
                    changes,
                };
                let confirmer = Confirmer {
                    context: self.context,
                    probe,
                    result: &result,
                    old,
                    new,
                    stop: &self.stop,
                };
                let _turn = self.take_turn();
                let (confirmation, texts) = confirmer.confirm()?;
                result.confirmation = confirmation;
                probed.flipped_texts.extend(texts);
            }
            probed.results.push(result);
        }
        if let Some(result) = probed.results.iter_mut().find(|result| !result.only_reads) {
            result.old_output.extend(self.not_rebuilt(changes, &after));
        }
        probed.edits = edits;
        Ok(probed)
    }

    /// The rounds after, with the old tests and with the new ones. The last two are of no use once the first has failed.
    fn run_side_by_side(
        &self,
        name: &str,
        changes: &ChangeSet,
        edits: &TestEdits,
    ) -> Result<[Runs; 3]> {
        let contract = self.context.contract;
        let with_old_tests = if contract.allow_test_changes {
            &[]
        } else {
            &edits.affected_probes[..]
        };
        let mut with_new_tests = self.all_indexes();
        with_new_tests.retain(|&index| {
            !edits.test_changes.is_empty() && !self.empty_result(&contract.probes[index]).only_reads
        });
        let others = self.stop.child(None)?;
        std::thread::scope(|threads| {
            let start = |suffix: &'static str, changes, indexes| {
                let others = &others;
                threads.spawn(move || {
                    self.run_round(&format!("{name}-{suffix}"), changes, indexes, others)
                })
            };
            let old_tests = start("without-test-changes", &edits.other_changes, with_old_tests);
            let new_tests = start("only-test-changes", &edits.test_changes, &with_new_tests);
            let after = self.run_round(name, changes, &self.all_indexes(), &self.stop);
            if !after
                .as_ref()
                .is_ok_and(|runs| runs.values().all(|run| run.outcome.is_accepted()))
            {
                others.fire(Reason::Outrun);
            }
            Ok([
                after?,
                parallel::join(old_tests)?,
                parallel::join(new_tests)?,
            ])
        })
    }

    /// Whether each of the probes that have these indexes passes on the project as it is now.
    pub fn pass_without_changes(&self, indexes: &[usize], stop: &Stop) -> Result<bool> {
        let runs = self.run_round("without-the-run", &ChangeSet::default(), indexes, stop)?;
        Ok(runs.values().all(|run| run.outcome.passed()))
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
        name: &str,
        changes: &ChangeSet,
        indexes: &[usize],
        stop: &Stop,
    ) -> Result<Runs> {
        let round = Round {
            context: self.context,
            name,
            changes,
            before: Some(self.before()?),
            stop,
        };
        let _turn = self.take_turn();
        round.run(indexes)
    }

    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let uses_ports = !self.context.contract.forward.is_empty();
        uses_ports.then(|| lock(&self.forwarded_ports))
    }

    /// The user's output that `changes` put out of date, and that neither a setup nor a probe has built again.
    fn not_rebuilt(&self, changes: &ChangeSet, after: &Runs) -> Vec<RelPath> {
        let mut outdated = old_output::outdated_by(self.context, changes);
        let is_rebuilt = |path: &RelPath| after.values().any(|run| run.rebuilt.contains(path));
        outdated.retain(|path| self.context.contract.setup.is_empty() && !is_rebuilt(path));
        outdated
    }

    /// Whether the probe names a test that the run adds, and the run changes no test that was there.
    fn runs_only_new_tests(&self, probe: &Probe, changes: &ChangeSet, edits: &TestEdits) -> bool {
        let is_new = |path: &RelPath| {
            changes
                .get(path)
                .is_some_and(|change| change.before.is_none())
        };
        let executed = CommandReader::new(self.context.contract, self.context.profiles)
            .executed_files(&probe.argv);
        executed.iter().any(is_new) && edits.paths.iter().all(is_new)
    }

    fn all_indexes(&self) -> Vec<usize> {
        (0..self.context.contract.probes.len()).collect()
    }

    fn empty_result(&self, probe: &Probe) -> ProbeResult {
        let commands = CommandReader::new(self.context.contract, self.context.profiles);
        ProbeResult {
            argv: probe.argv.clone(),
            expected_exit: probe.exit,
            names_runner: commands.names_runner(&probe.argv),
            only_reads: commands.reader_settings(&probe.argv).is_some(),
            ..ProbeResult::default()
        }
    }
}
