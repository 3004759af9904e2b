//! How overlayfs marks a removal in a layer.

use crate::base::tree;
use rustix::fs::{FileType, Stat};
use std::os::fd::AsFd;

pub const OPAQUE: &str = "user.overlay.opaque";

pub fn is_whiteout(stat: &Stat) -> bool {
    tree::kind(stat) == FileType::CharacterDevice && stat.st_rdev == 0
}

/// Whether a folder of a layer hides the folders below it. It was removed and made again.
pub fn is_opaque(folder: impl AsFd) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(folder, OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}
