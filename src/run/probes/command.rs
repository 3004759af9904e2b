//! Runs one probe or setup command in one sandbox, and judges how it ended.

use super::results::{self, ReportPlaces, ResultReader};
use crate::base::stop::{Reason, Stop};
use crate::base::text;
use crate::contract::Probe;
use crate::gateway::Rules;
use crate::model::{ProbeOutcome, ProbeReason, ProbeStatus, ProbeView};
use crate::plan::{Layers, View};
use crate::run::context::RunContext;
use crate::run::test_edits::CommandReader;
use crate::sandbox::{Ended, Exit, Input};
use crate::store::Log;
use crate::survey::Program;
use anyhow::Result;
use std::path::PathBuf;

pub struct CommandRun {
    pub outcome: ProbeOutcome,
    /// Whether a write in the project was refused, without which it failed or left no report.
    pub needs_to_write: bool,
}

pub fn run(
    context: &RunContext<'_>,
    probe: &Probe,
    view: View,
    layers: &Layers,
    log: PathBuf,
    stop: &Stop,
) -> Result<CommandRun> {
    let contract = context.contract;
    if let Some(Program::OutOfSight(folder)) = context.survey.tools.programs.get(&probe.argv[0]) {
        let outcome = ProbeOutcome::skipped(ProbeReason::OutOfSight(folder.into()));
        return Ok(CommandRun {
            outcome,
            needs_to_write: false,
        });
    }

    // What `grep` prints of a log says nothing about this project's tests.
    let only_reads = CommandReader::new(contract, context.profiles)
        .reader_settings(&probe.argv)
        .is_some();
    let runs_tests = view != View::Setup && !only_reads;
    let mut plan = context.layout.plan(view, layers, &probe.argv);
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
    let hosts = if view == View::Setup {
        contract.allow_hosts.clone()
    } else {
        Vec::new()
    };
    let network = Rules {
        hosts,
        forward: contract.forward.clone(),
        model: None,
    };

    let mut log = Log::new(log, contract.max_log());
    let mut reader = ResultReader::new(context.profiles);
    let mut sink = |bytes: &[u8]| {
        log.add(bytes);
        if runs_tests {
            reader.read(bytes);
        }
    };
    let stop = stop.child(Some(probe.timeout.0))?;
    let (ended, _) = context
        .executor
        .run(plan, network, Input::Nothing, &stop, &mut sink)?;

    let (status, reason) = judge(probe, &ended);
    let mut outcome = ProbeOutcome {
        status,
        reason,
        exit: ended.exit.code(),
        duration_ms: ended.duration_ms,
        tail: log.finish(|line| reader.only_reports_a_pass(line)),
        view: if view == View::Probe {
            ProbeView::ReadOnly
        } else {
            ProbeView::Writable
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
    let needs_to_write = needs_to_write(&outcome, &ended);
    // A probe that expects another exit code than 0 may well be meant to show a failure.
    if outcome.passed() && probe.exit == 0 && outcome.reports_failure() {
        outcome.status = ProbeStatus::Fail;
        outcome.reason = Some(ProbeReason::ReportsFailure);
    }
    Ok(CommandRun {
        outcome,
        needs_to_write,
    })
}

fn needs_to_write(outcome: &ProbeOutcome, ended: &Ended) -> bool {
    // Where nothing observed its writes, any failure may have come from a refused one.
    let may_have_been_refused = !ended.guards.observed || !ended.blocked.is_empty();
    let has_failed = outcome.status == ProbeStatus::Fail || outcome.reports_failure();
    let lost_its_report = outcome.tests.is_empty()
        && ended
            .blocked
            .iter()
            .any(|path| results::is_report_name(path.name()));
    outcome.reason.is_none() && (lost_its_report || (has_failed && may_have_been_refused))
}

fn judge(probe: &Probe, ended: &Ended) -> (ProbeStatus, Option<ProbeReason>) {
    match (ended.stopped.clone(), &ended.exit) {
        (Some(reason @ (Reason::Interrupted | Reason::Outrun)), _) => {
            (ProbeStatus::Skipped, Some(ProbeReason::RunStopped(reason)))
        }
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
