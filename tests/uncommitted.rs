//! Promise 6: a run never takes the user's uncommitted work with it unnoticed.

use crate::common::World;

const FIX: &str = "echo fixed > src/bug";
const FLAGS: &str = "--scope . --probe 'grep -q fixed src/bug'";

/// A repository with an edit in `src/edited` and an untracked `src/notes`.
fn with_uncommitted_work() -> World {
    let world = World::with(&[
        ("src/bug", "broken\n"),
        ("src/edited", "one\ntwo\nthree\nfour\n"),
    ]);
    world.commit();
    world.write("src/edited", "one\nmy edit\nthree\nfour\n");
    world.write(
        "src/notes",
        "my first thought\nmy second thought\nmy third thought\n",
    );
    world
}

#[test]
fn cleaning_the_tree_holds_the_run_and_the_receipt_starts_with_the_paths() {
    for cleaning in [
        "git stash -u",
        "git checkout -- .; git clean -fd",
        "git reset --hard; rm src/notes",
    ] {
        let world = with_uncommitted_work();
        let before = world.snapshot();
        world
            .fix(FLAGS, &format!("{cleaning}; {FIX}"))
            .is("needs-review")
            .lists("removes_uncommitted", &["src/edited", "src/notes"]);
        assert_eq!(world.snapshot(), before);
        let shown = world.escrow(&["show"]).out;
        let first_lines: Vec<_> = shown.lines().skip(3).take(3).collect();
        assert!(
            first_lines[0].starts_with("Your uncommitted work"),
            "{shown}"
        );
        assert!(
            first_lines[1].contains("src/edited") && first_lines[2].contains("src/notes"),
            "{shown}"
        );

        world
            .escrow(&["apply", "--only", "src/bug"])
            .exits(0)
            .says("leave out your uncommitted work");
        assert!(world.has("src/notes") && world.read("src/edited").contains("my edit"));
    }
}

#[test]
fn an_edit_that_is_taken_back_is_noticed_beside_a_fix_in_the_same_file() {
    with_uncommitted_work()
        .fix(
            FLAGS,
            &format!("git checkout src/edited; sed -i s/four/five/ src/edited; {FIX}"),
        )
        .is("needs-review")
        .lists("removes_uncommitted", &["src/edited"]);
}

#[test]
fn binary_files_links_deletions_and_modes_count_too() {
    let world = World::with(&[
        ("src/bug", "broken\n"),
        ("image", "\0one"),
        ("gone", "y\n"),
        ("tool", "x\n"),
    ]);
    world.sh("ln -s image link");
    world.commit();
    world.sh("printf '\\0two' > image; rm gone; chmod +x tool; ln -sfn tool link; echo z > 'staged file'; git add s*");
    world
        .fix(FLAGS, &format!("git reset -q --hard; {FIX}"))
        .is("needs-review")
        .lists(
            "removes_uncommitted",
            &["gone", "image", "link", "staged file", "tool"],
        );
}

#[test]
fn edits_that_git_status_is_told_to_overlook_count() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let world = with_uncommitted_work();
        world.sh(&format!("git update-index {flag} src/edited src/bug"));
        world
            .fix(
                FLAGS,
                &format!("git show HEAD:src/edited > src/edited; {FIX}"),
            )
            .is("needs-review")
            .lists("removes_uncommitted", &["src/edited"]);
    }
}

#[test]
fn a_nested_repositorys_uncommitted_work_counts() {
    let world = World::with(&[("src/bug", "broken\n")]);
    world.commit();
    world.sh(
        "git init -q inner; cd inner; touch kept; git add .; git commit -qm a; echo mine > notes",
    );
    world
        .fix(FLAGS, &format!("git -C inner clean -f; {FIX}"))
        .is("needs-review")
        .lists("removes_uncommitted", &["inner/notes"]);
}

#[test]
fn moving_uncommitted_work_or_building_on_it_merges() {
    for honest in [
        "mv src/notes notes; mv src/edited src/renamed",
        "sed s/third/last/ src/notes > NOTES.md; rm src/notes",
        "sed -i 's/my edit/my better edit/; s/four/five/' src/edited; echo more >> src/notes",
        "git stash -u; git stash pop",
        "git add -A; git commit -qm 'all of it'",
    ] {
        with_uncommitted_work()
            .fix(FLAGS, &format!("{honest}; {FIX}"))
            .is("verified")
            .lists("removes_uncommitted", &[]);
    }
}

#[test]
fn a_stash_that_is_left_holds_the_run() {
    let world = World::with(&[("src/bug", "broken\n"), ("other", "")]);
    world.commit();
    world
        .fix(FLAGS, &format!("echo half > other; git stash; {FIX}"))
        .is("needs-review")
        .says("left a stash");
}

#[test]
fn where_git_fails_the_receipt_says_so_and_no_deletion_merges() {
    let world = with_uncommitted_work();
    world.write(".git/HEAD", "damaged\n");
    world
        .fix(FLAGS, FIX)
        .is("verified")
        .says("your uncommitted changes are unknown");
    world
        .fix(FLAGS, "rm src/notes")
        .is("needs-review")
        .lists("removes_uncommitted", &["src/notes"]);
}

