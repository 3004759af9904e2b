//! The user's own changes, from before and during a run. They are listed apart, and only a conflict sets the verdict.

use crate::base::par;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::base::tree::Tree;
use crate::git::Git;
use crate::lane::Race;
use crate::probe::{Round, Status};
use crate::receipt::Receipt;
use crate::seal::{ChangeSet, Flag};
use crate::stage::Stage;
use crate::store::Lane;
use crate::survey::others::Others;
use crate::survey::{Moment, listings};
use crate::verdict::Verdict;
use anyhow::Result;
use std::thread::{Scope, ScopedJoinHandle};

pub struct Watching<'scope, 'a> {
    stage: &'a Stage<'a>,
    status: Option<ScopedJoinHandle<'scope, Uncommitted>>,
    others: Option<ScopedJoinHandle<'scope, Others<'a>>>,
}

/// What `git status` listed, and when it had finished.
struct Uncommitted(Vec<RelPath>, Moment);

pub struct Bystanders<'a> {
    uncommitted: Option<Uncommitted>,
    others: Others<'a>,
}

/// Starts looking, beside the agent.
pub fn watch<'scope, 'a: 'scope>(
    stage: &'a Stage<'a>,
    stop: &'a Stop,
    threads: &'scope Scope<'scope, '_>,
) -> Watching<'scope, 'a> {
    let status = move || {
        stage.phases.underway.wait();
        stage.sandboxes.prepare_now(1);
        Uncommitted(Git { layout: &stage.layout, sandboxes: stage.sandboxes, stop }.uncommitted(), Moment::now())
    };
    let others = move || {
        stage.phases.underway.wait();
        _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
        _ = listings::keep(&stage.survey.baseline, stage.store.path(), &stage.contract.root);
        // Once the run is decided, a watch saves nothing.
        let (mut others, is_open) =
            (Others::new(stage.survey, &stage.contract.root), || stage.phases.decided.get().is_none());
        others.watch(|folder| is_open() && !Others::can_wait_for_probes(stage.survey, folder));
        stage.phases.probing.wait();
        others.watch(|_| is_open());
        others
    };
    Watching {
        stage,
        status: (stage.layout.is_repository() && !stage.contract.agents.is_empty()).then(|| threads.spawn(status)),
        others: Others::is_worth_watching(stage.survey).then(|| threads.spawn(others)),
    }
}

/// After an error too, the threads must not be left waiting.
impl Drop for Watching<'_, '_> {
    fn drop(&mut self) {
        self.stage.phases.end();
    }
}

impl<'a> Watching<'_, 'a> {
    pub fn finish(mut self) -> Bystanders<'a> {
        self.stage.phases.end();
        let mut others =
            self.others.take().map_or_else(|| Others::new(self.stage.survey, &self.stage.contract.root), par::join);
        others.look();
        Bystanders { uncommitted: self.status.take().map(par::join), others }
    }
}

impl Bystanders<'_> {
    /// Adds to a receipt what others did, and what the whole run had in force, and concludes it.
    pub fn add_to(&self, stage: &Stage, stop: &Stop, receipt: &mut Receipt, changes: &ChangeSet) -> Result<()> {
        let (concurrent, baseline) = (&self.others.seen, &stage.survey.baseline);
        receipt.concurrent = concurrent.keys().cloned().map(Flag::from).collect();
        let during_probes =
            concurrent.iter().filter(|(_, when)| receipt.probes_started.is_some_and(|start| **when > start));
        receipt.changed_during_probes = during_probes.map(|(path, _)| path.clone().into()).collect();
        if let Some(Uncommitted(paths, finished)) = &self.uncommitted {
            // Git looks beside the agent, so what it lists may be a change from this run's time.
            let is_new =
                |path: &RelPath| baseline.folders.get(&path.parent()).is_none_or(|folder| !folder.has(path.name()));
            let may_be_later =
                |path: &RelPath| concurrent.get(path).is_some_and(|when| when <= finished || is_new(path));
            receipt.pre_existing = paths.iter().filter(|path| !may_be_later(path)).cloned().map(Flag::from).collect();
        }

        // Whatever could be a conflict shows among the concurrent changes, at the path itself or around it.
        if !concurrent.is_empty() {
            let mut project = Tree::open(&stage.contract.root)?;
            for change in changes.iter() {
                let now = project.stat(&change.path)?;
                receipt.conflicts.extend(
                    baseline.touched(&mut project, &change.path, now.as_ref())?.then(|| change.path.clone().into()),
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

    pub fn report(mut self, stage: &Stage, stop: &Stop, lanes: &mut [Lane], chosen: usize, race: &Race) -> Result<()> {
        lanes.iter_mut().try_for_each(|lane| self.add_to(stage, stop, &mut lane.receipt, &lane.changes))?;
        let Lane { receipt, changes, .. } = &mut lanes[chosen - 1];
        let mended: Vec<_> = (0..receipt.probes.len()).filter(|&index| receipt.probes[index].is_mended()).collect();
        // The user may have fixed it themselves in the meantime.
        if receipt.verdict == Verdict::Verified && !receipt.concurrent.is_empty() && !mended.is_empty() {
            let round = Round { stage, name: "without-the-run", before: Some(race.before()?), stop };
            receipt.passes_without_run =
                round.some(&ChangeSet::default(), &mended)?.iter().all(|outcome| outcome.status == Status::Pass);
            self.others.look();
            self.add_to(stage, stop, receipt, changes)?;
        }
        Ok(())
    }
}
