//! Works out the changes that undo a merge.

use super::unit;
use crate::base::names::NamePattern;
use crate::base::path::RelPath;
use crate::base::tree::Tree;
use crate::model::ChangeSet;
use crate::profile::Profiles;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

/// What takes `changes` back. A new folder stays if the user has since put something in it.
pub fn inverse(changes: &ChangeSet, root: &Path, profiles: &Profiles) -> Result<ChangeSet> {
    let project = Tree::open(root)?;
    let user_entries = user_entries_in_new_folders(changes, &project, &super::caches(profiles));
    let whole = changes.inverse();
    let sparing_user_entries = whole.clone().without(&user_entries);

    // A folder that replaced a file has to go, or the file could not come back. The whole inverse is used then, and
    // the merge reports the user's entries as conflicts.
    let would_lose_an_old_entry = whole
        .iter()
        .any(|change| change.after.is_some() && sparing_user_entries.get(&change.path).is_none());
    if would_lose_an_old_entry {
        Ok(whole)
    } else {
        Ok(sparing_user_entries)
    }
}

fn user_entries_in_new_folders(
    changes: &ChangeSet,
    project: &Tree,
    caches: &[NamePattern],
) -> BTreeSet<RelPath> {
    let new_folders = changes
        .iter()
        .filter(|change| change.is_folder() && !change.was_folder());
    let mut entries = BTreeSet::new();
    for folder in new_folders {
        // A folder that cannot be listed is left for the merge's own check to report.
        for (name, kind) in project.names(&folder.path).unwrap_or_default() {
            let path = folder.path.join(&name);
            if !unit::is_cache(caches, &name, kind) && changes.get(&path).is_none() {
                entries.insert(path);
            }
        }
    }
    entries
}
