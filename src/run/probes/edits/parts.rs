//! Tests and runner settings inside a file that also holds other things.

use crate::base::names::NamePattern;
use crate::profile::{Pattern, Testing};
use crate::model::{Blobs, Change, Node};
use regex_lite::{Captures, Match};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashSet};
use std::io;

const MAX_SOURCE_BYTES: u64 = 8 << 20;

pub enum Parts {
    Same,
    /// The new text, with the old tests or settings.
    Restored(String),
    /// Only the whole change can be left out.
    Inseparable,
}

/// `None` if no profile knows of any such parts in this file.
pub fn restore(rules: &[&Testing], change: &Change, blobs: &Blobs) -> io::Result<Option<Parts>> {
    let name = change.path.name();
    let named = |table: fn(&Testing) -> &BTreeMap<NamePattern, Pattern>| {
        rules.iter().flat_map(|rules| table(rules)).find(|(file, _)| file.matches(name))
    };
    let keys: Vec<_> = rules
        .iter()
        .flat_map(|rules| &rules.keys)
        .filter(|(file, _)| file.as_bytes() == name)
        .flat_map(|(_, keys)| keys)
        .collect();
    let (parts, examples) = (named(|rules| &rules.parts), named(|rules| &rules.examples));
    if keys.is_empty() && parts.is_none() && examples.is_none() {
        return Ok(None);
    }
    // Tests in a source file come, go and move with it. The count watches over those.
    let is_source = keys.is_empty() && parts.is_none_or(|(file, _)| file.starts_with('*'));
    if is_source && (change.before.is_none() || change.after.is_none()) {
        return Ok(Some(Parts::Same));
    }
    let text = |node: &Option<Node>| {
        let bytes = blobs.text(node.as_ref(), MAX_SOURCE_BYTES)?.filter(|_| !matches!(node, Some(Node::Link { .. })));
        io::Result::Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    };
    let Some((old, new)) = text(&change.before)?.zip(text(&change.after)?) else {
        return Ok(Some(if parts.is_none() && keys.is_empty() { Parts::Same } else { Parts::Inseparable }));
    };
    let restored = match parts {
        Some((_, pattern)) => restore_matches(pattern, &old, &new, is_source),
        None if keys.is_empty() => Some(new.clone()),
        None => restore_keys(&keys, &old, &new, name.ends_with(b".json")),
    };
    Ok(Some(
        match restored
            .map(|text| examples.iter().fold(text, |text, (_, pattern)| restore_examples(pattern, &old, &text)))
        {
            Some(text) if text == new => Parts::Same,
            Some(text) => Parts::Restored(text),
            None => Parts::Inseparable,
        },
    ))
}

/// Puts each old part where the new one stands. In a source file, one that has no such place can go at the end.
fn restore_matches(pattern: &Pattern, old: &str, new: &str, is_source: bool) -> Option<String> {
    let mut old_parts = pattern.find_iter(old).map(|part| part.as_str());
    let text = pattern.replace_all(new, |_: &Captures| old_parts.next().unwrap_or_default()).into_owned();
    old_parts.try_fold(text, |text, part| is_source.then(|| format!("{text}\n{part}\n")))
}

/// Puts each example that is gone in the place of one that is new. Examples that were only added or moved stay.
fn restore_examples(pattern: &Pattern, old: &str, new: &str) -> String {
    fn examples<'t>(pattern: &Pattern, text: &'t str) -> Vec<Match<'t>> {
        pattern.captures_iter(text).filter_map(|found| found.get(1)).collect()
    }
    fn only_in<'t>(these: &[Match<'t>], others: &[Match]) -> Vec<Match<'t>> {
        let others: HashSet<_> = others.iter().map(Match::as_str).collect();
        these.iter().filter(|example| !others.contains(example.as_str())).copied().collect()
    }
    let (before, after, mut text) = (examples(pattern, old), examples(pattern, new), new.to_owned());
    for (gone, added) in only_in(&before, &after).into_iter().zip(only_in(&after, &before)).rev() {
        text.replace_range(added.range(), gone.as_str());
    }
    text
}

fn restore_keys(keys: &[&String], old: &str, new_text: &str, is_json: bool) -> Option<String> {
    let parse = |text: &str| match text.trim_start_matches('\u{feff}').trim() {
        "" => Some(Value::Object(Map::new())),
        text if is_json => serde_json::from_str(text).ok(),
        text => toml::from_str(text).ok(),
    };
    let (old, mut new, mut is_same) = (parse(old)?, parse(new_text)?, true);
    for key in keys {
        let pointer = format!("/{}", key.replace('.', "/"));
        if old.pointer(&pointer) != new.pointer(&pointer) {
            is_same = false;
            let mut steps = key.split('.');
            let last = steps.next_back()?;
            let table = steps.try_fold(new.as_object_mut()?, |table, step| {
                table.entry(step).or_insert(Value::Object(Map::new())).as_object_mut()
            })?;
            match old.pointer(&pointer) {
                Some(value) => table.insert(last.to_owned(), value.clone()),
                None => table.remove(last),
            };
        }
    }
    match (is_same, is_json) {
        (true, _) => Some(new_text.to_owned()),
        (_, true) => serde_json::to_string_pretty(&new).ok(),
        (_, false) => toml::to_string(&new).ok(),
    }
}
