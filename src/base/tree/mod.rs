//! A folder tree reached through descriptors that follow no link and cannot leave it, at any depth.

mod remove;

pub use remove::remove;

use super::path::{self, RelPath};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The bits of `st_mode` that `chmod` sets.
pub const PERMISSION_BITS: u32 = 0o7777;

/// An open folder and everything below it. A clone shares the root and has its own cache, so each thread takes one.
#[derive(Clone)]
pub struct Tree {
    root: Arc<OwnedFd>,
    /// The folder last asked for. Paths come sorted, so it is usually the next one too.
    cached: Option<CachedFolder>,
}

#[derive(Clone)]
struct CachedFolder {
    path: Vec<u8>,
    handle: Arc<OwnedFd>,
}

impl Tree {
    /// Opens the root. This is the one step that follows links.
    pub fn open(path: &Path) -> io::Result<Self> {
        let root = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            root: Arc::new(root),
            cached: None,
        })
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Opens the folder at `path` for listing or syncing.
    pub fn folder(&self, path: &RelPath) -> io::Result<OwnedFd> {
        open_below(self.root(), path.bytes(), OFlags::DIRECTORY)
    }

    /// The folder that holds `path`, and the name in it. The root is `.` in itself.
    pub fn locate<'p>(&mut self, path: &'p RelPath) -> io::Result<(Arc<OwnedFd>, &'p [u8])> {
        if path.is_root() {
            return Ok((self.root.clone(), b"."));
        }
        let (parent, name) = path.split();
        Ok((self.open_cached(parent)?, name))
    }

    fn open_cached(&mut self, folder: &[u8]) -> io::Result<Arc<OwnedFd>> {
        if folder.is_empty() {
            return Ok(self.root.clone());
        }
        let mut start = self.root();
        let mut way = folder;
        if let Some(cached) = &self.cached {
            match folder.strip_prefix(cached.path.as_slice()) {
                Some([]) => return Ok(cached.handle.clone()),
                Some([b'/', below @ ..]) => {
                    start = cached.handle.as_fd();
                    way = below;
                }
                _ => {}
            }
        }
        let handle = Arc::new(open_below(start, way, OFlags::PATH | OFlags::DIRECTORY)?);
        self.cached = Some(CachedFolder {
            path: folder.to_vec(),
            handle: handle.clone(),
        });
        Ok(handle)
    }

    /// Forgets the last folder, which may have been moved since.
    pub fn refresh(&mut self) {
        self.cached = None;
    }

    /// `None` if nothing is there, or if a link or a file stands where a parent should be.
    pub fn stat(&mut self, path: &RelPath) -> io::Result<Option<Stat>> {
        match found(self.locate(path))? {
            Some((folder, name)) => stat_at(&folder, name),
            None => Ok(None),
        }
    }

    /// `None` if nothing is there, or if it cannot be looked at.
    pub fn kind(&mut self, path: &RelPath) -> Option<FileType> {
        let stat = self.stat(path).ok().flatten()?;
        Some(kind(&stat))
    }

    /// Opens a regular file, and nothing else, for reading.
    pub fn file(&mut self, path: &RelPath) -> io::Result<File> {
        let (folder, name) = self.locate(path)?;
        file_at(&folder, name)
    }

    /// The first `most` bytes of a regular file.
    pub fn read(&mut self, path: &RelPath, most: u64) -> io::Result<Vec<u8>> {
        super::file::head(self.file(path)?, most)
    }

    /// The target of the link at `path`.
    pub fn link(&mut self, path: &RelPath) -> io::Result<PathBuf> {
        let (folder, name) = self.locate(path)?;
        link_at(&folder, name)
    }

    /// The names in a folder, sorted.
    pub fn names(&self, path: &RelPath) -> io::Result<Vec<(Vec<u8>, FileType)>> {
        names(self.folder(path)?)
    }
}

