//! Finds what has changed in the project since the survey, by looking at every surveyed entry again.

use super::baseline::{Folder, Moment};
use super::{Scratch, Survey};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::walk::{self, Listing, Locked, Step};
use rayon::prelude::*;
use rustix::fs::Stat;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

/// Past this many entries of a new folder, each further folder in it is listed by its name alone.
const MAX_LISTED_IN_NEW_FOLDER: usize = 1000;

struct ChangedEntry {
    path: RelPath,
    is_folder: bool,
    when: Moment,
}

/// Each changed path that is not scratch, and when it last changed.
pub fn since_survey(survey: &Survey<'_>, project: &Tree) -> BTreeMap<RelPath, Moment> {
    find(survey, project, |entry| {
        survey
            .zones
            .scratch_over(&entry.path, entry.is_folder)
            .is_none()
    })
}

/// The same, with the ignored files that a probe can see.
pub fn in_sight(survey: &Survey<'_>, project: &Tree) -> BTreeMap<RelPath, Moment> {
    find(survey, project, |entry| {
        !survey.zones.hidden.covers(&entry.path)
    })
}

/// Whether anything has changed since `moment` in the installed dependencies or the ignored output, where the survey
/// lists nothing. Caches do not count, since they check themselves.
pub fn is_unlisted_newer(survey: &Survey<'_>, project: &Tree, moment: Moment) -> bool {
    let zones = &survey.zones;
    let mut folders = zones.output_folders();
    folders.extend(zones.scratch_of_kind(Scratch::Dependency).cloned());
    let look_into = |folder: RelPath, listing: io::Result<Listing>| {
        let listing = match listing {
            // No probe can read it either.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok((false, Vec::new()));
            }
            listing => listing?,
        };
        let mut is_newer = moment.saw_change(&rustix::fs::fstat(&listing.handle)?);
        let mut subfolders = Vec::new();
        for (name, kind) in &listing.entries {
            if zones.is_cache_name(name) {
                continue;
            }
            if kind.is_dir() {
                subfolders.push(folder.join(name));
            } else {
                let stat = tree::stat_at(&listing.handle, name)?;
                is_newer |= stat.is_none_or(|stat| moment.saw_change(&stat));
            }
        }
        Ok((is_newer, subfolders))
    };
    match walk::folders(project, folders, look_into) {
        Ok(are_newer) => are_newer.contains(&true),
        Err(_) => true,
    }
}

fn find(
    survey: &Survey<'_>,
    project: &Tree,
    counts: impl Fn(&ChangedEntry) -> bool + Sync + Send,
) -> BTreeMap<RelPath, Moment> {
    let finder = Finder { survey, project };
    let folders = survey.baseline.folders.par_iter();
    let entries = folders.flat_map_iter(|(path, folder)| finder.changes_in(path, folder));
    entries
        .filter(counts)
        .map(|entry| (entry.path, entry.when))
        .collect()
}

struct Finder<'a> {
    survey: &'a Survey<'a>,
    project: &'a Tree,
}

impl Finder<'_> {
    fn changes_in(&self, path: &RelPath, folder: &Folder) -> Vec<ChangedEntry> {
        let Some((handle, stat)) = self.open_if_same(path, folder) else {
            return self.changes_in_lost_folder(path, folder);
        };
        let start = self.survey.baseline.start;
        let folder_changed = Moment::of_change(&stat);
        // Adding, removing or renaming an entry moves its folder's ctime. Without that, only files can have changed.
        let names_changed = start.saw_change(&stat);
        let entries: Vec<_> = folder
            .entries()
            .filter(|(_, was_folder)| names_changed || !was_folder)
            .collect();
        let compare = |(name, was_folder): (&[u8], bool)| match tree::stat_at(&handle, name).ok()? {
            None => Some(ChangedEntry {
                path: path.join(name),
                is_folder: was_folder,
                when: folder_changed,
            }),
            Some(now) if was_folder && tree::kind(&now).is_dir() => None,
            Some(now) if start.saw_change(&now) => Some(ChangedEntry {
                path: path.join(name),
                is_folder: false,
                when: Moment::of_change(&now),
            }),
            Some(_) => None,
        };
        let mut changes: Vec<_> = entries
            .into_par_iter()
            .with_min_len(1000)
            .filter_map(compare)
            .collect();
        if names_changed {
            changes.extend(self.added_to(path, folder, folder_changed));
        }
        changes
    }

    fn open_if_same(&self, path: &RelPath, folder: &Folder) -> Option<(OwnedFd, Stat)> {
        let handle = self.project.folder(path).ok()?;
        let stat = rustix::fs::fstat(&handle).ok()?;
        folder.is(&stat).then_some((handle, stat))
    }

    /// The files of a folder that is gone, and the entries of any that is now in its place.
    fn changes_in_lost_folder(&self, path: &RelPath, folder: &Folder) -> Vec<ChangedEntry> {
        let nearest_change = path.ancestors().find_map(|above| self.changed_at(&above));
        let when = nearest_change.unwrap_or_else(Moment::now);
        let mut changes = self.added_to(path, folder, when);
        for (name, is_folder) in folder.entries() {
            if !is_folder {
                changes.push(ChangedEntry {
                    path: path.join(name),
                    is_folder,
                    when,
                });
            }
        }
        changes
    }

    /// What is new in a folder. `fallback` is the time of an entry that is gone again before it is looked at.
    fn added_to(&self, path: &RelPath, folder: &Folder, fallback: Moment) -> Vec<ChangedEntry> {
        let mut added = Vec::new();
        let mut counts = BTreeMap::<Vec<u8>, usize>::new();
        // Whatever is listed before an error is still true.
        _ = walk::entries(self.project, path, Locked::Skip, |entry| {
            let is_folder = entry.kind.is_dir();
            let inside = entry.path.strip(path).unwrap_or_default();
            let top_name = inside.components().next().unwrap_or_default();
            if folder.has(top_name) || self.is_scratch(&entry.path, is_folder) {
                return Ok(Step::Skip);
            }
            let listed = counts.entry(top_name.to_vec()).or_default();
            if is_folder && *listed < MAX_LISTED_IN_NEW_FOLDER && self.has_entries(&entry.path) {
                return Ok(Step::Enter);
            }
            *listed += 1;
            let when = self.changed_at(&entry.path).unwrap_or(fallback);
            added.push(ChangedEntry {
                path: entry.path.clone(),
                is_folder,
                when,
            });
            Ok(Step::Skip)
        });
        added
    }

    fn is_scratch(&self, path: &RelPath, is_folder: bool) -> bool {
        let zones = &self.survey.zones;
        let mut project = self.project.clone();
        let exists = |path: &RelPath| project.kind(path).is_some();
        zones.untracked_scratch_at(path, is_folder).is_some()
            || (is_folder && zones.new_scratch(path, exists).is_some())
    }

    fn has_entries(&self, folder: &RelPath) -> bool {
        self.project
            .names(folder)
            .is_ok_and(|names| !names.is_empty())
    }

    fn changed_at(&self, path: &RelPath) -> Option<Moment> {
        let stat = self.project.clone().stat(path).ok()??;
        Some(Moment::of_change(&stat))
    }
}
