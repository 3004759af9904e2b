//! Lists stored runs.

use super::stored::open_store;
use crate::base::parallel;
use crate::base::path::AnyPath;
use crate::contract::Place;
use crate::model::{RunState, Verdict};
use crate::store::Run;
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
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
    Damaged {
        error: String,
    },
}

/// The runs of every project, the latest first.
pub fn all_runs() -> Result<Vec<ListedRun>> {
    let runs = open_store(None)?.runs(None)?;
    Ok(parallel::map(&runs, describe))
}

/// The runs of the project at `root` or around the current folder, the latest first.
pub fn project_runs(root: Option<&Path>) -> Result<Vec<ListedRun>> {
    let root = Place::find(root).map(|place| place.root);
    // Interrupted merges are recovered even if there is no project here.
    let store = open_store(root.as_deref().ok())?;
    let runs = store.runs(Some(&root?))?;
    Ok(parallel::map(&runs, describe))
}

fn describe(run: &Run) -> ListedRun {
    let summary = match run.status() {
        Ok(status) => RunSummary::Intact {
            verdict: status.verdict,
            state: status.state,
            merged: matches!(status.state, RunState::Merged | RunState::PartlyMerged),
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
