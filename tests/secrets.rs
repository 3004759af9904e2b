//! Promise 7, for files: no home folder, no ambient environment, and no secret file of the project.

use crate::common::secret::{ABSENT, BLANKED, stays_out};
use crate::common::{PATH, World, attempt, require_root};
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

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
        format!("{0}:{0}/.cargo:{1}", world.home.display(), PATH),
    );
    let home = world.home.display();
    for (file, instead) in [
        (".ssh/id_ed25519", ABSENT),
        (".cargo/credentials.toml", BLANKED),
        (".cargo/config.toml", BLANKED),
        (".local/state/escrow/note", ABSENT),
    ] {
        stays_out(&world, "", &format!("cat {home}/{file}"), instead);
    }
    stays_out(
        &world,
        "--read ../.local",
        &format!("cat {home}/.local/state/escrow/note"),
        ABSENT,
    );
    stays_out(&world, "", "env; cat /proc/self/environ", BLANKED);
    // Of all the processes in a sandbox, only pid 1 is closed to the others.
    let look = "cat /proc/[0-9]*/environ || true";
    world.write("look", format!("#!/bin/sh\n{look}\n"));
    world
        .fix("--scope . --probe ./look", look)
        .is("already-satisfied")
        .says("/proc/1/environ: Permission denied")
        .never_says("SECRET");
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
        BLANKED,
    );
    let flags = "--scope a --hold --read ../.claude \
                 --probe 'cat ../.claude/notes ../.claude/.credentials.json'";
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
    let write_data = attempt(&["open('../data/y', 'w')"]);
    world
        .try_sh(&format!("{write_data}; rm ../data/y"))
        .tried(&["ok"]);
    let ran = world.fix(
        "--scope . --probe true --reveal .env --read ../data --env PASSED --env SET=a=b",
        &format!("cat .env ../data/x; echo $PASSED $SET; {write_data}"),
    );
    ran.is("already-satisfied")
        .tried(&["EROFS"])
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
    for path in secrets {
        world.write(path, "SECRET");
    }
    world.sh("ln -s ../real a/.env");
    for path in secrets.iter().chain(&[".npmrc"]) {
        // A hidden folder is empty.
        let is_in_hidden_folder =
            ["ignored/.env", "ops/.aws/config", "private/notes"].contains(path);
        let instead = if is_in_hidden_folder { ABSENT } else { BLANKED };
        stays_out(&world, "--hide private", &format!("cat {path}"), instead);
    }
    let public = [
        ".env.example",
        "tests/fixtures/.env",
        "tests/server.key",
        "web/.npmrc",
    ];
    for path in public {
        world.write(path, "public\n");
    }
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
    let start = || World::with(&[("conf/.env", "SECRET"), ("conf/other", "")]);
    for (statement, errno) in [
        ("os.link('conf/.env', 'l')", "EXDEV"),
        ("os.rename('conf/.env', 'm')", "EBUSY"),
        ("os.unlink('conf/.env')", "EBUSY"),
        ("open('conf/.env', 'w')", "EROFS"),
        ("os.rename('conf', 'c')", "EBUSY"),
    ] {
        let script = attempt(&[statement]);
        start().try_sh(&script).tried(&["ok"]);
        let world = start();
        let before = world.snapshot();
        world
            .change(&format!("{script}; find . -type f -exec cat {{}} +"))
            .lists("changes", &[])
            .tried(&[errno])
            .never_says("SECRET");
        assert_eq!(world.snapshot(), before, "{statement}");
    }

    // `mv` copies and deletes when it is told EXDEV.
    start().sh("mv conf c");
    let world = start();
    let before = world.snapshot();
    world
        .change("mv conf c || find . -type f -exec cat {} +")
        .is("needs-review")
        .says("Device or resource busy")
        .never_says("SECRET");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn a_mask_cannot_be_unmounted() {
    let world = World::with(&[("conf/.env", "SECRET")]);
    let unmount = attempt(&["import ctypes
if ctypes.CDLL(None, use_errno=True).umount(b'conf/.env'): raise OSError(ctypes.get_errno(), '')"]);
    let control = format!("mount --bind /dev/null conf/.env; {unmount}");
    let control = shlex::try_quote(&control).unwrap();
    world
        .try_sh(&format!("unshare -Urm sh -ec {control}"))
        .tried(&["ok"]);
    world
        .change(&format!("{unmount}; cat conf/.env"))
        .is("already-satisfied")
        .tried(&["EPERM"])
        .never_says("SECRET");
}

#[test]
fn copies_of_a_holdout_are_kept_from_the_agent_and_the_setup() {
    let world = World::with(&[("t/test_h.py", "X = 'SECRET'"), ("src/a", "")]);
    world.commit();
    world.sh("python3 -m compileall -q t; cp t/test_h.py t/test_h.py~; git worktree add -q wt");
    assert_eq!(world.sh("grep -rl SECRET .").lines().count(), 4);
    // grep exits 1 when it has read everything and found nothing, and 2 after an error.
    let setup = "grep -r SECRET t wt; test $? = 1";
    world.write("../c.toml", format!("setup = [['sh', '-c', '{setup}']]"));
    let flags = "--scope src --holdout t/test_h.py --contract ../c.toml \
                 --probe 'grep -q SECRET t/test_h.py'";
    world
        .fix(flags, "grep -r SECRET . || echo grep exited $?")
        .is("already-satisfied")
        .says("grep exited 1\n");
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
        format!("{}:{}/dotfiles", PATH, world.home.display()),
    );
    for (path, text) in files {
        world.write(path, text);
        let instead = if path.starts_with("target") {
            ABSENT
        } else {
            BLANKED
        };
        stays_out(&world, "", &format!("cat {path}"), instead);
    }
    // A marker would have the next run take the folder for an environment, and not search it.
    world
        .change("touch conf/conda-meta conf/pyvenv.cfg conf/CMakeCache.txt")
        .is("needs-review")
        .lists("changes", &[]);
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
    stays_out(&world, "", "cat ../other/data", ABSENT);
    world.write(
        "t",
        format!("#!{}/other/bin/python3\n", world.home.display()),
    );
    world
        .fix(
            "--scope a --probe ./t",
            &attempt(&["open('../other/data')"]),
        )
        .is("unverified")
        .says("was not started")
        .says("--read")
        .never_says("SECRET");
}

#[test]
fn a_socket_in_the_project_cannot_be_reached() {
    let world = World::with(&[("in/a", "")]);
    let path = world.project.join("daemon.sock");
    let socket = UnixListener::bind(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
    std::thread::spawn(move || {
        for mut client in socket.incoming().flatten() {
            _ = client.write_all(b"SECRET");
        }
    });
    let connect =
        attempt(&["s = socket.socket(socket.AF_UNIX); s.connect('daemon.sock'); print(s.recv(9))"]);
    world.try_sh(&connect).tried(&["ok"]).says("SECRET");
    world
        .fix("--scope in --probe true", &connect)
        .is("already-satisfied")
        .tried(&["ECONNREFUSED"])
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
    fs::write(private.path(), "SECRET").unwrap();
    stays_out(
        &world,
        "",
        &format!("cat {}", private.path().display()),
        BLANKED,
    );

    // The control has a device of its own, so that the host's is left alone.
    let chmod = |device: &str| attempt(&[&format!("os.chmod('{device}', 0o666)")]);
    world
        .try_sh(&format!("mknod ../null c 1 3; {}", chmod("../null")))
        .tried(&["ok"]);
    let agent = format!(
        "test $(id -u) != 0; test ! -s /etc/shadow; test ! -w /proc/sys/kernel/hostname; {}",
        chmod("/dev/null")
    );
    world
        .change(&agent)
        .is("already-satisfied")
        .tried(&["EROFS"]);
}
