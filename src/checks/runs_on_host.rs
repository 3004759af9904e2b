//! Probes do not show what an editor, a hook manager, a package manager or the next agent will do with a file.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    if input.host_uses.is_empty() {
        return Vec::new();
    }
    vec![Finding::RunsOnHost(input.host_uses.to_vec())]
}
