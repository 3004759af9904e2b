//! Holds a sandbox to its memory and processes where it has no cgroup: by rlimits, and by adding up its processes.

use crate::model::Limits;
use crate::sandbox::messages::{INIT_THREADS, Resource};
use nix::sys::resource::{self, getrlimit, setrlimit};
use std::{fs, io};

pub struct LimitKeeper {
    limits: Limits,
    has_cgroup: bool,
}

impl LimitKeeper {
    pub fn apply(limits: Limits, has_cgroup: bool) -> io::Result<Self> {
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
        Ok(Self { limits, has_cgroup })
    }

    /// An rlimit counts each process alone, and the one on processes spares root. This adds them up.
    pub fn exceeded(&self) -> Option<Resource> {
        if self.has_cgroup {
            return None;
        }
        let mut processes = 0;
        let mut memory = 0;
        for entry in fs::read_dir("/proc").ok()?.flatten() {
            let pid = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<u32>().ok());
            if pid.is_none_or(|pid| pid == 1) {
                continue;
            }
            let Ok(status) = fs::read(entry.path().join("status")) else {
                continue;
            };
            processes += 1;
            // A process chooses its own name, which need not be UTF-8.
            memory += bytes_in_field(&String::from_utf8_lossy(&status), "RssAnon:");
        }
        if memory > self.limits.memory.0 {
            Some(Resource::Memory)
        } else if processes >= self.limits.processes {
            Some(Resource::Processes)
        } else {
            None
        }
    }
}

fn lower(resource: resource::Resource, limit: u64) -> io::Result<()> {
    let (soft, hard) = getrlimit(resource)?;
    Ok(setrlimit(resource, soft.min(limit), hard.min(limit))?)
}

/// Reads a line such as `RssAnon:  120 kB`.
fn bytes_in_field(status: &str, field: &str) -> u64 {
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    let kilobytes: u64 = value
        .and_then(|value| value.trim().parse().ok())
        .unwrap_or(0);
    kilobytes * 1024
}
