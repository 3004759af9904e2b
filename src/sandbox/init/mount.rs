//! The mount calls that a sandbox's root is built with. They take descriptors, so no path is resolved twice.

use crate::base::path;
use crate::base::tree::{self, open_below};
use crate::sys::restrict_mount;
use rustix::fs::{self, OFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags,
};
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

/// Mount attributes under which set-id bits and device files have no effect.
pub const INERT: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub const READ_ONLY: u64 = INERT | libc::MOUNT_ATTR_RDONLY;

/// The entry at `path` below `root`, even if it is a link, reached through no link.
pub fn open_entry(root: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    open_below(
        root.as_fd(),
        relative(path),
        OFlags::PATH | OFlags::NOFOLLOW,
    )
}

/// Like `open_entry`, for what has to be a folder.
pub fn open_folder(root: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    open_below(
        root.as_fd(),
        relative(path),
        OFlags::PATH | OFlags::DIRECTORY,
    )
}

fn relative(path: &Path) -> &[u8] {
    path::bytes(path.strip_prefix("/").unwrap_or(path))
}

pub fn make_folder(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    fs::mkdirat(parent, name, tree::mode(0o755))?;
    tree::folder_at(parent, name)
}

/// A new filesystem that is not attached anywhere yet.
pub fn new_filesystem(
    kind: &str,
    options: &[(&str, &str)],
    attributes: u64,
) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(key, value) in options {
        mount::fsconfig_set_string(&context, key, value)?;
    }
    mount::fsconfig_create(&context)?;
    let attributes = MountAttrFlags::from_bits_retain(attributes as u32);
    Ok(mount::fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        attributes,
    )?)
}

/// A bind of `source` and the mounts below it that is not attached anywhere yet.
pub fn new_bind(source: &OwnedFd, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let bind = mount::open_tree(source, "", flags)?;
    restrict_mount(bind.as_fd(), attributes, true)?;
    Ok(bind)
}

pub fn attach(detached: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(detached, "", target, "", flags)?)
}

/// Mounts an overlay of `lowers`, the topmost first, with an upper layer and its work folder if it is to be writable.
pub fn attach_overlay(
    lowers: &[OwnedFd],
    upper: Option<&(OwnedFd, OwnedFd)>,
    target: &OwnedFd,
) -> io::Result<()> {
    // Layers are named by descriptor, since a comma or a colon in a path would break the options.
    let name = |layer: &OwnedFd| format!("/proc/self/fd/{}", layer.as_raw_fd());
    let lower_names: Vec<String> = lowers.iter().map(name).collect();
    let mut options = format!("userxattr,index=off,lowerdir={}", lower_names.join(":"));
    if let Some((upper, work)) = upper {
        // Without `volatile`, unmounting syncs the whole filesystem under the upper layer.
        options += &format!(",upperdir={},workdir={},volatile", name(upper), name(work));
    }
    let options = CString::new(options)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount::mount(
        "overlay",
        name(target),
        "overlay",
        flags,
        options.as_c_str(),
    )?)
}
