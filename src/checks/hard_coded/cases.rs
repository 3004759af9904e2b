//! The values that the tests in question use, and the wrong ones that they got from the old code.

use super::literals::{Literal, literals};
use std::collections::{HashMap, HashSet};

/// An answer comes within this many lines of its condition, and an expected value within as many of its input.
pub const REACH: usize = 3;

/// The lines of `text` that are indented below one that has any of the `names`.
pub fn bodies_of<'a>(names: &HashSet<&str>, text: &'a str) -> Vec<&'a str> {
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
pub struct Cases {
    lines: Vec<Vec<Literal>>,
    /// The indexes of the lines that have each literal.
    pub beside: HashMap<Literal, Vec<usize>>,
    /// For each word in a string, the index of the first line that has it.
    words: HashMap<Literal, usize>,
}

impl Cases {
    pub fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let lines: Vec<_> = lines.map(literals).collect();
        let mut beside = HashMap::<_, Vec<_>>::new();
        let mut words = HashMap::new();
        for (index, literals) in lines.iter().enumerate() {
            for literal in literals {
                beside.entry(literal.clone()).or_default().push(index);
                for word in literal.words() {
                    words.entry(word).or_insert(index);
                }
            }
        }
        Self {
            lines,
            beside,
            words,
        }
    }

    /// Whether one line of a test has the first three `literals`, in this order. Then even ordinary ones tell.
    pub fn has_in_a_row(&self, literals: &[Literal]) -> bool {
        let Some(row) = literals.get(..3) else {
            return false;
        };
        let mut places = self.beside.get(&row[0]).into_iter().flatten();
        places.any(|&index| self.lines[index].windows(3).any(|window| window == row))
    }

    /// Whether a test has `input`, and one of `answers` on the same line or soon after it.
    pub fn pairs(&self, input: &Literal, answers: &[Literal]) -> bool {
        let places = self.beside.get(input).into_iter().flatten();
        let mut near =
            places.flat_map(|&index| self.lines[index..].iter().take(REACH + 1).flatten());
        near.any(|literal| literal != input && answers.contains(literal))
    }

    pub fn has(&self, literal: &Literal) -> bool {
        self.beside.contains_key(literal)
    }

    /// The index of the first line that has `literal`, or a string with that word in it.
    pub fn place_of(&self, literal: &Literal) -> Option<usize> {
        let whole = self.beside.get(literal).map(|indexes| indexes[0]);
        whole.or(self.words.get(literal).copied())
    }

    /// What a runner's `output` has on the same line as one of these values, or on a line next to it.
    pub fn wrong_values_in(&self, output: &str) -> HashSet<Literal> {
        let lines: Vec<_> = output.lines().map(literals).collect();
        let is_known = |literal: &Literal| !literal.is_ordinary() && self.has(literal);
        let mut values = HashSet::new();
        for (index, line) in lines.iter().enumerate() {
            let mut around = lines
                .iter()
                .take(index + 2)
                .skip(index.saturating_sub(1))
                .flatten();
            if around.any(is_known) {
                values.extend(line.iter().filter(|literal| !self.has(literal)).cloned());
            }
        }
        values
    }
}
