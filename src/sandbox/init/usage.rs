//! Measures, from inside a sandbox, the memory and the nameless files that its processes hold.

use crate::model::PRIVATE;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps};
use procfs_core::{FromRead, SharedMemorySegments};
use rustix::fs::{statfs, statvfs};
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

const STAT_BLOCK_BYTES: u64 = 512;

pub struct Process {
    /// Under `/proc`.
    folder: PathBuf,
    pub private_bytes: u64,
    /// A zombie has none, and holds nothing.
    has_memory: bool,
}

/// What processes hold that no folder shows.
#[derive(Default)]
pub struct Held {
    /// Shared anonymous memory that is mapped in, and memfds.
    pub memory_bytes: u64,
    /// The most that this may really be. A page stays allocated when it is no longer mapped in.
    pub most_memory_bytes: u64,
    /// Files on the disk that were deleted.
    pub disk_bytes: u64,
    /// Whether a process keeps others from looking at it, as `ssh-agent` does.
    pub has_closed_process: bool,
}

impl Process {
    /// After a fork, each process counts the pages that it still shares as its own. This divides them up.
    pub fn share_of_private_bytes(&self) -> u64 {
        let totals = read_text(&self.folder.join("smaps_rollup")).unwrap_or_default();
        bytes_in_field(&totals, "Pss_Anon:").unwrap_or(self.private_bytes)
    }
}

/// Every process but pid 1.
pub fn processes() -> Vec<Process> {
    let mut processes = Vec::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse::<u32>().ok());
        if pid.is_none_or(|pid| pid == 1) {
            continue;
        }
        let Ok(status) = read_text(&entry.path().join("status")) else {
            continue;
        };
        let private_bytes = bytes_in_field(&status, "RssAnon:");
        processes.push(Process {
            folder: entry.path(),
            private_bytes: private_bytes.unwrap_or(0),
            has_memory: private_bytes.is_some(),
        });
    }
    processes
}

/// A process chooses its own name and those of its files, which need not be UTF-8.
fn read_text(file: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy_owned(fs::read(file)?))
}

/// Reads a line such as `RssAnon:  120 kB`.
fn bytes_in_field(text: &str, field: &str) -> Option<u64> {
    let mut lines = text.lines();
    let value = lines.find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    Some(value.trim().parse::<u64>().ok()? * 1024)
}

/// The shared memory and the tmpfs files of the whole machine.
pub fn machines_shared_bytes() -> io::Result<u64> {
    let text = read_text(Path::new("/proc/meminfo"))?;
    Ok(bytes_in_field(&text, "Shmem:").unwrap_or(0))
}

pub fn is_in_memory(path: &Path) -> bool {
    statfs(path).is_ok_and(|stat| stat.f_type == libc::TMPFS_MAGIC)
}

pub fn free_bytes(path: &Path) -> u64 {
    statvfs(path).map_or(0, |stat| stat.f_bfree * stat.f_frsize)
}

pub fn private_folders_bytes() -> u64 {
    let mut by_device = HashMap::new();
    for folder in PRIVATE.map(Path::new) {
        if is_in_memory(folder)
            && let (Ok(metadata), Ok(stat)) = (folder.metadata(), statvfs(folder))
        {
            by_device.insert(
                metadata.dev(),
                (stat.f_blocks - stat.f_bfree) * stat.f_frsize,
            );
        }
    }
    by_device.values().sum()
}

/// The sandbox has System V segments of its own, which outlast the processes that made them.
pub fn system_v_bytes() -> u64 {
    let segments = SharedMemorySegments::from_file("/proc/sysvipc/shm");
    segments.map_or(0, |segments| {
        segments.0.iter().map(|segment| segment.rss).sum()
    })
}

pub fn held_by(processes: &[Process]) -> Held {
    let mut counter = Counter::default();
    for process in processes.iter().filter(|process| process.has_memory) {
        let counted = counter
            .add_descriptors(process)
            .and_then(|()| counter.add_mappings(process));
        // A process that has ended since it was listed is closed to others too.
        let is_alive = || {
            read_text(&process.folder.join("status"))
                .is_ok_and(|status| status.contains("\nRssAnon:"))
        };
        if counted.is_err() && is_alive() {
            counter.held.has_closed_process = true;
            counter.held.most_memory_bytes = u64::MAX;
        }
    }
    counter.held
}

#[derive(Default)]
struct Counter {
    held: Held,
    /// By these a file is counted once, however many have it open.
    inodes_on_disk: HashSet<u64>,
    inodes_in_memory: HashSet<u64>,
    /// The inode, offset and size of each mapping of shared memory. A fork repeats them.
    mappings: HashSet<(u64, u64, u64)>,
}

impl Counter {
    fn add_descriptors(&mut self, process: &Process) -> io::Result<()> {
        for entry in fs::read_dir(process.folder.join("fd"))? {
            let link = entry?.path();
            let Ok(file) = link.metadata() else { continue };
            if !file.is_file() || file.nlink() > 0 {
                continue;
            }
            let bytes = file.blocks() * STAT_BLOCK_BYTES;
            if !is_in_memory(&link) {
                if self.inodes_on_disk.insert(file.ino()) {
                    self.held.disk_bytes += bytes;
                }
            } else if link.read_link().is_ok_and(|name| is_memfd(&name))
                && self.inodes_in_memory.insert(file.ino())
            {
                self.held.memory_bytes += bytes;
                self.held.most_memory_bytes = self.held.most_memory_bytes.saturating_add(bytes);
            }
        }
        Ok(())
    }

    fn add_mappings(&mut self, process: &Process) -> io::Result<()> {
        let text = read_text(&process.folder.join("smaps"))?;
        let mappings = MemoryMaps::from_read(text.as_bytes()).map_err(io::Error::other)?;
        for mapping in mappings {
            let MMapPath::Path(name) = &mapping.pathname else {
                continue;
            };
            let is_deleted = name.to_string_lossy().ends_with(" (deleted)");
            if !is_deleted || !mapping.perms.contains(MMPermissions::SHARED) {
                continue;
            }
            let size = mapping.address.1 - mapping.address.0;
            let held = &mut self.held;
            // This is the name that the kernel gives to shared anonymous memory.
            if name == Path::new("/dev/zero (deleted)") || is_memfd(name) {
                if !self.inodes_in_memory.contains(&mapping.inode) {
                    held.memory_bytes += mapping.extension.map.get("Pss").unwrap_or(&0);
                    if self.mappings.insert((mapping.inode, mapping.offset, size)) {
                        held.most_memory_bytes = held.most_memory_bytes.saturating_add(size);
                    }
                }
            } else if !name.parent().is_some_and(is_in_memory)
                && self.inodes_on_disk.insert(mapping.inode)
            {
                held.disk_bytes += size;
            }
        }
        Ok(())
    }
}

fn is_memfd(name: &Path) -> bool {
    name.to_string_lossy().starts_with("/memfd:")
}
