//! Reads what a waiting system call asks for. The caller can change any of it afterwards.

use super::calls::{PathArguments, SyscallKind, WRITING_CALLS, WriteKind};
use crate::base::path;
use crate::sys::seccomp::Call;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::fs::{self, CWD, Mode, OFlags, RenameFlags, ResolveFlags};
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

pub enum Request {
    Write(WriteKind, NamedEntry),
    Rename {
        from: NamedEntry,
        to: NamedEntry,
        flags: RenameFlags,
    },
}

/// An entry that a call names. The kernel has found the folder that holds it, so a path that it would refuse has none.
pub struct NamedEntry {
    pub folder: OwnedFd,
    /// `.` where the path ends in `.` or `..`. Then `folder` is the entry itself.
    pub name: Vec<u8>,
    /// The name as the caller wrote it, with any slash after it.
    pub written_name: Vec<u8>,
    /// Where the entry is, with no link on the way.
    pub path: PathBuf,
}

impl NamedEntry {
    pub fn is_dot(&self) -> bool {
        self.name == b"."
    }
}

/// `None` if the call writes to no path, or if its arguments lead nowhere.
pub fn read_request(call: &Call) -> Option<Request> {
    let known = WRITING_CALLS
        .iter()
        .find(|known| known.number == call.number)?;
    let kind = match known.kind {
        SyscallKind::Plain(kind) => kind,
        SyscallKind::Open { flags } => WriteKind::of_open(call.args[flags] as u32)?,
        SyscallKind::OpenWithStructure => {
            let mut flags = [0; 4];
            read_memory(call, call.args[2], &mut flags)?;
            WriteKind::of_open(u32::from_ne_bytes(flags))?
        }
        SyscallKind::RemoveFileOrFolder if call.args[2] as i32 & libc::AT_REMOVEDIR == 0 => {
            WriteKind::Remove
        }
        SyscallKind::RemoveFileOrFolder => WriteKind::RemoveFolder,
        SyscallKind::Rename { to, flags } => {
            let flags = flags.map_or(0, |index| call.args[index] as u32);
            return Some(Request::Rename {
                from: find_entry(call, known.path)?,
                to: find_entry(call, to)?,
                flags: RenameFlags::from_bits_retain(flags),
            });
        }
    };
    Some(Request::Write(kind, find_entry(call, known.path)?))
}

fn find_entry(call: &Call, arguments: PathArguments) -> Option<NamedEntry> {
    let written = read_path(call, call.args[arguments.path])?;
    let name_end = written.iter().rposition(|&byte| byte != b'/')? + 1;
    let name_start = memchr::memrchr(b'/', &written[..name_end]).map_or(0, |slash| slash + 1);
    let (folder_path, name) = match &written[name_start..name_end] {
        b"." | b".." => (&written[..], &b"."[..]),
        name => (&written[..name_start], name),
    };

    let folder = if written.starts_with(b"/") {
        open_folder(CWD, folder_path)?
    } else {
        let start = open_start_folder(call, arguments)?;
        if folder_path.is_empty() {
            start
        } else {
            open_folder(start.as_fd(), folder_path)?
        }
    };
    let mut path = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
    if name != b"." {
        path.push(path::from_bytes(name));
    }
    Some(NamedEntry {
        folder,
        name: name.to_vec(),
        written_name: written[name_start..].to_vec(),
        path,
    })
}

/// The file that `temporary` is about to replace, by the habits of editors: they name it after that file, or have that
/// file open.
pub fn file_being_edited(call: &Call, temporary: &NamedEntry) -> Option<PathBuf> {
    const MAX_DESCRIPTORS: usize = 16;
    let folder = temporary.path.parent()?;
    // These are such as `.a.c.swp` and `a.c.tmp.123`.
    let name = temporary.name.strip_prefix(b".").unwrap_or(&temporary.name);
    let dots = memchr::memrchr_iter(b'.', name).filter(|&dot| dot > 0);
    let namesakes = dots.map(|dot| folder.join(path::from_bytes(&name[..dot])));
    // The first three are the standard streams.
    let open_files = (3..MAX_DESCRIPTORS).filter_map(|descriptor| {
        std::fs::read_link(format!("/proc/{}/fd/{descriptor}", call.pid)).ok()
    });
    namesakes
        .chain(open_files)
        .find(|file| file.parent() == Some(folder) && file.is_file())
}

/// The path that a call names, made absolute. It need not exist.
pub fn absolute_path(call: &Call, arguments: PathArguments) -> Option<PathBuf> {
    let written =
        read_path(call, call.args[arguments.path]).filter(|written| !written.is_empty())?;
    from_start_folder(call, arguments, &written)
}

pub fn from_start_folder(call: &Call, arguments: PathArguments, written: &[u8]) -> Option<PathBuf> {
    let written = path::from_bytes(written);
    if written.is_absolute() {
        return Some(written.to_owned());
    }
    Some(
        std::fs::read_link(start_folder_link(call, arguments))
            .ok()?
            .join(written),
    )
}

/// The link to the folder that the caller's relative path starts from.
fn start_folder_link(call: &Call, arguments: PathArguments) -> String {
    match arguments.folder.map(|index| call.args[index] as i32) {
        None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", call.pid),
        Some(descriptor) => format!("/proc/{}/fd/{descriptor}", call.pid),
    }
}

fn open_start_folder(call: &Call, arguments: PathArguments) -> Option<OwnedFd> {
    let link = start_folder_link(call, arguments);
    fs::open(
        link,
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()
}

/// The folder that holds the entry at `real`, and the entry's name.
pub fn open_parent(real: &Path) -> Option<(OwnedFd, &[u8])> {
    let parent = open_folder(CWD, path::bytes(real.parent()?))?;
    Some((parent, real.file_name()?.as_encoded_bytes()))
}

fn open_folder(start: BorrowedFd<'_>, path: &[u8]) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    // Here a link under /proc/self would be pid 1's, and not the caller's.
    fs::openat2(
        start,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_MAGICLINKS,
    )
    .ok()
}

fn read_path(call: &Call, address: u64) -> Option<Vec<u8>> {
    let mut path = vec![0; libc::PATH_MAX as usize];
    let readable = read_memory(call, address, &mut path)?;
    let length = memchr::memchr(0, &path[..readable])?;
    path.truncate(length);
    Some(path)
}

/// Fills `buffer` up to where the caller's memory ends, and returns how far that is.
pub fn read_memory(call: &Call, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let remote = [RemoteIoVec {
        base: address as usize,
        len: buffer.len(),
    }];
    process_vm_readv(
        Pid::from_raw(call.pid),
        &mut [IoSliceMut::new(buffer)],
        &remote,
    )
    .ok()
}
