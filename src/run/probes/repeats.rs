//! Says what the repeated runs of a probe show about each test that went from fail to pass.

use crate::model::{Confirmation, ProbeOutcome, ProbeStatus, TestStatus};

pub struct Repeats<'a> {
    /// The run on the old code in which the tests were first seen not to pass.
    pub first: &'a ProbeOutcome,
    pub old: &'a [ProbeOutcome],
    pub new: &'a [ProbeOutcome],
    /// One more run on the new code.
    pub with_planted: Option<&'a ProbeOutcome>,
    /// Whether these runs had only the tests in question.
    pub is_selected: bool,
    /// Whether the first run had only the changed files of tests.
    pub was_first_narrowed: bool,
}

enum Shown {
    Fixed,
    Flaky,
    /// It passes on the old code too, once it gets to run there as the probe runs it.
    NeverBroken,
    Nothing,
}

impl Repeats<'_> {
    /// Also returns whether they show nothing about some test.
    pub fn judge(&self, flipped: &[String]) -> (Confirmation, bool) {
        let mut confirmation = Confirmation::default();
        if flipped.is_empty() {
            let has_failed = |run: &ProbeOutcome| run.status == ProbeStatus::Fail;
            confirmation.is_probe_fixed =
                self.old.iter().all(has_failed) && self.new.iter().all(ProbeOutcome::passed);
            confirmation.is_probe_flaky =
                self.old.iter().any(ProbeOutcome::passed) || self.new.iter().any(has_failed);
        }
        let mut is_open = false;
        for id in flipped {
            match self.judge_test(id) {
                Shown::Fixed => confirmation.fixed.push(id.clone()),
                Shown::Flaky => confirmation.flaky.push(id.clone()),
                Shown::NeverBroken => _ = confirmation.not_fixes.insert(id.clone()),
                Shown::Nothing => is_open = true,
            }
        }
        leave_out_groups(&mut confirmation);
        (confirmation, is_open)
    }

    fn judge_test(&self, id: &String) -> Shown {
        let passes = |run: &ProbeOutcome| run.tests.status(id) == Some(TestStatus::Passed);
        let fails = |run: &ProbeOutcome| run.tests.status(id) == Some(TestStatus::Failed);
        let on_new_code = || self.new.iter().chain(self.with_planted);
        if self.first.flaky.contains(id) {
            return Shown::Flaky;
        }
        // A test that gives one result alone and another among the rest depends on them, which is not chance.
        if self.old.iter().all(passes) && !on_new_code().any(fails) {
            return if !fails(self.first) || (self.was_first_narrowed && !self.is_selected) {
                Shown::NeverBroken
            } else if self.is_selected {
                Shown::Nothing
            } else {
                Shown::Flaky
            };
        }
        if self.is_selected && on_new_code().all(fails) && !self.old.iter().any(passes) {
            return Shown::Nothing;
        }
        if self.old.iter().any(passes) || on_new_code().any(fails) {
            return Shown::Flaky;
        }
        let cannot_pass = |run: &ProbeOutcome| {
            fails(run) || (run.tests.status(id).is_none() && failed_to_load(run))
        };
        if self.old.iter().all(cannot_pass) && self.new.iter().all(passes) {
            Shown::Fixed
        } else {
            Shown::Nothing
        }
    }
}

/// A runner that stops at its first failing test says nothing about those after it.
fn failed_to_load(run: &ProbeOutcome) -> bool {
    run.status == ProbeStatus::Fail
        && (run.tests.has_broken_file || !run.tests.has(TestStatus::Failed))
}

/// Some runners report a group of tests as one more test.
fn leave_out_groups(confirmation: &mut Confirmation) {
    let Confirmation {
        fixed, not_fixes, ..
    } = confirmation;
    let groups = fixed.iter().filter_map(|id| id.rsplit_once(" > "));
    not_fixes.extend(groups.map(|(group, _)| group.to_owned()));
    fixed.retain(|id| !not_fixes.contains(id));
}
