//! Contents decide what is a conflict, and edits to different lines of one file both land.

use crate::common::{Live, Ran, World, property_config};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

const EDIT_LAST_LINE: &str = "sed -i 's/^300/agent/' a";

/// With git, the file is clean, and so its base has to come from git's objects.
fn world(with_git: bool, settings: &str, file: &str) -> World {
    let world = World::new();
    world.sh(&format!("{file} > a"));
    if with_git {
        world.sh(&format!("git init -q; {settings}"));
        world.commit();
        world.sh("touch -d '+5 seconds' .git/index");
    }
    world
}

/// The agent reads the file, waits for `user`, and then writes what it has read with its own edit.
fn with_stale_read(world: &World, probe: &str, user: &str) -> Ran {
    let live = world.fix_paused(
        &format!("--scope . --probe '{probe}'"),
        &format!("cp a /tmp/a; pause; cp /tmp/a a; {EDIT_LAST_LINE}"),
    );
    world.sh(user);
    world.resume();
    live.finish()
}

#[test]
fn equal_bytes_are_no_conflict() {
    for user in [
        "touch a",
        "cp -al a ../link",
        "echo x >> a; git stash -q; git stash pop -q; sed -i '$d' a",
    ] {
        for with_git in [true, user.contains("git")] {
            let world = world(with_git, "true", "seq 300");
            with_stale_read(&world, "true", user)
                .is("verified")
                .lists("three_way", &[]);
            assert!(world.read("a").ends_with("299\nagent\n"), "{user}");
        }
    }
}

#[test]
fn edits_to_different_lines_both_land_and_undo_gives_back_the_users() {
    let crlf = r"seq 300 | sed 's/$/\xe9\r/'";
    for (with_git, settings, file) in [
        (false, "", "seq 300"),
        (true, "true", "seq 300"),
        (false, "", crlf),
        (true, "git config core.autocrlf true", crlf),
        (true, "git config core.autocrlf input", crlf),
    ] {
        let world = world(with_git, settings, file);
        let ran = with_stale_read(
            &world,
            "grep -qa user a",
            "sed -i '1s/1/user/' a; chmod +x a; cp a ../users",
        );
        ran.is("verified").lists("three_way", &["a"]);
        world.sh("sed 's/^300/agent/' ../users | cmp - a; test -x a; $ESCROW undo; cmp ../users a");
    }
}

#[test]
fn an_edit_that_the_agent_read_and_the_user_took_back_stays_gone() {
    let world = world(false, "", "seq 300");
    // The save stands for long enough that escrow sees it.
    let script = format!(
        "echo paused; until ! grep -qx 20 a; do sleep 0.05; done; sleep 2; {EDIT_LAST_LINE}; echo edited; pause"
    );
    let mut live = world.fix_paused("--scope . --probe true", &script);
    world.sh("seq 300 | sed 20d > a");
    live.wait_for("edited");
    world.sh("seq 300 > a");
    world.resume();
    live.finish().is("verified");
    world.sh("seq 300 | sed s/300/agent/ | cmp - a");
}

#[test]
fn the_merged_file_is_what_gets_probed() {
    let world = world(false, "", "seq 300");
    world.write(
        "check",
        "#!/bin/sh\n! { grep -q user a && grep -q agent a; }",
    );
    with_stale_read(&world, "./check", "sed -i 1s/1/user/ a").is("failed");
    assert!(!world.read("a").contains("agent"));
}

#[test]
fn overlaps_binary_files_and_deletions_are_conflicts_that_list_and_diff_show() {
    for (file, user) in [
        ("seq 300", "sed -i s/300/user/ a"),
        (r"(printf '\0\n'; seq 300)", "sed -i 2s/1/user/ a"),
        ("seq 300", "rm a"),
        ("(seq 300; seq -f x%020g 400000)", "sed -i 1s/1/user/ a"),
    ] {
        let world = world(false, "", file);
        world
            .fix("--scope . --probe true --hold", EDIT_LAST_LINE)
            .is("verified");
        world.sh(user);
        let users = world.snapshot();
        world
            .escrow(&["apply", "--json"])
            .is("conflict")
            .lists("conflicts", &["a"]);
        assert_eq!(world.snapshot(), users);
        assert_eq!(
            world.escrow(&["list", "--json"]).json()[0]["verdict"],
            "conflict"
        );
        world.escrow(&["diff"]).says("a/a b/a").never_says("user");
    }
}

#[test]
fn a_write_that_moves_no_time_stamp_is_kept() {
    const WRITER: &str = "
import mmap, os, sys, time
def wait(name):
    while not os.path.exists(name): time.sleep(0.01)
file = open('a', 'r+b'); mapping = mmap.mmap(file.fileno(), 0)
mapping[0:1] = b'1'; print('mapped', file=sys.stderr)
wait('../write'); mapping[0:1] = b'U'";
    let world = world(false, "", "seq 300");
    let mut writer = Live::start(world.command("python3").args(["-c", WRITER]));
    writer.wait_for("mapped");
    with_stale_read(
        &world,
        "true",
        "touch ../write; until grep -q U a; do sleep 0.01; done",
    )
    .is("verified");
    writer.finish().exits(0);
    let text = world.read("a");
    assert!(
        text.starts_with("U\n") && text.ends_with("agent\n"),
        "{text}"
    );
}

