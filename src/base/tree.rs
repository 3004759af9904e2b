//! A folder tree reached through descriptors that follow no link and cannot leave it, at any depth.

use super::path::RelPath;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

/// A clone shares the root and keeps its own place, so each thread takes one.
#[derive(Clone)]
pub struct Tree {
    root: Arc<OwnedFd>,
    /// The folder last asked for. Paths come sorted, so it is usually the next one too.
    last: Option<(Vec<u8>, Arc<OwnedFd>)>,
}

impl Tree {
    pub fn open(path: &Path) -> io::Result<Self> {
        let root = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            root: Arc::new(root),
            last: None,
        })
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Opens the folder at `path` for listing or syncing.
    pub fn folder(&self, path: &RelPath) -> io::Result<OwnedFd> {
        open_below(self.root(), path.bytes(), OFlags::DIRECTORY)
    }

    /// The folder that holds `path`, and the name in it.
    pub fn locate<'p>(&mut self, path: &'p RelPath) -> io::Result<(Arc<OwnedFd>, &'p [u8])> {
        let (parent, name) = path.split();
        if parent.is_empty() {
            return Ok((self.root.clone(), if name.is_empty() { b"." } else { name }));
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        let folder = match &self.last {
            Some((last, folder)) if last == parent => return Ok((folder.clone(), name)),
            Some((last, folder)) if parent.starts_with(last) && parent[last.len()] == b'/' => {
                open_below(folder.as_fd(), &parent[last.len() + 1..], flags)?
            }
            _ => open_below(self.root(), parent, flags)?,
        };
        let folder = Arc::new(folder);
        self.last = Some((parent.to_vec(), folder.clone()));
        Ok((folder, name))
    }

    /// Forgets the last folder, which may have been moved since.
    pub fn refresh(&mut self) {
        self.last = None;
    }

    /// `None` if nothing is there, or if a link or a file stands where a parent should be.
    pub fn stat(&mut self, path: &RelPath) -> io::Result<Option<Stat>> {
        Ok(found(self.locate(path))?
            .map(|(folder, name)| stat_at(&folder, name))
            .transpose()?
            .flatten())
    }

    pub fn kind(&mut self, path: &RelPath) -> Option<FileType> {
        self.stat(path).ok().flatten().as_ref().map(kind)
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

    pub fn link(&mut self, path: &RelPath) -> io::Result<std::path::PathBuf> {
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
    const PIECE: usize = libc::PATH_MAX as usize - 1;
    let open = |from: BorrowedFd<'_>, piece: &[u8], flags: OFlags| {
        let piece = if piece.is_empty() { b"." } else { piece };
        fs::openat2(
            from,
            piece,
            flags | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
        )
    };
    let mut reached: Option<OwnedFd> = None;
    while path.len() > PIECE {
        let slash = memchr::memrchr(b'/', &path[..PIECE]).ok_or(Errno::NAMETOOLONG)?;
        reached = Some(open(
            reached.as_ref().map_or(folder, AsFd::as_fd),
            &path[..slash],
            OFlags::PATH,
        )?);
        path = &path[slash + 1..];
    }
    Ok(open(
        reached.as_ref().map_or(folder, AsFd::as_fd),
        path,
        flags,
    )?)
}

/// Turns "no such path" into `None`.
pub fn found<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits & 0o7777)
}

pub fn stat_at(folder: impl AsFd, name: &[u8]) -> io::Result<Option<Stat>> {
    found(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))
}

pub fn file_at(folder: impl AsFd, name: &[u8]) -> io::Result<File> {
    // Without NONBLOCK, opening a FIFO would wait for a writer.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty())?;
    if kind(&fs::fstat(&file)?).is_file() {
        Ok(file.into())
    } else {
        Err(io::Error::other("not a regular file"))
    }
}

pub fn create_at(folder: impl AsFd, name: &[u8], bits: u32) -> io::Result<File> {
    Ok(fs::openat(
        folder,
        name,
        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
        mode(bits),
    )?
    .into())
}

pub fn folder_at(folder: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    Ok(fs::openat(
        folder,
        name,
        OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

pub fn link_at(folder: impl AsFd, name: &[u8]) -> io::Result<std::path::PathBuf> {
    Ok(super::path::from_bytes(fs::readlinkat(folder, name, Vec::new())?.as_bytes()).to_owned())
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
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(folder.as_fd(), &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        match (entry.file_name().to_bytes(), entry.file_type()) {
            (b"." | b"..", _) => {}
            // Some filesystems keep no type in the folder.
            (name, FileType::Unknown) => stat_at(&folder, name)?
                .into_iter()
                .for_each(|stat| each(name, kind(&stat))),
            (name, kind) => each(name, kind),
        }
    }
    Ok(())
}

pub fn names(folder: impl AsFd) -> io::Result<Vec<(Vec<u8>, FileType)>> {
    let mut names = Vec::new();
    list(folder, |name, kind| names.push((name.to_vec(), kind)))?;
    names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(names)
}

/// Removes `name` and everything below it, however deep and whatever its modes. Nothing else may be changing the tree.
pub fn remove(parent: impl AsFd, name: &[u8]) -> io::Result<()> {
    let mut here = fs::openat(parent, ".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    // For each level, the entries still to remove; the last of one level is the folder that the next lists.
    let mut levels = vec![vec![(name.to_vec(), FileType::Unknown)]];
    while let Some(level) = levels.last_mut() {
        let Some((name, kind)) = level.last() else {
            levels.pop();
            if let Some((emptied, _)) = levels.last_mut().and_then(Vec::pop) {
                here = fs::openat(&here, "..", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                found(fs::unlinkat(&here, emptied, AtFlags::REMOVEDIR))?;
            }
            continue;
        };
        match fs::unlinkat(
            &here,
            name,
            if kind.is_dir() {
                AtFlags::REMOVEDIR
            } else {
                AtFlags::empty()
            },
        ) {
            Ok(()) | Err(Errno::NOENT) => _ = level.pop(),
            Err(Errno::ISDIR | Errno::NOTEMPTY | Errno::EXIST) => {
                unlock_at(
                    &here,
                    name,
                    &fs::statat(&here, name, AtFlags::SYMLINK_NOFOLLOW)?,
                    0o700,
                )?;
                here = folder_at(&here, name)?;
                levels.push(names(&here)?);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
