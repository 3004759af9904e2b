//! Tells running sandboxes to end, and why.

use rustix::event::{EventfdFlags, eventfd};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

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
pub struct Stop(Arc<Inner>);

struct Inner {
    reason: OnceLock<Reason>,
    event: OwnedFd,
    limit: Option<(Instant, Duration)>,
    parent: Option<Stop>,
}

impl Stop {
    pub fn new() -> std::io::Result<Self> {
        Self::with(None, None)
    }

    /// A signal that fires with this one, on its own, or after `limit`.
    pub fn child(&self, limit: Option<Duration>) -> std::io::Result<Self> {
        Self::with(Some(self.clone()), limit)
    }

    fn with(parent: Option<Self>, limit: Option<Duration>) -> std::io::Result<Self> {
        let (event, limit) = (
            eventfd(0, EventfdFlags::CLOEXEC)?,
            limit.map(|limit| (Instant::now(), limit)),
        );
        Ok(Self(Arc::new(Inner {
            reason: OnceLock::new(),
            event,
            limit,
            parent,
        })))
    }

    pub fn fire(&self, reason: Reason) {
        if self.0.reason.set(reason).is_ok() {
            _ = rustix::io::write(&self.0.event, &1u64.to_ne_bytes());
        }
    }

    fn chain(&self) -> impl Iterator<Item = &Inner> {
        std::iter::successors(Some(&*self.0), |inner| {
            inner.parent.as_ref().map(|parent| &*parent.0)
        })
    }

    pub fn reason(&self) -> Option<Reason> {
        if crate::sys::signal::interrupted() {
            return Some(Reason::Interrupted);
        }
        self.chain().find_map(|inner| {
            let late = inner
                .limit
                .filter(|(since, limit)| since.elapsed() >= *limit);
            inner
                .reason
                .get()
                .cloned()
                .or(late.map(|(_, limit)| Reason::TimedOut(limit)))
        })
    }

    /// Why this one was fired itself.
    pub fn own_reason(&self) -> Option<Reason> {
        self.0.reason.get().cloned()
    }

    /// Descriptors of which one becomes readable when this fires, but for a time limit.
    pub fn events(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.chain()
            .map(|inner| inner.event.as_fd())
            .chain(crate::sys::signal::interrupt_event())
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.chain()
            .filter_map(|inner| inner.limit)
            .map(|(since, limit)| limit.saturating_sub(since.elapsed()))
            .min()
    }
}
