//! Builds one layer for an overlay: from a change set, or piece by piece.

use super::OPAQUE;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{file, parallel};
use crate::model::{Blobs, Change, ChangeSet, Identity, Node};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Uid, XattrFlags};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

/// How a layer gets its files from the run's stored ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// For a lower layer, which nothing writes to.
    Linked,
    Copied,
}

pub struct Layer {
    writer: Writer,
    /// The folders made so far, and the modes that they get in `finish`.
    folders: BTreeMap<RelPath, u32>,
}

/// What one thread needs in order to add files to a layer.
#[derive(Clone)]
struct Writer {
    layer: Tree,
    project: Tree,
    /// Whom to give each entry to, where the sandbox does not run as escrow's own user.
    owner: Option<(Uid, Gid)>,
}

impl Layer {
    /// Makes an empty layer at `path`, to lie over the project at `root`.
    pub fn new(path: &Path, root: &Path, identity: Identity) -> io::Result<Self> {
        fs::mkdirat(CWD, path, tree::mode(0o700))?;
        let is_for_another_user = identity.privileged && identity.host_uid != 0;
        let owner = is_for_another_user.then(|| {
            (
                Uid::from_raw(identity.host_uid),
                Gid::from_raw(identity.host_gid),
            )
        });
        let mut writer = Writer {
            layer: Tree::open(path)?,
            project: Tree::open(root)?,
            owner,
        };
        writer.give_to_user(&RelPath::ROOT)?;
        let root_mode = fs::fstat(writer.project.root())?.st_mode;
        Ok(Self {
            writer,
            folders: BTreeMap::from([(RelPath::ROOT, root_mode)]),
        })
    }

    /// Makes a folder and those above it. A layer's folder shadows the real one, so each gets the real one's mode.
    pub fn folder(&mut self, path: &RelPath) -> io::Result<()> {
        let missing: Vec<_> = path
            .ancestors()
            .take_while(|above| !self.folders.contains_key(above))
            .collect();
        for path in missing.into_iter().rev() {
            let (parent, name) = self.writer.layer.locate(&path)?;
            fs::mkdirat(parent, name, tree::mode(0o700))?;
            self.writer.give_to_user(&path)?;
            let real = self
                .writer
                .project
                .stat(&path)
                .unwrap_or_default()
                .filter(|stat| tree::kind(stat).is_dir());
            self.folders
                .insert(path, real.map_or(0o755, |stat| stat.st_mode));
        }
        Ok(())
    }

