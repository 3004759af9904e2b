//! Lands stored runs: puts their changes on today's project, probes that very tree, and merges it or commits it.
//!
//! Runs with the same settings are probed together. If that fails, each half is tried in turn.

mod applicant;
mod borrowed;
mod branch;
mod trial;

pub use applicant::Applicant;
pub use branch::Branch;

use super::context::{RunContext, RunInputs};
use crate::base::progress::Progress;
use crate::base::stop::{Reason, Stop};
use crate::contract::Contract;
use crate::merge::Turnstile;
use crate::model::Verdict;
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::store::{Run, Store, WorkFolder};
use crate::verdict::decide;
use anyhow::Result;
use trial::{Checked, Trial};

/// How often a run is probed while the user goes on saving the very files that it changes.
const MAX_TRIES: usize = 3;

pub struct Landing<'a> {
    pub store: &'a Store,
    pub profiles: &'a Profiles,
    pub progress: &'a dyn Progress,
    /// Where the changes go, if not into the working tree.
    pub branch: Option<Branch>,
    /// Whether to stop at the verdict, and land nothing.
    pub only_checks: bool,
    pub stop: &'a Stop,
}

enum Outcome {
    /// The receipts of the first few runs, or of all.
    Settled(Vec<Receipt>),
    /// The run with this index does not fit on those before it.
    Misfit(usize),
    FailedTogether,
}

impl Landing<'_> {
    /// Returns a receipt for each run. All must be locked, and of one project.
    pub fn land(&mut self, applicants: &[Applicant<'_>]) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for batch in applicants.chunk_by(Applicant::can_share_probes) {
            receipts.extend(self.bisect(batch, false)?);
        }
        Ok(receipts)
    }

    fn bisect(&mut self, batch: &[Applicant<'_>], is_known_to_fail: bool) -> Result<Vec<Receipt>> {
        let outcome = match batch.len() {
            0 => return Ok(Vec::new()),
            2.. if is_known_to_fail => Outcome::FailedTogether,
            _ => self.try_to_land(batch)?,
        };
        let mut is_rest_known_to_fail = false;
        let mut receipts = match outcome {
            Outcome::Settled(receipts) => receipts,
            Outcome::Misfit(index) => self.bisect(&batch[..index.max(1)], false)?,
            Outcome::FailedTogether => {
                let receipts = self.bisect(&batch[..batch.len() / 2], false)?;
                is_rest_known_to_fail = receipts.iter().all(Receipt::has_landed);
                receipts
            }
        };
        receipts.extend(self.bisect(&batch[receipts.len()..], is_rest_known_to_fail)?);
        Ok(receipts)
    }

    /// The first try lets other runs land meanwhile. Any later one makes them wait, so that each gets its turn.
    fn try_to_land(&mut self, batch: &[Applicant<'_>]) -> Result<Outcome> {
        let contract = applicant::joint_contract(batch);
        let turnstile = Turnstile::open(self.store, &contract.root)?;
        if batch[0].was_overtaken {
            turnstile.close(self.stop)?;
        }
        let mut tries = 0;
        loop {
            tries += 1;
            let landings = turnstile.count()?;
            let work = WorkFolder::new(self.store)?;
            // Several runs need one folder for their files and the logs.
            let shared = (batch.len() > 1)
                .then(|| Run::begin(&work, &contract.root))
                .transpose()?;
            let host = shared.as_ref().unwrap_or(batch[0].run);
            let checked = match self.check(batch, &contract, &work, host)? {
                Ok(checked) => checked,
                Err(index) => return Ok(Outcome::Misfit(index)),
            };
            let is_interrupted = checked.iter().any(|one| one.facts.interrupted);
            if self.only_checks
                || !batch
                    .iter()
                    .zip(&checked)
                    .all(|(applicant, one)| applicant.may_land(&one.facts))
            {
                if batch.len() > 1 && !is_interrupted {
                    return Ok(Outcome::FailedTogether);
                }
                let refusals = batch
                    .iter()
                    .zip(&checked)
                    .map(|(applicant, one)| applicant.refuse(&one.facts));
                return Ok(Outcome::Settled(refusals.collect::<Result<_>>()?));
            }
            turnstile.close(self.stop)?;
            if self.branch.is_none() && turnstile.count()? != landings {
                continue;
            }
            let receipts = self.put_in(batch, checked, host, &turnstile, tries >= MAX_TRIES)?;
            if !receipts.is_empty() {
                return Ok(Outcome::Settled(receipts));
            }
        }
    }

    /// The inner error is the index of the first run that has to be tried apart.
    fn check(
        &self,
        batch: &[Applicant<'_>],
        contract: &Contract,
        work: &WorkFolder,
        host: &Run,
    ) -> Result<Result<Vec<Checked>, usize>> {
        let stop = self.stop.child(Some(contract.timeout().0))?;
        let inputs = RunInputs {
            contract,
            profiles: self.profiles,
            store: self.store,
            progress: self.progress,
        };
        let branch = self.branch.as_ref();
        let tried = RunContext::with(inputs, work, host, |context| {
            Trial {
                context,
                batch,
                branch,
                stop: &stop,
            }
            .run()
        })?;
        let (mut checked, together) = match tried {
            Ok(tried) => tried,
            Err(index) => return Ok(Err(index)),
        };
        let could_land = |(applicant, one): (&Applicant<'_>, &Checked)| {
            applicant.may_land(&one.facts) && !applicant.is_forced()
        };
        if batch.iter().zip(&checked).all(could_land) {
            let overtakers = borrowed::overtakers(self.store, batch, branch)?;
            let results = borrowed::probe(inputs, host, &overtakers, &together, branch, &stop)?;
            for one in &mut checked {
                one.facts.overtaken_by = overtakers.iter().map(|(id, _)| id.clone()).collect();
                // Another run's probe can hold a run that has none, and cannot verify it.
                let has_own = decide(&one.facts).verdict() == Verdict::Verified;
                let counted = results
                    .iter()
                    .filter(|result| has_own || !result.after.is_accepted());
                one.facts.probes.extend(counted.cloned());
                one.facts.interrupted = stop.reason() == Some(Reason::Interrupted);
            }
        }
        Ok(Ok(checked))
    }

    /// Lands the runs in order. It stops before one whose files the user has just changed, unless this is the last try.
    fn put_in(
        &mut self,
        batch: &[Applicant<'_>],
        checked: Vec<Checked>,
        host: &Run,
        turnstile: &Turnstile<'_>,
        is_last_try: bool,
    ) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for (
            applicant,
            Checked {
                mut changes,
                mut facts,
                commits,
            },
        ) in batch.iter().zip(checked)
        {
            let blobs = host.blobs()?;
            if batch.len() > 1 {
                applicant.run.copy_logs_of(host)?;
            }
            if let Some(branch) = &mut self.branch {
                facts.branch = Some(branch.commit(
                    applicant,
                    decide(&facts).verdict(),
                    &commits,
                    &changes,
                    &blobs,
                )?);
                receipts.push(applicant.record_branch(&facts)?);
                continue;
            }
            if batch.len() > 1 {
                changes = changes.moved(&blobs, &applicant.run.blobs()?)?;
            }
            turnstile.add_one()?;
            match applicant.merge(self, &changes, &facts)? {
                Ok(receipt) => receipts.push(receipt),
                Err(conflicts) => {
                    if is_last_try {
                        facts.conflicts = conflicts;
                        receipts.push(applicant.refuse(&facts)?);
                    }
                    break;
                }
            }
        }
        Ok(receipts)
    }
}
