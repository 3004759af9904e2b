//! Reads the paths that git tracks, from an index that is not trusted.
//!
//! gix-index decodes the entries, but it is not given the whole file. It recurses without a limit through the `TREE`
//! and `UNTR` extensions, and it expands the abbreviated paths of version 4 without one. A crafted index would exhaust
//! the stack or the memory. So `measure` finds where the entries end, and everything after that is cut off.

use super::config;
use crate::base::file;
use crate::base::path::RelPath;
use gix_hash::{Kind as HashKind, ObjectId};
use gix_index::State;
use gix_index::decode::Options;
use gix_index::entry::Flags;
use rustix::fs::Stat;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// This is room for about two million files.
const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_TOTAL_PATH_BYTES: usize = 256 << 20;

// The layout is that of gitformat-index(5).
const HEADER_BYTES: usize = 12;
const VERSION_FIELD: Range<usize> = 4..8;
const COUNT_FIELD: Range<usize> = 8..12;
const ABBREVIATING_VERSION: u32 = 4;
const STAT_BYTES: usize = 40;
const FLAG_BYTES: usize = 2;
const FLAG_EXTENDED: u16 = 0x4000;
const FLAG_PATH_LENGTH: u16 = 0x0fff;
const ENTRY_ALIGNMENT: usize = 8;

/// The paths that a repository tracks.
pub struct Index {
    /// A split index keeps most paths in a `sharedindex.*` file. Each of those counts, in use or not.
    files: Vec<State>,
    /// If not, some of it could not be read, and it may list more.
    pub is_complete: bool,
    /// In seconds. A file that changed within the same one may have changed again without a trace.
    written: i64,
}

impl Index {
    pub(super) fn read(own: &Path, common: &Path) -> Self {
        let mut index = Self {
            files: Vec::new(),
            is_complete: true,
            written: own
                .join("index")
                .metadata()
                .map_or(0, |metadata| metadata.mtime()),
        };
        if index.add_files(own, common).is_err() {
            index.is_complete = false;
        }
        index
    }

    fn add_files(&mut self, own: &Path, common: &Path) -> io::Result<()> {
        let hashes = possible_hashes(common);
        for entry in own.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            if name != "index" && !name.as_encoded_bytes().starts_with(b"sharedindex.") {
                continue;
            }
            for &hash in hashes {
                match read_file(&entry.path(), hash) {
                    Ok((state, is_complete)) => {
                        self.files.push(state);
                        self.is_complete &= is_complete;
                    }
                    Err(_) => self.is_complete = false,
                }
            }
        }
        Ok(())
    }

    /// Whether most of a sample of its entries have the inodes of the files in `work_tree`. No archive can arrange that.
    pub(super) fn was_made_from(&self, work_tree: &Path) -> bool {
        const SAMPLE: usize = 200;
        let mut checked = 0;
        let mut same = 0;
        for state in &self.files {
            let step = state.entries().len().div_ceil(SAMPLE).max(1);
            let entries = state.entries().iter().step_by(step);
            for entry in entries.filter(|entry| !entry.flags.contains(Flags::SKIP_WORKTREE)) {
                let path = RelPath::parse(entry.path(state));
                let found = path.and_then(|path| path.under(work_tree).symlink_metadata().ok());
                // The index keeps only the low half of an inode's number.
                same +=
                    usize::from(found.is_some_and(|found| found.ino() as u32 == entry.stat.ino));
                checked += 1;
            }
        }
        same * 2 > checked
    }

    pub fn is_plain(&self) -> bool {
        self.is_complete && self.files.len() <= 1
    }

    #[cfg(test)]
    fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.files.iter().flat_map(|state| {
            let entries = state.entries().iter();
            entries.map(move |entry| &**entry.path(state))
        })
    }

    /// The id of a file that `git status` is told not to look at, by `--skip-worktree` or `--assume-unchanged`.
    pub fn unwatched(&self, path: &[u8]) -> Option<ObjectId> {
        let mut entries = self
            .files
            .iter()
            .filter_map(|state| state.entry_by_path(path.into()));
        let entry = entries.find(|entry| {
            entry
                .flags
                .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
        })?;
        Some(entry.id)
    }

    /// Every path that `git status` is told not to look at.
    pub fn all_unwatched(&self) -> impl Iterator<Item = &[u8]> {
        self.files.iter().flat_map(|state| {
            let marked = state.entries().iter().filter(|entry| {
                entry
                    .flags
                    .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
            });
            marked.map(move |entry| &**entry.path(state))
        })
    }

    pub fn id_of(&self, path: &[u8]) -> Option<ObjectId> {
        let entry = self
            .files
            .iter()
            .find_map(|state| state.entry_by_path(path.into()))?;
        Some(entry.id)
    }

    /// The id of a file that git would take for unchanged without reading it, as racy-git(7) describes.
    pub fn id_if_clean(&self, path: &[u8], now: &Stat) -> Option<ObjectId> {
        let [state] = &self.files[..] else {
            return None;
        };
        let entry = state.entry_by_path(path.into())?;
        let known = &entry.stat;
        // The index keeps only the low half of each number.
        let is_same = (known.ctime.secs, known.ctime.nsecs)
            == (now.st_ctime as u32, now.st_ctime_nsec as u32)
            && (known.ino, known.size) == (now.st_ino as u32, now.st_size as u32);
        let is_settled = now.st_ctime < self.written;
        (is_same && is_settled && !entry.flags.contains(Flags::INTENT_TO_ADD)).then_some(entry.id)
    }

    /// Whether `path` is tracked, or is a folder that holds something tracked.
    pub fn covers(&self, path: &[u8]) -> bool {
        let holds_any = |state| {
            let as_folder = [path, b"/"].concat();
            first_from(state, &as_folder).is_some_and(|first| first.starts_with(&as_folder))
        };
        self.files
            .iter()
            .any(|state| first_from(state, path) == Some(path) || holds_any(state))
    }
}

