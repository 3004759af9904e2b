//! A profile's regular expressions and globs. Each is checked as it is read, so that an error has its line.

use crate::base::path::RelPath;
use globset::{Glob, GlobBuilder, GlobMatcher};
use memchr::memmem::Finder;
use regex_lite::Regex;
use serde::Deserialize;
use std::sync::OnceLock;

/// A regular expression.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex_lite::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

/// A regular expression for whole files. regex-lite, which the other patterns use, compiles faster and searches slower.
pub fn byte_pattern(text: &str) -> Result<regex::bytes::Regex, regex::Error> {
    regex::bytes::RegexBuilder::new(text).unicode(false).build()
}

/// A `byte_pattern` that is compiled at its first use, since a run needs few of them. `Profile::check` finds a bad one.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct LazyPattern {
    pub(super) text: String,
    compiled: OnceLock<regex::bytes::Regex>,
}

impl From<String> for LazyPattern {
    fn from(text: String) -> Self {
        Self {
            text,
            compiled: OnceLock::new(),
        }
    }
}

impl std::ops::Deref for LazyPattern {
    type Target = regex::bytes::Regex;

    fn deref(&self) -> &Self::Target {
        let compile = || {
            byte_pattern(&self.text).expect("each pattern was checked when its profile was read")
        };
        self.compiled.get_or_init(compile)
    }
}

/// A glob that matches at any depth. It is compiled only for a path that has its plain text, which few paths do.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct AnywhereGlob {
    glob: Glob,
    /// Text that every match has. It may be empty.
    plain_text: Finder<'static>,
    matcher: OnceLock<GlobMatcher>,
}

impl TryFrom<String> for AnywhereGlob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let anywhere = format!("**/{text}");
        Ok(Self {
            glob: GlobBuilder::new(&anywhere)
                .literal_separator(true)
                .build()?,
            plain_text: Finder::new(longest_plain_text(&text)).into_owned(),
            matcher: OnceLock::new(),
        })
    }
}

impl AnywhereGlob {
    fn matches(&self, path: &RelPath) -> bool {
        let matcher = || self.matcher.get_or_init(|| self.glob.compile_matcher());
        self.plain_text.find(path.bytes()).is_some() && matcher().is_match(path.as_path())
    }
}

/// It is taken from before the first brace, bracket or escape, or from after the last.
fn longest_plain_text(glob: &str) -> &str {
    const SYNTAX: [char; 5] = ['{', '}', '[', ']', '\\'];
    let ends = [glob.split(SYNTAX).next(), glob.rsplit(SYNTAX).next()];
    // Beside `**`, a slash may stand for nothing.
    let pieces = ends
        .into_iter()
        .flatten()
        .flat_map(|end| end.split(['*', '?', '/']));
    pieces.max_by_key(|piece| piece.len()).unwrap_or_default()
}

/// A list of globs.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Globs(Vec<AnywhereGlob>);

impl Globs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        self.0.iter().any(|glob| glob.matches(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_for_the_plain_text_first_loses_no_match() {
        for (glob, path) in [
            ("tests/**", "a/tests/b"),
            ("a/**/b", "a/b"),
            ("*.{test,spec}.js", "a.spec.js"),
            ("{one,other}", "one"),
            ("[Tt]est?.c", "Test1.c"),
            ("[]alongclass]x", "]x"),
            ("a\\*b", "a*b"),
        ] {
            let glob = AnywhereGlob::try_from(glob.to_owned()).unwrap();
            assert!(
                glob.matches(&RelPath::parse(path.as_bytes()).unwrap()),
                "{path}"
            );
            assert!(!glob.matches(&RelPath::parse(b"nothing").unwrap()));
        }
    }
}
