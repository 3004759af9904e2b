//! Lists, finds and removes the stored runs.

use super::{Run, Store, UnfinishedRun, delete_unused_work, project_key};
use crate::base::error::Failure;
use crate::base::path::{self, shown};
use crate::base::{text, tree};
use crate::model::RunState;
use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// A merged run is pruned once it is this old and its project has `KEPT_RUNS` newer runs.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const KEPT_RUNS: usize = 20;
const SHOWN_MATCHES: usize = 5;

impl Store {
    /// The runs of one project or of all, each by its latest turn, the latest first.
    pub fn runs(&self, root: Option<&Path>) -> Result<Vec<Run>> {
        let wanted = root.map(project_key);
        let mut seen = HashSet::new();
        let mut runs = self.all_turns()?;
        runs.reverse();
        runs.retain(|run| seen.insert(run.id().to_owned()));
        runs.retain(|run| wanted.is_none() || wanted.as_deref() == run.project());
        Ok(runs)
    }

    /// Each turn has a folder of its own, under the run's id. The first turn comes first.
    pub fn turns(&self, id: &str) -> Result<Vec<Run>> {
        let mut turns = self.all_turns()?;
        turns.retain(|turn| turn.id() == id);
        Ok(turns)
    }

    /// Turns count from 1.
    pub fn turn(&self, id: &str, number: usize) -> Result<Run> {
        let turns = self.turns(id)?;
        let count = text::count(turns.len(), "turn");
        let turn = number
            .checked_sub(1)
            .and_then(|index| turns.into_iter().nth(index));
        Ok(turn.ok_or(Failure::usage(format!(
            "there is no turn {number}: run {id} has {count}"
        )))?)
    }

    fn all_turns(&self) -> Result<Vec<Run>> {
        let folder = self.runs_folder();
        let Some(opened) = tree::found(File::open(&folder))? else {
            return Ok(Vec::new());
        };
        let turns = tree::names(opened)?
            .into_iter()
            .map(|(name, _)| Run::at(folder.join(path::from_bytes(&name))));
        Ok(turns.filter(|turn| turn.project().is_some()).collect())
    }

    /// The run whose id starts with `prefix`. Without a prefix it is the project's latest.
    pub fn find(
        &self,
        prefix: Option<&str>,
        root: impl FnOnce() -> Result<PathBuf, Failure>,
    ) -> Result<Run> {
        match prefix {
            Some(prefix) => self.find_by_id(prefix),
            None => self.latest(&root()?),
        }
    }

    fn latest(&self, root: &Path) -> Result<Run> {
        if let Some(run) = self.runs(Some(root))?.into_iter().next() {
            return Ok(run);
        }
        let failure = Failure::usage(format!("{} has no stored run", shown(root)));
        let hint = "escrow list --all shows those of other projects";
        Err(failure.hint(hint).into())
    }

    fn find_by_id(&self, prefix: &str) -> Result<Run> {
        let mut runs = self.runs(None)?;
        runs.retain(|run| !prefix.is_empty() && run.id().starts_with(prefix));
        if runs.len() > 1 {
            let ids = text::few(runs.iter().map(Run::id), SHOWN_MATCHES);
            return Err(Failure::usage(format!("{prefix:?} could be {ids}")).into());
        }
        if let Some(run) = runs.pop() {
            return Ok(run);
        }
        let failure = match self.find_unfinished(prefix)? {
            Some(run) => Failure::refused(format!(
                "run {} is still running, or its changes could not be collected yet",
                run.id()
            )),
            None => Failure::usage(format!("there is no run {prefix:?}")),
        };
        Err(failure.hint("escrow list shows the stored runs").into())
    }

    /// The only unfinished run whose id starts with `prefix`.
    pub fn find_unfinished(&self, prefix: &str) -> Result<Option<UnfinishedRun>> {
        let mut runs = self.unfinished_runs()?;
        runs.retain(|run| !prefix.is_empty() && run.id().starts_with(prefix));
        Ok(runs.pop().filter(|_| runs.is_empty()))
    }

    /// Removes the old runs of one project or of all, and returns how many. A run that holds work is never pruned.
    pub fn prune(&self, root: Option<&Path>) -> Result<usize> {
        self.remove_git_caches(KEPT_FOR.unsigned_abs())?;
        let mut seen_per_project = HashMap::<String, usize>::new();
        let mut pruned = 0;
        for mut run in self.runs(root)? {
            let project = run.project().unwrap_or_default().to_owned();
            let seen = seen_per_project.entry(project).or_default();
            *seen += 1;
            if *seen > KEPT_RUNS && is_old(&run) && holds_no_work(&run) && run.lock().is_ok() {
                self.remove(run)?;
                pruned += 1;
            }
        }
        Ok(pruned)
    }

    /// Takes a locked run out of the store, each turn in one step, and deletes its files. It needs no free space.
    pub fn remove(&self, run: Run) -> Result<()> {
        for earlier in self
            .turns(run.id())?
            .into_iter()
            .filter(|turn| turn.name() != run.name())
        {
            self.remove_turn(earlier)?;
        }
        self.remove_turn(run)
    }

    fn remove_turn(&self, run: Run) -> Result<()> {
        match fs::rename(run.path(), self.work_folder().join(run.name())) {
            // Even a rename can need a new block. Cut off, this leaves a damaged run, which can be discarded again.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                tree::remove(File::open(self.runs_folder())?, run.name().as_bytes())?;
            }
            moved => moved?,
        }
        // This unlocks it.
        drop(run);
        Ok(delete_unused_work(&self.work_folder())?)
    }
}

fn is_old(run: &Run) -> bool {
    run.created()
        .is_some_and(|created| Timestamp::now().duration_since(created) > KEPT_FOR)
}

fn holds_no_work(run: &Run) -> bool {
    run.status().is_ok_and(|status| {
        matches!(status.state, RunState::Merged | RunState::Empty) && !status.removes_uncommitted
    })
}
