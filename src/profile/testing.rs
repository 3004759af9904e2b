//! What a profile knows about a toolchain's tests.

use super::{Globs, LazyPattern, LineMeaning, LineRule, Pattern, Runner, Suspect};
use crate::base::names::NamePattern;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The `[testing]` table: which files decide what a probe checks, and how to read a runner's output.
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
    /// An interpreter's flags whose value is a module to run, as with `python -m`.
    pub module_flags: Vec<NamePattern>,
    /// The files that a dotted module name can mean. `{module}` is the name, with a slash for each dot.
    pub module_files: Vec<String>,
    /// An interpreter's flags after which it executes no file, since the code is on the command line.
    pub inline_flags: Vec<NamePattern>,
    /// Words that belong to a wrapper, as `run` does in `uv run pytest`.
    pub wrapper_words: Vec<NamePattern>,
    /// What stands between a file and a test in it, in a runner's argument.
    pub test_separators: Vec<String>,
    /// A command in `commands` also runs those whose names are one of these followed by its own.
    pub command_prefixes: Vec<String>,
    /// Short names for the commands in `commands`.
    pub command_aliases: BTreeMap<String, String>,
    /// Programs that only read, each with the names of the files that configure it.
    pub readers: BTreeMap<String, Vec<NamePattern>>,
    /// For each program that hands further arguments on to such a command, the words that have to come before them.
    pub command_separators: BTreeMap<String, Vec<String>>,
    /// What a tool that runs several packages' commands puts before each line of their output.
    pub line_prefix: Option<LazyPattern>,
    /// Words by which a probe is known to run a linter.
    pub linters: Vec<NamePattern>,
    /// Sources of compiled programs, and the files among them whose change make may not notice.
    pub compiled: Vec<NamePattern>,
    pub included: Vec<NamePattern>,
    pub runner: Vec<Runner>,
    pub suspect: Vec<Suspect>,
    pub totals: Vec<TotalsRule>,
    pub suggest: Vec<Suggestion>,
}

impl Testing {
    pub(super) fn expand_short_rules(&mut self, profile: &str) {
        let mut lines = Vec::new();
        for rule in &self.totals {
            for (pattern, is) in [
                (&rule.failed_test, LineMeaning::Failed),
                (&rule.passed_test, LineMeaning::Passed),
            ] {
                lines.extend(pattern.iter().map(|pattern| LineRule {
                    holds: rule.line.clone(),
                    pattern: pattern.as_str().to_owned().into(),
                    is,
                }));
            }
        }
        if !lines.is_empty() {
            self.runner.push(Runner {
                name: profile.to_owned(),
                lines,
                ..Runner::default()
            });
        }
    }

    /// Takes from `built_in` the rules that a copy of it saved under release 0.1.0 lacks. They were not profile data
    /// then, and without them that copy would miss edits to a probe's script.
    pub(super) fn inherit_command_rules(&mut self, built_in: Self) {
        fn inherit<T: Default + PartialEq>(own: &mut T, built_in: T) {
            if *own == T::default() {
                *own = built_in;
            }
        }
        inherit(&mut self.module_flags, built_in.module_flags);
        inherit(&mut self.module_files, built_in.module_files);
        inherit(&mut self.inline_flags, built_in.inline_flags);
        inherit(&mut self.wrapper_words, built_in.wrapper_words);
        inherit(&mut self.test_separators, built_in.test_separators);
        inherit(&mut self.command_prefixes, built_in.command_prefixes);
        inherit(&mut self.command_aliases, built_in.command_aliases);
    }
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
    pub failed: Option<Pattern>,
    /// The first group names a test. These are short for a `Runner` with two rules, and become one when they are read.
    failed_test: Option<Pattern>,
    passed_test: Option<Pattern>,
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
