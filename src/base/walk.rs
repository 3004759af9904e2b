//! The one way to walk a project or a layer. It follows no link, and holds one descriptor at any depth.
//!
//! walkdir serves only the host's own folders. Its cursor holds a descriptor for each level, or past `max_open` goes
//! back to paths. A change set may be 4,096 folders deep, which is past both the usual 1,024 descriptors and
//! `PATH_MAX`.

use super::path::RelPath;
use super::tree::{self, Tree};
use rayon::prelude::*;
use rustix::fs::FileType;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// An open folder and its entries.
pub struct Listing {
    pub handle: OwnedFd,
    /// Sorted by name.
    pub entries: Vec<(Vec<u8>, FileType)>,
}

impl Listing {
    /// `None` if the folder is gone, or something else is in its place.
    pub fn read(tree: &Tree, path: &RelPath) -> io::Result<Option<Self>> {
        let Some(handle) = tree::found(tree.folder(path))? else {
            return Ok(None);
        };
        let entries = tree::found(tree::names(&handle))?;
        Ok(entries.map(|entries| Self { handle, entries }))
    }
}

/// One entry that a walk has reached.
pub struct Entry<'a> {
    pub path: RelPath,
    pub kind: FileType,
    /// The folder that holds it.
    pub parent: BorrowedFd<'a>,
    /// The mode that a folder had, in a walk that unlocks.
    pub mode_before_unlock: Option<u32>,
}

/// What a walk does after an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Goes on, and into the entry if it is a folder.
    Enter,
    /// Goes on, but not into the entry.
    Skip,
    Stop,
}

/// What a walk does with a folder whose mode keeps it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Locked {
    Fail,
    Skip,
    /// Lets the owner list and enter it, before the entry is visited. This is only for a layer. No folder merges
    /// without these rights, so a second walk of the layer gives the same changes as the first.
    UnlockToRead,
    /// Gives the owner full access, before the entry is visited. This is only for a layer that is thrown away.
    UnlockToWrite,
}

/// Shows `visit` every entry below `top`. A folder comes before what it holds.
pub fn entries(
    tree: &Tree,
    top: &RelPath,
    locked: Locked,
    mut visit: impl FnMut(&Entry<'_>) -> io::Result<Step>,
) -> io::Result<()> {
    let mut pending = vec![top.clone()];
    while let Some(folder) = pending.pop() {
        let listing = match Listing::read(tree, &folder) {
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && locked == Locked::Skip =>
            {
                None
            }
            listing => listing?,
        };
        let Some(listing) = listing else { continue };
        for (name, kind) in &listing.entries {
            let mut entry = Entry {
                path: folder.join(name),
                kind: *kind,
                parent: listing.handle.as_fd(),
                mode_before_unlock: None,
            };
            entry.mode_before_unlock = match locked {
                Locked::UnlockToRead if kind.is_dir() => unlock(&entry, 0o500)?,
                Locked::UnlockToWrite if kind.is_dir() => unlock(&entry, 0o700)?,
                _ => None,
            };
            match visit(&entry)? {
                Step::Enter if kind.is_dir() => pending.push(entry.path),
                Step::Enter | Step::Skip => {}
                Step::Stop => return Ok(()),
            }
        }
    }
    Ok(())
}

/// Returns the mode that the folder had.
fn unlock(folder: &Entry<'_>, bits: u32) -> io::Result<Option<u32>> {
    let Some(stat) = tree::stat_at(folder.parent, folder.path.name())? else {
        return Ok(None);
    };
    tree::unlock_at(folder.parent, folder.path.name(), &stat, bits)?;
    Ok(Some(stat.st_mode))
}

/// Shows `visit` whole folders from `tops` down, on all cores, and collects what it makes of them.
///
/// `visit` returns its result and the folders to go into. It gets the error of a folder that cannot be read.
pub fn folders<T: Send>(
    tree: &Tree,
    tops: Vec<RelPath>,
    visit: impl Fn(RelPath, io::Result<Listing>) -> io::Result<(T, Vec<RelPath>)> + Sync,
) -> io::Result<Vec<T>> {
    let mut results = Vec::new();
    let mut level = tops;
    while !level.is_empty() {
        let visit_if_there = |path: RelPath| {
            let listing = Listing::read(tree, &path).transpose()?;
            Some(visit(path, listing))
        };
        let visited: Vec<_> = level
            .into_par_iter()
            .filter_map(visit_if_there)
            .collect::<io::Result<_>>()?;
        level = Vec::new();
        for (result, below) in visited {
            results.push(result);
            level.extend(below);
        }
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_walk_enters_what_it_is_told_to_and_follows_no_link() {
        let top = tempfile::tempdir().unwrap();
        for folder in ["entered/deep", "skipped/deep"] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
        }
        std::os::unix::fs::symlink("entered", top.path().join("link")).unwrap();
        let mut seen = Vec::new();
        let tree = Tree::open(top.path()).unwrap();
        entries(&tree, &RelPath::ROOT, Locked::Fail, |entry| {
            seen.push(entry.path.to_string());
            Ok(if entry.path.name() == b"skipped" {
                Step::Skip
            } else {
                Step::Enter
            })
        })
        .unwrap();
        assert_eq!(seen, ["entered", "link", "skipped", "entered/deep"]);
    }
}
