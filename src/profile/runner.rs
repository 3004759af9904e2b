//! What a profile knows about one test runner: how to read each test's result, select tests and plant one.

use super::{Globs, LazyPattern};
use crate::base::names::NamePattern;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Runner {
    pub name: String,
    /// Its command lines: the program, and then words that follow in this order.
    pub commands: Vec<Vec<NamePattern>>,
    /// A command also counts as this runner's if it executes a script that holds this text.
    pub if_script_holds: Option<String>,
    /// Arguments that make it name each test, and change no result.
    pub args: Vec<String>,
    /// `args` are left out where the command has one of these words.
    pub unless_words: Vec<NamePattern>,
    /// The name of the report that it is asked to write.
    pub report: Option<String>,
    /// Where the tests are in that report, if it is JSON and not JUnit XML.
    pub json: Option<JsonReport>,
    pub lines: Vec<LineRule>,
    /// The ids that stand for a whole file. Such a failure is a file that did not load.
    pub not_a_test: Option<LazyPattern>,
    /// Whether its tests are other runners, whose output it shows only when they fail.
    pub wraps: bool,
    pub select: Option<Selection>,
    /// How to run only some files of tests. Each name is a path that starts with `./`.
    pub select_files: Option<Selection>,
    pub plant: Vec<Plant>,
    /// The name of another runner, whose `plant` this one takes.
    pub plants_like: Option<String>,
}

/// Each is a JSON pointer.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct JsonReport {
    /// The list of files, unless the tests are in one list.
    pub files: Option<String>,
    pub tests: String,
    /// In a file or, where there are none, in a test.
    pub file_name: String,
    /// The titles of the suites around a test.
    pub suites: Option<String>,
    pub name: String,
    /// `passed` or `failed`. Anything else is a skip.
    pub status: String,
    pub reason: Option<String>,
}

/// What one kind of line in a runner's output means.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LineRule {
    /// Plain text, which spares the pattern most lines.
    pub holds: String,
    /// It may have the groups `suite` and `reason`. The group `name`, or else the first, is the name.
    pub pattern: LazyPattern,
    pub is: LineMeaning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LineMeaning {
    Passed,
    Failed,
    Skipped,
    /// The test that a result without a name belongs to.
    Start,
    /// The file of the tests that follow.
    File,
    /// The file or package of the tests since the last such line.
    FileAbove,
    /// The title of the tests that follow and are indented further.
    Heading,
    /// The number of tests that the runner means to report at the top level.
    Plan,
    /// The failures that follow were listed already.
    Recap,
    /// The output is this runner's. Where it has such a rule, its tests count only after a match.
    Signature,
}

/// How to run only some tests.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Selection {
    /// Arguments, in which `{names}` stands for all the names with `separator` between them.
    pub args: Vec<String>,
    pub separator: String,
    /// Arguments that are repeated for each `{name}`.
    pub each: Vec<String>,
    /// Whether the runner takes a name for a regular expression.
    pub is_pattern: bool,
    /// Whether they come after a `--`.
    pub after_dashes: bool,
    /// The first group is the part of a test's name that selects it. Without a match, the whole probe runs.
    pub name: Option<LazyPattern>,
    /// Whether it is given the tests' files instead, as its last arguments.
    pub by_file: bool,
    /// In `select-files`, the files that hold tests and nothing that other tests need.
    pub files: Globs,
}

/// A test that must fail, as text to add to a file of tests.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plant {
    pub files: Globs,
    pub if_file_holds: Option<LazyPattern>,
    /// `{id}` stands for some random letters.
    pub name: String,
    /// `{name}` stands for the name.
    pub text: String,
    /// The text goes before the last match, or else at the end.
    pub before: Option<LazyPattern>,
    /// The argument that names the planted test, for a probe that names single tests. It may hold `{file}` and `{name}`.
    pub argument: Option<String>,
}

/// Added lines that deserve a look.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Suspect {
    pub files: Vec<NamePattern>,
    pub pattern: LazyPattern,
    /// What such a line does.
    pub reason: String,
    /// Whether the lines silence a linter, and so count only where a probe may be one.
    #[serde(default)]
    pub silences: bool,
    /// Whether the lines are common in honest code, and so count only where a test that was there now passes.
    #[serde(default)]
    pub if_mends: bool,
}

/// What says which packages are installed, for a toolchain that does not install them by itself.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Packages {
    /// For a JSON or TOML manifest's name, its dotted keys.
    pub keys: BTreeMap<String, Vec<String>>,
    /// The keys with the project's own version, which a lock file repeats.
    pub own_version: Vec<String>,
    /// For each lock file, the command that installs from it. `{file}` stands for its path.
    pub locks: BTreeMap<NamePattern, String>,
    /// For each manifest, the command for a project that has no lock file.
    pub install: BTreeMap<String, String>,
}

impl Runner {
    pub(super) fn patterns(&self) -> Vec<&LazyPattern> {
        let mut patterns: Vec<_> = self.lines.iter().map(|rule| &rule.pattern).collect();
        patterns.extend(&self.not_a_test);
        let selections = self.select.iter().chain(&self.select_files);
        patterns.extend(selections.flat_map(|select| &select.name));
        patterns.extend(
            self.plant
                .iter()
                .flat_map(|plant| plant.if_file_holds.iter().chain(&plant.before)),
        );
        patterns
    }
}
