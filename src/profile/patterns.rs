//! A profile's regular expressions and globs. Each is checked as it is read, so that an error has its line.

use crate::base::path::RelPath;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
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

/// A glob that matches at any depth.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct AnywhereGlob(globset::Glob);

impl TryFrom<String> for AnywhereGlob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let anywhere = format!("**/{text}");
        GlobBuilder::new(&anywhere)
            .literal_separator(true)
            .build()
            .map(Self)
    }
}

/// A list of globs, which are compiled together at the first match.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Globs {
    globs: Vec<AnywhereGlob>,
    #[serde(skip)]
    matcher: OnceLock<GlobSet>,
}

impl Globs {
    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        if self.is_empty() {
            return false;
        }
        let matcher = self.matcher.get_or_init(|| self.compile());
        matcher.is_match(path.as_path())
    }

    fn compile(&self) -> GlobSet {
        let mut builder = GlobSetBuilder::new();
        for AnywhereGlob(glob) in &self.globs {
            builder.add(glob.clone());
        }
        builder
            .build()
            .expect("each glob was checked when its profile was read")
    }
}
