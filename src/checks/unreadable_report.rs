//! A report that cannot be read may be that of a failure.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let unreadable = input
        .accepted_probes()
        .filter_map(|(number, probe)| Some((number, probe.after.tests.unreadable.clone()?)));
    unreadable
        .map(|(probe, cause)| Finding::UnreadableReport { probe, cause })
        .collect()
}
