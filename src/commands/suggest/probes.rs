//! Finds the tests that go with a file, by the `suggest` rules of its toolchain's profile.

use super::template::Package;
use super::{OfferKind, ProbeOffer, SurveyedProject, distinct, stem};
use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names::{self, NameMap, NamePattern};
use crate::base::path::RelPath;
use crate::contract::Words;
use crate::profile::{Profile, Suggestion, fill};
use std::cell::OnceCell;
use std::cmp::Reverse;

const MAX_TARGETS: usize = 3;
const ANY_STEM: &str = "*";

pub struct ProbeFinder<'a> {
    project: &'a SurveyedProject<'a>,
    /// Every file that some rule could take for a test. Listing them reads every name, so it is done at most once.
    possible_tests: OnceCell<Vec<RelPath>>,
}

impl<'a> ProbeFinder<'a> {
    pub fn new(project: &'a SurveyedProject<'a>) -> Self {
        Self {
            project,
            possible_tests: OnceCell::new(),
        }
    }

    /// The first few targets for any of `files`, and then the suites.
    pub fn for_files<'f>(&self, files: impl IntoIterator<Item = &'f RelPath>) -> Vec<ProbeOffer> {
        let mut all = distinct(files.into_iter().flat_map(|file| self.for_file(file)));
        // An odd file name can give a command that `--probe` would refuse.
        all.retain(|offer| offer.command.parse::<Words>().is_ok());
        let (mut offers, suites): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|offer| offer.kind == OfferKind::Target);
        offers.truncate(MAX_TARGETS);
        offers.extend(suites);
        offers
    }

    fn for_file(&self, file: &RelPath) -> Vec<ProbeOffer> {
        let Some((profile, manifest)) = self.toolchain_of(file) else {
            return Vec::new();
        };
        let Some(rule) = self.first_rule_that_applies(profile, manifest) else {
            return Vec::new();
        };
        let package = Package::new(manifest, self.project.cwd);
        let tests = self.tests_in(&package, rule);

        let mut offers = Vec::new();
        for test in self.nearest_tests_for(file, &tests, rule) {
            offers.push(package.offer(OfferKind::Target, &rule.target, test));
        }
        if suite_finds_tests(profile, rule, &tests) {
            offers.push(package.offer(OfferKind::Suite, &rule.suite, &package.folder));
        }
        offers
    }

    /// The profile that `file` belongs to, and that profile's nearest manifest above it.
    fn toolchain_of(&self, file: &RelPath) -> Option<(&'a Profile, Option<&'a RelPath>)> {
        let survey = self.project.survey;
        let has_rules = |profile: &Profile| !profile.testing.suggest.is_empty();
        // Where toolchains share a folder, the file's own name says whose it is.
        let by_name = survey.toolchains.iter().copied().find(|profile| {
            has_rules(profile) && names::any_matches(&profile.sources, file.name())
        });
        let nearest = survey
            .manifests
            .iter()
            .filter(|(manifest, _)| file.starts_with(&manifest.parent()))
            .filter(|(_, profile)| has_rules(profile))
            .filter(|(_, profile)| by_name.is_none_or(|own| own.name == profile.name))
            .max_by_key(|(manifest, _)| manifest.parent().bytes().len());
        match nearest {
            Some((manifest, profile)) => Some((by_name.unwrap_or(profile), Some(manifest))),
            None => Some((by_name?, None)),
        }
    }

    fn first_rule_that_applies(
        &self,
        profile: &'a Profile,
        manifest: Option<&RelPath>,
    ) -> Option<&'a Suggestion> {
        let mut tree = self.project.tree.clone();
        let contents = match manifest {
            Some(path) => tree.read(path, MAX_CONFIG_BYTES).unwrap_or_default(),
            None => Vec::new(),
        };
        let holds = |word: &String| memchr::memmem::find(&contents, word.as_bytes()).is_some();
        let mut rules = profile.testing.suggest.iter();
        rules.find(|rule| rule.if_manifest_holds.as_ref().is_none_or(holds))
    }

    fn tests_in(&self, package: &Package, rule: &Suggestion) -> Vec<&RelPath> {
        let patterns = test_names(rule, ANY_STEM);
        self.possible_tests
            .get_or_init(|| possible_tests(self.project))
            .iter()
            .filter(|test| test.starts_with(&package.folder))
            .filter(|test| names::any_matches(&patterns, test.name()))
            .collect()
    }

    /// The few nearest tests that are `file` itself, or are named after it or its folder.
    fn nearest_tests_for<'t>(
        &self,
        file: &RelPath,
        tests: &[&'t RelPath],
        rule: &Suggestion,
    ) -> Vec<&'t RelPath> {
        let mut patterns = test_names(rule, &stem(file));
        patterns.extend(test_names(rule, &stem(&file.parent())));
        let mut matching = tests.to_vec();
        matching.retain(|&test| test == file || names::any_matches(&patterns, test.name()));
        matching.retain(|test| !self.project.is_scratch(test));
        matching.sort_by_key(|&test| (Reverse(shared_depth(test, file)), test));
        matching.truncate(MAX_TARGETS);
        matching
    }
}

/// The names that `rule` gives to the tests of a source with this stem.
fn test_names(rule: &Suggestion, stem: &str) -> Vec<NamePattern> {
    let patterns = rule.tests.iter();
    patterns
        .map(|pattern| NamePattern::new(fill(pattern, &[("stem", stem)])))
        .collect()
}

fn possible_tests(project: &SurveyedProject) -> Vec<RelPath> {
    let mut patterns = Vec::new();
    for profile in &project.survey.toolchains {
        for rule in &profile.testing.suggest {
            patterns.extend(test_names(rule, ANY_STEM));
        }
    }
    let proves_test: NameMap<bool> = patterns
        .iter()
        .map(|pattern| (pattern.as_str(), !is_only_an_ending(pattern.as_str())))
        .collect();
    let mut files = project.files_named(|name| proves_test.has(name));
    files.retain(|path| {
        proves_test.find(path.name()).any(|&proves| proves) || project.is_test(path)
    });
    files
}

/// A pattern such as `*.rs` fits every source file. Such a file is a test only by the folder that it is in.
fn is_only_an_ending(pattern: &str) -> bool {
    pattern
        .strip_prefix("*.")
        .is_some_and(|ending| !ending.contains('.'))
}

/// How many leading components two paths have in common.
fn shared_depth(first: &RelPath, second: &RelPath) -> usize {
    let pairs = first.components().zip(second.components());
    pairs.take_while(|(a, b)| a == b).count()
}

/// A runner that finds no test fails, so a suite is offered only where it will find one.
fn suite_finds_tests(profile: &Profile, rule: &Suggestion, tests: &[&RelPath]) -> bool {
    let mut files_with_test_parts = profile.testing.parts.keys();
    let has_tests_in_sources = files_with_test_parts.any(|name| name.as_str().starts_with('*'));
    let is_discovered = |test: &&RelPath| match &rule.discovered {
        Some(patterns) => names::any_matches(patterns, test.name()),
        None => true,
    };
    has_tests_in_sources || tests.iter().any(is_discovered)
}
