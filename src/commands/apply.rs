//! `escrow apply`: probes a stored run's changes on today's project, and merges them if they pass.
//!
//! A person has reviewed the changes, so the agent's exit no longer counts, nor does a doubt that a receipt on this
//! machine has shown them. Any other doubt holds the run again.

use super::amendment::Amendment;
use super::stored;
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::progress::Progress;
use crate::base::stop::{Reason, Stop};
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::merge::{self, Direction, Merge};
use crate::model::{
    Applied, Change, ChangeSet, Discard, DiscardReason, Facts, Finding, Owners, ProbeReason,
    RunState, UncommittedWork, Verdict,
};
use crate::profile::Profiles;
use crate::receipt::{Receipt, change_rows};
use crate::run::candidate::Candidate;
use crate::run::context::{RunContext, RunInputs};
use crate::run::probes::{self, Prober};
use crate::run::record::{Record, StoredLane};
use crate::run::user_changes::UserActivity;
use crate::seal;
use crate::store::{HistoryLine, Run, Store, WorkFolder};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default)]
pub struct Apply {
    /// The project, if it is no longer where the run was made.
    pub root: Option<PathBuf>,
    pub lane: Option<usize>,
    /// Only the changes at or below these.
    pub only: Vec<RelPath>,
    pub amendment: Amendment,
    pub force: bool,
}

/// The part of a lane's changes that is to be merged now.
struct Selection {
    changes: ChangeSet,
    /// Whether nothing is left to merge after these.
    is_all: bool,
}

/// The run must be locked.
pub fn apply(
    store: &Store,
    run: &Run,
    options: &Apply,
    progress: &dyn Progress,
) -> Result<Receipt> {
    let (mut record, mut status) = Record::load(run)?;
    let old_root = status.root.clone();
    status.root = stored::project_of(run, options.root.as_deref())?
        .root
        .into();
    record.contract.root = status.root.clone();
    let number = options.lane.unwrap_or(status.lane);
    let lane = record.lane(number)?;
    let id = run.id();
    if status.state == RunState::Merged
        || (status.state == RunState::PartlyMerged && number != status.lane)
    {
        let refusal = Failure::refused(format!("run {id} is already {}", status.state));
        bail!(refusal.hint(format!("escrow undo {id} takes it back")));
    }
    let selection = select(id, &record.contract, lane, &status, &options.only)?;
    run.verify_files(&selection.changes)?;

    let amendment = &options.amendment;
    let contract = amendment.applied_to(&record.contract)?;
    let applied = Applied {
        first_verdict: lane.receipt.verdict,
        first_review: lane.receipt.review.clone(),
        forced: options.force,
        flags: amendment.flags(&contract.cwd),
        replaced_probes: amendment.replaced_in(&record.contract),
    };
    contract.check_state(store.path())?;
    let latest = record.receipt(run, &status, number)?;
    let profiles = Profiles::load()?;
    let inputs = RunInputs {
        contract: &contract,
        profiles: &profiles,
        store,
        progress,
    };
    let work = WorkFolder::new(store)?;
    let facts = RunContext::with(inputs, &work, run, |context| {
        check(context, lane, &latest, &selection.changes, applied)
    })?;
    let receipt = Receipt::build(id, &contract, &facts);

    let is_waived =
        receipt.verdict == Verdict::Unverified && (options.force || contract.probes.is_empty());
    if receipt.verdict != Verdict::Verified && !is_waived {
        // A probe that fails on the whole run now outweighs one that passed earlier.
        let has_failed = receipt.verdict == Verdict::Failed
            && options.only.is_empty()
            && status.state != RunState::PartlyMerged;
        // The next `apply` has to know which doubts this one has shown.
        if has_failed || receipt.verdict == Verdict::NeedsReview {
            let state = if status.state.is_merged() {
                status.state
            } else {
                RunState::Held
            };
            run.append(&HistoryLine {
                verdict: receipt.verdict,
                state,
                lane: number,
                receipt: Some(run.add_receipt(&receipt)?),
                root: old_root,
                ..status
            })?;
        }
        return Ok(receipt);
    }

    let state = if selection.is_all {
        RunState::Merged
    } else {
        RunState::PartlyMerged
    };
    let merged_paths = merged_paths_after(&status, &selection.changes);
    let receipt_file = run.add_receipt(&receipt)?;
    let commit_line = |mut owners: Owners| {
        if status.state == RunState::PartlyMerged {
            owners.extend(status.owners.clone());
        }
        let applied = (merged_paths.len() < lane.changes.len()).then_some(merged_paths);
        let verdict = receipt.verdict;
        HistoryLine {
            verdict,
            state,
            lane: number,
            applied,
            receipt: Some(receipt_file),
            owners,
            ..status.clone()
        }
    };
    let merge = Merge {
        store,
        run,
        root: &contract.root,
        changes: &selection.changes,
        profiles: &profiles,
        stop: &Stop::new()?,
    };
    let conflicts = merge.run(Direction::Apply, commit_line)?;
    if conflicts.is_empty() {
        stored::follow_project(store, run, &contract.root);
        Ok(receipt.in_state(state))
    } else {
        Ok(Receipt::build(id, &contract, &Facts { conflicts, ..facts }))
    }
}

/// The paths of the lane's changes that are in the project already, sorted.
fn merged_paths(status: &HistoryLine) -> &[RelPath] {
    match (&status.applied, status.state) {
        (Some(paths), RunState::PartlyMerged) => paths,
        _ => &[],
    }
}