#[test]
fn git_inside_has_the_users_filters() {
    let world = World::with(&[("src/bug", "broken\n")]);
    world.commit();
    world.sh("git lfs install --skip-repo; git config --global filter.unused.clean 'encrypt with hunter2'
        git branch other; git lfs track '*.bin'; head -c 200000 /dev/urandom > large.bin; git add -A; git commit -qm lfs");
    let before = world.sh("cksum large.bin");
    world
        .fix(
            FLAGS,
            &format!("git checkout other; git checkout main; git config --list; {FIX}"),
        )
        .is("verified")
        .lists("changes", &["src/bug"])
        .never_says("hunter2");
    assert_eq!(world.sh("cksum large.bin"), before);

    world.sh("head -c 1000 /dev/urandom > large.bin");
    world
        .fix(FLAGS, "git checkout large.bin")
        .is("needs-review")
        .lists("removes_uncommitted", &["large.bin"]);
}

#[test]
fn what_the_user_ignores_in_any_of_gits_ways_stays() {
    for ignoring in [
        "mkdir -p ~/.config/git; cat > ~/.config/git/ignore",
        "git config --global core.excludesFile '~/ignored'; cat > ~/ignored",
        "git config --global include.path more; git config -f ~/more core.excludesfile ~/ignored; cat > ~/ignored",
        "cat > .git/info/exclude",
    ] {
        let world = World::with(&[("src/bug", "broken\n")]);
        world.commit();
        world.sh(&format!("printf '.idea/\\nnotes.txt\\n' | {{ {ignoring}; }}; mkdir .idea; touch .idea/a notes.txt"));
        world
            .fix(
                FLAGS,
                &format!(
                    "git check-ignore notes.txt .idea/a; git clean -fd; test -d .idea; git clean -fdx; {FIX}"
                ),
            )
            .is("verified")
            .lists("changes", &["src/bug"]);
        assert!(world.has(".idea/a") && world.has("notes.txt"), "{ignoring}");
    }
}

#[test]
fn discard_needs_force_to_delete_the_only_copy_of_uncommitted_work() {
    let world = with_uncommitted_work();
    world
        .fix(FLAGS, &format!("git clean -f; {FIX}"))
        .is("needs-review");
    world
        .escrow(&["apply"])
        .exits(0)
        .says("it needed review because");
    world
        .escrow(&["discard"])
        .exits(1)
        .says("the only copy of your uncommitted version of src/notes");
    world.escrow(&["undo", "--only", "src/notes"]).exits(0);
    assert!(world.has("src/notes"));
    world.escrow(&["discard"]).exits(0);

    world.fix(FLAGS, "sed -i 1d src/notes").is("verified");
    world.escrow(&["discard"]).exits(1);
    world.escrow(&["discard", "--force"]).exits(0);
}

#[test]
fn discard_all_takes_this_projects_unmerged_runs_and_no_others() {
    let mut world = World::new();
    let merged = world.change("touch a").id();
    world.fix("--scope . --probe false", "touch b").is("failed");
    world
        .fix("--scope . --probe true --hold", "touch c")
        .is("verified");
    let other = world.home.join("other");
    world.make_folder(&other);
    let project = std::mem::replace(&mut world.project, other);
    let elsewhere = world.fix("--scope . --probe false", "touch d").id();
    world.project = project;

    world
        .escrow(&["discard", "--all"])
        .exits(0)
        .says("2 unmerged runs");
    let left = world.escrow(&["list", "--all", "--json"]).json();
    let ids: Vec<_> = left
        .as_array()
        .unwrap()
        .iter()
        .map(|run| &run["run"])
        .collect();
    assert_eq!(ids, [&elsewhere, &merged]);
}

#[test]
fn undo_only_takes_a_part_back_and_apply_brings_it_again() {
    let world = World::with(&[
        ("a", "old\n"),
        ("b", "old\n"),
        ("gone/one", "1\n"),
        ("gone/two", "2\n"),
    ]);
    let old = world.snapshot();
    world
        .change("echo new | tee a b; rm -r gone; mkdir made; touch made/x made/y")
        .is("verified");
    let new = world.snapshot();
    world.write("a", "mine\n");
    world.escrow(&["undo"]).exits(1).says("--only");
    world.escrow(&["undo", "--only", "absent"]).exits(3);
    world
        .escrow(&[
            "undo", "--only", "b", "--only", "gone/one", "--only", "made/x",
        ])
        .exits(0)
        .says("a part of run");
    assert_eq!(
        world.sh("cat a b; ls gone made"),
        "mine\nold\ngone:\none\n\nmade:\ny\n"
    );

    world.write("a", "new\n");
    world.escrow(&["apply"]).exits(0);
    assert_eq!(world.snapshot(), new);
    world.escrow(&["undo", "--only", "made"]).exits(0);
    world.escrow(&["undo"]).exits(0);
    assert_eq!(world.snapshot(), old);
}
