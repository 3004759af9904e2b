//! Runs the probes of the runs that have overtaken others, each under its own settings.

use super::{Applicant, Branch};
use crate::base::parallel;
use crate::base::stop::Stop;
use crate::contract::Contract;
use crate::model::{ChangeSet, ProbeOutcome, ProbeResult, TestResults};
use crate::run::context::{RunContext, RunInputs};
use crate::run::probes::Prober;
use crate::run::record::Record;
use crate::store::{Run, Store, WorkFolder};
use anyhow::Result;

/// The id and the contract of each run that landed after one of `batch` had started, the oldest first.
pub fn overtakers(
    store: &Store,
    batch: &[Applicant<'_>],
    branch: Option<&Branch>,
) -> Result<Vec<(String, Contract)>> {
    if let Some(branch) = branch {
        return Ok(branch.runs.clone());
    }
    let started = batch
        .iter()
        .filter_map(|applicant| applicant.run.created())
        .min();
    let overtaker = |run: &Run| {
        let status = run.status().ok()?;
        let is_other = batch.iter().all(|applicant| applicant.run.id() != run.id());
        if !is_other || !status.state.is_merged() || status.merged_at < started {
            return None;
        }
        let (record, _) = Record::load(run).ok()?;
        let receipt = record.receipt(run, &status, status.lane).ok()?;
        let mut contract = record.contract;
        // A probe that the user has replaced or waived vouched for nothing.
        contract.probes.retain(|probe| {
            receipt
                .probes
                .iter()
                .any(|row| row.argv == probe.argv && row.exit.is_some())
        });
        Some((run.id().to_owned(), contract))
    };
    let runs = store.runs(Some(&batch[0].contract.root))?;
    Ok(parallel::map(&runs, overtaker)
        .into_iter()
        .flatten()
        .rev()
        .collect())
}

/// The results, with `changes`, of those probes that have not just run under the contract of `inputs`.
pub fn probe(
    inputs: RunInputs<'_>,
    host: &Run,
    overtakers: &[(String, Contract)],
    changes: &ChangeSet,
    branch: Option<&Branch>,
    stop: &Stop,
) -> Result<Vec<ProbeResult>> {
    let mut results = Vec::new();
    for (number, (mut contract, owners)) in (1..).zip(group(inputs.contract, overtakers)) {
        contract.widen_scope(&inputs.contract.scope);
        inputs
            .progress
            .phase(1, "running the probes of the runs that landed meanwhile");
        let lent = RunInputs {
            contract: &contract,
            ..inputs
        };
        let probed = RunContext::with(lent, &WorkFolder::new(inputs.store)?, host, |context| {
            if let Some(branch) = branch {
                branch.lay_ground(context, &[], stop)?;
            }
            let name = format!("overtaker{number}");
            Prober::new(context, &format!("{name}-before"), stop.clone())?
                .before_and_after(&name, changes)
        })?;
        for (mut result, owner) in probed.into_iter().zip(owners) {
            result.after.is_tolerated = stop.reason().is_none() && was_broken_already(&result);
            if contract.probe_settings() != inputs.contract.probe_settings() {
                withhold_output(&mut result.before);
                withhold_output(&mut result.after);
            }
            results.push(ProbeResult {
                of_run: Some(owner),
                ..result
            });
        }
    }
    Ok(results)
}

/// One contract for each kind of settings, with the id of the run that each of its probes is from.
fn group(own: &Contract, overtakers: &[(String, Contract)]) -> Vec<(Contract, Vec<String>)> {
    let mut groups: Vec<(Contract, Vec<String>)> = Vec::new();
    for (id, contract) in overtakers {
        let settings = contract.probe_settings();
        let mut probes = contract.probes.clone();
        probes.retain(|probe| settings != own.probe_settings() || !own.probes.contains(probe));
        let known = groups
            .iter()
            .position(|(group, _)| group.probe_settings() == settings);
        let index = known.unwrap_or_else(|| {
            groups.push((settings, Vec::new()));
            groups.len() - 1
        });
        let (group, owners) = &mut groups[index];
        group.add_probes(&probes);
        group.widen_scope(&contract.scope);
        owners.resize(group.probes.len(), id.clone());
    }
    groups.retain(|(group, _)| !group.probes.is_empty());
    groups
}

/// What fails or cannot run without the changes too is not their fault.
fn was_broken_already(ProbeResult { before, after, .. }: &ProbeResult) -> bool {
    !before.passed()
        && !after.passed()
        && (!before.reports_failure()
            || before.tests.is_empty()
            || after.has_only_failures_of(before))
}

/// The probe had grants or holdouts that the reader of this run's receipt may not have.
fn withhold_output(outcome: &mut ProbeOutcome) {
    outcome.tail.clear();
    outcome.tests = TestResults::default();
    outcome.obstacles.clear();
}
