//! Prepares one tree for probes: the project plus some changes, less what is out of date, and what the setup installs.

use super::command::{self, Role};
use super::leftovers::{self, Keep};
use super::old_output;
use super::round::Round;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::text;
use crate::base::units::Span;
use crate::contract::Probe;
use crate::layers::Blindness;
use crate::model::{ChangeSet, Node, ProbeOutcome, ProbeReason};
use crate::plan::Layers;
use crate::run::context::RunContext;
use crate::run::obstacles::ObstacleFinder;
use crate::run::repository::Viewer;
use anyhow::Result;
use std::path::PathBuf;

/// What a sandbox made gets a writable mount, up to this many paths. The rest is read-only.
const MAX_MADE_MOUNTS: usize = 64;

/// Lays the layer in `slot`, which holds the paths `made`, under the sandboxes that use `layers`.
pub fn lay_under(layers: &mut Layers, slot: PathBuf, made: Vec<RelPath>) {
    let room = MAX_MADE_MOUNTS.saturating_sub(layers.made.len());
    layers.made.extend(made.into_iter().take(room));
    layers.earlier.insert(0, slot);
}

/// The layers of a probe that sees the project with `changes`.
pub fn layers_for(context: &RunContext<'_>, changes: &ChangeSet, stop: &Stop) -> Result<Layers> {
    let factory = &context.layers;
    let mut layers = context.plain_layers(Viewer::Probes, stop)?;
    if !changes.is_empty() {
        layers.over = Some(factory.candidate(changes, &context.blobs)?);
    }
    // A build tool follows a link to its target, which may be older than what was built from the earlier file.
    let redirects_a_path = changes
        .iter()
        .any(|change| change.before.is_some() && matches!(change.after, Some(Node::Link { .. })));
    if redirects_a_path {
        layers.blind = Some(factory.blind(Blindness::Builds)?);
    } else if old_output::could_mislead_make(context, changes) {
        layers.blind = Some(factory.blind(Blindness::Objects)?);
    }
    Ok(layers)
}

impl Round<'_> {
    /// Runs the setup commands, and lays what they wrote to scratch under `layers`. If one fails, this
    /// returns the outcome that every probe then has.
    pub(super) fn set_up(&self, layers: &mut Layers) -> Result<Option<ProbeOutcome>> {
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
            let own = Layers {
                slot: factory.new_slot(),
                blind: factory.blind_to_holdouts()?.or(layers.blind.clone()),
                git: self.context.git_layer(Viewer::Agent, self.stop)?,
                ..layers.clone()
            };
            let setup = Probe {
                argv: argv.clone(),
                exit: 0,
                timeout,
            };
            let log = self.log(&format!("setup{number}"));
            let run = command::run(self.context, &setup, Role::Setup, &own, log, self.stop)?;
            if !run.outcome.passed() {
                let finder = ObstacleFinder::new(self.context, &run.outcome.tail);
                return Ok(Some(ProbeOutcome {
                    obstacles: finder.of_command(argv, &run.refused_hosts),
                    ..ProbeOutcome::skipped(self.describe_failed_setup(argv, &run.outcome))
                }));
            }
            let made = leftovers::strip(
                &Layers::upper(&own.slot),
                &contract.root,
                &survey.zones,
                Keep::Scratch,
            )?;
            lay_under(layers, own.slot, made);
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
}
