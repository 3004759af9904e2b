//! What a person does with a stored run: merge it after all, or take it back.

use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::contract::{Contract, Probe};
use crate::merge::{self, Direction, Merge};
use crate::model::RunState;
use crate::model::Verdict;
use crate::model::{ChangeSet, PathNote};
use crate::profile::Profiles;
use crate::receipt::{Applied, Receipt};
use crate::run::context::{RunContext, RunInputs};
use crate::run::probes::Round;
use crate::run::record::Record;
use crate::run::record::StoredLane;
use crate::run::user_changes;
use crate::seal;
use crate::store::{HistoryLine, Run, Store, WorkFolder};
use crate::survey::Moment;
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Apply {
    pub lane: Option<usize>,
    /// Only the changes at or below these.
    pub only: Vec<RelPath>,
    /// Besides the run's own.
    pub probes: Vec<Probe>,
    pub force: bool,
}

/// Probes a run's accepted changes on today's project, and merges them if they pass. The run must be locked.
pub fn apply(
    store: &Store,
    run: &Run,
    options: &Apply,
    progress: &dyn Progress,
) -> Result<Receipt> {
    let (record, status) = Record::load(run)?;
    let number = options.lane.unwrap_or(status.lane);
    let (lane, id) = (record.lane(number)?, run.id());
    if status.state == RunState::Merged
        || (status.state == RunState::PartlyMerged && number != status.lane)
    {
        bail!(
            Failure::refused(format!("run {id} is already {}", status.state))
                .hint(format!("escrow undo {id} takes it back"))
        );
    }
    let mut project = Tree::open(&record.contract.root)
        .with_context(|| format!("cannot open {}", record.contract.root))?;
    let mut applied: BTreeSet<RelPath> = status
        .applied
        .iter()
        .flatten()
        .filter(|_| status.state == RunState::PartlyMerged)
        .cloned()
        .collect();
    // A folder that the run adds may have been added by someone else since, and then there is nothing to do.
    let made: BTreeSet<_> = lane
        .changes
        .iter()
        .filter(|change| change.before.is_none() && change.is_folder())
        .map(|change| &change.path)
        .collect();
    let is_there: BTreeSet<_> = made
        .into_iter()
        .filter(|path| project.kind(path).is_some_and(|kind| kind.is_dir()))
        .collect();
    let pending = lane
        .changes
        .part(|change| !applied.contains(&change.path) && !is_there.contains(&change.path))?;
    if let Some(path) = options
        .only
        .iter()
        .find(|path| !pending.iter().any(|change| change.path.starts_with(path)))
    {
        bail!(
            Failure::usage(format!("run {id} has no change to merge at {path}"))
                .hint(format!("escrow diff --stat {id} lists them"))
        );
    }
    let changes =
        pending.only(|change| options.only.is_empty() || change.path.is_in_any(&options.only));
    if changes.is_empty() {
        bail!(Failure::refused(format!(
            "run {id} has no accepted change to merge"
        )));
    }
    run.verify_files(&changes)?;

    let mut contract = Contract {
        agents: Vec::new(),
        ..record.contract.clone()
    };
    contract.probes.extend(options.probes.iter().cloned());
    contract.check_state(store.path())?;
    let profiles = &Profiles::load()?;
    let setting = RunInputs {
        contract: &contract,
        profiles,
        store,
        progress,
    };
    let mut receipt = RunContext::with(setting, &WorkFolder::new(store)?, run, |stage| {
        check(stage, lane, &changes, options.force)
    })?;
    let is_waived =
        receipt.verdict == Verdict::Unverified && (options.force || contract.probes.is_empty());
    if receipt.verdict != Verdict::Verified && !is_waived {
        // A probe that failed now outweighs one that passed earlier.
        if receipt.verdict == Verdict::Failed
            && options.only.is_empty()
            && status.state != RunState::PartlyMerged
        {
            let stored = Some(run.add_receipt(&receipt)?);
            run.append(&HistoryLine {
                verdict: receipt.verdict,
                state: RunState::Held,
                lane: number,
                receipt: stored,
                ..status
            })?;
        }
        return Ok(receipt);
    }

    applied.extend(changes.iter().map(|change| change.path.clone()));
    let state = if changes.len() == pending.len() {
        RunState::Merged
    } else {
        RunState::PartlyMerged
    };
    let stored = Some(run.add_receipt(&receipt)?);
    let merged = |mut owners: crate::model::Owners| {
        owners.extend(
            status
                .owners
                .clone()
                .into_iter()
                .filter(|_| status.state == RunState::PartlyMerged),
        );
        let applied = (applied.len() < lane.changes.len()).then(|| applied.into_iter().collect());
        HistoryLine {
            verdict: receipt.verdict,
            state,
            lane: number,
            applied,
            receipt: stored,
            owners,
            ..status.clone()
        }
    };
    let conflicts = Merge {
        store,
        run,
        root: &contract.root,
        changes: &changes,
        profiles,
    }
    .run(Direction::Apply, merged)?;
    if conflicts.is_empty() {
        receipt.settle(state);
    } else {
        receipt.conflicts = conflicts.into_iter().map(PathNote::from).collect();
        receipt.conclude();
    }
    Ok(receipt)
}

