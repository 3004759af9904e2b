//! Compares one entry of the upper layer with the project, and stores both sides if they differ.

use super::scan::{After, Entry};
use crate::base::file;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::contract::Contract;
use crate::model::ChangeBudget;
use crate::model::{Blobs, Contents, Node};
use crate::survey::Survey;
use rustix::fs::{self, AtFlags, FileType, Stat};
use std::fs::File;
use std::io;

pub enum Taken {
    Same,
    Product,
    Refused(&'static str),
    Changed {
        before: Option<Node>,
        after: Option<Node>,
        is_stale: bool,
    },
}

pub struct Taker<'a> {
    pub contract: &'a Contract,
    pub survey: &'a Survey<'a>,
    pub blobs: &'a Blobs,
    pub budget: &'a ChangeBudget,
}

/// The mode with which an entry merges, given the mode of the one that it replaces.
///
/// Set-id bits go. Others gain no access to what existed, and no write access to what is new. The owner can always
/// read it, or nothing could check or undo it.
pub fn merged_mode(wanted: u32, old: Option<u32>, is_folder: bool) -> u32 {
    let wanted = wanted & 0o777;
    let mode = match old {
        Some(old) if old & 0o777 == wanted => return wanted,
        Some(old) => wanted & (0o700 | old & 0o077 | (old & 0o044) >> 2),
        None => wanted & !0o002,
    };
    mode | if is_folder { 0o500 } else { 0o400 }
}

impl Taker<'_> {
    pub fn take(
        &self,
        Entry { path, after }: &Entry,
        upper: &mut Tree,
        project: &mut Tree,
    ) -> io::Result<Taken> {
        let real = project.stat(path)?;
        let old_mode = |kind: FileType| {
            real.filter(|real| tree::kind(real) == kind)
                .map(|real| real.st_mode)
        };
        let (mut after, new_file) = match *after {
            After::Nothing => (None, None),
            After::Link => (
                Some(Node::Link {
                    target: upper.link(path)?.into(),
                }),
                None,
            ),
            After::Folder { mode } => {
                // The layer has the mode that the folder had when it was copied up, which the user may have changed
                // since.
                let at_start = self
                    .survey
                    .baseline
                    .folders
                    .get(path)
                    .map(|folder| folder.mode);
                if real.is_some_and(|real| tree::kind(&real).is_dir())
                    && at_start.is_none_or(|old| (old ^ mode) & 0o777 == 0)
                {
                    return Ok(Taken::Same);
                }
                (
                    Some(Node::Folder {
                        mode: merged_mode(mode, old_mode(FileType::Directory), true),
                    }),
                    None,
                )
            }
            After::File => {
                let (file, stat) = open_own(upper, path)?;
                if self.survey.zones.is_build_product(&file)
                    && !self.contract.scope.contains(path)
                    && self.survey.zones.in_scope(path)
                {
                    return Ok(Taken::Product);
                }
                self.budget.add_bytes(stat.st_size as u64)?;
                let mode = merged_mode(stat.st_mode, old_mode(FileType::RegularFile), false);
                (
                    Some(Node::File {
                        mode,
                        contents: Contents::of(&file)?,
                        blob: 0,
                    }),
                    Some((file, stat)),
                )
            }
        };
        let (mut before, old_file) = match real.map(|real| {
            (
                tree::kind(&real),
                real.st_mode & 0o7777,
                real.st_size as u64,
            )
        }) {
            None => (None, None),
            Some((FileType::Directory, mode, _)) => (Some(Node::Folder { mode }), None),
            Some((FileType::Symlink, ..)) => (
                Some(Node::Link {
                    target: project.link(path)?.into(),
                }),
                None,
            ),
            Some((FileType::RegularFile, mode, size)) => {
                let file = match project.file(path) {
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        return Ok(Taken::Refused(
                            "it cannot be read, so a change to it could not be undone",
                        ));
                    }
                    file => file?,
                };
                self.budget.add_bytes(size)?;
                (
                    Some(Node::File {
                        mode,
                        contents: Contents::of(&file)?,
                        blob: 0,
                    }),
                    Some(file),
                )
            }
            Some(_) => return Ok(Taken::Refused("it replaces a FIFO, a socket or a device")),
        };
        let essence = |node: &Node| {
            (
                std::mem::discriminant(node),
                node.hash(),
                node.mode().map(|mode| mode & 0o777),
            )
        };
        if before.as_ref().map(essence) == after.as_ref().map(essence) {
            return Ok(Taken::Same);
        }
        if let (Some(Node::File { mode, blob, .. }), Some((file, stat))) = (&mut after, new_file) {
            *blob = self.store(upper, path, file, &stat, *mode)?;
        }
        if let (Some(Node::File { blob, .. }), Some(file)) = (&mut before, old_file) {
            *blob = self.blobs.copy(&file)?.0;
        }
        // Asked last, so that a save while the old file was being read counts too.
        let now = if real.is_some() {
            project.stat(path)?
        } else {
            None
        };
        Ok(Taken::Changed {
            before,
            after,
            is_stale: self.survey.baseline.touched(project, path, now.as_ref())?,
        })
    }

    /// Takes a file from the layer, which is never mounted again, with nothing of the agent's but its bytes.
    fn store(
        &self,
        upper: &mut Tree,
        path: &RelPath,
        file: File,
        stat: &Stat,
        mode: u32,
    ) -> io::Result<u32> {
        let attributes = file::attribute_names(&file)?;
        let (blob, file) = if stat.st_nlink > 1
            || attributes
                .iter()
                .any(|name| !name.starts_with(b"user.overlay.") && name != b"security.selinux")
        {
            self.blobs.copy(&file)?
        } else {
            // The overlay's own marks mean nothing outside the layer that they were made in.
            attributes
                .iter()
                .for_each(|name| _ = fs::fremovexattr(&file, name));
            let (folder, name) = upper.locate(path)?;
            let (blob, ()) = self.blobs.add(|blob| {
                Ok(fs::linkat(
                    &folder,
                    name,
                    self.blobs.folder(),
                    blob,
                    AtFlags::empty(),
                )?)
            })?;
            if stat.st_mode & 0o7777 == mode {
                return Ok(blob);
            }
            (blob, file)
        };
        fs::fchmod(file, tree::mode(mode))?;
        Ok(blob)
    }
}

/// Opens a file of the layer, whatever mode the agent gave it. The `Stat` is from before that was mended.
fn open_own(upper: &mut Tree, path: &RelPath) -> io::Result<(File, Stat)> {
    let (folder, name) = upper.locate(path)?;
    let stat = tree::stat_at(&folder, name)?
        .filter(|stat| tree::kind(stat).is_file())
        .ok_or(io::ErrorKind::NotFound)?;
    tree::unlock_at(&folder, name, &stat, 0o400)?;
    Ok((tree::file_at(&folder, name)?, stat))
}

/// Whether a file of a layer has the bytes of the one in `below`.
pub fn is_copy(path: &RelPath, upper: &mut Tree, below: &mut Tree) -> bool {
    let mut compare = || {
        let ((new, stat), old) = (open_own(upper, path)?, below.file(path)?);
        io::Result::Ok(
            old.metadata()?.len() == stat.st_size as u64 && file::hash(&new)? == file::hash(&old)?,
        )
    };
    compare().unwrap_or(false)
}
