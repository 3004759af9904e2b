//! What a profile knows about a toolchain's tests.

use super::{Globs, Pattern};
use crate::base::names::NamePattern;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Testing {
    /// Tests, snapshots and runner configuration.
    pub files: Globs,
    /// Files that a probe runs as a script without naming them. An exact `--scope` exempts one.
    pub scripts: Globs,
    /// For a JSON or TOML manifest's name, the dotted keys that configure the runner.
    pub keys: BTreeMap<String, Vec<String>>,
    /// For a name pattern, the parts of such a file that are tests or configure the runner.
    pub parts: BTreeMap<NamePattern, Pattern>,
    /// For a name pattern, the examples in such a file that run as tests: the first group of each match.
    pub examples: BTreeMap<NamePattern, Pattern>,
    /// Test files that the source declares. A new one is emptied for the second round, and not removed.
    pub declared: Globs,
    /// Programs that run the rest of their command line.
    pub wrappers: Vec<NamePattern>,
    /// An interpreter's flags whose value is a file that it runs first.
    pub preloads: Vec<NamePattern>,
    /// Names of files that tell a linter what to skip.
    pub ignore_files: Vec<NamePattern>,
    /// Programs that execute the first file that they are given.
    pub interpreters: Vec<NamePattern>,
    /// Programs that execute every file that they are given.
    pub runners: Vec<NamePattern>,
    /// For a JSON manifest's name, the key of the commands that this profile's programs run by name.
    pub commands: BTreeMap<String, String>,
    /// For a manifest's name, its commands: the first group of each match.
    pub recipes: BTreeMap<String, Pattern>,
    /// The names of the files that count as tests when such a command executes them.
    pub recipe_checks: Vec<NamePattern>,
    /// Flags whose value is the folder with that manifest.
    pub folder_flags: Vec<NamePattern>,
    /// Programs that only read, each with the names of the files that configure it.
    pub readers: BTreeMap<String, Vec<NamePattern>>,
    pub totals: Vec<TotalsRule>,
    pub suggest: Vec<Suggestion>,
}

/// How to count tests in a runner's output. Each pattern is tried on the lines that hold `line`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TotalsRule {
    /// Plain text, which spares the patterns most lines.
    pub line: String,
    /// A line that matches sums up one suite.
    pub summary: Option<Pattern>,
    /// Each match adds its first group, or 1 if it has none.
    pub ran: Option<Pattern>,
    pub skipped: Option<Pattern>,
    /// Whether `ran` includes the skipped tests.
    pub ran_includes_skipped: bool,
    /// Each match is something that the next summary counts, and that is no test.
    pub miscounted: Option<Pattern>,
    /// The first group names a test.
    pub failed_test: Option<Pattern>,
    pub passed_test: Option<Pattern>,
    /// The runner gave up before it had seen every test.
    pub cut_short: Option<Pattern>,
}

/// How to compose a probe for `escrow suggest`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Suggestion {
    /// The names of test files. `{stem}` stands for the name of a source file or of its folder.
    pub tests: Vec<String>,
    /// A probe for one test file.
    pub target: Vec<String>,
    /// A probe for all of them.
    pub suite: Vec<String>,
    /// The names that the whole suite finds by itself, where that is not all of `tests`.
    pub discovered: Option<Vec<NamePattern>>,
    /// Text that the nearest manifest must hold.
    pub if_manifest_holds: Option<String>,
}
