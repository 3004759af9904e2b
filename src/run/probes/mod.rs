//! Runs the probes on the project plus a change set, each in a fresh sandbox.

mod layers;
mod totals;

pub use totals::Totals;

use crate::base::lines::Lines;
use crate::base::path::{self, AnyPath};
use crate::base::stop::{Reason, Stop};
use crate::base::units::Span;
use crate::base::{lock, names, parallel, text};
use crate::contract::Probe;
use crate::gateway::Rules;
use crate::layers::Files;
use crate::model::ProbeStatus;
use crate::model::{ChangeSet, Node};
use crate::plan::{Layers, View};
use crate::run::context::RunContext;
use crate::sandbox::{Ended, Exit, Input};
use crate::store::Log;
use crate::survey::{Program, Scratch};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

#[derive(Debug, Default, Clone)]
pub struct Outcome {
    pub status: ProbeStatus,
    pub exit: Option<i32>,
    pub duration_ms: u64,
    /// Why it was skipped or stopped.
    pub reason: Option<String>,
    pub tail: String,
    pub writable: bool,
    pub totals: Totals,
    /// The `--read` that would let it run.
    pub needs_read: Option<AnyPath>,
    /// Whether it failed after being refused a write in the project.
    was_refused: bool,
    /// The slot with what it built from the user's own code.
    built: Option<PathBuf>,
}

impl Outcome {
    fn skipped(reason: impl ToString) -> Self {
        Self {
            reason: Some(reason.to_string()),
            ..Self::default()
        }
    }

    fn out_of_sight(self, folder: AnyPath) -> Self {
        Self {
            status: ProbeStatus::Skipped,
            reason: Some(format!(
                "it needs {folder}, which the sandbox does not show"
            )),
            needs_read: Some(folder),
            ..self
        }
    }
}

/// Starts the reason of a probe that was skipped through no fault of its own.
pub const STOPPED: &str = "the run was stopped";

pub struct Round<'a> {
    pub stage: &'a RunContext<'a>,
    /// Starts the names of the logs.
    pub name: &'a str,
    /// The outcomes on the untouched project, unless this is that round.
    pub before: Option<&'a [Outcome]>,
    pub stop: &'a Stop,
}

