//! Replaces a folder by one in memory whose names cannot change. Each entry is a mount of the entry that was there.

use super::mount::{INERT, READ_ONLY, attach, make_folder, new_bind, new_filesystem, open_entry};
use crate::base::path::RelPath;
use crate::base::tree::{self, found};
use crate::model::Identity;
use crate::survey::Shown;
use crate::sys::restrict_mount;
use rustix::fs::{self, FileType};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

pub fn freeze(
    folder: &OwnedFd,
    entries: &BTreeMap<RelPath, Shown>,
    identity: Identity,
) -> io::Result<()> {
    let stat = fs::fstat(folder)?;
    if !tree::kind(&stat).is_dir() {
        return Ok(());
    }
    let mode = format!("{:o}", stat.st_mode & 0o777);
    let uid = identity.uid.to_string();
    let gid = identity.gid.to_string();
    let frozen = new_filesystem(
        "tmpfs",
        &[("mode", &mode), ("uid", &uid), ("gid", &gid)],
        INERT,
    )?;
    // The descriptor `folder` still leads to the entries below this mount.
    attach(&frozen, folder)?;
    for (name, shown) in entries {
        match shown {
            Shown::AsItIs => pin(folder, &frozen, name)?,
            Shown::EmptyFolder => drop(make_folder(&frozen, name.bytes())?),
            Shown::File(text) => {
                tree::create_at(&frozen, name.bytes(), 0o644)?.write_all(text.as_bytes())?
            }
        }
    }
    restrict_mount(frozen.as_fd(), READ_ONLY, false)
}

/// The new mount is as writable as the entry was, and has the same mounts below it.
fn pin(folder: &OwnedFd, frozen: &OwnedFd, name: &RelPath) -> io::Result<()> {
    let Some(entry) = found(open_entry(folder, name.as_path()))? else {
        return Ok(());
    };
    let mount_point = match tree::kind(&fs::fstat(&entry)?) {
        FileType::Symlink => {
            let target = tree::link_at(&entry, b"")?;
            return Ok(fs::symlinkat(target, frozen, name.bytes())?);
        }
        FileType::Directory => make_folder(frozen, name.bytes())?,
        _ => tree::create_at(frozen, name.bytes(), 0o644)?.into(),
    };
    // The kernel does not mount an entry that the host has removed in the meantime.
    let pinned = new_bind(&entry, INERT).and_then(|bind| attach(&bind, &mount_point));
    found(pinned).map(drop)
}
