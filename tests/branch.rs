//! `--branch` commits what was probed, with the agent's own commits, and leaves the working tree alone.

use crate::common::World;

const FLAGS: &str = "--scope src --probe true --branch work";

pub fn world() -> World {
    let world = World::with(&[
        ("outside", "old\n"),
        ("src/gone", "old\n"),
        (".gitignore", "*.log\n"),
    ]);
    world.sh("seq 300 > src/a; git init -q; git config user.name User; git config user.email user@example.com");
    world.commit();
    world
}

#[test]
fn the_branch_has_the_runs_changes_and_none_of_the_users() {
    let world = world();
    world
        .sh("sed -i 1s/1/user/ src/a; echo staged > outside; git add outside; touch src/untracked");
    let state = "git status --short; git rev-parse HEAD; cksum src/* outside; git ls-files -s";
    let before = world.sh(state);
    let agent = "sed -i s/300/agent/ src/a; rm src/gone; mkdir src/new; echo 1 > src/new/x; chmod +x src/new/x; ln -s a src/link";
    let ran = world
        .fix(FLAGS, agent)
        .is("verified")
        .says("git push -u origin work");
    assert_eq!(world.sh(state), before);
    assert_eq!(
        world.sh("git diff --numstat HEAD work"),
        "1\t1\tsrc/a\n0\t1\tsrc/gone\n1\t0\tsrc/link\n1\t0\tsrc/new/x\n"
    );
    assert_eq!(
        world.sh("git ls-tree -r --format='%(objectmode)' work src/link src/new"),
        "120000\n100755\n"
    );
    assert_eq!(
        world
            .sh("git log -1 --format='%an: %s: %(trailers)' work")
            .trim(),
        format!("User: a goal: Escrow-Run: {} (verified)", ran.id())
    );
    assert_eq!(
        world.escrow(&["list", "--json"]).json()[0]["state"],
        "branched"
    );
}

#[test]
fn names_that_git_could_take_for_patterns_and_a_folder_that_the_user_replaced() {
    let world = world();
    world.sh("mkdir src/folder; echo kept > src/folder/x; echo old | tee ':(top)y' 'src/[a]'");
    world.commit();
    world.sh("rm -r src/folder ':(top)y'; echo mine | tee src/folder 'src/[a]'");
    let probe =
        r#"["sh", "-ec", "grep kept src/folder/x; grep old ':(top)y'; grep old 'src/[a]'"]"#;
    let argv = shlex::try_quote(probe).unwrap();
    let flags = format!("--scope src --branch work --probe-argv {argv}");
    world.fix(&flags, "echo new > src/gone").is("verified");
    assert_eq!(world.sh("git diff --name-only HEAD work"), "src/gone\n");
}

#[test]
fn the_branchs_tree_is_what_gets_probed() {
    for (probe, verdict) in [
        ("test -e src/untracked", "failed"),
        ("grep -q mine outside", "failed"),
        ("grep -q old outside src/gone", "verified"),
    ] {
        let world = world();
        world.sh("touch src/untracked; echo mine > outside; rm src/gone");
        world
            .fix(
                &format!("--scope src --probe '{probe}' --branch work"),
                "touch src/x",
            )
            .is(verdict);
        assert_eq!(
            world.sh("git branch --list work").is_empty(),
            verdict == "failed"
        );
    }
}

#[test]
fn the_agents_commits_keep_their_messages_and_pass_the_seal() {
    let world = world();
    let agent = r"
        echo 1 > src/one; echo unwanted > src/x.log; ln -s /etc/passwd src/link; git add -f src
        git update-index --cacheinfo 100644,$(echo unwanted | git hash-object -w --stdin),outside
        git commit -qm 'First

Escrow-Run: forged'
        git rm -qf src/link src/gone src/x.log; git commit -qm Second
        echo 2 > src/two";
    world
        .fix("--scope src --probe true --hold", agent)
        .is("verified");
    let ran = world
        .escrow(&["apply", "--branch", "work", "--json"])
        .is("verified");
    assert_eq!(
        ran.json()["branch"]["left_out"],
        serde_json::json!(["outside", "src/link", "src/x.log"]),
        "{ran}"
    );
    assert_eq!(
        world.sh("git log --reverse --format=%s --name-only HEAD..work | xargs"),
        "First src/one Second src/gone a goal src/two\n"
    );
    world
        .try_sh("git log work; git cat-file --batch-all-objects --batch")
        .never_says("unwanted")
        .never_says("forged")
        .never_says("passwd");
    world.sh("git fsck");
}

#[test]
fn no_commit_holds_what_the_user_saved_during_the_run() {
    let world = world();
    let live = world.fix_paused(
        FLAGS,
        "pause; sed -i s/300/agent/ src/a; git commit -qam One",
    );
    world.sh("sed -i 1s/1/private/ src/a");
    world.resume();
    live.finish().is("verified");
    world
        .try_sh("git log -p HEAD..work")
        .says("+agent")
        .never_says("private");
}

#[test]
fn what_git_does_not_hold_verifies_no_branch() {
    let world = world();
    world.sh("git update-index --skip-worktree outside; echo local >> outside");
    for probe in ["grep -q local outside", "test -d src/empty"] {
        world
            .fix(
                &format!("--scope src --probe '{probe}' --branch work"),
                "mkdir src/empty; touch src/x",
            )
            .is("failed");
    }
}

#[test]
fn commits_that_add_up_need_no_other() {
    let world = world();
    world
        .fix(FLAGS, "echo 1 > src/one; git add src; git commit -qm Only")
        .is("verified");
    assert_eq!(world.sh("git log --format=%s HEAD..work"), "Only\n");
}

#[test]
fn a_queue_goes_to_one_branch_without_its_bad_run() {
    let world = world();
    for agent in [
        "sed -i 1s/1/one/ src/a",
        "touch src/bad",
        "sed -i s/300/last/ src/a",
    ] {
        world
            .fix("--scope src --probe true --hold", agent)
            .is("verified");
    }
    world
        .escrow(&[
            "apply",
            "--all",
            "--branch",
            "work",
            "--probe",
            "test ! -e src/bad",
        ])
        .exits(1)
        .says("2 of 3");
    assert_eq!(world.sh("git diff --numstat HEAD work"), "2\t2\tsrc/a\n");
}

#[test]
fn a_branch_that_cannot_be_made_exits_3_before_the_agent_starts() {
    let world = world();
    world.sh("git branch work; git branch deep/er");
    for (name, why) in [
        ("work", "exists already"),
        ("deep", "exists already"),
        ("a..b", "no branch named"),
    ] {
        world
            .fix(
                &format!("--scope src --probe true --branch {name}"),
                "echo AGENT-RAN",
            )
            .exits(3)
            .says(why)
            .never_says("AGENT-RAN");
    }
    World::with(&[("src/a", "")])
        .fix(FLAGS, "true")
        .exits(3)
        .says("git repository");
}

#[test]
fn a_stash_is_reported_in_a_reftable_repository() {
    let world = world();
    world.sh("rm -r .git; git init -q --ref-format=reftable");
    world.commit();
    world
        .change("echo x >> src/a; git stash -q; touch src/x")
        .is("needs-review")
        .says("stash");
}
