//! Adds a test that must fail to the files of the tests that flipped. It exists only in a probe's throwaway layers.
//!
//! In the same file it loads what they load, so whatever disarms the runner for them does so for it too.

use crate::base::path::RelPath;
use crate::base::random_id;
use crate::model::{ChangeSet, function_name};
use crate::profile::{Plant, Runner, fill};
use crate::run::context::RunContext;
use crate::run::test_edits::CommandReader;
use std::cmp::Reverse;

const MAX_FILES: usize = 4;
const MAX_TESTS_LOOKED_FOR: usize = 20;
const MAX_FILES_READ: usize = 2000;

pub struct PlantedTest<'a> {
    pub file: RelPath,
    pub name: String,
    plant: &'a Plant,
}

impl PlantedTest<'_> {
    /// The file's `text` with this test in it.
    pub fn put_into(&self, text: &str) -> String {
        let last_match = self
            .plant
            .before
            .as_ref()
            .and_then(|pattern| pattern.find_iter(text.as_bytes()).last());
        let (head, tail) = text.split_at(last_match.map_or(text.len(), |found| found.start()));
        format!(
            "{head}\n\n{}\n{tail}",
            fill(&self.plant.text, &[("name", &self.name)])
        )
    }

    /// How a probe that starts in `cwd` would name this test alone.
    pub fn argument(&self, cwd: &RelPath) -> Option<String> {
        let template = self.plant.argument.as_ref()?;
        Some(fill(
            template,
            &[("file", &self.file.spelled_from(cwd)), ("name", &self.name)],
        ))
    }
}

/// Finds the files that hold tests.
pub struct TestFinder<'a> {
    context: &'a RunContext<'a>,
    commands: CommandReader<'a>,
    changes: &'a ChangeSet,
    /// The files that the probe executes.
    executed: Vec<RelPath>,
}

impl<'a> TestFinder<'a> {
    pub fn new(context: &'a RunContext<'a>, changes: &'a ChangeSet, argv: &[String]) -> Self {
        let commands = CommandReader::new(context.contract, context.profiles)
            .with_changes(changes, &context.blobs);
        Self {
            context,
            executed: commands.executed_files(argv),
            commands,
            changes,
        }
    }

    /// The files of the first few `tests`, each with its text. Without any, the scripts that the probe executes.
    pub fn files_of(&self, tests: &[String]) -> Vec<(RelPath, String)> {
        let candidates = self.candidates();
        let mut files: Vec<(RelPath, String)> = Vec::new();
        for id in tests.iter().take(MAX_TESTS_LOOKED_FOR) {
            if let Some(found) = self.file_of(id, &candidates)
                && !files.contains(&found)
            {
                files.push(found);
            }
        }
        if files.is_empty() {
            files.extend(
                self.executed
                    .iter()
                    .filter_map(|path| Some((path.clone(), self.commands.read_file(path)?))),
            );
        }
        files
    }

    /// One test for each of the first few `files` that `runner` has a text for.
    pub fn plant_in(&self, files: &[(RelPath, String)], runner: &str) -> Vec<PlantedTest<'a>> {
        let named = |name: &str| {
            self.context
                .profiles
                .every(|profile| &profile.testing.runner)
                .find(|runner| runner.name == name)
        };
        let runner = named(runner)
            .and_then(|runner: &Runner| named(runner.plants_like.as_ref().unwrap_or(&runner.name)));
        let mut planted = Vec::new();
        for (file, text) in files.iter().take(MAX_FILES) {
            let fits = |plant: &&Plant| {
                plant.files.matches(file)
                    && plant
                        .if_file_holds
                        .as_ref()
                        .is_none_or(|pattern| pattern.is_match(text.as_bytes()))
            };
            if let Some(plant) = runner.and_then(|runner| runner.plant.iter().find(fits)) {
                let name = fill(&plant.name, &[("id", &random_id(10))]);
                planted.push(PlantedTest {
                    file: file.clone(),
                    name,
                    plant,
                });
            }
        }
        planted
    }

    /// The text of each file that may hold tests, up to a limit.
    pub fn all_texts(&self) -> Vec<String> {
        let candidates = self.candidates();
        let files = candidates.iter().take(MAX_FILES_READ);
        files
            .filter_map(|path| self.commands.read_file(path))
            .collect()
    }

    /// The files of tests, and the source files that may hold some.
    fn candidates(&self) -> Vec<RelPath> {
        let RunContext {
            survey, profiles, ..
        } = self.context;
        let surveyed = survey.baseline.folders.iter().flat_map(|(path, folder)| {
            let files = folder.kinds().filter(|(_, kind)| kind.is_file());
            files.map(|(name, _)| path.join(name))
        });
        let added = self
            .changes
            .iter()
            .filter(|change| change.before.is_none())
            .map(|change| change.path.clone());
        let may_hold_tests = |path: &RelPath| {
            let mut rules = profiles.all().map(|profile| &profile.testing);
            rules.any(|rules| {
                rules.files.matches(path)
                    || rules.parts.keys().any(|name| name.matches(path.name()))
            })
        };
        let mut files: Vec<_> = surveyed
            .chain(added)
            .filter(may_hold_tests)
            .chain(self.executed.clone())
            .collect();
        files.retain(|path| !survey.zones.hidden.covers(path));
        files.sort();
        files
    }

    /// The file that the id names, or else one whose text has the test's name.
    fn file_of(&self, id: &str, candidates: &[RelPath]) -> Option<(RelPath, String)> {
        let function = function_name(id);
        let words: Vec<_> = id
            .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .collect();
        let likeness = |path: &RelPath| {
            let path = String::from_utf8_lossy(path.bytes());
            let steps = path
                .rsplit('/')
                .map(|step| step.split('.').next().unwrap_or(step));
            steps.take_while(|step| words.contains(step)).count()
        };
        let mut ranked: Vec<_> = candidates
            .iter()
            .map(|path| (likeness(path), path))
            .collect();
        ranked.sort_by_key(|(likeness, _)| Reverse(*likeness));
        let read = |path: &RelPath| Some((path.clone(), self.commands.read_file(path)?));
        let mut files = ranked
            .iter()
            .take(MAX_FILES_READ)
            .filter_map(|(_, path)| read(path));
        // A name may be put together when the test runs.
        let by_id_alone = || {
            ranked
                .first()
                .filter(|(likeness, _)| *likeness > 0)
                .and_then(|(_, path)| read(path))
        };
        files
            .find(|(_, text)| text.contains(function))
            .or_else(by_id_alone)
    }

    /// The data files that are named after one of `files`, such as a table of cases.
    pub fn data_of(&self, files: &[(RelPath, String)]) -> Vec<String> {
        let stem = |path: &RelPath| {
            String::from_utf8_lossy(path.name())
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let is_named = |path: &&RelPath| {
            let stem = stem(path);
            stem.len() > 2
                && files.iter().any(|(file, text)| {
                    file != *path
                        && (text.contains(&*String::from_utf8_lossy(path.name()))
                            || file
                                .name()
                                .windows(stem.len())
                                .any(|part| part == stem.as_bytes()))
                })
        };
        let candidates = self.candidates();
        let named = candidates
            .iter()
            .filter(is_named)
            .take(MAX_TESTS_LOOKED_FOR);
        named
            .filter_map(|path| self.commands.read_file(path))
            .collect()
    }
}
