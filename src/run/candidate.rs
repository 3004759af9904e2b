//! The changes that an attempt offers for merging, and what is known of them.

use super::context::RunContext;
use super::originals::Originals;
use super::probes::Probed;
use super::record::{AgentCommit, StoredLane};
use super::test_edits::{self, TestEdits};
use super::{bases, host_use, packages, reveal, variables};
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::checks::{self, CheckInput};
use crate::model::{ChangeSet, Explained, Facts, SourceEdit, UncommittedWork};
use crate::receipt::{Receipt, change_rows};
use crate::seal::Seal;
use crate::survey::{Baseline, Moment, first_unignored};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(Default)]
pub struct Candidate {
    pub changes: ChangeSet,
    /// Paths that someone else changed while the agent worked. What the agent started from is lost.
    pub lost_bases: Vec<RelPath>,
    pub moved_repositories: Vec<RelPath>,
    pub commits: Vec<AgentCommit>,
    /// The paths at which an earlier turn's changes were left behind.
    pub earlier_conflicts: Vec<RelPath>,
    pub facts: Facts,
    pub probes_started: Option<Moment>,
    /// The agent's layer, while there is one.
    upper: Option<PathBuf>,
    edits: TestEdits,
    flipped_texts: Vec<String>,
}

/// The layer of one attempt.
pub struct AttemptLayer<'a> {
    pub lane: usize,
    /// The folder that is to keep the discarded edits.
    pub discards: PathBuf,
    pub upper: &'a Path,
    /// The project as it was when the run started.
    pub baseline: &'a Baseline,
    /// `None` for a run that was cut off, whose copies went with its process.
    pub originals: Option<&'a Originals<'a>>,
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
        stop: &Stop,
    ) -> Result<Self> {
        let seal = Seal {
            contract: context.contract,
            zones: &context.survey.zones,
            baseline: layer.baseline,
            blobs: &context.blobs,
            patience: &Patience::until(stop),
        };
        let failed = || {
            format!(
                "cannot collect the agent's changes to {}",
                context.contract.root
            )
        };
        let sealed = seal
            .run(layer.upper, &layer.discards)
            .with_context(failed)?;
        let (changes, lost_bases) = match layer.originals {
            Some(originals) => bases::restore(&sealed, originals, stop)?,
            None => (sealed.changes, sealed.conflicts),
        };
        let rebased = context.rebase(&changes, &lost_bases, &ChangeSet::default())?;
        let facts = Facts {
            changes: change_rows(&rebased.changes, &lost_bases, &context.blobs)?,
            violations: sealed.violations,
            discarded: sealed.discarded,
            conflicts: rebased.conflicts,
            three_way: rebased.combined,
            ..context.new_facts(layer.lane)
        };
        Ok(Self {
            changes: rebased.changes,
            lost_bases,
            moved_repositories: sealed.moved_repositories,
            facts,
            upper: Some(layer.upper.to_owned()),
            ..Self::default()
        })
    }

    /// Changes that were stored earlier, with the facts that still hold of them.
    pub fn from_stored(changes: ChangeSet, facts: Facts) -> Self {
        Self {
            changes,
            facts,
            ..Self::default()
        }
    }

    /// Takes in what `probe` finds out about its changes.
    pub fn probe(
        &mut self,
        context: &RunContext<'_>,
        probe: impl FnOnce(&ChangeSet) -> Result<Probed>,
    ) -> Result<()> {
        let started = Instant::now();
        let probed = probe(&self.changes)?;
        self.probes_started = probed.started;
        self.facts.probes = probed.results;
        self.facts.test_changes = probed.edits.paths.clone();
        self.facts
            .timeline
            .push(context.phase_since("probes", started));
        self.edits = probed.edits;
        self.flipped_texts = probed.flipped_texts;
        Ok(())
    }

    /// One run's `changes` and `facts`, with the results of the probes that ran on this candidate, which holds them.
    pub fn part(
        &self,
        context: &RunContext<'_>,
        changes: ChangeSet,
        mut facts: Facts,
    ) -> Result<Self> {
        facts.probes = self.facts.probes.clone();
        facts.timeline.extend(self.facts.timeline.clone());
        if changes != self.changes {
            // What several runs fix together is no evidence for any one of them.
            facts
                .probes
                .iter_mut()
                .for_each(|probe| probe.confirmation.forget_fixes());
        }
        let mut edits = TestEdits::default();
        if self.probes_started.is_some() {
            edits = test_edits::find(context, &changes)?;
            facts.test_changes = edits.paths.clone();
        }
        Ok(Self {
            edits,
            flipped_texts: self.flipped_texts.clone(),
            ..Self::from_stored(changes, facts)
        })
    }

    /// Adds the findings of all checks to the facts.
    pub fn check(&mut self, context: &RunContext<'_>, uncommitted: &UncommittedWork) -> Result<()> {
        let host_uses = host_use::find(context, &self.changes)?;
        let leaks = variables::leaks(context, &self.changes)?;
        let agent_rebuilt_output = self.has_agent_rebuilt_output();
        let facts = &mut self.facts;
        facts.runs_on_host = host_uses.iter().map(Explained::to_note).collect();
        facts.leaks.extend(leaks.iter().map(Explained::to_note));
        facts.leaks.dedup();
        facts.findings = checks::run_all(&CheckInput {
            changes: &self.changes,
            discarded: &facts.discarded,
            blocked: &facts.blocked,
            uncommitted,
            left_in_git: &facts.agent.left_in_git,
            moved_repositories: &self.moved_repositories,
            earlier_conflicts: &self.earlier_conflicts,
            host_uses: &host_uses,
            leaks: &leaks,
            probes: &facts.probes,
            test_changes: &facts.test_changes,
            users_test_changes: &self.edits.users_own,
            allow_test_changes: facts.allow_test_changes,
            require_fix: context.contract.require_fix,
            evidence: facts.evidence(),
            profiles: context.profiles,
            sources: &self.edits.sources,
            flipped_texts: &self.flipped_texts,
            package_changes: &packages::changed(context, &self.changes)?,
            generated: &context
                .survey
                .zones
                .generated()
                .cloned()
                .collect::<Vec<_>>(),
            newly_ignored: &newly_ignored(&self.changes, &self.edits.sources),
            agent_rebuilt_output,
        });
        facts.needs_reveal = reveal::needed(context, facts);
        variables::redact_names(context, facts);
        Ok(())
    }

    fn has_agent_rebuilt_output(&self) -> bool {
        let Some(Ok(mut layer)) = self.upper.as_deref().map(Tree::open) else {
            return false;
        };
        let mut output = self.facts.probes.iter().flat_map(|probe| &probe.old_output);
        output.any(|path| layer.kind(path).is_some())
    }

    pub fn into_stored(self, context: &RunContext<'_>) -> StoredLane {
        StoredLane {
            receipt: Receipt::build(context.run.id(), context.contract, &self.facts),
            changes: self.changes,
            conflicts: self.lost_bases,
            commits: self.commits,
        }
    }
}

/// The first file that `changes` add, for each `.gitignore` that they make ignore one.
fn newly_ignored(changes: &ChangeSet, sources: &[SourceEdit]) -> Vec<RelPath> {
    let ignore_files = sources
        .iter()
        .filter(|source| source.path.name() == b".gitignore");
    let first_ignored = |file: &SourceEdit| {
        let added = changes
            .iter()
            .filter(|change| change.before.is_none() && !change.is_folder())
            .map(|change| &change.path);
        // What the change ignores is what taking it back would let go of.
        first_unignored(
            &file.path.parent(),
            file.new.as_bytes(),
            file.old.as_bytes(),
            added,
        )
        .cloned()
    };
    ignore_files.filter_map(first_ignored).collect()
}
