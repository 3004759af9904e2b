//! Finds the files that the user has been working on.

use super::{SurveyedProject, distinct};
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::run::git::Git;
use std::cmp::Reverse;
use std::convert::Infallible;

const MAX_FILES: usize = 8;
/// Recent commits often name one file several times, so more are looked at than are offered.
const MAX_CANDIDATES: usize = 4 * MAX_FILES;

pub struct RecentFiles {
    pub based_on: &'static str,
    pub files: Vec<RelPath>,
}

/// Takes the first source that yields anything. `git` is `None` outside a repository.
pub fn find(project: &SurveyedProject, git: Option<&Git>) -> RecentFiles {
    if let Some(git) = git {
        let uncommitted = git
            .status(&RelPath::ROOT)
            .unwrap_or_default()
            .into_keys()
            .collect();
        let files = worth_offering(project, latest_first(&project.tree, uncommitted));
        if !files.is_empty() {
            let based_on = "uncommitted changes";
            return RecentFiles { based_on, files };
        }
        let files = worth_offering(project, git.recently_committed());
        if !files.is_empty() {
            let based_on = "recent commits";
            return RecentFiles { based_on, files };
        }
    }
    let all_files = project.files_named(|_| true);
    RecentFiles {
        based_on: "recent modification times",
        files: worth_offering(project, latest_first(&project.tree, all_files)),
    }
}

fn latest_first(tree: &Tree, paths: Vec<RelPath>) -> Vec<RelPath> {
    let Ok(times) = parallel::try_map(
        &paths,
        || tree.clone(),
        |tree, path| Ok::<_, Infallible>(modified(tree, path)),
    );
    let mut timed: Vec<_> = times.into_iter().map(Reverse).zip(paths).collect();
    timed.sort_unstable();
    timed.into_iter().map(|(_, path)| path).collect()
}

/// In seconds and nanoseconds.
fn modified(tree: &mut Tree, path: &RelPath) -> Option<(i64, u64)> {
    let stat = tree.stat(path).ok()??;
    Some((stat.st_mtime, stat.st_mtime_nsec))
}

/// The first few that an agent could be given, with the tests after the rest.
fn worth_offering(project: &SurveyedProject, paths: Vec<RelPath>) -> Vec<RelPath> {
    let mut tree = project.tree.clone();
    let candidates = paths
        .into_iter()
        .filter(|path| could_be_scope(project, path))
        .filter(|path| tree.kind(path).is_some_and(|kind| kind.is_file()))
        .take(MAX_CANDIDATES);
    let mut files = distinct(candidates);
    files.truncate(MAX_FILES);
    files.sort_by_cached_key(|path| project.is_test(path));
    files
}

fn could_be_scope(project: &SurveyedProject, path: &RelPath) -> bool {
    let zones = &project.survey.zones;
    path.starts_with(project.cwd)
        && !path.name().starts_with(b".")
        && zones.mask_over(path).is_none()
        && !zones.is_protected(path)
        && !project.is_scratch(path)
}
