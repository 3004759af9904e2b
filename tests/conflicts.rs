//! Promise 6, while the user works too: their changes are never overwritten, and never blamed on the run.

use crate::common::server::Server;
use crate::common::syscalls::Stepper;
use crate::common::wait::{count_processes, shell_wait, wait_for_clock_tick};
use crate::common::{Live, Ran, USER, World, require_root};

const START: &str =
    "mkdir dir gone; echo one > a; echo one > dir/b; echo one > gone/c; echo one > other";
const AGENT: &str = "echo two > a; echo two > dir/b; rm -r gone; echo two > new";

/// What the user does, and the path at which that conflicts with `AGENT`.
const USERS: [(&str, &str); 8] = [
    ("echo mine >> a", "a"),
    ("cp -p a ../a; echo uno > a; touch -r ../a a", "a"),
    ("rm a", "a"),
    ("echo mine > new", "new"),
    ("echo mine > gone/added", "gone/added"),
    ("echo mine > gone/c", "gone/c"),
    ("mv dir ../away; mv ../spare dir", "dir/b"),
    ("rm -r dir", "dir/b"),
];

fn start() -> World {
    let world = World::new();
    world.sh(&format!("{START}; mkdir ../spare; echo old > ../spare/b"));
    world
}

#[track_caller]
fn is_conflict_at(ran: Ran, path: &str) {
    let ran = ran.is("conflict");
    let conflicts = ran.column("conflicts", "path");
    assert!(conflicts.contains(&path.into()), "{path}: {ran}");
    assert_eq!(ran.json()["merged"], false, "{ran}");
}

#[test]
fn a_change_by_the_user_while_the_agent_works_is_a_conflict() {
    for (user, path) in USERS {
        let world = start();
        let live = world.fix_paused("--scope . --probe true", &format!("{AGENT}; pause"));
        world.sh(user);
        let theirs = world.snapshot();
        world.resume();
        is_conflict_at(live.finish(), path);
        is_conflict_at(world.escrow(&["apply", "--force", "--json"]), path);
        assert_eq!(world.snapshot(), theirs, "{user}");
    }
}

#[test]
fn neither_the_receipt_nor_the_patch_has_the_users_side_of_a_conflict() {
    let world = start();
    let live = world.fix_paused("--scope . --probe true", &format!("{AGENT}; pause"));
    world.sh("echo mine | tee -a a gone/added");
    world.resume();
    live.finish()
        .is("conflict")
        .lists("changes", &["a", "dir/b", "gone/c", "new"]);
    world
        .escrow(&["diff"])
        .says("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n")
        .never_says("mine");
    world.sh("echo one > a; rm gone/added");
    world.escrow(&["apply", "--json"]).is("verified");
    assert_eq!(world.read("a"), "two\n");
}

#[test]
fn an_agent_that_read_before_the_users_save_and_wrote_after_it_conflicts() {
    let world = start();
    let live = world.fix_paused(
        "--scope . --probe true",
        "old=$(cat a); pause; echo \"$old edited\" > a",
    );
    world.sh("echo mine > a");
    world.resume();
    is_conflict_at(live.finish(), "a");
}

/// Writes `../c.toml`, with a probe that waits for `finish_probe` wherever `new` exists.
fn write_waiting_probe(world: &World) {
    let wait = shell_wait("[ -e $0 ]");
    let signals = world.signals();
    let signals = signals.display();
    let probe = format!("#!/bin/sh\n[ ! -e new ] || exec sh -c '{wait}' {signals}/probed\n");
    world.write(world.signals().join("probe"), probe);
    world.write(
        "../c.toml",
        format!("probe = [['{signals}/probe']]\nread = ['{signals}']"),
    );
}

/// Returns once that probe waits, and a file written from then on has a later time than its start.
fn wait_for_probe(world: &World, live: &mut Live) {
    let mark = format!("{}/probed", world.signals().display());
    live.wait_until("the probe runs", || count_processes(&mark) > 0);
    wait_for_clock_tick();
}

fn finish_probe(world: &World) {
    world.write(world.signals().join("probed"), "");
}

/// Starts a run, and returns while its probe waits for `finish_probe`.
fn paused_in_the_probe(world: &World, scope: &str) -> Live {
    write_waiting_probe(world);
    let flags = format!("{scope} --contract ../c.toml");
    let mut live = Live::start(&mut world.fix_command(&flags, AGENT));
    wait_for_probe(world, &mut live);
    live
}

#[test]
fn a_change_by_the_user_during_the_probes_is_a_conflict() {
    for (user, path) in USERS {
        let world = start();
        let live = paused_in_the_probe(&world, "--scope .");
        world.sh(user);
        let theirs = world.snapshot();
        finish_probe(&world);
        is_conflict_at(live.finish(), path);
        assert_eq!(world.snapshot(), theirs, "{user}");
    }
}

