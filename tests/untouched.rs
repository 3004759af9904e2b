//! Promise 1: whatever the agent does, and wherever the run dies, the project changes only in the merge.

use crate::common::wait::{count_processes, wait_until};
use crate::common::{Live, World, attempt, entries, snapshot};
use nix::sys::signal::Signal;
use std::path::{Path, PathBuf};

const WRECK: &str = "rm -r pricing README; echo junk > junk";

/// What the command lines of this world's daemons hold.
fn daemon_mark(world: &World) -> String {
    format!("daemon-of-{}", world.base.file_name().unwrap().display())
}

/// A line of shell that starts two daemons that ignore signals.
fn daemons(world: &World) -> String {
    // The shell joins the mark's halves, so that only the daemons' command lines hold it.
    let mark = daemon_mark(world).replacen('-', "''-", 1);
    let daemon = format!("sh -c 'sleep 1000; :' {mark}");
    format!("trap '' INT TERM HUP; setsid {daemon} & ({daemon} &)")
}

/// Starts the daemons and then `script`, and returns once they run and the agent has paused.
fn paused_with_daemons(world: &World, flags: &str, script: &str) -> Live {
    let mut live = world.fix_paused(flags, &format!("{}; {script}; pause", daemons(world)));
    live.wait_until("the daemons run", || {
        count_processes(&daemon_mark(world)) >= 2
    });
    live
}

#[track_caller]
fn assert_nothing_is_left(world: &World) {
    assert_eq!(count_processes(&daemon_mark(world)), 0);
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains(world.base.to_str().unwrap()), "{mounts}");
    assert_eq!(entries(&world.state().join("work")), Vec::<PathBuf>::new());
}

#[test]
fn the_project_is_untouched_while_the_agent_works_and_after_it_fails() {
    let world = World::pricing();
    let before = world.snapshot();
    let agent = format!("{WRECK}; mkdir -p a/b; chmod 0 a/b a");
    let live = paused_with_daemons(&world, "--scope . --probe 'test -d pricing'", &agent);
    assert_eq!(world.snapshot(), before);
    world.resume();
    assert_eq!(live.finish().is("failed").json()["merged"], false);
    assert_eq!(world.snapshot(), before);
    assert_nothing_is_left(&world);
}

#[test]
fn a_signal_ends_every_process_and_still_prints_a_receipt() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let world = World::pricing();
        let before = world.snapshot();
        let live = paused_with_daemons(&world, "--scope . --probe true", "echo work > kept");
        live.signal(signal);
        live.finish().is("interrupted").lists("changes", &["kept"]);
        assert_eq!(world.snapshot(), before);
        assert_nothing_is_left(&world);
        world.escrow(&["apply", "--json"]).is("verified");
    }
}

#[test]
fn under_nohup_a_hang_up_does_not_end_the_run() {
    let world = World::new();
    let fix = world.pausing_command("--scope . --probe true", "pause; touch after");
    // What comes before the binary resets the signal, and would undo nohup's work.
    let words = fix.get_args().skip_while(|word| *word != world.binary);
    let mut live = Live::start(world.command("nohup").args(words));
    live.wait_for("paused");
    live.signal(Signal::SIGHUP);
    world.resume();
    live.finish().is("verified").lists("changes", &["after"]);
    assert!(world.has("after"));
}

#[test]
fn ctrl_c_during_the_probes_merges_nothing() {
    let world = World::with(&[("probe", "#!/bin/sh\n[ ! -e new ] || sleep 1000\n")]);
    let mut live = Live::start(&mut world.fix_command("--scope new --probe ./probe", "touch new"));
    live.wait_for("running the probes");
    live.signal(Signal::SIGINT);
    assert_eq!(
        live.finish().is("interrupted").column("probes", "status"),
        ["skipped"]
    );
    assert!(!world.has("new"));
}

#[test]
fn a_timeout_ends_every_process_and_still_prints_a_receipt() {
    let world = World::pricing();
    let before = world.snapshot();
    let agent = format!("{}; {WRECK}; sleep 1000", daemons(&world));
    world
        .fix("--scope . --probe true --timeout 1s", &agent)
        .is("agent-failed")
        .says("timed out after 1s");
    assert_eq!(world.snapshot(), before);
    assert_nothing_is_left(&world);
}

#[test]
fn killing_escrow_kills_the_sandbox() {
    let world = World::pricing();
    let before = world.snapshot();
    let live = paused_with_daemons(&world, "--scope . --probe true", WRECK);
    live.signal(Signal::SIGKILL);
    assert_eq!(live.finish().code, None);
    wait_until("the sandbox dies with its supervisor", || {
        count_processes(&daemon_mark(&world)) == 0
    });
    assert_eq!(world.snapshot(), before);
    world.escrow(&["gc"]).exits(0);
    assert_nothing_is_left(&world);
}

#[test]
fn nothing_outside_the_project_changes() {
    const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
    let world = World::pricing();
    world.write("../notes", "mine");
    let write_notes = attempt(&["open('../notes', 'a')"]);
    world.try_sh(&write_notes).tried(&["ok"]);
    world.change("true").is("already-satisfied");

    let outside = || {
        let mut home = snapshot(&world.home);
        home.retain(|path, _| !path.starts_with(".local"));
        home
    };
    let before = outside();
    let name = format!("{}.x", world.base.file_name().unwrap().display());
    // Outside, /usr answers a user with EACCES.
    let agent = format!(
        "for d in {} ~; do echo x > $d/{name}; done; {write_notes}; {}",
        TEMPORARY.join(" "),
        attempt(&["os.mkdir('/usr/x')"])
    );
    world
        .change(&agent)
        .is("already-satisfied")
        .tried(&["EROFS", "EROFS"]);
    assert_eq!(outside(), before);
    for folder in TEMPORARY {
        assert!(!Path::new(folder).join(&name).exists(), "{folder}");
    }
}

#[test]
fn under_a_pid_1_that_reaps_nothing_no_zombie_is_left() {
    let init = r#"
import os, signal, subprocess, sys
exec(sys.argv[3])
fix = "fix goal --scope . --probe true --run -- touch new"
subprocess.run([sys.argv[1], *fix.split()], check=True)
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
