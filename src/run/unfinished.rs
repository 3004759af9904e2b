//! Makes sure that an agent's work outlasts escrow's own end, and turns what is left of a run into a stored one.
//!
//! Until a run is stored, its work is in its layers. If escrow is killed or fails, the layers stay, with the contract
//! and the baseline. Sealing them again gives an `interrupted` run.

use super::candidate::{AttemptLayer, Candidate, attempt_name};
use super::context::{RunContext, RunInputs};
use super::record::Record;
use super::uncommitted::UncommittedFinder;
use super::user_changes::UserActivity;
use crate::base::path::shown;
use crate::base::progress::Silent;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::model::{AgentStop, AttemptRow, FORMAT, ProbeReason, RunState, Verdict, count_lines};
use crate::profile::Profiles;
use crate::run::probes;
use crate::store::{Run, Store, WorkFolder};
use crate::survey::{Baseline, SavedBaseline};
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The sandboxes of a killed escrow end by themselves, within a moment.
const MAX_WAIT_FOR_SANDBOXES: Duration = Duration::from_secs(10);

/// What is stored of a run before its agent starts.
#[derive(Serialize, Deserialize)]
pub struct RunStart {
    format: u32,
    /// The name of the run's folder.
    pub run: String,
    pub started: Timestamp,
    pub contract: Contract,
    /// By this the project is known again if it is moved.
    root_inode: u64,
}

/// What became of an unfinished run.
#[derive(PartialEq, Eq)]
pub enum Collected {
    /// Its agent never started, or it failed having changed nothing. No run is stored.
    Nothing,
    /// It was stored whole before it was cut off.
    AlreadyStored,
    AsInterrupted,
}

/// Call this before the agent starts.
pub(super) fn keep(context: &RunContext<'_>) -> Result<()> {
    let contract = context.contract;
    let start = RunStart {
        format: FORMAT,
        run: context.run.name().to_owned(),
        started: context.run.created().unwrap_or_default(),
        contract: contract.clone(),
        root_inode: contract.root.metadata()?.ino(),
    };
    let baseline = SavedBaseline::of(&context.survey.baseline, &contract.scope);
    let kept = context.work.keep(&start, &baseline);
    kept.with_context(|| format!("cannot write to {}", shown(context.work.path())))
}

/// Stores the run in `work`, whose process is gone or has met `error`. On an error the folder stays as it is.
///
/// `here` is the project that the current command is about. The run's project may have been moved there.
pub fn collect(
    store: &Store,
    work: &WorkFolder,
    here: Option<&Path>,
    error: Option<String>,
) -> Result<Collected> {
    let Some(start) = work.read_start::<RunStart>()? else {
        return Ok(Collected::Nothing);
    };
    let collected = if is_stored_whole(store, &start)? {
        Collected::AlreadyStored
    } else {
        store_as_interrupted(store, work, start, here, error)?
    };
    work.release()?;
    Ok(collected)
}

/// A power cut can damage a run that was published and not yet synced. Then its layers have to serve again.
fn is_stored_whole(store: &Store, start: &RunStart) -> Result<bool> {
    let Some(run) = Run::published(store, &start.run)? else {
        return Ok(false);
    };
    // A merge syncs the run before its commit.
    if run.status().is_ok_and(|status| status.merge.is_some()) {
        return Ok(true);
    }
    let Ok((record, _)) = Record::load(&run) else {
        return Ok(false);
    };
    let changes = || record.lanes.iter().map(|lane| &lane.changes);
    if changes().any(|changes| run.verify_files(changes).is_err()) {
        return Ok(false);
    }
    run.sync(changes())?;
    Ok(true)
}

