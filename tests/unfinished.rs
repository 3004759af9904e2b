//! An agent's work outlasts escrow's own death, and any error after the agent has started.

use crate::common::{Live, Ran, World, entries};
use nix::sys::signal::Signal;
use std::path::PathBuf;

const FLAGS: &str = "--scope src --probe 'grep -q new src/a'";
const EDIT: &str = "echo new > src/a; rm src/b; mkdir src/c; touch src/c/d";
const EDITED: [&str; 3] = ["src/a", "src/b", "src/c/d"];

fn project() -> World {
    World::with(&[("src/a", "old\n"), ("src/b", "old\n")])
}

fn killed(world: &World, flags: &str, script: &str, signal: Signal) {
    let live = world.fix_paused(flags, script);
    live.signal(signal);
    assert_eq!(live.finish().code, None);
}

#[track_caller]
fn assert_can_be_applied(world: &World) {
    let shown = world
        .escrow(&["show", "--json"])
        .exits(0)
        .lists("changes", &EDITED);
    assert_eq!(shown.json()["verdict"], "interrupted");
    world.escrow(&["diff"]).exits(0).says("+new");
    world.escrow(&["apply"]).exits(0);
    assert_eq!(world.sh("cat src/a; ls src"), "new\na\nc\n");
    assert_eq!(entries(&world.state().join("work")), Vec::<PathBuf>::new());
}

#[test]
fn a_killed_run_is_collected_by_the_next_command() {
    for signal in [Signal::SIGKILL, Signal::SIGQUIT] {
        let world = project();
        killed(&world, FLAGS, &format!("{EDIT}; pause"), signal);
        world
            .fix("--scope src --probe true", "true")
            .says("is stored as interrupted");
        world.escrow(&["discard"]).exits(0);
        world.escrow(&["gc"]).exits(0);
        assert_can_be_applied(&world);
    }
}

#[test]
fn a_live_run_is_listed_and_left_alone() {
    let world = project();
    let live = world.fix_paused(FLAGS, &format!("{EDIT}; pause"));
    let listed = world.escrow(&["list", "--json"]).exits(0).json();
    assert_eq!(listed[0]["state"], "running");
    let id = listed[0]["run"].as_str().unwrap();
    world
        .escrow(&["discard", id])
        .exits(1)
        .says("still running");
    world.escrow(&["gc"]).exits(0);
    world.resume();
    assert_eq!(live.finish().is("verified").id(), id);
}

#[test]
fn a_later_attempt_and_every_lane_are_collected() {
    let world = project();
    let script = "if [ $ESCROW_ATTEMPT = 1 ]; then rm src/b; else echo new > src/a; mkdir src/c; touch src/c/d; pause; fi";
    killed(
        &world,
        &format!("{FLAGS} --attempts 2"),
        script,
        Signal::SIGKILL,
    );
    assert_can_be_applied(&world);

    let world = project();
    let script = "echo $ESCROW_LANE > src/a; echo lane $ESCROW_LANE is done; pause";
    let mut live = Live::start(&mut world.pausing_command(&format!("{FLAGS} --race 2"), script));
    live.wait_for_all(&["lane 1 is done", "lane 2 is done"]);
    live.signal(Signal::SIGKILL);
    live.finish();
    world.escrow(&["diff", "--lane", "1"]).says("+1");
    world.escrow(&["diff", "--lane", "2"]).says("+2");
}

#[test]
fn what_the_user_changes_after_the_kill_is_still_a_conflict() {
    for users_change in ["echo mine > src/a", "rm src/a"] {
        let world = project();
        killed(&world, FLAGS, &format!("{EDIT}; pause"), Signal::SIGKILL);
        world.sh(users_change);
        let mine = world.snapshot();
        world
            .escrow(&["apply", "--json"])
            .is("conflict")
            .lists("conflicts", &["src/a"]);
        assert_eq!(world.snapshot(), mine);
    }
}

#[test]
fn a_collected_run_names_the_uncommitted_work_that_it_removes() {
    let world = project();
    world.commit();
    world.write("src/notes", "mine\n");
    killed(&world, FLAGS, "git clean -f; pause", Signal::SIGKILL);
    world
        .escrow(&["show", "--json"])
        .lists("removes_uncommitted", &["src/notes"]);
}

/// Lets the agent edit, has the user do `disturbance`, and returns the error that the run ends with.
fn disturbed(world: &World, disturbance: &str) -> Ran {
    let live = world.fix_paused(FLAGS, &format!("{EDIT}; pause"));
    world.sh(disturbance);
    world.resume();
    let work = world.state().join("work");
    live.finish()
        .exits(5)
        .says(&format!("work is kept in {}", work.display()))
}

#[test]
fn a_run_outlasts_a_scope_that_is_closed() {
    let world = project();
    disturbed(&world, "chmod 0 src").says("Permission denied");
    let listed = world
        .escrow(&["list", "--json"])
        .exits(0)
        .says("cannot be collected");
    assert_eq!(listed.json()[0]["state"], "uncollected");
    world.sh("chmod 755 src");
    assert_can_be_applied(&world);
}

