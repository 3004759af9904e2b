//! One stored run that is to land, and what its history is told of the outcome.

use super::Landing;
use crate::base::path::RelPath;
use crate::contract::Contract;
use crate::merge::{Direction, Merge};
use crate::model::{ChangeSet, FORMAT, Facts, Owners, RunState, Verdict};
use crate::receipt::Receipt;
use crate::run::record::{Landed, Record, StoredLane};
use crate::store::{HistoryLine, Run};
use crate::verdict::decide;
use anyhow::Result;
use std::collections::BTreeSet;

pub struct Applicant<'a> {
    pub run: &'a Run,
    pub record: Record,
    pub status: HistoryLine,
    /// What it is probed under now.
    pub contract: Contract,
    /// The part of its lane's changes that is to land.
    pub changes: ChangeSet,
    /// Whether nothing is left to merge after these.
    pub is_all: bool,
    /// What its new receipt starts from. It names the lane.
    pub facts: Facts,
    /// The doubts that the user has been shown, and that therefore no longer hold it.
    pub shown: BTreeSet<String>,
    /// Whether the probes in `facts` ran on these changes just now.
    pub was_just_probed: bool,
    /// Whether it has already lost its turn to another run.
    pub was_overtaken: bool,
}

/// The contract under which `batch` is probed together.
pub(super) fn joint_contract(batch: &[Applicant<'_>]) -> Contract {
    let mut joint = batch[0].contract.clone();
    for applicant in &batch[1..] {
        joint.add_probes(&applicant.contract.probes);
        joint.widen_scope(&applicant.contract.scope);
    }
    joint
}

impl Applicant<'_> {
    pub fn lane(&self) -> &StoredLane {
        &self.record.lanes[self.facts.lane - 1]
    }

    /// No run is probed with another's grants, and `--require-fix` asks for evidence of the run's own.
    pub(super) fn can_share_probes(&self, other: &Self) -> bool {
        let (one, two) = (&self.contract, &other.contract);
        one.probe_settings() == two.probe_settings()
            && one.probes.is_empty() == two.probes.is_empty()
            && !one.untrusted
            && !one.require_fix
    }

    pub(super) fn is_forced(&self) -> bool {
        self.facts
            .applied
            .as_ref()
            .is_some_and(|applied| applied.forced)
    }

    pub(super) fn may_land(&self, facts: &Facts) -> bool {
        match decide(facts).verdict() {
            Verdict::Verified => true,
            Verdict::Unverified => {
                !facts.changes.is_empty() && (self.is_forced() || facts.probes.is_empty())
            }
            _ => false,
        }
    }

    fn receipt(&self, facts: &Facts) -> Receipt {
        Receipt::build(self.run.id(), &self.contract, facts)
    }

    /// The receipt of a run that does not land.
    pub fn refuse(&self, facts: &Facts) -> Result<Receipt> {
        let receipt = self.receipt(facts);
        let is_whole = self.is_all && !self.status.state.is_merged();
        let is_news = match receipt.verdict {
            // The next `apply` has to know which doubts this one has shown.
            Verdict::NeedsReview => true,
            Verdict::Verified | Verdict::Failed | Verdict::Conflict | Verdict::AlreadySatisfied => {
                is_whole
            }
            _ => facts.applied.is_none(),
        };
        if is_news {
            let stays = self.status.state.is_merged() || self.status.state == RunState::Branched;
            self.record(
                &receipt,
                if stays {
                    self.status.state
                } else {
                    RunState::Held
                },
            )?;
        }
        Ok(receipt)
    }

    pub(super) fn record_branch(&self, facts: &Facts) -> Result<Receipt> {
        let receipt = self.receipt(facts);
        self.record(&receipt, RunState::Branched)?;
        Ok(receipt.in_state(RunState::Branched))
    }

    fn record(&self, receipt: &Receipt, state: RunState) -> Result<()> {
        self.run.append(&HistoryLine {
            verdict: receipt.verdict,
            state,
            lane: receipt.lane,
            receipt: Some(self.run.add_document("receipt", receipt)?),
            ..self.status.clone()
        })
    }

    /// The inner error has the paths that were in the way.
    pub(super) fn merge(
        &self,
        landing: &Landing<'_>,
        changes: &ChangeSet,
        facts: &Facts,
    ) -> Result<Result<Receipt, Vec<RelPath>>> {
        let receipt = self.receipt(facts);
        let earlier = self.record.merged_changes(self.run, &self.status)?;
        let all = earlier.then(changes)?;
        let paths: Vec<_> = all.iter().map(|change| change.path.clone()).collect();
        let own = &self.lane().changes;
        let is_as_stored = all
            .iter()
            .all(|change| own.get(&change.path) == Some(change));
        let landed = Landed {
            format: FORMAT,
            changes: all,
        };
        let line = HistoryLine {
            root: self.contract.root.clone(),
            verdict: receipt.verdict,
            state: if self.is_all {
                RunState::Merged
            } else {
                RunState::PartlyMerged
            },
            lane: facts.lane,
            applied: (paths.len() < own.len()).then_some(paths),
            receipt: Some(self.run.add_document("receipt", &receipt)?),
            landed: (!is_as_stored)
                .then(|| self.run.add_document("landed", &landed))
                .transpose()?,
            ..self.status.clone()
        };
        let state = line.state;
        let commit_line = |mut owners: Owners| {
            if self.status.state == RunState::PartlyMerged {
                owners.extend(self.status.owners.clone());
            }
            HistoryLine { owners, ..line }
        };
        let merge = Merge {
            store: landing.store,
            run: self.run,
            root: &self.contract.root,
            changes,
            profiles: landing.profiles,
            stop: landing.stop,
        };
        let conflicts = merge.run(Direction::Apply, commit_line)?;
        Ok(if conflicts.is_empty() {
            Ok(receipt.in_state(state))
        } else {
            Err(conflicts)
        })
    }
}
