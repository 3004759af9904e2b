//! One round of probes on one tree. Each has a fresh sandbox, and sees what the probes before it in the list have built.

use super::command::Needs;
use super::leftovers::{self, Keep};
use super::same_program::ProgramCheck;
use super::{missing, old_output, tree};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::model::{ChangeSet, ProbeOutcome, ProbeReason, ProbeStatus, ProbeView};
use crate::plan::Layers;
use crate::run::context::RunContext;
use crate::survey::Scratch;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// An overlay has room for only so many layers.
const MAX_BUILDERS: usize = 32;

#[derive(Default)]
pub struct ProbeRun {
    pub outcome: ProbeOutcome,
    /// The layers that it ran on. Its own writes are in their slot.
    pub layers: Layers,
    pub needs: Needs,
    /// What it built for the probes after it.
    output: Vec<RelPath>,
    /// Whether its slot holds nothing but builds, so that it can warm another tree.
    is_warm: bool,
    /// Whether it ran only some files of tests.
    pub is_narrowed: bool,
    /// The ignored output that it was given.
    pub given: Vec<RelPath>,
    /// The output of the user's that it built again.
    pub rebuilt: Vec<RelPath>,
}

impl From<ProbeOutcome> for ProbeRun {
    fn from(outcome: ProbeOutcome) -> Self {
        Self {
            outcome,
            ..Self::default()
        }
    }
}

pub struct Round<'a> {
    pub context: &'a RunContext<'a>,
    /// The start of the names of the logs.
    pub name: &'a str,
    pub changes: &'a ChangeSet,
    /// Every probe's run on the untouched project, unless this is that round.
    pub before: Option<&'a [ProbeRun]>,
    pub programs: &'a ProgramCheck,
    /// Whether a failure is what this round expects, and so calls for no second look.
    pub is_meant_to_fail: bool,
    /// If there are any, a probe that passed before runs only the tests in these files, where its runner can.
    pub only_files: &'a [RelPath],
    pub stop: &'a Stop,
}

