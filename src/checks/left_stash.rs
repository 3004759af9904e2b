//! A stash lies in the agent's copy of `.git`, which is thrown away. It may hold the user's work, or half of the fix.

use super::CheckInput;
use crate::model::{Finding, GitLeftover};

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    if input.left_in_git.contains(&GitLeftover::Stash) {
        vec![Finding::LeftStash]
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::example::Example;
    use crate::model::{Finding, GitLeftover};

    #[test]
    fn a_stash_holds_the_run_and_a_commit_does_not() {
        let mut run = Example::honest_fix();
        run.left_in_git = vec![GitLeftover::Commit];
        assert_eq!(run.findings(), []);
        run.left_in_git.push(GitLeftover::Stash);
        assert_eq!(run.findings(), [Finding::LeftStash]);
    }
}
