//! Refuses the filesystems that a run could start on and not finish.

use super::{STATE_FOLDER_FIX, unfit_host};
use crate::base::error::Failure;
use crate::base::path::shown;
use crate::base::tree::{self, Tree};
use crate::layers::OPAQUE;
use rustix::fs::{self, RenameFlags, XattrFlags};
use std::io;
use std::path::Path;

enum Filesystem {
    /// It is known to work for everything.
    Local,
    Overlay,
    /// It can neither hold a layer nor exchange two files.
    Remote(&'static str),
    /// WSL2 shows the Windows drives this way.
    Plan9,
    Unknown,
}

fn filesystem_of(path: &Path) -> Filesystem {
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    let Ok(stat) = fs::statfs(path) else {
        return Filesystem::Unknown;
    };
    // The numbers are those of statfs(2).
    match stat.f_type as u32 {
        EXT4 | XFS | BTRFS => Filesystem::Local,
        0x794c_7630 => Filesystem::Overlay,
        0x0102_1997 => Filesystem::Plan9,
        0x6969 => Filesystem::Remote("NFS"),
        0xf15f => Filesystem::Remote("eCryptfs"),
        0xff53_4d42 | 0xfe53_4d42 => Filesystem::Remote("SMB"),
        _ => Filesystem::Unknown,
    }
}

/// Refuses a state folder that cannot hold an upper layer. Some would mount, and fail at the first removal.
pub fn check_state(work: &Path, state: &Path) -> Result<(), Failure> {
    let cause = match filesystem_of(work) {
        Filesystem::Local => return Ok(()),
        Filesystem::Overlay => "it is on overlayfs".to_owned(),
        Filesystem::Plan9 => "it is on 9p".to_owned(),
        Filesystem::Remote(name) => format!("it is on {name}"),
        Filesystem::Unknown => match try_layer_operations(work) {
            Ok(()) => return Ok(()),
            Err(error) => format!("its filesystem lacks extended attributes or whiteouts: {error}"),
        },
    };
    let message = format!(
        "the state folder {} cannot hold an overlay's upper layer: {cause}",
        shown(state)
    );
    Err(unfit_host("state folder", message, STATE_FOLDER_FIX))
}

/// Does what overlayfs does to an upper layer when a folder is remade, and when a file is renamed.
fn try_layer_operations(work: &Path) -> io::Result<()> {
    let folder = tempfile::tempdir_in(work)?;
    let layer = Tree::open(folder.path())?;
    fs::fsetxattr(layer.root(), OPAQUE, b"y", XattrFlags::empty())?;
    tree::create_at(layer.root(), b"a", 0o600)?;
    Ok(fs::renameat_with(
        layer.root(),
        "a",
        layer.root(),
        "b",
        RenameFlags::WHITEOUT,
    )?)
}

/// Refuses a project that could not be guarded or merged into.
pub fn check_project(root: &Path) -> Result<(), Failure> {
    let mut fix = "move the project to a local filesystem".to_owned();
    let name = match filesystem_of(root) {
        Filesystem::Local | Filesystem::Overlay | Filesystem::Unknown => return Ok(()),
        Filesystem::Remote(name) => name,
        Filesystem::Plan9 => {
            fix += "; under WSL2, that is your Linux home folder and not /mnt/c";
            "9p"
        }
    };
    let message = format!(
        "the project {} is on {name}, which cannot exchange two files in one step",
        shown(root)
    );
    Err(unfit_host("merge", message, fix))
}
