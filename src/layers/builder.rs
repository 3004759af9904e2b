//! Builds a layer for an overlay: from a change set, or piece by piece.

use super::OPAQUE;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::{file, parallel};
use crate::model::Identity;
use crate::model::{Blobs, ChangeSet, Node};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Uid, XattrFlags};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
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
    tree: Tree,
    project: Tree,
    /// Whom to give each entry to, where the sandbox does not run as escrow's own user.
    owner: Option<(Uid, Gid)>,
    /// The folders made so far, and the modes that they get at the end.
    folders: BTreeMap<RelPath, u32>,
}

impl Layer {
    pub fn new(path: &Path, root: &Path, identity: Identity) -> io::Result<Self> {
        fs::mkdirat(CWD, path, tree::mode(0o700))?;
        let owner = (identity.privileged && identity.host_uid != 0).then(|| {
            (
                Uid::from_raw(identity.host_uid),
                Gid::from_raw(identity.host_gid),
            )
        });
        let mut layer = Self {
            tree: Tree::open(path)?,
            project: Tree::open(root)?,
            owner,
            folders: BTreeMap::new(),
        };
        layer
            .folders
            .insert(RelPath::ROOT, fs::fstat(layer.project.root())?.st_mode);
        give(&mut layer.tree, &RelPath::ROOT, owner)?;
        Ok(layer)
    }

    /// Makes a folder and those above it. A layer's folder shadows the real one, so each gets the real one's mode.
    pub fn folder(&mut self, path: &RelPath) -> io::Result<()> {
        let missing: Vec<_> = path
            .ancestors()
            .take_while(|above| !self.folders.contains_key(above))
            .collect();
        for path in missing.into_iter().rev() {
            let (folder, name) = self.tree.locate(&path)?;
            fs::mkdirat(folder, name, tree::mode(0o700))?;
            give(&mut self.tree, &path, self.owner)?;
            let real = self
                .project
                .stat(&path)?
                .filter(|stat| tree::kind(stat).is_dir());
            self.folders
                .insert(path, real.map_or(0o755, |stat| stat.st_mode));
        }
        Ok(())
    }

    fn place<'p>(&mut self, path: &'p RelPath) -> io::Result<(Arc<OwnedFd>, &'p [u8])> {
        self.folder(&path.parent())?;
        self.tree.locate(path)
    }

    /// An empty folder that hides the real one's contents.
    pub fn opaque(&mut self, path: &RelPath) -> io::Result<()> {
        self.folder(path)?;
        Ok(fs::fsetxattr(
            self.tree.folder(path)?,
            OPAQUE,
            b"y",
            XattrFlags::empty(),
        )?)
    }

    pub fn whiteout(&mut self, path: &RelPath) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        Ok(fs::mknodat(
            folder,
            name,
            FileType::CharacterDevice,
            tree::mode(0),
            0,
        )?)
    }

    pub fn empty_file(&mut self, path: &RelPath) -> io::Result<File> {
        let (folder, name) = self.place(path)?;
        let file = tree::create_at(folder, name, 0o644)?;
        give(&mut self.tree, path, self.owner).map(|()| file)
    }

    fn link(&mut self, path: &RelPath, target: &Path) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        fs::symlinkat(target, folder, name)?;
        give(&mut self.tree, path, self.owner)
    }

    /// A copy of the project's own file, link or empty folder. What cannot be read is left out.
    pub fn copy(&mut self, path: &RelPath) -> io::Result<()> {
        if self.project.kind(path).is_some_and(FileType::is_dir) {
            self.folder(path)?;
        } else if let Ok(target) = self.project.link(path) {
            self.link(path, &target)?;
        } else if let Ok(real) = self.project.file(path) {
            let (copy, meta) = (self.empty_file(path)?, real.metadata()?);
            file::copy(&real, &copy)?;
            copy.set_modified(meta.modified()?)?;
            copy.set_permissions(meta.permissions())?;
        }
        Ok(())
    }

    /// Makes the project look as `changes` would leave it. Every changed file gets a fresh mtime.
    pub fn apply(&mut self, changes: &ChangeSet, blobs: &Blobs, how: Files) -> io::Result<()> {
        let (mut files, mut hidden) = (Vec::new(), None::<&RelPath>);
        for change in changes.iter() {
            let path = &change.path;
            // Whatever is no folder hides the whole of a folder below it.
            if hidden.is_some_and(|folder| path.is_below(folder)) {
                continue;
            }
            hidden = (!change.is_folder()).then_some(path);
            match &change.after {
                None => self.whiteout(path)?,
                Some(Node::Link { target }) => self.link(path, target)?,
                Some(Node::Folder { mode }) => self
                    .folder(path)
                    .map(|()| _ = self.folders.insert(path.clone(), *mode))?,
                Some(Node::File {
                    mode,
                    contents,
                    blob,
                }) => {
                    self.folder(&path.parent())?;
                    files.push((change, *mode, contents.size, *blob));
                }
            }
        }
        let trees = || (self.tree.clone(), self.project.clone());
        let added = parallel::try_map(
            &files,
            trees,
            |(tree, project), &(change, mode, size, blob)| {
                let (folder, name) = tree.locate(&change.path)?;
                if how == Files::Linked {
                    fs::linkat(
                        blobs.folder(),
                        blob.to_string(),
                        &folder,
                        name,
                        AtFlags::empty(),
                    )?;
                } else {
                    let copy = tree::create_at(&folder, name, 0o600)?;
                    file::copy(&blobs.file(blob)?, &copy)?;
                    fs::fchmod(copy, tree::mode(mode))?;
                }
                let old = if change.before.is_some() {
                    project.stat(&change.path)?
                } else {
                    None
                };
                fs::utimensat(
                    &folder,
                    name,
                    &file::fresh_times(size, old.as_ref()),
                    AtFlags::SYMLINK_NOFOLLOW,
                )?;
                give(tree, &change.path, self.owner)
            },
        );
        added.map(drop)
    }

    pub fn finish(mut self) -> io::Result<()> {
        for (path, mode) in self.folders.iter().rev() {
            let (folder, name) = self.tree.locate(path)?;
            // A set-group-id folder would hand its group down, and this one's group is not the real one's.
            fs::chmodat(folder, name, tree::mode(mode & 0o1777), AtFlags::empty())?;
        }
        Ok(())
    }
}

fn give(tree: &mut Tree, path: &RelPath, owner: Option<(Uid, Gid)>) -> io::Result<()> {
    let Some((uid, gid)) = owner else {
        return Ok(());
    };
    let (folder, name) = tree.locate(path)?;
    Ok(fs::chownat(
        folder,
        name,
        Some(uid),
        Some(gid),
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}
