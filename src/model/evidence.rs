//! What a run's probes show about its changes.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// A probe or a test fails without the changes and passes with them, more than once.
    Fixed,
    NothingBroke,
    #[default]
    None,
}

/// What came of running one probe again on both trees.
#[derive(Debug, Default, Clone)]
pub struct Confirmation {
    /// The tests that failed each time without the changes, and passed each time with them.
    pub fixed: Vec<String>,
    /// The same, of a probe as a whole.
    pub is_probe_fixed: bool,
    /// The tests that gave both results on one tree.
    pub flaky: Vec<String>,
    pub is_probe_flaky: bool,
    /// What only seemed to be a fixed test: one that passes on the old code too, or a group of fixed tests.
    pub not_fixes: BTreeSet<String>,
    /// Whether it was left at one run on each tree, since the probe is slow and cannot select tests.
    pub was_too_slow: bool,
    pub planted: Planted,
}

/// What became of a test that must fail, and that was added to the run's tree.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Planted {
    #[default]
    NotTried,
    /// No profile can plant one in these tests, or the probe did not run it.
    NotRun,
    Failed,
    DidNotFail,
}

impl Confirmation {
    pub fn forget_fixes(&mut self) {
        self.fixed.clear();
        self.is_probe_fixed = false;
    }

    pub fn shows_fix(&self) -> bool {
        self.is_probe_fixed || !self.fixed.is_empty()
    }
}
