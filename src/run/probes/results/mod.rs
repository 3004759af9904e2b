//! Reads the result of each test from what a probe prints, and from the reports that it writes.

mod counter;
mod lines;
mod reports;

pub use reports::written_in;

use crate::base::lines::Lines;
use crate::base::redact::Redactors;
use crate::base::text;
use crate::model::{TestResult, TestResults, TestStatus, TestTotals};
use crate::profile::{Profiles, Runner};
use counter::TestCounter;
use lines::LineReader;
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

/// No runner reports a test in a longer line, and patterns are slow on one.
const MAX_LINE_BYTES: usize = 1000;
/// The most tests that are read of one probe.
const MAX_TESTS: usize = 500_000;

pub struct ResultReader<'a> {
    profiles: &'a Profiles,
    lines: Lines,
    counter: TestCounter<'a>,
    readers: Vec<LineReader<'a>>,
    /// The whole output, for as long as it may be a report itself.
    printed_report: Option<Vec<u8>>,
}

/// Where a probe may have left reports.
pub struct ReportPlaces<'a> {
    pub root: &'a Path,
    /// The folder for those that escrow asked for.
    pub asked: &'a Path,
    /// Those that it wrote into the project.
    pub found: Vec<std::io::Result<Vec<u8>>>,
}

impl<'a> ResultReader<'a> {
    pub fn new(profiles: &'a Profiles) -> Self {
        let runners = profiles.every(|profile| &profile.testing.runner);
        Self {
            profiles,
            lines: Lines::default(),
            counter: TestCounter::new(profiles.every(|profile| &profile.testing.totals)),
            readers: runners
                .filter(|runner| !runner.lines.is_empty())
                .map(LineReader::new)
                .collect(),
            printed_report: Some(Vec::new()),
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        if let Some(printed) = &mut self.printed_report {
            printed.extend(bytes);
        }
        self.printed_report
            .take_if(|printed| !reports::may_be_junit(printed));
        let mut lines = std::mem::take(&mut self.lines);
        lines.add(bytes, |line| self.read_line(line));
        self.lines = lines;
    }

    fn read_line(&mut self, raw: &[u8]) {
        if raw.len() > MAX_LINE_BYTES {
            return;
        }
        let line = plain(raw);
        let mut line = &line[..];
        if memchr::memmem::find(line, b"test").is_some() && line.contains(&b':') {
            for prefix in self
                .profiles
                .all()
                .flat_map(|profile| &profile.testing.line_prefix)
            {
                line = &line[prefix.find(line).map_or(0, |found| found.end())..];
            }
        }
        self.counter.read_line(line);
        for reader in &mut self.readers {
            reader.read_line(line);
        }
    }

    pub fn has_counted_failure(&self) -> bool {
        self.counter.has_failure()
    }

    /// Whether a line only says that one test passed. The end of a failure's output has better uses.
    pub fn only_reports_a_pass(&self, line: &[u8]) -> bool {
        self.readers
            .iter()
            .any(|reader| reader.is_pass(&plain(line)))
    }

    /// The output was redacted as it came, and `redactors` do that for what the reports say.
    pub fn finish(
        mut self,
        places: ReportPlaces<'_>,
        redactors: &mut Redactors,
    ) -> (TestTotals, TestResults) {
        std::mem::take(&mut self.lines).finish(|line| self.read_line(line));
        let mut results = TestResults::default();
        let mut from_output: Vec<_> = self.readers.into_iter().map(LineReader::finish).collect();
        from_output.retain(|(_, found)| !found.is_empty() || found.has_broken_file);
        results.are_wrapped = from_output.iter().any(|(runner, _)| runner.wraps);
        for (runner, found) in from_output {
            if runner.wraps || !results.are_wrapped {
                merge(&mut results, found);
            }
        }
        for runner in self.profiles.every(|profile| &profile.testing.runner) {
            merge(
                &mut results,
                reports::asked_of(runner, places.asked, places.root),
            );
        }

        // A report in the project mostly repeats what is known, under other ids. Then only news of a failure counts.
        let is_known = !results.is_empty();
        let is_known_to_fail = results.has(TestStatus::Failed) || results.has_broken_file;
        let printed = self
            .printed_report
            .filter(|printed| reports::is_junit(printed));
        for report in places.found.into_iter().chain(printed.map(Ok)) {
            let mut found = reports::read_junit(&Runner::default(), report);
            if is_known {
                Arc::make_mut(&mut found.by_id)
                    .retain(|_, result| result.status == TestStatus::Failed && !is_known_to_fail);
                found.unreadable = None;
            }
            merge(&mut results, found);
        }
        if !redactors.is_empty() {
            redact(&mut results, redactors);
        }
        (self.counter.finish(), results)
    }
}

fn redact(results: &mut TestResults, redactors: &mut Redactors) {
    let mut redact =
        |text: &str| String::from_utf8_lossy_owned(redactors.redact_whole(text.as_bytes()));
    for (id, result) in results.take() {
        let reason = redact(&result.reason);
        results.add(redact(&id), TestResult { reason, ..result });
    }
}

/// A line without its colours and its end.
fn plain(line: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: u8 = 0x1b;
    if line.contains(&ESCAPE) {
        text::output(line.trim_ascii_end())
            .trim_end()
            .as_bytes()
            .to_vec()
            .into()
    } else {
        line.trim_ascii_end().into()
    }
}

fn merge(results: &mut TestResults, mut more: TestResults) {
    results.has_broken_file |= more.has_broken_file;
    results.unreadable = results.unreadable.take().or(more.unreadable.take());
    if results.is_empty() {
        std::mem::swap(&mut results.by_id, &mut more.by_id);
    }
    for (id, result) in more.take() {
        results.add(id, result);
    }
}

/// Adds one test under the id that its `parts` make, unless `runner` takes that for a whole file.
fn record(
    results: &mut TestResults,
    runner: &Runner,
    parts: &[&str],
    status: TestStatus,
    reason: &str,
) {
    const MAX_REASON_CHARACTERS: usize = 200;
    let named: Vec<_> = parts
        .iter()
        .copied()
        .filter(|part| !part.is_empty())
        .collect();
    let id = named.join(" > ");
    if runner
        .not_a_test
        .as_ref()
        .is_some_and(|pattern| pattern.is_match(id.as_bytes()))
    {
        results.has_broken_file |= status == TestStatus::Failed;
    } else if results.by_id.len() < MAX_TESTS {
        let reason = reason.chars().take(MAX_REASON_CHARACTERS).collect();
        results.add(id, TestResult::new(status, runner.name.clone(), reason));
    } else {
        results.unreadable = Some("it has more than 500,000 tests".into());
    }
}

#[cfg(test)]
mod tests;
