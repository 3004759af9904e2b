//! A probe that runs on output from before the changes does not test them.

use super::CheckInput;
use crate::model::{Evidence, Finding};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut paths: Vec<_> = input
        .accepted_probes()
        .flat_map(|(_, probe)| probe.old_output.clone())
        .collect();
    paths.sort();
    paths.dedup();
    // What the changes fix is not in the old output. An agent that built it again thought that the tests need that.
    let is_ruled_out = input.evidence == Evidence::Fixed && !input.agent_rebuilt_output;
    if paths.is_empty() || input.changes.is_empty() || is_ruled_out {
        return Vec::new();
    }
    vec![Finding::OldOutput(paths)]
}
