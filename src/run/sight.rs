//! What the sandboxes of a run see of the project, which the user may go on changing.

use super::context::RunContext;
use super::repository::{self, RunRepositories, Viewer};
use crate::base::lock;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::model::{Explained, Exposure, HistoryGap};
use crate::plan::Layers;
use crate::survey::Mask;
use crate::survey::arrivals::{self, Arrivals};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::sync::Mutex;

/// The repositories made so far. Each kind is made for the first sandbox that needs it.
#[derive(Default)]
pub struct Repositories {
    for_agent: Mutex<Option<RunRepositories>>,
    for_probes: Mutex<Option<RunRepositories>>,
}

impl Repositories {
    /// The `.git` folders that lack their history.
    pub fn gaps(&self) -> Vec<Explained<HistoryGap>> {
        let made = lock(&self.for_agent)
            .clone()
            .or_else(|| lock(&self.for_probes).clone());
        made.unwrap_or_default().gaps
    }
}

impl RunContext<'_> {
    /// The layers of a new sandbox that sees the project without any changes of the run's.
    pub fn plain_layers(&self, viewer: Viewer, stop: &Stop) -> Result<Layers> {
        let git = self.git_layer(viewer, stop)?;
        let arrived = self.layers.arrived(self.arrivals()?.hidden)?;
        Ok(Layers {
            git,
            arrived,
            ground: self.ground.get().cloned(),
            ..self.layers.plain()
        })
    }

    /// Has every later sandbox see `layer` as part of the project.
    pub fn set_ground(&self, layer: PathBuf) {
        _ = self.ground.set(layer);
    }

    pub fn has_ground(&self) -> bool {
        self.ground.get().is_some()
    }

    pub fn git_layer(&self, viewer: Viewer, stop: &Stop) -> Result<Option<PathBuf>> {
        let are_the_same = self.contract.holdout.is_empty();
        let mut made = match viewer {
            Viewer::Probes if !are_the_same => lock(&self.repositories.for_probes),
            _ => lock(&self.repositories.for_agent),
        };
        if made.is_none() {
            let repositories = repository::make(self, viewer, stop);
            *made = Some(repositories.context("cannot make the run's own git folder")?);
            self.progress.detail("made the git folders");
        }
        Ok(made.as_ref().and_then(|made| made.layer.clone()))
    }

    fn arrivals(&self) -> Result<Arrivals> {
        let root = &self.contract.root;
        let project = Tree::open(root).with_context(|| format!("cannot open {root}"))?;
        Ok(arrivals::since_survey(self.survey, &project))
    }

    /// The secrets that have come into the agent's sight since the survey.
    pub fn exposed_to_agent(&self) -> Result<Vec<Explained<Exposure>>> {
        let Arrivals { hidden, saved } = self.arrivals()?;
        if hidden.masks.is_empty() && saved.is_empty() {
            return Ok(Vec::new());
        }
        let frozen = self.layout.frozen();
        let stayed_hidden = |path: &RelPath| {
            let first_new = path.descent().find(|step| !self.survey.baseline.has(step));
            first_new.is_some_and(|new| {
                frozen.contains(&new.parent()) || self.layout.covered_ahead.contains(&new)
            })
        };
        let mut exposed = Vec::new();
        for (path, mask) in hidden.masks {
            if !matches!(mask, Mask::Unsafe | Mask::GitFolder) && !stayed_hidden(&path) {
                exposed.push(Explained::new(path, Exposure::Appeared));
            }
        }
        for path in saved
            .into_iter()
            .filter(|path| !frozen.contains(&path.parent()))
        {
            exposed.push(Explained::new(path, Exposure::Saved));
        }
        Ok(exposed)
    }
}
