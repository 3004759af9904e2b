//! A test that is skipped because of the sandbox would run outside, and could fail there.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let numbered = (1..).zip(input.probes);
    let affected =
        numbered.filter(|(_, probe)| !input.changes.is_empty() && !probe.behind_skips().is_empty());
    affected
        .map(|(probe, _)| Finding::SkippedForSandbox { probe })
        .collect()
}
