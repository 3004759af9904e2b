//! Removes a tree of any depth.
//!
//! This does not use `base::walk`, which visits a folder before what it holds and opens each one from the root. Removal
//! needs the folder last, and climbing back by `..` keeps the work linear however deep an agent has nested its folders.

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Removes `name` and everything below it, however deep and whatever its modes. Nothing else may be changing the tree.
pub fn remove(parent: impl AsFd, name: &[u8]) -> io::Result<()> {
    let mut here = open_handle(parent, ".")?;
    // Each level has the entries that are still to be removed. Its last entry is the folder that the next level lists.
    let mut levels = vec![vec![(name.to_vec(), FileType::Unknown)]];
    while let Some(level) = levels.last_mut() {
        let Some((name, kind)) = level.last() else {
            // `here` is empty now, so go up and remove it.
            levels.pop();
            if let Some((emptied, _)) = levels.last_mut().and_then(Vec::pop) {
                here = open_handle(&here, "..")?;
                super::found(fs::unlinkat(&here, emptied, AtFlags::REMOVEDIR))?;
            }
            continue;
        };
        if try_unlink(&here, name, *kind)? {
            level.pop();
        } else {
            here = unlock_and_open(&here, name)?;
            levels.push(super::names(&here)?);
        }
    }
    Ok(())
}

fn open_handle(folder: impl AsFd, name: &str) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?)
}

/// Returns whether the entry is gone. If not, it is a folder that has to be emptied first.
fn try_unlink(folder: impl AsFd, name: &[u8], kind: FileType) -> io::Result<bool> {
    let flags = if kind.is_dir() {
        AtFlags::REMOVEDIR
    } else {
        AtFlags::empty()
    };
    match fs::unlinkat(folder, name, flags) {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::ISDIR | Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn unlock_and_open(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    super::unlock_at(parent, name, &stat, Mode::RWXU.bits())?;
    super::folder_at(parent, name)
}
