//! Lets a long step go on for a little after a run was interrupted or timed out, and then ends it.
//!
//! The changes of a stopped agent are still worth collecting, but nobody should wait long for that.

use super::stop::{Reason, Stop};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

#[derive(Default)]
pub struct Patience {
    /// With none, the step is never ended.
    stop: Option<Stop>,
    stop_noticed: OnceLock<Instant>,
    checks_since: AtomicUsize,
}

/// The cause of the error that `Patience` gives.
#[derive(Debug)]
pub struct OutOfPatience(pub Reason);

impl Patience {
    pub fn until(stop: &Stop) -> Self {
        Self {
            stop: Some(stop.clone()),
            ..Self::default()
        }
    }

    /// Call this for each small piece of work.
    pub fn check(&self) -> io::Result<()> {
        // A step with this few pieces is finished even on a machine that is very busy.
        const CHECKS_ALWAYS_ALLOWED: usize = 200;
        let (grace, reason) = match self.stop.as_ref().and_then(Stop::reason) {
            Some(reason @ Reason::Interrupted) => (Duration::from_millis(400), reason),
            Some(reason @ Reason::TimedOut(_)) => (Duration::from_secs(5), reason),
            _ => return Ok(()),
        };
        let noticed = self.stop_noticed.get_or_init(Instant::now);
        let checks = self.checks_since.fetch_add(1, Ordering::Relaxed);
        if checks > CHECKS_ALWAYS_ALLOWED && noticed.elapsed() > grace {
            return Err(io::Error::other(OutOfPatience(reason)));
        }
        Ok(())
    }
}

impl OutOfPatience {
    /// Why the step was ended, if that is what `error` is.
    pub fn reason_in(error: &io::Error) -> Option<Reason> {
        let cause: &Self = error.get_ref()?.downcast_ref()?;
        Some(cause.0.clone())
    }
}

impl fmt::Display for OutOfPatience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for OutOfPatience {}