#[test]
fn a_save_between_the_check_and_the_swap_is_a_conflict() {
    for (user, path) in USERS.into_iter().take(6) {
        let world = start();
        let expected = start();
        expected.sh(user);
        world
            .fix("--scope . --probe true --hold", AGENT)
            .is("verified");
        let mut save = world.command("sh");
        save.args(["-c", user]);
        let mut apply = world.command(&world.binary);
        apply.args(["apply", "--force", "--json"]);
        let mut has_saved = false;
        let ran = Stepper::new(&world.state()).run(apply, move |call| {
            if call.number == libc::SYS_renameat2 && !has_saved {
                Ran::of(&mut save).exits(0);
                has_saved = true;
            }
            None
        });
        is_conflict_at(ran, path);
        assert_eq!(world.snapshot(), expected.snapshot(), "{user}");
    }
}

#[test]
fn the_users_other_changes_are_listed_apart_and_set_no_verdict() {
    for has_git in [false, true] {
        let world = start();
        world.sh("mkdir many; touch many/1; echo '*.log' > .gitignore");
        if has_git {
            world.commit();
        }
        world.sh("echo dirty > other; echo x > untracked");
        let live = world.fix_paused("--scope . --probe true", "echo two > a; pause");
        world.sh("echo mine > dir/b; rm gone/c; mkdir made; touch made/x many/1 noise.log");
        world.resume();
        let ran = live
            .finish()
            .is("verified")
            .lists("changes", &["a"])
            .lists("concurrent", &["dir/b", "gone/c", "made/x", "many/1"]);
        let listed = ran.column("pre_existing", "path");
        if has_git {
            // `git status` runs while the agent works, so it may also have seen the edits above.
            assert!(listed.contains(&"other".into()), "{ran}");
            assert!(listed.contains(&"untracked".into()), "{ran}");
        } else {
            assert!(listed.is_empty(), "{ran}");
        }
        ran.never_says("while the probes ran");
    }
}

#[test]
fn an_edit_that_a_slow_git_status_saw_is_not_from_before_the_run() {
    let world = start();
    world.commit();
    // Git comes to `a` first, and its filter holds it there.
    world.write(".git/info/attributes", "a filter=slow\n");
    world.sh(&format!(
        "git config filter.slow.clean '{}; cat'; touch -d yesterday a; echo dirty > other",
        world.wait_for_resume()
    ));
    let live = world.fix_paused("--scope new --probe true", "echo two > new; pause");
    world.sh("echo mine > dir/b; rm gone/c");
    world.resume();
    live.finish()
        .is("verified")
        .lists("concurrent", &["dir/b", "gone/c"])
        .lists("pre_existing", &["other"]);
}

#[test]
fn a_folder_that_the_user_makes_and_fills_later_is_listed_as_it_ends() {
    let world = start();
    write_waiting_probe(&world);
    let mut live = world.fix_paused("--scope new --contract ../c.toml", "echo two > new; pause");
    world.sh("mkdir dir/made");
    world.resume();
    wait_for_probe(&world, &mut live);
    world.sh("touch dir/made/x");
    finish_probe(&world);
    live.finish()
        .is("verified")
        .lists("concurrent", &["dir/made/x"])
        .lists("changed_during_probes", &["dir/made/x"]);
}

#[test]
fn a_folder_that_the_user_moves_or_swaps_is_listed_whatever_the_scope() {
    let moves: [(&str, &[&str]); 4] = [
        ("mv dir ../away; mv ../spare dir", &["dir/b"]),
        ("mv up ../away; mkdir up", &["up/deep/er/d"]),
        (
            "mv up/deep up/side",
            &["up/deep", "up/deep/er/d", "up/side/er/d"],
        ),
        ("mv -T ../spare empty", &["empty/b"]),
    ];
    for (user, listed) in moves {
        for scope in ["--scope .", "--scope new --scope up/deep/er"] {
            let world = start();
            world.sh("mkdir -p empty up/deep/er; touch up/deep/er/d");
            let live = world.fix_paused(&format!("{scope} --probe true"), "echo two > new; pause");
            world.sh(user);
            world.resume();
            live.finish().lists("concurrent", listed);
        }
    }
}

#[test]
fn a_change_by_others_during_the_probes_is_remaining_uncertainty() {
    for scope in [
        "--scope .",
        "--scope a --scope new --scope gone --scope dir",
    ] {
        let world = start();
        let live = paused_in_the_probe(&world, scope);
        world.sh("echo mine > other");
        finish_probe(&world);
        live.finish()
            .is("verified")
            .lists("concurrent", &["other"])
            .says("others changed 1 file while the probes ran");
    }
}

