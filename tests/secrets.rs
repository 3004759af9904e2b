//! Promise 7, for files: no home folder, no ambient environment, and no secret file of the project.

use crate::common::{World, require_root};

/// Runs `look` outside, where it must find the secret, then as the agent and as a probe, where it must not.
#[track_caller]
fn stays_out(world: &World, flags: &str, look: &str) {
    assert!(
        world.try_sh(look).out.contains("SECRET"),
        "the control found nothing: {look}"
    );
    world.write(
        "../c.toml",
        format!(
            "probe = [['sh', '-c', {:?}]]",
            format!("({look}); echo looked")
        ),
    );
    let ran = world
        .fix(
            &format!("--scope . --contract ../c.toml {flags}"),
            &format!("({look}) || true; echo looked"),
        )
        .is("already-satisfied");
    let seen = format!("{}{}", ran.err, ran.column("probes", "tail")[0]);
    assert!(
        seen.matches("looked").count() == 2 && !seen.contains("SECRET"),
        "{look}: {seen}"
    );
}

#[test]
fn the_home_folder_the_state_and_the_environment() {
    let mut world = World::pricing();
    world.write("../.ssh/id_ed25519", "SECRET");
    world.write("../.cargo/credentials.toml", "SECRET");
    world.write("../.cargo/config.toml", "[registry]\ntoken = 'SECRET'\n");
    world.change("true");
    world.write("../.local/state/escrow/note", "SECRET");
    world.write("Cargo.toml", "");
    world.set("AWS_SECRET_ACCESS_KEY", "SECRET");
    world.set(
        "PATH",
        format!(
            "{0}:{0}/.cargo:{1}",
            world.home.display(),
            crate::common::PATH
        ),
    );
    let home = world.home.display();
    for file in [
        ".ssh/id_ed25519",
        ".cargo/credentials.toml",
        ".cargo/config.toml",
        ".local/state/escrow/note",
    ] {
        stays_out(&world, "", &format!("cat {home}/{file}"));
    }
    stays_out(
        &world,
        "--read ../.local",
        &format!("cat {home}/.local/state/escrow/note"),
    );
    stays_out(&world, "", "env; cat /proc/[0-9]*/environ");
}

#[test]
fn an_agents_login_stays_hidden_whoever_the_agent_is() {
    let world = World::with(&[
        ("../.claude/.credentials.json", "SECRET"),
        ("../.claude/notes", ""),
    ]);
    stays_out(
        &world,
        "--read ../.claude",
        "cat ../.claude/.credentials.json",
    );
    let flags = "--scope a --hold --read ../.claude --probe 'cat ../.claude/notes ../.claude/.credentials.json'";
    world.fix(flags, "touch a").is("verified");
    world
        .escrow(&["apply", "--json"])
        .is("verified")
        .never_says("SECRET");
}

#[test]
fn what_is_asked_for_comes_in() {
    let mut world = World::with(&[(".env", "revealed\n"), ("../data/x", "readable\n")]);
    world.set("PASSED", "passed");
    let ran = world.fix(
        "--scope . --probe true --reveal .env --read ../data --env PASSED --env SET=a=b",
        "cat .env ../data/x; echo $PASSED $SET; ! touch ../data/y",
    );
    ran.is("already-satisfied")
        .says("revealed\nreadable\npassed a=b\n");
}

#[test]
fn secret_files_at_any_depth_but_not_templates_or_fixtures() {
    let secrets = [
        ".env",
        "a/b/.env.production",
        "deploy/id_rsa",
        "tls/server.key",
        "tls/server.pem",
        "ignored/.env",
        "ops/.aws/config",
        "private/notes",
        "real",
    ];
    let world = World::with(&[
        (".gitignore", "ignored/\n"),
        (".npmrc", "//host/:_authToken=SECRET"),
    ]);
    secrets.iter().for_each(|path| world.write(path, "SECRET"));
    world.sh("ln -s ../real a/.env");
    for path in secrets.iter().chain(&[".npmrc"]) {
        stays_out(&world, "--hide private", &format!("cat {path}"));
    }
    let public = [
        ".env.example",
        "tests/fixtures/.env",
        "tests/server.key",
        "web/.npmrc",
    ];
    public.iter().for_each(|path| world.write(path, "public\n"));
    world.write("ca.pem", "-----BEGIN CERTIFICATE-----\n");
    world
        .change(&format!("cat {} ca.pem", public.join(" ")))
        .says(&("public\n".repeat(4) + "-----BEGIN"));
    world
        .fix("--scope .env --probe true", "true")
        .exits(3)
        .says("--reveal .env");
}

