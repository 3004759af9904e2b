//! Counts the tokens in a model's answer as it goes by.

use crate::model::Tokens;
use crate::profile::Provider;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use std::collections::HashMap;

/// Finds the numbers in an answer's `"field": 123`, without parsing its JSON.
///
/// Inside a JSON string the quotes are escaped, so the model's own text cannot pass for a field.
#[derive(Default)]
pub struct UsageScanner {
    /// A stream repeats its running totals, so the largest number of each field is the one that counts.
    largest: HashMap<String, u64>,
    /// The end of the last chunk, since a field may be cut in two.
    overlap: Vec<u8>,
    /// The start of an event in base 64 whose end has not come yet.
    encoded: Vec<u8>,
}

impl UsageScanner {
    /// The counts of the answer so far, with `chunk`.
    pub fn count(&mut self, chunk: &[u8], provider: &Provider) -> Tokens {
        let fields = || {
            provider
                .input_tokens
                .iter()
                .chain(&provider.output_tokens)
                .flatten()
        };
        self.scan(chunk, fields());
        if let Some(key) = &provider.encoded_events {
            // The overlap belongs to the outer text.
            let overlap = std::mem::take(&mut self.overlap);
            for event in self.decode_events(chunk, key) {
                self.scan(&event, fields());
            }
            self.overlap = overlap;
        }
        Tokens {
            input: self.sum(&provider.input_tokens),
            output: self.sum(&provider.output_tokens),
        }
    }

    pub fn has_seen_count(&self) -> bool {
        !self.largest.is_empty()
    }

    fn decode_events(&mut self, chunk: &[u8], key: &str) -> Vec<Vec<u8>> {
        const MAX_EVENT_BYTES: usize = 1 << 20;
        let opening = format!("\"{key}\":\"");
        let bytes = [&self.encoded, chunk].concat();
        let mut events = Vec::new();
        let mut rest = &bytes[..];
        while let Some(start) = memmem::find(rest, opening.as_bytes()).map(|at| at + opening.len())
            && let Some(length) = memchr::memchr(b'"', &rest[start..])
        {
            events.extend(STANDARD.decode(&rest[start..start + length]).ok());
            rest = &rest[start + length..];
        }
        self.encoded = rest[rest.len().saturating_sub(MAX_EVENT_BYTES)..].to_vec();
        events
    }

    fn scan<'a>(&mut self, chunk: &[u8], fields: impl Iterator<Item = &'a String>) {
        /// More than a field's name and number take.
        const OVERLAP_BYTES: usize = 96;
        let bytes = [&self.overlap, chunk].concat();
        for field in fields {
            for start in memmem::find_iter(&bytes, field) {
                if bytes[..start].ends_with(b"\"")
                    && let Some(value) = bytes[start + field.len()..].strip_prefix(b"\":")
                {
                    let largest = self.largest.entry(field.clone()).or_default();
                    *largest = leading_number(value).max(*largest);
                }
            }
        }
        self.overlap = bytes[bytes.len().saturating_sub(OVERLAP_BYTES)..].to_vec();
    }

    /// The fields in one group are names for the same count. The groups add up.
    fn sum(&self, groups: &[Vec<String>]) -> u64 {
        let mut sum: u64 = 0;
        for group in groups {
            let counts = group.iter().filter_map(|field| self.largest.get(field));
            sum = sum.saturating_add(counts.copied().max().unwrap_or(0));
        }
        sum
    }
}

fn leading_number(bytes: &[u8]) -> u64 {
    let mut number: u64 = 0;
    for byte in bytes.trim_ascii_start() {
        if !byte.is_ascii_digit() {
            break;
        }
        let digit = u64::from(byte - b'0');
        number = number.saturating_mul(10).saturating_add(digit);
    }
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_and_the_counts_are_found_wherever_the_chunks_are_cut() {
        let key = "sk-0123456789ab";
        let answer = r#"{"text":"\"input_tokens\":999","error":"sk-sk-0123456789ab","usage":{"input_tokens": 120}} sk-0"#;
        let redacted = answer.replace(key, "***************");
        let groups = [vec!["input_tokens".to_owned()]];
        for size in 1..answer.len() {
            let mut redactor = crate::base::redact::Redactors::new(&[key]);
            let mut scanner = UsageScanner::default();
            let mut passed = Vec::new();
            for chunk in answer.as_bytes().chunks(size) {
                passed.extend(redactor.redact(chunk));
                scanner.scan(chunk, groups.iter().flatten());
            }
            passed.extend(redactor.finish());
            assert_eq!(String::from_utf8(passed).unwrap(), redacted);
            assert_eq!(scanner.sum(&groups), 120);
        }
    }
}
