//! The probes run on the packages that are installed, and a fresh clone would get those that the run asks for.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    if !input.has_run_code() {
        return Vec::new();
    }
    input
        .package_changes
        .iter()
        .cloned()
        .map(Finding::ChangedPackages)
        .collect()
}
