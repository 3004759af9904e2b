//! Offers scopes from what the user has been changing, and probes from the tests that match them.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::base::{names, parallel, text};
use crate::contract::{Contract, Place, Words};
use crate::plan::{self, Layout};
use crate::profile::{Profile, Profiles, Suggestion, fill};
use crate::run::git::Git;
use crate::sandbox::Sandboxes;
use crate::store::Store;
use crate::survey::{Survey, System};
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;

const MAX_FILES: usize = 8;
const MAX_FOLDERS: usize = 5;
const MAX_TARGETS: usize = 3;

#[derive(Debug, Serialize)]
pub struct Suggestions {
    /// "uncommitted changes", "recent commits" or "recent modification times".
    pub based_on: &'static str,
    /// The likeliest first. Paths are spelled from the current folder.
    pub scopes: Vec<Scope>,
}

#[derive(Debug, Serialize)]
pub struct Scope {
    pub path: String,
    pub is_folder: bool,
    /// Those for single test files, then the whole suite.
    pub probes: Vec<ProbeOffer>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ProbeOffer {
    /// "target" or "suite".
    pub kind: &'static str,
    pub command: String,
    pub argv: Vec<String>,
}

pub fn suggest(place: &Place, store: &Store) -> Result<Suggestions> {
    let contract = Contract {
        root: (&place.root).into(),
        cwd: place.cwd.clone(),
        scope: vec![place.cwd.clone()],
        ..Contract::default()
    };
    let (profiles, limits) = (Profiles::load()?, contract.limits());
    let system = System::find(&profiles, &contract.root, store.path())?;
    let sandboxes = Sandboxes::new(plan::base(&system, &limits), limits);
    let survey = std::thread::scope(|threads| {
        sandboxes.prepare(usize::from(place.root.join(".git").exists()), threads);
        Survey::take(&contract, &profiles, &system)
    })?;
    let (layout, project) = (
        Layout::new(&contract, &survey, &system),
        Tree::open(&contract.root)?,
    );
    let composer = Composer {
        survey: &survey,
        project,
        cwd: &place.cwd,
        tests: Default::default(),
    };
    let git = Git {
        layout: &layout,
        sandboxes: &sandboxes,
        stop: &Stop::new()?,
    };

    let in_git = |paths: &dyn Fn() -> Vec<RelPath>| {
        if layout.is_repository() {
            paths()
        } else {
            Vec::new()
        }
    };
    let sources: [(&str, &dyn Fn() -> Vec<RelPath>); 3] = [
        ("uncommitted changes", &|| {
            composer.latest_first(in_git(&|| git.uncommitted()))
        }),
        ("recent commits", &|| in_git(&|| git.recently_committed())),
        ("recent modification times", &|| {
            composer.latest_first(composer.files().collect())
        }),
    ];
    let mut found = sources
        .into_iter()
        .map(|(based_on, paths)| (based_on, composer.worth_offering(paths())));
    let (based_on, files) = found
        .find(|(_, files)| !files.is_empty())
        .unwrap_or(("recent modification times", Vec::new()));

    let mut folders = distinct(files.iter().map(RelPath::parent));
    folders.truncate(MAX_FOLDERS);
    let folders = folders.into_iter().map(|folder| {
        composer.scope(
            &folder,
            true,
            files.iter().filter(|file| file.parent() == folder),
        )
    });
    let singles = files
        .iter()
        .map(|file| composer.scope(file, false, std::iter::once(file)));
    Ok(Suggestions {
        based_on,
        scopes: folders.chain(singles).collect(),
    })
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        seen.extend((!seen.contains(&item)).then_some(item));
        seen
    })
}

fn stem(path: &RelPath) -> String {
    String::from_utf8_lossy(path.name())
        .split('.')
        .next()
        .unwrap_or_default()
        .to_owned()
}

struct Composer<'a> {
    survey: &'a Survey<'a>,
    project: Tree,
    cwd: &'a RelPath,
    /// Every file that some rule could take for a test.
    tests: std::cell::OnceCell<Vec<RelPath>>,
}

