//! Promise 7, for git: a sandbox has a repository made for the run, with no version of anything hidden.

use crate::common::secret::{ABSENT, BLANKED, NOT_IN_GIT, stays_out};
use crate::common::{World, entries};

/// Prints every object that the repository has, reachable or not, and every other file in it.
const EVERYTHING: &str = "{ git cat-file --batch-all-objects --batch; find .git/ -type f -exec cat {} +; } | grep -ao SECRET || true";
const WORKS: &str = "git status --short; git fsck --no-dangling; echo two >> src/a; git diff | grep -qx +two
    git blame src/a >/dev/null; git add -A; git commit -qm inside; test -z \"$(git status --short)\"";

fn two_commits() -> World {
    let world = World::with(&[("src/a", "one\n")]);
    world.commit();
    world.sh("git commit -q --allow-empty -m second");
    world
}

/// Checks that git works inside, and returns the subjects of the commits that it has.
#[track_caller]
fn log_inside(world: &World, flags: &str) -> Vec<String> {
    let ran = world
        .fix(
            &format!("--scope src --hold --probe 'git status' {flags}"),
            &format!("git log --all --format='log: %s'; {WORKS}"),
        )
        .is("verified");
    let subjects = ran
        .err
        .lines()
        .filter_map(|line| line.strip_prefix("log: "));
    subjects.map(str::to_owned).collect()
}

fn nothing_in_git(world: &World, flags: &str) {
    stays_out(world, flags, EVERYTHING, BLANKED);
}

#[test]
fn no_version_of_a_secret_is_readable_wherever_git_has_it() {
    let add = "echo API_KEY=SECRET > .env; git add -f .env";
    for (how, keeps_history) in [
        (format!("{add}; git commit -qm oops; git rm -q --cached .env; git commit -qm untrack"), false),
        (format!("{add}; git commit -qm oops; git rm -q .env; git commit -qm remove"), false),
        (format!("git checkout -qb other; {add}; git commit -qm oops; git checkout -q main"), false),
        (format!("git checkout -q --detach; {add}; git commit -qm oops; git tag -am t t; git checkout -q main"), false),
        (format!("git checkout -qb o; git commit -q --allow-empty -m o; git checkout -q main; git merge -q --no-ff --no-commit o; {add}; git commit -qm evil; git rm -q .env; git commit -qm remove"), false),
        (format!("{add}; git commit -qm oops; echo MODE=test > .env; git commit -qam harmless"), false),
        ("mkdir far; echo API_KEY=SECRET > far/.env; git add -f far; git commit -qm oops; git sparse-checkout set --sparse-index src".into(), false),
        (format!("{add}; git stash -q"), true),
        (format!("{add}; git commit -qm oops; git rm -q --cached .env; git commit -q --amend --allow-empty -m amended"), true),
        (add.to_owned(), true),
        (format!("{add}; rm .env"), true),
        ("git tag blob $(echo SECRET | git hash-object -w --stdin); git notes add -m SECRET".into(), true),
    ] {
        let world = two_commits();
        world.sh(&how);
        nothing_in_git(&world, "");
        let log = log_inside(&world, "");
        assert_eq!(log.contains(&"second".to_owned()), keeps_history, "{how}: {log:?}");
    }
}

#[test]
fn a_tracked_secret_is_left_out_in_every_index_format() {
    for index in [
        "--index-version 2",
        "--index-version 4",
        "--split-index",
        "--skip-worktree src/prod.env",
    ] {
        let world = two_commits();
        world.sh(&format!(
            "echo SECRET > src/prod.env; git add .; git commit -qm oops; git update-index {index}"
        ));
        stays_out(&world, "", "git show HEAD:src/prod.env", NOT_IN_GIT);
        stays_out(&world, "", "git show :src/prod.env", NOT_IN_GIT);
        assert_eq!(log_inside(&world, "").len(), 1);
        world
            .escrow(&["show"])
            .says("since its history holds src/prod.env");
        for reveal in ["--reveal src/prod.env", "--reveal .git"] {
            assert_eq!(log_inside(&world, reveal).len(), 3);
        }
    }
}

