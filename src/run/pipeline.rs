//! The whole of a run.
//!
//! ```text
//! contract ─┐                   ┌─ agent ─► seal ─► probes ─► checks ─► verdict ─► merge ─► receipt
//! profiles ─┼─► survey ─► plan ─┤                               ▲
//!           ┘                   └─ probes on the untouched project
//! ```

use super::candidate::Candidate;
use super::context::{RunContext, RunInputs};
use super::probes::Prober;
use super::race::Race;
use super::record::{Record, StoredLane};
use super::uncommitted::UncommittedFinder;
use super::unfinished;
use super::user_changes::UserActivity;
use crate::base::error::{Failure, FailureKind};
use crate::base::stop::{Reason, Stop};
use crate::merge::{Direction, Merge};
use crate::model::{FORMAT, Facts, Finding, RunState, Verdict};
use crate::receipt::Receipt;
use crate::store::{HistoryLine, Run, WorkFolder};
use crate::verdict::decide;
use anyhow::Result;

/// After an error, the work folder may hold an unfinished run.
pub fn run(inputs: RunInputs<'_>, work: &WorkFolder, stop: &Stop) -> Result<Receipt> {
    let contract = inputs.contract;
    let stop = stop.child(Some(contract.timeout().0))?;
    let run = Run::begin(work, &contract.root)?;
    let receipt = RunContext::with(inputs, work, &run, |context| {
        unfinished::keep(context)?;
        let (candidates, chosen) = produce_candidates(inputs, context, &stop)?;
        let chosen_facts = candidates[chosen - 1].facts.clone();

        // The run is stored before the project is touched.
        let lanes = candidates
            .into_iter()
            .map(|candidate| candidate.into_stored(context))
            .collect();
        let record = Record {
            format: FORMAT,
            contract: contract.clone(),
            lanes,
        };
        let status = record.first_status(chosen);
        run.publish(inputs.store, &record, &status)?;
        let lane = record.lane(chosen)?;
        let is_held = lane.receipt.verdict != Verdict::Verified || contract.hold;
        // A merge syncs the files of its own lane.
        if is_held || record.lanes.len() > 1 {
            run.sync(record.lanes.iter().map(|lane| &lane.changes))?;
        }
        if is_held {
            return Ok(lane.receipt.clone().in_state(status.state));
        }
        merge(inputs, &run, lane, chosen_facts, status, &stop)
    })?;
    // If this fails, the next command finds the run stored, and tries again.
    _ = work.release();
    Ok(receipt)
}

/// Runs the lanes. Returns each one's last candidate with all its facts, and the number of the one to stand by.
fn produce_candidates(
    inputs: RunInputs<'_>,
    context: &RunContext<'_>,
    stop: &Stop,
) -> Result<(Vec<Candidate>, usize)> {
    let uncommitted = UncommittedFinder::new(context, stop);
    let race = Race::new(context, &uncommitted, stop)?;
    let (mut candidates, chosen) = std::thread::scope(|threads| {
        threads.spawn(|| context.work.sync().is_ok());
        threads.spawn(|| uncommitted.at_root().is_some());
        threads.spawn(|| inputs.store.prune(Some(&inputs.contract.root)).is_ok());
        race.run()
    })?;

    let mut activity = UserActivity::look(context, uncommitted.at_root())?;
    let winner = &mut candidates[chosen - 1];
    if activity.changed_anything() && decide(&winner.facts).verdict() == Verdict::Verified {
        winner.facts.passes_without_run =
            passes_without_run(context, &race.prober, &winner.facts, stop)?;
        if winner.facts.passes_without_run && context.contract.require_fix {
            winner.facts.findings.push(Finding::NoFixShown);
        }
        activity.look_again(context)?;
    }
    for candidate in &mut candidates {
        let facts = &mut candidate.facts;
        facts.user_changes = activity.summary(context, candidate.probes_started);
        facts.conflicts = activity.conflicts(context, &candidate.changes, &facts.conflicts)?;
        facts.network = context.executor.traffic();
        facts.guards = context.guards();
        facts.interrupted = stop.reason() == Some(Reason::Interrupted);
    }
    Ok((candidates, chosen))
}

/// Whether the probes that the run seems to have fixed pass without it: the user may have fixed them meanwhile.
fn passes_without_run(
    context: &RunContext<'_>,
    prober: &Prober<'_>,
    facts: &Facts,
    stop: &Stop,
) -> Result<bool> {
    let is_fixed = |index: &usize| facts.probes[*index].went_fail_to_pass();
    let fixed: Vec<usize> = (0..context.contract.probes.len())
        .filter(is_fixed)
        .collect();
    if fixed.is_empty() {
        return Ok(false);
    }
    prober.pass_without_changes(&fixed, stop)
}

/// Merges a verified lane, and returns its receipt. The merge can still meet a conflict, or be interrupted.
fn merge(
    inputs: RunInputs<'_>,
    run: &Run,
    lane: &StoredLane,
    mut facts: Facts,
    status: HistoryLine,
    stop: &Stop,
) -> Result<Receipt> {
    let RunInputs {
        contract,
        profiles,
        store,
        progress,
    } = inputs;
    let merge = Merge {
        store,
        run,
        root: &contract.root,
        changes: &lane.changes,
        profiles,
        stop,
    };
    let commit_line = |owners| HistoryLine {
        state: RunState::Merged,
        owners,
        ..status.clone()
    };
    match merge.run(Direction::Apply, commit_line) {
        Ok(conflicts) if conflicts.is_empty() => {
            progress.detail("merged");
            return Ok(lane.receipt.clone().in_state(RunState::Merged));
        }
        Ok(conflicts) => facts.conflicts = conflicts,
        Err(error) if Failure::kind_of(&error) == FailureKind::Interrupted => {
            facts.interrupted = true
        }
        Err(error) => {
            return Err(error.context(format!(
                "run {} is verified and kept, but not merged",
                run.id()
            )));
        }
    }
    run.sync([&lane.changes])?;
    let receipt = Receipt::build(run.id(), contract, &facts);
    let receipt_file = run.add_receipt(&receipt)?;
    run.append(&HistoryLine {
        verdict: receipt.verdict,
        receipt: Some(receipt_file),
        ..status
    })?;
    Ok(receipt)
}
