//! A nested repository's `.git` never merges, so when its folder moves, its history stays behind.

use super::CheckInput;
use crate::model::Finding;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    input
        .moved_repositories
        .iter()
        .cloned()
        .map(Finding::MovedRepository)
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::checks::example::{Example, path};
    use crate::model::Finding;

    #[test]
    fn it_is_found_even_if_tests_may_change() {
        let mut run = Example::honest_fix();
        run.moved_repositories.push(path("vendor/lib"));
        run.allow_test_changes = true;
        assert_eq!(
            run.findings(),
            [Finding::MovedRepository(path("vendor/lib"))]
        );
    }
}
