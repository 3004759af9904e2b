//! What the project held when the run started, and whether someone has changed a path since.
//!
//! It is the names in each folder, each folder's identity, and the moment. A file needs no record of its own: whatever
//! changes it, renames it into place or links it also moves its ctime, which no user can set back.

use crate::base::path::RelPath;
use crate::base::tree::{self, Tree};
use rustix::fs::{FileType, Stat};
use rustix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;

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
        Self(
            stat.st_ctime,
            if stat.st_ctime_nsec == 0 {
                999_999_999
            } else {
                stat.st_ctime_nsec as i64
            },
        )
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
        let now = rustix::fs::Timespec {
            tv_sec: 0,
            tv_nsec: rustix::fs::UTIME_NOW,
        };
        for round in 0..100 {
            let stat = rustix::fs::fstat(&own_file)?;
            if Self::on(ClockId::RealtimeCoarse) > self
                || Self(stat.st_ctime, stat.st_ctime_nsec as i64) > self
            {
                break;
            }
            if round > 1 {
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
            rustix::fs::futimens(
                &own_file,
                &rustix::fs::Timestamps {
                    last_access: now,
                    last_modification: now,
                },
            )?;
        }
        Ok(())
    }
}

/// A folder as it was at the start.
pub struct Folder {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    device: u64,
    inode: u64,
    /// Sorted by name.
    entries: Vec<(Vec<u8>, FileType)>,
}

impl Folder {
    pub(super) fn new(stat: &Stat, entries: Vec<(Vec<u8>, FileType)>) -> Self {
        Self {
            mode: stat.st_mode & 0o7777,
            uid: stat.st_uid,
            gid: stat.st_gid,
            device: stat.st_dev,
            inode: stat.st_ino,
            entries,
        }
    }

    /// Each name, and whether it was a folder.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&[u8], bool)> {
        self.entries
            .iter()
            .map(|(name, kind)| (name.as_slice(), kind.is_dir()))
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.entries
            .binary_search_by(|(entry, _)| entry.as_slice().cmp(name))
            .is_ok()
    }

    /// Whether `stat` is of this very folder, and not of another in its place.
    pub fn is(&self, stat: &Stat) -> bool {
        self.device == stat.st_dev && self.inode == stat.st_ino
    }
}

pub struct Baseline {
    pub start: Moment,
    /// Every folder but the dependency folders and caches.
    pub folders: HashMap<RelPath, Folder>,
}

impl Baseline {
    /// Whether someone changed `path` since the start. `now` is what is there now.
    pub fn touched(
        &self,
        project: &mut Tree,
        path: &RelPath,
        now: Option<&Stat>,
    ) -> io::Result<bool> {
        if let Some(folder) = self.folders.get(path) {
            return Ok(
                !now.is_some_and(|now| folder.is(now) && folder.mode == now.st_mode & 0o7777)
            );
        }
        let parent = path.parent();
        let surveyed = |path: RelPath| self.folders.get(&path).map(|folder| (path, folder));
        let nearest = surveyed(parent.clone()).or_else(|| {
            std::iter::once(RelPath::ROOT)
                .chain(parent.descent())
                .map_while(surveyed)
                .last()
        });
        let Some((above, folder)) = nearest else {
            return Ok(true);
        };
        // Swapping a parent leaves a file's ctime alone.
        let step = above.join(
            path.strip(&above)
                .unwrap_or_default()
                .components()
                .next()
                .unwrap_or_default(),
        );
        let Some((holder, name)) = tree::found(project.locate(&step))? else {
            return Ok(true);
        };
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