#[test]
fn what_an_earlier_run_copied_is_gone_once_it_is_amended_away() {
    let world = two_commits();
    world.sh("echo SECRET > src/oops; git add .; git commit -qm oops");
    world.change("git show HEAD:src/oops").says("SECRET");
    world.sh("git rm -q src/oops; git commit -q --amend --allow-empty -m amended");
    nothing_in_git(&world, "");
    assert_eq!(log_inside(&world, ""), ["amended", "second", "start"]);
}

#[test]
fn a_long_history_is_copied_once_and_says_so() {
    let world = two_commits();
    world.sh("for n in $(seq 120); do git commit -q --allow-empty -m $n; done");
    let count = "git rev-list --count HEAD";
    world
        .change(count)
        .says("reading git's history")
        .says("122\n");
    for step in ["true", "git commit -q --amend --allow-empty -m amended"] {
        world.sh(step);
        world
            .change(count)
            .never_says("git's history")
            .says("122\n");
    }
    for _ in 0..20 {
        world.sh("git commit -q --allow-empty -m more");
        world.change("git fsck").is("already-satisfied");
    }
    world.escrow(&["gc"]).exits(0);
    assert!(entries(&world.state().join("git")).is_empty());
}

#[test]
fn the_reflog_hooks_logins_and_unknown_files_are_not_there() {
    let world = two_commits();
    world.sh("git remote add origin https://me:SECRET@example.invalid/r
        git config http.extraHeader 'Authorization: SECRET'; git config alias.up '!deploy SECRET'
        echo 'curl -H SECRET' > .git/hooks/pre-push; echo SECRET > .git/notes.txt
        GIT_REFLOG_ACTION='pull https://me:SECRET@example.invalid/r' git commit -q --allow-empty -m third");
    assert_eq!(world.sh("grep -rl SECRET .git").lines().count(), 5);
    nothing_in_git(&world, "");
    stays_out(
        &world,
        "--protect .git/notes.txt",
        "cat .git/notes.txt",
        ABSENT,
    );
    world
        .change("git remote -v")
        .says("https://example.invalid/r");
}

#[test]
fn git_crypts_key_and_files_are_hidden() {
    let world = two_commits();
    world.write(
        ".gitattributes",
        "vault/** filter=git-crypt diff=git-crypt\nvault/README !filter\n",
    );
    world.write("vault/plan.txt", "SECRET\n");
    world.write("vault/README", "shown\n");
    world.write(".git/git-crypt/keys/default", "SECRET");
    let rot13 = "tr A-Z N-ZA-M";
    world.sh(&format!(
        "git config filter.git-crypt.clean '{rot13}'; git config filter.git-crypt.smudge '{rot13}'
        git config filter.git-crypt.required true; git add .; git commit -qm vault"
    ));
    stays_out(&world, "", "cat .git/git-crypt/keys/default", ABSENT);
    stays_out(&world, "", "cat vault/plan.txt", BLANKED);
    stays_out(
        &world,
        "",
        "git cat-file --filters HEAD:vault/plan.txt",
        NOT_IN_GIT,
    );
    world.change("cat vault/README").says("shown");
    assert_eq!(log_inside(&world, "").len(), 1);
}

#[test]
fn git_works_beside_a_hidden_path_or_a_holdout_which_only_the_probes_find_in_it() {
    let world = two_commits();
    world.write("hold/t", "SECRET");
    world.sh("git add .; git commit -qm hold");
    nothing_in_git(&world, "--hide hold");
    assert_eq!(log_inside(&world, "--hide hold").len(), 1);
    assert_eq!(log_inside(&world, "--holdout hold").len(), 1);
    let look = "git show HEAD:hold/t";
    let ran = world
        .fix(
            &format!("--scope src --holdout hold --probe '{look}'"),
            &format!("! {look}; {EVERYTHING}"),
        )
        .is("already-satisfied");
    assert!(!ran.err.contains("SECRET"), "{ran}");
    assert_eq!(ran.column("probes", "tail"), ["SECRET"]);
}

#[test]
fn git_works_with_its_history_in_every_kind_of_clone_and_from_any_folder() {
    for prepare in [
        "git clone -q --shared . ../other",
        "git clone -q --shared . ../between; git clone -q --shared ../between ../other",
        "git worktree add -q --detach ../other",
        "git clone -q --sparse . ../other; git -C ../other sparse-checkout set --sparse-index src",
        "git clone -q --depth 2 file://$PWD ../other",
        "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../other",
        "git init -q --object-format=sha256 ../other; git fast-export main | git -C ../other fast-import --quiet; git -C ../other checkout -q main",
        "git clone -q . ../other; cd ../other; echo staged > src/new; git add src/new; echo later > src/later; git add -N src/later",
    ] {
        let mut world = two_commits();
        world.sh("mkdir far; echo far > far/b; git add far; git commit -qm third");
        world.sh(prepare);
        world.project = world.home.join("other");
        assert_eq!(
            log_inside(&world, "")[..2],
            ["third", "second"],
            "{prepare}"
        );
        let outside = world.sh("git status --short");
        world
            .fix(
                "--scope src --probe true",
                "cd src; echo \"[$(git -C .. status --short)]\"; git log -1",
            )
            .is("already-satisfied")
            .says(&format!("[{}]", outside.trim_end()));
    }
}

#[test]
fn a_repository_with_no_commit_a_merge_in_progress_or_damage_does_not_stop_a_run() {
    let world = World::with(&[("src/a", "one\n")]);
    world.sh("git init -q; git add src");
    world
        .change("git commit -qm first; git show HEAD:src/a")
        .is("already-satisfied")
        .says("one\n");

    let world = two_commits();
    world.sh(
        "git checkout -qb other; echo theirs > src/a; git commit -qam theirs; git checkout -q main
        echo ours > src/a; git commit -qam ours; git merge other || git branch -qD other",
    );
    world
        .change("git show :3:src/a")
        .is("already-satisfied")
        .says("theirs\n");

    world.sh("echo SECRET > .git/HEAD");
    stays_out(&world, "", "cat .git/HEAD", ABSENT);
    world.escrow(&["show"]).says("git could not read it");
}

#[test]
fn git_lfs_has_the_objects_of_the_history_and_no_others() {
    let world = two_commits();
    world.sh("git lfs install --skip-repo; git lfs track '*.bin'; echo old > src/big.bin; git add .; git commit -qm old
        echo new > src/big.bin; git commit -qam new; echo SECRET > src/big.bin; git stash -q");
    nothing_in_git(&world, "");
    world
        .fix(
            "--scope src --hold --probe true",
            "git checkout -q HEAD~ -- src; echo has $(cat src/big.bin)",
        )
        .says("has old\n");
}

#[test]
fn uncommitted_work_is_known_beside_a_file_in_git_lfs() {
    let world = two_commits();
    world.sh("git lfs install --local; git lfs track '*.bin'; echo big > src/x.bin; git add .; git commit -qm big
        echo mine >> src/a; touch -d tomorrow src/x.bin");
    world
        .change("git checkout src/a")
        .is("needs-review")
        .says("your edits were taken back");
}

#[test]
fn a_submodule_without_its_history_does_not_look_modified() {
    let mut world = two_commits();
    world.sh("echo API_KEY=SECRET > .env; git add .env; git commit -qm oops; git rm -q .env; git commit -qm remove
        git init -q ../super; cd ../super; git -c protocol.file.allow=always submodule add -q ../project sub; git commit -qm sub");
    world.project = world.home.join("super");
    world
        .change("echo \"[$(git status --short)]\" $(git -C sub rev-list --count HEAD)")
        .says("[] 1\n");
}
