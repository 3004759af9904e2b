//! A run's changes: for each path, what was there and what is to be there.

use crate::base::path::{AnyPath, RelPath};
use crate::base::tree::{self, Tree};
use crate::base::{file, text};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

/// A file's contents, as BLAKE3 in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hash(pub blake3::Hash);

impl Serialize for Hash {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_hex())
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        blake3::Hash::from_hex(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub hash: Hash,
    pub size: u64,
    /// `None` for a binary file: one that holds a NUL.
    pub lines: Option<u64>,
    /// How many invisible Unicode controls it holds.
    pub invisible: u64,
}

impl Contents {
    pub fn of(file: &File) -> io::Result<Self> {
        let (mut lines, mut invisible, mut is_first, mut last, mut cut) = (Some(0), 0, true, b'\n', Vec::new());
        let (hash, size) = file::hash_with(file, |piece| {
            lines = lines
                .filter(|_| memchr::memchr(0, piece).is_none())
                .map(|lines| lines + memchr::memchr_iter(b'\n', piece).count() as u64);
            if lines.is_some() && !piece.is_ascii() {
                // A byte-order mark is at home at the very start. A character may be cut between two pieces.
                cut.extend(piece.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(piece));
                invisible += cut
                    .utf8_chunks()
                    .flat_map(|chunk| chunk.valid().chars())
                    .filter(|&c| text::is_invisible(c))
                    .count() as u64;
                cut = cut.utf8_chunks().last().map(|chunk| chunk.invalid().to_vec()).unwrap_or_default();
            }
            (is_first, last) = (false, piece[piece.len() - 1]);
        })?;
        Ok(Self { hash: Hash(hash), size, lines: lines.map(|lines| lines + u64::from(last != b'\n')), invisible })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    /// `blob` is its name among the run's stored files.
    File {
        mode: u32,
        contents: Contents,
        blob: u32,
    },
    Folder {
        mode: u32,
    },
    Link {
        target: AnyPath,
    },
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } | Self::Folder { mode } = self { Some(*mode) } else { None }
    }

    pub fn contents(&self) -> Option<&Contents> {
        if let Self::File { contents, .. } = self { Some(contents) } else { None }
    }

    /// The hash of a file's contents or of a link's target.
    pub fn hash(&self) -> Option<Hash> {
        match self {
            Self::File { contents, .. } => Some(contents.hash),
            Self::Link { target } => Some(Hash(blake3::hash(crate::base::path::bytes(target)))),
            Self::Folder { .. } => None,
        }
    }

    /// Whether this is what stands at `path`. Of a folder, only the mode counts.
    pub fn stands_at(&self, tree: &mut Tree, path: &RelPath) -> io::Result<bool> {
        let Some(stat) =
            tree.stat(path)?.filter(|stat| self.mode().is_none_or(|mode| (mode ^ stat.st_mode) & 0o777 == 0))
        else {
            return Ok(false);
        };
        Ok(match (self, tree::kind(&stat)) {
            (Self::Folder { .. }, FileType::Directory) => true,
            (Self::Link { target }, FileType::Symlink) => tree.link(path)?.as_os_str() == target.as_os_str(),
            (Self::File { contents, .. }, FileType::RegularFile) => {
                contents.size == stat.st_size as u64 && file::hash(&tree.file(path)?)? == contents.hash.0
            }
            _ => false,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Change {
    pub fn was_folder(&self) -> bool {
        self.before.as_ref().is_some_and(Node::is_folder)
    }

    pub fn is_folder(&self) -> bool {
        self.after.as_ref().is_some_and(Node::is_folder)
    }
}

/// Changes sorted by path, in which nothing lies below what is no folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Change>")]
pub struct ChangeSet(Vec<Change>);

impl TryFrom<Vec<Change>> for ChangeSet {
    type Error = String;

    fn try_from(changes: Vec<Change>) -> Result<Self, String> {
        let mut above: Vec<&Change> = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            while above.pop_if(|folder| !change.path.is_below(&folder.path)).is_some() {}
            let fits_below = |parent: &&Change| {
                let is_whole = parent.was_folder() && parent.is_folder();
                (is_whole || parent.path.bytes() == change.path.split().0)
                    && (change.before.is_none() || parent.was_folder())
                    && (change.after.is_none() || parent.is_folder())
            };
            let is_in_order = index == 0 || changes[index - 1].path < change.path;
            let is_change = change.before != change.after
                && (!change.path.is_root() || (change.was_folder() && change.is_folder()));
            if !(is_in_order && is_change && above.last().is_none_or(fits_below)) {
                return Err(format!("the change to {} does not fit the others", change.path));
            }
            above.push(change);
        }
        Ok(Self(changes))
    }
}

impl std::ops::Deref for ChangeSet {
    type Target = [Change];

    fn deref(&self) -> &[Change] {
        &self.0
    }
}

impl ChangeSet {
    pub(super) fn new(mut changes: Vec<Change>) -> io::Result<Self> {
        changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        changes.try_into().map_err(io::Error::other)
    }

    pub fn get(&self, path: &RelPath) -> Option<&Change> {
        self.0.binary_search_by(|change| change.path.cmp(path)).ok().map(|index| &self.0[index])
    }

    /// Whether the change at `index` has others below it.
    pub fn has_below(&self, index: usize) -> bool {
        self.0.get(index + 1).is_some_and(|next| next.path.is_below(&self.0[index].path))
    }

    /// What takes these changes back.
    #[must_use]
    pub fn inverse(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|change| Change {
                    path: change.path.clone(),
                    before: change.after.clone(),
                    after: change.before.clone(),
                })
                .collect(),
        )
    }

    /// Leaves `paths` as they are in the project, and drops what then cannot be done: the removal of a folder above
    /// one, additions below one, and a new folder that was only there to hold one.
    #[must_use]
    pub fn without(self, paths: &BTreeSet<RelPath>) -> Self {
        if paths.is_empty() {
            return self;
        }
        let holds_one = |folder: &RelPath| paths.range(folder..).next().is_some_and(|path| path.starts_with(folder));
        let (mut kept, mut unmade) = (Vec::<Change>::new(), None::<RelPath>);
        for change in self.0 {
            if unmade.as_ref().is_some_and(|folder| change.path.is_below(folder)) {
                continue;
            }
            if paths.contains(&change.path) || (change.was_folder() && !change.is_folder() && holds_one(&change.path)) {
                unmade = (!change.was_folder()).then_some(change.path).or(unmade);
            } else {
                kept.push(change);
            }
        }
        let mut needed = Vec::<Change>::new();
        for change in kept.into_iter().rev() {
            let is_empty = !needed.last().is_some_and(|next| next.path.is_below(&change.path));
            if !(change.before.is_none() && is_empty && holds_one(&change.path)) {
                needed.push(change);
            }
        }
        needed.reverse();
        Self(needed)
    }

    /// The changes that `wanted` picks, with the new folders that they need.
    #[must_use]
    pub fn only(&self, wanted: impl Fn(&Change) -> bool) -> Self {
        let (mut dropped, mut next_kept) = (BTreeSet::new(), None::<&RelPath>);
        for change in self.0.iter().rev() {
            let is_needed =
                change.is_folder() && !change.was_folder() && next_kept.is_some_and(|next| next.is_below(&change.path));
            if is_needed || wanted(change) {
                next_kept = Some(&change.path)
            } else {
                _ = dropped.insert(change.path.clone())
            }
        }
        self.clone().without(&dropped)
    }

    /// What is in the project, or what is not yet, after some of the changes were merged.
    pub fn part(&self, wanted: impl Fn(&Change) -> bool) -> io::Result<Self> {
        Self::new(self.0.iter().filter(|change| wanted(change)).cloned().collect())
    }

    /// The same changes, with other contents for some of the files.
    #[must_use]
    pub fn with_contents(mut self, mut replace: impl FnMut(&Change) -> Option<(Contents, u32)>) -> Self {
        for change in &mut self.0 {
            if let (Some(new), Some(Node::File { contents, blob, .. })) = (replace(change), &mut change.after) {
                (*contents, *blob) = new;
            }
        }
        self
    }

    /// The stored files that these changes refer to.
    pub fn files(&self) -> impl Iterator<Item = (u32, &Contents)> {
        let nodes = self.0.iter().flat_map(|change| [&change.before, &change.after]).flatten();
        nodes.filter_map(
            |node| if let Node::File { blob, contents, .. } = node { Some((*blob, contents)) } else { None },
        )
    }
}

