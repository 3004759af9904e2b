//! Copies entries inside a sandbox, where the overlay cannot move or copy them up itself.

use crate::base::{file, random_id, tree};
use crate::model::Identity;
use rustix::fs::{self, Access, AtFlags, FileType, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Each level holds two descriptors. A deeper folder gets the overlay's EXDEV, on which `mv` copies it by itself.
pub const MAX_DEPTH: usize = 200;

/// A name for an entry that exists only while pid 1 handles one call.
pub fn spare_name() -> String {
    format!(".escrow-{}", random_id(10))
}

/// Replaces a file that has another owner or group with a copy of the caller's own, if the caller may write to it.
///
/// The overlay cannot copy up a file whose ids the namespace does not map. The merge gives them back.
///
/// Returns whether it did.
pub fn take_ownership(parent: BorrowedFd<'_>, name: &[u8], identity: Identity) -> bool {
    let Ok(Some(stat)) = tree::stat_at(parent, name) else {
        return false;
    };
    let is_own = stat.st_uid == identity.uid;
    let has_mapped_group = identity.privileged || stat.st_gid == identity.gid;
    if !tree::kind(&stat).is_file() || (is_own && has_mapped_group) {
        return false;
    }
    let may_write = is_own
        || identity.privileged
        || fs::accessat(parent, name, Access::WRITE_OK, AtFlags::empty()).is_ok();
    // On failure the kernel refuses the call itself, with its own error.
    may_write && replace_with_copy(parent, name).is_ok()
}

pub fn replace_with_copy(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<()> {
    let spare = spare_name();
    let copied = entry(parent, name, parent, spare.as_bytes(), 0);
    let replaced = copied.and_then(|()| Ok(fs::renameat(parent, &spare, parent, name)?));
    if replaced.is_err() {
        _ = fs::unlinkat(parent, &spare, AtFlags::empty());
    }
    replaced
}

/// Copies an entry and all below it, with modes and times, to a name that is free.
pub fn entry(
    from: BorrowedFd<'_>,
    name: &[u8],
    to: BorrowedFd<'_>,
    new_name: &[u8],
    depth: usize,
) -> io::Result<()> {
    let stat = fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
    match tree::kind(&stat) {
        FileType::Directory if depth > MAX_DEPTH => return Err(Errno::XDEV.into()),
        FileType::Directory => {
            fs::mkdirat(to, new_name, tree::mode(0o700))?;
            let source = tree::folder_at(from, name)?;
            let copy = tree::folder_at(to, new_name)?;
            for (child, _) in tree::names(&source)? {
                entry(source.as_fd(), &child, copy.as_fd(), &child, depth + 1)?;
            }
        }
        FileType::RegularFile => file::copy(
            &tree::file_at(from, name)?,
            &tree::create_at(to, new_name, 0o600)?,
        )?,
        FileType::Symlink => return Ok(fs::symlinkat(tree::link_at(from, name)?, to, new_name)?),
        other => fs::mknodat(to, new_name, other, tree::mode(0o600), 0)?,
    }
    restore_mode_and_times(to, new_name, &stat)
}

/// Gives an entry that is no link the mode and the times in `stat`.
pub fn restore_mode_and_times(parent: BorrowedFd<'_>, name: &[u8], stat: &Stat) -> io::Result<()> {
    fs::chmodat(parent, name, tree::mode(stat.st_mode), AtFlags::empty())?;
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: stat.st_atime,
            tv_nsec: stat.st_atime_nsec as _,
        },
        last_modification: Timespec {
            tv_sec: stat.st_mtime,
            tv_nsec: stat.st_mtime_nsec as _,
        },
    };
    Ok(fs::utimensat(
        parent,
        name,
        &times,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}
