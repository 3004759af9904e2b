//! A probe that runs fewer tests than it did on the untouched project may pass because the failing ones are gone.

use super::CheckInput;
use crate::model::{
    Finding, Planted, ProbeOutcome, ProbeResult, Shortfall, TestCount, TestStatus, TestTotals,
    short_name,
};
use std::collections::HashMap;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    // Which tests there are is the user's to have changed, once they name a file of tests in the scope.
    if input.changes.is_empty() || !input.users_test_changes.is_empty() {
        return findings;
    }
    for (number, probe) in input.probes_to_check() {
        let mut shortfalls =
            Vec::from_iter(compare(probe, &probe.after, input.test_changes.is_empty()));
        if let Some(outcome) = &probe.without_test_changes
            && outcome.is_accepted()
        {
            shortfalls.extend(compare(probe, outcome, true));
        }
        shortfalls.dedup();
        findings.extend(shortfalls.into_iter().map(|shortfall| Finding::FewerTests {
            probe: number,
            shortfall,
        }));
    }
    findings
}

fn compare(probe: &ProbeResult, now: &ProbeOutcome, has_same_tests: bool) -> Option<Shortfall> {
    let before = &probe.before;
    let is_silent = now.count().is_none();
    // Some runners say more when they fail. That one fails for a planted test shows that it still runs them.
    if is_silent && !before.passed() && probe.confirmation.planted == Planted::Failed {
        return None;
    }
    // A test that was named for its failure alone cannot be expected among passes that are not named.
    let are_named = now.names_all_tests() || (before.tests.has(TestStatus::Passed) && is_silent);
    if are_named && let Some(shortfall) = compare_names(before, now, has_same_tests) {
        return Some(shortfall);
    }
    let is_settled = now.names_all_tests()
        && (before.names_all_tests() || before.was_cut_short() && !before.tests.is_empty());
    if is_settled && now.tests.has(TestStatus::Passed) {
        return None;
    }
    compare_counts(&totals(before), &totals(now), has_same_tests)
}

fn totals(outcome: &ProbeOutcome) -> TestTotals {
    let has_own_count = outcome.totals.count().is_some() && !outcome.tests.are_wrapped;
    let counted = if has_own_count {
        outcome.totals.clone()
    } else {
        outcome.count().into()
    };
    TestTotals {
        cut_short: outcome.was_cut_short(),
        ..counted
    }
}

fn compare_names(
    before: &ProbeOutcome,
    now: &ProbeOutcome,
    has_same_tests: bool,
) -> Option<Shortfall> {
    let became = |was, is| now.tests.changed(&before.tests, was, is);
    let skipped = [
        became(TestStatus::Failed, Some(TestStatus::Skipped)),
        became(TestStatus::Passed, Some(TestStatus::Skipped)),
    ]
    .concat();
    if !skipped.is_empty() {
        return Some(Shortfall::NowSkipped(skipped));
    }
    let gone = |was: TestStatus| {
        // With other tests, any new one may be an old one under another name. The round with the old tests tells.
        let key = |id: &String| {
            if has_same_tests {
                shape(id, was)
            } else {
                String::new()
            }
        };
        let mut new_passes = HashMap::<String, usize>::new();
        let is_new_pass =
            |&(_, is, was): &(_, _, Option<_>)| is == TestStatus::Passed && was.is_none();
        for (id, ..) in now.tests.beside(&before.tests).filter(is_new_pass) {
            *new_passes.entry(key(id)).or_default() += 1;
        }
        let mut without_successor = Vec::new();
        for id in became(was, None) {
            match new_passes.get_mut(&key(&id)) {
                Some(left) if *left > 0 => *left -= 1,
                _ => without_successor.push(id),
            }
        }
        Some(without_successor).filter(|ids| !ids.is_empty())
    };
    let unproven = gone(TestStatus::Failed).map(Shortfall::NotSeenToPass);
    unproven.or_else(|| gone(TestStatus::Passed).map(Shortfall::Vanished))
}

/// What stays of an id when its file moves. A test that passed may also hold an address, a time or a random parameter,
/// but one that failed has to pass with the very parameter that it failed with.
fn shape(id: &str, was: TestStatus) -> String {
    if was == TestStatus::Failed {
        let name = id.rsplit(" > ").next().unwrap_or(id);
        return name.rsplit("::").next().unwrap_or(name).to_owned();
    }
    let name = short_name(id);
    let name = name.rsplit("::").next().unwrap_or(name);
    let words = name.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect()
}

/// With `has_same_tests`, no test file was added that could shift the order of the suites.
fn compare_counts(
    before: &TestTotals,
    now: &TestTotals,
    has_same_tests: bool,
) -> Option<Shortfall> {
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
    // A test that the run adds may well be skipped here.
    let are_comparable = old_count_is_whole && has_same_tests;
    if are_comparable && new.skipped > old.skipped {
        return Some(Shortfall::MoreSkipped {
            before: old.skipped,
            now: new.skipped,
        });
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, outcome};
    use crate::model::{Finding, ProbeStatus, Shortfall, TestResult, TestStatus};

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
        let result = |status| TestResult::new(status, "pytest".into(), String::new());
        let probe = &mut run.probes[0];
        probe.before = outcome(ProbeStatus::Fail, &[(1, 0)]);
        probe
            .before
            .tests
            .add("test_bulk".into(), result(TestStatus::Failed));
        probe.after = outcome(ProbeStatus::Pass, &[(1, 0)]);
        probe
            .after
            .tests
            .add("test_other".into(), result(TestStatus::Passed));
        assert_eq!(
            run.findings(),
            fewer(Shortfall::NotSeenToPass(vec!["test_bulk".into()]))
        );
    }
}
