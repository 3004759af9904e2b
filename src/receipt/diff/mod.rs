//! A change set as a patch that `git apply` accepts.

mod base85;
mod file_patch;
mod lines;

pub use lines::count;

use super::changes::renames;
use crate::base::path::RelPath;
use crate::model::{Blobs, ChangeSet};
use file_patch::{FileVersion, PatchWriter};
use gix_hash::Kind as HashKind;
use std::collections::HashSet;
use std::io;

/// What a line of a patch is. The names are also the classes in the HTML page's style sheet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Header,
    Hunk,
    Context,
    Added,
    Removed,
}

/// Takes each line of a patch, without its line feed.
pub type Sink<'a> = dyn FnMut(LineKind, &[u8]) -> io::Result<()> + 'a;

/// What a patch holds of a binary file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryFiles {
    NameOnly,
    WithContents,
}

/// What `git apply` expects of a patch in one repository.
pub struct PatchForm {
    pub binary_files: BinaryFiles,
    /// Git reads the paths from the repository's top, which may lie above the project's root.
    pub top_to_root: RelPath,
    pub hash: HashKind,
}

impl PatchForm {
    pub const FOR_READING: Self = Self {
        binary_files: BinaryFiles::NameOnly,
        top_to_root: RelPath::ROOT,
        hash: HashKind::Sha1,
    };
}

/// Writes the patch. Returns the changes that a patch cannot hold: empty folders, and modes but for the executable bit.
pub fn write(
    changes: &ChangeSet,
    blobs: &Blobs,
    form: &PatchForm,
    sink: &mut Sink,
) -> io::Result<Vec<RelPath>> {
    let renames = renames(changes, blobs)?;
    let renamed_away: HashSet<_> = renames.values().map(|old| &old.path).collect();
    let mut writer = PatchWriter { blobs, form, sink };
    let mut left_out = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        // A rename is written once, at its new path.
        if renamed_away.contains(&change.path) {
            continue;
        }
        let source = renames.get(&change.path).copied().unwrap_or(change);
        let old = FileVersion::of(&source.path, source.before.as_ref());
        let new = FileVersion::of(&change.path, change.after.as_ref());
        match (old, new) {
            (None, None) => {
                // Git makes and removes a folder along with the files in it.
                let comes_or_goes = change.was_folder() != change.is_folder();
                let is_implied = comes_or_goes && changes.has_below(index);
                if !is_implied {
                    left_out.push(change.path.clone());
                }
            }
            (Some(old), Some(new)) if old.is_same_to_git(new) => left_out.push(change.path.clone()),
            // Git has no one step from a file to a link, or back.
            (Some(old), Some(new)) if old.is_link() != new.is_link() => {
                writer.write_file(Some(old), None)?;
                writer.write_file(None, Some(new))?;
            }
            _ => writer.write_file(old, new)?,
        }
    }
    Ok(left_out)
}
