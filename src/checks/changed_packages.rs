//! The probes run on the packages that are installed, and a fresh clone would get those that the run asks for.

use super::CheckInput;
use crate::model::{Finding, ProbeResult, ProbeStatus};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    // A failure on the old packages says as little as a pass does.
    let ran_code =
        |probe: &ProbeResult| !probe.only_reads && probe.after.status != ProbeStatus::Skipped;
    if !input.probes.iter().any(ran_code) {
        return Vec::new();
    }
    input
        .package_changes
        .iter()
        .cloned()
        .map(Finding::ChangedPackages)
        .collect()
}
