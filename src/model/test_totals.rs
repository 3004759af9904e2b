//! The tests that a probe's output counts. A count can only hold a run back, never pass one.

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct TestCount {
    /// Tests that passed or failed.
    pub ran: u64,
    pub skipped: u64,
}

impl std::iter::Sum for TestCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            ran: sum.ran.saturating_add(count.ran),
            skipped: sum.skipped.saturating_add(count.skipped),
        })
    }
}

#[derive(Debug, Default, Clone)]
pub struct TestTotals {
    /// In the order in which they ran.
    pub suites: Vec<TestCount>,
    /// Whether the runner gave up before it had seen every test.
    pub cut_short: bool,
    pub failed: u64,
}

impl TestTotals {
    /// `None` if the output gave no count.
    pub fn count(&self) -> Option<TestCount> {
        (!self.suites.is_empty()).then(|| self.suites.iter().copied().sum())
    }
}

impl From<Option<TestCount>> for TestTotals {
    fn from(count: Option<TestCount>) -> Self {
        Self {
            suites: count.into_iter().collect(),
            ..Self::default()
        }
    }
}