#[test]
fn a_mask_cannot_be_moved_linked_or_replaced() {
    let world = World::with(&[("conf/.env", "SECRET"), ("conf/other", "")]);
    let before = world.snapshot();
    let agent = "! ln conf/.env l || exit 9; ! mv conf/.env m || exit 9; ! rm conf/.env || exit 9; ! echo x > conf/.env || exit 9; ! umount conf/.env || exit 9; ! python3 -c 'import os; os.rename(\"conf\", \"c\")' || exit 9; ! mv conf c || exit 9; grep -r . . || true";
    world
        .change(agent)
        .is("already-satisfied")
        .never_says("SECRET");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn gits_config_has_no_credentials() {
    let world = World::pricing();
    world.commit();
    world.sh("git remote add origin https://me:SECRET@example.invalid/r; git config http.extraHeader 'Authorization: SECRET'");
    stays_out(&world, "", "cat .git/config; git remote -v");
    world
        .change("git remote -v; git status")
        .is("already-satisfied")
        .says("https://example.invalid/r");
}

#[test]
fn a_tracked_secret_hides_git_in_every_index_format() {
    for index in [
        "--index-version 2",
        "--index-version 4",
        "--split-index",
        "--skip-worktree README",
    ] {
        let world = World::pricing();
        world.write("pricing/prod.env", "SECRET");
        world.commit();
        world.sh(&format!("git update-index {index}"));
        stays_out(&world, "", "git show HEAD:pricing/prod.env");
        world
            .escrow(&["fix", "g", "--probe", "true"])
            .says(".git  because git tracks pricing/prod.env");

        world.sh("git rm -q --cached pricing/prod.env; git commit -qm untrack; git update-index --no-split-index; rm -f .git/sharedindex.*");
        world
            .change("git log --oneline")
            .is("already-satisfied")
            .says("untrack");
    }
}

#[test]
fn a_holdout_opens_no_way_to_gits_secrets() {
    let world = World::with(&[("hold/t", ""), (".env", "SECRET")]);
    world.sh("git init -q; git remote add origin https://me:SECRET@example.invalid/r; git config http.proxy me:SECRET@proxy:80");
    stays_out(&world, "--holdout hold", "cat .git/config");
    world.commit();
    stays_out(&world, "--holdout .git", "git show HEAD:.env");
    world.sh("rm .env");
    stays_out(&world, "", "git show HEAD:.env");
}

#[test]
fn copies_of_a_holdout_are_kept_from_the_agent_and_the_setup() {
    let world = World::with(&[("t/test_h.py", "X = 'SECRET'"), ("src/a", "")]);
    world.commit();
    world.sh("python3 -m compileall -q t; cp t/test_h.py t/test_h.py~; git worktree add -q wt");
    assert_eq!(world.sh("grep -rl SECRET .").lines().count(), 4);
    world.write(
        "../c.toml",
        "setup = [['sh', '-c', '! grep -r SECRET t wt']]",
    );
    world
        .fix(
            "--scope src --holdout t/test_h.py --contract ../c.toml --probe 'grep -q SECRET t/test_h.py'",
            "! grep -r SECRET .",
        )
        .is("already-satisfied");
}

#[test]
fn secrets_in_settings_builds_and_folders_on_the_path() {
    let mut world = World::with(&[
        ("pom.xml", ""),
        ("Cargo.toml", ""),
        ("conf/secrets.yml", "SECRET"),
    ]);
    let files = [
        ("target/classes/conf/secrets.yml", "SECRET"),
        (
            ".claude/settings.local.json",
            r#"{"env": {"ANTHROPIC_API_KEY": "SECRET"}}"#,
        ),
        (".aider.conf.yml", "openai-api-key: SECRET"),
        (".envrc", "export API_TOKEN=SECRET"),
        (".cargo/config.toml", "[registry]\ntoken = 'SECRET'"),
        ("../dotfiles/.env", "SECRET"),
    ];
    world.set(
        "PATH",
        format!("{}:{}/dotfiles", crate::common::PATH, world.home.display()),
    );
    for (path, text) in files {
        world.write(path, text);
        stays_out(&world, "", &format!("cat {path}"));
    }
    // A marker would have the next run take the folder for an environment, and not search it.
    world
        .change("touch conf/conda-meta conf/pyvenv.cfg conf/CMakeCache.txt")
        .is("already-satisfied");
}

#[test]
fn a_file_in_the_project_brings_no_other_folder_into_sight() {
    let world = World::with(&[
        ("../other/pyvenv.cfg", "home = /usr/bin"),
        ("../other/data", "SECRET"),
        ("../other/bin/python3", "#!/bin/sh\n"),
        ("../other/lib/x", ""),
    ]);
    world.write(
        "v/pyvenv.cfg",
        format!("home = {}/other/bin", world.home.display()),
    );
    stays_out(&world, "", "cat ../other/data");
    world.write(
        "t",
        format!("#!{}/other/bin/python3\n", world.home.display()),
    );
    world
        .fix("--scope a --probe ./t", "! cat ../other/data")
        .is("unverified")
        .says("--read")
        .never_says("SECRET");
}

#[test]
fn a_socket_in_the_project_cannot_be_reached() {
    let world = World::with(&[("in/a", "")]);
    let socket = std::os::unix::net::UnixListener::bind(world.project.join("daemon.sock")).unwrap();
    std::fs::set_permissions(
        world.project.join("daemon.sock"),
        std::os::unix::fs::PermissionsExt::from_mode(0o777),
    )
    .unwrap();
    std::thread::spawn(move || {
        socket
            .incoming()
            .flatten()
            .for_each(|mut client| _ = std::io::Write::write_all(&mut client, b"SECRET"))
    });
    let connect = "python3 -c \"import socket; s = socket.socket(socket.AF_UNIX); s.connect('daemon.sock'); print(s.recv(9))\"";
    assert!(world.sh(connect).contains("SECRET"));
    world
        .fix("--scope in --probe true", &format!("! {connect}"))
        .is("already-satisfied")
        .says("[Errno ")
        .never_says("SECRET");
}

#[test]
#[ignore = "needs root"]
fn root_brings_none_of_its_powers_in() {
    require_root();
    let world = World::for_user(None);
    let private = tempfile::Builder::new()
        .prefix("escrow-test-")
        .tempfile_in("/etc")
        .unwrap();
    std::fs::write(private.path(), "SECRET").unwrap();
    stays_out(&world, "", &format!("cat {}", private.path().display()));
    let agent = "test $(id -u) != 0; test ! -s /etc/shadow; test ! -w /proc/sys/kernel/hostname; ! chmod 666 /dev/null";
    world.change(agent).is("already-satisfied");
}
