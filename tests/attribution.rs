//! Promise 2: the run's changes are exactly the upper layer.

use crate::common::{Ran, World, snapshot};

const START: &str = "
    mkdir -p dir/sub empty; ln -s a link
    echo a > a; echo b > b; echo c > dir/c; echo d > dir/sub/d";

fn changes(ran: &Ran) -> Vec<String> {
    ran.column("changes", "kind")
        .iter()
        .zip(ran.column("changes", "path"))
        .map(|(kind, path)| format!("{} {path}", &kind[..1]))
        .collect()
}

#[test]
fn every_kind_of_change_is_attributed_merged_and_undone() {
    for (script, expected) in [
        ("echo n > n; echo x >> a; rm b", &["m a", "d b", "a n"][..]),
        ("chmod +x a; chmod 700 dir", &["m a", "m dir"]),
        (
            "ln -sf b link; ln -s dir/c new; ln -s nowhere dangling",
            &["a dangling", "m link", "a new"],
        ),
        (
            "rmdir empty; mkdir -p new/empty",
            &["d empty", "a new/empty"],
        ),
        ("rm -r dir", &["d dir/c", "d dir/sub/d"]),
        ("rm a; mkdir a; echo x > a/x", &["m a", "a a/x"]),
        (
            "rm -r dir; echo x > dir",
            &["m dir", "d dir/c", "d dir/sub/d"],
        ),
        (
            "rm -r dir; ln -s empty dir",
            &["m dir", "d dir/c", "d dir/sub/d"],
        ),
        ("rm a link; ln -s b a; echo x > link", &["m a", "m link"]),
        ("rm link; mkdir link", &["m link"]),
        (
            "rm -r dir; mkdir -p dir/sub; echo c > dir/c; echo e > dir/sub/e",
            &["d dir/sub/d", "a dir/sub/e"],
        ),
        (
            "mv dir moved",
            &["d dir/c", "d dir/sub/d", "a moved/c", "a moved/sub/d"],
        ),
        (
            "mkdir ro; echo x > ro/x; chmod 444 ro/x; chmod 555 ro dir; chmod 750 .",
            &["m .", "m dir", "a ro/x"],
        ),
        ("echo x > n; ln n twin", &["a n", "a twin"]),
        (
            "touch \"$(printf 'a\\377b')\" \"$(printf 'l\\nf')\" '\"q' ./-rf 'x,y:z\\'",
            &[
                "a \"\\\"q\"",
                "a -rf",
                "a \"a\\377b\"",
                "a l\nf",
                "a x,y:z\\",
            ],
        ),
    ] {
        let world = World::new();
        let plain = World::new();
        world.sh(START);
        plain.sh(&format!("{START}; {script}"));
        let before = world.snapshot();
        assert_eq!(
            changes(&world.change(script).is("verified")),
            expected,
            "{script}"
        );
        assert_eq!(world.snapshot(), plain.snapshot(), "{script}");
        world.escrow(&["undo"]).exits(0);
        assert_eq!(world.snapshot(), before, "{script}");
    }
}

#[test]
fn copy_ups_that_changed_nothing_drop_out() {
    let world = World::new();
    world.sh(START);
    let script = ": >> a; touch b dir; cp dir/c t; mv t dir/c; chmod +x a; chmod -x a
        ln -sf a link; rm -r dir/sub; mkdir dir/sub; echo d > dir/sub/d";
    world
        .change(script)
        .is("already-satisfied")
        .lists("changes", &[]);
}

#[test]
fn the_receipt_has_the_hashes_of_both_sides() {
    let world = World::with(&[("a", "old")]);
    let change = &world.change("printf new > a").json()["changes"][0];
    assert_eq!(change["before"], blake3::hash(b"old").to_string());
    assert_eq!(change["after"], blake3::hash(b"new").to_string());
}

#[test]
fn set_id_bits_and_the_agents_attributes_are_dropped() {
    let world = World::new();
    world.sh(START);
    let script = "echo x > n; chmod 6755 n; setfattr -n user.x -v 1 n
        setfattr -n user.overlay.opaque -v y dir || true; echo e > dir/e
        touch shut; chmod 0 shut; touch open; chmod 666 open";
    world.write(
        "bare",
        "#!/bin/sh\ntest -z \"$(getfattr -d n 2>/dev/null)\" && test ! -u n\n",
    );
    world
        .fix("--scope . --probe ./bare", script)
        .is("verified")
        .lists("changes", &["dir/e", "n", "open", "shut"]);
    assert_eq!(
        world.sh("stat -c %a n open shut; getfattr -d n dir; cat dir/c"),
        "755\n664\n400\nc\n"
    );
}

#[test]
fn only_files_folders_and_harmless_links_may_merge() {
    let world = World::with(&[("a", "a"), (".env", "KEY=1"), (".envrc", ""), ("dir/b", "")]);
    world.commit();
    let before = world.snapshot();
    for (script, violation) in [
        ("mkfifo pipe", "pipe"),
        (
            "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"sock\")'",
            "sock",
        ),
        ("ln -s /etc/passwd l", "l"),
        ("ln -s ../../x dir/l", "dir/l"),
        ("ln -s .. dir/up; ln -s dir/up/../x l", "l"),
        ("ln -s .git/config l", "l"),
        ("ln -s .env l", "l"),
        ("ln -s .envrc l", "l"),
        ("ln -s dir .github", ".github"),
        (
            "mkdir -p dir/.github/workflows; touch dir/.github/workflows/ci.yml",
            "dir/.github/workflows/ci.yml",
        ),
        ("touch .mcp.json", ".mcp.json"),
    ] {
        world
            .change(&format!("echo fine > a; {script}"))
            .is("violation")
            .lists("violations", &[violation]);
        assert_eq!(world.snapshot(), before, "{script}");
    }
}

