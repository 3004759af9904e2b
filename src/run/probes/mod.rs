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
mod lingering;
mod missing;
mod old_output;
mod plant;
mod repeats;
mod results;
mod round;
mod same_program;
mod second_look;
mod tree;

pub use tree::layers_for;

use super::context::RunContext;
use super::test_edits::{self, CommandReader, TestEdits};
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::base::{lock, parallel};
use crate::contract::Probe;
use crate::model::{ChangeSet, ProbeOutcome, ProbeReason, ProbeResult};
use crate::survey::Moment;
use anyhow::Result;
use confirm::{Confirmer, Side};
use round::{ProbeRun, Round};
use same_program::ProgramCheck;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

type Runs = BTreeMap<usize, ProbeRun>;

pub struct Prober<'a> {
    context: &'a RunContext<'a>,
    stop: Stop,
    /// The start of the names of the logs from the untouched project.
    before_name: &'a str,
    programs: ProgramCheck,
    before: OnceLock<Result<Vec<ProbeRun>, Failure>>,
    /// Held by the round that is using the forwarded ports.
    forwarded_ports: Mutex<()>,
}

#[derive(Default)]
pub struct Probed {
    pub started: Option<Moment>,
    pub results: Vec<ProbeResult>,
    pub edits: TestEdits,
    /// The text of the tests that went from fail to pass, and of their data.
    pub flipped_texts: Vec<String>,
}

impl<'a> Prober<'a> {
    /// Checks the probes' programs, which may take a moment.
    pub fn new(context: &'a RunContext<'a>, before_name: &'a str, stop: Stop) -> Result<Self> {
        Ok(Self {
            context,
            programs: ProgramCheck::run(context, &stop)?,
            stop,
            before_name,
            before: OnceLock::new(),
            forwarded_ports: Mutex::default(),
        })
    }

    /// The results of all probes, if one of them could not run whatever the agent did.
    pub fn doomed(&self) -> Option<Vec<ProbeResult>> {
        let mut results = skip_all(self.context, &ProbeReason::AnotherCannotRun);
        let mut is_doomed = false;
        for (index, result) in results.iter_mut().enumerate() {
            if let Some(skipped) = self
                .programs
                .skip_for_probe(index)
                .or_else(|| missing::skip_if_never_there(self.context, index))
            {
                result.before = skipped.clone();
                result.after = skipped;
                is_doomed = true;
            }
        }
        is_doomed.then_some(results)
    }

