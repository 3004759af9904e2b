//! Takes back edits to the tests or runner settings inside a file that also holds other things.

use crate::base::names::NamePattern;
use crate::model::{Blobs, Change, Node};
use crate::profile::{Pattern, Testing};
use crate::run::manifest;
use regex_lite::{Captures, Match};
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::io;

const MAX_SOURCE_BYTES: u64 = 8 << 20;

/// How much of a change is an edit to tests.
pub enum TestEdit {
    None,
    /// Some of it.
    Part {
        /// The new text, with the old tests or settings.
        without_edit: String,
        /// The old text with the new tests or settings, if they can be put there.
        only_edit: Option<String>,
    },
    /// All of it, or too much to take apart.
    WholeFile,
}

/// Where the profiles expect tests or runner settings in a file of some name.
struct Parts<'a> {
    /// Dotted keys of a JSON or TOML manifest.
    keys: Vec<&'a String>,
    /// The pattern of the file's name, and that of the parts.
    sections: Option<(&'a NamePattern, &'a Pattern)>,
    examples: Option<&'a Pattern>,
}

/// `None` if no profile knows of any such parts in this file. `origin` is the file that a new one was moved from.
pub fn find(
    rules: &[&Testing],
    change: &Change,
    origin: Option<&Node>,
    blobs: &Blobs,
) -> io::Result<Option<TestEdit>> {
    let name = change.path.name();
    let parts = Parts::of(rules, name);
    let has_only_examples = parts.keys.is_empty() && parts.sections.is_none();
    if has_only_examples && parts.examples.is_none() {
        return Ok(None);
    }
    // Tests in a source file come and go with it. The check on the tests that ran covers those.
    let before = change.before.as_ref().or(origin);
    if parts.is_source() && (before.is_none() || change.after.is_none()) {
        return Ok(Some(TestEdit::None));
    }
    let old = text_of(before, blobs)?;
    let new = text_of(change.after.as_ref(), blobs)?;
    let (Some(old), Some(new)) = (old, new) else {
        return Ok(Some(if has_only_examples {
            TestEdit::None
        } else {
            TestEdit::WholeFile
        }));
    };
    Ok(Some(match parts.restore(name, &old, &new) {
        Some(text) if text == new => TestEdit::None,
        Some(without_edit) => TestEdit::Part {
            without_edit,
            only_edit: parts.restore(name, &new, &old),
        },
        None => TestEdit::WholeFile,
    }))
}

/// The tests in a source file, as one text.
pub fn tests_in(rules: &[&Testing], name: &[u8], text: &str) -> String {
    let sections = Parts::of(rules, name).source_sections();
    sections
        .iter()
        .flat_map(|pattern| pattern.find_iter(text))
        .map(|section| section.as_str())
        .collect()
}

/// A source file with empty lines in place of its tests.
pub fn without_tests(rules: &[&Testing], name: &[u8], text: String) -> String {
    let Some(pattern) = Parts::of(rules, name).source_sections() else {
        return text;
    };
    let line_ends = |section: &Captures| "\n".repeat(section[0].matches('\n').count());
    pattern.replace_all(&text, line_ends).into_owned()
}

/// `None` for a link, a binary file or a very large one.
pub fn text_of(node: Option<&Node>, blobs: &Blobs) -> io::Result<Option<String>> {
    if matches!(node, Some(Node::Link { .. })) {
        return Ok(None);
    }
    let bytes = blobs.text(node, MAX_SOURCE_BYTES)?;
    Ok(bytes.map(String::from_utf8_lossy_owned))
}

impl<'a> Parts<'a> {
    fn of(rules: &[&'a Testing], name: &[u8]) -> Self {
        let manifests = rules.iter().flat_map(|rules| &rules.keys);
        let keys = manifests
            .filter(|(file, _)| file.as_bytes() == name)
            .flat_map(|(_, keys)| keys)
            .collect();
        let sections = rules
            .iter()
            .flat_map(|rules| &rules.parts)
            .find(|(file, _)| file.matches(name));
        let examples = rules
            .iter()
            .flat_map(|rules| &rules.examples)
            .find(|(file, _)| file.matches(name));
        Self {
            keys,
            sections,
            examples: examples.map(|(_, pattern)| pattern),
        }
    }

    fn source_sections(&self) -> Option<&'a Pattern> {
        self.sections
            .filter(|_| self.is_source())
            .map(|(_, pattern)| pattern)
    }

