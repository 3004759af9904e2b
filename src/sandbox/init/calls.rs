//! The system calls that write to a path or look one up, and where each keeps its arguments.

/// An `open` with any of these may write.
pub const WRITING_FLAGS: u32 =
    (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

pub struct WritingCall {
    pub number: i64,
    pub kind: SyscallKind,
    pub path: PathArguments,
}

/// The indexes of the arguments that name a path.
#[derive(Clone, Copy)]
pub struct PathArguments {
    /// The descriptor of the folder that a relative path starts from, where that is not the current one.
    pub folder: Option<usize>,
    pub path: usize,
}

#[derive(Clone, Copy)]
pub enum SyscallKind {
    /// Opens, with the flags in the argument of this index.
    Open { flags: usize },
    /// Opens, with the flags at the start of a structure that argument 2 points to.
    OpenWithStructure,
    /// Removes a file or a folder, by the flags in argument 2.
    RemoveFileOrFolder,
    Rename {
        to: PathArguments,
        flags: Option<usize>,
    },
    /// Does the same whatever its arguments.
    Plain(WriteKind),
}

/// What a call does to the entry that it names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteKind {
    /// Changes an entry that has to exist.
    Alter,
    /// Changes an entry, or makes it.
    AlterOrMake,
    Make,
    MakeFolder,
    Remove,
    RemoveFolder,
}

const fn relative_to(folder: usize, path: usize) -> PathArguments {
    PathArguments {
        folder: Some(folder),
        path,
    }
}

pub const fn path_in(path: usize) -> PathArguments {
    PathArguments { folder: None, path }
}

const fn call(number: i64, kind: SyscallKind, path: PathArguments) -> WritingCall {
    WritingCall { number, kind, path }
}

const fn plain(number: i64, kind: WriteKind, path: PathArguments) -> WritingCall {
    call(number, SyscallKind::Plain(kind), path)
}

const fn rename(
    number: i64,
    from: PathArguments,
    to: PathArguments,
    flags: Option<usize>,
) -> WritingCall {
    call(number, SyscallKind::Rename { to, flags }, from)
}

/// Most calls start with a folder and a path.
const AT: PathArguments = relative_to(0, 1);

pub const WRITING_CALLS: &[WritingCall] = &[
    call(libc::SYS_openat, SyscallKind::Open { flags: 2 }, AT),
    call(libc::SYS_openat2, SyscallKind::OpenWithStructure, AT),
    call(libc::SYS_unlinkat, SyscallKind::RemoveFileOrFolder, AT),
    plain(libc::SYS_mkdirat, WriteKind::MakeFolder, AT),
    plain(libc::SYS_mknodat, WriteKind::Make, AT),
    plain(libc::SYS_symlinkat, WriteKind::Make, relative_to(1, 2)),
    plain(libc::SYS_linkat, WriteKind::Make, relative_to(2, 3)),
    plain(libc::SYS_truncate, WriteKind::Alter, path_in(0)),
    plain(libc::SYS_fchmodat, WriteKind::Alter, AT),
    plain(libc::SYS_utimensat, WriteKind::Alter, AT),
    rename(libc::SYS_renameat2, AT, relative_to(2, 3), Some(4)),
    #[cfg(not(target_arch = "riscv64"))]
    rename(libc::SYS_renameat, AT, relative_to(2, 3), None),
    // Newer architectures have only the calls above.
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_open, SyscallKind::Open { flags: 1 }, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_creat, WriteKind::AlterOrMake, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_mkdir, WriteKind::MakeFolder, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_symlink, WriteKind::Make, path_in(1)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_link, WriteKind::Make, path_in(1)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_unlink, WriteKind::Remove, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_rmdir, WriteKind::RemoveFolder, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_chmod, WriteKind::Alter, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    rename(libc::SYS_rename, path_in(0), path_in(1), None),
];

/// What a call does with a path that it does not write to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LookupKind {
    Open,
    Inspect,
    Execute,
}

pub const LOOKING_CALLS: &[(i64, LookupKind, PathArguments)] = &[
    (libc::SYS_openat, LookupKind::Open, AT),
    (libc::SYS_openat2, LookupKind::Open, AT),
    (libc::SYS_newfstatat, LookupKind::Inspect, AT),
    (libc::SYS_statx, LookupKind::Inspect, AT),
    (libc::SYS_faccessat, LookupKind::Inspect, AT),
    (libc::SYS_faccessat2, LookupKind::Inspect, AT),
    (libc::SYS_readlinkat, LookupKind::Inspect, AT),
    (libc::SYS_chdir, LookupKind::Inspect, path_in(0)),
    (libc::SYS_execve, LookupKind::Execute, path_in(0)),
    (libc::SYS_execveat, LookupKind::Execute, AT),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, LookupKind::Open, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, LookupKind::Inspect, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, LookupKind::Inspect, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, LookupKind::Inspect, path_in(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, LookupKind::Inspect, path_in(0)),
];

/// Argument 1 of each is a socket's address, and argument 2 its length.
pub const ADDRESS_CALLS: [i64; 2] = [libc::SYS_connect, libc::SYS_bind];

impl WriteKind {
    /// What an `open` with these flags does. `None` if it only reads.
    pub fn of_open(flags: u32) -> Option<Self> {
        if flags & WRITING_FLAGS == 0 {
            None
        } else if flags & libc::O_CREAT as u32 == 0 {
            Some(Self::Alter)
        } else if flags & libc::O_EXCL as u32 == 0 {
            Some(Self::AlterOrMake)
        } else {
            Some(Self::Make)
        }
    }

    /// Whether it changes the entry itself, following a link, and not the folder that holds it.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Alter | Self::AlterOrMake)
    }

    /// Whether the call could succeed, were there no guard.
    pub fn could_succeed(self, entry_exists: bool) -> bool {
        match self {
            Self::AlterOrMake => true,
            Self::Make | Self::MakeFolder => !entry_exists,
            Self::Alter | Self::Remove | Self::RemoveFolder => entry_exists,
        }
    }
}
