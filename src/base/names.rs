//! File-name patterns, in which `*` stands for any run of bytes and every other character for itself.
//!
//! They are matched directly. A run uses hundreds of them on a few names, and compiling them would take far longer.

use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::ops::Deref;

/// One pattern. It compares, sorts and is stored as its text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NamePattern {
    text: String,
}

impl NamePattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        let mut parts = self.text.as_bytes().split(|&byte| byte == b'*');
        let Some(after_first) = name.strip_prefix(parts.next().unwrap_or_default()) else {
            return false;
        };
        let Some(last) = parts.next_back() else {
            return after_first.is_empty();
        };
        let Some(mut rest) = after_first.strip_suffix(last) else {
            return false;
        };
        for part in parts {
            match memchr::memmem::find(rest, part) {
                Some(start) => rest = &rest[start + part.len()..],
                None => return false,
            }
        }
        true
    }
}

pub fn any_matches<'a>(patterns: impl IntoIterator<Item = &'a NamePattern>, name: &[u8]) -> bool {
    patterns.into_iter().any(|pattern| pattern.matches(name))
}

/// Many patterns, each with a value. A name is tried only against those that fit its first and last bytes.
pub struct NameMap<T> {
    entries: Vec<(NamePattern, T)>,
    /// For each last byte of a name, the indexes of the entries that may match.
    by_last_byte: Vec<Vec<usize>>,
}

impl<T> NameMap<T> {
    /// The value of each pattern that matches `name`.
    pub fn find(&self, name: &[u8]) -> impl Iterator<Item = &T> {
        let last = name.last().copied().unwrap_or_default();
        let candidates = self.by_last_byte[usize::from(last)]
            .iter()
            .map(|&index| &self.entries[index]);
        candidates
            .filter(move |(pattern, _)| {
                fits(pattern.as_bytes().first(), name.first()) && pattern.matches(name)
            })
            .map(|(_, value)| value)
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.find(name).next().is_some()
    }
}

impl<'p, T> FromIterator<(&'p str, T)> for NameMap<T> {
    fn from_iter<I: IntoIterator<Item = (&'p str, T)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let entries: Vec<_> = pairs
            .map(|(text, value)| (NamePattern::new(text), value))
            .collect();
        let candidates_for = |byte: u8| {
            let may_match = |&index: &usize| fits(entries[index].0.as_bytes().last(), Some(&byte));
            (0..entries.len()).filter(may_match).collect()
        };
        Self {
            by_last_byte: (0..=u8::MAX).map(candidates_for).collect(),
            entries,
        }
    }
}

/// Whether the byte at one end of a pattern allows the byte at that end of a name.
fn fits(of_pattern: Option<&u8>, of_name: Option<&u8>) -> bool {
    of_pattern == Some(&b'*') || of_pattern == of_name
}

impl From<String> for NamePattern {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl Deref for NamePattern {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for NamePattern {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl Borrow<str> for NamePattern {
    fn borrow(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_bytes_and_nothing_else_is_special() {
        let cases: [(&str, &[u8], bool); 16] = [
            (".env", b".env", true),
            (".env", b".envrc", false),
            (".env.*", b".env.", true),
            (".env.*", b".env.a\nb", true),
            ("*.pem", b"\xff.pem", true),
            ("*.pem", b".pem", true),
            ("*.", b"a.", true),
            ("a*b*c", b"a-b-c", true),
            ("ab*ba", b"aba", false),
            ("a**b", b"a-b", true),
            ("[", b"[", true),
            ("*.{js,map}", b"a.js", false),
            ("*.{js,map}", b"a.{js,map}", true),
            ("a?", b"ab", false),
            ("a\\b", b"a\\b", true),
            ("\u{e9}*", "\u{e9}a".as_bytes(), true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(
                NamePattern::new(pattern).matches(name),
                expected,
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_map_gives_the_value_of_every_pattern_that_matches() {
        let map: NameMap<u8> = [("*.key", 1), ("server.*", 2), ("other", 3)]
            .into_iter()
            .collect();
        assert_eq!(map.find(b"server.key").collect::<Vec<_>>(), [&1, &2]);
        assert!(!map.has(b"key"));
    }
}
