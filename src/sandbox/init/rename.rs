//! Helps with the renames that an unprivileged overlay refuses with EXDEV, and that work outside.
//!
//! Pid 1 has no more rights than the caller, and leaves it to the kernel to say whether a rename is valid.

use super::caller::{self, NamedEntry};
use super::copy::{self, MAX_DEPTH, spare_name};
use crate::base::path::AnyPath;
use crate::base::tree;
use crate::model::Identity;
use rustix::fs::{self, Access, AtFlags, RenameFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Changes how an entry is stored, and nothing that the sandbox sees of it, so that the overlay can rename it.
///
/// Returns whether anything was changed. If it fails, the caller gets the overlay's own refusal.
pub fn make_movable(parent: BorrowedFd<'_>, name: &[u8], identity: Identity) -> bool {
    let Ok(Some(stat)) = tree::stat_at(parent, name) else {
        return false;
    };
    if !tree::kind(&stat).is_dir() {
        return copy::take_ownership(parent, name, identity);
    }
    is_in_lower_layer(parent, name).unwrap_or(false)
        && rebuild_in_upper_layer(parent, name, 0).is_ok()
}

/// The same for each of `paths`, ahead of a command that is not observed.
pub fn make_all_movable(paths: &[AnyPath], identity: Identity) {
    for path in paths {
        if let Some((parent, name)) = caller::open_parent(path) {
            make_movable(parent.as_fd(), name, identity);
        }
    }
}

/// Asks the overlay, by a rename that cannot succeed: onto a folder that is not empty. The overlay says EXDEV for a
/// folder of a lower layer before it looks at the target.
fn is_in_lower_layer(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<bool> {
    let target = spare_name();
    fs::mkdirat(parent, &target, tree::mode(0o700))?;
    let filled = fs::mkdirat(parent, format!("{target}/filler"), tree::mode(0o700));
    let answer = filled.and_then(|()| fs::renameat(parent, name, parent, &target));
    tree::remove(parent, target.as_bytes())?;
    Ok(answer == Err(Errno::XDEV))
}

/// Moves a folder's entries into a new folder, which then takes its place. On an error they are moved back.
fn rebuild_in_upper_layer(parent: BorrowedFd<'_>, name: &[u8], depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(Errno::XDEV.into());
    }
    let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let spare = spare_name();
    fs::mkdirat(parent, &spare, tree::mode(0o700))?;
    let rebuild = || {
        tree::unlock_at(parent, name, &stat, 0o700)?;
        let old = tree::folder_at(parent, name)?;
        let new = tree::folder_at(parent, spare.as_bytes())?;
        let moved = move_entries(old.as_fd(), new.as_fd(), depth);
        let replaced = moved.and_then(|()| Ok(fs::renameat(parent, &spare, parent, name)?));
        if replaced.is_err() {
            _ = move_entries(new.as_fd(), old.as_fd(), depth);
        }
        replaced
    };
    let rebuilt = rebuild();
    if rebuilt.is_err() {
        _ = fs::unlinkat(parent, &spare, AtFlags::REMOVEDIR);
    }
    copy::restore_mode_and_times(parent, name, &stat)?;
    rebuilt
}

fn move_entries(from: BorrowedFd<'_>, to: BorrowedFd<'_>, depth: usize) -> io::Result<()> {
    for (name, kind) in tree::names(from)? {
        if kind.is_dir() {
            move_folder(from, to, &name, depth)?;
            continue;
        }
        match fs::renameat(from, &name, to, &name) {
            // The overlay cannot copy up a file whose owner or group the namespace does not map.
            Err(Errno::OVERFLOW) => {
                copy::replace_with_copy(from, &name)?;
                fs::renameat(from, &name, to, &name)?;
            }
            moved => moved?,
        }
    }
    Ok(())
}

fn move_folder(
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    name: &[u8],
    depth: usize,
) -> io::Result<()> {
    let stat = fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
    // Only a folder that is writable can be given another parent.
    tree::unlock_at(from, name, &stat, 0o200)?;
    let rename = || io::Result::Ok(fs::renameat(from, name, to, name)?);
    let moved = match rename() {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            rebuild_in_upper_layer(from, name, depth + 1).and_then(|()| rename())
        }
        moved => moved,
    };
    let holder = if moved.is_ok() { to } else { from };
    copy::restore_mode_and_times(holder, name, &stat)?;
    moved
}

/// Renames from one scope to another. They are separate mounts, so this has to copy.
///
/// It is two real renames with a copy between them: of the source to a spare name, and of the copy to the target. So
/// the kernel judges both names as the caller wrote them, and whatever it refuses changes nothing.
pub fn between_mounts(from: &NamedEntry, to: &NamedEntry, flags: RenameFlags) -> io::Result<()> {
    let source = fs::statat(&from.folder, &from.name, AtFlags::SYMLINK_NOFOLLOW)?;
    fs::accessat(
        &to.folder,
        ".",
        Access::WRITE_OK | Access::EXEC_OK,
        AtFlags::empty(),
    )?;
    if tree::kind(&source).is_dir() {
        fs::accessat(&from.folder, &from.name, Access::WRITE_OK, AtFlags::empty())?;
    }
    let spare = spare_name();
    fs::renameat(&from.folder, &from.written_name, &from.folder, &spare)?;

    let spare = spare.as_bytes();
    let moved = match copy::entry(from.folder.as_fd(), spare, to.folder.as_fd(), spare, 0) {
        Ok(()) => fs::renameat_with(&to.folder, spare, &to.folder, &to.written_name, flags),
        Err(_) => Err(Errno::XDEV),
    };
    if let Err(error) = moved {
        _ = tree::remove(&to.folder, spare);
        fs::renameat(&from.folder, spare, &from.folder, &from.name)?;
        return Err(error.into());
    }
    tree::remove(&from.folder, spare)
}
