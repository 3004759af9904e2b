//! `escrow apply`: probes stored runs' changes on today's project, and merges them if they pass.
//!
//! A person has reviewed the changes, so the agent's exit no longer counts, nor does a doubt that a receipt on this
//! machine has shown them. Any other doubt holds the run again.

use super::amendment::Amendment;
use super::stored;
use crate::base::error::Failure;
use crate::base::path::{RelPath, shown};
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::contract::{Contract, Place};
use crate::merge;
use crate::model::{Applied, Change, ChangeSet, Discard, DiscardReason, Facts, RunState, Verdict};
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::run::landing::{Applicant, Branch, Landing};
use crate::run::record::{Record, StoredLane};
use crate::store::{HistoryLine, Run, Store};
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
    pub branch: Option<String>,
    /// Whether to stop at the verdict.
    pub only_checks: bool,
}

/// The part of a lane's changes that is to be merged now.
struct Selection {
    changes: ChangeSet,
    /// Whether nothing is left to merge after these.
    is_all: bool,
}

/// The project's runs with these ids, or with none its held and verified ones, the oldest first. All are locked.
pub fn lock_queue(store: &Store, place: &Place, ids: &[String]) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for id in ids {
        let run = store.find(Some(id), || Ok(place.root.clone()))?;
        let root = run.status()?.root;
        if *root != place.root {
            bail!(Failure::usage(format!(
                "run {} is of {root}, and this project is {}",
                run.id(),
                shown(&place.root)
            )));
        }
        if runs.iter().all(|earlier| earlier.id() != run.id()) {
            runs.push(run);
        }
    }
    if ids.is_empty() {
        let is_ready = |status: HistoryLine| {
            status.state == RunState::Held && status.verdict == Verdict::Verified
        };
        runs = store.runs(Some(&place.root))?;
        runs.retain(|run| run.status().is_ok_and(is_ready));
        runs.reverse();
    }
    runs.iter_mut().try_for_each(Run::lock)?;
    merge::recover(store, Some(&place.root))?;
    Ok(runs)
}

/// Returns a receipt for each run. They must be locked, and of one project.
pub fn apply(
    store: &Store,
    runs: &[Run],
    options: &Apply,
    progress: &dyn Progress,
) -> Result<Vec<Receipt>> {
    let applicants = runs
        .iter()
        .map(|run| prepare(store, run, options))
        .collect::<Result<Vec<_>>>()?;
    let Some(root) = applicants.first().map(|first| &first.contract.root) else {
        return Ok(Vec::new());
    };
    let mut landing = Landing {
        store,
        profiles: &Profiles::load()?,
        progress,
        branch: options
            .branch
            .as_ref()
            .map(|name| Branch::plan(root, name))
            .transpose()?,
        only_checks: options.only_checks,
        stop: &Stop::new()?,
    };
    let receipts = landing.land(&applicants)?;
    for (run, _) in runs
        .iter()
        .zip(&receipts)
        .filter(|(_, receipt)| receipt.merged)
    {
        stored::follow_project(store, run, root);
    }
    Ok(receipts)
}

fn prepare<'a>(store: &Store, run: &'a Run, options: &Apply) -> Result<Applicant<'a>> {
    let (mut record, status) = Record::load(run)?;
    record.contract.root = stored::project_of(run, options.root.as_deref())?
        .root
        .into();
    let number = options.lane.unwrap_or(status.lane);
    let lane = record.lane(number)?;
    let id = run.id();
    let wants_rest = number == status.lane && options.branch.is_none();
    if status.state == RunState::Merged || (status.state == RunState::PartlyMerged && !wants_rest) {
        let refusal = Failure::refused(format!("run {id} is already {}", status.state));
        bail!(refusal.hint(format!("escrow undo {id} takes it back")));
    }
    let selection = select(id, &record.contract, lane, &status, &options.only)?;
    run.verify_files(&selection.changes)?;

    let amendment = &options.amendment;
    let contract = amendment.applied_to(&record.contract)?;
    contract.check_state(store.path())?;
    let applied = Applied {
        first_verdict: lane.receipt.verdict,
        first_review: lane.receipt.review.clone(),
        forced: options.force,
        flags: amendment.flags(&contract.cwd),
        replaced_probes: amendment.replaced_in(&record.contract),
    };
    Ok(Applicant {
        run,
        facts: Facts {
            lane: number,
            wanted_branch: options.branch.clone(),
            ..carry_over(lane, applied)
        },
        shown: shown_doubts([&lane.receipt, &record.receipt(run, &status, number)?]),
        record,
        status,
        contract,
        changes: selection.changes,
        is_all: selection.is_all,
        was_just_probed: false,
        was_overtaken: false,
    })
}

/// The paths of the lane's changes that are in the project already, sorted.
fn merged_paths(status: &HistoryLine) -> &[RelPath] {
    match (&status.applied, status.state) {
        (Some(paths), RunState::PartlyMerged) => paths,
        _ => &[],
    }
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

/// What a bundle's sender was shown does not count.
fn shown_doubts(receipts: [&Receipt; 2]) -> BTreeSet<String> {
    let from_here = receipts
        .into_iter()
        .filter(|receipt| receipt.origin.is_none() || receipt.applied.is_some());
    from_here
        .flat_map(|receipt| receipt.doubts.iter().chain(&receipt.review))
        .cloned()
        .collect()
}

/// What the new receipt keeps of the lane's first.
fn carry_over(lane: &StoredLane, applied: Applied) -> Facts {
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
        three_way: first.three_way,
        started: first.started,
        allow_test_changes: first.allow_test_changes,
        ..Facts::default()
    }
}
