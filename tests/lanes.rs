//! Retries with feedback, and races.

use crate::common::server::Server;
use crate::common::{FIX, Live, SUITE, World};
use nix::sys::signal::Signal;

#[test]
fn a_retry_succeeds_only_through_the_feedback() {
    let world = World::with(&[
        (
            "../check",
            "#!/bin/sh\ngrep -qx 7f3a answer || { echo expected 7f3a; exit 1; }\n",
        ),
        ("stays", "one\n"),
    ]);
    let agent = "echo $ESCROW_ATTEMPT >> stays; sed -n 's/^expected //p' $ESCROW_BRIEF > answer";
    world
        .fix("--scope . --read ../check --probe ../check", agent)
        .is("failed");
    let ran = world
        .fix(
            "--scope . --read ../check --probe ../check --attempts 5",
            agent,
        )
        .is("verified")
        .says("2 attempts saw the probes");
    assert_eq!(ran.column("attempts", "verdict"), ["failed", "verified"]);
    assert_eq!(world.read("stays"), "one\n1\n2\n");
    world
        .escrow(&["show"])
        .says("lane 1 attempt 1: failed")
        .says("2 files, +3 -0");
}

#[test]
fn the_final_changes_are_relative_to_the_users_tree_and_lack_the_violations() {
    let world = World::with(&[("a", "one\n"), ("dir/b", "one\n"), ("dir/c", "one\n")]);
    let agent = "case $ESCROW_ATTEMPT in
        1) echo two > a; rm -r dir; touch temporary; ln -s /etc bad;;
        2) grep -q 'bad was dropped' $ESCROW_BRIEF; test ! -L bad; test ! -e dir
           echo one > a; rm temporary; mkdir dir; echo one > dir/b;;
    esac";
    let ran = world
        .fix("--scope . --probe true --attempts 2", agent)
        .is("verified")
        .lists("changes", &["dir/c"]);
    assert_eq!(ran.column("attempts", "verdict"), ["violation", "verified"]);
}

#[test]
fn a_retry_follows_needs_review_and_stops_at_what_it_cannot_mend() {
    let world = World::pricing();
    let verdicts = |probes: &str, agent: &str| {
        let ran = world.fix(&format!("--scope . {probes} --attempts 3"), agent);
        ran.column("attempts", "verdict")
    };
    let agent = format!(
        "suite=pricing/pricing_suite.py
        case $ESCROW_ATTEMPT in
            1) cp $suite pricing/saved; : > $suite;;
            *) mv pricing/saved $suite; {FIX};;
        esac"
    );
    assert_eq!(
        verdicts(&format!("--probe '{SUITE}'"), &agent),
        ["needs-review", "verified"]
    );
    assert_eq!(
        verdicts("--probe false --probe ./no-such-program", "touch x"),
        ["failed"]
    );
    assert_eq!(verdicts("--probe false", "touch x"), ["failed"; 3]);
}

#[test]
fn a_lane_that_is_outrun_in_its_probes_says_so() {
    let world = World::with(&[
        ("a", ""),
        ("probe", "#!/bin/sh\n! grep -q 2 a || sleep 1000\n"),
    ]);
    let agent = "echo $ESCROW_LANE > a; [ $ESCROW_LANE = 2 ] || pause";
    let flags = "--scope a --probe ./probe --race 2";
    let mut live = Live::start(&mut world.pausing_command(flags, agent));
    live.wait_for("[2] escrow: running the probes");
    world.resume();
    let outrun = &live.finish().is("verified").json()["attempts"][1];
    assert_eq!(outrun["verdict"], "unverified");
    assert_eq!(
        outrun["stopped"],
        "the run was stopped: another lane was verified first"
    );
}

#[test]
fn the_fastest_lane_is_wrong_and_loses_and_every_lane_stays_open() {
    let world = World::with(&[("a", "")]);
    let agent = "echo lane $ESCROW_LANE > a; echo said by $ESCROW_LANE
        case $ESCROW_LANE in 2) pause;; 3) sleep 1000;; esac";
    let flags = "--scope a --probe 'grep -qv 1 a' --race 3";
    let mut live = Live::start(&mut world.pausing_command(flags, agent));
    live.wait_for_all(&["[1] escrow: failed", "[3] said by 3"]);
    world.resume();
    let ran = live
        .finish()
        .is("verified")
        .says("[2] said by 2")
        .says("another lane was verified first");
    assert_eq!(
        ran.column("attempts", "verdict"),
        ["failed", "verified", "agent-failed"]
    );
    assert_eq!(world.read("a"), "lane 2\n");

    world.escrow(&["diff", "--lane", "1"]).says("+lane 1");
    world.escrow(&["diff", "--lane", "4"]).exits(3);
    world.escrow(&["undo"]).exits(0);
    world
        .escrow(&["apply", "--lane", "1", "--json"])
        .is("failed");
    world
        .escrow(&["apply", "--lane", "3", "--json"])
        .is("verified");
    assert_eq!(world.read("a"), "lane 3\n");
}

