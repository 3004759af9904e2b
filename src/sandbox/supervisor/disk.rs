//! Measures what a sandbox has written to its upper layers.

use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::units::Size;
use crate::base::walk::{self, Locked, Step};
use crate::plan::Plan;
use std::io;
use std::path::{Path, PathBuf};

/// Under a smaller limit than this, the layers are measured at every check.
const SMALL_LIMIT: u64 = 1 << 30;
/// Other programs free space too, so now and then the layers are measured whatever the filesystem says.
const CHECKS_BETWEEN_WALKS: u32 = 150;

pub struct DiskMeter {
    uppers: Vec<PathBuf>,
    limit: u64,
    /// While the filesystem has more free bytes than this, the limit cannot have been passed by writing alone.
    safe_above: u64,
    checks: u32,
}

impl DiskMeter {
    pub fn new(plan: &Plan, limit: Size) -> Self {
        let uppers = plan
            .overlays
            .iter()
            .filter_map(|overlay| overlay.upper.as_ref());
        let uppers = uppers.map(|(upper, _)| upper.to_path_buf()).collect();
        let mut meter = Self {
            uppers,
            limit: limit.0,
            safe_above: 0,
            checks: 0,
        };
        meter.safe_above = meter.free_bytes().saturating_sub(limit.0);
        meter
    }

    pub fn is_over_limit(&mut self) -> bool {
        self.checks += 1;
        let free = self.free_bytes();
        let is_walk_due =
            self.limit < SMALL_LIMIT || self.checks.is_multiple_of(CHECKS_BETWEEN_WALKS);
        if free >= self.safe_above && !is_walk_due {
            return false;
        }
        let used: u64 = self
            .uppers
            .iter()
            .map(|upper| bytes_in(upper).unwrap_or(0))
            .sum();
        self.safe_above = free.saturating_sub(self.limit.saturating_sub(used));
        used > self.limit
    }

    fn free_bytes(&self) -> u64 {
        let stat = self
            .uppers
            .first()
            .and_then(|upper| rustix::fs::statvfs(upper).ok());
        stat.map_or(0, |stat| stat.f_bfree * stat.f_frsize)
    }
}

fn bytes_in(layer: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    walk::entries(&Tree::open(layer)?, &RelPath::ROOT, Locked::Skip, |entry| {
        if let Ok(Some(stat)) = tree::stat_at(entry.parent, entry.path.name()) {
            bytes += stat.st_blocks as u64 * 512;
        }
        Ok(Step::Enter)
    })?;
    Ok(bytes)
}