impl Composer<'_> {
    fn files(&self) -> impl Iterator<Item = RelPath> {
        self.files_named(|_| true)
    }

    fn files_named(&self, wanted: impl Fn(&[u8]) -> bool + Copy) -> impl Iterator<Item = RelPath> {
        let folders = self.survey.baseline.folders.iter();
        folders.flat_map(move |(path, folder)| {
            folder
                .entries()
                .filter(move |(name, is_folder)| !is_folder && wanted(name))
                .map(|(name, _)| path.join(name))
        })
    }

    fn latest_first(&self, paths: Vec<RelPath>) -> Vec<RelPath> {
        let (project, modified) = (&self.project, |project: &mut Tree, path: &RelPath| {
            project
                .stat(path)
                .ok()
                .flatten()
                .map(|stat| (stat.st_mtime, stat.st_mtime_nsec))
        });
        let Ok(times) = parallel::try_map(
            &paths,
            || project.clone(),
            |project, path| Ok::<_, std::convert::Infallible>(Reverse(modified(project, path))),
        );
        let mut timed: Vec<_> = times.into_iter().zip(paths).collect();
        timed.sort_unstable();
        timed.into_iter().map(|(_, path)| path).collect()
    }

    fn is_test(&self, path: &RelPath) -> bool {
        self.survey
            .toolchains
            .iter()
            .any(|profile| profile.testing.files.matches(path))
    }

    /// The first few that an agent could be given, with the tests after the rest.
    fn worth_offering(&self, paths: Vec<RelPath>) -> Vec<RelPath> {
        let (zones, mut project) = (&self.survey.zones, self.project.clone());
        let is_plain = |path: &RelPath| {
            path.starts_with(self.cwd)
                && !path.name().starts_with(b".")
                && zones.mask_over(path).is_none()
                && !zones.is_protected(path)
        };
        let paths = paths.into_iter().filter(|path| {
            is_plain(path)
                && zones.scratch_over(path, false).is_none()
                && project.kind(path).is_some_and(|kind| kind.is_file())
        });
        let mut files = distinct(paths.take(4 * MAX_FILES));
        files.truncate(MAX_FILES);
        files.sort_by_cached_key(|path| self.is_test(path));
        files
    }

    fn scope<'f>(
        &self,
        path: &RelPath,
        is_folder: bool,
        files: impl Iterator<Item = &'f RelPath>,
    ) -> Scope {
        let mut probes = distinct(files.flat_map(|file| self.probes_for(file)));
        probes.retain(|probe| probe.command.parse::<Words>().is_ok());
        probes.sort_by_key(|probe| probe.kind == "suite");
        let targets = probes.iter().filter(|probe| probe.kind == "target").count();
        probes.drain(MAX_TARGETS.min(targets)..targets);
        Scope {
            path: path.spelled_from(self.cwd),
            is_folder,
            probes,
        }
    }

    fn probes_for(&self, file: &RelPath) -> Vec<ProbeOffer> {
        let has_rules = |profile: &Profile| !profile.testing.suggest.is_empty();
        let around = self.survey.manifests.iter().filter(|(manifest, profile)| {
            has_rules(profile) && file.starts_with(&manifest.parent())
        });
        // Where toolchains share a folder, the file's own name says whose it is.
        let by_name = self.survey.toolchains.iter().find(|profile| {
            has_rules(profile) && names::any_matches(&profile.sources, file.name())
        });
        let manifest = around
            .filter(|(_, profile)| by_name.is_none_or(|own| own.name == profile.name))
            .max_by_key(|(manifest, _)| manifest.split().0.len());
        let Some(profile) = by_name.copied().or(manifest.map(|(_, profile)| *profile)) else {
            return Vec::new();
        };
        let manifest = manifest.map(|(path, _)| path);
        let text = manifest
            .and_then(|path| self.project.clone().read(path, MAX_CONFIG_BYTES).ok())
            .unwrap_or_default();
        let applies = |rule: &&Suggestion| {
            rule.if_manifest_holds
                .as_ref()
                .is_none_or(|word| memchr::memmem::find(&text, word.as_bytes()).is_some())
        };
        profile
            .testing
            .suggest
            .iter()
            .find(applies)
            .map(|rule| self.compose(profile, rule, file, manifest))
            .unwrap_or_default()
    }

    fn compose(
        &self,
        profile: &Profile,
        rule: &Suggestion,
        file: &RelPath,
        manifest: Option<&RelPath>,
    ) -> Vec<ProbeOffer> {
        let project = manifest.map_or(self.cwd.clone(), RelPath::parent);
        let named = |rule: &Suggestion, stem: &str| {
            rule.tests
                .iter()
                .map(|pattern| names::NamePattern::new(fill(pattern, &[("stem", stem)])))
                .collect::<Vec<_>>()
        };
        let all = self.tests.get_or_init(|| {
            let patterns: Vec<_> = self
                .survey
                .toolchains
                .iter()
                .flat_map(|profile| &profile.testing.suggest)
                .flat_map(|rule| named(rule, "*"))
                .collect();
            // A name such as `price.rs` is a test's only by the folder that it is in.
            let patterns: names::NameMap<bool> = patterns
                .iter()
                .map(|pattern| {
                    (
                        &pattern[..],
                        !pattern.starts_with("*.") || pattern.ends_with('*'),
                    )
                })
                .collect();
            let is_telling =
                |path: &RelPath| patterns.find(path.name()).any(|is_telling| *is_telling);
            self.files_named(|name| patterns.has(name))
                .filter(|path| is_telling(path) || self.is_test(path))
                .collect()
        });
        let (any, own, folders) = (
            named(rule, "*"),
            named(rule, &stem(file)),
            named(rule, &stem(&file.parent())),
        );
        let tests = all
            .iter()
            .filter(|test| test.starts_with(&project) && names::any_matches(&any, test.name()));
        let mut matching: Vec<_> = tests
            .clone()
            .filter(|test| {
                *test == file || names::any_matches(own.iter().chain(&folders), test.name())
            })
            .collect();
        let shared = |test: &RelPath| {
            test.components()
                .zip(file.components())
                .take_while(|(a, b)| a == b)
                .count()
        };
        matching.sort_by_key(|test| (Reverse(shared(test)), *test));
        matching.retain(|test| self.survey.zones.scratch_over(test, false).is_none());

        let offer = |kind, template: &[String], test: &RelPath| {
            let inside = test.strip(&project).unwrap_or_default();
            let spelled = [test, &project, manifest.unwrap_or(&project)]
                .map(|path| path.spelled_from(self.cwd));
            let (name, in_project, folder) = (
                stem(test),
                inside.spelled_from(&RelPath::ROOT),
                inside.parent().spelled_from(&RelPath::ROOT),
            );
            let values = [
                ("test", &spelled[0][..]),
                ("project", &spelled[1]),
                ("manifest", &spelled[2]),
                ("name", &name),
                ("test-in-project", &in_project),
                ("folder-in-project", &folder),
            ];
            let mut argv: Vec<String> = Vec::new();
            for word in template {
                // In its own folder, a tool needs no telling where the project is.
                if project == *self.cwd && matches!(&word[..], "{project}" | "{manifest}") {
                    argv.pop_if(|flag| flag.starts_with('-'));
                } else {
                    argv.push(
                        Some(fill(word, &values))
                            .filter(|word| word != "./.")
                            .unwrap_or(".".into()),
                    );
                }
            }
            ProbeOffer {
                kind,
                command: text::command(&argv),
                argv,
            }
        };
        // A runner that finds no test fails, unless the tests are in the source files.
        let has_suite = profile
            .testing
            .parts
            .keys()
            .any(|pattern| pattern.starts_with('*'))
            || tests.clone().any(|test| {
                rule.discovered
                    .as_ref()
                    .is_none_or(|names| names::any_matches(names, test.name()))
            });
        let targets = matching
            .into_iter()
            .take(MAX_TARGETS)
            .map(|test| offer("target", &rule.target, test));
        targets
            .chain(has_suite.then(|| offer("suite", &rule.suite, &project)))
            .collect()
    }
}
