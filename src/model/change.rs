//! A run's changes: for each path, what was there and what is to be there.

use crate::base::path::{AnyPath, RelPath};
use crate::base::tree::{self, Tree};
use crate::base::{file, text};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;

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
        blake3::Hash::from_hex(String::deserialize(deserializer)?)
            .map(Self)
            .map_err(serde::de::Error::custom)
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
        let (mut lines, mut invisible, mut is_first, mut last, mut cut) =
            (Some(0), 0, true, b'\n', Vec::new());
        let (hash, size) = file::hash_with(file, |piece| {
            lines = lines
                .filter(|_| memchr::memchr(0, piece).is_none())
                .map(|lines| lines + memchr::memchr_iter(b'\n', piece).count() as u64);
            if lines.is_some() && !piece.is_ascii() {
                // A byte-order mark is at home at the very start. A character may be cut between two pieces.
                cut.extend(
                    piece
                        .strip_prefix("\u{feff}".as_bytes())
                        .filter(|_| is_first)
                        .unwrap_or(piece),
                );
                invisible += cut
                    .utf8_chunks()
                    .flat_map(|chunk| chunk.valid().chars())
                    .filter(|&c| text::is_invisible(c))
                    .count() as u64;
                cut = cut
                    .utf8_chunks()
                    .last()
                    .map(|chunk| chunk.invalid().to_vec())
                    .unwrap_or_default();
            }
            (is_first, last) = (false, piece[piece.len() - 1]);
        })?;
        Ok(Self {
            hash: Hash(hash),
            size,
            lines: lines.map(|lines| lines + u64::from(last != b'\n')),
            invisible,
        })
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
        if let Self::File { mode, .. } | Self::Folder { mode } = self {
            Some(*mode)
        } else {
            None
        }
    }

    pub fn contents(&self) -> Option<&Contents> {
        if let Self::File { contents, .. } = self {
            Some(contents)
        } else {
            None
        }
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
        let Some(stat) = tree.stat(path)?.filter(|stat| {
            self.mode()
                .is_none_or(|mode| (mode ^ stat.st_mode) & 0o777 == 0)
        }) else {
            return Ok(false);
        };
        Ok(match (self, tree::kind(&stat)) {
            (Self::Folder { .. }, FileType::Directory) => true,
            (Self::Link { target }, FileType::Symlink) => {
                tree.link(path)?.as_os_str() == target.as_os_str()
            }
            (Self::File { contents, .. }, FileType::RegularFile) => {
                contents.size == stat.st_size as u64
                    && file::hash(&tree.file(path)?)? == contents.hash.0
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
