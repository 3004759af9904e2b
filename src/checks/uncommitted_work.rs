//! An agent that runs `git clean` or `git checkout` removes the user's uncommitted work, and git cannot bring it back.
//!
//! Moving such work, or building on it, loses nothing.

use super::CheckInput;
use crate::model::{Finding, Loss, LossReason, UncommittedFile, Version};
use similar::{Algorithm, DiffOp, DiffTag, TextDiff, capture_diff_slices_deadline};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Past this, a diff is still right, but has larger hunks.
const MAX_DIFF_TIME: Duration = Duration::from_secs(2);
/// Two lines with this share of their characters in common count as versions of one line.
const MIN_LIKENESS: f32 = 0.6;
/// Telling likeness takes a diff for each pair, so only the first lines and their first bytes are compared.
const MAX_LINES_COMPARED: usize = 50;
const MAX_BYTES_COMPARED: usize = 200;

type Lines<'a> = Vec<&'a [u8]>;

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    let work = input.uncommitted;
    let mut losses = Vec::new();
    for file in &work.files {
        if let Some(reason) = loss_in(file, &work.added_lines) {
            losses.push(Loss::new(file.path.clone(), reason));
        }
    }
    for path in &work.unknown {
        losses.push(Loss::new(path.clone(), LossReason::Unknown));
    }
    if losses.is_empty() {
        return Vec::new();
    }
    vec![Finding::LosesUncommittedWork(losses)]
}

fn loss_in(file: &UncommittedFile, added_lines: &HashSet<Vec<u8>>) -> Option<LossReason> {
    if file.was_moved {
        return None;
    }
    let committed = file.committed_text.as_deref();
    let Some(runs) = &file.runs else {
        let users = file.users.as_ref()?;
        let is_safe = users.is_committed || has_moved_with_edits(committed, users, added_lines);
        return (!is_safe).then_some(LossReason::Deleted);
    };
    let users_text = file.users.as_ref().and_then(|users| users.text.as_deref());
    if let (None, Some(users), Some(runs)) = (committed, users_text, &runs.text) {
        return is_wiped(&lines(users), &lines(runs), added_lines)
            .then_some(LossReason::Overwritten);
    }
    let is_taken_back = match (committed, users_text, &runs.text) {
        (Some(committed), Some(users), Some(runs)) if users != runs && users != committed => {
            takes_an_edit_back(&lines(committed), &lines(users), &lines(runs), added_lines)
        }
        // This is also how the user's deletion or change of mode is taken back.
        _ => runs.is_committed,
    };
    is_taken_back.then_some(LossReason::TakenBack)
}

/// Whether a file that was never committed is emptied, or written anew. Rewriting a line or two is an ordinary edit.
fn is_wiped(users: &Lines, runs: &Lines, added_lines: &HashSet<Vec<u8>>) -> bool {
    const MIN_LINES_REWRITTEN: usize = 3;
    let count = |lines: &Lines| lines.iter().filter(|line| is_telling(line)).count();
    let is_large_change = count(users) >= MIN_LINES_REWRITTEN || count(runs) == 0;
    is_large_change && takes_an_edit_back(&Vec::new(), users, runs, added_lines)
}

/// Git may have converted the line ends, so they do not count.
fn lines(text: &[u8]) -> Lines<'_> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.map(<[u8]>::trim_ascii_end).collect()
}

/// A blank line or a lone bracket turns up anywhere, and so shows nothing.
fn is_telling(line: &[u8]) -> bool {
    line.iter()
        .any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}

/// Whether at least half of the lines that only the user's version has were added to other files.
fn has_moved_with_edits(
    committed: Option<&[u8]>,
    users: &Version,
    added_lines: &HashSet<Vec<u8>>,
) -> bool {
    let committed: HashSet<_> = lines(committed.unwrap_or_default()).into_iter().collect();
    let mut own = lines(users.text.as_deref().unwrap_or_default());
    own.retain(|line| is_telling(line) && !committed.contains(line));
    let found = own
        .iter()
        .filter(|line| added_lines.contains(line.trim_ascii()));
    !own.is_empty() && found.count() * 2 >= own.len()
}

