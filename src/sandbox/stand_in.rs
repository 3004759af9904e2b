//! Puts truncation under Landlock's right to write, in place of its right to truncate.
//!
//! Landlock decides the latter at every `open`, even for reading, by a walk up to the root: a search of a large tree
//! takes a third longer. Only three calls can truncate a file that is not open for writing. The filter holds those
//! back, and they never go on: pid 1 does them itself, and truncates only by opening for writing.

use crate::base::tree;
use crate::sys::seccomp::{Answer, Call};
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

/// What is answered where pid 1 cannot do as the kernel would. On it, callers of `openat2` use `openat`.
const DECLINED: Errno = Errno::NOSYS;

/// Whether some process has put itself under Landlock rules of its own, which do not bind pid 1.
static HAS_OWN_RULES: AtomicBool = AtomicBool::new(false);

/// Whether pid 1 will be able to read the calls.
pub fn is_possible() -> bool {
    // From 2 up, Yama keeps a process without capabilities out of even its children's memory.
    let yama = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    !matches!(yama.first(), Some(b'2'..)) && Call::can_read()
}

/// Does the call if it could truncate without the right to write. `None` for any other.
pub fn answer(call: &Call) -> Option<Answer> {
    let [first, second, third, fourth, ..] = call.args;
    let plain = |folder, path, flags: u64, mode: u64| {
        let flags = OFlags::from_bits_retain(flags as u32);
        let mode = if flags.contains(OFlags::CREATE) { tree::mode(mode as u32) } else { Mode::empty() };
        (truncates_unwritten(flags) && !flags.contains(OFlags::PATH))
            .then(|| Opening::new(call, folder, path, flags, mode, ResolveFlags::empty()))
    };
    let opening = match call.number {
        libc::SYS_truncate => return Some(Answer::Done(truncate(call, first, second))),
        libc::SYS_landlock_restrict_self => {
            HAS_OWN_RULES.store(true, Ordering::Relaxed);
            return None;
        }
        libc::SYS_openat2 if HAS_OWN_RULES.load(Ordering::Relaxed) => Err(DECLINED.into()),
        // Its flags lie in memory, where they can change after they were read.
        libc::SYS_openat2 => Opening::described(call, first as i32, second, third, fourth),
        libc::SYS_openat => plain(first as i32, second, third, fourth)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => plain(libc::AT_FDCWD, first, second, third)?,
        _ => return None,
    };
    let opened = opening.and_then(|opening| Ok((opening.open()?, opening.flags.contains(OFlags::CLOEXEC))));
    Some(opened.map_or_else(|error| Answer::Done(Err(error)), |(file, cloexec)| Answer::Opened { file, cloexec }))
}

fn truncates_unwritten(flags: OFlags) -> bool {
    flags.contains(OFlags::TRUNC) && ![OFlags::WRONLY, OFlags::RDWR].contains(&(flags & OFlags::ACCMODE))
}

fn truncate(call: &Call, path: u64, length: u64) -> io::Result<()> {
    let descriptor = |name: Vec<u8>| {
        let number = [&b"/proc/self/fd/"[..], b"/dev/fd/"].iter().find_map(|folder| name.strip_prefix(*folder))?;
        str::from_utf8(number).ok()?.parse::<u16>().ok()
    };
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match call.path(path).and_then(descriptor) {
        Some(descriptor) => fs::open(call.folder(descriptor.into()), flags, Mode::empty())?,
        None => Opening::new(call, libc::AT_FDCWD, path, flags, Mode::empty(), ResolveFlags::empty())?.open()?,
    };
    Ok(fs::ftruncate(file, length)?)
}

fn is_in_proc(entry: &OwnedFd) -> io::Result<bool> {
    Ok(fs::fstatfs(entry)?.f_type == fs::PROC_SUPER_MAGIC)
}

struct Opening<'a> {
    call: &'a Call,
    folder: OwnedFd,
    path: Vec<u8>,
    flags: OFlags,
    mode: Mode,
    resolve: ResolveFlags,
}

