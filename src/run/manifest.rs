//! Reads the keys of a manifest in JSON or TOML.

use serde_json::{Map, Value};

/// An empty text has no keys. `None` if it is malformed.
pub fn parse(text: &str, is_json: bool) -> Option<Value> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Some(Value::Object(Map::new())),
        text if is_json => serde_json::from_str(text).ok(),
        text => toml::from_str(text).ok(),
    }
}

pub fn value_of<'m>(manifest: &'m Value, dotted_key: &str) -> Option<&'m Value> {
    dotted_key
        .split('.')
        .try_fold(manifest, |table, key| table.get(key))
}
