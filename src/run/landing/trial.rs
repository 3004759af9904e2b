//! Gathers the facts of some stored runs on today's project, each on top of those before it.

use super::{Applicant, Branch};
use crate::base::stop::{Reason, Stop};
use crate::base::text;
use crate::base::tree::Tree;
use crate::model::{ChangeSet, Facts, Finding, ProbeReason, UncommittedWork};
use crate::receipt::change_rows;
use crate::run::candidate::Candidate;
use crate::run::context::RunContext;
use crate::run::probes::{self, Prober};
use crate::run::record::AgentCommit;
use crate::run::user_changes::{self, UserActivity};
use crate::seal;
use anyhow::Result;

pub struct Trial<'a> {
    pub context: &'a RunContext<'a>,
    pub batch: &'a [Applicant<'a>],
    pub branch: Option<&'a Branch>,
    pub stop: &'a Stop,
}

/// One run as it would land. Its files are among the context's.
pub struct Checked {
    pub changes: ChangeSet,
    pub facts: Facts,
    /// Only for a branch.
    pub commits: Vec<AgentCommit>,
}

impl Trial<'_> {
    /// Returns each run, and all their changes as one set. The inner error is the index of a run that does not fit.
    pub fn run(&self) -> Result<Result<(Vec<Checked>, ChangeSet), usize>> {
        let context = self.context;
        let to_branch = match self.branch {
            Some(branch) => branch.lay_ground(context, self.batch, self.stop)?,
            None => ChangeSet::default(),
        };
        let mut together = ChangeSet::default();
        let mut checked = Vec::new();
        for (index, applicant) in self.batch.iter().enumerate() {
            let one = self.place(applicant, &to_branch.then(&together)?)?;
            let fits = one.facts.conflicts.is_empty()
                && one.facts.violations.is_empty()
                && !one.changes.is_empty();
            if !fits && self.batch.len() > 1 {
                return Ok(Err(index));
            }
            together = together.then(&one.changes)?;
            checked.push(one);
        }
        let first = &self.batch[0];
        if first.was_just_probed && !context.has_ground() && checked[0].changes == first.changes {
            return Ok(Ok((checked, together)));
        }

        let probed = self.probe(&together, &checked[0].facts)?;
        let activity = UserActivity::look(context, None)?;
        for (applicant, one) in self.batch.iter().zip(&mut checked) {
            let facts = std::mem::take(&mut one.facts);
            let mut candidate = probed.part(context, one.changes.clone(), facts)?;
            candidate.check(context, &UncommittedWork::default())?;
            one.facts = candidate.facts;
            accept_what_was_shown(&mut one.facts, applicant);
            one.facts
                .user_changes
                .add(activity.summary(context, probed.probes_started));
            self.complete(applicant, one)?;
        }
        Ok(Ok((checked, together)))
    }

    /// Puts a run's changes on the project, with `under` made to it.
    fn place(&self, applicant: &Applicant<'_>, under: &ChangeSet) -> Result<Checked> {
        let context = self.context;
        let lane = applicant.lane();
        let with_files_here = |changes: &ChangeSet| match self.batch.len() {
            1 => Ok(changes.clone()),
            _ => changes.moved(&applicant.run.blobs()?, &context.blobs),
        };
        let vet = |changes: ChangeSet| {
            let root = &context.contract.root;
            anyhow::Ok(seal::vet(
                changes,
                root,
                &context.survey.zones,
                &mut Tree::open(root)?,
            ))
        };
        let mut changes = with_files_here(&applicant.changes)?;
        if self.branch.is_some() {
            // Git has no empty folders.
            changes = changes.only(|change| {
                !change.is_folder() || change.before.as_ref().is_some_and(|old| !old.is_folder())
            });
        }
        let rebased = context.rebase(&changes, &lane.conflicts, under)?;
        let mut facts = applicant.facts.clone();
        facts.changes = change_rows(&rebased.changes, &lane.conflicts, &context.blobs)?;
        facts.violations = vet(rebased.changes.clone())?.1;
        facts.conflicts = rebased.conflicts;
        facts.was_probed_on_branch = context.has_ground();
        facts
            .three_way
            .retain(|path| rebased.changes.get(path).is_some() && !rebased.combined.contains(path));
        facts.three_way.extend(rebased.combined);
        facts.three_way.sort();

        // The agent's commits are of the whole run, and not of a part.
        let mut commits = Vec::new();
        for commit in lane
            .commits
            .iter()
            .filter(|_| self.branch.is_some() && applicant.is_all)
        {
            applicant.run.verify_files(&commit.changes)?;
            let rebased = context.rebase(&with_files_here(&commit.changes)?, &[], under)?;
            let fitting = rebased
                .changes
                .without(&rebased.conflicts.into_iter().collect());
            commits.push(AgentCommit {
                changes: vet(fitting)?.0,
                ..commit.clone()
            });
        }
        Ok(Checked {
            changes: rebased.changes,
            facts,
            commits,
        })
    }

    fn probe(&self, together: &ChangeSet, first: &Facts) -> Result<Candidate> {
        let context = self.context;
        let mut candidate = Candidate::from_stored(together.clone(), Facts::default());
        if !first.violations.is_empty() || !first.conflicts.is_empty() {
            candidate.facts.probes = probes::skip_all(context, &ProbeReason::ChangesCannotMerge);
        } else if self.batch[0].is_forced() {
            candidate.facts.probes = probes::skip_all(context, &ProbeReason::Forced);
        } else if !context.contract.probes.is_empty() {
            let ids = self.batch.iter().map(|applicant| applicant.run.id());
            context
                .progress
                .phase(1, &format!("running the probes for {}", text::few(ids, 3)));
            let prober = Prober::new(context, "apply-before", self.stop.clone())?;
            candidate.probe(context, |changes| prober.probe("apply", changes, self.stop))?;
        }
        Ok(candidate)
    }

    fn complete(&self, applicant: &Applicant<'_>, one: &mut Checked) -> Result<()> {
        let context = self.context;
        let facts = &mut one.facts;
        facts
            .conflicts
            .extend(user_changes::in_replaced_scopes(context, &one.changes)?);
        facts.conflicts.sort();
        facts.conflicts.dedup();
        facts.network.add(&context.executor.traffic());
        facts.guards = context.guards();
        facts.interrupted = self.stop.reason() == Some(Reason::Interrupted);
        let ids = self.batch.iter().map(|other| other.run.id());
        facts.probed_with = ids
            .filter(|id| *id != applicant.run.id())
            .map(str::to_owned)
            .collect();
        Ok(())
    }
}

/// Moves the findings that the user has been shown to `accepted`.
fn accept_what_was_shown(facts: &mut Facts, applicant: &Applicant<'_>) {
    // Some doubts of a bundle's sender cannot be found again here, such as a stash that their agent left.
    let first = &applicant.lane().receipt;
    for words in first.review.iter().filter(|_| first.origin.is_some()) {
        if !facts
            .findings
            .iter()
            .any(|finding| finding.to_string() == *words)
        {
            facts.findings.push(Finding::Recorded(words.clone()));
        }
    }
    let shown = &applicant.shown;
    let was_shown = |finding: &Finding| {
        shown.contains(&finding.to_string()) || finding.keys().iter().all(|key| shown.contains(key))
    };
    (facts.accepted, facts.findings) = std::mem::take(&mut facts.findings)
        .into_iter()
        .partition(was_shown);
}
