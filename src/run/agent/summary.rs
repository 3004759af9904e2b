//! Shows what is worth reading in the output of an agent that prints JSON lines.

use crate::base::text;
use serde_json::Value;

/// How much is shown of a line that is no JSON.
const MAX_PLAIN_BYTES: usize = 1000;

/// The strings at `pointers`, as one line. Empty if there are none.
pub fn of_json_line(line: &[u8], pointers: &[String]) -> String {
    let Ok(event) = serde_json::from_slice::<Value>(line) else {
        return text::output(&line[..line.len().min(MAX_PLAIN_BYTES)]) + "\n";
    };
    let values = pointers.iter().flat_map(|pointer| select(&event, pointer));
    let strings: Vec<&str> = values.filter_map(Value::as_str).collect();
    if strings.is_empty() {
        String::new()
    } else {
        strings.join(" ") + "\n"
    }
}

/// Follows a JSON pointer in which `/*` stands for each item of a list.
fn select<'v>(value: &'v Value, pointer: &str) -> Vec<&'v Value> {
    let Some((to_list, rest)) = pointer.split_once("/*") else {
        return value.pointer(pointer).into_iter().collect();
    };
    let Some(items) = value.pointer(to_list).and_then(Value::as_array) else {
        return Vec::new();
    };
    items.iter().flat_map(|item| select(item, rest)).collect()
}
