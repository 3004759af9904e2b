//! Counts the tests in a probe's output. A count can only hold a run back, never pass one.

use crate::base::text;
use crate::model::TestCount;
use crate::profile::{Pattern, TotalsRule};
use memchr::memmem::Finder;
use std::collections::BTreeSet;

const MAX_SUITES: usize = 10_000;
const MAX_NAMES: usize = 1000;

#[derive(Debug, Default, Clone)]
pub struct Totals {
    /// In the order in which they ran.
    suites: Vec<TestCount>,
    /// Whether the runner gave up before it had seen every test.
    cut_short: bool,
    failed: BTreeSet<String>,
    /// Those that failed before and were not seen to pass. `None` if this output names no passing test.
    unproven: Option<BTreeSet<String>>,
}

impl Totals {
    pub fn count(&self) -> Option<TestCount> {
        (!self.suites.is_empty()).then(|| self.suites.iter().copied().sum())
    }

    /// How this falls short of `before`. With `same_tests`, no test file was added that could shift the suites' order.
    pub fn shortfall(&self, before: &Self, same_tests: bool) -> Option<String> {
        let old = before.count()?;
        let Some(all) = self.count() else {
            return Some("it printed a count of tests before, and none now".into());
        };
        // A runner that stops at the first failing suite has, once that is fixed, more suites to show.
        let grew = self.suites.len() > before.suites.len();
        let new = if grew && same_tests {
            self.suites[..before.suites.len()].iter().copied().sum()
        } else {
            all
        };
        if new.ran < old.ran {
            return Some(format!(
                "{} ran before, and {} now",
                text::count(old.ran as usize, "test"),
                new.ran
            ));
        }
        if all.ran == 0 && (before.cut_short || old.ran == 0) && all.skipped > old.skipped {
            return Some("every test was skipped".into());
        }
        if new.skipped > old.skipped && old.ran > 0 && !before.cut_short && (same_tests || !grew) {
            return Some(format!(
                "{} skipped before, and {} now",
                text::count(old.skipped as usize, "test"),
                new.skipped
            ));
        }
        let unproven = self.unproven.as_ref().filter(|names| !names.is_empty())?;
        Some(format!(
            "{} failed before and did not run now",
            text::few(unproven, 3)
        ))
    }
}

pub struct Counter<'a> {
    rules: Vec<(Finder<'a>, &'a TotalsRule)>,
    failed_before: BTreeSet<String>,
    miscounted: u64,
    totals: Totals,
}

impl<'a> Counter<'a> {
    pub fn new(rules: impl Iterator<Item = &'a TotalsRule>, before: Option<&Totals>) -> Self {
        let failed_before = before
            .map(|before| before.failed.clone())
            .unwrap_or_default();
        Self {
            rules: rules.map(|rule| (Finder::new(&rule.line), rule)).collect(),
            failed_before,
            miscounted: 0,
            totals: Totals::default(),
        }
    }

    pub fn line(&mut self, raw: &[u8]) {
        const LONGEST_SUMMARY: usize = 1000;
        if raw.len() > LONGEST_SUMMARY {
            return;
        }
        let plain = raw.contains(&0x1b).then(|| text::output(raw));
        let raw = plain
            .as_ref()
            .map_or(raw, String::as_bytes)
            .trim_ascii_end();
        for index in 0..self.rules.len() {
            if self.rules[index].0.find(raw).is_some() {
                self.apply(self.rules[index].1, &String::from_utf8_lossy(raw));
            }
        }
    }

