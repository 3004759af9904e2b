//! Compares one entry of the upper layer with the project's, and stores both sides if they differ.

use super::scan::{EntryKind, LayerEntry};
use super::{Seal, merged_mode};
use crate::base::file;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::model::{Contents, Node, ViolationReason};
use rustix::fs::{self, AtFlags, FileType, Stat};
use std::fs::File;
use std::io;

pub enum Comparison {
    Same,
    BuildProduct,
    Refused(ViolationReason),
    Changed {
        before: Option<Node>,
        after: Option<Node>,
        /// Whether someone else has changed the path since the run started.
        is_conflict: bool,
    },
}

/// One side of a comparison. A file is held open, so that what is stored is what was hashed.
enum Side {
    Absent,
    File {
        file: File,
        stat: Stat,
        mode: u32,
        contents: Contents,
    },
    FolderOrLink(Node),
}

impl Side {
    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (
                Self::File {
                    mode: a,
                    contents: one,
                    ..
                },
                Self::File {
                    mode: b,
                    contents: two,
                    ..
                },
            ) => one.hash == two.hash && a & 0o777 == b & 0o777,
            (
                Self::FolderOrLink(Node::Folder { mode: a }),
                Self::FolderOrLink(Node::Folder { mode: b }),
            ) => a & 0o777 == b & 0o777,
            (Self::FolderOrLink(one), Self::FolderOrLink(two)) => {
                one.hash().is_some() && one.hash() == two.hash()
            }
            _ => false,
        }
    }

    /// `store` keeps a file, which is to have the mode given, and returns its blob.
    fn into_node(
        self,
        store: impl FnOnce(File, &Stat, u32) -> io::Result<u32>,
    ) -> io::Result<Option<Node>> {
        Ok(match self {
            Self::Absent => None,
            Self::FolderOrLink(node) => Some(node),
            Self::File {
                file,
                stat,
                mode,
                contents,
            } => Some(Node::File {
                mode,
                contents,
                blob: store(file, &stat, mode)?,
            }),
        })
    }
}

/// Reading a side can settle the comparison by itself.
type SideOrResult = Result<Side, Comparison>;

pub struct Comparer<'a> {
    pub seal: Seal<'a>,
    pub upper: Tree,
    pub project: Tree,
}

