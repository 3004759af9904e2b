//! Reads a layer that a sandbox has written to, with the marks by which overlayfs records a removal.

use crate::base::path;
use crate::base::tree::{self, Tree};
use rustix::fs::{CWD, FileType, Stat};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

pub const OPAQUE: &str = "user.overlay.opaque";

pub fn is_whiteout(stat: &Stat) -> bool {
    tree::kind(stat) == FileType::CharacterDevice && stat.st_rdev == 0
}

/// Whether a folder of a layer hides the folders below it. It was removed and made again.
pub fn is_opaque(folder: impl AsFd) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(folder, OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}

/// Opens an upper layer, after giving its owner the permission `bits` on its top. Returns it, and the mode that it had.
pub fn open_upper(upper: &Path, bits: u32) -> io::Result<(Tree, u32)> {
    let top = rustix::fs::lstat(upper)?;
    tree::unlock_at(CWD, path::bytes(upper), &top, bits)?;
    Ok((Tree::open(upper)?, top.st_mode))
}
