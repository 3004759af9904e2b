//! The changes that an attempt offers for merging, and what is known of them.

use super::context::RunContext;
use super::record::StoredLane;
use super::uncommitted::UncommittedFinder;
use super::{host_use, variables};
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::checks::{self, CheckInput};
use crate::model::{ChangeSet, Explained, Facts};
use crate::receipt::{Receipt, change_rows};
use crate::seal::Seal;
use crate::survey::{Baseline, Moment};
use anyhow::{Context, Result};
use std::path::Path;

#[derive(Default)]
pub struct Candidate {
    pub changes: ChangeSet,
    /// Paths that someone else changed while the agent worked. What the agent started from is lost.
    pub lost_bases: Vec<RelPath>,
    pub moved_repositories: Vec<RelPath>,
    pub facts: Facts,
    pub probes_started: Option<Moment>,
}

/// The layer of one attempt.
pub struct AttemptLayer<'a> {
    pub lane: usize,
    pub attempt: usize,
    pub upper: &'a Path,
    /// The project as it was when the run started.
    pub baseline: &'a Baseline,
}

/// What an attempt's layer, logs and discarded edits are called.
pub fn attempt_name(lane: usize, attempt: usize) -> String {
    format!("lane{lane}-attempt{attempt}")
}

impl Candidate {
    /// A lane in which nothing has happened.
    pub fn empty(context: &RunContext<'_>, lane: usize) -> Self {
        Self {
            facts: context.new_facts(lane),
            ..Self::default()
        }
    }

    /// Seals a layer. The facts say nothing yet of the agent or the probes.
    pub fn collect(
        context: &RunContext<'_>,
        layer: &AttemptLayer<'_>,
        patience: &Patience,
    ) -> Result<Self> {
        let seal = Seal {
            contract: context.contract,
            zones: &context.survey.zones,
            baseline: layer.baseline,
            blobs: &context.blobs,
            patience,
        };
        let discards = context
            .run
            .discards(&attempt_name(layer.lane, layer.attempt));
        let failed = || {
            format!(
                "cannot collect the agent's changes to {}",
                context.contract.root
            )
        };
        let sealed = seal.run(layer.upper, &discards).with_context(failed)?;
        let facts = Facts {
            changes: change_rows(&sealed.changes, &sealed.conflicts, &context.blobs)?,
            violations: sealed.violations,
            discarded: sealed.discarded,
            conflicts: sealed.conflicts.clone(),
            ..context.new_facts(layer.lane)
        };
        Ok(Self {
            changes: sealed.changes,
            lost_bases: sealed.conflicts,
            moved_repositories: sealed.moved_repositories,
            facts,
            probes_started: None,
        })
    }

    /// Adds the findings of all checks to the facts.
    pub fn check(
        &mut self,
        context: &RunContext<'_>,
        uncommitted: &UncommittedFinder<'_>,
    ) -> Result<()> {
        let host_uses = host_use::find(context, &self.changes)?;
        let leaks = variables::leaks(context, &self.changes)?;
        let facts = &mut self.facts;
        facts.runs_on_host = host_uses.iter().map(Explained::to_note).collect();
        facts.leaks = leaks.iter().map(Explained::to_note).collect();
        facts.findings = checks::run_all(&CheckInput {
            changes: &self.changes,
            discarded: &facts.discarded,
            blocked: &facts.blocked,
            uncommitted: &uncommitted.touched_by(&self.changes, &self.lost_bases)?,
            left_in_git: &facts.agent.left_in_git,
            moved_repositories: &self.moved_repositories,
            host_uses: &host_uses,
            leaks: &leaks,
            probes: &facts.probes,
            test_changes: &facts.test_changes,
            allow_test_changes: facts.allow_test_changes,
        });
        variables::redact_names(context, facts);
        Ok(())
    }

    pub fn into_stored(self, context: &RunContext<'_>) -> StoredLane {
        StoredLane {
            receipt: Receipt::build(context.run.id(), context.contract, &self.facts),
            changes: self.changes,
            conflicts: self.lost_bases,
        }
    }
}
