//! Runs one probe or setup command in one sandbox, and judges how it ended.

use super::lingering::Lingering;
use super::results::{self, ReportPlaces, ResultReader};
use crate::base::path::AnyPath;
use crate::base::stop::{Reason, Stop};
use crate::base::text;
use crate::contract::Probe;
use crate::gateway::Rules;
use crate::model::{HostRefusal, ProbeOutcome, ProbeReason, ProbeStatus, ProbeView, Trace};
use crate::plan::{Layers, Plan, View};
use crate::run::context::RunContext;
use crate::run::test_edits::CommandReader;
use crate::sandbox::{Ended, Exit, Input};
use crate::store::Log;
use crate::survey::Program;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// What a probe turned out to need, beyond a read-only project.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Needs {
    /// A throwaway layer over the whole project.
    pub writes: bool,
    /// See `Plan::movable`.
    pub movable: BTreeSet<AnyPath>,
    /// To do without the variables that ask for a report of its tests.
    pub is_plain: bool,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Setup,
    /// A probe whose result counts.
    Counted {
        needs: &'a Needs,
        /// For a probe that is meant to fail, its outcome on another tree. See `Lingering`.
        usual: Option<&'a ProbeOutcome>,
    },
    /// A probe that runs again only to be observed.
    Traced {
        needs: &'a Needs,
        names_hosts: bool,
    },
}

#[derive(Default)]
pub struct CommandRun {
    pub outcome: ProbeOutcome,
    pub trace: Option<Trace>,
    pub refused_hosts: BTreeMap<String, HostRefusal>,
}

pub fn run(
    context: &RunContext<'_>,
    probe: &Probe,
    role: Role<'_>,
    layers: &Layers,
    log: PathBuf,
    stop: &Stop,
) -> Result<CommandRun> {
    let contract = context.contract;
    if let Some(Program::OutOfSight(folder)) = context.survey.tools.programs.get(&probe.argv[0]) {
        return Ok(CommandRun {
            outcome: ProbeOutcome::skipped(ProbeReason::OutOfSight(folder.into())),
            ..CommandRun::default()
        });
    }

    // What `grep` prints of a log says nothing about this project's tests.
    let only_reads = CommandReader::new(contract, context.profiles)
        .reader_settings(&probe.argv)
        .is_some();
    let runs_tests = !matches!(role, Role::Setup) && !only_reads;
    let mut plan = plan_for(context, role, layers, &probe.argv);
    context.layers.make_uppers(&plan, layers, |_| Ok(()))?;
    let output = runs_tests
        .then(|| context.layers.new_output_folder())
        .transpose()?;
    if let Some(output) = &output {
        plan.add_output(output);
    }
    if !layers.earlier.is_empty() {
        context.executor.sandboxes.unmount_finished();
    }
    let mut network = Rules {
        forward: contract.forward.clone(),
        ..Rules::default()
    };
    match role {
        Role::Setup => {
            network.hosts = [contract.allow_hosts.clone(), context.executor.later.hosts()].concat();
            network.private_hosts = contract.allow_private_hosts.clone();
            network.names_refusals = true;
        }
        Role::Traced { names_hosts, .. } => network.names_refusals = names_hosts,
        Role::Counted { .. } => {}
    }

    let mut log = Log::new(log, contract.max_log());
    let mut reader = ResultReader::new(context.profiles);
    let lingering = match role {
        Role::Counted { usual, .. } => usual.map(Lingering::new),
        _ => None,
    };
    let mut sink = |bytes: &[u8]| {
        log.add(bytes);
        if runs_tests {
            reader.read(bytes);
        }
        if let Some(lingering) = lingering.as_ref().filter(|_| reader.has_counted_failure()) {
            lingering.note_output_after_failure();
        }
    };
    let stop = stop.child(Some(probe.timeout.0))?;
    let (ended, traffic) = std::thread::scope(|threads| {
        if let Some(lingering) = &lingering {
            threads.spawn(|| lingering.watch(&stop));
        }
        let ran = context
            .executor
            .run(plan, network, Input::Nothing, &stop, &mut sink);
        stop.fire(Reason::Outrun);
        ran
    })?;

    let (status, reason) = judge(probe, &ended);
    let mut outcome = ProbeOutcome {
        status,
        reason,
        exit: ended.exit.code(),
        duration_ms: ended.duration_ms,
        tail: log.finish(|line| reader.only_reports_a_pass(line)),
        view: match role {
            Role::Counted { needs, .. } if !needs.writes => ProbeView::ReadOnly,
            _ => ProbeView::Writable,
        },
        ..ProbeOutcome::default()
    };
    if let Some(asked) = &output {
        let found = results::written_in(&Layers::upper(&layers.slot));
        let places = ReportPlaces {
            root: &contract.root,
            asked,
            found,
        };
        (outcome.totals, outcome.tests) = reader.finish(places, &mut context.executor.redactors());
    }
    // A probe that expects another exit code than 0 may well be meant to show a failure.
    if outcome.passed() && probe.exit == 0 && outcome.reports_failure() {
        outcome.status = ProbeStatus::Fail;
        outcome.reason = Some(ProbeReason::ReportsFailure);
    }
    Ok(CommandRun {
        outcome,
        trace: ended.trace,
        refused_hosts: traffic.refusal_reasons,
    })
}

fn plan_for(context: &RunContext<'_>, role: Role<'_>, layers: &Layers, argv: &[String]) -> Plan {
    let layout = &context.layout;
    let (mut plan, needs) = match role {
        Role::Setup => return layout.plan(View::Setup, layers, argv),
        Role::Counted { needs, .. } if needs.writes => {
            (layout.plan(View::WritableProbe, layers, argv), needs)
        }
        Role::Counted { needs, .. } => (layout.plan(View::Probe, layers, argv), needs),
        Role::Traced { needs, .. } => (layout.traced_plan(layers, argv), needs),
    };
    plan.movable = needs.movable.iter().cloned().collect();
    if needs.is_plain {
        plan.command.env = layout.plain_probe_environment(&plan.command.cwd);
    }
    plan
}

fn judge(probe: &Probe, ended: &Ended) -> (ProbeStatus, Option<ProbeReason>) {
    match (ended.stopped.clone(), &ended.exit) {
        (Some(reason @ (Reason::Interrupted | Reason::Outrun)), _) => {
            (ProbeStatus::Skipped, Some(ProbeReason::RunStopped(reason)))
        }
        // This is not "cut short", which would count the tests that it has not named as failing.
        (Some(reason), _) if reason == Lingering::reason() => (ProbeStatus::Fail, None),
        (Some(reason), _) => (ProbeStatus::Fail, Some(ProbeReason::Stopped(reason))),
        (None, Exit::NotStarted(cause)) => {
            let program = text::word(probe.argv[0].as_bytes());
            (
                ProbeStatus::Skipped,
                Some(ProbeReason::CannotStart {
                    program,
                    cause: cause.clone(),
                }),
            )
        }
        (None, Exit::Code(code)) if *code == i32::from(probe.exit) => (ProbeStatus::Pass, None),
        (None, Exit::Code(_) | Exit::Signal(_)) => (ProbeStatus::Fail, None),
    }
}
