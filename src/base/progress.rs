//! How a run tells what it is doing. Lanes count from 1.

use super::{stderr, text};

/// Receives the news of a run, from any of its threads.
pub trait Progress: Sync {
    /// A lane has moved on to `phase`.
    fn phase(&self, lane: usize, phase: &str);
    /// What the agent printed, as it came.
    fn output(&self, lane: usize, bytes: &[u8]);
    /// A step that only matters to someone who asks.
    fn detail(&self, _step: &str) {}
}

/// Says something on standard error, which may be closed.
pub fn note(message: &str) {
    stderr::write(format!("{}\n", text::block(message)).as_bytes());
}

/// Reports nothing.
pub struct Silent;

impl Progress for Silent {
    fn phase(&self, _: usize, _: &str) {}
    fn output(&self, _: usize, _: &[u8]) {}
}
