//! A change set as people read it: with renames, line counts, and what deserves a second look.

use super::diff;
use crate::base::parallel;
use crate::base::path::RelPath;
use crate::model::{Blobs, Change, ChangeSet, Node};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io;

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    #[default]
    Modified,
    Deleted,
}

/// A rename is two rows, a deletion and an addition, that name each other.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ChangeRow {
    pub path: RelPath,
    pub kind: ChangeKind,
    /// The BLAKE3 hash of a file's contents or a link's target.
    pub before: Option<String>,
    pub after: Option<String>,
    /// "file 644", "folder 755" or "link".
    pub was: Option<String>,
    pub is: Option<String>,
    pub lines_added: u64,
    pub lines_removed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<RelPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<RelPath>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_executable: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invisible_unicode: bool,
}

/// For each added file that is a deleted one under another path, that deletion.
pub fn renames<'a>(
    changes: &'a ChangeSet,
    blobs: &Blobs,
) -> io::Result<HashMap<&'a RelPath, &'a Change>> {
    /// Telling whether two files are alike takes a diff.
    const MAX_COMPARED: usize = 200;
    let file = |node: &Option<Node>| {
        node.as_ref()
            .and_then(Node::contents)
            .map(|contents| (contents.hash, contents.size))
    };
    let mut gone: Vec<_> = changes
        .iter()
        .filter(|change| change.after.is_none() && file(&change.before).is_some())
        .collect();
    let (mut renames, mut compared) = (HashMap::new(), 0);
    // The same name and contents first, then the same contents, then the same name and half of the lines.
    for (by_name, by_contents) in [(true, true), (false, true), (true, false)] {
        let key = |path: &'a RelPath, node: &Option<Node>| {
            (
                by_name.then(|| path.name()),
                file(node).filter(|_| by_contents),
            )
        };
        let mut candidates = HashMap::<_, Vec<&Change>>::new();
        gone.drain(..).rev().for_each(|change| {
            candidates
                .entry(key(&change.path, &change.before))
                .or_default()
                .push(change)
        });
        for new in changes.iter().filter(|change| {
            change.before.is_none()
                && file(&change.after).is_some_and(|(_, size)| by_name || size > 0)
        }) {
            let Some(olds) = candidates
                .get_mut(&key(&new.path, &new.after))
                .filter(|_| !renames.contains_key(&new.path))
            else {
                continue;
            };
            if let Some(old) = olds.last().filter(|_| !by_contents) {
                compared += 1;
                let lines = old
                    .before
                    .as_ref()
                    .and_then(Node::contents)
                    .and_then(|contents| contents.lines)
                    .unwrap_or(0);
                if compared > MAX_COMPARED
                    || lines == 0
                    || !diff::count(blobs, old.before.as_ref(), new.after.as_ref())
                        .map(|(added, removed)| added + removed <= lines)?
                {
                    continue;
                }
            }
            renames.extend(olds.pop().map(|old| (&new.path, old)));
        }
        gone = candidates.into_values().flatten().collect();
        gone.sort_by_key(|change| &change.path);
    }
    Ok(renames)
}

pub fn rows(changes: &ChangeSet, blobs: &Blobs) -> io::Result<Vec<ChangeRow>> {
    let renames = renames(changes, blobs)?;
    let targets: HashMap<_, _> = renames.iter().map(|(new, old)| (&old.path, *new)).collect();
    // A folder that comes or goes with its contents is told by them.
    let is_told = |index: usize, change: &Change| {
        changes.has_below(index) && (change.before.is_none() || change.after.is_none())
    };
    let shown: Vec<_> = changes
        .iter()
        .enumerate()
        .filter(|(index, change)| !is_told(*index, change))
        .map(|(_, change)| change)
        .collect();
    let row = |(): &mut (), change: &&Change| {
        let Change {
            path,
            before,
            after,
        } = change;
        let (source, renamed_to) = (
            renames.get(path),
            targets.get(path).map(|&path| path.clone()),
        );
        let (old, new) = (
            source.map_or(before, |source| &source.before).as_ref(),
            after.as_ref(),
        );
        let (lines_added, lines_removed) = if renamed_to.is_some() {
            (0, 0)
        } else {
            diff::count(blobs, old, new)?
        };
        let (old_file, new_file) = (old.and_then(Node::contents), new.and_then(Node::contents));
        let is_executable = |node: Option<&Node>| matches!(node, Some(Node::File { mode, .. }) if mode & 0o111 != 0);
        let hash = |node: &Option<Node>| Some(node.as_ref()?.hash()?.0.to_hex().to_string());
        Ok(ChangeRow {
            path: path.clone(),
            kind: match (before, after) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            before: hash(before),
            after: hash(after),
            was: before.as_ref().map(form),
            is: after.as_ref().map(form),
            lines_added,
            lines_removed,
            renamed_from: source.map(|source| source.path.clone()),
            renamed_to,
            binary: new_file.is_some_and(|new| new.lines.is_none() && old_file != Some(new)),
            new_executable: is_executable(new) && !is_executable(old),
            invisible_unicode: new_file
                .is_some_and(|new| new.invisible > old_file.map_or(0, |old| old.invisible)),
        })
    };
    parallel::try_map(&shown, || (), row)
}

fn form(node: &Node) -> String {
    match node {
        Node::File { mode, .. } => format!("file {mode:o}"),
        Node::Folder { mode } => format!("folder {:o}", mode & 0o777),
        Node::Link { .. } => "link".into(),
    }
}
