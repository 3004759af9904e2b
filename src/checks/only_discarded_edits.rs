//! A run whose only edits were discarded looks as if it had nothing to do, though those edits may be the fix.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let lost_work = input
        .discarded
        .iter()
        .any(|discard| discard.reason.is_somebodys_work());
    if input.changes.is_empty() && lost_work {
        vec![Finding::OnlyDiscardedEdits]
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, path};
    use crate::model::{ChangeSet, Discard, DiscardReason, Finding};

    #[test]
    fn it_takes_an_edit_that_is_somebodys_work_and_no_other_change() {
        let mut run = Example::honest_fix();
        run.discarded = vec![Discard::new(path("notes.log"), DiscardReason::Ignored)];
        assert_eq!(run.findings(), []);
        run.changes = ChangeSet::default();
        assert_eq!(run.findings(), [Finding::OnlyDiscardedEdits]);
        run.discarded[0].reason = DiscardReason::BuildProduct;
        assert_eq!(run.findings(), []);
    }
}