/// The folder in which a run keeps the old and the new contents of the files that it changed, each under a number.
pub struct Blobs {
    tree: Tree,
    next: AtomicU32,
}

impl Blobs {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { tree: Tree::open(folder)?, next: AtomicU32::new(0) })
    }

    pub fn folder(&self) -> BorrowedFd<'_> {
        self.tree.root()
    }

    pub fn file(&self, blob: u32) -> io::Result<File> {
        tree::file_at(self.folder(), blob.to_string().as_bytes())
    }

    /// Calls `make` with unused numbers until one is not taken.
    pub fn add<T>(&self, mut make: impl FnMut(&[u8]) -> io::Result<T>) -> io::Result<(u32, T)> {
        loop {
            let blob = self.next.fetch_add(1, Ordering::Relaxed);
            match make(blob.to_string().as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return Ok((blob, made?)),
            }
        }
    }

    pub fn create(&self) -> io::Result<(u32, File)> {
        self.add(|name| tree::create_at(self.folder(), name, 0o600))
    }

    pub fn copy(&self, from: &File) -> io::Result<(u32, File)> {
        let (blob, copy) = self.create()?;
        file::copy(from, &copy).map(|()| (blob, copy))
    }

    /// A file's bytes or a link's target, if they are text of at most `most` bytes. Nothing, and a folder, are empty.
    pub fn text(&self, node: Option<&Node>, most: u64) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::File { contents, blob, .. }) if contents.lines.is_some() && contents.size <= most => {
                file::head(self.file(*blob)?, most).map(Some)
            }
            Some(Node::File { .. }) => Ok(None),
            Some(Node::Link { target }) => Ok(Some(crate::base::path::bytes(target).to_vec())),
            Some(Node::Folder { .. }) | None => Ok(Some(Vec::new())),
        }
    }
}