fn diff(old: &Lines, new: &Lines) -> Vec<DiffOp> {
    let deadline = Instant::now() + MAX_DIFF_TIME;
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

/// Whether, at one of the places where the user's version differs from the committed one, the run's does not.
fn takes_an_edit_back(
    committed: &Lines,
    users: &Lines,
    runs: &Lines,
    added_lines: &HashSet<Vec<u8>>,
) -> bool {
    let mut is_still_there = vec![false; committed.len()];
    let mut uncommitted_in_run = Vec::new();
    for step in diff(committed, runs) {
        if step.tag() == DiffTag::Equal {
            is_still_there[step.old_range()].fill(true);
        } else {
            uncommitted_in_run.extend(runs[step.new_range()].iter().map(|line| line.trim_ascii()));
        }
    }
    let kept: HashSet<&[u8]> = uncommitted_in_run.iter().copied().collect();
    let survives = |line: &&[u8]| kept.contains(line) || added_lines.contains(*line);
    let mut written_by_run = uncommitted_in_run;
    written_by_run.retain(|line| added_lines.contains(*line));

    let mut edits = diff(committed, users)
        .into_iter()
        .filter(|step| step.tag() != DiffTag::Equal);
    edits.any(|edit| {
        let added = users[edit.new_range()].iter().map(|line| line.trim_ascii());
        let added: Lines = added.filter(|line| is_telling(line)).collect();
        let removed = &committed[edit.old_range()];
        if added.iter().any(survives) {
            false
        } else if removed.iter().any(|line| is_telling(line)) {
            is_still_there[edit.old_range()].iter().all(|is| *is)
                || has_old_words_again(removed, &added, &written_by_run)
        } else {
            !added.is_empty() && !any_are_alike(&added, &written_by_run)
        }
    })
}

/// Whether the run wrote a line with every word of the one committed line that the user replaced, and none of theirs.
fn has_old_words_again(removed: &[&[u8]], added: &Lines, written_by_run: &Lines) -> bool {
    fn words(line: &[u8]) -> HashSet<&[u8]> {
        let pieces = line.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        pieces.filter(|word| !word.is_empty()).collect()
    }
    let ([removed], [added]) = (removed, &added[..]) else {
        return false;
    };
    let old = words(removed);
    let users_own = &words(added) - &old;
    let mut written = written_by_run
        .iter()
        .take(MAX_LINES_COMPARED)
        .map(|line| words(line));
    !users_own.is_empty() && written.any(|new| new.is_superset(&old) && new.is_disjoint(&users_own))
}

fn any_are_alike(some: &Lines, others: &Lines) -> bool {
    let are_alike = |one: &[u8], other: &[u8]| {
        let one = &one[..one.len().min(MAX_BYTES_COMPARED)];
        let other = &other[..other.len().min(MAX_BYTES_COMPARED)];
        TextDiff::from_chars(one, other).ratio() >= MIN_LIKENESS
    };
    some.iter().take(MAX_LINES_COMPARED).any(|one| {
        let mut others = others.iter().take(MAX_LINES_COMPARED);
        others.any(|other| are_alike(one, other))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::example::path;

    const COMMITTED: &str = "def a():\n    return 1\n\ndef b():\n    return 2\n";

    /// `elsewhere` is what the run added to other files.
    fn judge(
        committed: Option<&str>,
        users: Option<&str>,
        runs: Option<&str>,
        elsewhere: &str,
    ) -> Option<LossReason> {
        let version = |text: &str| Version {
            text: Some(text.into()),
            is_committed: Some(text) == committed,
        };
        let file = UncommittedFile {
            path: path("a.py"),
            committed_text: committed.map(Vec::from),
            users: users.map(version),
            runs: runs.map(version),
            was_moved: false,
        };
        let is_users = |line: &&str| users.unwrap_or_default().lines().any(|own| own == *line);
        let added = runs
            .unwrap_or_default()
            .lines()
            .filter(|line| !is_users(line));
        let added = added
            .chain(elsewhere.lines())
            .map(|line| line.trim().into());
        loss_in(&file, &added.collect())
    }

    fn judge_edit(users: &str, runs: &str) -> Option<LossReason> {
        judge(Some(COMMITTED), Some(users), Some(runs), "")
    }

    #[test]
    fn an_edit_is_taken_back_even_where_the_run_fixes_the_same_file() {
        let fixed = COMMITTED.replace("return 2", "return 3");
        for users in [
            COMMITTED.replace("return 1", "return 10"),
            COMMITTED.replace("    return 1\n", ""),
            format!("import mine\n{COMMITTED}"),
            format!("{COMMITTED}# A note to self.\n"),
        ] {
            assert_eq!(
                judge_edit(&users, COMMITTED),
                Some(LossReason::TakenBack),
                "{users}"
            );
            assert_eq!(
                judge_edit(&users, &fixed),
                Some(LossReason::TakenBack),
                "{users}"
            );
            assert_eq!(
                judge_edit(&users, &users.replace("return 2", "return 3")),
                None,
                "{users}"
            );
        }
    }

    #[test]
    fn the_users_own_lines_may_be_corrected_or_moved() {
        let changed = COMMITTED.replace("return 1", "return 10");
        assert_eq!(
            judge_edit(&changed, &COMMITTED.replace("return 1", "raise Error")),
            None
        );
        let added = format!("{COMMITTED}LIMIT = 100\n");
        assert_eq!(
            judge_edit(&added, &format!("{COMMITTED}LIMIT = 101\n")),
            None
        );
        assert_eq!(
            judge_edit(&added, &format!("LIMIT = 100\n{COMMITTED}")),
            None
        );
        assert_eq!(
            judge(
                Some(COMMITTED),
                Some(&added),
                Some(COMMITTED),
                "LIMIT = 100"
            ),
            None
        );
    }

    #[test]
    fn a_deletion_is_a_loss_unless_the_contents_are_committed_or_moved() {
        let edited = format!("{COMMITTED}LIMIT = 100\n");
        assert_eq!(
            judge(None, Some("notes\n"), None, ""),
            Some(LossReason::Deleted)
        );
        assert_eq!(
            judge(None, Some("one\ntwo\nthree\n"), None, "one\ntwo\n3"),
            None
        );
        assert_eq!(judge(Some(COMMITTED), Some(COMMITTED), None, ""), None);
        assert_eq!(
            judge(Some(COMMITTED), Some(&edited), None, COMMITTED),
            Some(LossReason::Deleted)
        );
        assert_eq!(judge(Some(COMMITTED), Some(&edited), None, &edited), None);
    }

    #[test]
    fn a_committed_line_is_known_again_after_a_small_edit() {
        let users = COMMITTED.replace("return 1", "return 99");
        let runs = COMMITTED.replace("return 1", "return 1  # second");
        assert_eq!(judge_edit(&users, &runs), Some(LossReason::TakenBack));
        assert_eq!(judge_edit(&users, &users.replace("99", "99 + 1")), None);
    }

    #[test]
    fn an_untracked_file_may_be_edited_and_not_wiped() {
        let judge = |users, runs| judge(None, Some(users), Some(runs), "");
        assert_eq!(judge("note\n", ""), Some(LossReason::Overwritten));
        assert_eq!(
            judge("one\ntwo\nthree\n", "zzz\n"),
            Some(LossReason::Overwritten)
        );
        assert_eq!(judge("one\ntwo\nthree\n", "two\nzzz\n"), None);
        assert_eq!(judge("broken\n", "fixed\n"), None);
    }

    #[test]
    fn bringing_back_a_file_that_the_user_deleted_takes_that_back() {
        assert_eq!(
            judge(Some(COMMITTED), None, Some(COMMITTED), ""),
            Some(LossReason::TakenBack)
        );
        assert_eq!(judge(Some(COMMITTED), None, Some("new\n"), ""), None);
    }
}
