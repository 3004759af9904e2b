//! A profile's regular expressions and globs. A run uses few of them, so the built-in ones compile on first use.

use crate::base::path::RelPath;
use globset::GlobMatcher;
use regex_lite::Regex;
use serde::Deserialize;
use std::cell::Cell;
use std::sync::OnceLock;

thread_local!(static IS_TRUSTED: Cell<bool> = const { Cell::new(false) });

/// Takes the patterns that `parse` reads to be valid. Otherwise each is checked where it stands, so that an error has
/// its line.
pub(super) fn trusting<T>(parse: impl FnOnce() -> T) -> T {
    IS_TRUSTED.set(true);
    let parsed = parse();
    IS_TRUSTED.set(false);
    parsed
}

const CHECKED: &str = "a test checks the built-in profiles, and loading the others";

/// A regular expression.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String, OnceLock<Regex>);

impl TryFrom<String> for Pattern {
    type Error = regex_lite::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let compiled = if IS_TRUSTED.get() { OnceLock::new() } else { Regex::new(&text)?.into() };
        Ok(Self(text, compiled))
    }
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.1.get_or_init(|| Regex::new(&self.0).expect(CHECKED))
    }
}

/// A glob that matches at any depth.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob {
    text: String,
    /// The longest stretch of plain text. Only a path that holds it is worth compiling the glob for.
    plain: String,
    matcher: OnceLock<GlobMatcher>,
}

impl TryFrom<String> for Glob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let simple = text.split(['[', '{', '\\']).next().unwrap_or_default();
        let plain = simple.split(['*', '?', '/']).max_by_key(|part| part.len()).unwrap_or_default().to_owned();
        let glob = Self { text, plain, matcher: OnceLock::new() };
        if IS_TRUSTED.get() { Ok(glob) } else { glob.parse().map(|_| glob) }
    }
}

impl Glob {
    fn parse(&self) -> Result<globset::Glob, globset::Error> {
        globset::GlobBuilder::new(&format!("**/{}", self.text)).literal_separator(true).build()
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        memchr::memmem::find(path.bytes(), self.plain.as_bytes()).is_some()
            && self.matcher.get_or_init(|| self.parse().expect(CHECKED).compile_matcher()).is_match(path.as_path())
    }
}
