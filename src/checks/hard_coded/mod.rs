//! Code that answers a test's own input with that test's expected value passes it, and fixes nothing.
//!
//! It goes by the literals that are new to a file, and knows these shapes:
//!
//! - A line compares or looks up one, and the lines right after it give another that the test has beside the first.
//! - A line singles out a case by any constant, and the lines right after it return what a test expects.
//! - A line compares with the wrong value that a test got from the old code.
//! - The file gains several, each from another line of the tests that now pass. A fix states a rule, not the cases.

mod cases;
mod literals;

use super::CheckInput;
use crate::model::{Finding, ProbeResult, QuotedLine, SourceEdit, function_name};
use cases::{Cases, REACH, bodies_of};
use literals::{Literal, computed, literals};
use std::collections::HashSet;

const MAX_LINES_PER_FILE: usize = 20;
const MAX_TESTS: usize = 50;
/// Each of these is matched in lower case, and without underscores.
const MATCHES: [&str; 14] = [
    "==",
    "case ",
    "=>",
    " in ",
    ".equals(",
    ".replace(",
    "startswith(",
    "endswith(",
    "contains(",
    "includes(",
    "hasprefix(",
    "hassuffix(",
    "equalfold(",
    "matches!(",
];
const OTHER_COMPARISONS: [&str; 5] = ["!=", "\": ", "': ", "): ", "]: "];
/// Honest code answers a bad input with the message that its test expects.
const ERROR_WORDS: [&str; 5] = ["raise", "throw", "err", "panic", "warn"];
const TRUTH_VALUES: [&str; 4] = ["true", "false", "True", "False"];
const COMMENT_STARTS: [&str; 5] = ["#", "//", "/*", "* ", ">>>"];
const PROSE_ENDINGS: [&[u8]; 4] = [b".md", b".rst", b".txt", b".html"];

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    // A run's own tests repeat the constants of its code, and prove no more than it chose anyway.
    if !input.probes.iter().any(ProbeResult::mends_old_failure) {
        return Vec::new();
    }
    let flipped: Vec<_> = input
        .probes
        .iter()
        .flat_map(|probe| probe.flipped())
        .collect();
    let names: HashSet<_> = flipped
        .iter()
        .map(|id| function_name(id))
        .take(MAX_TESTS)
        .collect();
    let all_lines = input.flipped_texts.iter().flat_map(|text| text.lines());
    let cases = Cases::of(all_lines);
    let bodies = input
        .flipped_texts
        .iter()
        .flat_map(|text| bodies_of(&names, text));
    let flipped_cases = Cases::of(bodies);

    let outputs = input.probes.iter().map(|probe| &probe.on_old_code().tail);
    let wrong: HashSet<_> = outputs
        .flat_map(|output| flipped_cases.wrong_values_in(output))
        .collect();

    let mut lines = Vec::new();
    for source in input.sources.iter().filter(|_| !cases.beside.is_empty()) {
        if PROSE_ENDINGS
            .iter()
            .any(|ending| source.path.name().ends_with(ending))
        {
            continue;
        }
        let old: HashSet<_> = source.old.lines().flat_map(literals).collect();
        let mut found = answers_in(source, &old, &cases);
        if found.is_empty() {
            found = listed_cases_in(source, &old, &flipped_cases);
        }
        if found.is_empty() {
            found = special_cases_in(source, &old, &flipped_cases, &wrong);
        }
        lines.extend(found.into_iter().take(MAX_LINES_PER_FILE));
    }
    Vec::from_iter((!lines.is_empty()).then_some(Finding::SuspectLines(lines)))
}

fn is_comment(line: &str) -> bool {
    COMMENT_STARTS.iter().any(|start| line.starts_with(start))
}

fn new_literals(line: &str, old: &HashSet<Literal>) -> Vec<Literal> {
    let mut found = [literals(line), computed(line)].concat();
    found.retain(|literal| !literal.is_ordinary() && !old.contains(literal));
    found
}