impl Round<'_> {
    /// Runs the probes that have these indexes, and any earlier ones that they may need.
    pub fn run(&self, wanted: &[usize]) -> Result<BTreeMap<usize, ProbeRun>> {
        let skip_all = |outcome: ProbeOutcome| {
            let skipped = |&index: &usize| (index, outcome.clone().into());
            wanted.iter().map(skipped).collect()
        };
        let Some(&last) = wanted.last() else {
            return Ok(BTreeMap::new());
        };
        if let Some(reason) = self.stop.reason() {
            return Ok(skip_all(ProbeOutcome::skipped(ProbeReason::RunStopped(
                reason,
            ))));
        }
        let mut layers = tree::layers_for(self.context, self.changes, self.stop)?;
        if let Some(failure) = self.set_up(&mut layers)? {
            return Ok(skip_all(failure));
        }
        let may_build = |index: usize| {
            self.before.is_some_and(|before| {
                !before[index].output.is_empty() || !before[index].outcome.passed()
            })
        };
        let indexes: Vec<_> = (0..=last)
            .filter(|&index| wanted.contains(&index) || may_build(index))
            .collect();
        let mut runs = self.run_in_order(&indexes, layers)?;
        runs.retain(|index, _| wanted.contains(index));
        Ok(runs)
    }

    /// Probes run side by side. Where one turns out to build something, those after it run again on top of that.
    fn run_in_order(
        &self,
        indexes: &[usize],
        mut layers: Layers,
    ) -> Result<BTreeMap<usize, ProbeRun>> {
        let mut runs = BTreeMap::new();
        let mut builders = 0;
        while runs.len() < indexes.len() {
            let left = &indexes[runs.len()..];
            let is_known_builder = |index: &usize| match self.before {
                Some(before) => !before[*index].output.is_empty(),
                None => builders > 0,
            };
            let batch = &left[..left
                .iter()
                .position(is_known_builder)
                .map_or(left.len(), |at| at + 1)];
            let may_build =
                |index: usize| builders < MAX_BUILDERS && Some(&index) != indexes.last();
            let run =
                |&index: &usize| self.run_probe(index, &layers, builders > 0, may_build(index));
            let batch_runs = parallel::in_turns(batch, self.context.contract.probes_at_once(), run);
            for (&index, run) in batch.iter().zip(batch_runs) {
                let run = run?;
                let is_builder = !run.output.is_empty();
                if is_builder {
                    builders += 1;
                    layers.earlier = run.layers.earlier.clone();
                    tree::lay_under(&mut layers, run.layers.slot.clone(), run.output.clone());
                }
                runs.insert(index, run);
                if is_builder {
                    break;
                }
            }
        }
        Ok(runs)
    }

    fn run_probe(
        &self,
        index: usize,
        shared: &Layers,
        follows_builder: bool,
        may_build: bool,
    ) -> Result<ProbeRun> {
        let context = self.context;
        if let Some(skipped) = self.programs.skip_for_probe(index) {
            return Ok(skipped.into());
        }
        let before = self.before.map(|before| &before[index]);
        let mut layers = shared.clone();
        if let Some(before) = before
            && before.is_warm
            && shared.blind.is_none()
        {
            layers.earlier.push(before.layers.slot.clone());
        }
        let needed_output = before.is_some_and(|before| !before.given.is_empty());
        let mut run = self.run_on(index, layers.clone(), needed_output && !follows_builder)?;
        if before.is_none()
            && !follows_builder
            && !run.outcome.passed()
            && context.layers.has_old_output()
        {
            let with_output = self.run_on(index, layers, true)?;
            if old_output::did_better(&with_output.outcome, &run.outcome) {
                run = with_output;
            }
        }

        if before.is_none()
            && run.outcome.status != ProbeStatus::Skipped
            && run.outcome.count().is_some_and(|count| count.skipped > 0)
        {
            run.outcome.behind_skips =
                self.behind_skips(index, &run.outcome, &run.needs, &run.layers)?;
        }
        let before = before.map(|before| &before.outcome);
        let probe = &context.contract.probes[index];
        run.outcome = missing::skip_if_out_of_sight(context, probe, run.outcome, before);
        run.outcome.is_tolerated = context.contract.no_new_failures
            && before.is_some_and(|before| run.outcome.has_only_failures_of(before));
        self.keep_what_it_built(&mut run, may_build)?;
        Ok(run)
    }

    fn run_on(&self, index: usize, mut layers: Layers, with_old_output: bool) -> Result<ProbeRun> {
        let RunContext {
            contract,
            survey,
            layers: factory,
            ..
        } = self.context;
        let mut given = Vec::new();
        if with_old_output {
            layers.masks = Some(factory.masks_but_for_output(&self.context.layout)?);
            given = survey.zones.output_folders();
        }
        let (mut outcome, needs) = self.run_with_second_look(index, &mut layers)?;
        let upper = Layers::upper(&layers.slot);
        if outcome.view == ProbeView::Writable
            && let Some(path) = leftovers::altered_source(
                &upper,
                layers.over.as_deref(),
                &contract.root,
                &survey.zones,
            )?
        {
            let argument = path.word_from(&contract.cwd);
            outcome = outcome.into_skipped(ProbeReason::AltersSource {
                path: path.to_string(),
                argument,
            });
        }
        let mut rebuilt = old_output::outdated_by(self.context, self.changes);
        rebuilt.retain(|path| {
            layers.blind.is_some() || leftovers::has_rebuilt(&upper, path, &survey.zones)
        });
        Ok(ProbeRun {
            outcome,
            layers,
            needs,
            is_narrowed: self.narrowed_argv(index).is_some(),
            given,
            rebuilt,
            ..ProbeRun::default()
        })
    }

    /// Strips the probe's layer down to what later probes, or later sandboxes of its own, can start from.
    fn keep_what_it_built(&self, run: &mut ProbeRun, may_build: bool) -> Result<()> {
        let RunContext {
            contract, survey, ..
        } = self.context;
        // A build that was cut off may be broken.
        if run.outcome.status == ProbeStatus::Skipped
            || matches!(run.outcome.reason, Some(ProbeReason::Stopped(_)))
        {
            return Ok(());
        }
        let has_builds = survey
            .zones
            .scratch
            .values()
            .any(|scratch| *scratch == Scratch::Build)
            || survey.tools.stores.iter().any(|store| store.is_build);
        if !may_build && !has_builds {
            return Ok(());
        }
        let keep = if may_build {
            Keep::Output
        } else {
            Keep::Builds
        };
        let kept = leftovers::strip(
            &Layers::upper(&run.layers.slot),
            &contract.root,
            &survey.zones,
            keep,
        )?;
        let is_build = |path: &RelPath| survey.zones.scratch_at(path, true) == Some(Scratch::Build);
        // What was built over a setup's files may not fit the next setup's.
        run.is_warm =
            has_builds && (!may_build || kept.iter().all(is_build)) && contract.setup.is_empty();
        if may_build {
            run.output = kept;
        }
        Ok(())
    }

    pub(super) fn log(&self, name: &str) -> PathBuf {
        self.context.run.log(&format!("{}-{name}", self.name))
    }
}

impl ProbeRun {
    /// The layers for running it again on the same tree, without building all of that again.
    pub fn layers_to_repeat(&self) -> Layers {
        let mut layers = self.layers.clone();
        if self.is_warm {
            layers.earlier.insert(0, self.layers.slot.clone());
        }
        layers
    }
}
