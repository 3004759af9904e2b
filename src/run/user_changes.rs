//! The user's own changes, from before and during a run. They are listed apart, and only a conflict sets the verdict.

use super::context::RunContext;
use super::uncommitted::Listing;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::{ChangeSet, UserChanges};
use crate::survey::{Moment, changes};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

/// What the user, or any program but the agent, has done to the project.
pub struct UserActivity<'a> {
    uncommitted: Option<&'a Listing>,
    /// Each path that has changed since the run started, and when it last did.
    changed: BTreeMap<RelPath, Moment>,
}

impl<'a> UserActivity<'a> {
    pub fn look(context: &RunContext<'_>, uncommitted: Option<&'a Listing>) -> Result<Self> {
        let mut activity = Self {
            uncommitted,
            changed: BTreeMap::new(),
        };
        activity.look_again(context)?;
        Ok(activity)
    }

    pub fn look_again(&mut self, context: &RunContext<'_>) -> Result<()> {
        self.changed.extend(changes::since_survey(
            context.survey,
            &open_project(context)?,
        ));
        Ok(())
    }

    pub fn changed_anything(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn summary(&self, context: &RunContext<'_>, probes_started: Option<Moment>) -> UserChanges {
        let is_during_probes = |when: &Moment| probes_started.is_some_and(|start| *when > start);
        let during_probes = self
            .changed
            .iter()
            .filter(|(_, when)| is_during_probes(when));
        UserChanges {
            pre_existing: self.pre_existing(context),
            pre_existing_is_unknown: self
                .uncommitted
                .is_some_and(|listing| listing.status.is_none()),
            concurrent: self.changed.keys().cloned().collect(),
            during_probes: during_probes.map(|(path, _)| path.clone()).collect(),
        }
    }

    /// `git status` runs while the agent works, so it may also list changes from this run's time. Those are left out.
    fn pre_existing(&self, context: &RunContext<'_>) -> Vec<RelPath> {
        let Some(Listing {
            status: Some(status),
            finished,
        }) = self.uncommitted
        else {
            return Vec::new();
        };
        let is_from_before = |path: &&RelPath| match self.changed.get(path) {
            None => true,
            Some(when) => when > finished && context.survey.baseline.has(path),
        };
        status.keys().filter(is_from_before).cloned().collect()
    }
}

/// Each scope is a mount in the sandboxes, and the kernel drops a mount whose folder is removed. From then on the agent
/// and the probes see the real project there, and what they did proves nothing.
pub fn in_replaced_scopes(context: &RunContext<'_>, changes: &ChangeSet) -> Result<Vec<RelPath>> {
    let baseline = &context.survey.baseline;
    let project = open_project(context)?;
    let scopes = context.contract.scope.iter();
    let folders: BTreeSet<_> = scopes
        .filter_map(|scope| Some(baseline.nearest_surveyed(scope)?.0))
        .collect();
    let mut conflicts = Vec::new();
    for folder in folders {
        if !baseline.was_replaced(&project, &folder)? {
            continue;
        }
        let mut inside: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        inside.retain(|path| path.starts_with(&folder));
        if inside.is_empty() {
            inside.push(folder);
        }
        conflicts.extend(inside);
    }
    Ok(conflicts)
}

fn open_project(context: &RunContext<'_>) -> Result<Tree> {
    let root = &context.contract.root;
    Tree::open(root).with_context(|| format!("cannot open {root}"))
}
