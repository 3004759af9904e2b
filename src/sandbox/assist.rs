//! Does for a process what an unprivileged overlay refuses. Pid 1 has no more rights than the process itself.

use crate::base::{file, random_id};
use crate::model::Identity;
use rustix::fs::{Access, CWD, RenameFlags};
use rustix::io::Errno;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn is_empty(folder: &Path) -> bool {
    folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none())
}

/// Replaces a file that has another owner or group with a copy of the process's own. The overlay cannot copy up a
/// file whose ids the namespace does not map. The merge gives them back.
pub fn adopt(path: &Path, meta: &Metadata, identity: Identity) {
    let is_own = meta.uid() == identity.uid;
    if !meta.is_file() || (is_own && (identity.privileged || meta.gid() == identity.gid)) {
        return;
    }
    if is_own || identity.privileged || rustix::fs::access(path, Access::WRITE_OK).is_ok() {
        // On failure the kernel refuses the call itself, with its own error.
        _ = copy_over(path, meta, path);
    }
}

/// Renames, also where the overlay answers EXDEV: a folder that existed before, or a move between two scopes.
pub fn rename(from: &Path, to: &Path, flags: u32) -> io::Result<()> {
    let flags = RenameFlags::from_bits_retain(flags);
    match rustix::fs::renameat_with(CWD, from, CWD, to, flags) {
        Err(Errno::XDEV | Errno::OVERFLOW) if (flags - RenameFlags::NOREPLACE).is_empty() => {}
        done => return Ok(done?),
    }
    if to.symlink_metadata().is_ok() {
        if flags.contains(RenameFlags::NOREPLACE) {
            return Err(Errno::EXIST.into());
        } else if from.symlink_metadata()?.is_dir() {
            fs::remove_dir(to)?;
        }
    }
    carry(from, to)
}

fn carry(from: &Path, to: &Path) -> io::Result<()> {
    let meta = from.symlink_metadata()?;
    if meta.is_dir() {
        fs::create_dir(to)?;
        crate::base::tree::unlock_at(
            CWD,
            crate::base::path::bytes(from),
            &rustix::fs::lstat(from)?,
            0o700,
        )?;
        for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
            rename(&entry.path(), &to.join(entry.file_name()), 0)?;
        }
        fs::set_permissions(to, meta.permissions())?;
        return fs::remove_dir(from);
    }
    copy_over(from, &meta, to)?;
    fs::remove_file(from)
}

fn copy_over(from: &Path, meta: &Metadata, to: &Path) -> io::Result<()> {
    let spare = to.with_file_name(format!(".escrow-{}", random_id(10)));
    let copy = || {
        if meta.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, &spare)?;
        } else {
            let copy = File::create_new(&spare)?;
            file::copy(
                &crate::base::tree::file_at(CWD, crate::base::path::bytes(from))?,
                &copy,
            )?;
            copy.set_modified(meta.modified()?)?;
            copy.set_permissions(meta.permissions())?;
        }
        fs::rename(&spare, to)
    };
    copy().inspect_err(|_| _ = fs::remove_file(&spare))
}
