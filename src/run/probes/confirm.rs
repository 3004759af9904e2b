//! Runs again what went from fail to pass: on both trees, and once with a planted test that must fail.

use super::command::{self, Role};
use super::plant::{PlantedTest, TestFinder};
use super::repeats::Repeats;
use super::round::ProbeRun;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::contract::Probe;
use crate::model::{
    ChangeSet, Confirmation, Planted, ProbeOutcome, ProbeResult, ProbeStatus, TestStatus,
    short_name,
};
use crate::plan::Layers;
use crate::run::context::RunContext;
use crate::run::test_edits::{CommandReader, Invocation};
use anyhow::Result;

/// A probe that takes longer is not run whole again.
const MAX_WHOLE_MS: u64 = 30_000;
/// Up to here, more repeats cost no time that anyone would notice.
const QUICK_MS: u64 = 2000;
pub const MAX_SELECTED: usize = 200;

/// One probe's run on a tree, and the changes that make the tree.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub run: &'a ProbeRun,
    pub changes: &'a ChangeSet,
}

pub struct Confirmer<'a> {
    pub context: &'a RunContext<'a>,
    pub probe: &'a Probe,
    pub result: &'a ProbeResult,
    /// Without the changes to the code, and with them.
    pub old: Side<'a>,
    pub new: Side<'a>,
    pub stop: &'a Stop,
}

/// The tests to which a probe is narrowed.
struct Selected<'a> {
    tests: &'a [String],
    /// The files that hold them, as the probe would name them. There are none if that is not certain.
    files: Vec<String>,
}

enum Job {
    Old,
    New,
    Planted,
}

