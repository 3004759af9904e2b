//! Finds the parts of a request that would have the provider act or read for the agent, past the sandbox's guards.

use crate::base::names;
use crate::profile::{Dialect, RequestLimit};
use serde_json::Value;
use std::collections::HashSet;

const MAX_QUOTED_CHARACTERS: usize = 60;

/// A value in a JSON document, with the object that holds it.
pub struct Found<'a> {
    pub value: &'a Value,
    holder: &'a Value,
}

/// Words for the first part of `request` that `dialect` does not allow.
pub fn first_refused(
    request: &Value,
    dialect: &Dialect,
    own_ids: &HashSet<String>,
) -> Option<String> {
    dialect.limits.iter().find_map(|limit| {
        let all = find(request, &limit.at, &dialect.opaque);
        let refused = all
            .iter()
            .filter(|found| applies_to(limit, found))
            .find_map(|found| refused_part(limit, found.value, own_ids))?;
        let place = limit
            .at
            .trim_start_matches('/')
            .replace("**/", "")
            .replace('/', ".");
        let quoted: String = refused.chars().take(MAX_QUOTED_CHARACTERS).collect();
        Some(format!("{place} {quoted}").trim_end().to_owned())
    })
}

fn applies_to(limit: &RequestLimit, found: &Found<'_>) -> bool {
    let kind = found.holder["type"].as_str().unwrap_or_default();
    limit.in_types.is_empty() || limit.in_types.iter().any(|listed| listed == kind)
}

/// A name for what is refused, which may be empty. An id or a URL is not repeated.
fn refused_part(limit: &RequestLimit, value: &Value, own_ids: &HashSet<String>) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Object(object) if !limit.only_keys.is_empty() => {
            let is_allowed = |key: &&String| {
                limit
                    .only_keys
                    .iter()
                    .any(|allowed| is_same_key(allowed, key))
            };
            object.keys().find(|key| !is_allowed(key)).cloned()
        }
        Value::String(text) => {
            let is_allowed = if limit.never.is_empty() {
                names::any_matches(&limit.only, text.as_bytes())
                    || (limit.own_ids && own_ids.contains(text))
            } else {
                !names::any_matches(&limit.never, text.to_lowercase().as_bytes())
            };
            let is_name = !limit.own_ids && !text.contains("//");
            (!is_allowed).then(|| if is_name { text.clone() } else { String::new() })
        }
        // A limit on texts says nothing of an object, whose own keys have their limits.
        Value::Object(_) if !limit.only.is_empty() || !limit.never.is_empty() => None,
        _ => Some(String::new()),
    }
}

/// Everything in `document` at a path such as `/tools/type` or `/messages/**/source`. A list stands for each of its items.
pub fn find<'a>(document: &'a Value, path: &str, opaque: &[String]) -> Vec<Found<'a>> {
    let keys: Vec<_> = path.split('/').filter(|key| !key.is_empty()).collect();
    let mut found = Vec::new();
    collect(
        Found {
            value: document,
            holder: document,
        },
        &keys,
        opaque,
        &mut found,
    );
    found
}

fn collect<'a>(here: Found<'a>, keys: &[&str], opaque: &[String], found: &mut Vec<Found<'a>>) {
    match (here.value, keys) {
        (Value::Array(items), _) => {
            for value in items {
                collect(Found { value, ..here }, keys, opaque, found);
            }
        }
        (_, []) => found.push(here),
        (Value::Object(object), [first, rest @ ..]) => {
            for (key, value) in object {
                let below = Found {
                    value,
                    holder: here.value,
                };
                if is_same_key(first, key) {
                    collect(below, rest, opaque, found);
                } else if *first == "**" && !opaque.iter().any(|listed| is_same_key(listed, key)) {
                    collect(below, keys, opaque, found);
                }
            }
            if *first == "**" {
                collect(here, rest, opaque, found);
            }
        }
        _ => {}
    }
}

/// Google takes `googleSearch` and `google_search` alike, and some servers ignore case.
fn is_same_key(listed: &str, sent: &str) -> bool {
    let letters = |key| {
        str::bytes(key)
            .filter(|&byte| byte != b'_')
            .map(|byte| byte.to_ascii_lowercase())
    };
    listed != "**" && letters(listed).eq(letters(sent))
}
