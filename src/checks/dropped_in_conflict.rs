//! A turn starts without the earlier changes that were in conflict. If the agent does not make them again, they are gone.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let mut paths = input.earlier_conflicts.to_vec();
    paths.retain(|path| input.changes.get(path).is_none());
    Vec::from_iter((!paths.is_empty()).then_some(Finding::DroppedInConflict(paths)))
}
