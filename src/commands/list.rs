//! Lists stored runs.

use super::stored::open_store;
use crate::base::parallel;
use crate::base::path::AnyPath;
use crate::contract::Place;
use crate::model::{RunState, Verdict};
use crate::run::unfinished::RunStart;
use crate::store::{Run, Store, UnfinishedRun};
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use std::cmp::Reverse;
use std::path::Path;

#[derive(Serialize)]
pub struct ListedRun {
    pub run: String,
    pub started: Timestamp,
    #[serde(flatten)]
    pub summary: RunSummary,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum RunSummary {
    Intact {
        verdict: Verdict,
        state: RunState,
        merged: bool,
        changes: usize,
        title: String,
        root: AnyPath,
    },
    /// It has no receipt yet.
    Unfinished {
        state: UnfinishedState,
        merged: bool,
        title: String,
        root: AnyPath,
    },
    Damaged {
        error: String,
    },
}

#[derive(Serialize, Clone, Copy)]
#[serde(rename_all = "kebab-case")]
pub enum UnfinishedState {
    Running,
    /// It was cut off, and its changes could not be collected.
    Uncollected,
}

/// The runs of every project, the latest first.
pub fn all_runs() -> Result<Vec<ListedRun>> {
    list(&open_store(None)?, None)
}

/// The runs of the project at `root` or around the current folder, the latest first.
pub fn project_runs(root: Option<&Path>) -> Result<Vec<ListedRun>> {
    let root = Place::find(root).map(|place| place.root);
    // Interrupted merges are recovered even if there is no project here.
    let store = open_store(root.as_deref().ok())?;
    list(&store, Some(&root?))
}

fn list(store: &Store, root: Option<&Path>) -> Result<Vec<ListedRun>> {
    // A run may finish in between. In this order it is seen twice at worst, and is never missed.
    let mut unfinished = Vec::new();
    for run in store.unfinished_runs()? {
        unfinished.extend(describe_unfinished(&run, root)?);
    }
    let mut listed = parallel::map(&store.runs(root)?, describe);
    unfinished.retain(|run| {
        listed
            .iter()
            .all(|stored| stored.run != run.run || stored.started < run.started)
    });
    // A live turn stands for its run.
    listed.retain(|stored| unfinished.iter().all(|run| run.run != stored.run));
    listed.extend(unfinished);
    listed.sort_by_key(|run| Reverse(run.started));
    Ok(listed)
}

/// `None` if it is of another project than `root`, or cannot be read. Opening the store has reported the latter.
fn describe_unfinished(run: &UnfinishedRun, root: Option<&Path>) -> Result<Option<ListedRun>> {
    let Ok(Some(RunStart {
        started, contract, ..
    })) = run.read_start()
    else {
        return Ok(None);
    };
    if root.is_some_and(|root| root != &*contract.root) {
        return Ok(None);
    }
    let state = match run.claim()? {
        Some(_) => UnfinishedState::Uncollected,
        None => UnfinishedState::Running,
    };
    let agent = contract.agents.first().map(ToString::to_string);
    let summary = RunSummary::Unfinished {
        state,
        merged: false,
        title: contract.goal.or(agent).unwrap_or_default(),
        root: contract.root,
    };
    Ok(Some(ListedRun {
        run: run.id().to_owned(),
        started,
        summary,
    }))
}

fn describe(run: &Run) -> ListedRun {
    let summary = match run.status() {
        Ok(status) => RunSummary::Intact {
            verdict: status.verdict,
            state: status.state,
            merged: status.state.is_merged(),
            changes: status.changes,
            title: status.title,
            root: status.root,
        },
        Err(error) => RunSummary::Damaged {
            error: format!("{error:#}"),
        },
    };
    ListedRun {
        run: run.id().to_owned(),
        started: run.created().unwrap_or_default(),
        summary,
    }
}
