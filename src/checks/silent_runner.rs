//! A test runner that hung or crashed on the untouched project left no count to compare. One that passes has a count
//! to print, so if it still prints none, the code under test may be ending it early.

use super::CheckInput;
use crate::model::{Finding, ProbeOutcome, ProbeStatus};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (number, probe) in input.probes_to_check() {
        let is_silent = probe.before.count().is_none() && probe.after.count().is_none();
        if probe.names_runner && is_silent && hung_or_crashed(&probe.before) {
            findings.push(Finding::SilentRunner { probe: number });
        }
    }
    findings
}

fn hung_or_crashed(outcome: &ProbeOutcome) -> bool {
    let was_killed = outcome.exit.is_some_and(|exit| exit > 128);
    outcome.status == ProbeStatus::Fail && (outcome.reason.is_some() || was_killed)
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, outcome};
    use crate::model::{Finding, ProbeStatus};

    #[test]
    fn it_takes_a_runner_that_crashed_before() {
        let mut run = Example::honest_fix();
        run.probes[0].before = outcome(ProbeStatus::Fail, &[]);
        run.probes[0].after = outcome(ProbeStatus::Pass, &[]);
        run.probes[0].before.exit = Some(1);
        assert_eq!(run.findings(), []);
        run.probes[0].before.exit = Some(134);
        assert_eq!(run.findings(), [Finding::SilentRunner { probe: 1 }]);
        run.probes[0].names_runner = false;
        assert_eq!(run.findings(), []);
    }
}