impl Comparer<'_> {
    pub fn compare(&mut self, entry: &LayerEntry) -> io::Result<Comparison> {
        self.seal.patience.check()?;
        let path = &entry.path;
        let in_project = self.project.stat(path)?;
        let new = match self.read_layer(entry, in_project.as_ref())? {
            Ok(side) => side,
            Err(result) => return Ok(result),
        };
        let old = match self.read_project(path, in_project)? {
            Ok(side) => side,
            Err(result) => return Ok(result),
        };
        if old.is_same_as(&new) {
            return Ok(Comparison::Same);
        }
        let after =
            new.into_node(|file, stat, mode| self.store_from_layer(path, file, stat, mode))?;
        let before =
            old.into_node(|file, _, _| Ok(self.seal.blobs.copy(&file, self.seal.patience)?.0))?;
        // This is asked last, so that a save while the old file was being read counts too.
        let now = if in_project.is_some() {
            self.project.stat(path)?
        } else {
            None
        };
        let is_conflict = self
            .seal
            .baseline
            .touched(&mut self.project, path, now.as_ref())?;
        Ok(Comparison::Changed {
            before,
            after,
            is_conflict,
        })
    }

    fn read_layer(
        &mut self,
        entry: &LayerEntry,
        in_project: Option<&Stat>,
    ) -> io::Result<SideOrResult> {
        let path = &entry.path;
        let old_mode = |kind: FileType| {
            in_project
                .filter(|old| tree::kind(old) == kind)
                .map(|old| old.st_mode)
        };
        let side = match entry.kind {
            EntryKind::Deletion => Side::Absent,
            EntryKind::Link => Side::FolderOrLink(Node::Link {
                target: self.upper.link(path)?.into(),
            }),
            EntryKind::Folder { mode } => {
                // The layer has the mode that the folder had when it was copied up. The user may have changed the
                // real one since, so only a difference from the start is the agent's.
                let at_start = self.seal.baseline.folders.get(path);
                let is_as_at_start =
                    at_start.is_none_or(|folder| folder.mode & 0o777 == mode & 0o777);
                let old_mode = old_mode(FileType::Directory);
                if old_mode.is_some() && is_as_at_start {
                    return Ok(Err(Comparison::Same));
                }
                Side::FolderOrLink(Node::Folder {
                    mode: merged_mode(mode, old_mode, true),
                })
            }
            EntryKind::File => {
                let (file, stat) = open_in_layer(&mut self.upper, path)?;
                if self.is_discarded_product(path, &file) {
                    return Ok(Err(Comparison::BuildProduct));
                }
                let mode = merged_mode(stat.st_mode, old_mode(FileType::RegularFile), false);
                self.read_file(file, stat, mode)?
            }
        };
        Ok(Ok(side))
    }

    fn read_project(&mut self, path: &RelPath, stat: Option<Stat>) -> io::Result<SideOrResult> {
        let Some(stat) = stat else {
            return Ok(Ok(Side::Absent));
        };
        let mode = stat.st_mode & 0o7777;
        let side = match tree::kind(&stat) {
            FileType::Directory => Side::FolderOrLink(Node::Folder { mode }),
            // What someone has removed or replaced just now counts as absent, and `touched` will find that.
            FileType::Symlink => match tree::still_there(self.project.link(path))? {
                Some(target) => Side::FolderOrLink(Node::Link {
                    target: target.into(),
                }),
                None => Side::Absent,
            },
            FileType::RegularFile => match self.project.file(path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return Ok(Err(Comparison::Refused(ViolationReason::UnreadableFile)));
                }
                file => match tree::still_there(file)? {
                    Some(file) => self.read_file(file, stat, mode)?,
                    None => Side::Absent,
                },
            },
            _ => {
                return Ok(Err(Comparison::Refused(
                    ViolationReason::ReplacesSpecialFile,
                )));
            }
        };
        Ok(Ok(side))
    }

    fn read_file(&self, file: File, stat: Stat, mode: u32) -> io::Result<Side> {
        let contents = Contents::read(&file, self.seal.patience)?;
        Ok(Side::File {
            file,
            stat,
            mode,
            contents,
        })
    }

    /// A build product merges only if it is tracked or `--scope` names it exactly. Outside the scope it is a violation
    /// like any file.
    fn is_discarded_product(&self, path: &RelPath, file: &File) -> bool {
        let zones = self.seal.zones;
        let is_wanted = || self.seal.contract.names_exactly(path) || zones.is_tracked(path);
        zones.is_build_product(file) && zones.in_scope(path) && !is_wanted()
    }

    /// Stores a file of the layer with nothing of the agent's but its bytes. The layer is never mounted again, so the
    /// file can be linked and need not be copied, unless it has other links or attributes.
    fn store_from_layer(
        &mut self,
        path: &RelPath,
        file: File,
        stat: &Stat,
        mode: u32,
    ) -> io::Result<u32> {
        let attributes = file::attribute_names(&file)?;
        let is_agents =
            |name: &Vec<u8>| !name.starts_with(b"user.overlay.") && name != b"security.selinux";
        if stat.st_nlink > 1 || attributes.iter().any(is_agents) {
            let (blob, copy) = self.seal.blobs.copy(&file, self.seal.patience)?;
            fs::fchmod(copy, tree::mode(mode))?;
            return Ok(blob);
        }
        // The overlay's own marks mean nothing outside the layer that they were made in.
        for name in &attributes {
            _ = fs::fremovexattr(&file, name);
        }
        let (folder, name) = self.upper.locate(path)?;
        let link = |blob: &[u8]| {
            Ok(fs::linkat(
                &folder,
                name,
                self.seal.blobs.folder(),
                blob,
                AtFlags::empty(),
            )?)
        };
        let (blob, ()) = self.seal.blobs.add(link)?;
        if stat.st_mode & 0o7777 != mode {
            fs::fchmod(file, tree::mode(mode))?;
        }
        Ok(blob)
    }
}

/// Opens a file of a layer, whatever mode the agent gave it. The `Stat` has the agent's mode.
pub(super) fn open_in_layer(layer: &mut Tree, path: &RelPath) -> io::Result<(File, Stat)> {
    let (folder, name) = layer.locate(path)?;
    let stat = tree::stat_at(&folder, name)?.filter(|stat| tree::kind(stat).is_file());
    let stat = stat.ok_or(io::ErrorKind::NotFound)?;
    tree::unlock_at(&folder, name, &stat, 0o400)?;
    Ok((tree::file_at(&folder, name)?, stat))
}

/// Whether a file of a layer has the bytes of the one at the same path in `below`.
pub fn is_same_file(path: &RelPath, layer: &mut Tree, below: &mut Tree) -> bool {
    let mut compare = || {
        let (new, stat) = open_in_layer(layer, path)?;
        let old = below.file(path)?;
        io::Result::Ok(
            old.metadata()?.len() == stat.st_size as u64 && file::hash(&new)? == file::hash(&old)?,
        )
    };
    compare().unwrap_or(false)
}