#[test]
fn scratch_is_warm_writable_and_thrown_away() {
    let files = [
        ("Cargo.toml", ""),
        ("Cargo.lock", ""),
        ("target/old", "warm"),
        ("src/target/mod.rs", ""),
        (".gitignore", "*.log\nout/\n"),
        ("out/o", ""),
        ("mine/m", ""),
    ];
    let world = World::with(&files);
    let script = "grep -q warm target/old
        echo x | tee target/new out/new mine/new tmp/new src/target/mod.rs src/run.log src/x.o
        mkdir src/__pycache__; touch src/__pycache__/x.pyc";
    let ran = world
        .fix(
            "--scope src --scratch mine --scratch tmp --probe true",
            script,
        )
        .is("verified");
    ran.lists("changes", &["src/target/mod.rs"])
        .lists("discarded", &["src/run.log", "src/x.o"])
        .says("edits in scope were discarded: src/run.log");
    for path in [
        "target/new",
        "out/new",
        "mine/new",
        "tmp",
        "src/run.log",
        "src/x.o",
        "src/__pycache__",
    ] {
        assert!(!world.has(path), "{path}");
    }
    world
        .escrow(&["show"])
        .says("what was discarded is kept in");
    assert!(
        snapshot(&world.state())
            .iter()
            .any(|(path, (_, bytes))| path.ends_with("src/run.log") && bytes == b"x\n")
    );

    world
        .fix("--scope src --probe true", "echo x > src/only.log")
        .is("needs-review")
        .says("--scope src/only.log");
    world
        .fix(
            "--scope src/only.log --scope out --probe true",
            "echo x | tee src/only.log out/o",
        )
        .is("verified")
        .lists("changes", &["out/o", "src/only.log"]);
}

#[test]
fn a_deleted_folder_takes_its_caches_and_leaves_the_users_ignored_files() {
    let world = World::with(&[
        (".gitignore", "*.local\n"),
        ("a/m.py", ""),
        ("a/__pycache__/m.pyc", ""),
        ("b/m.py", ""),
        ("b/db.local", "mine"),
    ]);
    world
        .change("rm -r a b")
        .is("verified")
        .lists("discarded", &["b/db.local"]);
    assert!(!world.has("a"));
    assert!(!world.has("b/m.py"));
    assert_eq!(world.read("b/db.local"), "mine");
    world
        .change("rm -r b; touch b")
        .is("violation")
        .lists("violations", &["b"]);
}

#[test]
fn a_moved_binary_or_repository_is_never_lost_in_silence() {
    let world = World::with(&[
        ("Makefile", ""),
        ("vendor/fw.o", "blob"),
        ("vendor/README", "r"),
        ("nested/a", "a"),
    ]);
    world.sh("cp /bin/true vendor/tool; git init -q nested");
    world
        .change("mv vendor third_party")
        .is("verified")
        .says("edits in scope were discarded: third_party/fw.o, vendor/fw.o, vendor/tool");
    assert_eq!(
        world.sh("ls vendor third_party | xargs"),
        "third_party: README vendor: fw.o tool\n"
    );
    world
        .change("mv nested moved")
        .is("needs-review")
        .says("the repository in nested was moved or removed");
}

#[test]
fn odd_characters_in_the_projects_and_the_states_paths_do_no_harm() {
    let mut world = World::new();
    world.project = world.home.join("a,b:c d\\e");
    world.set("ESCROW_STATE_DIR", world.home.join("s,t:a te.x"));
    world.write("f", "old");
    world
        .fix("--scope f --probe 'grep -q new f'", "echo new > f")
        .is("verified");
}

#[test]
fn names_and_output_stay_text_on_a_terminal() {
    let world = World::new();
    let agent = r#"printf '\033]0;title\007\033[2Jhi\n'
        touch "$(printf 'x\033[31m\nVERIFIED')" "$(printf 'r\342\200\256l')""#;
    let ran = world.escrow(&[
        "fix",
        "goal\x1b[2J\nNext: x",
        "--scope",
        ".",
        "--probe",
        "sh -c \"printf '\\033[2J\\rVERIFIED\\n' 'x'\" ",
        "--probe",
        "false",
        "--run",
        "--",
        "sh",
        "-c",
        agent,
    ]);
    for ran in [
        ran.exits(1).says(r#""x\033[31m\nVERIFIED""#),
        world.escrow(&["show", "--logs"]),
        world.escrow(&["show", "--json"]),
        world.escrow(&["list"]),
    ] {
        ran.never_says("\x1b")
            .never_says("\r")
            .never_says("\u{202e}")
            .never_says("\nVERIFIED")
            .never_says("\nNext: x");
    }
}
