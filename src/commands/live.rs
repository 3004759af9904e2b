//! Finds a live run, to look at it or to widen it.

use super::stored;
use crate::base::error::Failure;
use crate::contract::{HostPattern, Place};
use crate::run::live::{self, Request};
use crate::run::unfinished::RunStart;
use crate::store::{Run, Store, UnfinishedRun, WorkFolder};
use anyhow::{Result, bail};
use std::path::Path;
use std::time::{Duration, Instant};

/// A run does not answer while it surveys the project, or between its probes and being stored.
const WAIT_BETWEEN_STAGES: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(10);

/// A stored run, or a picture of a live one that lasts as long as this does.
pub struct CurrentRun {
    pub run: Run,
    _picture: Option<WorkFolder>,
}

impl From<Run> for CurrentRun {
    fn from(run: Run) -> Self {
        Self {
            run,
            _picture: None,
        }
    }
}

/// The run whose id starts with `id`, or else the project's latest, whether it is live or stored.
pub fn open_current(id: Option<&str>, root: Option<&Path>) -> Result<(Store, CurrentRun)> {
    let place = Place::find(root).ok();
    let store = stored::open_store(place.as_ref().map(|place| &*place.root))?;
    let started = Instant::now();
    while let Some((live, start)) = meant(&store, id, place.as_ref())? {
        let work = WorkFolder::new(&store)?;
        if live::ask(&live, &Request::Snapshot(work.path().into()))?.is_some() {
            let run = Run::at(work.path().join(start.run));
            return Ok((
                store,
                CurrentRun {
                    run,
                    _picture: Some(work),
                },
            ));
        }
        if started.elapsed() > WAIT_BETWEEN_STAGES || Run::published(&store, &start.run)?.is_some()
        {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    let run = store.find(id, || Place::find(root).map(|place| place.root))?;
    Ok((store, run.into()))
}

/// Returns the id of the run that was widened.
pub fn allow(
    id: Option<&str>,
    root: Option<&Path>,
    hosts: Vec<HostPattern>,
    ports: Vec<u16>,
) -> Result<String> {
    let place = Place::find(root).ok();
    let runs = find(&Store::locate()?, id, place.as_ref())?;
    let is_over = || {
        Failure::usage("there is no such live run")
            .hint("escrow continue takes the same flags for a run that has ended")
    };
    match &runs[..] {
        [] => bail!(is_over()),
        [(run, _)] => live::ask(run, &Request::Allow { hosts, ports })?
            .map(|()| run.id().to_owned())
            .ok_or(is_over().into()),
        several => {
            let ids: Vec<_> = several.iter().map(|(run, _)| run.id()).collect();
            bail!(Failure::usage(format!(
                "several runs are live, so name one: {}",
                ids.join(", ")
            )))
        }
    }
}

/// Refuses a command that changes a run, if the run that `diff` would show is live.
pub fn refuse_if_live(store: &Store, id: Option<&str>, place: Option<&Place>) -> Result<()> {
    if let Some((run, _)) = meant(store, id, place)? {
        let failure = Failure::refused(format!(
            "run {} is still running, so another escrow command is working on it",
            run.id()
        ));
        bail!(failure.hint("wait for it to end, or give the id of another run"));
    }
    Ok(())
}

/// The live run that `id` names. With no id it is the project's latest run, if that is live.
fn meant(
    store: &Store,
    id: Option<&str>,
    place: Option<&Place>,
) -> Result<Option<(UnfinishedRun, RunStart)>> {
    let Some((run, start)) = find(store, id, place)?.pop() else {
        return Ok(None);
    };
    let stored = store.runs(Some(&start.contract.root))?;
    let is_latest = stored
        .first()
        .is_none_or(|stored| stored.created() <= Some(start.started));
    Ok((id.is_some() || is_latest).then_some((run, start)))
}

/// The live runs that `id` names, or else those of the project, the latest last.
fn find(
    store: &Store,
    id: Option<&str>,
    place: Option<&Place>,
) -> Result<Vec<(UnfinishedRun, RunStart)>> {
    let mut found = Vec::new();
    for run in store.unfinished_runs()? {
        let Ok(Some(start)) = run.read_start::<RunStart>() else {
            continue;
        };
        let is_meant = match id {
            Some(id) => !id.is_empty() && run.id().starts_with(id),
            None => place.is_some_and(|place| place.root == *start.contract.root),
        };
        if is_meant && run.claim()?.is_none() {
            found.push((run, start));
        }
    }
    found.sort_by_key(|(_, start)| start.started);
    Ok(found)
}
