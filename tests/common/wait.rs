//! Waits that end. Each is for a state, and fails the test if that state never comes.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use std::fs;
use std::os::fd::BorrowedFd;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// How long any one wait may take. The suite also runs under emulation.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub fn deadline() -> Instant {
    Instant::now() + PATIENCE
}

/// Whether `holds` came true before the deadline.
pub fn poll_until(deadline: Instant, mut holds: impl FnMut() -> bool) -> bool {
    let mut pause = Duration::from_micros(100);
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(pause);
        pause = Duration::from_millis(20).min(pause * 2);
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    assert!(
        poll_until(deadline(), holds),
        "timed out waiting until {what}"
    );
}

/// Returns once a file that is written will get a later time than anything before this call.
pub fn wait_for_clock_tick() {
    let now = clock_gettime(ClockId::Realtime);
    wait_until("the clock that stamps files ticks", || {
        clock_gettime(ClockId::RealtimeCoarse) > now
    });
}

/// `None` if the child still runs at the deadline.
pub fn exit_status(child: &mut Child, deadline: Instant) -> Option<ExitStatus> {
    poll_until(deadline, || child.try_wait().unwrap().is_some());
    child.try_wait().unwrap()
}

/// The index of a descriptor that has data or has ended. `None` after the deadline.
pub fn first_readable(fds: &[BorrowedFd], deadline: Instant) -> Option<usize> {
    let mut polled: Vec<_> = fds
        .iter()
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    loop {
        let left = deadline.checked_duration_since(Instant::now())?;
        match poll(&mut polled, Some(&Timespec::try_from(left).unwrap())) {
            Ok(_) => return polled.iter().position(|fd| !fd.revents().is_empty()),
            Err(Errno::INTR) => {}
            Err(error) => panic!("cannot poll: {error}"),
        }
    }
}

/// How many processes have `mark` in their command line, in a sandbox or not.
pub fn count_processes(mark: &str) -> usize {
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("cmdline")).ok())
        .filter(|line| String::from_utf8_lossy(line).contains(mark))
        .count()
}

/// A line of shell that returns once `condition` holds, or exits 99. It adds no quotes.
pub fn shell_wait(condition: &str) -> String {
    let max_polls = PATIENCE.as_millis() / 20;
    format!(
        "polls=0; until {condition}; do \
         [ $((polls += 1)) -lt {max_polls} ] || {{ echo timed out waiting >&2; exit 99; }}; \
         sleep 0.02; done"
    )
}
