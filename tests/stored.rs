//! Stored runs: list, show, diff, apply, undo, discard and gc.

use crate::common::wait::shell_wait;
use crate::common::{FIX, SUITE, World, entries, snapshot};
use std::path::PathBuf;

fn run_folders(world: &World) -> Vec<PathBuf> {
    entries(&world.state().join("runs"))
}

fn states(world: &World) -> Vec<String> {
    world
        .escrow(&["list", "--json"])
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["state"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_held_run_is_shown_applied_undone_and_discarded() {
    let world = World::pricing();
    let before = world.snapshot();
    let held = world
        .fix(
            &format!("--scope pricing --probe '{SUITE}' --hold"),
            &format!("{FIX}; echo agent-said-this"),
        )
        .is("verified");
    assert_eq!(world.snapshot(), before);
    assert_eq!(states(&world), ["held"]);
    assert_eq!(
        world.escrow(&["show", "--json", &held.id()[..3]]).json(),
        held.json()
    );
    assert_eq!(world.sh("stat -c %a ../.local/state/escrow"), "700\n");
    world.escrow(&["list"]).says(&held.id()).says("a goal");
    world
        .escrow(&["show", "--logs"])
        .says("| agent-said-this")
        .says("| FAILED (failures=1)")
        .says("| OK");
    world
        .escrow(&["diff", "--stat"])
        .says("M pricing/pricing.py  +1 -1");
    world.escrow(&["undo"]).exits(1).says("nothing to undo");

    assert_eq!(
        world.escrow(&["apply", "--json"]).is("verified").json()["merged"],
        true
    );
    world.sh(&format!("PYTHONDONTWRITEBYTECODE=1 {SUITE}"));
    world.escrow(&["apply"]).exits(1).says("already merged");
    world.escrow(&["show"]).says("(merged)").says("escrow undo");
    world.escrow(&["undo"]).exits(0);
    assert_eq!(world.snapshot(), before);
    assert_eq!(world.escrow(&["show", "--json"]).json()["merged"], false);
    world.escrow(&["discard"]).exits(0);
    world.escrow(&["show"]).exits(3).says("has no stored run");
    world
        .escrow(&["show", "zzz"])
        .exits(3)
        .says("there is no run");
}

#[test]
fn the_latest_run_is_this_projects() {
    let mut world = World::with(&[("a", "")]);
    let first = world.change("touch b").id();
    world.project = world.home.join("other");
    world.write("a", "");
    let second = world.change("touch c").id();
    world.escrow(&["list"]).says(&second).never_says(&first);
    world.escrow(&["list", "--all"]).says(&second).says(&first);
    assert_eq!(
        world
            .escrow(&["show", "--json", "--root", "../project"])
            .id(),
        first
    );
}

#[test]
fn apply_probes_again_on_todays_project() {
    let world = World::with(&[("a", ""), ("gate", "open")]);
    world
        .fix("--scope a --probe 'grep -q open gate' --hold", "echo x > a")
        .is("verified");
    world
        .escrow(&["apply", "--json", "--probe", "grep -q y a"])
        .is("failed");
    world.escrow(&["show"]).says("FAILED").says("grep -q y a");
    world.write("gate", "shut");
    world.escrow(&["apply", "--json"]).is("failed");
    assert_eq!(world.read("a"), "");
    let forced = world
        .escrow(&["apply", "--json", "--force"])
        .exits(0)
        .json();
    assert_eq!(forced["verdict"], "unverified");
    assert_eq!(forced["merged"], true);
    assert_eq!(world.read("a"), "x\n");
    assert_eq!(
        world.escrow(&["show", "--json"]).json()["applied"]["forced"],
        true
    );
    world
        .escrow(&["show"])
        .says("escrow apply --force")
        .never_says("commit");
}

#[test]
fn apply_takes_a_part_and_never_a_violation() {
    let world = World::with(&[("a", ""), ("gone/x", "")]);
    let before = world.snapshot();
    world
        .change("mkdir -p d/e; echo x | tee a d/e/b d/c; rm -r gone; ln -s /etc/passwd bad")
        .is("violation");
    world
        .escrow(&["apply", "--only", "bad"])
        .exits(3)
        .says("no change to merge at bad");
    world
        .escrow(&["apply", "--json", "--only", "d/e/b", "--only", "gone/x"])
        .is("verified")
        .lists("changes", &["d/e/b", "gone/x"]);
    assert_eq!(states(&world), ["partly-merged"]);
    assert!(!world.has("d/c"));
    assert!(world.has("gone"));
    world
        .escrow(&["apply", "--json", "--force"])
        .exits(0)
        .lists("changes", &["a", "d/c", "gone"])
        .lists("discarded", &["bad"]);
    assert!(!world.has("bad"));
    world.escrow(&["undo"]).exits(0);
    assert_eq!(world.snapshot(), before);
}

#[test]
fn undo_refuses_where_a_file_has_changed_and_keeps_what_the_user_added() {
    let world = World::with(&[("a", "one")]);
    world
        .change("echo two > a; mkdir d; touch d/new")
        .is("verified");
    world.write("a", "mine");
    let theirs = world.snapshot();
    world
        .escrow(&["undo"])
        .exits(1)
        .says("a changed since the merge");
    assert_eq!(world.snapshot(), theirs);
    world.sh("echo two > a; touch d/mine; $ESCROW undo");
    assert_eq!(world.sh("cat a; ls d"), "onemine\n");
    world.escrow(&["apply", "--json"]).is("verified");
}

#[test]
fn git_apply_takes_the_diff_with_modes_links_renames_and_odd_names() {
    let start = r"
        mkdir d; seq 50 > d/moved; seq 9 > d/same
        printf 'no end' > text; printf 'a\r\nb\rc\n' > crlf; head -c 5000 /dev/zero > blob
        touch mode empty; echo x > to-link; ln -s text link";
    let edits = r#"
        mv d e; echo more >> e/moved
        printf ' still' >> text; echo d >> crlf; seq 3000 >> blob
        chmod +x mode; rm empty to-link; ln -s text to-link; ln -sf crlf link; touch new-empty
        for n in 'a b' 'q"uote' "$(printf 't\tab\377')" 'é' 'back\slash'; do
            echo "$n" > "$n"
        done"#;
    let world = World::new();
    let plain = World::new();
    world.sh(start);
    plain.sh(&format!("{start}; {edits}"));
    let ran = world
        .fix("--scope . --probe true --hold", edits)
        .is("verified");
    assert_eq!(
        ran.column("changes", "renamed_from")
            .iter()
            .filter(|from| *from != "null")
            .collect::<Vec<_>>(),
        ["d/moved", "d/same"]
    );
    world.escrow(&["show"]).says("R d/moved -> e/moved  +1 -0");
    world
        .escrow(&["diff"])
        .says("rename from d/same\nrename to e/same\n")
        .says("Binary files a/blob and b/blob differ")
        .never_says("\x1b");
    world
        .try_sh("CLICOLOR_FORCE=1 $ESCROW diff")
        .says("\x1b[32m+more")
        .never_says("\r");
    world.sh("$ESCROW diff --binary | git apply");
    assert_eq!(world.snapshot(), plain.snapshot());
}

#[test]
fn a_damaged_or_newer_run_is_an_error_and_is_left_alone() {
    for (damage, cause) in [
        (
            "sed -i 's/\"format\":1/\"format\":99/' run.json history.jsonl",
            "has format 99",
        ),
        ("truncate -s 100 run.json", "is damaged"),
        ("rm history.jsonl", "is damaged"),
        (
            "sed -i 's|\"path\":\"a\"|\"path\":\"../a\"|g' run.json",
            "is damaged",
        ),
        (
            "for f in files/*; do echo evil > $f; done",
            "is not the one recorded",
        ),
    ] {
        let world = World::with(&[("a", "one")]);
        world
            .fix("--scope a --probe true --hold", "echo two > a")
            .is("verified");
        world.sh(&format!(
            "cd {}; {damage}",
            run_folders(&world)[0].display()
        ));
        let stored = snapshot(&world.state().join("runs"));
        world.escrow(&["apply", "--force"]).exits(5).says(cause);
        world.escrow(&["list"]).exits(0);
        world.escrow(&["gc"]).exits(0);
        assert_eq!(snapshot(&world.state().join("runs")), stored, "{damage}");
        assert_eq!(world.read("a"), "one", "{damage}");
    }
}

#[test]
fn a_folder_that_is_not_escrows_is_never_swept() {
    let mut world = World::with(&[("../disk/work/thesis/one", "precious")]);
    world.set("ESCROW_STATE_DIR", world.home.join("disk"));
    let before = snapshot(&world.home);
    for ran in [world.escrow(&["gc"]), world.change("true")] {
        ran.exits(3).says("holds a `work` that escrow did not make");
    }
    assert_eq!(snapshot(&world.home), before);
}

#[test]
fn a_cache_in_a_folder_that_goes_is_no_conflict() {
    let world = World::with(&[("old/__init__.py", "")]);
    let before = world.snapshot();
    world
        .fix("--scope . --probe true --hold", "mv old new")
        .is("verified");
    world.sh("python3 -c 'import old'; $ESCROW apply");
    assert_eq!(world.sh("ls -A"), "new\n");
    world.sh("python3 -c 'import new'; $ESCROW undo");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn only_old_merged_runs_are_pruned() {
    let world = World::new();
    world.change("touch merged").is("verified");
    world
        .fix("--scope . --probe false", "touch held")
        .is("failed");
    world.sh("$ESCROW fix g --scope . --probe true --run -- touch undone; $ESCROW undo");
    // A folder's name starts with its time.
    for (folder, age) in run_folders(&world).iter().zip(1..) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        std::fs::rename(
            folder,
            folder.with_file_name(format!("{age:017}{}", &name[17..])),
        )
        .unwrap();
    }
    world.escrow(&["gc"]).says("Pruned 0 old runs");
    world.sh(
        "for n in $(seq 20); do $ESCROW fix g --scope . --probe true --run -q -- touch $n; done",
    );
    assert_eq!(states(&world)[19..], ["merged", "undone", "held"]);
}

#[test]
fn a_closed_pipe_is_no_panic_and_quiet_is_quiet() {
    let world = World::new();
    let wait_until_closed = shell_wait("! (echo) 2>/dev/null");
    let script = format!(
        "{{
            {wait_until_closed}
            $ESCROW --help || true
            $ESCROW fix g --scope . --probe true --run -- sh -c 'seq 100000 | tee a' 2>&1
            echo $? > ../code
        }} | true
        $ESCROW diff | head -1
        $ESCROW show --logs | head -1"
    );
    assert_eq!(world.try_sh(&script).exits(0).err, "");
    assert_eq!(world.read("../code"), "0\n");
    assert_eq!(
        world
            .fix("--scope . --probe true --quiet", "echo loud; touch b")
            .is("verified")
            .err,
        ""
    );
    world.try_sh("CLICOLOR_FORCE=1 $ESCROW show").says("\x1b[");
    world
        .try_sh("CLICOLOR_FORCE=1 NO_COLOR=1 $ESCROW show")
        .never_says("\x1b[");
}

#[test]
fn a_part_of_the_state_folder_that_was_deleted_is_made_again() {
    let world = World::new();
    world.change("echo first > file").is("verified");
    let mut folders = entries(&world.state());
    folders.retain(|path| path.is_dir());
    assert!(!folders.is_empty());
    for entry in folders {
        std::fs::remove_dir_all(&entry).unwrap();
        world
            .change(&format!("echo {} > file", entry.display()))
            .is("verified");
    }
}

#[test]
fn when_a_command_returns_its_scratch_is_gone() {
    let world = World::with(&[(".gitignore", "out\n")]);
    world
        .change("mkdir out; cd out; seq 3000 | xargs mkdir")
        .is("already-satisfied");
    assert_eq!(entries(&world.state().join("work")), Vec::<PathBuf>::new());
    world.escrow(&["gc"]).exits(0);
    assert_eq!(entries(&world.state().join("work")), Vec::<PathBuf>::new());
}
