//! Counts the tests in a probe's output, by the rules of the profiles.

use crate::base::text;
use crate::model::{TestCount, TestTotals};
use crate::profile::{Pattern, TotalsRule};
use memchr::memmem::Finder;
use std::collections::BTreeSet;

const MAX_SUITES: usize = 10_000;
const MAX_FAILED_NAMES: usize = 1000;
/// No runner sums up in a longer line, and patterns are slow on one.
const MAX_LINE_BYTES: usize = 1000;

pub struct TestCounter<'a> {
    /// Each rule, with a searcher for the text that its lines hold.
    rules: Vec<(Finder<'a>, &'a TotalsRule)>,
    /// The tests that failed on the untouched project, and have not been seen to pass.
    awaited: BTreeSet<String>,
    names_passing_tests: bool,
    /// How many things the next summary will count that are no tests.
    miscounted: u64,
    totals: TestTotals,
}

impl<'a> TestCounter<'a> {
    /// `before` is what the same probe counted on the untouched project.
    pub fn new(rules: impl Iterator<Item = &'a TotalsRule>, before: Option<&TestTotals>) -> Self {
        Self {
            rules: rules.map(|rule| (Finder::new(&rule.line), rule)).collect(),
            awaited: before
                .map(|before| before.failed.clone())
                .unwrap_or_default(),
            names_passing_tests: false,
            miscounted: 0,
            totals: TestTotals::default(),
        }
    }

    pub fn read_line(&mut self, raw: &[u8]) {
        const ESCAPE: u8 = 0x1b;
        if raw.len() > MAX_LINE_BYTES {
            return;
        }
        let without_colours = raw.contains(&ESCAPE).then(|| text::output(raw));
        let line = without_colours
            .as_ref()
            .map_or(raw, String::as_bytes)
            .trim_ascii_end();
        for rule in self.rules_for(line) {
            let line = String::from_utf8_lossy(line);
            self.read_names(rule, &line);
            self.read_counts(rule, &line);
        }
    }

    /// Whether a line only says that one test passed. The end of a failure's output has better uses.
    pub fn only_reports_a_pass(&self, line: &[u8]) -> bool {
        let text = String::from_utf8_lossy(line);
        self.rules_for(line)
            .iter()
            .any(|rule| is_match(rule.passed_test.as_ref(), &text))
    }

    pub fn finish(self) -> TestTotals {
        let unproven = if self.names_passing_tests {
            self.awaited
        } else {
            BTreeSet::new()
        };
        TestTotals {
            unproven,
            ..self.totals
        }
    }

    fn rules_for(&self, line: &[u8]) -> Vec<&'a TotalsRule> {
        let applying = self
            .rules
            .iter()
            .filter(|(finder, _)| finder.find(line).is_some());
        applying.map(|(_, rule)| *rule).collect()
    }

    fn read_names(&mut self, rule: &TotalsRule, line: &str) {
        if self.totals.failed.len() < MAX_FAILED_NAMES
            && let Some(name) = first_group(rule.failed_test.as_ref(), line)
        {
            self.totals.failed.insert(name.to_owned());
        }
        if !self.awaited.is_empty()
            && let Some(name) = first_group(rule.passed_test.as_ref(), line)
        {
            self.names_passing_tests = true;
            self.awaited.remove(name);
        }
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

fn first_group<'t>(pattern: Option<&Pattern>, line: &'t str) -> Option<&'t str> {
    Some(pattern?.captures(line)?.get(1)?.as_str())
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
