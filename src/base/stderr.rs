//! Writes to standard error from a thread of its own.
//!
//! The threads that pass a command's output on are also those that hold it to its limits. So a reader that has stopped
//! reading, such as a pager, must not be able to block them.

use super::lock;
use crate::sys::signal;
use rustix::io::{retry_on_intr, write as write_some};
use rustix::stdio::{stderr, stdout};
use std::collections::VecDeque;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Past this much unwritten output, more is left out. The run's logs have it.
const MAX_BACKLOG_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 4096;
/// How long a writer waits for its own bytes to be written.
const WRITE_PATIENCE: Duration = Duration::from_millis(100);
/// A reader that takes nothing for this long is not waited for at the end.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

struct Backlog {
    /// A byte leaves this only once it is written.
    bytes: VecDeque<u8>,
    left_out: usize,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
    bytes: VecDeque::new(),
    left_out: 0,
});
static CHANGED: Condvar = Condvar::new();
static HAS_THREAD: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().spawn(write_backlog).is_ok());

/// Returns once `bytes` are written, or after a moment if the reader is not taking them.
pub fn write(bytes: &[u8]) {
    if !*HAS_THREAD {
        return write_all(bytes);
    }
    let mut backlog = lock(&BACKLOG);
    if backlog.left_out > 0 || backlog.bytes.len() > MAX_BACKLOG_BYTES {
        backlog.left_out += bytes.len();
        return;
    }
    backlog.bytes.extend(bytes);
    CHANGED.notify_all();
    drop(wait_while(backlog, WRITE_PATIENCE, |backlog| {
        !backlog.bytes.is_empty()
    }));
}

/// Waits for the backlog to be written, for as long as the reader goes on reading.
///
/// If standard output leads to the same reader, what is printed there has to come after the backlog, and would have to
/// wait for the reader anyway. Then only an interrupt ends the wait.
pub fn flush() {
    let mut backlog = lock(&BACKLOG);
    while !backlog.bytes.is_empty() {
        let before = backlog.bytes.len();
        backlog = wait_while(backlog, FLUSH_PATIENCE, |backlog| {
            backlog.bytes.len() == before
        });
        let is_stalled = backlog.bytes.len() == before;
        if is_stalled && (signal::interrupted() || !is_same_as_stdout()) {
            return;
        }
    }
}

fn is_same_as_stdout() -> bool {
    let identity = |stream| rustix::fs::fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
    identity(stderr()) == identity(stdout())
}

fn wait_while<'a>(
    backlog: MutexGuard<'a, Backlog>,
    patience: Duration,
    condition: impl FnMut(&mut Backlog) -> bool,
) -> MutexGuard<'a, Backlog> {
    let waited = CHANGED.wait_timeout_while(backlog, patience, condition);
    waited.unwrap_or_else(PoisonError::into_inner).0
}

fn write_backlog() {
    loop {
        let waited = CHANGED.wait_while(lock(&BACKLOG), |backlog| backlog.bytes.is_empty());
        let backlog = waited.unwrap_or_else(PoisonError::into_inner);
        let piece: Vec<u8> = backlog.bytes.iter().take(PIECE_BYTES).copied().collect();
        drop(backlog);
        write_all(&piece);

        let mut backlog = lock(&BACKLOG);
        backlog.bytes.drain(..piece.len());
        if backlog.bytes.is_empty() && backlog.left_out > 0 {
            let count = std::mem::take(&mut backlog.left_out);
            let notice =
                format!("\n[{count} bytes left out here; `escrow show --logs` has the output]\n");
            backlog.bytes.extend(notice.bytes());
        }
        CHANGED.notify_all();
    }
}

/// Standard error may be closed, and then there is nobody to tell.
fn write_all(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match retry_on_intr(|| write_some(stderr(), bytes)) {
            Ok(0) | Err(_) => return,
            Ok(written) => bytes = &bytes[written..],
        }
    }
}
