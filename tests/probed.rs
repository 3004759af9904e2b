//! Promise 4: probes see the project plus exactly the bytes that will merge, and nothing else that the agent wrote.

use crate::common::{FIX, PATH, SUITE, World, attempt, server::Server};

#[test]
fn nothing_but_the_candidate_reaches_a_probe() {
    let world = World::with(&[
        ("package.json", "{}"),
        ("Cargo.toml", ""),
        ("node_modules/dep", "real"),
        (".gitignore", "*.local\nnode_modules\n"),
        ("src/a", ""),
    ]);
    world.commit();
    let places = "node_modules/x target/x src/x.local src/x.pyc .git/x \
                  /tmp/x /var/tmp/x /dev/shm/x /run/x ~/x";
    let clean = format!(
        "#!/bin/sh -e
        grep -q real node_modules/dep
        for f in {places}; do [ ! -e $f ]; done
        [ -s src/a ]"
    );
    world.write("clean", clean);
    let agent = format!(
        "echo poison > node_modules/dep
        for f in {places} src/a; do echo x > $f; done
        ./clean || echo clean exited $?"
    );
    world
        .fix("--scope src --probe ./clean", &agent)
        .is("verified")
        .says("clean exited 1\n")
        .lists("changes", &["src/a"]);
}

#[test]
fn what_one_probe_writes_reaches_neither_another_nor_the_project() {
    let world = World::with(&[("package.json", "{}"), ("node_modules/dep", ""), ("a", "")]);
    let once = "#!/bin/sh -e
        for f in node_modules/mark /tmp/mark beside; do [ ! -e $f ]; touch $f; done";
    world.write("once", once);
    let ran = world
        .fix(
            "--scope a --probe ./once --probe ./once --probe ./once",
            "echo x > a",
        )
        .is("verified");
    assert_eq!(ran.column("probes", "before"), ["pass"; 3]);
    assert_eq!(ran.column("probes", "view"), ["writable"; 3]);
    assert!(!world.has("node_modules/mark"));
    assert!(!world.has("beside"));
}

#[test]
fn a_probe_is_read_only_until_it_needs_more_and_may_never_alter_the_source() {
    let world = World::with(&[("a", "old"), ("mend", "#!/bin/sh -e\necho fixed > a\n")]);
    let write = attempt(&["open('beside', 'w')"]);
    world.write("try", format!("#!/bin/sh\n{write}\ntest ! -e beside\n"));
    let ran = world
        .fix("--scope b --probe ./try", "touch b")
        .is("verified");
    assert_eq!(ran.column("probes", "view"), ["read-only"]);
    assert_eq!(ran.column("probes", "tail"), ["tried: EROFS"]);
    let ran = world
        .fix("--scope c --probe ./try --probe-writable", "touch c")
        .is("failed");
    assert_eq!(ran.column("probes", "tail"), ["tried: ok"]);
    world
        .fix("--scope c --probe ./mend", "touch c")
        .is("unverified")
        .says("it alters a,");
    world
        .fix("--scope c --probe 'rm c'", "touch c")
        .is("unverified")
        .says("it alters c,");
    assert_eq!(world.read("a"), "old");
}

#[test]
fn a_same_size_edit_in_the_same_second_does_not_run_the_old_bytecode() {
    let world = World::with(&[
        ("m.py", "X = 1\n"),
        (
            "check.py",
            "import m, sys\nsys.exit(m.X != int(sys.argv[1]))\n",
        ),
    ]);
    // The stamp that the edit would get, were it made at once.
    world.sh("touch -d '+2 seconds' m.py; python3 check.py 1; test -d __pycache__");
    let agent = "cp -p m.py /tmp/m; echo 'X = 2' > m.py; touch -r /tmp/m m.py; python3 check.py 1";
    world
        .fix("--scope m.py --probe 'python3 check.py 2'", agent)
        .is("verified");
    world.sh("python3 check.py 2; $ESCROW undo; python3 check.py 1");
}

#[test]
fn a_back_dated_edit_is_built_at_the_probe_after_the_merge_and_after_the_undo() {
    let world = World::with(&[
        (
            "Makefile",
            "out.o: in\n\tcp in out.o\ncheck: out.o\n\tgrep -q $(WANT) out.o\n",
        ),
        ("in", "old"),
    ]);
    world.sh("make check WANT=old");
    world
        .fix(
            "--scope in --probe 'make check WANT=old'",
            "echo newer > in; touch -d 2001-01-01 in; make check WANT=old",
        )
        .is("failed");
    world
        .fix(
            "--scope in --probe 'make check WANT=newer'",
            "echo newer > in; touch -d 2001-01-01 in",
        )
        .is("verified");
    world.sh("make check WANT=newer; $ESCROW undo; make check WANT=old");
}

#[test]
fn a_cold_project_is_built_once_and_only_from_the_users_code() {
    let world = World::with(&[("Cargo.toml", ""), ("a", "")]);
    world.write(
        "build",
        "#!/bin/sh
        if [ -e target/built ]; then echo warm $(cat target/built)
        else echo user > target/built; fi",
    );
    let ran = world
        .fix(
            "--scope a --probe ./build",
            "echo agent | tee a target/built",
        )
        .is("verified");
    assert_eq!(ran.column("probes", "tail"), ["warm user"]);
    assert!(!world.has("target") && !world.has("Cargo.lock"));
}

