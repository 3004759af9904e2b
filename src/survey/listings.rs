//! Remembers the names in a large project's folders from one run to the next.
//!
//! Adding, removing or renaming an entry moves its folder's ctime. So a folder with the same inode and ctime still has
//! the same names, and one `stat` replaces reading it. The file is only ever a cache: without it the folders are read.

use super::baseline::{Baseline, Folder, Listing};
use bytes::Bytes;
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, statfs};
use rustix::fs::Stat;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Changes whenever the layout does.
const VERSION: &[u8] = b"escrow listings 2\n";
/// Below this many entries, reading the folders is as quick.
const WORTH_KEEPING: usize = 2000;

/// Device, inode, and ctime in seconds and nanoseconds.
pub type Stamp = [u64; 4];

pub fn stamp(stat: &Stat) -> Stamp {
    [stat.st_dev, stat.st_ino, stat.st_ctime as u64, stat.st_ctime_nsec]
}

pub fn file(state: &Path, root: &Path) -> PathBuf {
    state.join("listings").join(crate::store::project_key(root))
}

/// For each folder's path, its stamp and its listing. Empty unless `bytes` are whole, and for the same patterns.
pub(super) fn parse(bytes: &Bytes, patterns: blake3::Hash) -> HashMap<&[u8], (Stamp, Listing)> {
    fn number(rest: &mut &[u8]) -> Option<u64> {
        Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
    }
    fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        number(rest).and_then(|length| rest.split_off(..length as usize))
    }
    let whole = bytes.split_last_chunk().filter(|(body, hash)| blake3::hash(body) == **hash);
    let body = whole.and_then(|(body, _)| body.strip_prefix(VERSION)?.strip_prefix(patterns.as_bytes()));
    let body = &mut body.unwrap_or_default();
    let index = &mut field(body).unwrap_or_default();
    let next = || {
        let (path, packed) = (field(index)?, bytes.slice_ref(body.split_off(..number(index)? as usize)?));
        let listing = Listing { packed, entries: number(index)? as usize, notable: number(index)? as usize };
        Some((path, ([number(index)?, number(index)?, number(index)?, number(index)?], listing)))
    };
    HashMap::from_iter(Vec::from_iter(std::iter::from_fn(next)))
}

/// Writes the file anew, if the survey had to read enough for that to pay.
pub fn keep(baseline: &Baseline, state: &Path, root: &Path) -> io::Result<()> {
    if baseline.read_afresh < WORTH_KEEPING.max(baseline.entries / 50) {
        return Ok(());
    }
    // Other filesystems may not move a folder's ctime, or may take it from another machine's clock.
    if ![EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&statfs(root)?.filesystem_type()) {
        return Ok(());
    }
    let (device, mut index, mut names) = (rustix::fs::stat(root)?.st_dev, Vec::<u8>::new(), Vec::new());
    // A folder that changed about when it was read could change again and keep its stamp.
    let is_settled =
        |folder: &Folder| folder.stamp[0] == device && baseline.start.is_well_after(folder.stamp[2] as i64);
    for (path, folder) in baseline.folders.iter().filter(|(_, folder)| is_settled(folder)) {
        let Listing { packed, entries, notable } = &folder.listing;
        let numbers = [packed.len(), *entries, *notable].map(|number| number as u64).into_iter().chain(folder.stamp);
        index.extend((path.bytes().len() as u64).to_le_bytes().iter().chain(path.bytes()));
        index.extend(numbers.flat_map(u64::to_le_bytes));
        names.extend_from_slice(packed);
    }
    let bytes = [VERSION, baseline.patterns.as_bytes(), &(index.len() as u64).to_le_bytes(), &index, &names].concat();
    let path = file(state, root);
    std::fs::create_dir_all(path.parent().unwrap_or(state))?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(state))?;
    new.write_all(&bytes).and_then(|()| new.write_all(blake3::hash(&bytes).as_bytes()))?;
    Ok(new.persist(path).map(drop)?)
}
