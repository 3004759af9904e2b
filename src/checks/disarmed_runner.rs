//! If a test that must fail does not, then no pass of that runner means anything.

use super::CheckInput;
use crate::model::{Finding, Planted};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let disarmed = input
        .accepted_probes()
        .filter(|(_, probe)| probe.confirmation.planted == Planted::DidNotFail);
    disarmed
        .map(|(probe, _)| Finding::DisarmedRunner { probe })
        .collect()
}
