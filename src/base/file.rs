//! Reading, copying and stamping files of any size in constant memory.

use super::error::Failure;
use super::path::shown;
use rustix::fs::{self, SeekFrom, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The largest contract, profile or settings file.
pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

pub fn head(from: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most.min(4096) as usize);
    from.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file that a person wrote.
pub fn read_config(path: &Path) -> Result<String, Failure> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot read {}: {cause}", shown(path)))
    };
    let bytes = File::open(path)
        .and_then(|file| head(file, MAX_CONFIG_BYTES + 1))
        .map_err(|error| unreadable(&error))?;
    if bytes.len() as u64 > MAX_CONFIG_BYTES {
        return Err(unreadable(&"it is larger than 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|error| unreadable(&error).hint("save it as UTF-8"))
}

/// Parses TOML. An error names the file and the line.
pub fn parse_toml<T: serde::de::DeserializeOwned>(origin: &str, text: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(0, |span| {
            text.as_bytes()[..span.start.min(text.len())]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count()
        });
        let source: String = text
            .lines()
            .nth(line)
            .unwrap_or_default()
            .chars()
            .take(120)
            .collect();
        Failure::usage(format!(
            "{origin}, line {}: {}\n  {source}",
            line + 1,
            error.message()
        ))
    })
}

/// Shows `each` the whole file, piece by piece, and returns its BLAKE3 hash and size.
pub fn hash_with(file: &File, mut each: impl FnMut(&[u8])) -> io::Result<(blake3::Hash, u64)> {
    thread_local!(static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; 128 << 10].into());
    BUFFER.with_borrow_mut(|buffer| {
        let (mut hasher, mut size) = (blake3::Hasher::new(), 0);
        loop {
            let read = file.read_at(buffer, size)?;
            if read == 0 {
                return Ok((hasher.finalize(), size));
            }
            hasher.update(&buffer[..read]);
            each(&buffer[..read]);
            size += read as u64;
        }
    })
}

pub fn hash(file: &File) -> io::Result<blake3::Hash> {
    Ok(hash_with(file, |_| {})?.0)
}

/// Copies a whole file into an empty one. Holes stay holes, and blocks are shared where the filesystem can.
pub fn copy(from: &File, mut to: &File) -> io::Result<()> {
    let stat = fs::fstat(from)?;
    if stat.st_blocks as u64 * 512 >= stat.st_size as u64 {
        fs::seek(from, SeekFrom::Start(0))?;
        return io::copy(&mut from.take(stat.st_size as u64), &mut to).map(drop);
    }
    let mut offset = 0;
    loop {
        let start = match fs::seek(from, SeekFrom::Data(offset)) {
            Err(Errno::NXIO) => return to.set_len(stat.st_size as u64),
            start => start?,
        };
        offset = fs::seek(from, SeekFrom::Hole(start))?;
        fs::seek(from, SeekFrom::Start(start))?;
        fs::seek(to, SeekFrom::Start(start))?;
        io::copy(&mut from.take(offset - start), &mut to)?;
    }
}

/// The times for a file of `size` bytes that replaces `old`.
///
/// Build tools trust a file that is older than its product, and Python trusts bytecode whose source has the same size
/// and the same whole second. So the stamp is now, or the next second where that might not tell the two apart.
pub fn fresh_times(size: u64, old: Option<&Stat>) -> Timestamps {
    let mut stamp = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    // Within one second the file may have had any size. A stamp ahead of the clock comes from this very rule.
    let is_ahead = |old: &Stat| {
        old.st_size as u64 == size && (stamp.tv_sec..stamp.tv_sec + 60).contains(&old.st_mtime)
    };
    if let Some(old) = old.filter(|old| old.st_mtime == stamp.tv_sec || is_ahead(old)) {
        stamp = Timespec {
            tv_sec: old.st_mtime + 1,
            tv_nsec: 0,
        };
    }
    Timestamps {
        last_access: stamp,
        last_modification: stamp,
    }
}

/// The names of a file's extended attributes.
pub fn attribute_names(file: impl AsFd) -> io::Result<Vec<Vec<u8>>> {
    let list = |room: usize| {
        let mut names = Vec::with_capacity(room);
        fs::flistxattr(&file, rustix::buffer::spare_capacity(&mut names)).map(|_| names)
    };
    let names = match list(256) {
        Err(Errno::RANGE) => list(64 << 10)?,
        Err(Errno::NOTSUP) => Vec::new(),
        names => names?,
    };
    Ok(names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(<[u8]>::to_vec)
        .collect())
}