impl Confirmer<'_> {
    /// Also returns the text of the tests in question, and of their data.
    pub fn confirm(&self) -> Result<(Confirmation, Vec<String>)> {
        let flipped = self.result.flipped();
        let old = &self.old.run.outcome;
        let has_probe_flipped = old.status == ProbeStatus::Fail && self.result.after.passed();
        if flipped.is_empty() && !has_probe_flipped {
            return Ok(Default::default());
        }
        let finder = TestFinder::new(self.context, self.new.changes, &self.probe.argv);
        let (in_question, runner) = self.tests_in_question(&flipped);
        let files = if self.result.only_reads {
            Vec::new()
        } else {
            finder.files_of(&in_question)
        };
        let planted = finder.plant_in(&files, runner);

        let is_quick_enough = old.duration_ms.max(self.result.after.duration_ms) <= MAX_WHOLE_MS;
        let selected = self.select(&flipped, &files);
        let can_select = !flipped.is_empty()
            && flipped.len() <= MAX_SELECTED
            && self.narrowed(self.new, &selected, &[]).is_some();
        let mut confirmation = Confirmation::default();
        let mut is_open = true;
        if can_select {
            (confirmation, is_open) = self.repeat(&flipped, Some(&selected), &planted)?;
        }
        // A runner may spell a name in its report otherwise than it wants it selected, and a test may need those before it.
        if is_open && is_quick_enough {
            (confirmation, _) = self.repeat(&flipped, None, &planted)?;
        } else if is_open {
            confirmation.was_too_slow = !confirmation.shows_fix();
        }
        let mut texts = finder.data_of(&files);
        texts.extend(files.into_iter().map(|(_, text)| text));
        Ok((confirmation, texts))
    }

    fn select<'t>(&self, tests: &'t [String], files: &[(RelPath, String)]) -> Selected<'t> {
        // A name that was reported twice may have flipped in another file than the one found.
        let is_unique = |id: &String| self.result.after.tests.by_id[id].reports.len() == 1;
        let mut selected = Selected {
            tests,
            files: Vec::new(),
        };
        if tests.iter().all(is_unique) {
            let cwd = &self.context.contract.cwd;
            selected
                .files
                .extend(files.iter().map(|(path, _)| path.spelled_from(cwd)));
        }
        selected
    }

    /// The tests beside which to plant one, and the name of their runner.
    fn tests_in_question(&self, flipped: &[String]) -> (Vec<String>, &str) {
        let old = &self.old.run.outcome.tests;
        let new = &self.result.after.tests;
        let mut tests = flipped.to_vec();
        if tests.is_empty() {
            tests.extend(
                old.with_status(TestStatus::Failed)
                    .chain(new.with_status(TestStatus::Passed))
                    .cloned(),
            );
        }
        let first = tests
            .first()
            .and_then(|id| new.by_id.get(id).or(old.by_id.get(id)));
        (tests, first.map_or("", |result| &result.runner))
    }

    /// A test that passes half the time gets through the quick repeats about once in 256 runs, and the others once in 32 or 64.
    fn jobs(&self, has_planted: bool) -> Vec<Job> {
        let is_quick = self
            .old
            .run
            .outcome
            .duration_ms
            .max(self.result.after.duration_ms)
            <= QUICK_MS;
        let (old, new) = match (self.result.only_reads, is_quick) {
            (true, _) => (1, 1),
            (false, true) => (4, 2),
            (false, false) => (2, 1),
        };
        let mut jobs = Vec::from_iter(has_planted.then_some(Job::Planted));
        jobs.extend((0..old).map(|_| Job::Old));
        jobs.extend((0..new).map(|_| Job::New));
        jobs
    }

    /// Also returns whether the repeats have left some test in doubt.
    fn repeat(
        &self,
        flipped: &[String],
        selected: Option<&Selected<'_>>,
        planted: &[PlantedTest<'_>],
    ) -> Result<(Confirmation, bool)> {
        let jobs = self.jobs(!planted.is_empty());
        let run = |job: &Job| match job {
            Job::Old => self.run(self.old, selected, &[]),
            Job::New => self.run(self.new, selected, &[]),
            Job::Planted => self.run(self.new, selected, planted),
        };
        let at_once = if self.context.contract.forward.is_empty() {
            parallel::cores()
        } else {
            1
        };
        let mut old = Vec::new();
        let mut new = Vec::new();
        let mut with_planted = None;
        for (job, outcome) in jobs.iter().zip(parallel::in_turns(&jobs, at_once, run)) {
            match job {
                Job::Old => old.push(outcome?),
                Job::New => new.push(outcome?),
                Job::Planted => with_planted = Some(outcome?),
            }
        }

        let repeats = Repeats {
            first: &self.old.run.outcome,
            old: &old,
            new: &new,
            with_planted: with_planted.as_ref(),
            is_selected: selected.is_some(),
            was_first_narrowed: self.old.run.is_narrowed,
        };
        let (mut confirmation, is_open) = repeats.judge(flipped);
        confirmation.planted = match with_planted {
            Some(outcome) => self.judge_planted(&outcome, selected, planted)?,
            None if self.result.after.tests.is_empty() && self.old.run.outcome.tests.is_empty() => {
                Planted::NotTried
            }
            None => Planted::NotRun,
        };
        Ok((confirmation, is_open))
    }

    fn judge_planted(
        &self,
        outcome: &ProbeOutcome,
        selected: Option<&Selected<'_>>,
        planted: &[PlantedTest<'_>],
    ) -> Result<Planted> {
        let statuses: Vec<_> = planted
            .iter()
            .map(|test| status_of(test, outcome))
            .collect();
        if statuses.contains(&Some(TestStatus::Passed)) {
            return Ok(Planted::DidNotFail);
        }
        if statuses
            .iter()
            .all(|status| *status == Some(TestStatus::Failed))
        {
            return Ok(Planted::Failed);
        }
        // The probe's own filter may leave it out. Then the old code does not run it either.
        let control = self.run(self.old, selected, planted)?;
        let mut pairs = planted.iter().zip(&statuses);
        let is_disarmed = pairs.any(|(test, status)| match (status_of(test, &control), status) {
            (Some(TestStatus::Failed), None) => {
                outcome.passed() || outcome.names_all_tests() && !outcome.was_cut_short()
            }
            (Some(TestStatus::Failed) | None, Some(TestStatus::Skipped)) => true,
            _ => false,
        });
        Ok(if is_disarmed {
            Planted::DidNotFail
        } else if statuses.contains(&Some(TestStatus::Failed)) {
            Planted::Failed
        } else {
            Planted::NotRun
        })
    }

    fn commands<'s>(&'s self, side: Side<'s>) -> CommandReader<'s> {
        CommandReader::new(self.context.contract, self.context.profiles)
            .with_changes(side.changes, &self.context.blobs)
    }

    fn narrowed(
        &self,
        side: Side<'_>,
        selected: &Selected<'_>,
        planted: &[PlantedTest<'_>],
    ) -> Option<Vec<String>> {
        let mut names: Vec<_> = selected.tests.iter().map(|id| short_name(id)).collect();
        names.extend(planted.iter().map(|test| test.name.as_str()));
        let invocation = Invocation::find(&self.commands(side), &self.probe.argv)?;
        invocation.narrowed(&names, &selected.files, &self.arguments_for(planted))
    }

    /// A probe that names single tests has to name the planted ones too.
    fn arguments_for(&self, planted: &[PlantedTest<'_>]) -> Vec<String> {
        let RunContext {
            contract, profiles, ..
        } = self.context;
        let mut separators = profiles.every(|profile| &profile.testing.test_separators);
        if !separators.any(|separator| self.probe.argv.iter().any(|word| word.contains(separator)))
        {
            return Vec::new();
        }
        planted
            .iter()
            .filter_map(|test| test.argument(&contract.cwd))
            .collect()
    }

    /// With no test `selected`, the whole probe runs.
    fn run(
        &self,
        side: Side<'_>,
        selected: Option<&Selected<'_>>,
        planted: &[PlantedTest<'_>],
    ) -> Result<ProbeOutcome> {
        let factory = &self.context.layers;
        let commands = self.commands(side);
        let argv = selected
            .and_then(|selected| self.narrowed(side, selected, planted))
            .unwrap_or_else(|| {
                commands.reporting_argv(&self.probe.argv, &self.arguments_for(planted))
            });

        let mut layers = Layers {
            slot: factory.new_slot(),
            ..side.run.layers_to_repeat()
        };
        if !planted.is_empty() {
            let with_test = |test: &PlantedTest<'_>| {
                Some((
                    test.file.clone(),
                    test.put_into(&commands.read_file(&test.file)?),
                ))
            };
            let files: Vec<(RelPath, String)> = planted.iter().filter_map(with_test).collect();
            layers.planted = Some(factory.with_files(&files)?);
        }
        // These logs are not stored. The planted test's failure would only mislead their reader.
        let log = layers.slot.with_extension("log");
        Ok(command::run(
            self.context,
            &Probe {
                argv,
                ..self.probe.clone()
            },
            Role::Counted {
                needs: &side.run.needs,
                usual: planted.is_empty().then_some(&self.result.after),
            },
            &layers,
            log,
            self.stop,
        )?
        .outcome)
    }
}

/// A runner that names no tests still names one that fails, in the end of its output.
fn status_of(test: &PlantedTest<'_>, outcome: &ProbeOutcome) -> Option<TestStatus> {
    let named = outcome
        .tests
        .by_id
        .iter()
        .find(|(id, _)| short_name(id).ends_with(&test.name));
    let is_in_output = outcome.status == ProbeStatus::Fail
        && !outcome.was_cut_short()
        && outcome.tail.contains(&test.name);
    named
        .map(|(_, result)| result.status)
        .or(is_in_output.then_some(TestStatus::Failed))
}
