//! Opens the store and its runs. Each way in first recovers the merges that were cut off, so that no command sees a
//! half-merged project.

use crate::base::error::Failure;
use crate::contract::Place;
use crate::merge;
use crate::store::{Run, Store};
use anyhow::Result;
use std::path::Path;

/// `root` is the project that the command is about, if there is one.
pub fn open_store(root: Option<&Path>) -> Result<Store> {
    let store = Store::locate()?;
    merge::recover(&store, root)?;
    Ok(store)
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