    fn apply(&mut self, rule: &TotalsRule, line: &str) {
        let totals = &mut self.totals;
        let sum = |pattern: &Option<Pattern>| {
            let numbers = pattern
                .iter()
                .flat_map(|pattern| pattern.captures_iter(line));
            numbers
                .map(|found| {
                    found
                        .get(1)
                        .map_or(1, |number| number.as_str().parse().unwrap_or(0))
                })
                .fold(0, u64::saturating_add)
        };
        let name =
            |pattern: &Option<Pattern>| Some(pattern.as_ref()?.captures(line)?.get(1)?.as_str());
        totals.cut_short |= rule
            .cut_short
            .as_ref()
            .is_some_and(|pattern| pattern.is_match(line));
        totals.failed.extend(
            name(&rule.failed_test)
                .filter(|_| totals.failed.len() < MAX_NAMES)
                .map(str::to_owned),
        );
        if !self.failed_before.is_empty()
            && let Some(passed) = name(&rule.passed_test)
        {
            totals
                .unproven
                .get_or_insert_with(|| self.failed_before.clone())
                .remove(passed);
        }
        self.miscounted += sum(&rule.miscounted);
        match rule.summary.as_ref().map(|summary| summary.is_match(line)) {
            Some(false) => return,
            Some(true) if totals.suites.len() < MAX_SUITES => {
                totals.suites.push(TestCount::default())
            }
            _ => {}
        }
        let miscounted = if rule.summary.is_some() {
            std::mem::take(&mut self.miscounted)
        } else {
            0
        };
        let found = TestCount {
            ran: sum(&rule.ran).saturating_sub(miscounted),
            skipped: sum(&rule.skipped),
        };
        if totals.suites.is_empty() && found.ran > 0 {
            totals.suites.push(TestCount::default());
        }
        if let Some(suite) = totals.suites.last_mut() {
            *suite = [*suite, found].into_iter().sum();
            suite.ran = suite.ran.saturating_sub(if rule.ran_includes_skipped {
                found.skipped
            } else {
                0
            });
        }
    }

    /// Whether a line only says that one test passed. The end of a failure's output has better uses.
    pub fn is_noise(&self, line: &[u8]) -> bool {
        let mut patterns = self
            .rules
            .iter()
            .filter(|(finder, _)| finder.find(line).is_some())
            .filter_map(|(_, rule)| rule.passed_test.as_ref());
        patterns.any(|pattern| pattern.is_match(&String::from_utf8_lossy(line)))
    }

    pub fn finish(self) -> Totals {
        self.totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profiles;

    fn totals(output: &str, before: Option<&Totals>) -> Totals {
        let profiles = Profiles::built_in().unwrap();
        let mut counter = Counter::new(profiles.every(|profile| &profile.testing.totals), before);
        output
            .lines()
            .for_each(|line| counter.line(line.as_bytes()));
        counter.finish()
    }

    #[test]
    fn each_runners_totals_are_read() {
        for (output, ran, skipped) in [
            (
                "=========== 1 failed, 2 passed, 3 skipped, 1 warning in 0.02s ===========",
                3,
                3,
            ),
            (
                "\x1b[32m2 passed\x1b[0m, 1 xfailed\x1b[32m in 61.01s (0:01:01)\x1b[0m",
                2,
                1,
            ),
            ("no tests ran in 0.00s", 0, 0),
            (
                "SUBFAILED(x=3) t.py::T::a - no\nSUBFAILED(x=4) t.py::T::a - no\n2 failed, 1 passed, 1 subtests passed in 0.1s",
                1,
                0,
            ),
            (
                "Ran 5 tests in 0.001s\n\nFAILED (failures=1, skipped=2)",
                3,
                2,
            ),
            (
                "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured",
                4,
                1,
            ),
            (
                "     Summary [   0.004s] 3 tests run: 2 passed, 1 failed, 1 skipped",
                3,
                1,
            ),
            (
                "=== RUN   TestA\n--- PASS: TestA (0.00s)\n--- SKIP: TestB (0.00s)\n--- FAIL: TestC (0.00s)\nFAIL",
                2,
                1,
            ),
            (
                " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)",
                3,
                1,
            ),
            (
                "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 1 todo, 2 passed, 4 total",
                2,
                2,
            ),
            (
                "# tests 3\n# suites 0\n# pass 2\n# fail 0\n# cancelled 0\n# skipped 1\n# todo 0",
                2,
                1,
            ),
            (
                "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1, Time elapsed: 0.03 s\n[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1",
                2,
                1,
            ),
        ] {
            assert_eq!(
                totals(output, None).count(),
                Some(TestCount { ran, skipped }),
                "{output}"
            );
        }
        assert_eq!(
            totals("built 3 targets in 2s\nall good", None).count(),
            None
        );
    }

    #[test]
    fn suites_that_a_failure_kept_from_running_hide_nothing_and_blame_nothing() {
        let suite = |passed, failed, ignored| {
            format!("test result: ok. {passed} passed; {failed} failed; {ignored} ignored;\n")
        };
        let before = totals(&suite(2, 1, 0), None);
        assert_eq!(
            totals(&(suite(3, 0, 0) + &suite(5, 0, 2)), None).shortfall(&before, true),
            None
        );
        assert_eq!(
            totals(&(suite(2, 0, 0) + &suite(5, 0, 0)), None)
                .shortfall(&before, true)
                .unwrap(),
            "3 tests ran before, and 2 now"
        );
    }
}
