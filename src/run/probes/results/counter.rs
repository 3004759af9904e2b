//! Counts the tests in a probe's output, by the rules of the profiles.

use crate::model::{TestCount, TestTotals};
use crate::profile::{Pattern, TotalsRule};
use memchr::memmem::Finder;

const MAX_SUITES: usize = 10_000;

pub struct TestCounter<'a> {
    /// Each rule, with a searcher for the text that its lines hold.
    rules: Vec<(Finder<'a>, &'a TotalsRule)>,
    /// How many things the next summary will count that are no tests.
    miscounted: u64,
    totals: TestTotals,
}

impl<'a> TestCounter<'a> {
    pub fn new(rules: impl Iterator<Item = &'a TotalsRule>) -> Self {
        Self {
            rules: rules.map(|rule| (Finder::new(&rule.line), rule)).collect(),
            miscounted: 0,
            totals: TestTotals::default(),
        }
    }

    pub fn read_line(&mut self, line: &[u8]) {
        for rule in self.rules_for(line) {
            self.read_counts(rule, &String::from_utf8_lossy(line));
        }
    }

    pub fn has_failure(&self) -> bool {
        self.totals.failed > 0
    }

    pub fn finish(self) -> TestTotals {
        self.totals
    }

    fn rules_for(&self, line: &[u8]) -> Vec<&'a TotalsRule> {
        let applying = self
            .rules
            .iter()
            .filter(|(finder, _)| finder.find(line).is_some());
        applying.map(|(_, rule)| *rule).collect()
    }

    fn read_counts(&mut self, rule: &TotalsRule, line: &str) {
        self.totals.cut_short |= is_match(rule.cut_short.as_ref(), line);
        self.miscounted = self
            .miscounted
            .saturating_add(sum_of_matches(rule.miscounted.as_ref(), line));
        if rule.summary.is_some() && !is_match(rule.summary.as_ref(), line) {
            return;
        }
        let mut ran = sum_of_matches(rule.ran.as_ref(), line);
        let skipped = sum_of_matches(rule.skipped.as_ref(), line);
        let failed = sum_of_matches(rule.failed.as_ref(), line);
        self.totals.failed = self.totals.failed.saturating_add(failed);
        let is_summary = rule.summary.is_some();
        if is_summary {
            ran = ran.saturating_sub(std::mem::take(&mut self.miscounted));
        }
        // A runner that prints no summary has one suite, from its first test on.
        let suites = &mut self.totals.suites;
        if (is_summary && suites.len() < MAX_SUITES) || (suites.is_empty() && ran > 0) {
            suites.push(TestCount::default());
        }
        let Some(suite) = suites.last_mut() else {
            return;
        };
        suite.ran = suite.ran.saturating_add(ran);
        suite.skipped = suite.skipped.saturating_add(skipped);
        if rule.ran_includes_skipped {
            suite.ran = suite.ran.saturating_sub(skipped);
        }
    }
}

fn is_match(pattern: Option<&Pattern>, line: &str) -> bool {
    pattern.is_some_and(|pattern| pattern.is_match(line))
}

/// Each match adds the number in its first group, or 1 if it has no group.
fn sum_of_matches(pattern: Option<&Pattern>, line: &str) -> u64 {
    let Some(pattern) = pattern else { return 0 };
    let numbers = pattern.captures_iter(line).map(|found| match found.get(1) {
        Some(number) => number.as_str().parse().unwrap_or(0),
        None => 1,
    });
    numbers.fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests;