    /// The folder that is to hold `path`, made if need be, and the name in it.
    fn make_parent<'p>(&mut self, path: &'p RelPath) -> io::Result<(Arc<OwnedFd>, &'p [u8])> {
        self.folder(&path.parent())?;
        self.writer.layer.locate(path)
    }

    /// An empty folder that hides the real one's contents.
    pub fn opaque(&mut self, path: &RelPath) -> io::Result<()> {
        self.folder(path)?;
        Ok(fs::fsetxattr(
            self.writer.layer.folder(path)?,
            OPAQUE,
            b"y",
            XattrFlags::empty(),
        )?)
    }

    /// Hides the real entry.
    pub fn whiteout(&mut self, path: &RelPath) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        Ok(fs::mknodat(
            parent,
            name,
            FileType::CharacterDevice,
            tree::mode(0),
            0,
        )?)
    }

    pub fn empty_file(&mut self, path: &RelPath) -> io::Result<File> {
        let (parent, name) = self.make_parent(path)?;
        let file = tree::create_at(parent, name, 0o644)?;
        self.writer.give_to_user(path)?;
        Ok(file)
    }

    /// A file that holds `bytes`.
    pub fn file(&mut self, path: &RelPath, bytes: &[u8]) -> io::Result<File> {
        let mut file = self.empty_file(path)?;
        file.write_all(bytes)?;
        Ok(file)
    }

    /// Hides the real entry behind an empty folder if it is a folder, and else behind a file that holds `text`.
    pub fn stand_in(&mut self, path: &RelPath, text: &str) -> io::Result<()> {
        if self.writer.project.kind(path).is_some_and(FileType::is_dir) {
            self.opaque(path)
        } else {
            self.file(path, text.as_bytes()).map(drop)
        }
    }

    /// A hard link to a file in the state folder, which stays its owner's.
    pub fn hard_link(&mut self, path: &RelPath, stored: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        Ok(fs::linkat(CWD, stored, parent, name, AtFlags::empty())?)
    }

    fn link(&mut self, path: &RelPath, target: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        fs::symlinkat(target, parent, name)?;
        self.writer.give_to_user(path)
    }

    /// A copy of the project's own file or link, or of its folder without the contents. What cannot be read is left out.
    pub fn copy(&mut self, path: &RelPath) -> io::Result<()> {
        if self.writer.project.kind(path).is_some_and(FileType::is_dir) {
            self.folder(path)?;
        } else if let Ok(target) = self.writer.project.link(path) {
            self.link(path, &target)?;
        } else if let Ok(real) = self.writer.project.file(path) {
            let copy = self.empty_file(path)?;
            file::copy(&real, &copy)?;
            let metadata = real.metadata()?;
            copy.set_modified(metadata.modified()?)?;
            copy.set_permissions(metadata.permissions())?;
        }
        Ok(())
    }

    /// Makes the project look as `changes` would leave it. Every changed file gets a fresh mtime.
    pub fn apply(&mut self, changes: &ChangeSet, blobs: &Blobs, how: Files) -> io::Result<()> {
        let mut files = Vec::new();
        // Whatever is no folder hides the whole of a real folder at its path.
        let mut hidden: Option<&RelPath> = None;
        for change in changes.iter() {
            let path = &change.path;
            if hidden.is_some_and(|folder| path.is_below(folder)) {
                continue;
            }
            hidden = (!change.is_folder()).then_some(path);
            match &change.after {
                None => self.whiteout(path)?,
                Some(Node::Link { target }) => self.link(path, target)?,
                Some(Node::Folder { mode }) => {
                    self.folder(path)?;
                    self.folders.insert(path.clone(), *mode);
                }
                Some(Node::File { .. }) => {
                    self.folder(&path.parent())?;
                    files.push(change);
                }
            }
        }
        parallel::try_map(
            &files,
            || self.writer.clone(),
            |writer, change| writer.add_file(change, blobs, how),
        )?;
        Ok(())
    }

    /// Gives the folders their modes, which may forbid adding to them.
    pub fn finish(mut self) -> io::Result<()> {
        for (path, mode) in self.folders.iter().rev() {
            let (parent, name) = self.writer.layer.locate(path)?;
            // A set-group-id folder would hand its group down, and this one's group is not the real one's.
            fs::chmodat(parent, name, tree::mode(mode & 0o1777), AtFlags::empty())?;
        }
        Ok(())
    }
}

impl Writer {
    fn add_file(&mut self, change: &Change, blobs: &Blobs, how: Files) -> io::Result<()> {
        let Some(Node::File {
            mode,
            contents,
            blob,
        }) = &change.after
        else {
            return Ok(());
        };
        let (parent, name) = self.layer.locate(&change.path)?;
        match how {
            Files::Linked => fs::linkat(
                blobs.folder(),
                blob.to_string(),
                &parent,
                name,
                AtFlags::empty(),
            )?,
            Files::Copied => {
                let copy = tree::create_at(&parent, name, 0o600)?;
                file::copy(&blobs.file(*blob)?, &copy)?;
                fs::fchmod(copy, tree::mode(*mode))?;
            }
        }
        let old = if change.before.is_some() {
            self.project.stat(&change.path)?
        } else {
            None
        };
        let times = file::fresh_times(contents.size, old.as_ref());
        fs::utimensat(&parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        self.give_to_user(&change.path)
    }

    fn give_to_user(&mut self, path: &RelPath) -> io::Result<()> {
        let Some((uid, gid)) = self.owner else {
            return Ok(());
        };
        let (parent, name) = self.layer.locate(path)?;
        Ok(fs::chownat(
            parent,
            name,
            Some(uid),
            Some(gid),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }
}
