//! With `--require-fix`, it is not enough that nothing broke.

use super::CheckInput;
use crate::model::{Evidence, Finding};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let is_lacking = input.require_fix && input.evidence == Evidence::NothingBroke;
    Vec::from_iter(is_lacking.then_some(Finding::NoFixShown))
}