fn store_as_interrupted(
    store: &Store,
    work: &WorkFolder,
    start: RunStart,
    here: Option<&Path>,
    error: Option<String>,
) -> Result<Collected> {
    let layers = last_layers(work, &start.contract)?;
    // A turn that never got to its layer must not take the place of the one before it.
    if (error.is_some() || start.contract.turn() > 1) && layers.iter().all(Option::is_none) {
        return Ok(Collected::Nothing);
    }
    let root = find_project(&start, here)?;
    let contract = Contract {
        root: root.into(),
        ..start.contract
    };
    wait_for_sandboxes(work)?;
    let baseline: SavedBaseline = work.read_baseline()?;
    let baseline = baseline.restore(&mut Tree::open(&contract.root)?)?;

    let run = Run::begin_again(store, work, &start.run)?;
    let profiles = Profiles::load()?;
    let inputs = RunInputs {
        contract: &contract,
        profiles: &profiles,
        store,
        progress: &Silent,
    };
    let cause = AgentStop::CutOff(error.clone());
    let lanes = RunContext::with(inputs, &WorkFolder::new(store)?, &run, |context| {
        let candidates = seal_lanes(context, &layers, &baseline, &cause)?;
        let stored = candidates
            .into_iter()
            .map(|candidate| candidate.into_stored(context));
        Ok(stored.collect())
    })?;
    let record = Record {
        format: FORMAT,
        contract,
        lanes,
    };
    let with_changes = record
        .lanes
        .iter()
        .position(|lane| !lane.changes.is_empty());
    let status = record.first_status(with_changes.unwrap_or(0) + 1);
    if error.is_some() && status.state == RunState::Empty {
        return Ok(Collected::Nothing);
    }
    run.publish(store, &record, &status)?;
    run.sync(record.lanes.iter().map(|lane| &lane.changes))?;
    work.release()?;
    run.file_under(&record.contract.root)?;
    Ok(Collected::AsInterrupted)
}

/// For each lane, the number and the layer of its last attempt. That layer holds the earlier attempts' changes too.
pub(super) fn last_layers(
    work: &WorkFolder,
    contract: &Contract,
) -> Result<Vec<Option<(usize, PathBuf)>>> {
    let mut layers = Vec::new();
    for lane in 1..=contract.lanes().len() {
        let mut last = None;
        for attempt in 1..=contract.attempts {
            if let Some(layer) = work.layer_of(&attempt_name(lane, attempt))? {
                last = Some((attempt, layer));
            }
        }
        layers.push(last);
    }
    Ok(layers)
}

fn find_project(start: &RunStart, here: Option<&Path>) -> Result<PathBuf> {
    let old = &*start.contract.root;
    let is_project = |folder: &&Path| {
        folder
            .metadata()
            .is_ok_and(|metadata| metadata.ino() == start.root_inode)
    };
    match [old].into_iter().chain(here).find(is_project) {
        Some(root) => Ok(root.to_owned()),
        None => bail!(
            "its project is no longer at {}; if you moved it, run `escrow list --root NEW`",
            shown(old)
        ),
    }
}

fn wait_for_sandboxes(work: &WorkFolder) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(5);
    let lock = work.sandbox_lock()?;
    let started = Instant::now();
    while lock.try_lock().is_err() {
        if started.elapsed() > MAX_WAIT_FOR_SANDBOXES {
            bail!("one of its sandboxes has not ended yet");
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

fn seal_lanes(
    context: &RunContext<'_>,
    layers: &[Option<(usize, PathBuf)>],
    baseline: &Baseline,
    cause: &AgentStop,
) -> Result<Vec<Candidate>> {
    let stop = Stop::new()?;
    let uncommitted = UncommittedFinder::new(context, &stop);
    let user_changes = UserActivity::look(context, uncommitted.at_root())?.summary(context, None);
    let mut candidates = Vec::new();
    let mut attempts = Vec::new();
    for ((lane, agent), layer) in (1..).zip(context.contract.lanes()).zip(layers) {
        let mut candidate = Candidate::empty(context, lane);
        if let Some((attempt, upper)) = layer {
            let layer = AttemptLayer {
                lane,
                discards: context.run.discards(&attempt_name(lane, *attempt)),
                upper,
                baseline,
                originals: None,
            };
            candidate = Candidate::collect(context, &layer, &stop)?;
        }
        let facts = &mut candidate.facts;
        facts.interrupted = true;
        facts.agent.name = agent.to_string();
        facts.agent.stopped = Some(cause.clone());
        facts.probes = probes::skip_all(context, &ProbeReason::RunCutOff);
        facts.user_changes = user_changes.clone();
        let (lines_added, lines_removed) = count_lines(&facts.changes);
        attempts.push(AttemptRow {
            lane,
            attempt: layer.as_ref().map_or(1, |(attempt, _)| *attempt),
            agent: agent.to_string(),
            verdict: Verdict::Interrupted,
            stopped: Some(cause.to_string()),
            files: facts.changes.len(),
            lines_added,
            lines_removed,
            duration_ms: 0,
            tokens: None,
            probed: false,
        });
        let at_risk = uncommitted.touched_by(&candidate.changes, &candidate.lost_bases)?;
        candidate.check(context, &at_risk)?;
        candidates.push(candidate);
    }
    for candidate in &mut candidates {
        candidate.facts.attempts = attempts.clone();
    }
    Ok(candidates)
}
