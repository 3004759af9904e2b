//! One round of probes on one tree: the setup commands, and then each probe in a fresh sandbox.

use super::command::{self, CommandRun};
use super::{leftovers, missing};
use crate::base::stop::Stop;
use crate::base::units::Span;
use crate::base::{lock, parallel, text};
use crate::contract::Probe;
use crate::model::{ChangeSet, Node, ProbeOutcome, ProbeReason, ProbeStatus, ProbeView};
use crate::plan::{Layers, View};
use crate::run::context::RunContext;
use crate::run::repository::Viewer;
use crate::survey::Scratch;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Mutex;

pub struct ProbeRun {
    pub outcome: ProbeOutcome,
    /// The slot with what it built on the untouched project. Later rounds start from that, so it is built only once.
    built: Option<PathBuf>,
}

impl From<ProbeOutcome> for ProbeRun {
    fn from(outcome: ProbeOutcome) -> Self {
        Self {
            outcome,
            built: None,
        }
    }
}

pub struct Round<'a> {
    pub context: &'a RunContext<'a>,
    /// The start of the names of the logs.
    pub name: &'a str,
    /// Every probe's run on the untouched project, unless this is that round.
    pub before: Option<&'a [ProbeRun]>,
    pub stop: &'a Stop,
}

impl Round<'_> {
    /// Runs the probes that have these indexes, on the project plus `changes`.
    pub fn run(&self, changes: &ChangeSet, indexes: &[usize]) -> Result<Vec<ProbeRun>> {
        let skip_all = |reason: ProbeReason| {
            indexes
                .iter()
                .map(|_| ProbeOutcome::skipped(reason.clone()).into())
                .collect()
        };
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(reason) = self.stop.reason() {
            return Ok(skip_all(ProbeReason::RunStopped(reason)));
        }
        let mut layers = self.layers_for(changes)?;
        if let Some(failure) = self.set_up(&mut layers)? {
            return Ok(skip_all(failure));
        }
        self.run_side_by_side(indexes, &layers)
    }

    fn layers_for(&self, changes: &ChangeSet) -> Result<Layers> {
        let factory = &self.context.layers;
        let mut layers = self.context.plain_layers(Viewer::Probes, self.stop)?;
        if !changes.is_empty() {
            layers.over = Some(factory.candidate(changes, &self.context.blobs)?);
        }
        // A build tool follows a link to its target, which may be older than what was built from the earlier file.
        let redirects_a_path = changes.iter().any(|change| {
            change.before.is_some() && matches!(change.after, Some(Node::Link { .. }))
        });
        if redirects_a_path {
            layers.blind = Some(factory.blind_to_builds()?);
        }
        Ok(layers)
    }

    /// Runs the setup commands, and lays what they wrote to scratch under `layers`. Returns why one failed.
    fn set_up(&self, layers: &mut Layers) -> Result<Option<ProbeReason>> {
        let RunContext {
            contract,
            survey,
            layers: factory,
            ..
        } = self.context;
        let longest_timeout = contract.probes.iter().map(|probe| probe.timeout.0).max();
        let timeout = longest_timeout.map_or(Probe::TIMEOUT, Span);
        for (number, argv) in (1..).zip(&contract.setup) {
            // A setup command has the network, so it is kept from the holdouts as the agent is.
            let blind = factory.blind_to_holdouts()?.or(layers.blind.clone());
            let own = Layers {
                slot: factory.new_slot(),
                blind,
                git: self.context.git_layer(Viewer::Agent, self.stop)?,
                ..layers.clone()
            };
            let setup = Probe {
                argv: argv.clone(),
                exit: 0,
                timeout,
            };
            let outcome = self
                .run_command(&setup, View::Setup, &own, &format!("setup{number}"), None)?
                .outcome;
            if !outcome.passed() {
                return Ok(Some(self.describe_failed_setup(argv, &outcome)));
            }
            let upper = Layers::upper(&own.slot);
            layers.made.extend(leftovers::keep_only_scratch(
                &upper,
                &contract.root,
                &survey.zones,
                |scratch| scratch != Scratch::Git,
            )?);
            layers.earlier.insert(0, own.slot);
        }
        Ok(None)
    }

    fn describe_failed_setup(&self, argv: &[String], outcome: &ProbeOutcome) -> ProbeReason {
        let cause = match (&outcome.reason, outcome.exit) {
            (Some(reason), _) => reason.to_string(),
            (None, Some(code)) => format!("exit {code}"),
            (None, None) => String::new(),
        };
        let may_quote = self.context.contract.holdout.is_empty();
        let last_line = outcome
            .tail
            .lines()
            .last()
            .filter(|_| may_quote)
            .map(str::to_owned);
        ProbeReason::SetupFailed {
            command: text::command(argv),
            cause,
            last_line,
        }
    }

    fn run_side_by_side(&self, indexes: &[usize], layers: &Layers) -> Result<Vec<ProbeRun>> {
        let queue = Mutex::new(indexes.iter().enumerate());
        let take_next = || lock(&queue).next();
        let work_through_queue = |_worker| {
            let mut done = Vec::new();
            while let Some((position, &index)) = take_next() {
                done.push((position, self.run_probe(index, layers)));
            }
            done
        };
        let workers = self.context.contract.probes_at_once().min(indexes.len());
        let mut runs: Vec<_> = parallel::on_own_threads(0..workers, work_through_queue)
            .into_iter()
            .flatten()
            .collect();
        runs.sort_by_key(|(position, _)| *position);
        runs.into_iter().map(|(_, run)| run).collect()
    }

    fn run_probe(&self, index: usize, shared: &Layers) -> Result<ProbeRun> {
        let context = self.context;
        let contract = context.contract;
        let probe = &contract.probes[index];
        let before = self.before.map(|before| &before[index]);
        let mut layers = shared.clone();
        if let Some(built) = before.and_then(|before| before.built.as_ref())
            && shared.blind.is_none()
        {
            layers.earlier.push(built.clone());
        }
        let before = before.map(|before| &before.outcome);
        let outcome = self.run_in_fitting_view(index, &mut layers, before)?;

        let upper = Layers::upper(&layers.slot);
        if outcome.view == ProbeView::Writable
            && let Some(path) = leftovers::altered_source(
                &upper,
                layers.over.as_deref(),
                &contract.root,
                &context.survey.zones,
            )?
        {
            let reason = ProbeReason::AltersSource {
                path: path.to_string(),
                argument: path.word_from(&contract.cwd),
            };
            return Ok(outcome.into_skipped(reason).into());
        }
        let built = if before.is_none() {
            self.keep_build(&outcome, layers.slot)?
        } else {
            None
        };
        let outcome = missing::skip_if_out_of_sight(context, probe, outcome, before);
        Ok(ProbeRun { outcome, built })
    }

    /// Runs a probe read-only, unless it needs to write beside the source. `layers` gets the slot of its last sandbox.
    fn run_in_fitting_view(
        &self,
        index: usize,
        layers: &mut Layers,
        before: Option<&ProbeOutcome>,
    ) -> Result<ProbeOutcome> {
        let contract = self.context.contract;
        let name = format!("probe{}", index + 1);
        let mut run = |view: View| {
            layers.slot = self.context.layers.new_slot();
            self.run_command(&contract.probes[index], view, layers, &name, before)
        };
        let wrote_before = before.is_some_and(|before| {
            before.view == ProbeView::Writable && before.status != ProbeStatus::Skipped
        });
        if !contract.probe_writable && !wrote_before {
            let read_only = run(View::Probe)?;
            if !read_only.failed_after_refusal {
                return Ok(read_only.outcome);
            }
        }
        Ok(run(View::WritableProbe)?.outcome)
    }

    /// Keeps what a probe built on the untouched project, and returns its slot.
    fn keep_build(&self, outcome: &ProbeOutcome, slot: PathBuf) -> Result<Option<PathBuf>> {
        let RunContext {
            contract, survey, ..
        } = self.context;
        let has_build_folder = survey
            .zones
            .scratch
            .values()
            .any(|scratch| *scratch == Scratch::Build);
        let has_build_cache = survey.tools.stores.iter().any(|cache| cache.is_build);
        // A build that was cut off may be broken, and one over a setup's files may not fit the next setup's.
        let is_reusable = outcome.reason.is_none() && contract.setup.is_empty();
        if !is_reusable || !(has_build_folder || has_build_cache) {
            return Ok(None);
        }
        let is_build = |scratch| scratch == Scratch::Build;
        leftovers::keep_only_scratch(
            &Layers::upper(&slot),
            &contract.root,
            &survey.zones,
            is_build,
        )?;
        Ok(Some(slot))
    }

    fn run_command(
        &self,
        probe: &Probe,
        view: View,
        layers: &Layers,
        name: &str,
        before: Option<&ProbeOutcome>,
    ) -> Result<CommandRun> {
        let log_name = format!("{}-{name}", self.name);
        command::run(
            self.context,
            probe,
            view,
            layers,
            &log_name,
            before,
            self.stop,
        )
    }
}
