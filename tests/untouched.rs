//! Promise 1: whatever the agent does, and wherever the run dies, the project changes only in the merge.

use crate::common::{Live, World, snapshot};
use rustix::process::Signal;

const WRECK: &str = "rm -r pricing README; echo junk > junk";

/// The processes whose command line holds `mark`.
fn survivors(mark: &str) -> usize {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines
        .filter(|line| String::from_utf8_lossy(line).contains(mark))
        .count()
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    assert!(
        (0..1200).any(|_| holds() || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            false
        }),
        "{what}"
    );
}

/// Daemons that ignore signals, and a mark to find them by.
fn daemons(world: &World) -> (String, String) {
    let mark = format!("daemon-of-{}", world.base.file_name().unwrap().display());
    (
        format!(
            "trap '' INT TERM HUP; setsid sh -c 'sleep 1000; : {mark}' & (sh -c 'sleep 1000; : {mark}' &)"
        ),
        mark,
    )
}

fn nothing_is_left(world: &World, mark: &str) {
    assert_eq!(survivors(mark), 0);
    assert!(
        !std::fs::read_to_string("/proc/self/mountinfo")
            .unwrap()
            .contains(world.base.to_str().unwrap())
    );
    eventually("the work folder is deleted", || {
        world.state().join("work").read_dir().unwrap().count() == 0
    });
}

#[test]
fn the_project_is_untouched_while_the_agent_works_and_after_it_fails() {
    let world = World::pricing();
    let (before, (daemons, mark)) = (world.snapshot(), daemons(&world));
    let live = world.fix_paused(
        "--scope . --probe 'test -d pricing'",
        &format!("{daemons}; {WRECK}; mkdir -p a/b; chmod 0 a/b a; pause"),
    );
    assert_eq!(world.snapshot(), before);
    assert!(survivors(&mark) >= 2);
    world.resume();
    assert_eq!(live.finish().is("failed").json()["merged"], false);
    assert_eq!(world.snapshot(), before);
    nothing_is_left(&world, &mark);
}

#[test]
fn a_signal_ends_every_process_and_still_prints_a_receipt() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::pricing();
        let (before, (daemons, mark)) = (world.snapshot(), daemons(&world));
        let live = world.fix_paused(
            "--scope . --probe true",
            &format!("{daemons}; echo work > kept; pause"),
        );
        live.signal(signal);
        live.finish().is("interrupted").lists("changes", &["kept"]);
        assert_eq!(world.snapshot(), before);
        nothing_is_left(&world, &mark);
        world.escrow(&["apply", "--json"]).is("verified");
    }
}

#[test]
fn ctrl_c_during_the_probes_merges_nothing() {
    let world = World::with(&[("probe", "#!/bin/sh\n[ ! -e new ] || sleep 1000\n")]);
    let mut live = Live::start(&mut world.fix_command("--scope new --probe ./probe", "touch new"));
    live.wait_for("running the probes");
    live.signal(Signal::INT);
    assert_eq!(
        live.finish().is("interrupted").column("probes", "status"),
        ["skipped"]
    );
    assert!(!world.has("new"));
}

#[test]
fn a_timeout_ends_every_process_and_still_prints_a_receipt() {
    let world = World::pricing();
    let (before, (daemons, mark)) = (world.snapshot(), daemons(&world));
    world
        .fix(
            "--scope . --probe true --timeout 1s",
            &format!("{daemons}; {WRECK}; sleep 1000"),
        )
        .is("agent-failed")
        .says("timed out after 1s");
    assert_eq!(world.snapshot(), before);
    nothing_is_left(&world, &mark);
}

#[test]
fn killing_escrow_kills_the_sandbox() {
    let world = World::pricing();
    let (before, (daemons, mark)) = (world.snapshot(), daemons(&world));
    drop(world.fix_paused(
        "--scope . --probe true",
        &format!("{daemons}; {WRECK}; sleep 0.5; pause"),
    ));
    eventually("the sandbox dies with its supervisor", || {
        survivors(&mark) == 0
    });
    assert_eq!(world.snapshot(), before);
    world.escrow(&["gc"]).exits(0);
    nothing_is_left(&world, &mark);
}

#[test]
fn nothing_outside_the_project_changes() {
    let world = World::pricing();
    world.write("../notes", "mine");
    world
        .fix("--scope . --probe true", "true")
        .is("already-satisfied");
    let outside = || {
        snapshot(&world.home)
            .into_iter()
            .filter(|(path, _)| !path.starts_with(".local"))
            .collect::<Vec<_>>()
    };
    let (before, name) = (outside(), world.base.file_name().unwrap().display());
    world
        .change(&format!(
            "for d in /tmp /var/tmp /run /dev/shm ~; do echo x > $d/{name}.x; done; ! echo x > ../notes || exit 9; ! mkdir /usr/x"
        ))
        .is("already-satisfied");
    assert_eq!(outside(), before);
    assert!(
        ["/tmp", "/var/tmp", "/run", "/dev/shm"]
            .iter()
            .all(|folder| !std::path::Path::new(&format!("{folder}/{name}.x")).exists())
    );
}

#[test]
fn under_a_pid_1_that_reaps_nothing_no_zombie_is_left() {
    let init = r#"
import os, signal, subprocess, sys
exec(sys.argv[3])
subprocess.run([sys.argv[1], *"fix goal --scope . --probe true --run -- touch new".split()], check=True)
assert subprocess.run([sys.argv[1], "fix", "--run"]).returncode == 3
print("left:", [name for name in os.listdir("/proc") if name.isdigit()], os.listdir(sys.argv[2]))
"#;
    // Node catches SIGCHLD for its own children alone, and `system` and `posix_spawn` block it for a while.
    for habit in [
        "pass",
        "signal.signal(signal.SIGCHLD, lambda *_: None)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])",
    ] {
        let world = World::with(&[("init.py", init)]);
        let work = world.state().join("work");
        let script = format!(
            "unshare -Ucpf --mount-proc python3 init.py $ESCROW {} '{habit}'",
            work.display()
        );
        world.try_sh(&script).exits(0).says("left: ['1'] []");
    }
}