/// The first path that does not sort before `start`.
fn first_from<'a>(state: &'a State, start: &[u8]) -> Option<&'a [u8]> {
    let entries = state.entries();
    let position = entries.partition_point(|entry| &**entry.path(state) < start);
    Some(entries.get(position)?.path(state))
}

/// An index does not say how long its hashes are. Only the repository's configuration does.
pub(super) fn possible_hashes(common: &Path) -> &'static [HashKind] {
    match config::value(common, "extensions.objectFormat") {
        Ok(Some(format)) if format == b"sha256" => &[HashKind::Sha256],
        Ok(_) => &[HashKind::Sha1],
        Err(config::Malformed) => &[HashKind::Sha1, HashKind::Sha256],
    }
}

/// Returns the entries that could be read, and whether they are all.
fn read_file(index: &Path, hash: HashKind) -> io::Result<(State, bool)> {
    let mut bytes = file::head_of_regular(index, MAX_INDEX_BYTES)?;
    let extent = measure(&bytes, hash).ok_or(io::ErrorKind::InvalidData)?;

    // What remains is an index of just those entries. A checksum of zeros is git's way to give none.
    bytes.truncate(extent.end);
    bytes[COUNT_FIELD].copy_from_slice(&extent.entries.to_be_bytes());
    bytes.extend(hash.null().as_bytes());
    let options = Options {
        thread_limit: Some(1),
        ..Options::default()
    };
    let (state, _checksum) =
        State::from_bytes(&bytes, SystemTime::UNIX_EPOCH.into(), hash, options)
            .map_err(|_| io::ErrorKind::InvalidData)?;
    Ok((state, extent.is_complete))
}

/// The entries of an index that are whole and within the limits.
struct Extent {
    entries: u32,
    end: usize,
    /// Whether they are all that the header announces.
    is_complete: bool,
}

fn measure(index: &[u8], hash: HashKind) -> Option<Extent> {
    let number = |field: Range<usize>| Some(u32::from_be_bytes(*index.get(field)?.first_chunk()?));
    let version = number(VERSION_FIELD)?;
    let announced = number(COUNT_FIELD)?;
    let mut entries = 0;
    let mut end = HEADER_BYTES;
    let mut last_path_bytes = 0;
    let mut total_path_bytes = 0;
    while entries < announced
        && let Some(size) = entry_size(&index[end..], version, hash, last_path_bytes)
        && total_path_bytes + size.path <= MAX_TOTAL_PATH_BYTES
    {
        entries += 1;
        end += size.stored;
        last_path_bytes = size.path;
        total_path_bytes += size.path;
    }
    Some(Extent {
        entries,
        end,
        is_complete: entries == announced,
    })
}

/// How many bytes an entry takes in the file, and how many its path has once it is expanded.
struct EntrySize {
    stored: usize,
    path: usize,
}

