//! A probe gives the same result inside as outside.

use crate::common::{PATH, World, require_root};

/// A version manager that no profile knows. Its shim falls back to the system's Python, which passes `check.py`.
fn with_unknown_manager(choose: &str) -> World {
    let mut world = World::with(&[
        ("check.py", ""),
        ("Makefile", "check:\n\tpython3 check.py\n"),
    ]);
    let shim = format!(
        "#!/bin/sh\npinned=$HOME/.vers/installs/{choose}/bin/python3\n[ -x \"$pinned\" ] && exec \"$pinned\" \"$@\"\nexec /usr/bin/python3 \"$@\"\n"
    );
    world.write("../.vers/shims/python3", shim);
    world.write("../.vers/global", "3.4\n");
    world.write(
        "../.vers/installs/3.4/bin/python3",
        "#!/bin/sh\n[ \"$1\" = --version ] || { echo too old; exit 9; }\n",
    );
    world.set(
        "PATH",
        format!("{}/.vers/shims:{PATH}", world.home.display()),
    );
    world
}

#[test]
fn a_shim_that_falls_back_is_skipped_before_the_agent_and_the_advice_mends_it() {
    for choose in ["$(cat ~/.vers/global)", "$VERS_PYTHON"] {
        let mut world = with_unknown_manager(choose);
        world.set("VERS_PYTHON", "3.4");
        world.try_sh("python3 check.py").exits(9);
        let flags = "--scope . --probe 'python3 check.py'";
        let ran = world
            .fix(flags, "touch a")
            .is("unverified")
            .says("was not started");
        let advised = ran.column("obstacles", "flag").join(" ");
        world
            .fix(&format!("{flags} {advised}"), "touch a")
            .is("failed")
            .says("too old");
    }
}

#[test]
fn a_shim_is_found_behind_an_interpreter_line_and_a_wrapper() {
    let world = with_unknown_manager("3.4");
    world.write("script", "#!/usr/bin/env python3\n");
    for probe in ["./script", "'make check'", "'timeout 9 python3 check.py'"] {
        let ran = world.fix(&format!("--scope . --probe {probe}"), "touch a");
        ran.is("unverified")
            .says("installs/3.4/bin/python3 outside the sandbox");
    }
    world
        .fix("--scope . --probe 'sh -c true'", "touch a")
        .is("verified");
}

#[test]
fn a_shim_that_cannot_be_followed_is_uncertainty() {
    let mut world = World::new();
    world.write("../bin/tool", "#!/bin/sh\n[ \"$1\" = check ]\n");
    world.set("PATH", format!("{}/bin:{PATH}", world.home.display()));
    let ran = world.fix("--scope . --probe 'tool check'", "touch a");
    ran.is("verified")
        .says("cannot tell whether this leads to the same program");
}

#[test]
fn the_sandbox_that_follows_a_shim_can_change_and_reach_nothing() {
    let mut world = World::new();
    let socket = world.home.join("socket");
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    std::os::unix::fs::chown(&socket, world.user, None).unwrap();
    let connect =
        format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect({socket:?})'");
    let home = world.home.display().to_string();
    world.write(
        "../bin/tool",
        format!("#!/bin/sh\ntouch {home}/mark mark\n{connect}\nexit 0\n"),
    );
    world.set("PATH", format!("{home}/bin:{PATH}"));
    world
        .fix("--scope src --probe tool", "true")
        .is("already-satisfied");
    assert!(!world.has("../mark") && !world.has("mark") && listener.accept().is_err());
    world.sh("tool");
    assert!(world.has("../mark") && listener.accept().is_ok());
}

#[test]
fn no_call_of_a_probe_is_interrupted() {
    const SCRIPT: &str = "
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(3000):
    os.mkdir('/tmp/d%d' % os.getpid())
    os.rmdir('/tmp/d%d' % os.getpid())
signal.setitimer(signal.ITIMER_REAL, 0)
";
    let world = World::with(&[("calls.py", SCRIPT)]);
    world.sh("python3 calls.py");
    let ran = world
        .fix("--scope . --probe 'python3 calls.py'", "touch a")
        .is("verified");
    assert_eq!(ran.column("probes", "before"), ["pass"]);
}

#[test]
fn a_probe_can_rename_and_remake_installed_folders_unobserved() {
    let world = World::with(&[
        ("package.json", "{}"),
        ("node_modules/old/a", "1"),
        (
            "check",
            "#!/bin/sh -e\npython3 -c 'import os; os.rename(\"node_modules/old\", \"node_modules/new\")'\nrm -r node_modules\nmkdir node_modules\n",
        ),
    ]);
    world
        .fix("--scope src --probe ./check", "mkdir src; touch src/a")
        .is("verified");
    assert!(world.has("node_modules/old/a"));
}

#[test]
fn what_escrow_adds_to_pytest_changes_no_result() {
    let world = World::with(&[
        (
            "test_a.py",
            "def test_a(record_property):\n    record_property('a', 1)\n",
        ),
        ("test_b.py", "def test_b():\n    pass\n"),
    ]);
    for options in ["", "-p no:cacheprovider", "-p no:junitxml test_b.py"] {
        let probe = format!("python3 -B -m pytest -W error {options}");
        world
            .fix(
                &format!("--scope src --hold --probe '{probe}'"),
                "mkdir src; touch src/a",
            )
            .is("verified");
        world.sh(&format!("{probe}; rm -rf .pytest_cache"));
    }
}

#[test]
fn the_user_has_their_own_name() {
    let mut world = World::for_user(None);
    world.set("USER", "not-this");
    let name = world.sh("id -un");
    world
        .change("{ id -un; echo $USER; } > names")
        .is("verified");
    assert_eq!(world.read("names"), name.repeat(2));
}

