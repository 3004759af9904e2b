//! The old and new contents of the files that a run changed.

use super::{Contents, Node};
use crate::base::path::RelPath;
use crate::base::patience::Patience;
use crate::base::tree::{self, Tree};
use crate::base::{file, path};
use gix_hash::{Kind as HashKind, ObjectId};
use rustix::fs::{self, AtFlags, FileType};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// The folder in which a run keeps the old and the new contents of the files that it changed, each under a number.
pub struct Blobs {
    tree: Tree,
    next: AtomicU32,
    may_have_leftovers: AtomicBool,
}

impl Blobs {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            tree: Tree::open(folder)?,
            next: AtomicU32::new(0),
            may_have_leftovers: AtomicBool::new(false),
        })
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

    pub fn copy(&self, from: &File, patience: &Patience) -> io::Result<(u32, File)> {
        let (blob, copy) = self.create()?;
        file::copy_with_patience(from, &copy, patience)?;
        Ok((blob, copy))
    }

    /// Says that files are being added which the stored run may not need.
    pub fn expect_leftovers(&self) {
        self.may_have_leftovers.store(true, Ordering::Relaxed);
    }

    /// Removes each file but those that are `needed`, if there may be any.
    pub fn remove_leftovers(&self, needed: impl Iterator<Item = u32>) {
        if self.may_have_leftovers.load(Ordering::Relaxed) {
            let needed: HashSet<_> = needed.collect();
            self.remove(
                (0..self.next.load(Ordering::Relaxed)).filter(|blob| !needed.contains(blob)),
            );
        }
    }

    /// One that cannot be removed only takes up room.
    pub fn remove(&self, blobs: impl Iterator<Item = u32>) {
        for blob in blobs {
            _ = fs::unlinkat(self.folder(), blob.to_string(), AtFlags::empty());
        }
    }

    /// Stores a new file.
    pub fn add_file(&self, mut bytes: impl Read, mode: u32) -> io::Result<Node> {
        let (blob, mut file) = self.create()?;
        io::copy(&mut bytes, &mut file)?;
        let contents = Contents::of(&self.file(blob)?)?;
        // A probe's layer has a link to this very file.
        fs::fchmod(file, tree::mode((mode & 0o777) | 0o400))?;
        Ok(Node::File {
            mode,
            contents,
            blob,
        })
    }

    /// Stores what stands at `path`.
    pub fn keep(&self, project: &mut Tree, path: &RelPath) -> io::Result<Option<Node>> {
        let Some(stat) = project.stat(path)? else {
            return Ok(None);
        };
        let mode = stat.st_mode & 0o7777;
        Ok(Some(match tree::kind(&stat) {
            FileType::Directory => Node::Folder { mode },
            FileType::Symlink => Node::Link {
                target: project.link(path)?.into(),
            },
            _ => self.add_file(project.file(path)?, mode)?,
        }))
    }

    pub(super) fn link_from(&self, other: &Self, blob: u32) -> io::Result<u32> {
        let link = |name: &[u8]| {
            Ok(fs::linkat(
                other.folder(),
                blob.to_string(),
                self.folder(),
                name,
                AtFlags::empty(),
            )?)
        };
        Ok(self.add(link)?.0)
    }

    /// A link's target, or a file's bytes if they are text of at most `max_bytes`. A folder or no node gives no bytes.
    pub fn text(&self, node: Option<&Node>, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        match node {
            Some(Node::File { contents, blob, .. })
                if contents.lines.is_some() && contents.size <= max_bytes =>
            {
                let mut bytes = Vec::with_capacity(contents.size as usize);
                self.file(*blob)?.take(max_bytes).read_to_end(&mut bytes)?;
                Ok(Some(bytes))
            }
            Some(Node::File { .. }) => Ok(None),
            Some(Node::Link { target }) => Ok(Some(path::bytes(target).to_vec())),
            Some(Node::Folder { .. }) | None => Ok(Some(Vec::new())),
        }
    }

    /// The id that git gives to a file's bytes or a link's target.
    pub fn git_id(&self, node: &Node, kind: HashKind) -> io::Result<ObjectId> {
        let size = match node {
            Node::File { contents, .. } => contents.size,
            Node::Link { target } => path::bytes(target).len() as u64,
            Node::Folder { .. } => return Ok(kind.null()),
        };
        self.digest(node, kind, &format!("blob {size}\0"))
    }

    /// The hash of `header` and then of a file's bytes or a link's target.
    pub fn digest(&self, node: &Node, kind: HashKind, header: &str) -> io::Result<ObjectId> {
        let mut hasher = gix_hash::hasher(kind);
        hasher.update(header.as_bytes());
        match node {
            Node::File { blob, .. } => {
                file::hash_with(&self.file(*blob)?, |piece| {
                    hasher.update(piece);
                    Ok(())
                })?;
            }
            Node::Link { target } => hasher.update(path::bytes(target)),
            Node::Folder { .. } => {}
        }
        // It fails for contents that were made to collide, and those equal nothing.
        Ok(hasher.try_finalize().unwrap_or(kind.null()))
    }
}