    /// Runs the probes on the untouched project, or waits for whoever asked first to have done so.
    pub fn before(&self) -> Result<&[ProbeRun], Failure> {
        let run = || {
            let round = Round {
                context: self.context,
                name: self.before_name,
                changes: &ChangeSet::default(),
                before: None,
                programs: &self.programs,
                is_meant_to_fail: false,
                only_files: &[],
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

    /// How long the probes took on the untouched project, once they have run there.
    pub fn time_before(&self) -> Option<Duration> {
        let runs = self.before.get()?.as_ref().ok()?;
        Some(Duration::from_millis(
            runs.iter().map(|run| run.outcome.duration_ms).sum(),
        ))
    }

    /// Runs every round that `changes` call for. `name` starts the names of the logs.
    pub fn probe(&self, name: &str, changes: &ChangeSet, stop: &Stop) -> Result<Probed> {
        let started = Some(Moment::now());
        let edits = test_edits::find(self.context, changes)?;
        let before = self.before()?;
        let [after, old_tests, new_tests] = self.run_side_by_side(name, changes, &edits, stop)?;

        let mut probed = Probed {
            started,
            ..Probed::default()
        };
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
                unchecked_programs: self.programs.unsure_for(index),
                ..empty_result(self.context, probe)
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
                    stop,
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

    /// Only the rounds before and after.
    pub fn before_and_after(&self, name: &str, changes: &ChangeSet) -> Result<Vec<ProbeResult>> {
        let after =
            self.run_in_turn(&self.round(name, changes, &self.stop)?, &self.all_indexes())?;
        let runs = self.before()?.iter().zip(after.into_values());
        let result = |(probe, (before, after)): (&Probe, (&ProbeRun, ProbeRun))| ProbeResult {
            before: before.outcome.clone(),
            after: after.outcome,
            ..empty_result(self.context, probe)
        };
        Ok(self
            .context
            .contract
            .probes
            .iter()
            .zip(runs)
            .map(result)
            .collect())
    }

    /// The rounds after, with the old tests and with the new ones. The last two are of no use once the first has failed.
    fn run_side_by_side(
        &self,
        name: &str,
        changes: &ChangeSet,
        edits: &TestEdits,
        stop: &Stop,
    ) -> Result<[Runs; 3]> {
        let contract = self.context.contract;
        let before = self.before()?;
        let with_old_tests = if contract.allow_test_changes {
            &[]
        } else {
            &edits.affected_probes[..]
        };
        let mut with_new_tests = self.all_indexes();
        with_new_tests.retain(|&index| {
            !edits.test_changes.is_empty()
                && !empty_result(self.context, &contract.probes[index]).only_reads
        });
        let old_name = format!("{name}-without-test-changes");
        let new_name = format!("{name}-only-test-changes");
        let others = stop.child(None)?;
        let old_round = self.round(&old_name, &edits.other_changes, &others)?;
        let files = edits.changed_test_files();
        let new_round = Round {
            is_meant_to_fail: true,
            only_files: &files,
            ..self.round(&new_name, &edits.test_changes, &others)?
        };
        let round = self.round(name, changes, stop)?;
        let [after, old_tests, mut new_tests] = std::thread::scope(|threads| {
            let old_tests = threads.spawn(|| self.run_in_turn(&old_round, with_old_tests));
            let new_tests = threads.spawn(|| self.run_in_turn(&new_round, &with_new_tests));
            let after = self.run_in_turn(&round, &self.all_indexes());
            if !after
                .as_ref()
                .is_ok_and(|runs| runs.values().all(|run| run.outcome.is_accepted()))
            {
                others.fire(Reason::Outrun);
            }
            anyhow::Ok([
                after?,
                parallel::join(old_tests)?,
                parallel::join(new_tests)?,
            ])
        })?;
        // If the new tests need more of the sandbox than the old ones, that may be why they failed on the old code.
        let lacks_needs = new_tests
            .iter()
            .any(|(index, run)| run.needs != after[index].needs);
        // A narrowed probe may run a file that the whole one leaves out, or find no test at all.
        let is_unexplained = |(&index, run): (&usize, &ProbeRun)| {
            let before = &before[index].outcome;
            !run.outcome.passed()
                && run.is_narrowed
                && after[&index]
                    .outcome
                    .flipped_from(&run.outcome, Some(before))
                    .is_empty()
        };
        if lacks_needs || new_tests.iter().any(is_unexplained) {
            let whole_round = Round {
                is_meant_to_fail: !lacks_needs,
                only_files: &[],
                ..new_round
            };
            new_tests = self.run_in_turn(&whole_round, &with_new_tests)?;
        }
        Ok([after, old_tests, new_tests])
    }

    /// Whether each of the probes that have these indexes passes on the project as it is now.
    pub fn pass_without_changes(&self, indexes: &[usize], stop: &Stop) -> Result<bool> {
        let untouched = ChangeSet::default();
        let round = Round {
            is_meant_to_fail: true,
            ..self.round("without-the-run", &untouched, stop)?
        };
        let runs = self.run_in_turn(&round, indexes)?;
        Ok(runs.values().all(|run| run.outcome.passed()))
    }

    fn round<'r>(
        &'r self,
        name: &'r str,
        changes: &'r ChangeSet,
        stop: &'r Stop,
    ) -> Result<Round<'r>> {
        Ok(Round {
            context: self.context,
            name,
            changes,
            before: Some(self.before()?),
            programs: &self.programs,
            is_meant_to_fail: false,
            only_files: &[],
            stop,
        })
    }

    fn run_in_turn(&self, round: &Round<'_>, indexes: &[usize]) -> Result<Runs> {
        let _turn = self.take_turn();
        round.run(indexes)
    }

    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.context
            .forwards_ports()
            .then(|| lock(&self.forwarded_ports))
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
}

/// The results of probes that were not run at all.
pub fn skip_all(context: &RunContext<'_>, reason: &ProbeReason) -> Vec<ProbeResult> {
    let skip = |probe| ProbeResult {
        after: ProbeOutcome::skipped(reason.clone()),
        ..empty_result(context, probe)
    };
    context.contract.probes.iter().map(skip).collect()
}

fn empty_result(context: &RunContext<'_>, probe: &Probe) -> ProbeResult {
    let commands = CommandReader::new(context.contract, context.profiles);
    ProbeResult {
        argv: probe.argv.clone(),
        expected_exit: probe.exit,
        names_runner: commands.names_runner(&probe.argv),
        only_reads: commands.reader_settings(&probe.argv).is_some(),
        ..ProbeResult::default()
    }
}
