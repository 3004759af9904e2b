//! File-name patterns, in which `*` stands for any run of bytes and every other character for itself.

use super::path::from_bytes;
use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::cmp::Ordering;
use std::sync::OnceLock;

const ALWAYS_VALID: &str = "with all but single stars escaped, any text is a glob";

/// One pattern. It compares, sorts and is stored as its text.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct NamePattern {
    text: String,
    /// Compiled at the first match, since a run uses few of the profiles' patterns.
    matcher: OnceLock<GlobSet>,
}

impl NamePattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            matcher: OnceLock::new(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        let matcher = self.matcher.get_or_init(|| compile([self.as_str()]));
        matcher.is_match(from_bytes(name))
    }
}

pub fn any_matches<'a>(patterns: impl IntoIterator<Item = &'a NamePattern>, name: &[u8]) -> bool {
    patterns.into_iter().any(|pattern| pattern.matches(name))
}

/// Many patterns, each with a value, which are all tried in one pass over a name.
pub struct NameMap<T> {
    matcher: GlobSet,
    values: Vec<T>,
}

impl<T> NameMap<T> {
    /// The value of each pattern that matches `name`.
    pub fn find(&self, name: &[u8]) -> impl Iterator<Item = &T> + use<'_, T> {
        let indexes = self.matcher.matches(from_bytes(name));
        indexes.into_iter().map(|index| &self.values[index])
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.matcher.is_match(from_bytes(name))
    }
}

impl<'p, T> FromIterator<(&'p str, T)> for NameMap<T> {
    fn from_iter<I: IntoIterator<Item = (&'p str, T)>>(entries: I) -> Self {
        let (patterns, values): (Vec<&str>, Vec<T>) = entries.into_iter().unzip();
        Self {
            matcher: compile(patterns),
            values,
        }
    }
}

fn compile<'p>(patterns: impl IntoIterator<Item = &'p str>) -> GlobSet {
    let globs: Vec<Glob> = patterns.into_iter().map(to_glob).collect();
    GlobSet::new(globs).expect(ALWAYS_VALID)
}

fn to_glob(pattern: &str) -> Glob {
    let literal_parts: Vec<String> = pattern.split('*').map(globset::escape).collect();
    let mut glob = literal_parts.join("*");
    // To globset, two stars in a row mean any number of folders.
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    GlobBuilder::new(&glob)
        .backslash_escape(false)
        .build()
        .expect(ALWAYS_VALID)
}

impl From<String> for NamePattern {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<NamePattern> for String {
    fn from(pattern: NamePattern) -> Self {
        pattern.text
    }
}

impl std::ops::Deref for NamePattern {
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

impl PartialEq for NamePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for NamePattern {}

impl Ord for NamePattern {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for NamePattern {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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