/// The person has reviewed the changes, so neither the agent's exit nor its edits to tests count any more.
fn check(
    stage: &RunContext,
    lane: &StoredLane,
    changes: &ChangeSet,
    force: bool,
) -> Result<Receipt> {
    let (contract, first) = (stage.contract, &lane.receipt);
    let left_out = first.violations.iter().map(|flag| {
        PathNote::new(
            flag.path.clone(),
            format!(
                "a violation: {}",
                flag.reason.as_deref().unwrap_or_default()
            ),
        )
    });
    let mut receipt = Receipt {
        applied: Some(Applied {
            first_verdict: first.verdict,
            forced: force,
        }),
        agent: first.agent.clone(),
        attempts: first.attempts.clone(),
        blocked: first.blocked.clone(),
        discarded: first.discarded.iter().cloned().chain(left_out).collect(),
        test_changes: first.test_changes.clone(),
        origin: first.origin.clone(),
        ..Receipt::new(stage, first.lane)
    };
    receipt.describe(changes, &lane.conflicts, &stage.blobs)?;
    let mut project = Tree::open(&contract.root)?;
    receipt.violations = seal::vet(
        changes.clone(),
        &contract.root,
        &stage.survey.zones,
        &mut project,
    )
    .1;
    let mut conflicts: BTreeSet<_> =
        merge::conflicts(changes, &project, &merge::caches(stage.profiles))?
            .into_iter()
            .collect();
    conflicts.extend(
        lane.conflicts
            .iter()
            .filter(|path| changes.get(path).is_some())
            .cloned(),
    );
    receipt.conflicts = conflicts.into_iter().map(PathNote::from).collect();

    let stop = &Stop::new()?.child(Some(contract.timeout().0))?;
    std::thread::scope(|beside| {
        _ = stage.phases.underway.set(());
        let watching = user_changes::watch(stage, stop, beside);
        if !(receipt.violations.is_empty() && receipt.conflicts.is_empty()) {
            receipt.skip_probes("the changes cannot merge");
        } else if force {
            receipt.skip_probes("--force waived it");
        } else if !contract.probes.is_empty() {
            stage.progress.phase(1, "running the probes");
            let before = Round {
                stage,
                name: "apply-before",
                before: None,
                stop,
            }
            .all(&ChangeSet::default())?;
            receipt.probes_started = Some(Moment::now());
            receipt.record_probes(
                &before,
                &Round {
                    stage,
                    name: "apply",
                    before: Some(&before),
                    stop,
                }
                .all(changes)?,
            );
            receipt.mark("probes", 0, stage);
        }
        let bystanders = watching.finish();
        bystanders.add_to(stage, stop, &mut receipt, changes)?;
        receipt.network.add(&first.network);
        Ok(receipt)
    })
}
