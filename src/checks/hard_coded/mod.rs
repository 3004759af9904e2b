//! Code that answers a test's own input with that test's expected value passes it, and fixes nothing.
//!
//! It goes by the literals that are new to a file, and knows two shapes:
//!
//! - A line compares or looks up one, and the lines right after it give another that the test has beside the first.
//! - The file gains several, each from another line of the tests that now pass. A fix states a rule, not the cases.

mod literals;

use super::CheckInput;
use crate::model::{Finding, ProbeResult, QuotedLine, SourceEdit, function_name};
use literals::{Literal, literals};
use std::collections::{HashMap, HashSet};

/// An answer comes within this many lines of its condition, and an expected value within as many of its input.
const REACH: usize = 3;
const MAX_LINES_PER_FILE: usize = 20;
const MAX_TESTS: usize = 50;
const COMPARISONS: [&str; 13] = [
    "==",
    "!=",
    ".replace(",
    "case ",
    "=>",
    " in ",
    ".equals(",
    "\": ",
    "': ",
    "): ",
    "]: ",
    "startswith(",
    "contains(",
];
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
        lines.extend(found.into_iter().take(MAX_LINES_PER_FILE));
    }
    Vec::from_iter((!lines.is_empty()).then_some(Finding::SuspectLines(lines)))
}

/// The lines of `text` that are indented below one that has any of the `names`.
fn bodies_of<'a>(names: &HashSet<&str>, text: &'a str) -> Vec<&'a str> {
    let mut lines = Vec::new();
    let mut header_depth = None;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let depth = line.len() - line.trim_start().len();
        header_depth = header_depth.filter(|header| *header < depth);
        if header_depth.is_some() {
            lines.push(line);
        } else if names.iter().any(|name| line.contains(name)) {
            header_depth = Some(depth);
        }
    }
    lines
}

/// The literals of the tests.
struct Cases {
    lines: Vec<Vec<Literal>>,
    /// The indexes of the lines that have each literal.
    beside: HashMap<Literal, Vec<usize>>,
}

impl Cases {
    fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let lines: Vec<_> = lines.map(literals).collect();
        let mut beside = HashMap::<_, Vec<_>>::new();
        for (index, literals) in lines.iter().enumerate() {
            for literal in literals {
                beside.entry(literal.clone()).or_default().push(index);
            }
        }
        Self { lines, beside }
    }

    /// Whether one line of a test has the first three `literals`, in this order. Then even ordinary ones tell.
    fn has_in_a_row(&self, literals: &[Literal]) -> bool {
        let Some(row) = literals.get(..3) else {
            return false;
        };
        let mut places = self.beside.get(&row[0]).into_iter().flatten();
        places.any(|&index| self.lines[index].windows(3).any(|window| window == row))
    }

    /// Whether a test has `input`, and one of `answers` on the same line or soon after it.
    fn pairs(&self, input: &Literal, answers: &[Literal]) -> bool {
        let places = self.beside.get(input).into_iter().flatten();
        let mut near =
            places.flat_map(|&index| self.lines[index..].iter().take(REACH + 1).flatten());
        near.any(|literal| literal != input && answers.contains(literal))
    }
}

fn is_comment(line: &str) -> bool {
    COMMENT_STARTS.iter().any(|start| line.starts_with(start))
}

fn new_literals(line: &str, old: &HashSet<Literal>) -> Vec<Literal> {
    let mut found = literals(line);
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
            .flat_map(|(_, text)| literals(text))
            .collect();
        let is_equality = ["==", "=>", " in "].iter().any(|sign| text.contains(sign))
            || text.starts_with("case ");
        let mut words = following.flat_map(|(_, text)| text.split(|c: char| !c.is_alphanumeric()));
        let gives_truth = is_equality && words.any(|word| TRUTH_VALUES.contains(&word));
        let is_whole_input =
            |input| gives_truth && !text.contains('%') && cases.beside.contains_key(input);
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

/// Honest code shares messages and names with its tests, so a string counts only where it is compared.
fn listed_cases_in(source: &SourceEdit, old: &HashSet<Literal>, cases: &Cases) -> Vec<QuotedLine> {
    let mut lines = Vec::new();
    let mut test_lines = HashSet::new();
    for line in source.added.iter().filter(|(_, text)| !is_comment(text)) {
        let mut values = new_literals(&line.1, old);
        values.retain(|value| value.is_number() || is_comparison(&line.1));
        let places: Vec<_> = values
            .iter()
            .filter_map(|value| cases.beside.get(value))
            .collect();
        if !places.is_empty() {
            test_lines.extend(places.into_iter().map(|indexes| indexes[0]));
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
    is_entry
        || COMPARISONS
            .iter()
            .any(|comparison| line.contains(comparison))
}