#[test]
fn a_patch_applies_below_the_top_and_with_sha_256() {
    let world = World::with(&[("sub/a", "1\n")]);
    world.sh(r"git init -q --object-format=sha256; printf '\0a' > sub/binary");
    world.commit();
    world
        .fix(
            "--root sub --scope . --probe true --hold",
            r"echo 2 > a; printf '\0b' > binary",
        )
        .is("verified");
    world.sh("cd sub; $ESCROW diff --root . --binary | git apply");
    assert_eq!(
        (world.read("sub/a"), world.read("sub/binary")),
        ("2\n".into(), "\0b".into())
    );
}

/// Where, how many lines go, and how many come. Some new lines repeat old ones, as blank lines and braces do.
type Edit = (usize, usize, Vec<u8>);

fn edited(lines: &[String], edits: &[Edit], author: &str) -> Vec<String> {
    let mut lines = lines.to_vec();
    for (number, (at, removed, added)) in edits.iter().enumerate() {
        let at = at % (lines.len() + 1);
        let line = |(index, kind): (usize, &u8)| {
            common_line(*kind).unwrap_or(format!("{author} {number} {index}\n"))
        };
        lines.splice(
            at..lines.len().min(at + removed),
            added.iter().enumerate().map(line),
        );
    }
    lines
}

fn common_line(kind: u8) -> Option<String> {
    ["\n", "}\n"]
        .get(usize::from(kind))
        .map(|line| line.to_string())
}

/// Each run edits many files. The user saves some before the agent reads, some after that, and some once it is held.
#[test]
fn merges_agree_with_git_and_lose_no_line_of_the_users() {
    const FILES: usize = 600;
    let edits = || {
        prop::collection::vec(
            (0..1000usize, 0..3usize, prop::collection::vec(0..8u8, 0..4)),
            1..4,
        )
    };
    let case = (
        prop::collection::vec(0..8u8, 20..80),
        edits(),
        edits(),
        0..3u8,
    );
    let mut runner = TestRunner::new(property_config(1));
    let cases = prop::collection::vec(case, FILES)
        .new_tree(&mut runner)
        .unwrap()
        .current();

    let (mut git_merged, mut both_merged) = (0, 0);
    for cases in cases.chunks(200) {
        let world = World::new();
        let other = world.signals();
        world.sh(&format!(
            "mkdir -p {0}; cd {0}; mkdir base user agent 0 1 2",
            other.display()
        ));
        let write = |path: std::path::PathBuf, lines: &[String]| {
            std::fs::write(path, lines.concat()).unwrap()
        };
        for (name, (kinds, users, agents, moment)) in cases.iter().enumerate() {
            let base: Vec<_> = kinds
                .iter()
                .enumerate()
                .map(|(index, kind)| common_line(*kind).unwrap_or(format!("line {index}\n")))
                .collect();
            let users = edited(&base, users, "user");
            write(other.join(format!("base/{name}")), &base);
            write(other.join(format!("user/{name}")), &users);
            write(other.join(format!("{moment}/{name}")), &users);
            write(
                other.join(format!("agent/{name}")),
                &edited(&base, agents, "agent"),
            );
        }
        let other = other.display();
        world.sh(&format!("cp {other}/base/* ."));
        let script = format!("cp {other}/agent/0* . ; pause; cp {other}/agent/* .");
        let live = world.fix_paused("--scope . --probe true --hold", &script);
        world.sh(&format!("cp {other}/0/* {other}/1/* ."));
        world.resume();
        live.finish();
        world.sh(&format!("cp {other}/2/* ."));
        let refused = world.escrow(&["apply", "--json"]).is("conflict");
        let conflicts = refused.column("conflicts", "path");
        let mut clean = refused.column("changes", "path");
        clean.retain(|name| !conflicts.contains(name));
        world.sh(&format!("$ESCROW apply --only {}", clean.join(" --only ")));

        for name in (0..cases.len()).map(|name| name.to_string()) {
            let landed = world.read(&name);
            let users = world.read(format!("{other}/user/{name}"));
            assert!(
                users
                    .lines()
                    .filter(|line| line.starts_with("user"))
                    .all(|line| landed.contains(line)),
                "{landed}"
            );
            let git = world.try_sh(&format!(
                "cd {other}; git merge-file -p user/{name} base/{name} agent/{name}"
            ));
            if conflicts.contains(&name) {
                assert_eq!(landed, users);
            } else if git.code == Some(0) {
                assert_eq!(landed, git.out, "{}", world.sh(&format!("cd {other}; diff base/{name} user/{name} || diff base/{name} agent/{name} || true")));
                both_merged += 1;
            }
            git_merged += usize::from(git.code == Some(0));
        }
    }
    println!("escrow merged {both_merged} of the {git_merged} that git does");
    assert!(
        git_merged > FILES / 3 && both_merged * 100 >= git_merged * 99,
        "{both_merged} of {git_merged}"
    );
}
