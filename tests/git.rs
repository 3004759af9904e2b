//! Git works inside, and the real `.git` never changes.

use crate::common::{World, snapshot};

const USE_GIT: &str = r#"
    echo two >> src/a
    git status --short | grep -qx ' M src/a'
    git diff | grep -qx +two
    git add src/a
    git commit -qm inside
    git log --oneline | grep -q inside
    test -z "$(git status --short)""#;

/// Makes the project a submodule of a new repository beside it.
const MAKE_SUPER: &str = "
    git init -q ../super; cd ../super
    git -c protocol.file.allow=always submodule add -q ../project sub
    git commit -qm sub";

#[test]
fn in_a_repository_a_linked_worktree_and_a_submodule() {
    for (prepare, folder) in [
        ("true", "project"),
        ("git worktree add -q ../linked", "linked"),
        (MAKE_SUPER, "super/sub"),
    ] {
        let mut world = World::with(&[("src/a", "one\n"), ("README", "")]);
        world.commit();
        world.sh(prepare);
        world.project = world.home.join(folder);
        let git_folders = || {
            snapshot(&world.home)
                .into_iter()
                .filter(|(path, _)| {
                    path.iter().any(|name| name == ".git") && !path.starts_with(".local")
                })
                .collect::<Vec<_>>()
        };
        let before = git_folders();
        let ran = world
            .fix(
                "--scope src --probe 'git diff --quiet HEAD -- README'",
                USE_GIT,
            )
            .is("verified");
        ran.lists("changes", &["src/a"])
            .lists("blocked", &[])
            .never_says("left a commit");
        assert_eq!(git_folders(), before, "{folder}");
    }
}

#[test]
fn a_submodule_inside_the_project() {
    let mut world = World::with(&[("src/a", "one\n")]);
    world.commit();
    world.sh(MAKE_SUPER);
    world.project = world.home.join("super");
    world
        .fix(
            "--scope sub/src --probe true",
            &format!("cd sub; {USE_GIT}"),
        )
        .is("verified")
        .lists("changes", &["sub/src/a"]);
}

#[test]
fn a_folder_can_be_renamed_also_between_scopes() {
    let world = World::with(&[
        ("src/old/a", "a\n"),
        ("src/old/deep/b", "b\n"),
        ("src/other/c", "c\n"),
        ("lib/d", "d\n"),
    ]);
    world.commit();
    let agent = r#"git mv src/old src/new
        python3 -c 'import os; os.rename("src/other", "lib/other"); os.rename("lib/d", "src/d")'"#;
    world
        .fix(
            "--scope src --scope lib --probe 'test -f src/new/deep/b'",
            agent,
        )
        .is("verified");
    world
        .escrow(&["show"])
        .says("R lib/d -> src/d")
        .says("R src/old/deep/b -> src/new/deep/b")
        .says("R src/other/c -> lib/other/c");
    assert_eq!(
        world.sh("find src lib -type f | sort | xargs"),
        "lib/other/c src/d src/new/a src/new/deep/b\n"
    );
}

#[test]
fn a_file_in_the_project_cannot_bring_another_repository_in() {
    let mut world = World::with(&[("private", "SECRET")]);
    world.commit();
    world.project = world.home.join("other");
    world.write(
        ".git",
        format!("gitdir: {}/project/.git\n", world.home.display()),
    );
    assert_eq!(world.sh("git show HEAD:private"), "SECRET");
    world
        .change("git show HEAD:private || echo git exited $?")
        .is("already-satisfied")
        .says("fatal: not a git repository")
        .says("git exited 128")
        .never_says("SECRET");
}

#[test]
fn a_repositorys_own_settings_run_nothing_outside_a_sandbox() {
    let world = World::with(&[("a", "one"), (".gitattributes", "* filter=x\n")]);
    world.commit();
    world.sh(r#"git config core.fsmonitor "touch $HOME/ran; false"
        git config filter.x.clean "touch $HOME/ran; cat"
        echo two > a"#);
    world.change("touch b").is("verified");
    assert!(!world.has("../ran"));
    world.sh("git status; test -e ../ran");
}
