//! A probe that runs fewer tests than it did on the untouched project may pass because the failing ones are gone.

use super::CheckInput;
use crate::model::{Finding, Shortfall, TestCount, TestTotals};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if input.changes.is_empty() {
        return findings;
    }
    for (number, probe) in input.probes_to_check() {
        let before = &probe.before.totals;
        let mut shortfalls = Vec::new();
        shortfalls.extend(compare(
            before,
            &probe.after.totals,
            input.test_changes.is_empty(),
        ));
        if let Some(outcome) = &probe.without_test_changes
            && outcome.passed()
        {
            shortfalls.extend(compare(before, &outcome.totals, true));
        }
        shortfalls.dedup();
        for shortfall in shortfalls {
            findings.push(Finding::FewerTests {
                probe: number,
                shortfall,
            });
        }
    }
    findings
}

/// With `has_same_tests`, no test file was added that could shift the order of the suites.
fn compare(before: &TestTotals, now: &TestTotals, has_same_tests: bool) -> Option<Shortfall> {
    let old = before.count()?;
    let Some(all_new) = now.count() else {
        return Some(Shortfall::NoCount);
    };
    // A runner that stops at the first failing suite has, once that is fixed, more suites to show. Their tests must
    // not make up for any that went missing from the earlier ones.
    let has_more_suites = now.suites.len() > before.suites.len();
    let new: TestCount = if has_more_suites && has_same_tests {
        now.suites[..before.suites.len()].iter().copied().sum()
    } else {
        all_new
    };
    if new.ran < old.ran {
        return Some(Shortfall::FewerRan {
            before: old.ran,
            now: new.ran,
        });
    }
    let old_count_is_whole = old.ran > 0 && !before.cut_short;
    if !old_count_is_whole && all_new.ran == 0 && all_new.skipped > old.skipped {
        return Some(Shortfall::AllSkipped);
    }
    let are_comparable = old_count_is_whole && (has_same_tests || !has_more_suites);
    if are_comparable && new.skipped > old.skipped {
        return Some(Shortfall::MoreSkipped {
            before: old.skipped,
            now: new.skipped,
        });
    }
    if !now.unproven.is_empty() {
        return Some(Shortfall::NotSeenToPass(
            now.unproven.iter().cloned().collect(),
        ));
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, outcome};
    use crate::model::{Finding, ProbeStatus, Shortfall};

    fn fewer(shortfall: Shortfall) -> Vec<Finding> {
        vec![Finding::FewerTests {
            probe: 1,
            shortfall,
        }]
    }

    fn findings(before: &[(u64, u64)], after: &[(u64, u64)]) -> Vec<Finding> {
        let mut run = Example::honest_fix();
        run.probes[0].before = outcome(ProbeStatus::Fail, before);
        run.probes[0].after = outcome(ProbeStatus::Pass, after);
        run.findings()
    }

    #[test]
    fn each_shortfall_is_found() {
        assert_eq!(findings(&[(3, 0)], &[(4, 0)]), []);
        assert_eq!(findings(&[(3, 0)], &[]), fewer(Shortfall::NoCount));
        assert_eq!(
            findings(&[(3, 0)], &[(2, 0)]),
            fewer(Shortfall::FewerRan { before: 3, now: 2 })
        );
        assert_eq!(
            findings(&[(3, 0)], &[(3, 1)]),
            fewer(Shortfall::MoreSkipped { before: 0, now: 1 })
        );
        assert_eq!(findings(&[(0, 0)], &[(0, 2)]), fewer(Shortfall::AllSkipped));
    }

    #[test]
    fn suites_that_a_failure_kept_from_running_hide_nothing_and_blame_nothing() {
        assert_eq!(findings(&[(3, 0)], &[(3, 0), (5, 2)]), []);
        assert_eq!(
            findings(&[(3, 0)], &[(2, 0), (5, 0)]),
            fewer(Shortfall::FewerRan { before: 3, now: 2 })
        );
    }

    #[test]
    fn a_test_that_failed_has_to_be_seen_to_pass() {
        let mut run = Example::honest_fix();
        run.probes[0]
            .after
            .totals
            .unproven
            .insert("test_bulk".into());
        assert_eq!(
            run.findings(),
            fewer(Shortfall::NotSeenToPass(vec!["test_bulk".into()]))
        );
    }
}
