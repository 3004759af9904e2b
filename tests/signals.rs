//! Limits and signals hold wherever escrow is waiting.

use crate::common::wait::{count_processes, deadline, exit_status, wait_until};
use crate::common::{Live, World};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

#[test]
fn limits_and_signals_hold_while_nobody_reads_standard_error() {
    for (flag, code) in [("--timeout 1s", 2), ("--max-disk 5M", 2), ("", 130)] {
        let world = World::new();
        let mark = format!("flooded{}", world.base.display());
        // The first command fills the pipe many times over, and only then does the mark appear.
        let script = format!(
            "yes | head -c 1M; head -c 10M /dev/urandom > large; exec yes flooded\"\"{}",
            world.base.display()
        );
        let mut command = world.fix_command(&format!("--scope . --probe true {flag}"), &script);
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        if flag.is_empty() {
            wait_until("the flood", || count_processes(&mark) > 0);
            kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
        }
        let status = exit_status(&mut child, deadline());
        assert_eq!(
            status.and_then(|status| status.code()),
            Some(code),
            "{flag}"
        );
        assert_eq!(count_processes(&mark), 0);
    }
}

/// The states, such as `T` for stopped, of the processes whose command line holds `mark`.
fn states(mark: &str) -> Vec<char> {
    let mut states = Vec::new();
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |name| std::fs::read_to_string(process.path().join(name)).unwrap_or_default();
        if read("cmdline").contains(mark) {
            states.extend(
                read("stat")
                    .rsplit_once(") ")
                    .and_then(|(_, rest)| rest.chars().next()),
            );
        }
    }
    states
}

#[test]
fn ctrl_z_stops_the_sandbox_too_and_counts_against_no_limit() {
    const TIMEOUT: Duration = Duration::from_secs(6);
    let world = World::new();
    let flags = format!("--scope . --probe true --timeout {}s", TIMEOUT.as_secs());
    let started = Instant::now();
    let mut live = Live::start(
        world
            .pausing_command(&flags, "pause; touch done")
            .process_group(0),
    );
    live.wait_for("paused");
    live.signal(Signal::SIGTSTP);
    // Both escrow's command line and the agent's name this folder.
    let mark = world.signals().display().to_string();
    wait_until("both to stop", || {
        states(&mark).len() >= 2 && states(&mark).iter().all(|state| "TD".contains(*state))
    });
    world.resume();
    wait_until("the time limit to pass", || {
        started.elapsed() > TIMEOUT + Duration::from_secs(1)
    });
    assert!(states(&mark).len() >= 2, "the agent went on");
    live.signal(Signal::SIGCONT);
    live.finish().is("verified");
}

#[test]
fn a_wait_for_the_projects_lock_says_so_and_can_be_ended() {
    let world = World::new();
    world.change("true");
    let held = world.hold_project_lock();
    let mut live = Live::start(&mut world.fix_command("--scope . --probe true", "touch a"));
    live.wait_for("waiting for another escrow command's merge");
    live.signal(Signal::SIGINT);
    let id = live.finish().is("interrupted").exits(130).id();

    let mut live = Live::start(world.command(&world.binary).arg("apply"));
    live.wait_for("waiting for another");
    live.signal(Signal::SIGTERM);
    live.finish().exits(130);
    world
        .fix("--scope . --probe true --timeout 3s", "touch b")
        .exits(5)
        .says("timed out after 3s, while waiting for");
    assert!(world.snapshot().is_empty());

    drop(held);
    world.escrow(&["apply", &id]).exits(0);
    assert!(world.has("a"));
}

#[test]
fn ctrl_c_ends_a_long_seal_and_the_work_is_kept() {
    let world = World::new();
    let mut live = world.fix_paused(
        "--scope . --probe true",
        "echo new > a; truncate -s 60G large; pause",
    );
    world.resume();
    let files = format!("/proc/{}/fd", live.child.id());
    live.wait_until("the seal to open the large file", || {
        let open = std::fs::read_dir(&files).unwrap().flatten();
        open.filter_map(|entry| entry.path().read_link().ok())
            .any(|file| file.ends_with("large"))
    });
    live.signal(Signal::SIGINT);
    let ran = live.finish().is("interrupted").exits(130);
    assert_eq!(ran.json()["uncollected"], true);
    assert!(world.snapshot().is_empty());

    // Hashing all of it would take the next command too long for a test.
    world.sh(&format!(
        "truncate -s 0 {}/work/*/*.upper/large",
        world.state().display()
    ));
    world.escrow(&["apply", &ran.id()]).exits(0);
    assert_eq!(world.read("a"), "new\n");
}
