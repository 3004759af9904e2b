//! Offers scopes from what the user has been changing, and probes from the tests that match them.

mod probes;
mod recent_files;
mod template;

use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::contract::{Contract, Place};
use crate::plan::{self, Layout};
use crate::profile::Profiles;
use crate::run::git::Git;
use crate::sandbox::Sandboxes;
use crate::store::Store;
use crate::survey::{Survey, System};
use anyhow::Result;
use probes::ProbeFinder;
use serde::Serialize;

const MAX_FOLDERS: usize = 5;

#[derive(Debug, Serialize)]
pub struct Suggestions {
    /// For people: "uncommitted changes", "recent commits" or "recent modification times".
    pub based_on: &'static str,
    /// The likeliest first.
    pub scopes: Vec<ScopeOffer>,
}

#[derive(Debug, Serialize)]
pub struct ScopeOffer {
    /// Relative to the current folder.
    pub path: String,
    pub is_folder: bool,
    /// Those for single test files, then those for a whole suite.
    pub probes: Vec<ProbeOffer>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ProbeOffer {
    pub kind: OfferKind,
    pub command: String,
    pub argv: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OfferKind {
    /// Runs one test file.
    Target,
    /// Runs all the tests of a package.
    Suite,
}

pub fn suggest(place: &Place, store: &Store) -> Result<Suggestions> {
    let contract = Contract {
        root: (&place.root).into(),
        cwd: place.cwd.clone(),
        scope: vec![place.cwd.clone()],
        ..Contract::default()
    };
    let profiles = Profiles::load()?;
    let limits = contract.limits();
    let system = System::find(&profiles, &contract.root, store.path())?;

    // A repository's configuration can make git run programs, so git gets a sandbox. It starts during the survey.
    let sandboxes = Sandboxes::new(plan::base(&system, &limits), limits);
    let sandboxes_needed = usize::from(place.root.join(".git").exists());
    let survey = std::thread::scope(|threads| {
        sandboxes.prepare(sandboxes_needed, threads);
        Survey::take(&contract, &profiles, &system)
    })?;
    let layout = Layout::new(&contract, &survey, &system);
    let project = SurveyedProject {
        survey: &survey,
        tree: Tree::open(&contract.root)?,
        cwd: &place.cwd,
    };
    let git = Git {
        layout: &layout,
        sandboxes: &sandboxes,
        stop: &Stop::new()?,
    };

    let recent = recent_files::find(&project, layout.is_repository().then_some(&git));
    Ok(Suggestions {
        based_on: recent.based_on,
        scopes: scope_offers(&project, &recent.files),
    })
}

/// The folders of `files`, and then each file by itself.
fn scope_offers(project: &SurveyedProject, files: &[RelPath]) -> Vec<ScopeOffer> {
    let finder = ProbeFinder::new(project);
    let mut offers = Vec::new();
    let folders = distinct(files.iter().map(RelPath::parent));
    for folder in folders.iter().take(MAX_FOLDERS) {
        let inside = files.iter().filter(|file| file.parent() == *folder);
        offers.push(ScopeOffer {
            path: folder.spelled_from(project.cwd),
            is_folder: true,
            probes: finder.for_files(inside),
        });
    }
    for file in files {
        offers.push(ScopeOffer {
            path: file.spelled_from(project.cwd),
            is_folder: false,
            probes: finder.for_files([file]),
        });
    }
    offers
}

struct SurveyedProject<'a> {
    survey: &'a Survey<'a>,
    tree: Tree,
    cwd: &'a RelPath,
}

impl SurveyedProject<'_> {
    /// Every entry but the folders whose name `is_wanted` accepts.
    fn files_named(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Vec<RelPath> {
        let mut files = Vec::new();
        for (path, folder) in &self.survey.baseline.folders {
            for (name, is_folder) in folder.entries() {
                if !is_folder && is_wanted(name) {
                    files.push(path.join(name));
                }
            }
        }
        files
    }

    fn is_test(&self, path: &RelPath) -> bool {
        let mut toolchains = self.survey.toolchains.iter();
        toolchains.any(|profile| profile.testing.files.matches(path))
    }

    /// Whether a change to this file would be thrown away, as for build output.
    fn is_scratch(&self, file: &RelPath) -> bool {
        self.survey.zones.scratch_over(file, false).is_some()
    }
}

/// Drops repeats, and keeps the order.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// A file's name up to its first dot.
fn stem(path: &RelPath) -> String {
    let name = String::from_utf8_lossy(path.name());
    name.split('.').next().unwrap_or_default().to_owned()
}
