//! One change of a run: a path, what was there, and what is to be there.

use crate::base::path::{self, AnyPath, RelPath};
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::base::{file, text};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;

const PERMISSION_BITS: u32 = 0o777;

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
        let hex = String::deserialize(deserializer)?;
        let hash = blake3::Hash::from_hex(hex).map_err(serde::de::Error::custom)?;
        Ok(Self(hash))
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
        Self::read(file, &Patience::default())
    }

    pub fn read(file: &File, patience: &Patience) -> io::Result<Self> {
        let mut counter = TextCounter::default();
        let (hash, size) = file::hash_with(file, |piece| {
            counter.add(piece);
            patience.check()
        })?;
        let lines = counter.line_ends + u64::from(counter.is_mid_line);
        Ok(Self {
            hash: Hash(hash),
            size,
            lines: (!counter.is_binary).then_some(lines),
            invisible: counter.invisible,
        })
    }
}

/// Counts lines and invisible characters in a file that comes in pieces.
#[derive(Default)]
struct TextCounter {
    is_binary: bool,
    is_past_start: bool,
    is_mid_line: bool,
    line_ends: u64,
    invisible: u64,
    /// The start of a character that the next piece ends.
    unfinished: Vec<u8>,
}

impl TextCounter {
    fn add(&mut self, mut piece: &[u8]) {
        self.is_binary = self.is_binary || memchr::memchr(0, piece).is_some();
        if self.is_binary {
            return;
        }
        self.line_ends += memchr::memchr_iter(b'\n', piece).count() as u64;
        self.is_mid_line = !piece.ends_with(b"\n");
        if !self.is_past_start {
            // A byte-order mark is harmless at the very start.
            piece = piece.strip_prefix("\u{feff}".as_bytes()).unwrap_or(piece);
            self.is_past_start = true;
        }
        if piece.is_ascii() {
            return;
        }
        let bytes = [&self.unfinished, piece].concat();
        for chunk in bytes.utf8_chunks() {
            self.invisible += chunk
                .valid()
                .chars()
                .filter(|&c| text::is_invisible(c))
                .count() as u64;
            self.unfinished = chunk.invalid().to_vec();
        }
    }
}

/// What stands at a path.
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
        match self {
            Self::File { mode, .. } | Self::Folder { mode } => Some(*mode),
            Self::Link { .. } => None,
        }
    }

    pub fn contents(&self) -> Option<&Contents> {
        match self {
            Self::File { contents, .. } => Some(contents),
            Self::Folder { .. } | Self::Link { .. } => None,
        }
    }

    /// The hash of a file's contents or of a link's target.
    pub fn hash(&self) -> Option<Hash> {
        match self {
            Self::File { contents, .. } => Some(contents.hash),
            Self::Link { target } => Some(Hash(blake3::hash(path::bytes(target)))),
            Self::Folder { .. } => None,
        }
    }

    /// Whether two entries have the same kind, contents and permissions, or are both absent.
    pub fn are_alike(one: &Option<Self>, other: &Option<Self>) -> bool {
        let looks = |node: &Self| (node.hash(), node.mode().map(|mode| mode & PERMISSION_BITS));
        one.as_ref().map(looks) == other.as_ref().map(looks)
    }

    /// Whether this is what stands at `path`. Of a folder, only the mode counts.
    pub fn stands_at(&self, tree: &mut Tree, path: &RelPath) -> io::Result<bool> {
        let Some(stat) = tree.stat(path)? else {
            return Ok(false);
        };
        if let Some(mode) = self.mode()
            && mode & PERMISSION_BITS != stat.st_mode & PERMISSION_BITS
        {
            return Ok(false);
        }
        Ok(match (self, tree::kind(&stat)) {
            (Self::Folder { .. }, FileType::Directory) => true,
            (Self::Link { target }, FileType::Symlink) => {
                let found = tree::still_there(tree.link(path))?;
                found.is_some_and(|found| found.as_os_str() == target.as_os_str())
            }
            (Self::File { contents, .. }, FileType::RegularFile)
                if contents.size == stat.st_size as u64 =>
            {
                match tree::still_there(tree.file(path))? {
                    Some(file) => file::hash(&file)? == contents.hash.0,
                    None => false,
                }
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