/// Opens `path` below `folder`, in pieces where it is longer than the kernel takes at once.
pub fn open_below(folder: BorrowedFd<'_>, mut path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    const MAX_PIECE_BYTES: usize = libc::PATH_MAX as usize - 1;
    let mut reached: Option<OwnedFd> = None;
    loop {
        let start = reached.as_ref().map_or(folder, AsFd::as_fd);
        if path.len() <= MAX_PIECE_BYTES {
            return open_piece(start, path, flags);
        }
        let slash = memchr::memrchr(b'/', &path[..MAX_PIECE_BYTES]).ok_or(Errno::NAMETOOLONG)?;
        reached = Some(open_piece(start, &path[..slash], OFlags::PATH)?);
        path = &path[slash + 1..];
    }
}

fn open_piece(start: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    let path = if path.is_empty() { b"." } else { path };
    let flags = flags | OFlags::CLOEXEC;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(fs::openat2(start, path, flags, Mode::empty(), resolve)?)
}

/// Turns "no such path" into `None`. A file or a link in place of a parent counts as that too.
pub fn found<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    let error: io::Error = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error.into(),
    };
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP) => Ok(None),
        _ => Err(error),
    }
}

/// For reading what a `stat` has just seen. `None` if someone has removed it since, or put another kind of entry there.
pub fn still_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(None),
        result => found(result),
    }
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The permissions among `bits`, without the file type.
pub fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits & PERMISSION_BITS)
}

/// Looks at the entry itself, even if it is a link. `None` if nothing is there.
pub fn stat_at(folder: impl AsFd, name: &[u8]) -> io::Result<Option<Stat>> {
    found(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))
}

/// Opens a regular file, and nothing else, for reading.
pub fn file_at(folder: impl AsFd, name: &[u8]) -> io::Result<File> {
    // Without NONBLOCK, opening a FIFO would wait for a writer.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty())?;
    if !kind(&fs::fstat(&file)?).is_file() {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "not a regular file",
        ));
    }
    Ok(file.into())
}

/// Creates a file for writing. It fails if anything has that name, a link included.
pub fn create_at(folder: impl AsFd, name: &[u8], bits: u32) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, mode(bits))?;
    Ok(file.into())
}

/// Opens a folder, and not a link to one.
pub fn folder_at(folder: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?)
}

/// The target of a link.
pub fn link_at(folder: impl AsFd, name: &[u8]) -> io::Result<PathBuf> {
    let target = fs::readlinkat(folder, name, Vec::new())?;
    Ok(path::from_bytes(target.as_bytes()).to_owned())
}

/// Gives the owner `bits` on an entry that is no link, where the entry lacks them.
pub fn unlock_at(folder: impl AsFd, name: &[u8], stat: &Stat, bits: u32) -> io::Result<()> {
    if stat.st_mode & bits != bits {
        fs::chmodat(folder, name, mode(stat.st_mode | bits), AtFlags::empty())?;
    }
    Ok(())
}

/// Calls `each` for every entry of an open folder.
pub fn list(folder: impl AsFd, mut each: impl FnMut(&[u8], FileType)) -> io::Result<()> {
    const BUFFER_BYTES: usize = 32 << 10;
    let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
    let mut entries = RawDir::new(folder.as_fd(), &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name == b"." || name == b".." {
            continue;
        }
        // Some filesystems keep no type in the folder, and then the entry itself has to be asked.
        if entry.file_type() != FileType::Unknown {
            each(name, entry.file_type());
        } else if let Some(stat) = stat_at(&folder, name)? {
            each(name, kind(&stat));
        }
    }
    Ok(())
}

/// The entries of an open folder, sorted by name.
pub fn names(folder: impl AsFd) -> io::Result<Vec<(Vec<u8>, FileType)>> {
    let mut names = Vec::new();
    list(folder, |name, kind| names.push((name.to_vec(), kind)))?;
    names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(names)
}