#[test]
fn lanes_cannot_see_each_other_and_share_one_round_on_the_untouched_project() {
    let world = World::with(&[("a", "")]);
    let counter = Server::saying(200, "");
    world.write(
        "count",
        format!("#!/bin/sh\n[ -s a ] || {}\n", counter.get_command()),
    );

    // Each lane holds the same port until all four have it and have written their files.
    let barrier = Server::barrier(4);
    let agent = format!(
        r#"touch mine$ESCROW_LANE /tmp/$ESCROW_LANE; echo x > a
        python3 -c 'import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 8123)): subprocess.check_call(sys.argv[1:])' {}
        test "$(ls mine* /tmp/[0-9] | xargs)" = "/tmp/$ESCROW_LANE mine$ESCROW_LANE"
        echo lane $ESCROW_LANE was alone"#,
        barrier.get_command()
    );
    let flags = format!(
        "--scope . --probe ./count --race 4 --pick smallest --forward {} --forward {}",
        counter.port, barrier.port
    );
    let ran = world.fix(&flags, &agent).is("verified");
    assert_eq!(ran.err.matches("was alone").count(), 4, "{ran}");
    assert_eq!(ran.column("attempts", "verdict"), ["verified"; 4]);
    assert_eq!(counter.requests().len(), 1);
}

#[test]
fn pick_smallest_waits_for_all() {
    let world = World::new();
    let agent = "case $ESCROW_LANE in 1) seq 9 > a;; 2) pause; seq 2 > a;; 3) seq 5 > a;; esac";
    let flags = "--scope a --probe 'test -s a' --race 4 --pick smallest";
    let mut live = Live::start(&mut world.pausing_command(flags, agent));
    live.wait_for_all(&["[1] escrow: verified", "[3] escrow: verified"]);
    world.resume();
    assert_eq!(live.finish().is("verified").json()["lane"], 2);
    assert_eq!(world.read("a"), "1\n2\n");
}

#[test]
fn one_lanes_crash_or_full_disk_does_not_end_the_others() {
    let world = World::new();
    let agent = "case $ESCROW_LANE in
        1) kill -9 $$;;
        2) head -c 20M /dev/urandom > a; sleep 1000;;
        3) echo x > a;;
    esac";
    let ran = world
        .fix(
            "--scope a --probe 'grep -qx x a' --race 3 --pick smallest --max-disk 10M",
            agent,
        )
        .is("verified");
    assert_eq!(
        ran.column("attempts", "verdict"),
        ["agent-failed", "agent-failed", "verified"]
    );
}

#[test]
fn ctrl_c_or_the_timeout_stops_all_lanes() {
    let world = World::new();
    let mut live = Live::start(&mut world.fix_command(
        "--scope a --probe true --race 2 --pick smallest",
        "touch a; [ $ESCROW_LANE = 1 ] || sleep 1000",
    ));
    live.wait_for("[1] escrow: verified");
    live.signal(Signal::SIGINT);
    live.finish().is("interrupted");
    // Each attempt takes less than the timeout, so the time can be up while an agent runs or between two of them.
    let ran = world.fix(
        "--scope a --probe false --race 2 --attempts 20 --timeout 1s",
        "sleep 0.4; touch a",
    );
    let attempts_of_both_lanes = ran.column("attempts", "verdict").len();
    assert!(attempts_of_both_lanes <= 6, "{ran}");
    assert!(!world.has("a"));
}

#[test]
fn lanes_with_many_changes_stay_within_the_usual_limit_on_descriptors() {
    let world = World::new();
    world.sh("seq 125 | xargs touch");
    let flags = "--scope . --probe true --race 8 --pick smallest --hold --json";
    let agent = "for file in *; do echo x >> $file; done";
    let ran = world.try_sh(&format!(
        "ulimit -n 1024; $ESCROW fix goal {flags} --run -- sh -c '{agent}'"
    ));
    assert_eq!(ran.column("attempts", "verdict"), ["verified"; 8]);
}
