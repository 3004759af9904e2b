//! Holds a sandbox to its memory and processes with a cgroup, where the user has one delegated.

use crate::base::random_id;
use crate::model::Limits;
use crate::sandbox::messages::{INIT_THREADS, Resource};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use rustix::fs::Access;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io};

const CGROUP_MOUNT: &str = "/sys/fs/cgroup";

/// The cgroup under which this user may make others with memory and process limits.
pub fn delegated_cgroup() -> Option<PathBuf> {
    let mount = Path::new(CGROUP_MOUNT);
    if !mount.join("cgroup.controllers").exists() {
        return None;
    }
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = mount.join(
        memberships
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))?,
    );
    // A cgroup that holds processes cannot hand controllers down, so the sandboxes usually become its siblings.
    own.ancestors()
        .take(2)
        .find(|group| can_hold_sandboxes(group))
        .map(Path::to_owned)
}

fn can_hold_sandboxes(group: &Path) -> bool {
    let handed_down = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
    let has_controller = |needed: &str| handed_down.split_whitespace().any(|name| name == needed);
    let is_ours = rustix::fs::access(group.join("cgroup.procs"), Access::WRITE_OK).is_ok();
    has_controller("memory") && has_controller("pids") && is_ours
}

/// One sandbox's cgroup. It can be removed only after its pid 1 is reaped.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub(super) fn new(parent: &Path, limits: &Limits, init: Pid) -> io::Result<Self> {
        static ORPHANS_REMOVED: Once = Once::new();
        ORPHANS_REMOVED.call_once(|| remove_orphans(parent));
        let path = parent.join(format!("escrow-{}-{}", std::process::id(), random_id(10)));
        fs::create_dir(&path)?;
        let group = Self(path);
        group.set("memory.max", limits.memory.0)?;
        group.set("pids.max", limits.processes + INIT_THREADS)?;
        // This file is absent where swap is not accounted.
        _ = group.set("memory.swap.max", 0);
        group.set("cgroup.procs", init)?;
        Ok(group)
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        fs::write(self.0.join(file), value.to_string())
    }

    pub(super) fn exceeded(&self) -> Option<Resource> {
        if self.has_event("memory.events", "oom_kill") {
            Some(Resource::Memory)
        } else if self.has_event("pids.events", "max") {
            Some(Resource::Processes)
        } else {
            None
        }
    }

    fn has_event(&self, file: &str, event: &str) -> bool {
        let events = fs::read_to_string(self.0.join(file)).unwrap_or_default();
        let mut counts = events.lines().filter_map(|line| line.split_once(' '));
        counts.any(|(name, count)| name == event && count != "0")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

/// Removes the cgroups of each escrow that was killed. The kernel refuses to remove one that still holds a process.
fn remove_orphans(parent: &Path) {
    let Ok(entries) = fs::read_dir(parent) else {
        return;
    };
    for entry in entries.flatten() {
        let maker = entry.file_name().to_str().and_then(maker_of);
        if maker.is_some_and(|pid| kill(pid, None) == Err(nix::Error::ESRCH)) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

/// The pid in a name such as `escrow-1234-abcdef`.
fn maker_of(name: &str) -> Option<Pid> {
    let (pid, _) = name.strip_prefix("escrow-")?.split_once('-')?;
    pid.parse().ok().map(Pid::from_raw)
}
