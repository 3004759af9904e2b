//! Measures what a sandbox has written to its upper layers.

use crate::base::file::allocated_bytes;
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use crate::base::units::Size;
use crate::base::walk::{self, Locked, Step};
use crate::layers::open_upper;
use crate::plan::Plan;
use crate::sandbox::messages::{Resource, SMALL_DISK_LIMIT};
use std::io;
use std::path::{Path, PathBuf};

/// Other programs free space too, so now and then the layers are measured whatever the filesystem says.
const CHECKS_BETWEEN_WALKS: u32 = 150;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writers {
    Running,
    /// Nothing can notice a change of mode any more, so closed folders are opened.
    Gone,
}

pub struct DiskMeter {
    uppers: Vec<PathBuf>,
    limit: u64,
    /// While the filesystem has more free bytes than this, the limit cannot have been passed by writing alone.
    safe_above: u64,
    checks: u32,
    was_hidden: bool,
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
            was_hidden: false,
        };
        meter.safe_above = meter.free_bytes().saturating_sub(limit.0);
        meter
    }

    pub fn exceeded(&mut self, writers: Writers) -> Option<Resource> {
        self.checks += 1;
        let free = self.free_bytes();
        let may_be_over = self.limit < SMALL_DISK_LIMIT || free < self.safe_above;
        if !may_be_over && !self.checks.is_multiple_of(CHECKS_BETWEEN_WALKS) {
            return None;
        }
        let layers = self.uppers.iter().map(|upper| bytes_in(upper, writers));
        let Ok(used) = layers.sum::<io::Result<u64>>() else {
            // A test may close a folder for a moment, so it has to stay closed from one check to the next.
            let is_lasting = self.was_hidden || writers == Writers::Gone;
            self.was_hidden = true;
            return (may_be_over && is_lasting).then_some(Resource::HiddenDisk);
        };
        self.was_hidden = false;
        self.safe_above = free.saturating_sub(self.limit.saturating_sub(used));
        (used > self.limit).then_some(Resource::Disk)
    }

    fn free_bytes(&self) -> u64 {
        let stat = self
            .uppers
            .first()
            .and_then(|upper| rustix::fs::statvfs(upper).ok());
        stat.map_or(0, |stat| stat.f_bfree * stat.f_frsize)
    }
}

fn bytes_in(upper: &Path, writers: Writers) -> io::Result<u64> {
    let (layer, locked) = match writers {
        Writers::Running => (Tree::open(upper)?, Locked::Fail),
        Writers::Gone => (open_upper(upper, 0o500)?.0, Locked::UnlockToRead),
    };
    let mut bytes = 0;
    walk::entries(&layer, &RelPath::ROOT, locked, |entry| {
        let stat = tree::stat_at(entry.parent, entry.path.name())?;
        bytes += stat.as_ref().map_or(0, allocated_bytes);
        Ok(Step::Enter)
    })?;
    Ok(bytes)
}
