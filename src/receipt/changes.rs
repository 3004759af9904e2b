//! Describes a change set for people: with renames, line counts, and what deserves a second look.

use super::diff;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::model::{Blobs, Change, ChangeKind, ChangeRow, ChangeSet, Contents, Hash, Node};
use std::collections::HashMap;
use std::io;

/// Telling whether two files are alike takes a diff, so only this many pairs are tried.
const MAX_COMPARED: usize = 200;

/// For the path of each added file that is a deleted one under another path, that deletion.
pub type Renames<'a> = HashMap<&'a RelPath, &'a Change>;

/// The rows of a receipt. `conflicts` is sorted.
pub fn change_rows(
    changes: &ChangeSet,
    conflicts: &[RelPath],
    blobs: &Blobs,
) -> io::Result<Vec<ChangeRow>> {
    let renames = renames(changes, blobs)?;
    let new_paths: HashMap<&RelPath, &RelPath> =
        renames.iter().map(|(new, old)| (&old.path, *new)).collect();
    let is_conflict = |change: &Change| conflicts.binary_search(&change.path).is_ok();
    let mut shown = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        // What the user put into a folder that the run deleted is a conflict, and no change of the run's.
        let is_users = change.after.is_none() && is_conflict(change);
        if !changes.is_implied_by_contents(index) && !is_users {
            shown.push(change);
        }
    }
    let describe = |(): &mut (), change: &&Change| {
        let row = describe(
            change,
            renames.get(&change.path).copied(),
            new_paths.get(&change.path).copied(),
            blobs,
        )?;
        if is_conflict(change) {
            // The old side is the user's version, and a count of lines would blame the run for their edit.
            return Ok(ChangeRow {
                before: None,
                lines_added: 0,
                lines_removed: 0,
                ..row
            });
        }
        Ok(row)
    };
    parallel::try_map(&shown, || (), describe)
}

fn describe(
    change: &Change,
    renamed_from: Option<&Change>,
    renamed_to: Option<&RelPath>,
    blobs: &Blobs,
) -> io::Result<ChangeRow> {
    let old = renamed_from.unwrap_or(change).before.as_ref();
    let new = change.after.as_ref();
    // The lines of a rename are counted at its new path.
    let (lines_added, lines_removed) = if renamed_to.is_some() {
        (0, 0)
    } else {
        diff::count(blobs, old, new)?
    };
    let old_file = old.and_then(Node::contents);
    let new_file = new.and_then(Node::contents);
    let old_invisible = old_file.map_or(0, |old| old.invisible);
    Ok(ChangeRow {
        path: change.path.clone(),
        kind: match (&change.before, &change.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        },
        before: change.before.as_ref().and_then(hex_hash),
        after: new.and_then(hex_hash),
        was: change.before.as_ref().map(kind_and_mode),
        is: new.map(kind_and_mode),
        lines_added,
        lines_removed,
        renamed_from: renamed_from.map(|source| source.path.clone()),
        renamed_to: renamed_to.cloned(),
        binary: new_file.is_some_and(|new| new.lines.is_none() && old_file != Some(new)),
        new_executable: is_executable(new) && !is_executable(old),
        invisible_unicode: new_file.is_some_and(|new| new.invisible > old_invisible),
    })
}

fn hex_hash(node: &Node) -> Option<String> {
    Some(node.hash()?.0.to_hex().to_string())
}

fn is_executable(node: Option<&Node>) -> bool {
    matches!(node, Some(Node::File { mode, .. }) if mode & 0o111 != 0)
}

fn kind_and_mode(node: &Node) -> String {
    match node {
        Node::File { mode, .. } => format!("file {mode:o}"),
        Node::Folder { mode } => format!("folder {:o}", mode & 0o777),
        Node::Link { .. } => "link".into(),
    }
}

/// What a deleted file and an added one must share in order to be one file, from the surest to the least sure.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    NameAndContents,
    Contents,
    NameAndHalfTheLines,
}

impl Likeness {
    /// Files with equal keys are candidates. `None` for a file that cannot be matched in this way.
    fn key<'a>(
        self,
        path: &'a RelPath,
        file: &Contents,
    ) -> Option<(Option<&'a [u8]>, Option<Hash>)> {
        match self {
            Self::NameAndContents => Some((Some(path.name()), Some(file.hash))),
            // All empty files are alike.
            Self::Contents => (file.size > 0).then_some((None, Some(file.hash))),
            Self::NameAndHalfTheLines => Some((Some(path.name()), None)),
        }
    }
}

pub fn renames<'a>(changes: &'a ChangeSet, blobs: &Blobs) -> io::Result<Renames<'a>> {
    let mut deleted = Vec::new();
    let mut added = Vec::new();
    for change in changes.iter() {
        match (&change.before, &change.after) {
            (Some(Node::File { contents, .. }), None) => deleted.push((change, contents)),
            (None, Some(Node::File { contents, .. })) => added.push((change, contents)),
            _ => {}
        }
    }
    let mut renames = Renames::new();
    let mut compared = 0;
    for likeness in [
        Likeness::NameAndContents,
        Likeness::Contents,
        Likeness::NameAndHalfTheLines,
    ] {
        let mut candidates = HashMap::<_, Vec<&Change>>::new();
        // Each list is filled backwards and taken from its end, so that files pair up in the order of their paths.
        for (change, file) in deleted.iter().rev() {
            if let Some(key) = likeness.key(&change.path, file) {
                candidates.entry(key).or_default().push(change);
            }
        }
        for (new, file) in &added {
            let Some(olds) = likeness
                .key(&new.path, file)
                .and_then(|key| candidates.get_mut(&key))
            else {
                continue;
            };
            let Some(&old) = olds.last() else { continue };
            if likeness == Likeness::NameAndHalfTheLines {
                compared += 1;
                if compared > MAX_COMPARED || !share_half_the_lines(old, new, blobs)? {
                    continue;
                }
            }
            olds.pop();
            renames.insert(&new.path, old);
        }
        let paired: std::collections::HashSet<&RelPath> =
            renames.values().map(|old| &old.path).collect();
        deleted.retain(|(change, _)| !paired.contains(&change.path));
        added.retain(|(change, _)| !renames.contains_key(&change.path));
    }
    Ok(renames)
}

fn share_half_the_lines(old: &Change, new: &Change, blobs: &Blobs) -> io::Result<bool> {
    let old_lines = old
        .before
        .as_ref()
        .and_then(Node::contents)
        .and_then(|file| file.lines);
    let Some(old_lines @ 1..) = old_lines else {
        return Ok(false);
    };
    let (added, removed) = diff::count(blobs, old.before.as_ref(), new.after.as_ref())?;
    Ok(added + removed <= old_lines)
}
