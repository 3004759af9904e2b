//! The user's own changes, from before and during a run. They are listed apart, and only a conflict sets the verdict.

use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::base::tree::Tree;
use crate::model::ProbeStatus;
use crate::model::Verdict;
use crate::model::{ChangeSet, PathNote};
use crate::receipt::Receipt;
use crate::run::context::RunContext;
use crate::run::git::Git;
use crate::run::lane::Race;
use crate::run::probes::Round;
use crate::run::record::StoredLane;
use crate::survey::{Moment, changes};
use anyhow::Result;
use std::collections::BTreeMap;
use std::thread::{Scope, ScopedJoinHandle};

pub struct Watching<'scope, 'a> {
    stage: &'a RunContext<'a>,
    status: Option<ScopedJoinHandle<'scope, Uncommitted>>,
}

/// What `git status` listed, and when it had finished.
struct Uncommitted(Vec<RelPath>, Moment);

pub struct Bystanders {
    uncommitted: Option<Uncommitted>,
    others: BTreeMap<RelPath, Moment>,
}

/// Starts looking, beside the agent.
pub fn watch<'scope, 'a: 'scope>(
    stage: &'a RunContext<'a>,
    stop: &'a Stop,
    threads: &'scope Scope<'scope, '_>,
) -> Watching<'scope, 'a> {
    let status = move || {
        stage.phases.underway.wait();
        Uncommitted(
            Git {
                layout: &stage.layout,
                sandboxes: stage.sandboxes,
                stop,
            }
            .uncommitted(),
            Moment::now(),
        )
    };
    Watching {
        stage,
        status: (stage.layout.is_repository() && !stage.contract.agents.is_empty())
            .then(|| threads.spawn(status)),
    }
}

/// After an error too, the threads must not be left waiting.
impl Drop for Watching<'_, '_> {
    fn drop(&mut self) {
        self.stage.phases.end();
    }
}

fn look(stage: &RunContext) -> BTreeMap<RelPath, Moment> {
    Tree::open(&stage.contract.root)
        .map(|project| changes::since_survey(stage.survey, &project))
        .unwrap_or_default()
}

impl Watching<'_, '_> {
    pub fn finish(mut self) -> Bystanders {
        self.stage.phases.end();
        let others = look(self.stage);
        Bystanders {
            uncommitted: self.status.take().map(parallel::join),
            others,
        }
    }
}

impl Bystanders {
    /// Adds to a receipt what others did, and what the whole run had in force, and concludes it.
    pub fn add_to(
        &self,
        stage: &RunContext,
        stop: &Stop,
        receipt: &mut Receipt,
        changes: &ChangeSet,
    ) -> Result<()> {
        let (concurrent, baseline) = (&self.others, &stage.survey.baseline);
        receipt.concurrent = concurrent.keys().cloned().map(PathNote::from).collect();
        let during_probes = concurrent
            .iter()
            .filter(|(_, when)| receipt.probes_started.is_some_and(|start| **when > start));
        receipt.changed_during_probes =
            during_probes.map(|(path, _)| path.clone().into()).collect();
        if let Some(Uncommitted(paths, finished)) = &self.uncommitted {
            // Git looks beside the agent, so what it lists may be a change from this run's time.
            let is_new = |path: &RelPath| {
                baseline
                    .folders
                    .get(&path.parent())
                    .is_none_or(|folder| !folder.has(path.name()))
            };
            let may_be_later = |path: &RelPath| {
                concurrent
                    .get(path)
                    .is_some_and(|when| when <= finished || is_new(path))
            };
            receipt.pre_existing = paths
                .iter()
                .filter(|path| !may_be_later(path))
                .cloned()
                .map(PathNote::from)
                .collect();
        }

        // Whatever could be a conflict shows among the concurrent changes, at the path itself or around it.
        if !concurrent.is_empty() {
            let mut project = Tree::open(&stage.contract.root)?;
            for change in changes.iter() {
                let now = project.stat(&change.path)?;
                receipt.conflicts.extend(
                    baseline
                        .touched(&mut project, &change.path, now.as_ref())?
                        .then(|| change.path.clone().into()),
                );
            }
            receipt.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
            receipt.conflicts.dedup();
        }
        (receipt.network, receipt.guards) = (stage.traffic(), stage.guards());
        receipt.interrupted = stop.reason() == Some(Reason::Interrupted);
        receipt.conclude();
        Ok(())
    }

    pub fn report(
        mut self,
        stage: &RunContext,
        stop: &Stop,
        lanes: &mut [StoredLane],
        chosen: usize,
        race: &Race,
    ) -> Result<()> {
        lanes
            .iter_mut()
            .try_for_each(|lane| self.add_to(stage, stop, &mut lane.receipt, &lane.changes))?;
        let StoredLane {
            receipt, changes, ..
        } = &mut lanes[chosen - 1];
        let mended: Vec<_> = (0..receipt.probes.len())
            .filter(|&index| receipt.probes[index].went_fail_to_pass())
            .collect();
        // The user may have fixed it themselves in the meantime.
        if receipt.verdict == Verdict::Verified
            && !receipt.concurrent.is_empty()
            && !mended.is_empty()
        {
            let round = Round {
                stage,
                name: "without-the-run",
                before: Some(race.before()?),
                stop,
            };
            receipt.passes_without_run = round
                .some(&ChangeSet::default(), &mended)?
                .iter()
                .all(|outcome| outcome.status == ProbeStatus::Pass);
            self.others = look(stage);
            self.add_to(stage, stop, receipt, changes)?;
        }
        Ok(())
    }
}