impl<'a> Opening<'a> {
    fn new(
        call: &'a Call,
        folder: i32,
        path: u64,
        flags: OFlags,
        mode: Mode,
        resolve: ResolveFlags,
    ) -> io::Result<Self> {
        // These would lead to pid 1's own.
        let is_personal = |path: &[u8]| {
            [&b"/proc/"[..], b"/dev/fd/", b"/dev/std", b"/dev/tty"].iter().any(|own| path.starts_with(own))
                || memchr::memmem::find(path, b"proc/self/").is_some()
        };
        let path = call.path(path).filter(|path| !is_personal(path)).ok_or(DECLINED)?;
        let folder =
            if path.starts_with(b"/") && !resolve.contains(ResolveFlags::IN_ROOT) { None } else { Some(folder) };
        let folder = folder.map_or("/".into(), |folder| call.folder(folder));
        let folder = fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { DECLINED })?;
        if is_in_proc(&folder)? {
            return Err(DECLINED.into());
        }
        Ok(Self { call, folder, path, flags, mode, resolve })
    }

    /// From the kernel's `struct open_how`.
    fn described(call: &'a Call, folder: i32, path: u64, how: u64, size: u64) -> io::Result<Self> {
        let mut fields = [[0; 8]; 3];
        let bytes = fields.as_flattened_mut();
        if size != bytes.len() as u64 || call.read(how, bytes) != Some(size as usize) {
            return Err(DECLINED.into());
        }
        let [flags, mode, resolve] = fields.map(u64::from_ne_bytes);
        let narrow = |field: u64| u32::try_from(field).or(Err(Errno::INVAL));
        let (flags, mode) = (OFlags::from_bits_retain(narrow(flags)?), Mode::from_bits_retain(narrow(mode)?));
        let with_a_handle = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        if flags.contains(OFlags::PATH) && !(with_a_handle.contains(flags) && mode.is_empty()) {
            return Err(Errno::INVAL.into());
        }
        Self::new(call, folder, path, flags, mode, ResolveFlags::from_bits_retain(resolve))
    }

    fn open(&self) -> io::Result<OwnedFd> {
        // Pid 1 may follow the links to its own descriptors, and the caller may not.
        let resolve = self.resolve | ResolveFlags::NO_MAGICLINKS;
        let open = |flags, mode| fs::openat2(&self.folder, &self.path, flags | OFlags::CLOEXEC, mode, resolve);
        let kind = |entry: &OwnedFd| fs::fstat(entry).map(|stat| tree::kind(&stat));
        let look = open(self.flags & (OFlags::NOFOLLOW | OFlags::DIRECTORY) | OFlags::PATH, Mode::empty());
        // Opening a FIFO would wake whoever waits at its other end.
        let is_fifo = look.as_ref().is_ok_and(|entry| kind(entry) == Ok(FileType::Fifo));
        let follows_all = !self.resolve.intersects(ResolveFlags::NO_MAGICLINKS | ResolveFlags::NO_SYMLINKS);
        if is_fifo || (follows_all && matches!(look, Err(Errno::LOOP))) {
            return Err(DECLINED.into());
        }
        let is_new = look.is_err();
        let held_back = if truncates_unwritten(self.flags) { OFlags::TRUNC } else { OFlags::empty() };
        let flags = (self.flags - held_back - OFlags::PATH) | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = if self.flags.contains(OFlags::PATH) {
            // The kernel hands over no `O_PATH` descriptor. One for reading does all that it would.
            look?;
            open(flags, Mode::empty()).or(Err(DECLINED))?
        } else if self.mode.is_empty() {
            open(flags, self.mode)?
        } else {
            let own = rustix::process::umask(self.call.umask().ok_or(DECLINED)?);
            let opened = open(flags, self.mode);
            rustix::process::umask(own);
            opened?
        };
        if is_in_proc(&file)? {
            return Err(DECLINED.into());
        }
        if !self.flags.contains(OFlags::NONBLOCK) {
            fs::fcntl_setfl(&file, fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
        }
        if !held_back.is_empty() && !is_new && kind(&file)? != FileType::CharacterDevice {
            let itself = format!("/proc/self/fd/{}", file.as_raw_fd());
            fs::open(itself, OFlags::WRONLY | OFlags::TRUNC | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        }
        Ok(file)
    }
}
