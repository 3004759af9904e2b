//! Runs one probe or setup command in one sandbox, and judges how it ended.

use super::counter::TestCounter;
use crate::base::lines::Lines;
use crate::base::stop::{Reason, Stop};
use crate::base::text;
use crate::contract::Probe;
use crate::gateway::Rules;
use crate::model::{ProbeOutcome, ProbeReason, ProbeStatus, ProbeView};
use crate::plan::{Layers, View};
use crate::run::context::RunContext;
use crate::sandbox::{Ended, Exit, Input};
use crate::store::Log;
use crate::survey::Program;
use anyhow::Result;

pub struct CommandRun {
    pub outcome: ProbeOutcome,
    /// Whether it failed after it was refused a write in the project.
    pub failed_after_refusal: bool,
}

/// `before` is the same probe's outcome on the untouched project.
pub fn run(
    context: &RunContext<'_>,
    probe: &Probe,
    view: View,
    layers: &Layers,
    log_name: &str,
    before: Option<&ProbeOutcome>,
    stop: &Stop,
) -> Result<CommandRun> {
    let contract = context.contract;
    if let Some(Program::OutOfSight(folder)) = context.survey.tools.programs.get(&probe.argv[0]) {
        let outcome = ProbeOutcome::skipped(ProbeReason::OutOfSight(folder.into()));
        return Ok(CommandRun {
            outcome,
            failed_after_refusal: false,
        });
    }
    let plan = context.layout.plan(view, layers, &probe.argv);
    context.layers.make_uppers(&plan, layers, |_| Ok(()))?;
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

    let mut log = Log::new(context.run.log(log_name), contract.max_log());
    let mut lines = Lines::default();
    let rules = context.profiles.every(|profile| &profile.testing.totals);
    let mut counter = TestCounter::new(rules, before.map(|before| &before.totals));
    let mut sink = |bytes: &[u8]| {
        log.add(bytes);
        lines.add(bytes, |line| counter.read_line(line));
    };
    let stop = stop.child(Some(probe.timeout.0))?;
    let (ended, _) = context
        .executor
        .run(plan, network, Input::Nothing, &stop, &mut sink)?;
    lines.finish(|line| counter.read_line(line));

    let (status, reason) = judge(probe, &ended);
    // Where nothing observed its writes, any failure may have come from a refused one.
    let may_have_been_refused = !ended.guards.observed || !ended.blocked.is_empty();
    let failed_after_refusal =
        status == ProbeStatus::Fail && reason.is_none() && may_have_been_refused;
    let outcome = ProbeOutcome {
        status,
        reason,
        exit: ended.exit.code(),
        duration_ms: ended.duration_ms,
        tail: log.finish(|line| counter.only_reports_a_pass(line)),
        view: if view == View::Probe {
            ProbeView::ReadOnly
        } else {
            ProbeView::Writable
        },
        totals: counter.finish(),
    };
    Ok(CommandRun {
        outcome,
        failed_after_refusal,
    })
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
