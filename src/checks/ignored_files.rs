//! A fresh clone has no ignored file, so code that newly needs one works only on this machine.

use super::CheckInput;
use crate::base::path::RelPath;
use crate::model::{Finding, SourceEdit};
use std::collections::HashMap;

/// One of these is on a line that loads another file, in the languages that the profiles know.
const LOADING_WORDS: [&str; 9] = [
    "import",
    "from",
    "require",
    "require_relative",
    "require_once",
    "include",
    "source",
    "mod",
    "load",
];

pub fn check(input: &CheckInput<'_>) -> Vec<Finding> {
    if !input.has_run_code() {
        return Vec::new();
    }
    let mut findings: Vec<_> = input
        .newly_ignored
        .iter()
        .cloned()
        .map(Finding::IgnoresOwnFile)
        .collect();
    let by_stem: HashMap<_, _> = input
        .generated
        .iter()
        .map(|path| (stem(path), path))
        .collect();
    let mut lines = Vec::new();
    for source in input.sources.iter().filter(|_| !by_stem.is_empty()) {
        for line in source
            .added
            .iter()
            .filter(|(_, text)| words(text).any(|word| LOADING_WORDS.contains(&word)))
        {
            let ignored = words(&line.1)
                .find_map(|word| by_stem.get(word).filter(|_| is_new_in(source, word)));
            lines
                .extend(ignored.map(|path| {
                    source.quote(line, &format!("it names {path}, which git ignores"))
                }));
        }
    }
    findings.extend((!lines.is_empty()).then_some(Finding::SuspectLines(lines)));
    findings
}

fn is_new_in(source: &SourceEdit, word: &str) -> bool {
    !words(&source.old).any(|old| old == word)
}

fn stem(path: &RelPath) -> String {
    let name = String::from_utf8_lossy(path.name());
    name.split('.').next().unwrap_or_default().to_owned()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
        .filter(|word| !word.is_empty())
}
