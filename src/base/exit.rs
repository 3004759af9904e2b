//! What a command may leave to be done by its exit, and after it.

use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_SERVER: AtomicBool = AtomicBool::new(false);

/// Says that this process goes on from one run to the next.
pub fn become_server() {
    IS_SERVER.store(true, Ordering::Relaxed);
}

/// Whether a child that outlives this process will be reaped. Where a container's pid 1 is `sleep` or `node`, it would
/// stay a zombie. Signal masks do not tell: many a program catches or blocks SIGCHLD for its own children alone.
pub fn may_leave_children() -> bool {
    const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
    const INITS: [&str; 6] = ["systemd", "tini", "docker-init", "dumb-init", "catatonit", "podman-init"];
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        std::fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == FIRST_PID_NAMESPACE)
            || std::fs::read_to_string("/proc/1/comm").is_ok_and(|name| INITS.contains(&name.trim_end()))
    })
}

/// Lets go of what is slow to drop, and waits for that only where nothing else would see to it.
pub fn let_go(value: impl Send + 'static) {
    if IS_SERVER.load(Ordering::Relaxed) {
        _ = std::thread::Builder::new().spawn(move || drop(value));
    } else if may_leave_children() {
        std::mem::forget(value);
    }
}
