//! Says in one line what the probes show about a run's changes.

use crate::base::text::count;
use crate::model::{Evidence, Facts, ProbeResult, TestStatus};
use std::collections::BTreeMap;

/// `None` where the probes show nothing.
pub fn summary(facts: &Facts) -> Option<String> {
    match facts.evidence() {
        Evidence::None => None,
        Evidence::NothingBroke => {
            Some("nothing broke; no test shows that the goal was met".to_owned())
        }
        Evidence::Fixed => Some(what_was_fixed(&facts.probes)),
    }
}

fn what_was_fixed(probes: &[ProbeResult]) -> String {
    let mut fixed = BTreeMap::new();
    for probe in probes {
        for id in &probe.confirmation.fixed {
            let is_new = probe.only_test_changes.is_some()
                && probe.before.tests.status(id) != Some(TestStatus::Failed);
            fixed.insert(id, is_new);
        }
    }
    let new = fixed.values().filter(|is_new| **is_new).count();
    let (number, subject) = match fixed.len() {
        0 => {
            let number = probes
                .iter()
                .filter(|probe| probe.confirmation.is_probe_fixed)
                .count();
            (number, count(number, "probe"))
        }
        all if new == all => (all, count(all, "new test")),
        all if new == 0 => (all, count(all, "test")),
        all => (all, format!("{all} tests, {new} of them new,")),
    };
    let (fails, passes) = if number == 1 {
        ("fails", "passes")
    } else {
        ("fail", "pass")
    };
    format!("{subject} {fails} without this change and {passes} with it")
}
