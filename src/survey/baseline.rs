//! What the project held when the run started, and whether someone has changed a path since.
//!
//! It is the names in each folder, each folder's identity, and the moment. A file needs no record of its own: whatever
//! changes it, renames it into place or links it also moves its ctime, which no user can set back.

use super::listings::{self, Stamp};
use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use bytes::Bytes;
use rustix::fs::{FileType, Stat};
use rustix::time::{ClockId, clock_gettime};
use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// A time as file stamps give it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(i64, i64);

impl Moment {
    pub fn now() -> Self {
        Self::on(ClockId::Realtime)
    }

    fn on(clock: ClockId) -> Self {
        let now = clock_gettime(clock);
        Self(now.tv_sec, now.tv_nsec)
    }

    pub fn of_change(stat: &Stat) -> Self {
        // A filesystem that keeps whole seconds could mean any time within that second.
        Self(stat.st_ctime, if stat.st_ctime_nsec == 0 { 999_999_999 } else { stat.st_ctime_nsec as i64 })
    }

    /// Whether this is in a later second than a stamp, whatever the stamp's clock lagged by.
    pub fn is_well_after(self, seconds: i64) -> bool {
        self.0 > seconds + 1
    }

    /// Whether the entry changed between this moment and now. A stamp from the future is from before the clock was
    /// set back.
    pub fn saw_change(self, stat: &Stat) -> bool {
        const SKEW_SECONDS: i64 = 60;
        let change = Self::of_change(stat);
        change > self && change.0 <= Self::now().0 + SKEW_SECONDS
    }

    /// Returns once every new stamp is later than this moment. Stamps come from a clock that lags by up to a tick,
    /// but from Linux 6.13 touching a file that was just looked at brings that clock up to date.
    pub fn wait_out(self, own_file: impl AsFd) -> io::Result<()> {
        let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        for round in 0..100 {
            let stat = rustix::fs::fstat(&own_file)?;
            if Self::on(ClockId::RealtimeCoarse) > self || Self(stat.st_ctime, stat.st_ctime_nsec as i64) > self {
                break;
            }
            if round > 1 {
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
            rustix::fs::futimens(&own_file, &rustix::fs::Timestamps { last_access: now, last_modification: now })?;
        }
        Ok(())
    }
}

/// The entries of a folder, each as its type, the length of its name in two bytes, and the name.
#[derive(Clone)]
pub(super) struct Listing {
    pub packed: Bytes,
    pub entries: usize,
    /// How many of the first entries are all that the survey needs to look at.
    pub notable: usize,
}

impl Listing {
    pub fn read(folder: impl AsFd, mut is_notable: impl FnMut(&[u8], FileType) -> bool) -> io::Result<Self> {
        let (mut packed, mut rest, mut entries, mut notable) = (Vec::new(), Vec::new(), 0, 0);
        tree::list(folder, |name, kind| {
            let is_notable = is_notable(name, kind);
            let (part, [low, high]) =
                (if is_notable { &mut packed } else { &mut rest }, (name.len() as u16).to_le_bytes());
            part.extend([(kind.as_raw_mode() >> 12) as u8, low, high]);
            part.extend_from_slice(name);
            (entries, notable) = (entries + 1, notable + usize::from(is_notable));
        })?;
        Ok(Self { packed: [packed, rest].concat().into(), entries, notable })
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&[u8], FileType)> {
        let mut rest = &self.packed[..];
        std::iter::from_fn(move || {
            let &[kind, low, high] = rest.split_off(..3)? else { return None };
            Some((
                rest.split_off(..usize::from(u16::from_le_bytes([low, high])))?,
                FileType::from_raw_mode(u32::from(kind) << 12),
            ))
        })
    }
}

pub struct Folder {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub(super) stamp: Stamp,
    pub(super) listing: Listing,
    look_ups: AtomicU32,
    index: OnceLock<HashSet<Vec<u8>>>,
}

impl Folder {
    pub(super) fn new(stat: &Stat, listing: Listing) -> Self {
        let (mode, uid, gid, stamp) = (stat.st_mode & 0o7777, stat.st_uid, stat.st_gid, listings::stamp(stat));
        Self { mode, uid, gid, stamp, listing, look_ups: 0.into(), index: OnceLock::new() }
    }

    /// Each name, and whether it was a folder.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.listing.kinds().map(|(name, kind)| (name, kind.is_dir()))
    }

    pub fn has(&self, name: &[u8]) -> bool {
        const LOOK_UPS_WORTH_AN_INDEX: u32 = 16;
        if self.look_ups.fetch_add(1, Ordering::Relaxed) < LOOK_UPS_WORTH_AN_INDEX {
            return self.entries().any(|(entry, _)| entry == name);
        }
        self.index.get_or_init(|| self.entries().map(|(name, _)| name.to_vec()).collect()).contains(name)
    }

    pub fn is(&self, stat: &Stat) -> bool {
        self.stamp[..2] == listings::stamp(stat)[..2]
    }
}

pub struct Baseline {
    pub start: Moment,
    /// Every folder but the dependency folders and caches.
    pub folders: HashMap<RelPath, Folder>,
    pub entries: usize,
    /// How many of the entries no earlier run had listed.
    pub read_afresh: usize,
    /// Stands for the patterns by which entries were found notable.
    pub(super) patterns: blake3::Hash,
}

impl Baseline {
    /// Whether someone changed `path` since the start. `now` is what is there now.
    pub fn touched(&self, project: &mut Tree, path: &RelPath, now: Option<&Stat>) -> io::Result<bool> {
        if let Some(folder) = self.folders.get(path) {
            return Ok(!now.is_some_and(|now| folder.is(now) && folder.mode == now.st_mode & 0o7777));
        }
        let parent = path.parent();
        let surveyed = |path: RelPath| self.folders.get(&path).map(|folder| (path, folder));
        let nearest = surveyed(parent.clone())
            .or_else(|| std::iter::once(RelPath::ROOT).chain(parent.descent()).map_while(surveyed).last());
        let Some((above, folder)) = nearest else { return Ok(true) };
        // Swapping a parent leaves a file's ctime alone.
        let step = above.join(path.strip(&above).unwrap_or_default().components().next().unwrap_or_default());
        let Some((holder, name)) = tree::found(project.locate(&step))? else { return Ok(true) };
        if !folder.is(&rustix::fs::fstat(holder)?) {
            return Ok(true);
        }
        Ok(match (folder.has(name), now) {
            (false, now) => now.is_some(),
            // Inside a folder that the survey skipped, a missing name says nothing.
            (true, None) => above == parent,
            (true, Some(now)) => self.start.saw_change(now),
        })
    }
}
