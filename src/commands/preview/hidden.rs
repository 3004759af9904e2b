//! The lines of a preview that say what a sandbox does not see, and what it sees of the home folder.

use crate::base::path::AnyPath;
use crate::base::text::few;
use crate::model::PathNote;
use crate::survey::{Mask, Survey, System};
use std::collections::BTreeMap;
use std::path::Path;

const MAX_PATHS_PER_GROUP: usize = 20;

pub fn paths(survey: &Survey) -> Vec<PathNote> {
    let hidden = &survey.zones.hidden;
    let mut notes = Vec::new();
    for (path, mask) in &hidden.masks {
        if !hidden.covers(&path.parent()) {
            notes.push(PathNote::new(path.clone(), why_masked(mask)));
        }
    }
    for (path, &is_folder) in &hidden.ignored {
        let why = if is_folder {
            "ignored by git, and starts empty"
        } else {
            "ignored by git"
        };
        notes.push(PathNote::new(path.clone(), why));
    }
    for dot_git in survey.dot_gits.iter().filter(|path| !hidden.covers(path)) {
        let why = "replaced by a copy with no reflog, stashes or hooks, and no history if that holds a hidden file";
        notes.push(PathNote::new(dot_git.clone(), why));
    }
    notes
}

fn why_masked(mask: &Mask) -> &'static str {
    match mask {
        Mask::Secret => "a secret",
        Mask::Credential => "ignored code that holds a credential",
        Mask::Encrypted => "encrypted in git",
        Mask::Copy => "a hard link to a hidden file, or an editor's copy of one",
        Mask::Asked => "named by --hide",
        Mask::Logins(_) => "settings, shown without their logins",
        Mask::GitFolder => "a git folder",
        Mask::Unsafe => "a socket, a FIFO or an unreadable folder",
        Mask::Holdout => "a holdout: only the probes see it",
    }
}

/// One line for each reason.
pub fn in_groups(notes: &[PathNote], outside: &[AnyPath]) -> Vec<String> {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for note in notes {
        let why = note.reason.as_deref().unwrap_or_default();
        groups.entry(why).or_default().push(note.path.to_string());
    }
    for path in outside {
        let group =
            groups.entry("a secret or a socket outside the project (--read PATH shows one)");
        group.or_default().push(path.to_string());
    }
    let lines = groups.into_iter();
    lines
        .map(|(why, paths)| format!("{why}: {}", few(paths, MAX_PATHS_PER_GROUP)))
        .collect()
}

pub fn home_folders(survey: &Survey, system: &System, root: &Path) -> Vec<AnyPath> {
    let tools = &survey.tools;
    let stores = tools
        .stores
        .iter()
        .filter(|store| store.exists)
        .map(|store| &store.path);
    let mut shown: Vec<_> = tools
        .visible
        .paths
        .iter()
        .chain(stores)
        .chain(tools.settings.keys())
        .collect();
    shown.retain(|path| path.starts_with(&system.home) && !path.starts_with(root));
    shown.sort();
    shown.dedup_by(|later, earlier| later.starts_with(earlier));
    shown.into_iter().map(AnyPath::from).collect()
}