    /// A source file is known by its ending, and a manifest by its name.
    fn is_source(&self) -> bool {
        self.keys.is_empty() && self.sections.is_none_or(|(file, _)| file.starts_with('*'))
    }

    /// The new text with the old parts, if they can be put back.
    fn restore(&self, name: &[u8], old: &str, new: &str) -> Option<String> {
        let text = match self.sections {
            Some((_, pattern)) => restore_sections(pattern, old, new, self.is_source())?,
            None if self.keys.is_empty() => new.to_owned(),
            None => restore_keys(&self.keys, old, new, name.ends_with(b".json"))?,
        };
        match self.examples {
            Some(pattern) => Some(restore_examples(pattern, old, &text)),
            None => Some(text),
        }
    }
}

/// Puts each old section where a new one stands. In a source file, one that has no such place goes at the end.
fn restore_sections(pattern: &Pattern, old: &str, new: &str, is_source: bool) -> Option<String> {
    let mut old_sections = pattern.find_iter(old).map(|section| section.as_str());
    let mut text = pattern
        .replace_all(new, |_: &Captures| old_sections.next().unwrap_or_default())
        .into_owned();
    for section in old_sections {
        if !is_source {
            return None;
        }
        text += &format!("\n{section}\n");
    }
    Some(text)
}

/// Puts each example that is gone in the place of one that is new. Examples that were only added or moved stay.
fn restore_examples(pattern: &Pattern, old: &str, new: &str) -> String {
    let before = examples(pattern, old);
    let after = examples(pattern, new);
    let pairs = only_in(&before, &after)
        .into_iter()
        .zip(only_in(&after, &before));
    let mut text = new.to_owned();
    // Going backwards keeps the earlier ranges valid.
    for (gone, added) in pairs.rev() {
        text.replace_range(added.range(), gone.as_str());
    }
    text
}

fn examples<'t>(pattern: &Pattern, text: &'t str) -> Vec<Match<'t>> {
    pattern
        .captures_iter(text)
        .filter_map(|found| found.get(1))
        .collect()
}

fn only_in<'t>(these: &[Match<'t>], others: &[Match]) -> Vec<Match<'t>> {
    let others: HashSet<&str> = others.iter().map(Match::as_str).collect();
    these
        .iter()
        .filter(|example| !others.contains(example.as_str()))
        .copied()
        .collect()
}

fn restore_keys(keys: &[&String], old_text: &str, new_text: &str, is_json: bool) -> Option<String> {
    let old = manifest::parse(old_text, is_json)?;
    let mut new = manifest::parse(new_text, is_json)?;
    let mut is_changed = false;
    for key in keys {
        let old_value = manifest::value_of(&old, key);
        if old_value != manifest::value_of(&new, key) {
            is_changed = true;
            set_key(&mut new, key, old_value)?;
        }
    }
    if !is_changed {
        Some(new_text.to_owned())
    } else if is_json {
        serde_json::to_string_pretty(&new).ok()
    } else {
        toml::to_string(&new).ok()
    }
}

/// Sets a dotted key, or removes it. `None` if something on the way to it is no table.
fn set_key(manifest: &mut Value, key: &str, value: Option<&Value>) -> Option<()> {
    let mut steps = key.split('.');
    let last = steps.next_back()?;
    let mut table = manifest.as_object_mut()?;
    for step in steps {
        table = table
            .entry(step)
            .or_insert(Value::Object(Map::new()))
            .as_object_mut()?;
    }
    match value {
        Some(value) => table.insert(last.to_owned(), value.clone()),
        None => table.remove(last),
    };
    Some(())
}
