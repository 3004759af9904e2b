//! What the host runs without being asked never merges unseen.

use crate::common::World;

fn write(path: &str) -> String {
    format!("mkdir -p $(dirname {path}); echo '# new' >> {path}")
}

#[test]
fn a_folder_that_git_would_take_for_a_repository_is_a_violation() {
    let config = r"printf '[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = touch ran && false\n' > config";
    let make = format!(
        "cd src/util; mkdir -p objects refs; touch objects/a refs/a; {config}; echo ref: refs/heads/main > HEAD"
    );
    let start = || World::with(&[("src/util/a", "")]);
    start().sh(&format!("{make}; git status; test -e ran"));

    let world = start();
    let before = world.snapshot();
    let violations =
        ["HEAD", "config", "objects/a", "refs/a"].map(|name| format!("src/util/{name}"));
    world
        .change(&make)
        .is("violation")
        .lists("violations", &violations.each_ref().map(String::as_str));
    assert_eq!(world.snapshot(), before);

    // Nor can it be put together over two runs.
    world.change(&format!("{make}; rm HEAD")).is("verified");
    world
        .change("echo ref: refs/heads/main > src/util/HEAD")
        .is("violation");
    world
        .change("cd src; touch HEAD; echo util > commondir")
        .is("violation");
}

#[test]
fn the_hooks_that_git_really_runs_are_protected() {
    for (set_up, path) in [
        (
            "git config core.hooksPath tools/hooks",
            "tools/hooks/pre-commit",
        ),
        (
            "git config --global core.hooksPath tools/hooks",
            "tools/hooks/pre-push",
        ),
        ("git config core.hooksPath not/yet", "not/yet/pre-commit"),
        (
            "ln -s ../../tools/hooks/pre-commit .git/hooks/",
            "tools/hooks/pre-commit",
        ),
        (
            "rm -r .git/hooks; ln -s ../tools/hooks .git/hooks",
            "tools/hooks/pre-commit",
        ),
        ("git config include.path ../tools/config", "tools/config"),
    ] {
        let world = World::with(&[
            ("tools/hooks/pre-commit", "#!/bin/sh\n"),
            ("tools/config", ""),
        ]);
        world.commit();
        world
            .fix("--scope . --hold --probe true", &write(path))
            .is("verified");
        world.sh(set_up);
        let before = world.snapshot();
        world
            .change(&format!("{} || true", write(path)))
            .says("protected");
        assert_eq!(world.snapshot(), before, "{set_up}");
    }
}

#[test]
fn configuration_instructions_and_install_scripts_are_held_and_listed_first() {
    let paths = [
        ".cargo/config.toml",
        ".cursor/rules/a.mdc",
        ".devcontainer/devcontainer.json",
        ".gitattributes",
        ".gitmodules",
        ".idea/workspace.xml",
        ".pre-commit-config.yaml",
        ".vscode/settings.json",
        "AGENTS.md",
        "docs/CLAUDE.md",
        "escrow.toml",
        "mise.toml",
        "opencode.json",
        "setup.py",
    ];
    let world = World::with(&[("a", "")]);
    let agent = paths.map(write).join("; ");
    world
        .change(&format!("{agent}; echo b > a"))
        .is("needs-review")
        .lists("runs_on_host", &paths);
    let text = world.escrow(&["show"]).out;
    assert!(text.find("run or obey").unwrap() < text.find("Changes made").unwrap());

    world
        .fix(
            "--scope AGENTS.md --scope .vscode --probe true",
            &[paths[7], paths[8]].map(write).join("; "),
        )
        .is("verified");
}

#[test]
fn in_a_manifest_only_the_keys_that_run_count() {
    let world = World::with(&[
        (
            "package.json",
            r#"{"version": "1", "scripts": {"prepare": "node tools/prepare.js src/a.js"}}"#,
        ),
        ("tools/prepare.js", ""),
        ("src/a.js", ""),
    ]);
    world
        .change("sed -i s/1/2/ package.json; echo 1 > src/a.js")
        .is("verified");
    world
        .change(r#"sed -i 's/"prepare"/"postinstall": "x", &/' package.json"#)
        .is("needs-review")
        .says("it changes scripts.postinstall");
    world.change("echo 1 > tools/prepare.js").is("needs-review");
    world.escrow(&["apply"]).exits(0);
}

#[test]
fn what_a_link_or_a_hook_leads_to_is_held_and_so_is_unignoring_a_hidden_file() {
    let world = World::with(&[
        ("docs/rules.md", ""),
        ("tools/lint", ""),
        (".gitignore", "*.sql\n"),
        ("dump.sql", ""),
    ]);
    world.commit();
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nexec sh tools/lint\n");
    world.sh("ln -s docs/rules.md CLAUDE.md");
    world.change("echo '*.log' >> .gitignore").is("verified");
    world
        .change("echo x | tee docs/rules.md tools/lint .gitignore")
        .is("needs-review")
        .lists(
            "runs_on_host",
            &[".gitignore", "docs/rules.md", "tools/lint"],
        );
}