/// `None` if the entry at the start of `bytes` is not whole.
fn entry_size(
    bytes: &[u8],
    version: u32,
    hash: HashKind,
    last_path_bytes: usize,
) -> Option<EntrySize> {
    let flags_start = STAT_BYTES + hash.len_in_bytes();
    let flags = u16::from_be_bytes(*bytes.get(flags_start..)?.first_chunk()?);
    let flag_words = if flags & FLAG_EXTENDED == 0 { 1 } else { 2 };
    let path_start = flags_start + flag_words * FLAG_BYTES;
    let rest = bytes.get(path_start..)?;

    if version == ABBREVIATING_VERSION {
        // The entry says how much to drop from the end of the last path, and what to add instead.
        let (dropped, number_bytes) = gix_utils::decode::leb64_from_read(rest).ok()?;
        let kept = last_path_bytes.checked_sub(dropped.try_into().ok()?)?;
        let added = memchr::memchr(0, &rest[number_bytes..])?;
        return Some(EntrySize {
            stored: path_start + number_bytes + added + 1,
            path: kept + added,
        });
    }
    let path = match flags & FLAG_PATH_LENGTH {
        // The path is too long for the field, and ends at its NUL.
        FLAG_PATH_LENGTH => memchr::memchr(0, rest)?,
        length => length.into(),
    };
    let stored = (path_start + path + 1).next_multiple_of(ENTRY_ALIGNMENT);
    (stored <= bytes.len()).then_some(EntrySize { stored, path })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{CWD, Mode, mkfifoat};
    use std::fs;
    use std::process::Command;

    fn lists(git_folder: &Path, wanted: &str) -> io::Result<bool> {
        let index = Index::read(git_folder, git_folder);
        let is_listed = index.paths().any(|path| path == wanted.as_bytes());
        assert_eq!(index.covers(wanted.as_bytes()), is_listed);
        if !is_listed && !index.is_complete {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(is_listed)
    }

    fn git(work_tree: &Path, arguments: &str) {
        let mut command = Command::new("git");
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.current_dir(work_tree).args(arguments.split(' '));
        assert!(command.output().unwrap().status.success(), "{arguments}");
    }

    /// A version 4 index in which each path is the last one and then the next of `additions`.
    fn growing_index(additions: &[&[u8]], extensions: &[u8]) -> Vec<u8> {
        let mut index = b"DIRC\0\0\0\x04".to_vec();
        index.extend((additions.len() as u32).to_be_bytes());
        for addition in additions {
            index.extend([0; STAT_BYTES + 20 + FLAG_BYTES + 1]);
            index.extend(*addition);
            index.push(0);
        }
        [&index, extensions, &[0; 20]].concat()
    }

    fn index_lists(index: &[u8], wanted: &str) -> io::Result<bool> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("index"), index).unwrap();
        lists(folder.path(), wanted)
    }

    #[test]
    fn every_format_that_git_writes_is_read() {
        for hash in ["sha1", "sha256"] {
            let project = tempfile::tempdir().unwrap();
            let root = project.path();
            for name in ["a", &"long".repeat(50), "z"] {
                fs::write(root.join(name), "").unwrap();
            }
            git(root, &format!("init --object-format={hash}"));
            git(root, "add .");
            git(root, "write-tree");
            for change in [
                "--index-version 2",
                "--skip-worktree a",
                "--index-version 4",
                "--split-index",
            ] {
                git(root, &format!("update-index {change}"));
                assert!(lists(&root.join(".git"), "z").unwrap(), "{hash} {change}");
                assert!(!lists(&root.join(".git"), "b").unwrap(), "{hash} {change}");
            }
        }
    }

    #[test]
    fn an_index_that_is_cut_short_gives_what_it_has_and_is_otherwise_an_error() {
        let whole = growing_index(&[b"a", b"b"], b"");
        let entries_end = whole.len() - 20;
        for length in 0..entries_end {
            assert!(index_lists(&whole[..length], "ab").is_err(), "{length}");
        }
        assert!(index_lists(&whole[..entries_end - 1], "a").unwrap());
    }

    #[test]
    fn a_link_or_a_fifo_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let index = folder.path().join("index");
        fs::write(folder.path().join("target"), growing_index(&[], b"")).unwrap();
        std::os::unix::fs::symlink("target", &index).unwrap();
        assert!(lists(folder.path(), "a").is_err());
        fs::remove_file(&index).unwrap();
        mkfifoat(CWD, &index, Mode::RUSR).unwrap();
        assert!(lists(folder.path(), "a").is_err());
    }

    #[test]
    fn a_deeply_nested_extension_does_not_overflow_the_stack() {
        let trees = b"a\0-1 1\n".repeat(500_000);
        let extension = [b"TREE", &(trees.len() as u32).to_be_bytes(), &trees[..]].concat();
        assert!(index_lists(&growing_index(&[b"a"], &extension), "a").unwrap());
    }

    #[test]
    fn paths_that_expand_past_the_limit_are_an_error() {
        let long = vec![b'a'; 1 << 20];
        let mut additions: Vec<&[u8]> = vec![b"a"; 100_000];
        additions[0] = &long;
        let extent = measure(&growing_index(&additions, b""), HashKind::Sha1).unwrap();
        assert!(!extent.is_complete);
        assert!(extent.entries as usize * long.len() <= MAX_TOTAL_PATH_BYTES);
    }
}
