//! Limits on memory, processes and disk: a cgroup where the user has one, and rlimits and polling otherwise.

use crate::base::random_id;
use crate::base::units::Size;
use crate::model::Limits;
use rustix::process::{Pid, Resource, Rlimit};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::{fs, io};

impl Limits {
    fn out_of_memory(&self) -> String {
        format!("it used more than {} of memory", self.memory)
    }

    fn out_of_processes(&self) -> String {
        format!("it ran {} processes at once", self.processes)
    }
}

/// The part that pid 1 sees to.
#[derive(Serialize, Deserialize)]
pub struct Inside {
    pub limits: Limits,
    pub has_cgroup: bool,
}

impl Inside {
    pub fn apply(&self) -> io::Result<()> {
        let lower = |resource: Resource, most: u64| {
            let old = rustix::process::getrlimit(resource);
            let lowered = |old: Option<u64>| Some(old.map_or(most, |old| old.min(most)));
            rustix::process::setrlimit(
                resource,
                Rlimit {
                    current: lowered(old.current),
                    maximum: lowered(old.maximum),
                },
            )
        };
        lower(Resource::Core, 0)?;
        if !self.has_cgroup {
            lower(Resource::Nproc, self.limits.processes + INIT_THREADS)?;
            if self.limits.strict_memory {
                lower(Resource::Data, self.limits.memory.0)?;
            }
        }
        Ok(())
    }

    /// An rlimit counts each process alone, and the one on processes spares root. This adds them up.
    pub fn exceeded(&self) -> Option<String> {
        if self.has_cgroup {
            return None;
        }
        let (mut processes, mut kilobytes) = (0, 0);
        for entry in fs::read_dir("/proc").ok()?.flatten() {
            let is_process = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<u32>().ok())
                .is_some_and(|pid| pid > 1);
            // Not `statm`, which counts pages. Before Linux 6.4, rustix reads their size from /proc/self/auxv, and
            // panics in a process that is not dumpable.
            if is_process && let Ok(status) = fs::read(entry.path().join("status")) {
                // A process chooses its own name, which need not be UTF-8.
                let status = String::from_utf8_lossy(&status);
                let own = status
                    .lines()
                    .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
                processes += 1;
                kilobytes += own
                    .and_then(|size| size.trim().parse::<u64>().ok())
                    .unwrap_or(0);
            }
        }
        if kilobytes * 1024 > self.limits.memory.0 {
            return Some(self.limits.out_of_memory());
        }
        (processes >= self.limits.processes).then(|| self.limits.out_of_processes())
    }
}

const INIT_THREADS: u64 = 2;

/// The cgroup under which this user may make others with memory and process limits.
pub fn delegated_cgroup() -> Option<PathBuf> {
    const MOUNT: &str = "/sys/fs/cgroup";
    if !Path::new(MOUNT).join("cgroup.controllers").exists() {
        return None;
    }
    let own = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new(MOUNT).join(own.lines().find_map(|line| line.strip_prefix("0::/"))?);
    // A cgroup that holds processes cannot hand controllers down, so the sandboxes usually become its siblings.
    let usable = |group: &&Path| {
        let handed_down =
            fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        ["memory", "pids"]
            .iter()
            .all(|needed| handed_down.split_whitespace().any(|name| name == *needed))
            && rustix::fs::access(group.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok()
    };
    own.ancestors().take(2).find(usable).map(Path::to_owned)
}

/// One sandbox's cgroup. Drop it after its pid 1 is reaped.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn new(parent: &Path, limits: &Limits, init: Pid) -> io::Result<Self> {
        static SWEPT: std::sync::Once = std::sync::Once::new();
        SWEPT.call_once(|| remove_orphans(parent));
        let path = parent.join(format!("escrow-{}-{}", std::process::id(), random_id(10)));
        fs::create_dir(&path)?;
        let group = Self(path);
        fs::write(group.0.join("memory.max"), limits.memory.0.to_string())?;
        fs::write(
            group.0.join("pids.max"),
            (limits.processes + INIT_THREADS).to_string(),
        )?;
        // Absent where swap is not accounted.
        _ = fs::write(group.0.join("memory.swap.max"), "0");
        fs::write(
            group.0.join("cgroup.procs"),
            init.as_raw_nonzero().to_string(),
        )?;
        Ok(group)
    }

    pub fn exceeded(&self, limits: &Limits) -> Option<String> {
        let happened = |file: &str, event: &str| {
            let events = fs::read_to_string(self.0.join(file)).unwrap_or_default();
            events.lines().any(|line| {
                line.split_once(' ')
                    .is_some_and(|(name, count)| name == event && count != "0")
            })
        };
        happened("memory.events", "oom_kill")
            .then(|| limits.out_of_memory())
            .or_else(|| happened("pids.events", "max").then(|| limits.out_of_processes()))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

/// Removes the cgroups of each escrow that was killed. The kernel refuses one that still holds a process.
fn remove_orphans(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let maker = |name: &str| {
            Pid::from_raw(
                name.strip_prefix("escrow-")?
                    .split_once('-')?
                    .0
                    .parse()
                    .ok()?,
            )
        };
        let is_gone = |pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH);
        if entry
            .file_name()
            .to_str()
            .and_then(maker)
            .is_some_and(is_gone)
        {
            _ = fs::remove_dir(entry.path());
        }
    }
}

/// Measures what a sandbox has written to its upper layers.
pub struct Disk {
    uppers: Vec<PathBuf>,
    limit: Size,
    /// While the filesystem has more free bytes than this, the limit cannot have been passed by writing alone.
    safe_above: u64,
    ticks: u32,
}

impl Disk {
    pub fn new(uppers: Vec<PathBuf>, limit: Size) -> Self {
        let mut disk = Self {
            uppers,
            limit,
            safe_above: 0,
            ticks: 0,
        };
        disk.safe_above = disk.free().saturating_sub(limit.0);
        disk
    }

    fn free(&self) -> u64 {
        let stat = self
            .uppers
            .first()
            .and_then(|upper| rustix::fs::statvfs(upper).ok());
        stat.map_or(0, |stat| stat.f_bfree * stat.f_frsize)
    }

    pub fn exceeded(&mut self) -> Option<String> {
        use walkdir::os::unix::MetadataExt;
        // Others free space too, so now and then the layers are measured whatever the filesystem says.
        const TICKS_BETWEEN_WALKS: u32 = 150;
        self.ticks += 1;
        let (free, is_small) = (self.free(), self.limit.0 < 1 << 30);
        if free >= self.safe_above && !is_small && !self.ticks.is_multiple_of(TICKS_BETWEEN_WALKS) {
            return None;
        }
        let entries = self.uppers.iter().flat_map(walkdir::WalkDir::new).flatten();
        let used: u64 = entries
            .filter_map(|entry| entry.metadata().ok())
            .map(|meta| meta.blocks() * 512)
            .sum();
        self.safe_above = free.saturating_sub(self.limit.0.saturating_sub(used));
        (used > self.limit.0).then(|| format!("it wrote more than {} to disk", self.limit))
    }
}
