//! Has a sandbox take only the processor time that nothing else wants. A failure here costs only speed.

use crate::sys;
use std::io::ErrorKind;
use std::time::Duration;

/// The kernel takes one change of a session's priority in this time, from all users but root together.
const KERNELS_INTERVAL: Duration = Duration::from_millis(100);
const MAX_TRIES: usize = 4;

/// Call this while the host's `/proc` is in sight.
pub fn become_idle() {
    // Where the kernel shares time out among sessions, the policy counts only within this one. See sched(7).
    for _ in 0..MAX_TRIES {
        match std::fs::write("/proc/self/autogroup", "19") {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(KERNELS_INTERVAL)
            }
            _ => break,
        }
    }
    _ = sys::use_idle_policy();
}