#[test]
fn a_run_follows_its_project_to_a_new_name() {
    let mut world = project();
    disturbed(&world, "cd ..; mv project moved; mkdir project.tmp");
    world.project = world.home.join("project.tmp");
    world
        .escrow(&["list"])
        .exits(0)
        .says("escrow list --root NEW");
    world.project = world.home.join("moved");
    assert_can_be_applied(&world);
}

#[test]
fn a_run_that_cannot_be_collected_can_be_discarded() {
    let mut world = project();
    disturbed(&world, "cd ..; mv project moved; mkdir other");
    world.project = world.home.join("other");
    let listed = world.escrow(&["list", "--all", "--json"]).json();
    world
        .escrow(&["discard", listed[0]["run"].as_str().unwrap()])
        .exits(0);
    assert_eq!(entries(&world.state().join("work")), Vec::<PathBuf>::new());
}

#[test]
fn a_stored_run_that_a_power_cut_damaged_is_collected_again() {
    let world = project();
    world.change("true");
    let held = world.hold_project_lock();
    let mut live = Live::start(&mut world.fix_command(FLAGS, EDIT));
    live.wait_for("waiting for another");
    live.signal(Signal::SIGKILL);
    live.finish();
    drop(held);
    let run = entries(&world.state().join("runs")).pop().unwrap();
    world.write(run.join("run.json"), "");
    assert_can_be_applied(&world);
}

#[test]
fn a_file_that_is_deleted_and_made_again_during_the_seal_loses_no_run() {
    let world = project();
    let script = "import os\nwhile True:\n os.unlink('src/a'); open('src/a', 'w').write('mine')";
    let mut churn = Live::start(world.command("python3").args(["-c", script]));
    for _ in 0..15 {
        let script = "touch src/new; echo new > src/tmp; mv src/tmp src/a || true";
        let ran = world.fix("--scope src --probe true --hold", script);
        std::assert_matches!(ran.code, Some(0 | 1), "{ran}");
        assert!(
            ran.column("changes", "path").contains(&"src/new".into()),
            "{ran}"
        );
    }
    churn.child.kill().unwrap();
}

#[test]
fn a_scope_that_is_removed_and_made_again_is_a_conflict() {
    let world = World::new();
    world.sh("mkdir src");
    world.write(
        "probe",
        format!(
            "#!/bin/sh\n[ -e src/broken ] || exit 0\n{}\n! test -e src/broken",
            world.wait_for_resume()
        ),
    );
    let flags = format!(
        "--scope src --probe ./probe --read {} -v",
        world.signals().display()
    );
    let mut live = Live::start(&mut world.fix_command(&flags, "touch src/broken"));
    live.wait_for("running the probes");
    live.wait_until("the probe to wait", || {
        crate::common::wait::count_processes(&world.signals().display().to_string()) > 0
    });
    world.sh("rmdir src; mkdir src");
    world.resume();
    live.finish()
        .is("conflict")
        .lists("conflicts", &["src/broken"]);
    world.escrow(&["diff", "--stat"]).says("src/broken");

    let world = World::with(&[("README", "")]);
    world.commit();
    world.sh("git branch bare; mkdir src; touch src/a; git add .; git commit -qm src");
    let live = world.fix_paused("--scope src --probe true", "echo work > src/new; pause");
    world.sh("git checkout -q bare; git checkout -q main");
    world.resume();
    live.finish().is("conflict").lists("changes", &["src/new"]);
}

#[test]
fn running_out_of_descriptors_is_escrows_own_error() {
    let mut codes = Vec::new();
    for limit in (12..=60).step_by(4) {
        let world = project();
        let script = format!(
            "ulimit -n {limit}; \"$ESCROW\" fix goal {FLAGS} --run -- sh -c 'echo new > src/a'"
        );
        let ran = world.try_sh(&script);
        std::assert_matches!(ran.code, Some(0 | 5), "with {limit}: {ran}");
        codes.push(ran.code);
    }
    assert!(
        codes.contains(&Some(0)) && codes.contains(&Some(5)),
        "{codes:?}"
    );
}

#[test]
fn a_merge_of_100_files_needs_no_more_than_256_descriptors() {
    let world = World::new();
    world.sh("seq 100 | xargs touch");
    world.sh("ulimit -n 256; \"$ESCROW\" fix goal --scope . --probe true --run -- sh -c 'echo new | tee *'");
    assert_eq!(world.sh("cat * | wc -l"), "100\n");
}

#[test]
fn a_first_run_works_under_a_umask_that_closes_folders() {
    let world = project();
    world.sh(&format!(
        "umask 0177; \"$ESCROW\" fix goal {FLAGS} --run -- sh -c '{EDIT}'; \"$ESCROW\" undo"
    ));
    assert_eq!(world.read("src/a"), "old\n");
}
