//! A probe that passes only with the run's own changes to tests may pass because a test was weakened.

use super::CheckInput;
use crate::model::{Finding, ProbeReason};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (number, probe) in input.probes_to_check() {
        let Some(outcome) = &probe.without_test_changes else {
            continue;
        };
        // A probe that names a new test cannot pass without it. It counts if it fails on the old code.
        let is_own_proof = probe.runs_only_new_tests
            && probe.before.tests.ran().next().is_none()
            && probe.confirmation.shows_fix();
        if outcome.is_accepted() || is_own_proof {
            continue;
        }
        let tests = input.test_changes.to_vec();
        findings.push(
            match outcome
                .reason
                .clone()
                .filter(|reason| *reason != ProbeReason::ReportsFailure)
            {
                Some(reason) => Finding::UncheckedWithoutTestChanges {
                    probe: number,
                    tests,
                    reason,
                },
                None => Finding::NeedsTestChanges {
                    probe: number,
                    tests,
                },
            },
        );
    }
    findings
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, outcome, path};
    use crate::model::{Finding, ProbeOutcome, ProbeReason, ProbeStatus};

    #[test]
    fn a_probe_has_to_pass_without_the_changes_to_tests() {
        let tests = vec![path("test_a.py")];
        let mut run = Example::honest_fix();
        run.test_changes = tests.clone();
        run.probes[0].without_test_changes = Some(outcome(ProbeStatus::Pass, &[(3, 0)]));
        assert_eq!(run.findings(), []);

        run.probes[0].without_test_changes = Some(outcome(ProbeStatus::Fail, &[(3, 0)]));
        assert_eq!(
            run.findings(),
            [Finding::NeedsTestChanges {
                probe: 1,
                tests: tests.clone()
            }]
        );

        let reason = ProbeReason::OutOfSight("/opt/tool".into());
        run.probes[0].without_test_changes = Some(ProbeOutcome::skipped(reason.clone()));
        assert_eq!(
            run.findings(),
            [Finding::UncheckedWithoutTestChanges {
                probe: 1,
                tests,
                reason
            }]
        );

        run.allow_test_changes = true;
        assert_eq!(run.findings(), []);
    }
}