fn merged_paths_after(status: &HistoryLine, merging: &ChangeSet) -> Vec<RelPath> {
    let mut paths: BTreeSet<RelPath> = merged_paths(status).iter().cloned().collect();
    paths.extend(merging.iter().map(|change| change.path.clone()));
    paths.into_iter().collect()
}

fn select(
    id: &str,
    contract: &Contract,
    lane: &StoredLane,
    status: &HistoryLine,
    only: &[RelPath],
) -> Result<Selection> {
    let project =
        Tree::open(&contract.root).with_context(|| format!("cannot open {}", contract.root))?;
    // A folder that the run adds may have been added by someone else since, and then there is nothing to do.
    let is_folder_there = |change: &Change| {
        let adds_folder = change.before.is_none() && change.is_folder();
        adds_folder
            && project
                .clone()
                .kind(&change.path)
                .is_some_and(|kind| kind.is_dir())
    };
    let is_merged = |change: &Change| merged_paths(status).binary_search(&change.path).is_ok();
    let pending = lane
        .changes
        .part(|change| !is_merged(change) && !is_folder_there(change))?;
    for path in only {
        if !pending.iter().any(|change| change.path.starts_with(path)) {
            let mistake = Failure::usage(format!("run {id} has no change to merge at {path}"));
            bail!(mistake.hint(format!("escrow diff --stat {id} lists them")));
        }
    }
    let changes = pending.only(|change| only.is_empty() || change.path.is_in_any(only));
    if changes.is_empty() {
        bail!(Failure::refused(format!(
            "run {id} has no change that may merge"
        )));
    }
    Ok(Selection {
        is_all: changes.len() == pending.len(),
        changes,
    })
}

/// Gathers the facts of `changes` on today's project.
fn check(
    context: &RunContext<'_>,
    lane: &StoredLane,
    latest: &Receipt,
    changes: &ChangeSet,
    applied: Applied,
) -> Result<Facts> {
    let contract = context.contract;
    let force = applied.forced;
    let mut facts = carry_over(context, lane, applied);
    facts.changes = change_rows(changes, &lane.conflicts, &context.blobs)?;
    let mut project = Tree::open(&contract.root)?;
    facts.violations = seal::vet(
        changes.clone(),
        &contract.root,
        &context.survey.zones,
        &mut project,
    )
    .1;
    facts.conflicts = merge::conflicts(changes, &project, &merge::caches(context.profiles))?;
    facts.conflicts.extend(
        lane.conflicts
            .iter()
            .filter(|path| changes.get(path).is_some())
            .cloned(),
    );

    let stop = Stop::new()?.child(Some(contract.timeout().0))?;
    let prober = Prober::new(context, "apply-before", stop.clone())?;
    let mut candidate = Candidate::from_stored(changes.clone(), facts);
    if !candidate.facts.violations.is_empty() || !candidate.facts.conflicts.is_empty() {
        candidate.facts.probes = probes::skip_all(context, &ProbeReason::ChangesCannotMerge);
    } else if force {
        candidate.facts.probes = probes::skip_all(context, &ProbeReason::Forced);
    } else if !contract.probes.is_empty() {
        context.progress.phase(1, "running the probes");
        prober.before()?;
        candidate.probe(context, &prober, "apply")?;
    }
    candidate.check(context, &UncommittedWork::default())?;
    let probes_started = candidate.probes_started;
    let mut facts = candidate.facts;
    accept_what_was_shown(&mut facts, &lane.receipt, latest);

    let activity = UserActivity::look(context, None)?;
    facts.user_changes = activity.summary(context, probes_started);
    facts.conflicts = activity.conflicts(context, changes, &facts.conflicts)?;
    facts.network.add(&context.executor.traffic());
    facts.guards = context.guards();
    facts.interrupted = stop.reason() == Some(Reason::Interrupted);
    Ok(facts)
}

/// Moves the findings that the user has been shown to `accepted`. What a bundle's sender was shown does not count.
fn accept_what_was_shown(facts: &mut Facts, first: &Receipt, latest: &Receipt) {
    let is_from_here = |receipt: &&Receipt| receipt.origin.is_none() || receipt.applied.is_some();
    let mut shown = BTreeSet::new();
    for receipt in [first, latest].into_iter().filter(is_from_here) {
        shown.extend(receipt.doubts.iter().chain(&receipt.review).cloned());
    }
    // Some of the sender's doubts cannot be found again here, such as a stash that their agent left.
    for words in first.review.iter().filter(|_| first.origin.is_some()) {
        if !facts
            .findings
            .iter()
            .any(|finding| finding.to_string() == *words)
        {
            facts.findings.push(Finding::Recorded(words.clone()));
        }
    }
    let was_shown = |finding: &Finding| {
        shown.contains(&finding.to_string()) || finding.keys().iter().all(|key| shown.contains(key))
    };
    (facts.accepted, facts.findings) = std::mem::take(&mut facts.findings)
        .into_iter()
        .partition(was_shown);
}

/// What the new receipt keeps of the lane's first.
fn carry_over(context: &RunContext<'_>, lane: &StoredLane, applied: Applied) -> Facts {
    let first = lane.receipt.clone().into_facts();
    let mut discarded = first.discarded;
    for violation in first.violations {
        discarded.push(Discard::new(
            violation.path,
            DiscardReason::Violation(violation.reason),
        ));
    }
    Facts {
        applied: Some(applied),
        agent: first.agent,
        attempts: first.attempts,
        earlier_losses: first.earlier_losses,
        leaks: first.leaks,
        exposed: first.exposed,
        blocked: first.blocked,
        discarded,
        test_changes: first.test_changes,
        origin: first.origin,
        network: first.network,
        ..context.new_facts(first.lane)
    }
}
