//! What a run added to a text file, apart from any tests in it.

use crate::base::path::RelPath;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

const MAX_QUOTED_CHARACTERS: usize = 200;

#[derive(Debug, Clone)]
pub struct SourceEdit {
    pub path: RelPath,
    pub old: String,
    pub new: String,
    /// Each line that the old text does not have so often, trimmed, with its number from 1.
    pub added: Vec<(usize, String)>,
}

/// An added line that deserves a look.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotedLine {
    pub path: RelPath,
    pub line: usize,
    pub text: String,
    pub reason: String,
}

impl SourceEdit {
    pub fn new(path: RelPath, old: String, new: String) -> Self {
        let mut old_lines = HashMap::<&str, usize>::new();
        for line in old.lines() {
            *old_lines.entry(line.trim()).or_default() += 1;
        }
        let mut added = Vec::new();
        for (number, line) in (1..).zip(new.lines().map(str::trim)) {
            match old_lines.get_mut(line) {
                Some(left) if *left > 0 => *left -= 1,
                _ if line.is_empty() => {}
                _ => added.push((number, line.to_owned())),
            }
        }
        Self {
            path,
            old,
            new,
            added,
        }
    }

    pub fn quote(&self, (line, text): &(usize, String), reason: &str) -> QuotedLine {
        QuotedLine {
            path: self.path.clone(),
            line: *line,
            text: text.chars().take(MAX_QUOTED_CHARACTERS).collect(),
            reason: reason.to_owned(),
        }
    }
}
