//! Compares the clock with the stamps on files, which are coarser.

use rustix::fs::{self, AtFlags, Stat, StatxFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

const LAST_NANOSECOND: i64 = 999_999_999;
/// A network filesystem stamps files by its server's clock, which may be ahead of this one.
const MAX_SKEW_SECONDS: i64 = 60;

// Together these outlast the longest tick of the kernel's clock, which is 10 ms.
const MAX_WAIT_ROUNDS: usize = 100;
const ROUNDS_WITHOUT_PAUSE: usize = 2;
const PAUSE: Duration = Duration::from_micros(300);

/// A time as file stamps give it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    seconds: i64,
    nanoseconds: i64,
}

impl Moment {
    pub fn now() -> Self {
        Self::on(ClockId::Realtime)
    }

    fn on(clock: ClockId) -> Self {
        let now = clock_gettime(clock);
        Self {
            seconds: now.tv_sec,
            nanoseconds: now.tv_nsec,
        }
    }

    fn of_ctime(stat: &Stat) -> Self {
        Self {
            seconds: stat.st_ctime,
            nanoseconds: stat.st_ctime_nsec as i64,
        }
    }

    /// The latest moment at which the entry's last change may have happened.
    pub fn of_change(stat: &Stat) -> Self {
        let mut moment = Self::of_ctime(stat);
        // A filesystem that keeps whole seconds could mean any time within that second.
        if moment.nanoseconds == 0 {
            moment.nanoseconds = LAST_NANOSECOND;
        }
        moment
    }

    /// Whether the entry changed between this moment and now. A stamp from the future is from before the clock was
    /// set back.
    pub fn saw_change(self, stat: &Stat) -> bool {
        self.is_before(Self::of_change(stat))
    }

    /// Whether an entry is known to have been made between this moment and now.
    pub fn saw_birth(self, entry: impl AsFd) -> io::Result<bool> {
        // overlayfs gives a folder a new birth time when it copies it up.
        if fs::fstatfs(&entry)?.f_type == libc::OVERLAYFS_SUPER_MAGIC {
            return Ok(false);
        }
        let stat = fs::statx(entry, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME)?;
        let birth = Self {
            seconds: stat.stx_btime.tv_sec,
            nanoseconds: stat.stx_btime.tv_nsec.into(),
        };
        let is_recorded = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
        Ok(is_recorded && self.is_before(birth))
    }

    fn is_before(self, stamp: Self) -> bool {
        stamp > self && stamp.seconds <= Self::now().seconds + MAX_SKEW_SECONDS
    }

    /// Returns once every new stamp is later than this moment. Stamps come from a clock that lags by up to a tick,
    /// but from Linux 6.13 touching a file that was just looked at brings that clock up to date.
    pub fn wait_out(self, own_file: impl AsFd) -> io::Result<()> {
        for round in 0..MAX_WAIT_ROUNDS {
            let own_stamp = Self::of_ctime(&fs::fstat(&own_file)?);
            if Self::on(ClockId::RealtimeCoarse) > self || own_stamp > self {
                break;
            }
            if round >= ROUNDS_WITHOUT_PAUSE {
                std::thread::sleep(PAUSE);
            }
            touch(&own_file)?;
        }
        Ok(())
    }
}

fn touch(file: impl AsFd) -> io::Result<()> {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    Ok(fs::futimens(file, &times)?)
}
