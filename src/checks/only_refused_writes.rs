//! A run that changed nothing looks as if it had nothing to do, though the scope may have kept the agent from the fix.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    if input.changes.is_empty() && !input.blocked.is_empty() {
        vec![Finding::OnlyRefusedWrites]
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, path};
    use crate::model::{BlockedTarget, BlockedWrite, ChangeSet, Finding};

    #[test]
    fn it_takes_a_refused_write_and_no_change() {
        let mut run = Example::honest_fix();
        run.blocked = vec![BlockedWrite {
            path: path("src/a"),
            target: BlockedTarget::Existing,
        }];
        assert_eq!(run.findings(), []);
        run.changes = ChangeSet::default();
        assert_eq!(run.findings(), [Finding::OnlyRefusedWrites]);
    }
}
