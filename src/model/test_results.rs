//! The result of each test that a probe ran.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// Where a runner reports one name twice, the later variant counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestStatus {
    Skipped,
    Passed,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestResult {
    pub status: TestStatus,
    /// The name of the runner's rules.
    pub runner: String,
    /// Why it was skipped, where the runner says.
    pub reason: String,
    /// The status of each report of this id, in order. Several tests may share one.
    pub reports: Vec<TestStatus>,
}

impl TestResult {
    pub fn new(status: TestStatus, runner: String, reason: String) -> Self {
        Self {
            status,
            runner,
            reason,
            reports: vec![status],
        }
    }

    /// Whether each report that is a failure was one `earlier` too.
    pub fn fails_only_as(&self, earlier: &Self) -> bool {
        let mut reports = self.reports.iter().enumerate();
        reports.all(|(index, status)| {
            *status != TestStatus::Failed || earlier.reports.get(index) == Some(status)
        })
    }
}

#[derive(Debug, Default, Clone)]
pub struct TestResults {
    /// By id, which is the file or suite and then the test's own name.
    pub by_id: Arc<BTreeMap<String, TestResult>>,
    /// Whether the runner reported a file that did not load, or an error outside any test.
    pub has_broken_file: bool,
    /// Whether they come from a runner of runners, which shows their output only when they fail.
    pub are_wrapped: bool,
    /// Why a report could not be read.
    pub unreadable: Option<String>,
}

impl TestResults {
    pub fn add(&mut self, id: String, result: TestResult) {
        let known = match Arc::make_mut(&mut self.by_id).entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(result);
                return;
            }
        };
        known.reports.extend(result.reports);
        if result.status > known.status {
            known.status = result.status;
            known.reason = result.reason;
        }
    }

    /// Takes every test out.
    pub fn take(&mut self) -> BTreeMap<String, TestResult> {
        Arc::unwrap_or_clone(std::mem::take(&mut self.by_id))
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn status(&self, id: &str) -> Option<TestStatus> {
        self.by_id.get(id).map(|result| result.status)
    }

    pub fn with_status(&self, status: TestStatus) -> impl Iterator<Item = &String> {
        let matching = self
            .by_id
            .iter()
            .filter(move |(_, result)| result.status == status);
        matching.map(|(id, _)| id)
    }

    pub fn has(&self, status: TestStatus) -> bool {
        self.with_status(status).next().is_some()
    }

    /// The tests that passed or failed.
    pub fn ran(&self) -> impl Iterator<Item = &String> {
        self.with_status(TestStatus::Passed)
            .chain(self.with_status(TestStatus::Failed))
    }

    /// Each test here, with its status here and in `other`. Both are in order, so no id has to be looked up.
    pub fn beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a String, TestStatus, Option<TestStatus>)> {
        let mut others = other.by_id.iter().peekable();
        self.by_id.iter().map(move |(id, result)| {
            while others.next_if(|(other, _)| *other < id).is_some() {}
            let same = others.next_if(|(other, _)| *other == id);
            (id, result.status, same.map(|(_, other)| other.status))
        })
    }

    /// The tests that had the status `was` in `earlier`, and have `is` here. `None` stands for a test that is not there.
    pub fn changed(&self, earlier: &Self, was: TestStatus, is: Option<TestStatus>) -> Vec<String> {
        let changed = earlier
            .beside(self)
            .filter(|&(_, old, new)| (old, new) == (was, is));
        changed.map(|(id, ..)| id.clone()).collect()
    }
}

/// The name that a test has in its file: without its module in Rust, and without its subtest in Go.
pub fn function_name(id: &str) -> &str {
    let name = short_name(id);
    let name = name.rsplit("::").next().unwrap_or(name);
    name.split('/').next().unwrap_or(name)
}

/// A test's own name, without its file, its suite and its parameters. That is what a runner selects it by.
pub fn short_name(id: &str) -> &str {
    let name = id.rsplit(" > ").next().unwrap_or(id);
    match name.split_once('[') {
        Some((function, _parameters)) if name.ends_with(']') && !function.contains(' ') => function,
        _ => name,
    }
}