#[test]
fn a_fix_that_the_user_made_is_not_credited_to_the_run() {
    let world = start();
    let failures = Server::saying(200, "");
    let report = failures.get_command();
    world.write(
        "probe",
        format!("#!/bin/sh\ngrep -q mine other && exit\n{report}\nexit 1\n"),
    );
    let flags = format!("--scope a --probe ./probe --forward {}", failures.port);
    let mut live = world.fix_paused(&flags, "echo two > a; pause");
    live.wait_until("the probe has failed", || !failures.requests().is_empty());
    world.sh("echo mine > other");
    world.resume();
    let ran = live.finish().is("verified").says("not because of this run");
    assert_eq!(ran.column("probes", "before"), ["fail"]);
}

#[test]
fn an_edit_just_before_the_run_is_no_conflict() {
    let world = start();
    let script = "echo x >> a
        exec $ESCROW fix g --scope a --probe true --run --json -- sh -c 'echo y >> a'";
    for _ in 0..20 {
        world.try_sh(script).is("verified").lists("concurrent", &[]);
    }
}

#[test]
fn many_runs_work_at_once_and_their_merges_take_turns() {
    let world = start();
    let files = ["a", "a", "a", "a", "own4", "own5", "own6", "own7"];
    let mut runs = Vec::new();
    for (number, file) in files.iter().enumerate() {
        let agent = format!("echo {number} > {file}; pause");
        runs.push(world.fix_paused("--scope . --probe true", &agent));
    }
    world.resume();
    let verdicts: Vec<_> = runs
        .into_iter()
        .map(|live| live.finish().json()["verdict"].take())
        .collect();
    let winner = verdicts
        .iter()
        .position(|verdict| verdict == "verified")
        .unwrap();
    let conflicts = verdicts.iter().filter(|verdict| *verdict == "conflict");
    assert_eq!(conflicts.count(), 3, "{verdicts:?}");
    assert_eq!(world.sh("cat a own*"), format!("{winner}\n4\n5\n6\n7\n"));
}

#[test]
fn a_replaced_file_keeps_its_privacy_and_its_acl_and_is_not_written_through() {
    const DESCRIBE: &str =
        "stat -c '%n %a %u %g' private acl d/plain; getfacl -n acl d/plain; getfattr -d acl";
    let world = World::new();
    world.sh("mkdir d; echo one | tee private acl linked d/plain gone
        chmod 600 private
        ln linked ../twin
        setfacl -m u:4242:r acl gone
        setfattr -n user.tag -v kept acl
        setfacl -d -m u:4343:rw d");
    let before = world.sh(DESCRIBE);
    let acl_of_gone = world.sh("getfacl -n gone");

    let agent = "for f in private acl d/plain; do echo two > t; mv t $f; done
        echo two > linked; rm gone";
    world.change(agent).is("verified");
    assert_eq!(world.sh(DESCRIBE), before);
    assert_eq!(world.read("../twin"), "one\n");
    assert_eq!(world.read("private"), "two\n");

    world.escrow(&["undo"]).exits(0);
    assert_eq!(world.sh(DESCRIBE), before);
    assert_eq!(world.sh("getfacl -n gone"), acl_of_gone);
}

#[test]
#[ignore = "needs root"]
fn a_supplementary_group_or_another_owner_is_no_obstacle_and_is_kept() {
    require_root();
    let mut world = World::with(&[
        ("team/a", "one\n"),
        ("team/sub/b", "one\n"),
        ("theirs", "one\n"),
        (
            "../script",
            "echo two >> team/a; sed -i s/one/two/ team/sub/b
            echo two >> theirs; touch team/new",
        ),
    ]);
    world.user = None;
    world.sh("chgrp -R 4242 team; chmod -R g+w team; chmod g+s team
        chown 4343:4242 theirs; chmod 664 theirs");
    let fix = "$ESCROW fix g --scope . --probe true --run --json -- sh -ec \"$(cat ../script)\"";
    world
        .try_sh(&format!(
            "setpriv --reuid {USER} --regid {USER} --groups 4242 {fix}"
        ))
        .is("verified");
    assert_eq!(
        world.sh("stat -c '%g %a' team/a theirs team; stat -c %g team/sub/b team/new"),
        "4242 664\n4242 664\n4242 2775\n4242\n4242\n"
    );
    world.sh("chown 4343 theirs team/sub; rm team/new");
    world
        .try_sh(&format!("ESCROW_STATE_DIR=../roots {fix}"))
        .is("verified");
    assert_eq!(
        world.sh("stat -c %u:%g theirs team/a team/new"),
        "4343:4242\n23456:4242\n23456:4242\n"
    );
}
