//! Reads the owners and attributes of what a merge replaces, and gives them to what takes its place.

use crate::base::tree::{self, Tree};
use crate::base::{file, parallel, text};
use crate::model::{ChangeSet, Node};
use crate::model::{Owner, Owners};
use rustix::fs::{self, Gid, Uid, XattrFlags};
use rustix::io::Errno;
use rustix::process::geteuid;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// The owners of what `changes` replaces or removes.
pub fn read(changes: &ChangeSet, project: &Tree) -> io::Result<Owners> {
    let (old, plain): (Vec<_>, _) = (
        changes
            .iter()
            .filter(|change| change.before.is_some())
            .collect(),
        Owner::default(),
    );
    let owners = parallel::try_map(
        &old,
        || project.clone(),
        |project, change| {
            let Some(stat) = project.stat(&change.path)? else {
                return Ok(None);
            };
            let open: Option<OwnedFd> = match change.before {
                Some(Node::File { .. }) => Some(project.file(&change.path)?.into()),
                Some(Node::Folder { .. }) => Some(project.folder(&change.path)?),
                _ => None,
            };
            let mut attributes = BTreeMap::new();
            // File capabilities and integrity hashes belong to the old bytes, as they do when a file is written in
            // place.
            let is_kept =
                |name: &Vec<u8>| !name.starts_with(b"security.") || name == b"security.selinux";
            for (open, name) in open.iter().flat_map(|open| {
                file::attribute_names(open)
                    .into_iter()
                    .flatten()
                    .filter(is_kept)
                    .map(move |name| (open, name))
            }) {
                let mut value = vec![0; 64 << 10];
                let size = fs::fgetxattr(open, &name, &mut value[..])?;
                attributes.insert(
                    text::encode(&name).into_owned(),
                    text::encode(&value[..size]).into_owned(),
                );
            }
            let owner = Owner {
                uid: stat.st_uid,
                gid: stat.st_gid,
                attributes,
            };
            io::Result::Ok((owner != plain).then(|| (change.path.clone(), owner)))
        },
    )?;
    Ok(owners.into_iter().flatten().collect())
}

impl Owner {
    /// Gives a staged entry this owner. It is to get `mode` afterwards.
    pub fn give(&self, entry: BorrowedFd<'_>, mode: u32) -> io::Result<()> {
        let stat = fs::fstat(entry)?;
        // Only root can give a file away. Anyone else becomes the owner, as with any editor that saves by rename.
        let uid = (stat.st_uid != self.uid && geteuid().is_root()).then(|| Uid::from_raw(self.uid));
        let gid = (stat.st_gid != self.gid).then(|| Gid::from_raw(self.gid));
        if uid.is_some() || gid.is_some() {
            match fs::chownat(entry, "", uid, gid, fs::AtFlags::EMPTY_PATH) {
                // With another group, only what all others may do is safe to leave to it.
                Err(Errno::PERM | Errno::INVAL) if (mode >> 3) & !mode & 0o7 == 0 => {}
                given => given?,
            }
        }
        if tree::kind(&stat).is_symlink() {
            return Ok(());
        }
        // The folder's default ACL may have given it one that the old entry did not have.
        for inherited in file::attribute_names(entry)?
            .iter()
            .filter(|name| ACLS.iter().any(|acl| acl.as_bytes() == *name))
        {
            fs::fremovexattr(entry, inherited)?;
        }
        for (name, value) in &self.attributes {
            let (raw, value) = text::decode(name.clone())
                .zip(text::decode(value.clone()))
                .ok_or(io::ErrorKind::InvalidData)?;
            match fs::fsetxattr(entry, raw, &value, XattrFlags::empty()) {
                Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !ACLS.contains(&&name[..]) => {}
                set => set?,
            }
        }
        Ok(())
    }

    /// For a new entry that root makes: the owner of the folder that it goes into.
    pub fn heir_of(folder: BorrowedFd<'_>, entry: BorrowedFd<'_>) -> io::Result<()> {
        let stat = fs::fstat(folder)?;
        if stat.st_uid != 0 {
            fs::chownat(
                entry,
                "",
                Some(Uid::from_raw(stat.st_uid)),
                Some(Gid::from_raw(stat.st_gid)),
                fs::AtFlags::EMPTY_PATH,
            )?;
        }
        Ok(())
    }
}
