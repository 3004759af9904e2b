//! Opens the store and its runs. Each way in first recovers the merges and the runs that were cut off, so that no
//! command sees a half-merged project or overlooks an agent's work.

use super::live;
use crate::base::error::{Failure, FailureKind};
use crate::base::path::shown;
use crate::base::progress::note;
use crate::contract::Place;
use crate::merge;
use crate::run::unfinished::{self, Collected};
use crate::store::{Run, Store};
use anyhow::{Result, bail};
use std::path::Path;

/// `root` is the project that the command is about, if there is one.
pub fn open_store(root: Option<&Path>) -> Result<Store> {
    let store = Store::locate()?;
    recover(&store, root)?;
    Ok(store)
}

pub fn recover(store: &Store, root: Option<&Path>) -> Result<()> {
    merge::recover(store, root)?;
    for run in store.unfinished_runs()? {
        let Some(work) = run.claim()? else { continue };
        let id = run.id();
        match unfinished::collect(store, &work, root, None) {
            Ok(Collected::Nothing | Collected::AlreadyStored) => {}
            Ok(Collected::AsInterrupted) => note(&format!(
                "note: run {id} was cut off, and is stored as interrupted. `escrow show {id}` says how far it got"
            )),
            Err(error) => note(&format!(
                "note: run {id} was cut off, and its changes cannot be collected: {error:#}. They are kept in {} \
                 until they can be, or until `escrow discard {id}`",
                shown(run.path())
            )),
        }
    }
    Ok(())
}

/// Where a run's project is now. That is the folder that the user `named`, or else the one that the run knows.
pub fn project_of(run: &Run, named: Option<&Path>) -> Result<Place> {
    if named.is_some() {
        return Ok(Place::find(named)?);
    }
    let root = run.status()?.root;
    if !root.try_exists()? {
        let message = format!(
            "the project of run {} was at {root}, and has been moved or removed",
            run.id()
        );
        let hint = "if you moved it, add --root with its new place";
        bail!(Failure::new(FailureKind::Io, message).hint(hint));
    }
    Ok(Place::find(Some(&root))?)
}

/// Lists a run under the project that it was last merged in or taken out of. Call this last: it moves the run's folder.
pub fn follow_project(store: &Store, run: &Run, root: &Path) {
    // A journal knows its run by the folder's name.
    if !merge::is_unfinished(store, root) {
        _ = run.file_under(root);
    }
}

/// The project at `root`, or else the one around the current folder, with the store.
pub fn open_project(root: Option<&Path>) -> Result<(Place, Store)> {
    let place = Place::find(root)?;
    let store = open_store(Some(&place.root))?;
    Ok((place, store))
}

/// The run of any project whose id starts with `id`, or else the latest run of this project.
pub fn open_run(id: Option<&str>, root: Option<&Path>) -> Result<(Store, Run)> {
    // With an id no project is needed, so the failure to find one is kept for later.
    let root = Place::find(root).map(|place| place.root);
    let store = open_store(root.as_deref().ok())?;
    let run = store.find(id, || root)?;
    Ok((store, run))
}

/// Like `open_run`, for a command that changes the run.
pub fn open_locked_run(id: Option<&str>, root: Option<&Path>) -> Result<(Store, Run)> {
    live::refuse_if_live(&Store::locate()?, id, Place::find(root).ok().as_ref())?;
    let (store, mut run) = open_run(id, root)?;
    run.lock()?;
    // The run may belong to another project than the current one.
    let own_root = run.status().ok().map(|status| status.root);
    merge::recover(&store, own_root.as_deref())?;
    Ok((store, run))
}

/// The latest run of this project whose id starts with `id`. It never finds a run of another project.
pub fn open_run_of_project(id: Option<&str>, root: Option<&Path>) -> Result<Run> {
    let (place, store) = open_project(root)?;
    let runs = store.runs(Some(&place.root))?;
    let found = runs
        .into_iter()
        .find(|run| id.is_none_or(|id| run.id().starts_with(id)));
    Ok(found.ok_or(Failure::usage("this project has no such run"))?)
}