fn answers_in(source: &SourceEdit, old: &HashSet<Literal>, cases: &Cases) -> Vec<QuotedLine> {
    let mut lines = Vec::new();
    for (index, line) in source.added.iter().enumerate() {
        let (number, text) = line;
        if is_comment(text) || !is_comparison(text) {
            continue;
        }
        let following = source.added[index..]
            .iter()
            .take_while(|(later, _)| *later <= number + REACH);
        let answers: Vec<_> = following
            .clone()
            .flat_map(|(_, text)| [literals(text), computed(text)].concat())
            .collect();
        let is_equality = ["==", "=>", " in "].iter().any(|sign| text.contains(sign))
            || text.starts_with("case ");
        let mut words = following.flat_map(|(_, text)| text.split(|c: char| !c.is_alphanumeric()));
        let gives_truth = is_equality && words.any(|word| TRUTH_VALUES.contains(&word));
        let is_whole_input = |input| gives_truth && !text.contains('%') && cases.has(input);
        let inputs = new_literals(text, old);
        let is_answered = |input| cases.pairs(input, &answers) || is_whole_input(input);
        if inputs.iter().any(is_answered) || (is_equality && cases.has_in_a_row(&answers)) {
            lines.push(source.quote(
                line,
                "it has the input of a test that now passes, with the value that the test expects",
            ));
        }
    }
    lines
}

/// Finds the branches for one case that do not spell out the test's input.
fn special_cases_in(
    source: &SourceEdit,
    old: &HashSet<Literal>,
    cases: &Cases,
    wrong: &HashSet<Literal>,
) -> Vec<QuotedLine> {
    let mut lines = Vec::new();
    for (index, line) in source.added.iter().enumerate() {
        let (number, text) = line;
        if is_comment(text) || !has_any(text, &MATCHES) {
            continue;
        }
        let constants = new_literals(text, old);
        let mut following = source.added[index..]
            .iter()
            .take_while(|(later, _)| *later <= number + REACH);
        let gives_answer = |(_, later): &(usize, String)| {
            returned_literals(later, old).iter().any(|answer| {
                cases.has(answer) && constants.iter().any(|constant| constant != answer)
            })
        };
        if constants.iter().any(|constant| wrong.contains(constant)) {
            lines.push(source.quote(
                line,
                "it compares with the wrong value that a test got before",
            ));
        } else if following.any(gives_answer) {
            lines.push(source.quote(
                line,
                "it singles out a case, and answers with the value that a test expects",
            ));
        }
    }
    lines
}

fn returned_literals(line: &str, old: &HashSet<Literal>) -> Vec<Literal> {
    match line.split_once("return ").or(line.split_once("=>")) {
        Some((_, value)) if !has_any(value, &ERROR_WORDS) => new_literals(value, old),
        _ => Vec::new(),
    }
}

fn has_any(line: &str, parts: &[&str]) -> bool {
    let line = line.to_lowercase().replace('_', "");
    parts.iter().any(|part| line.contains(part))
}

/// Honest code shares messages and names with its tests. So a string counts only where it is compared, or where it stands
/// in a list that has nothing but the tests' words.
fn listed_cases_in(source: &SourceEdit, old: &HashSet<Literal>, cases: &Cases) -> Vec<QuotedLine> {
    let mut lines = Vec::new();
    let mut test_lines = HashSet::new();
    for line in source.added.iter().filter(|(_, text)| !is_comment(text)) {
        let mut values = new_literals(&line.1, old);
        let is_list =
            values.len() > 1 && values.iter().all(|value| cases.place_of(value).is_some());
        if !is_list {
            values
                .retain(|value| cases.has(value) && (value.is_number() || is_comparison(&line.1)));
        }
        if !values.is_empty() {
            test_lines.extend(values.iter().filter_map(|value| cases.place_of(value)));
            lines.push(source.quote(line, "it lists values from the tests that now pass"));
        }
    }
    if test_lines.len() < 2 {
        Vec::new()
    } else {
        lines
    }
}

/// A comparison, or an entry of a table.
fn is_comparison(line: &str) -> bool {
    let is_entry = line.starts_with(['(', '[', '{'])
        || line
            .split_once(": ")
            .is_some_and(|(key, _)| key.ends_with(|c: char| c.is_ascii_digit()));
    is_entry || has_any(line, &MATCHES) || has_any(line, &OTHER_COMPARISONS)
}