impl Round<'_> {
    pub fn all(&self, changes: &ChangeSet) -> Result<Vec<Outcome>> {
        self.some(
            changes,
            &Vec::from_iter(0..self.stage.contract.probes.len()),
        )
    }

    /// Runs the probes with these indexes.
    pub fn some(&self, changes: &ChangeSet, indexes: &[usize]) -> Result<Vec<Outcome>> {
        let (stage, contract) = (self.stage, self.stage.contract);
        let skip_all = |reason: &dyn ToString| {
            Ok(indexes
                .iter()
                .map(|_| Outcome::skipped(reason.to_string()))
                .collect())
        };
        if indexes.is_empty() || self.stop.reason().is_some() {
            return skip_all(
                &self
                    .stop
                    .reason()
                    .map(|reason| format!("{STOPPED}: {reason}"))
                    .unwrap_or_default(),
            );
        }
        let _turn = (!contract.forward.is_empty()).then(|| lock(&stage.forwarded));
        let mut layers = stage.layers();
        if !changes.is_empty() {
            let path = stage.work.slot();
            stage.layer(&path, |layer| {
                layer.apply(changes, &stage.blobs, Files::Linked)
            })?;
            layers.over = Some(path);
            // A build tool follows a link to a file that may be older than what was built from the one before.
            let relinks = changes.iter().any(|change| {
                change.before.is_some() && matches!(change.after, Some(Node::Link { .. }))
            });
            layers.blind = relinks.then(|| stage.blind_to_builds()).transpose()?;
        }
        if let Some(failure) = self.set_up(&mut layers)? {
            return skip_all(&failure);
        }
        let queue = Mutex::new(indexes.iter().enumerate());
        let next = || lock(&queue).next();
        let work = |_| {
            std::iter::from_fn(next)
                .map(|(place, &index)| (place, self.probe(index, &layers)))
                .collect::<Vec<_>>()
        };
        let mut outcomes: Vec<_> =
            parallel::on_own_threads(0..contract.probes_at_once().min(indexes.len()), work)
                .into_iter()
                .flatten()
                .collect();
        outcomes.sort_by_key(|(place, _)| *place);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Runs the setup commands, and lays what they wrote to scratch under `layers`. Returns why one failed.
    fn set_up(&self, layers: &mut Layers) -> Result<Option<String>> {
        let (stage, contract) = (self.stage, self.stage.contract);
        for (index, argv) in contract.setup.iter().enumerate() {
            let own = Layers {
                slot: stage.work.slot(),
                blind: stage.blind_to_holdouts()?.or(layers.blind.clone()),
                ..layers.clone()
            };
            let timeout = contract
                .probes
                .iter()
                .map(|probe| probe.timeout.0)
                .max()
                .map_or(Probe::TIMEOUT, Span);
            let command = Probe {
                argv: argv.clone(),
                exit: 0,
                timeout,
            };
            let outcome = self.run(
                &command,
                View::Setup,
                &own,
                &format!("setup{}", index + 1),
                None,
            )?;
            if outcome.status != ProbeStatus::Pass {
                let cause = outcome
                    .reason
                    .or(outcome.exit.map(|code| format!("exit {code}")))
                    .unwrap_or_default();
                let last = outcome
                    .tail
                    .lines()
                    .last()
                    .filter(|_| contract.holdout.is_empty())
                    .map(|line| format!(": {line}"))
                    .unwrap_or_default();
                return Ok(Some(format!(
                    "the setup `{}` failed ({cause}){last}",
                    text::command(argv)
                )));
            }
            layers.made.extend(layers::keep_scratch(
                &Layers::upper(&own.slot),
                &contract.root,
                &stage.survey.zones,
                |_| true,
            )?);
            layers.earlier.insert(0, own.slot);
        }
        Ok(None)
    }

    fn probe(&self, index: usize, shared: &Layers) -> Result<Outcome> {
        let (stage, contract) = (self.stage, self.stage.contract);
        let (probe, before, name) = (
            &contract.probes[index],
            self.before.map(|before| &before[index]),
            format!("probe{}", index + 1),
        );
        let mut layers = Layers {
            slot: stage.work.slot(),
            ..shared.clone()
        };
        layers.earlier.extend(
            before
                .and_then(|before| before.built.clone())
                .filter(|_| shared.blind.is_none()),
        );
        let run = |view: View, layers: &Layers| {
            self.run(
                probe,
                view,
                layers,
                &name,
                before.map(|before| &before.totals),
            )
        };

        let needs_writes = contract.probe_writable
            || before
                .is_some_and(|before| before.writable && before.status != ProbeStatus::Skipped);
        let mut outcome = run(
            if needs_writes {
                View::WritableProbe
            } else {
                View::Probe
            },
            &layers,
        )?;
        if outcome.was_refused && !outcome.writable {
            layers.slot = stage.work.slot();
            outcome = run(View::WritableProbe, &layers)?;
        }
        let (upper, zones) = (Layers::upper(&layers.slot), &stage.survey.zones);
        if outcome.writable
            && let Some(path) =
                layers::altered(&upper, layers.over.as_deref(), &contract.root, zones)?
        {
            let reason = format!(
                "it alters {path}, so it did not test what would merge; if that is only its output, add --scratch {}",
                path.word_from(&contract.cwd)
            );
            return Ok(Outcome {
                status: ProbeStatus::Skipped,
                reason: Some(reason),
                ..outcome
            });
        }
        match before {
            // Only the user's own code wrote this output, so only here may it lead to advice.
            None => {
                let builds = zones
                    .scratch
                    .values()
                    .any(|scratch| *scratch == Scratch::Build)
                    || stage.survey.tools.stores.iter().any(|store| store.is_build);
                if builds && outcome.reason.is_none() && contract.setup.is_empty() {
                    layers::keep_scratch(&upper, &contract.root, zones, |scratch| {
                        scratch == Scratch::Build
                    })?;
                    outcome.built = Some(layers.slot);
                }
                outcome.needs_read = outcome.needs_read.take().or_else(|| {
                    self.missing_folder(probe, &outcome)
                        .filter(|_| !contract.untrusted)
                });
                Ok(outcome
                    .needs_read
                    .clone()
                    .into_iter()
                    .fold(outcome, Outcome::out_of_sight))
            }
            Some(before) => {
                let is_still_missing = |folder: &AnyPath| {
                    self.missing_folder(probe, &outcome).as_ref() == Some(folder)
                };
                Ok(before
                    .needs_read
                    .clone()
                    .filter(is_still_missing)
                    .into_iter()
                    .fold(outcome, Outcome::out_of_sight))
            }
        }
    }

    /// Where a failed probe says that it missed a program, or its own script, that exists outside the sandbox.
    fn missing_folder(&self, probe: &Probe, outcome: &Outcome) -> Option<AnyPath> {
        const COMPLAINTS: [&str; 5] = [
            "No such file",
            "not found",
            "annot open",
            "an't open",
            "annot find",
        ];
        let stage = self.stage;
        let interpreters = stage
            .profiles
            .every(|profile| &profile.testing.interpreters);
        let script = probe.argv.get(1).filter(|_| {
            names::any_matches(
                interpreters,
                path::bytes(Path::new(
                    Path::new(&probe.argv[0]).file_name().unwrap_or_default(),
                )),
            )
        });
        let lines = outcome.tail.lines().filter(|line| {
            outcome.status == ProbeStatus::Fail
                && COMPLAINTS.iter().any(|complaint| line.contains(complaint))
        });
        let words = lines
            .flat_map(|line| line.split([' ', ':', '\'', '"', '`', ',']))
            .filter(|word| word.starts_with('/'));
        let mut needed = words.filter(|word| {
            matches!(outcome.exit, Some(126 | 127))
                || script.is_some_and(|script| script == word)
                || crate::survey::find_program(word, Path::new("/")).is_some()
        });
        needed
            .find_map(|word| {
                stage
                    .survey
                    .tools
                    .out_of_sight(Path::new(word), stage.system, &stage.contract.root)
            })
            .map(AnyPath::from)
    }

    fn run(
        &self,
        probe: &Probe,
        view: View,
        layers: &Layers,
        name: &str,
        before: Option<&Totals>,
    ) -> Result<Outcome> {
        let (stage, contract) = (self.stage, self.stage.contract);
        if let Some(Program::OutOfSight(folder)) = stage.survey.tools.programs.get(&probe.argv[0]) {
            return Ok(Outcome::default().out_of_sight(folder.into()));
        }
        let mut log = Log::new(
            stage.run.log(&format!("{}-{name}", self.name)),
            contract.max_log(),
        );
        let (mut lines, mut counter) = (
            Lines::default(),
            totals::Counter::new(
                stage.profiles.every(|profile| &profile.testing.totals),
                before,
            ),
        );
        let mut sink = |bytes: &[u8]| {
            log.add(bytes);
            lines.add(bytes, |line| counter.line(line));
        };
        let hosts = if view == View::Setup {
            contract.allow_hosts.clone()
        } else {
            Vec::new()
        };
        let rules = Rules {
            hosts,
            forward: contract.forward.clone(),
            model: None,
        };
        let plan = stage.layout.plan(view, layers, &probe.argv);
        stage.make_uppers(&plan, layers, |_| Ok(()))?;
        if !layers.earlier.is_empty() {
            stage.sandboxes.unmount_finished();
        }
        let stop = self.stop.child(Some(probe.timeout.0))?;
        let started = || _ = self.before.map(|_| stage.phases.probing.set(()));
        let (ended, _) = stage.execute(plan, rules, Input::Nothing, &stop, started, &mut sink)?;
        lines.finish(|line| counter.line(line));
        Ok(Outcome {
            tail: log.finish(|line| counter.is_noise(line)),
            totals: counter.finish(),
            writable: view != View::Probe,
            ..judge(probe, &ended)
        })
    }
}

fn judge(probe: &Probe, ended: &Ended) -> Outcome {
    let (status, reason) = match (&ended.stopped, &ended.exit) {
        (Some(reason @ (Reason::Interrupted | Reason::Outrun)), _) => {
            (ProbeStatus::Skipped, Some(format!("{STOPPED}: {reason}")))
        }
        (Some(reason), _) => (ProbeStatus::Fail, Some(reason.to_string())),
        (None, Exit::NotStarted(cause)) => (
            ProbeStatus::Skipped,
            Some(format!(
                "cannot start {}: {cause}",
                text::word(probe.argv[0].as_bytes())
            )),
        ),
        (None, Exit::Code(code)) if *code == i32::from(probe.exit) => (ProbeStatus::Pass, None),
        (None, Exit::Code(_) | Exit::Signal(_)) => (ProbeStatus::Fail, None),
    };
    // Where nothing watched, any failure may have been a refused write.
    let was_refused = status == ProbeStatus::Fail
        && reason.is_none()
        && (!ended.guards.observed || !ended.blocked.is_empty());
    Outcome {
        status,
        reason,
        exit: ended.exit.code(),
        duration_ms: ended.duration_ms,
        was_refused,
        ..Outcome::default()
    }
}
