//! Reading, copying and stamping files of any size in constant memory.

use super::error::Failure;
use super::patience::Patience;
use super::{path, tree};
use rustix::fs::{self, SeekFrom, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use std::cell::RefCell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The largest contract, profile or settings file.
pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The first `most` bytes, or all of them if there are fewer.
pub fn head(from: impl Read, most: u64) -> io::Result<Vec<u8>> {
    const USUAL_BYTES: u64 = 4096;
    let mut bytes = Vec::with_capacity(most.min(USUAL_BYTES) as usize);
    from.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The first `most` bytes of a file that is not trusted. A link, a FIFO or a device in its place is an error.
pub fn head_of_regular(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let file = tree::file_at(fs::CWD, path::bytes(path))?;
    head(file, most)
}

/// Reads a file that a person wrote.
pub fn read_config(path: &Path) -> Result<String, Failure> {
    let file = File::open(path).map_err(|error| cannot_read(path, error))?;
    let bytes = head(file, MAX_CONFIG_BYTES + 1).map_err(|error| cannot_read(path, error))?;
    if bytes.len() as u64 > MAX_CONFIG_BYTES {
        return Err(cannot_read(path, "it is larger than 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|error| cannot_read(path, error).hint("save it as UTF-8"))
}

fn cannot_read(path: &Path, cause: impl Display) -> Failure {
    Failure::usage(format!("cannot read {}: {cause}", path::shown(path)))
}

/// Parses TOML. An error names the file and the line.
pub fn parse_toml<T: serde::de::DeserializeOwned>(origin: &str, text: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| toml_failure(origin, text, &error))
}

fn toml_failure(origin: &str, text: &str, error: &toml::de::Error) -> Failure {
    const MAX_QUOTED_CHARS: usize = 120;
    let offset = error.span().map_or(0, |span| span.start.min(text.len()));
    let lines_before = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();
    let line = text.lines().nth(lines_before).unwrap_or_default();
    let quoted: String = line.chars().take(MAX_QUOTED_CHARS).collect();
    let number = lines_before + 1;
    let cause = error.message();
    Failure::usage(format!("{origin}, line {number}: {cause}\n  {quoted}"))
}

/// Shows `each` the whole file, piece by piece, and returns its BLAKE3 hash and size.
pub fn hash_with(
    file: &File,
    mut each: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<(blake3::Hash, u64)> {
    const BUFFER_BYTES: usize = 128 << 10;
    // Most files are small, and clearing a new buffer for each would cost more than reading it.
    thread_local! {
        static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES]);
    }
    BUFFER.with_borrow_mut(|buffer| {
        let mut hasher = blake3::Hasher::new();
        let mut size = 0;
        loop {
            let read = file.read_at(buffer, size)?;
            if read == 0 {
                return Ok((hasher.finalize(), size));
            }
            hasher.update(&buffer[..read]);
            each(&buffer[..read])?;
            size += read as u64;
        }
    })
}

/// The BLAKE3 hash of a whole file.
pub fn hash(file: &File) -> io::Result<blake3::Hash> {
    let (hash, _size) = hash_with(file, |_| Ok(()))?;
    Ok(hash)
}

/// What an entry takes on the disk.
pub fn allocated_bytes(stat: &Stat) -> u64 {
    const STAT_BLOCK_BYTES: u64 = 512;
    stat.st_blocks as u64 * STAT_BLOCK_BYTES
}

/// Copies a whole file into an empty one. Holes stay holes, and blocks are shared where the filesystem can.
pub fn copy(from: &File, to: &File) -> io::Result<()> {
    copy_with_patience(from, to, &Patience::default())
}

pub fn copy_with_patience(from: &File, to: &File, patience: &Patience) -> io::Result<()> {
    let stat = fs::fstat(from)?;
    let size = stat.st_size as u64;
    if allocated_bytes(&stat) < size {
        return copy_around_holes(from, to, size, patience);
    }
    fs::seek(from, SeekFrom::Start(0))?;
    copy_in_pieces(from, to, size, patience)
}

/// Copies `length` bytes from where `from` stands to where `to` stands.
fn copy_in_pieces(from: &File, mut to: &File, length: u64, patience: &Patience) -> io::Result<()> {
    const PIECE_BYTES: u64 = 1 << 20;
    for start in (0..length).step_by(PIECE_BYTES as usize) {
        patience.check()?;
        io::copy(&mut from.take(PIECE_BYTES.min(length - start)), &mut to)?;
    }
    Ok(())
}

fn copy_around_holes(from: &File, to: &File, size: u64, patience: &Patience) -> io::Result<()> {
    let mut data_end = 0;
    loop {
        let data_start = match fs::seek(from, SeekFrom::Data(data_end)) {
            Ok(start) => start,
            // No data is left, so whatever remains of the file is a hole.
            Err(Errno::NXIO) => return to.set_len(size),
            Err(error) => return Err(error.into()),
        };
        data_end = fs::seek(from, SeekFrom::Hole(data_start))?;
        fs::seek(from, SeekFrom::Start(data_start))?;
        fs::seek(to, SeekFrom::Start(data_start))?;
        copy_in_pieces(from, to, data_end - data_start, patience)?;
    }
}

/// The times for a file of `size` bytes that replaces `old`.
///
/// Build tools trust a file that is older than its product, and Python trusts bytecode whose source has the same size
/// and the same whole second. So the stamp is now, or the next second where that might not tell the two apart.
pub fn fresh_times(size: u64, old: Option<&Stat>) -> Timestamps {
    let now = clock_gettime(ClockId::Realtime);
    let stamp = match old {
        Some(old) if could_pass_for(old, size, now.tv_sec) => Timespec {
            tv_sec: old.st_mtime + 1,
            tv_nsec: 0,
        },
        _ => now,
    };
    Timestamps {
        last_access: stamp,
        last_modification: stamp,
    }
}

/// Whether a file of `size` bytes that is stamped in this `second` could be taken for `old`.
fn could_pass_for(old: &Stat, size: u64, second: i64) -> bool {
    const MAX_SECONDS_AHEAD: i64 = 60;
    // Within this second the old file may have had any size, so its present size proves nothing.
    if old.st_mtime == second {
        return true;
    }
    // A stamp a little ahead of the clock comes from an earlier call of `fresh_times`.
    let is_ahead = (second..second + MAX_SECONDS_AHEAD).contains(&old.st_mtime);
    is_ahead && old.st_size as u64 == size
}

/// The names of a file's extended attributes.
pub fn attribute_names(file: impl AsFd) -> io::Result<Vec<Vec<u8>>> {
    const USUAL_LIST_BYTES: usize = 256;
    /// The kernel's `XATTR_LIST_MAX`.
    const MAX_LIST_BYTES: usize = 64 << 10;
    let list = match attribute_list(&file, USUAL_LIST_BYTES) {
        Err(Errno::RANGE) => attribute_list(&file, MAX_LIST_BYTES)?,
        Err(Errno::NOTSUP) => Vec::new(),
        list => list?,
    };
    let names = list
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    Ok(names.map(<[u8]>::to_vec).collect())
}

fn attribute_list(file: impl AsFd, capacity: usize) -> Result<Vec<u8>, Errno> {
    let mut list = Vec::with_capacity(capacity);
    fs::flistxattr(file, rustix::buffer::spare_capacity(&mut list))?;
    Ok(list)
}
