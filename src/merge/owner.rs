//! Reads the owners and attributes of what a merge replaces, and gives them to what takes its place.

use crate::base::tree::{self, Tree};
use crate::base::{file, parallel, text};
use crate::model::{Change, ChangeSet, Node, Owner, Owners};
use nix::unistd::geteuid;
use rustix::fs::{self, AtFlags, Gid, Stat, Uid, XattrFlags};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

pub const ROOT_UID: u32 = 0;
/// The kernel's `XATTR_SIZE_MAX`.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// The owners of what `changes` replaces or removes.
pub fn read_replaced(changes: &ChangeSet, project: &Tree) -> io::Result<Owners> {
    let replacing: Vec<_> = changes
        .iter()
        .filter(|change| change.before.is_some())
        .collect();
    let user = Owner::default();
    let found = parallel::try_map(
        &replacing,
        || project.clone(),
        |project, change| read_one(project, change),
    )?;
    let mut owners = Owners::new();
    for (change, owner) in replacing.into_iter().zip(found) {
        if let Some(owner) = owner
            && owner != user
        {
            owners.insert(change.path.clone(), owner);
        }
    }
    Ok(owners)
}

fn read_one(project: &mut Tree, change: &Change) -> io::Result<Option<Owner>> {
    let Some(stat) = project.stat(&change.path)? else {
        return Ok(None);
    };
    let attributes = match change.before {
        Some(Node::File { .. }) => read_attributes(project.file(&change.path)?)?,
        Some(Node::Folder { .. }) => read_attributes(project.folder(&change.path)?)?,
        Some(Node::Link { .. }) | None => BTreeMap::new(),
    };
    Ok(Some(Owner {
        uid: stat.st_uid,
        gid: stat.st_gid,
        attributes,
    }))
}

fn read_attributes(entry: impl AsFd) -> io::Result<BTreeMap<String, String>> {
    let mut attributes = BTreeMap::new();
    for name in file::attribute_names(&entry)? {
        // File capabilities and integrity hashes belong to the old bytes. A write in place would drop them too.
        if name.starts_with(b"security.") && name != b"security.selinux" {
            continue;
        }
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        let size = fs::fgetxattr(&entry, &name, &mut value[..])?;
        attributes.insert(
            text::encode(&name).into_owned(),
            text::encode(&value[..size]).into_owned(),
        );
    }
    Ok(attributes)
}

/// Gives a staged entry an owner, a group and attributes. `mode` is the mode that it will get afterwards.
pub fn give(owner: &Owner, entry: BorrowedFd<'_>, mode: u32) -> io::Result<()> {
    let stat = fs::fstat(entry)?;
    give_ids(owner, entry, &stat, mode)?;
    if tree::kind(&stat).is_symlink() {
        return Ok(());
    }
    give_attributes(owner, entry)
}

fn give_ids(owner: &Owner, entry: BorrowedFd<'_>, stat: &Stat, mode: u32) -> io::Result<()> {
    // Only root can give a file away. Anyone else becomes the owner, as with any editor that saves by rename.
    let changes_user = stat.st_uid != owner.uid && geteuid().is_root();
    let changes_group = stat.st_gid != owner.gid;
    if !changes_user && !changes_group {
        return Ok(());
    }
    let uid = changes_user.then(|| Uid::from_raw(owner.uid));
    let gid = changes_group.then(|| Gid::from_raw(owner.gid));
    match fs::chownat(entry, "", uid, gid, AtFlags::EMPTY_PATH) {
        // The entry stays in another group. That is safe only if it gives that group nothing that everyone lacks.
        Err(Errno::PERM | Errno::INVAL) if !favours_group(mode) => Ok(()),
        result => Ok(result?),
    }
}

/// Whether `mode` lets the group do something that others may not.
fn favours_group(mode: u32) -> bool {
    let group = (mode & libc::S_IRWXG) >> 3;
    let others = mode & libc::S_IRWXO;
    group & !others != 0
}

fn give_attributes(owner: &Owner, entry: BorrowedFd<'_>) -> io::Result<()> {
    // The folder's default ACL may have given the entry an ACL that the old one did not have.
    for name in file::attribute_names(entry)? {
        if is_acl(&name) {
            fs::fremovexattr(entry, &name)?;
        }
    }
    for (name, value) in &owner.attributes {
        let name = text::decode(name.clone()).ok_or(io::ErrorKind::InvalidData)?;
        let value = text::decode(value.clone()).ok_or(io::ErrorKind::InvalidData)?;
        match fs::fsetxattr(entry, &name, &value, XattrFlags::empty()) {
            // An ACL decides who has access, so it must not be lost. Other attributes are kept where that is possible.
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !is_acl(&name) => {}
            result => result?,
        }
    }
    Ok(())
}

fn is_acl(name: &[u8]) -> bool {
    name == b"system.posix_acl_access" || name == b"system.posix_acl_default"
}

/// Gives a new entry that root made to the owner of its folder, who could otherwise not edit it.
pub fn inherit(folder: BorrowedFd<'_>, entry: BorrowedFd<'_>) -> io::Result<()> {
    let stat = fs::fstat(folder)?;
    if stat.st_uid != ROOT_UID {
        let uid = Uid::from_raw(stat.st_uid);
        let gid = Gid::from_raw(stat.st_gid);
        fs::chownat(entry, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)?;
    }
    Ok(())
}
