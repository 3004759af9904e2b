//! Holds a sandbox to the limits that only its inside shows: files that have no name any more and, where there is no
//! cgroup, memory and processes.

use super::usage::{self, Process};
use crate::base::path::AnyPath;
use crate::model::Limits;
use crate::sandbox::messages::{INIT_THREADS, Resource, SMALL_DISK_LIMIT};
use nix::sys::resource::{self, getrlimit, setrlimit};
use std::io;

/// When a process ends during a look, its share of common pages goes to the others, and is counted twice.
const FURTHER_LOOKS: usize = 2;

pub struct LimitKeeper {
    limits: Limits,
    has_cgroup: bool,
    /// A folder of the sandbox that lies on the disk, and its free bytes at the start.
    disk: Option<(AnyPath, u64)>,
    machines_shared_at_start: u64,
}

impl LimitKeeper {
    pub fn apply(limits: Limits, has_cgroup: bool, writable: &[AnyPath]) -> io::Result<Self> {
        lower(resource::Resource::RLIMIT_CORE, 0)?;
        if !has_cgroup {
            lower(
                resource::Resource::RLIMIT_NPROC,
                limits.processes + INIT_THREADS,
            )?;
            if limits.strict_memory {
                lower(resource::Resource::RLIMIT_DATA, limits.memory.0)?;
            }
        }
        let on_disk = writable.iter().find(|path| !usage::is_in_memory(path));
        Ok(Self {
            limits,
            has_cgroup,
            disk: on_disk.map(|path| (path.clone(), usage::free_bytes(path))),
            machines_shared_at_start: usage::machines_shared_bytes()?,
        })
    }

    pub fn exceeded(&self) -> Option<Resource> {
        if self.holds_too_much_disk() {
            return Some(Resource::Disk);
        }
        if self.has_cgroup {
            return None;
        }
        // An rlimit counts each process alone, and the one on processes spares root.
        let processes = usage::processes();
        let still_holds_too_much = |_| self.holds_too_much_memory(&usage::processes());
        if self.holds_too_much_memory(&processes) && (0..FURTHER_LOOKS).all(still_holds_too_much) {
            return Some(Resource::Memory);
        }
        (processes.len() as u64 >= self.limits.processes).then_some(Resource::Processes)
    }

    fn holds_too_much_memory(&self, processes: &[Process]) -> bool {
        let limit = self.limits.memory.0;
        let private: u64 = processes.iter().map(|process| process.private_bytes).sum();
        // The sandbox cannot have more shared memory than the whole machine has, and that is quick to find out.
        let machines_shared = usage::machines_shared_bytes().unwrap_or(u64::MAX);
        if private.saturating_add(machines_shared) <= limit {
            return false;
        }
        let private: u64 = processes.iter().map(Process::share_of_private_bytes).sum();
        let held = usage::held_by(processes);
        let named = usage::private_folders_bytes() + usage::system_v_bytes();
        let least = named + held.memory_bytes;
        let most = named.saturating_add(held.most_memory_bytes);
        // What cannot be measured counts as all that the machine's shared memory has grown by.
        let growth = machines_shared.saturating_sub(self.machines_shared_at_start);
        let shared = least.max(growth.min(most));
        private.saturating_add(shared) > limit
    }

    /// The supervisor measures the layers. Files that were deleted while open are in none.
    fn holds_too_much_disk(&self) -> bool {
        let limit = self.limits.disk.0;
        let Some((folder, free_at_start)) = &self.disk else {
            return false;
        };
        let has_disk_shrunk_by_limit =
            free_at_start.saturating_sub(usage::free_bytes(folder)) > limit;
        if limit >= SMALL_DISK_LIMIT && !has_disk_shrunk_by_limit {
            return false;
        }
        let held = usage::held_by(&usage::processes());
        held.disk_bytes > limit || (held.has_closed_process && has_disk_shrunk_by_limit)
    }
}

fn lower(resource: resource::Resource, limit: u64) -> io::Result<()> {
    let (soft, hard) = getrlimit(resource)?;
    Ok(setrlimit(resource, soft.min(limit), hard.min(limit))?)
}
