//! The whole of a run.
//!
//! ```text
//! contract ─┐                   ┌─ agent ─► seal ─► probes ─► checks ─► verdict ─► merge ─► receipt
//! profiles ─┼─► survey ─► plan ─┤                               ▲
//!           ┘                   └─ probes on the untouched project
//! ```

use super::context::{RunContext, RunInputs};
use super::lane::Candidate;
use super::probes::Prober;
use super::race::Race;
use super::record::{Record, StoredLane};
use super::user_changes::{self, UserActivity};
use crate::base::parallel;
use crate::base::stop::{Reason, Stop};
use crate::merge::{Direction, Merge};
use crate::model::{ChangeSet, FORMAT, Facts, RunState, Verdict};
use crate::receipt::Receipt;
use crate::store::{HistoryLine, Run, WorkFolder};
use crate::verdict::decide;
use anyhow::{Context, Result};

pub fn run(inputs: RunInputs<'_>, work: &WorkFolder, stop: &Stop) -> Result<Receipt> {
    let contract = inputs.contract;
    let stop = stop.child(Some(contract.timeout().0))?;
    let run = Run::begin(work, &contract.root)?;
    RunContext::with(inputs, work, &run, |context| {
        let (candidates, chosen) = produce_candidates(inputs, context, &stop)?;
        let chosen_facts = candidates[chosen - 1].facts.clone();

        // The run is stored before the project is touched.
        let lanes = candidates
            .into_iter()
            .map(|candidate| stored_lane(context, candidate))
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
        merge(inputs, &run, lane, chosen_facts, status)
    })
}

/// Runs the lanes. Returns each one's last candidate with all its facts, and the number of the one to stand by.
fn produce_candidates(
    inputs: RunInputs<'_>,
    context: &RunContext<'_>,
    stop: &Stop,
) -> Result<(Vec<Candidate>, usize)> {
    let race = Race::new(context, stop)?;
    let (raced, uncommitted) = std::thread::scope(|threads| {
        let uncommitted = threads.spawn(|| user_changes::list_uncommitted(context, stop));
        threads.spawn(|| inputs.store.prune(Some(&inputs.contract.root)).is_ok());
        (race.run(), parallel::join(uncommitted))
    });
    let (mut candidates, chosen) = raced?;

    let mut activity = UserActivity::look(context, uncommitted)?;
    let winner = &mut candidates[chosen - 1];
    if activity.changed_anything() && decide(&winner.facts).verdict() == Verdict::Verified {
        winner.facts.passes_without_run =
            passes_without_run(context, &race.prober, &winner.facts, stop)?;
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
    let outcomes = prober.run_some("without-the-run", &ChangeSet::default(), &fixed, stop)?;
    Ok(outcomes.iter().all(|outcome| outcome.passed()))
}

fn stored_lane(context: &RunContext<'_>, candidate: Candidate) -> StoredLane {
    StoredLane {
        receipt: Receipt::build(context.run.id(), context.contract, &candidate.facts),
        changes: candidate.changes,
        conflicts: candidate.lost_bases,
    }
}

/// Merges a verified lane, and returns its receipt. The merge can still meet a conflict.
fn merge(
    inputs: RunInputs<'_>,
    run: &Run,
    lane: &StoredLane,
    facts: Facts,
    status: HistoryLine,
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
    };
    let commit_line = |owners| HistoryLine {
        state: RunState::Merged,
        owners,
        ..status.clone()
    };
    let conflicts = merge
        .run(Direction::Apply, commit_line)
        .with_context(|| format!("run {} is verified and kept, but not merged", run.id()))?;
    if conflicts.is_empty() {
        progress.detail("merged");
        return Ok(lane.receipt.clone().in_state(RunState::Merged));
    }
    let receipt = Receipt::build(run.id(), contract, &Facts { conflicts, ..facts });
    let receipt_file = run.add_receipt(&receipt)?;
    run.append(&HistoryLine {
        verdict: receipt.verdict,
        receipt: Some(receipt_file),
        ..status
    })?;
    Ok(receipt)
}