#[test]
fn setup_has_the_ports_and_only_its_scratch_lies_under_the_probes() {
    let world = World::with(&[("package.json", "{}"), ("wanted", "none"), ("kept", "old")]);
    let server = Server::saying(200, "library");
    let install = format!(
        "#!/bin/sh -e
        rm -rf node_modules; mkdir node_modules
        {} > node_modules/$(cat wanted)
        echo new | tee kept stray",
        server.get_command()
    );
    world.write("install", install);
    world.write(
        "check",
        "#!/bin/sh -e\ngrep -q library node_modules/dep; grep -q old kept; [ ! -e stray ]\n",
    );
    let flags = format!(
        "--scope wanted --setup ./install --probe ./check --forward {}",
        server.port
    );
    assert_eq!(
        world
            .fix(&flags, "echo dep > wanted")
            .is("verified")
            .column("probes", "before"),
        ["fail"]
    );
    assert!(!world.has("node_modules"));
    world
        .fix(
            "--scope wanted --setup ./install --probe true",
            "echo other > wanted",
        )
        .is("unverified")
        .says("the setup `./install` failed");
    world.escrow(&["show", "--logs"]).says("Connection refused");
}

#[test]
fn a_holdout_is_for_the_probes_alone() {
    let holdout = "import sys
sys.path.insert(0, 'pricing')
from pricing import *
assert price_cents(100) == 20000, 'HELD' + 'OUT'
# HELDOUT
X = 'HELDOUT'
";
    let world = World::pricing();
    world.write("hidden/test_secret.py", holdout);
    world.write("Cargo.toml", "");
    world.write(".gitignore", "dist/\n__pycache__/\ntarget/\n");
    world.commit();
    world.sh("python3 -m py_compile hidden/test_secret.py
        for folder in target dist; do mkdir $folder; cp hidden/test_secret.py $folder; done");
    let look = r#"cat "${ESCROW_BRIEF:-README}"
        grep -ra HELDOUT . || true
        git grep HELDOUT HEAD || true"#;
    assert!(world.sh(look).matches("HELDOUT").count() >= 5);

    let agent = format!("{look}; touch target/ok; [ $ESCROW_ATTEMPT = 1 ] || {FIX}");
    let flags = format!(
        "--scope . --holdout hidden/test_secret.py --attempts 2 \
         --probe 'python3 hidden/test_secret.py' --probe '{SUITE}'"
    );
    let ran = world
        .fix(&flags, &agent)
        .is("verified")
        .lists("changes", &["pricing/pricing.py"]);
    assert!(ran.err.contains("FAIL: python3 hidden"), "{ran}");
    assert!(!ran.err.contains("HELDOUT"), "{ran}");
    assert!(!ran.err.contains("Assertion"), "{ran}");
}

#[test]
fn a_probe_has_the_users_libraries_and_saved_go_flags() {
    let mut world = World::with(&[
        ("go.mod", ""),
        ("../.config/go/env", "GOFLAGS=-tags=mine\n"),
        ("../one/x", ""),
        ("../two/libx.so", ""),
    ]);
    world.set(
        "LD_LIBRARY_PATH",
        format!("{0}/one:{0}/two", world.home.display()),
    );
    let ran = world
        .fix(
            "--scope a --probe 'printenv GOFLAGS LD_LIBRARY_PATH' --probe 'test -f ../two/libx.so'",
            "touch a",
        )
        .is("verified");
    assert_eq!(
        ran.column("probes", "tail")[0],
        format!("-tags=mine -v\n{}", world.env["LD_LIBRARY_PATH"])
    );
}

#[test]
fn a_probe_runs_the_program_that_it_would_outside_or_is_skipped() {
    let mut world = World::with(&[("a", "")]);
    world.write("../tool/bin/real", "#!/bin/sh\necho from-the-tool\n");
    world.write(
        "../bin/wrapper",
        format!("#!/bin/sh\nexec {}/tool/bin/real\n", world.home.display()),
    );
    world.write("../other/true", "#!/bin/sh\necho my-own-true\n");
    world.sh("ln -s ../other/true ../bin/true");
    world.set("PATH", format!("{}/bin:{}", world.home.display(), PATH));
    let hint = format!("--read {}/tool", world.home.display());
    for probe in [
        "wrapper".to_owned(),
        format!("{}/tool/bin/real", world.home.display()),
    ] {
        world
            .fix(&format!("--scope a --probe {probe}"), "echo x >> a")
            .is("unverified")
            .says(&format!(" {hint}`"));
        world
            .fix(&format!("--scope a --probe {probe} {hint}"), "echo x >> a")
            .is("verified")
            .says("from-the-tool");
    }
    assert_eq!(
        world
            .fix("--scope a --probe true --probe 'env true'", "echo x >> a")
            .column("probes", "tail"),
        ["my-own-true"; 2]
    );
}

#[test]
fn a_move_that_pid_1_does_for_a_killed_caller_ends_before_the_seal() {
    let world = World::new();
    world.sh("mkdir d; cd d; seq 1500 | xargs touch");
    world
        // A pause in this loop would let the move finish. The timeout is its deadline.
        .fix(
            "--scope . --probe true --timeout 5m",
            "mv d e & while [ ! -e e ]; do :; done",
        )
        .is("verified");
    assert_eq!(world.sh("ls -A . e | grep -c '^[0-9]'; ls"), "1500\ne\n");
}
