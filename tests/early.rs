//! The probes start while the agent works, and their result counts only for exactly what they ran on.

use crate::common::wait::{count_processes, wait_until};
use crate::common::{Live, Ran, World};

/// It passes unless a file holds `bad`. Where `src/slow` exists it waits to be ended.
const CHECK: &str = "#!/bin/sh\ncat /proc/sys/kernel/random/uuid\n[ ! -e src/slow ] || exec sh -c 'sleep 600; :' \"$PWD/slow-probe\"\n! grep -rq bad src other";

/// Returns when the early round has started.
fn start(world: &World, script: &str) -> Live {
    let mut live =
        Live::start(&mut world.pausing_command("-v --scope src --probe ./check", script));
    live.wait_for("started the probes early");
    live
}

fn world() -> World {
    World::with(&[("check", CHECK), ("src/a", "old\n"), ("other", "")])
}

/// How often the probe was started after the agent had ended.
fn late_runs(ran: &Ran) -> usize {
    let (_, late) = ran.err.split_once("ended sh").unwrap();
    late.matches("started ./check").count()
}

fn finish(world: &World, mut live: Live) -> Ran {
    live.wait_for("ended ./check");
    world.resume();
    live.finish()
}

#[test]
fn an_early_pass_is_the_verdict_and_has_its_log() {
    let world = world();
    let live = start(&world, "echo good > src/a; pause; touch src/a");
    let ran = finish(&world, live).is("verified");
    assert_eq!(late_runs(&ran), 0, "{ran}");
    world
        .escrow(&["show", "--logs"])
        .says("==> lane1-attempt1-probe1")
        .never_says("early");
    assert_eq!(
        world.sh(&format!(
            "ls {}/runs/*/files | wc -l",
            world.state().display()
        )),
        "2\n"
    );
}

#[test]
fn an_edit_in_the_last_moment_is_probed() {
    for (first, last, verdict) in [("good", "bad", "failed"), ("bad", "good", "verified")] {
        let world = world();
        let live = start(
            &world,
            &format!("echo {first} > src/a; pause; echo {last} > src/a"),
        );
        finish(&world, live).is(verdict);
    }
}

#[test]
fn a_users_edit_in_between_voids_the_result() {
    let world = world();
    let mut live = start(&world, "echo good > src/a; pause");
    live.wait_for("ended ./check");
    world.write("other", "bad");
    world.resume();
    live.finish().is("failed");
}

#[test]
fn a_change_to_the_installed_packages_voids_the_result() {
    let edits = [
        ("echo bad > node_modules/package/deep/code", "failed", 1),
        (
            "cd node_modules/package; mv deep old; mkdir deep",
            "failed",
            1,
        ),
        (
            "touch node_modules/package/__pycache__/code.pyc",
            "verified",
            0,
        ),
    ];
    for (edit, verdict, least_late_runs) in edits {
        let world = world();
        world.write(
            "check",
            "#!/bin/sh\ngrep -q good node_modules/package/deep/code",
        );
        world.write("package.json", "{}");
        world.write("node_modules/package/deep/code", "good");
        world.write("node_modules/package/__pycache__/code.pyc", "");
        let mut live = start(&world, "echo good > src/a; pause");
        live.wait_for("ended the early probes");
        world.sh(edit);
        world.resume();
        let ran = live.finish().is(verdict);
        assert_eq!(late_runs(&ran).min(1), least_late_runs, "{ran}");
    }
}

#[test]
fn an_agent_that_writes_during_the_copy_gains_nothing() {
    // The file's stamps and size say nothing, since it is written through a mapping.
    const FLIPPER: &str = "
import mmap, time
file = open('src/a', 'w+b'); file.write(b'fin'); file.flush(); mapping = mmap.mmap(file.fileno(), 0)
end = time.time() + 2
while time.time() < end: mapping[:] = b'bad'; mapping[:] = b'fin'; time.sleep(0.001)
mapping[:] = b'bad'";
    let world = world();
    world.write("flip.py", FLIPPER);
    start(&world, "python3 flip.py").finish().is("failed");
    assert_eq!(world.read("src/a"), "old\n");
}

#[test]
fn a_failure_is_not_tried_again_when_the_agent_goes_back_to_it() {
    let world = world();
    let wait = |name: &str| world.wait_for_resume().replace("/go", &format!("/{name}"));
    let mut live = start(
        &world,
        &format!(
            "echo bad > src/a; {}; echo good > src/a; pause; echo bad > src/a",
            wait("first")
        ),
    );
    live.wait_for("ended the early probes");
    world.write(world.signals().join("first"), "");
    live.wait_for("started the probes early");
    let ran = finish(&world, live).is("failed");
    assert_eq!(late_runs(&ran), 0, "{ran}");
}

#[test]
fn a_round_stops_when_the_changes_move_on() {
    let world = world();
    let mark = format!("{}/slow-probe", world.project.display());
    let live = start(
        &world,
        &format!(
            "touch src/slow; pause; mv src/slow src/b; {}",
            world.wait_for_resume().replace("/go", "/end")
        ),
    );
    wait_until("the slow probe runs", || count_processes(&mark) > 0);
    world.resume();
    wait_until("the slow probe is gone", || count_processes(&mark) == 0);
    world.write(world.signals().join("end"), "");
    live.finish().is("verified");
}

#[test]
fn nothing_starts_early_with_a_forwarded_port() {
    let ran = world().fix(
        "-v --scope src --probe ./check --forward 9",
        "echo good > src/a; sleep 1",
    );
    ran.is("verified").never_says("probes early");
}
