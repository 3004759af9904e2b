//! The whole of a run.
//!
//! ```text
//! contract ─┐                   ┌─ agent ─► seal ─► probes ─► checks ─► verdict ─► merge ─► receipt
//! profiles ─┼─► survey ─► plan ─┤                               ▲
//!           ┘                   └─ probes on the untouched project
//! ```

use super::candidate::Candidate;
use super::context::{RunContext, RunInputs};
use super::earlier::EarlierTurn;
use super::landing::{Applicant, Branch, Landing};
use super::probes::Prober;
use super::race::Race;
use super::record::{Record, StoredLane};
use super::uncommitted::UncommittedFinder;
use super::unfinished;
use super::user_changes::{self, UserActivity};
use crate::base::error::{Failure, FailureKind};
use crate::base::stop::{Reason, Stop};
use crate::merge::{Direction, Merge, Turnstile};
use crate::model::{ChangeSet, FORMAT, Facts, Finding, RunState, Verdict};
use crate::receipt::Receipt;
use crate::store::{HistoryLine, Run, WorkFolder};
use crate::verdict::decide;
use anyhow::{Context, Result};
use std::collections::BTreeSet;

/// After an error, the work folder may hold an unfinished run.
pub fn run(
    inputs: RunInputs<'_>,
    earlier: Option<&EarlierTurn>,
    work: &WorkFolder,
    stop: &Stop,
) -> Result<Receipt> {
    let contract = inputs.contract;
    let stop = stop.child(Some(contract.timeout().0))?;
    let run = Run::begin(work, &contract.root)?;
    let landings = Turnstile::open(inputs.store, &contract.root)?.count()?;
    let receipt = RunContext::with(inputs, work, &run, |context| {
        unfinished::keep(context)?;
        let (candidates, chosen) = produce_candidates(inputs, context, earlier, &stop)?;
        let chosen_facts = candidates[chosen - 1].facts.clone();

        // The run is stored before the project is touched.
        let lanes = candidates
            .into_iter()
            .map(|candidate| candidate.into_stored(context))
            .collect();
        let record = Record {
            format: FORMAT,
            contract: context.widened_contract(),
            lanes,
        };
        let stored_files = record
            .lanes
            .iter()
            .flat_map(StoredLane::change_sets)
            .flat_map(ChangeSet::files);
        context
            .blobs
            .remove_leftovers(stored_files.map(|(blob, _)| blob));
        let status = record.first_status(chosen);
        run.publish(inputs.store, &record, &status)?;
        let lane = record.lane(chosen)?;
        let verdict = lane.receipt.verdict;
        // A probe may fail for the user's uncommitted work, which a branch does not have.
        let user = &chosen_facts.user_changes;
        let may_pass_on_branch = contract.branch.is_some()
            && verdict == Verdict::Failed
            && !user.pre_existing.is_empty();
        let is_held = contract.hold || !(verdict == Verdict::Verified || may_pass_on_branch);
        // A merge syncs the files of its own lane.
        if is_held || record.lanes.len() > 1 || contract.branch.is_some() {
            run.sync(record.lanes.iter().flat_map(StoredLane::change_sets))?;
        }
        if is_held {
            return Ok(lane.receipt.clone().in_state(status.state));
        }
        let applicant = Applicant {
            run: &run,
            changes: lane.changes.clone(),
            contract: record.contract.clone(),
            record,
            status,
            is_all: true,
            was_just_probed: contract.branch.is_some() && user.concurrent.is_empty(),
            was_overtaken: contract.branch.is_none(),
            facts: chosen_facts,
            shown: BTreeSet::new(),
        };
        land(inputs, applicant, landings, &stop)
    })?;
    // If this fails, the next command finds the run stored, and tries again.
    _ = work.release();
    Ok(receipt)
}

/// Runs the lanes. Returns each one's last candidate with all its facts, and the number of the one to stand by.
fn produce_candidates(
    inputs: RunInputs<'_>,
    context: &RunContext<'_>,
    earlier: Option<&EarlierTurn>,
    stop: &Stop,
) -> Result<(Vec<Candidate>, usize)> {
    let uncommitted = UncommittedFinder::new(context, stop);
    let race = Race::new(context, &uncommitted, earlier, stop)?;
    let (mut candidates, chosen) = std::thread::scope(|threads| {
        threads.spawn(|| context.work.sync().is_ok());
        threads.spawn(|| {
            race.wait_for_an_agent();
            uncommitted.at_root().is_some()
        });
        threads.spawn(|| inputs.store.prune(Some(&inputs.contract.root)).is_ok());
        let finished = race.run();
        race.agent_starts.fire(Reason::Outrun);
        finished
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
        facts.conflicts.extend(user_changes::in_replaced_scopes(
            context,
            &candidate.changes,
        )?);
        if activity.changed_anything() {
            facts.conflicts.extend(
                context
                    .rebase(
                        &candidate.changes,
                        &candidate.lost_bases,
                        &ChangeSet::default(),
                    )?
                    .conflicts,
            );
        }
        facts.conflicts.sort();
        facts.conflicts.dedup();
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

/// Lands a verified lane, and returns its receipt. `landings` is the project's count from the run's start.
fn land(
    inputs: RunInputs<'_>,
    applicant: Applicant<'_>,
    landings: u64,
    stop: &Stop,
) -> Result<Receipt> {
    let applicants = [applicant];
    let [applicant] = &applicants;
    let try_to_land = || {
        let RunInputs {
            contract,
            profiles,
            store,
            progress,
        } = inputs;
        let branch = contract
            .branch
            .as_ref()
            .map(|name| Branch::plan(&contract.root, name))
            .transpose()?;
        if branch.is_none()
            && let Some(receipt) = merge_as_probed(inputs, applicant, landings, stop)?
        {
            return Ok(receipt);
        }
        applicant.run.sync([&applicant.changes])?;
        let mut landing = Landing {
            store,
            profiles,
            progress,
            branch,
            only_checks: false,
            stop,
        };
        anyhow::Ok(landing.land(&applicants)?.remove(0))
    };
    match try_to_land() {
        Err(error) if Failure::kind_of(&error) == FailureKind::Interrupted => {
            applicant.run.sync([&applicant.changes])?;
            applicant.refuse(&Facts {
                interrupted: true,
                ..applicant.facts.clone()
            })
        }
        landed => landed.with_context(|| {
            format!(
                "run {} is verified and kept, but not merged",
                applicant.run.id()
            )
        }),
    }
}

/// `None` if another run has landed meanwhile, or if someone has changed one of this run's files since the probes.
fn merge_as_probed(
    inputs: RunInputs<'_>,
    applicant: &Applicant<'_>,
    landings: u64,
    stop: &Stop,
) -> Result<Option<Receipt>> {
    let root = &inputs.contract.root;
    let turnstile = Turnstile::open(inputs.store, root)?;
    turnstile.close(stop)?;
    if turnstile.count()? != landings {
        return Ok(None);
    }
    turnstile.add_one()?;
    let merge = Merge {
        store: inputs.store,
        run: applicant.run,
        root,
        changes: &applicant.changes,
        profiles: inputs.profiles,
        stop,
    };
    let commit_line = |owners| HistoryLine {
        state: RunState::Merged,
        owners,
        ..applicant.status.clone()
    };
    if !merge.run(Direction::Apply, commit_line)?.is_empty() {
        return Ok(None);
    }
    inputs.progress.detail("merged");
    Ok(Some(
        applicant.lane().receipt.clone().in_state(RunState::Merged),
    ))
}
