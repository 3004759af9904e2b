//! Tells running sandboxes to end, and why.

use super::lock;
use crate::sys::signal;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The moment that `running_time` counts from. It moves on while escrow is suspended.
static ORIGIN: LazyLock<Mutex<Instant>> = LazyLock::new(|| Mutex::new(Instant::now()));

fn running_time() -> Duration {
    lock(&ORIGIN).elapsed()
}

/// Calls `pause`, whose time counts against no limit. Otherwise a Ctrl-Z over lunch would fail a probe.
pub fn off_the_clock<T>(pause: impl FnOnce() -> T) -> T {
    // The lock keeps other threads from reading the time until it is corrected.
    let mut origin = lock(&ORIGIN);
    let started = Instant::now();
    let result = pause();
    *origin += started.elapsed();
    result
}

/// Why a `Stop` fired.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Interrupted,
    TimedOut(Duration),
    /// Another lane was verified first.
    Outrun,
    /// A limit was reached, or the provider refused the key.
    Limit(String),
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Interrupted => f.write_str("interrupted"),
            Self::TimedOut(limit) => write!(f, "timed out after {}", super::units::Span(*limit)),
            Self::Outrun => f.write_str("another lane was verified first"),
            Self::Limit(what) => f.write_str(what),
        }
    }
}

/// A signal that can be polled. It also fires with its parent, and the outermost one fires with Ctrl-C.
#[derive(Clone)]
pub struct Stop(Arc<StopState>);

struct StopState {
    reason: OnceLock<Reason>,
    /// Becomes readable when `reason` is set.
    event: OwnedFd,
    deadline: Option<Deadline>,
    parent: Option<Stop>,
    is_unhurried: AtomicBool,
}

#[derive(Clone, Copy)]
struct Deadline {
    /// By `running_time`.
    started: Duration,
    limit: Duration,
}

impl Deadline {
    fn time_left(self) -> Duration {
        let elapsed = running_time().saturating_sub(self.started);
        self.limit.saturating_sub(elapsed)
    }
}

impl Stop {
    /// An outermost signal, with no time limit.
    pub fn new() -> std::io::Result<Self> {
        Self::create(None, None)
    }

    /// A signal that fires with this one, on its own, or after `limit`.
    pub fn child(&self, limit: Option<Duration>) -> std::io::Result<Self> {
        Self::create(Some(self.clone()), limit)
    }

    fn create(parent: Option<Self>, limit: Option<Duration>) -> std::io::Result<Self> {
        let started = running_time();
        let state = StopState {
            reason: OnceLock::new(),
            event: eventfd(0, EventfdFlags::CLOEXEC)?,
            deadline: limit.map(|limit| Deadline { started, limit }),
            parent,
            is_unhurried: AtomicBool::new(false),
        };
        Ok(Self(Arc::new(state)))
    }

    /// Says whether nobody waits for the work under this signal, so that it should take only idle time.
    pub fn set_unhurried(&self, is_unhurried: bool) {
        self.0.is_unhurried.store(is_unhurried, Ordering::Relaxed);
    }

    pub fn is_unhurried(&self) -> bool {
        self.self_and_parents()
            .any(|state| state.is_unhurried.load(Ordering::Relaxed))
    }

    /// Fires this signal and its children. Only the first reason is kept.
    pub fn fire(&self, reason: Reason) {
        if self.0.reason.set(reason).is_ok() {
            _ = rustix::io::write(&self.0.event, &1u64.to_ne_bytes());
        }
    }

    /// Waits for at most `time`, and says whether this has still not fired.
    pub fn sleep(&self, time: Duration) -> bool {
        self.wait_for(None, time)
    }

    /// Like `sleep`, but it also ends once there is something to read from `source`.
    pub fn wait_for(&self, source: Option<BorrowedFd<'_>>, time: Duration) -> bool {
        let sources = self.events().chain(source);
        let mut watched: Vec<_> = sources
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        if self.reason().is_none() {
            _ = poll(&mut watched, time.try_into().ok().as_ref());
        }
        self.reason().is_none()
    }

    /// Why this signal or one above it has fired, if any has.
    pub fn reason(&self) -> Option<Reason> {
        if signal::interrupted() {
            return Some(Reason::Interrupted);
        }
        for state in self.self_and_parents() {
            if let Some(reason) = state.reason.get() {
                return Some(reason.clone());
            }
            if let Some(deadline) = state.deadline
                && deadline.time_left().is_zero()
            {
                return Some(Reason::TimedOut(deadline.limit));
            }
        }
        None
    }

    /// The reason that `fire` was given on this very signal.
    pub fn own_reason(&self) -> Option<Reason> {
        self.0.reason.get().cloned()
    }

    /// Descriptors of which one becomes readable when this fires. A time limit wakes none, so poll with `time_left`.
    pub fn events(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.self_and_parents()
            .map(|state| state.event.as_fd())
            .chain(signal::interrupt_event())
    }

    /// The time until the nearest limit, if there is one.
    pub fn time_left(&self) -> Option<Duration> {
        self.self_and_parents()
            .filter_map(|state| state.deadline)
            .map(Deadline::time_left)
            .min()
    }

    fn self_and_parents(&self) -> impl Iterator<Item = &StopState> {
        std::iter::successors(Some(self), |stop| stop.0.parent.as_ref()).map(|stop| &*stop.0)
    }
}