#[test]
#[ignore = "needs root"]
fn the_hosts_ordinary_files_work() {
    require_root();
    let world = World::for_user(None);
    world.write(
        "check",
        "#!/bin/sh -e
node -e 'const s = require(\"net\").createServer().listen(0, \"localhost\", () => { s.close(); })'
[ \"$(getent ahosts localhost | cut -d' ' -f1 | sort -u)\" = 127.0.0.1 ]
grep -q nameserver /etc/resolv.conf
ssh -G example.invalid | grep -q '^port 2222'
[ \"$(cat /sys/class/net/lo/mtu)\" = 65536 ]
",
    );
    let host = "
        mount -t tmpfs none /run; mkdir /run/up /run/work /run/resolve
        mount -t overlay -o lowerdir=/etc,upperdir=/run/up,workdir=/run/work none /etc
        rm /etc/hosts; printf '127.0.0.1 localhost\\n::1 ip6-localhost\\n' > /etc/hosts
        echo nameserver 127.0.0.53 > /run/resolve/stub; ln -sf ../run/resolve/stub /etc/resolv.conf
        mkdir -p /etc/ssh/ssh_config.d; echo Port 2222 > /etc/ssh/ssh_config.d/a.conf
        chown -R 65534:65534 $HOME
        as_user() { setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"; }
        as_user ./check
        as_user $ESCROW fix g --scope . --probe ./check --run --json -- touch a";
    world.write("../host", host);
    world.try_sh("unshare -m sh -e ../host").is("verified");
}

#[test]
fn git_works_wherever_its_folder_is() {
    for layout in [
        "git init -q --separate-git-dir ../elsewhere",
        "mv .git ../elsewhere; ln -s ../elsewhere .git",
        "git clone -q --bare . ../origin; rm -rf .git src; git clone -q --shared ../origin .",
    ] {
        let world = World::with(&[("src/a", "1\n")]);
        world.commit();
        world.sh(layout);
        let look = "cd src; git status --short; git log --format=%s > log";
        world
            .fix("--scope src --probe 'git -C src status'", look)
            .is("verified");
        assert_eq!(world.read("src/log"), "start\n", "{layout}");
    }
}

#[test]
#[ignore = "needs root"]
fn git_works_in_a_worktree_whose_repository_has_another_group() {
    require_root();
    let mut world = World::with(&[("src/a", "1\n")]);
    world.commit();
    world.sh("git worktree add -q ../tree");
    for entry in walkdir::WalkDir::new(&world.home).min_depth(1) {
        std::os::unix::fs::lchown(entry.unwrap().path(), None, Some(4242)).unwrap();
    }
    world.project = world.home.join("tree");
    let commit = "echo 2 > src/a; git commit -qam second; git log --format=%s > src/log";
    world
        .fix("--scope src --probe 'git status'", commit)
        .is("verified");
    assert_eq!(world.read("src/log"), "second\nstart\n");
}

#[test]
fn a_profiles_cache_is_found_by_the_home_folder_and_stays_as_it_was() {
    let world = World::with(&[
        ("../.cache/ms-playwright/chromium-1/chrome", "warm"),
        ("../.cache/ms-playwright/mcp-chrome/Cookies", "secret"),
        ("../.cache/pre-commit/db.db", "warm"),
        (".pre-commit-config.yaml", ""),
    ]);
    let look = "c=~/.cache; cat $c/ms-playwright/*/* $c/pre-commit/db.db > seen; echo new > $c/pre-commit/db.db";
    world.change(look).is("verified");
    assert_eq!(world.read("seen"), "warmwarm");
    assert_eq!(world.read("../.cache/pre-commit/db.db"), "warm");
}

#[test]
fn probes_given_as_lists_keep_their_characters_and_their_place() {
    let world = World::with(&[("a", "A|B\n")]);
    world
        .fix("--scope . --probe 'grep -F A|B a'", "true")
        .exits(3)
        .says("--probe-argv '[");
    world
        .fix("--scope . --probe-argv 'grep a'", "true")
        .exits(3)
        .says("JSON list");
    world
        .fix("--scope . --probe-argv '[]'", "true")
        .exits(3)
        .says("empty");
    let ran = world.fix(
        r#"--scope . --probe true --probe-argv '["grep", "-F", "A|B", "a"]' --probe ls"#,
        "touch b",
    );
    let probes = ran.is("verified").json()["probes"].clone();
    assert_eq!(
        probes[1]["argv"],
        serde_json::json!(["grep", "-F", "A|B", "a"])
    );
    assert_eq!(probes[2]["argv"][0], "ls");
}

#[test]
fn suggest_offers_the_tests_of_vitest_and_mocha() {
    for (runner, test, offer) in [
        (
            "vitest",
            "src/cart.test.ts",
            "npx vitest run src/cart.test.ts",
        ),
        ("mocha", "test/cart.js", "mocha test/cart.js"),
    ] {
        let manifest = format!(r#"{{"scripts": {{"test": "{runner}"}}}}"#);
        let world = World::with(&[
            ("package.json", &manifest),
            ("src/cart.ts", ""),
            (test, ""),
            ("src/__snapshots__/cart.test.ts.snap", ""),
        ]);
        world.commit();
        world.write("src/cart.ts", "edited");
        world
            .escrow(&["suggest"])
            .exits(0)
            .says(offer)
            .never_says(".snap");
    }
}

#[test]
fn a_tests_own_repository_starts_on_the_users_default_branch() {
    let world = World::with(&[("../.gitconfig", "[init]\ndefaultBranch = trunk\n")]);
    world
        .change("git init -q /tmp/new; git -C /tmp/new branch --show-current > branch")
        .is("verified");
    assert_eq!(world.read("branch"), "trunk\n");
}
