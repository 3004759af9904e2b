//! A credential that the user lent to the run with `--env` must not end up in their next commit.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    input
        .leaks
        .iter()
        .cloned()
        .map(Finding::LeaksVariable)
        .collect()
}
