//! Promise 3: the kernel denies a write outside the scope, and the seal checks the layer again.

use crate::common::{World, attempt};

/// Tries each kind of write on the path that it is given, and prints the errno or "ok".
const WRITER: &str = r#"
import errno, os, sys
def attempt(name, call):
    try:
        call()
        print(name, "ok")
    except OSError as error:
        print(name, errno.errorcode[error.errno])
for top in sys.argv[1:]:
    attempt("write", lambda: open(top + "/file", "a").write("x"))
    attempt("create", lambda: open(top + "/new", "x"))
    attempt("mkdir", lambda: os.mkdir(top + "/folder"))
    attempt("symlink", lambda: os.symlink("file", top + "/link"))
    attempt("rename", lambda: os.rename(top + "/one", top + "/two"))
    attempt("unlink", lambda: os.unlink(top + "/gone"))
"#;

/// What `WRITER` prints if every call has this result.
pub fn all(result: &str) -> String {
    ["write", "create", "mkdir", "symlink", "rename", "unlink"]
        .map(|call| format!("{call} {result}\n"))
        .concat()
}

/// A project with the folders `in` and `in2`, and `WRITER` as `writer.py`.
pub fn two_folders() -> World {
    let world = World::with(&[("writer.py", WRITER)]);
    world.sh("for top in in in2; do mkdir $top; touch $top/file $top/one $top/gone; done");
    world
}

#[test]
fn a_scope_compares_by_component_and_refused_writes_are_listed() {
    let world = two_folders();
    let ran = world
        .fix(
            "--scope in --probe true",
            "python3 writer.py in in2; mkdir -p in2; rm -f in2/absent",
        )
        .is("verified");
    ran.says(&(all("ok") + &all("EROFS"))).lists(
        "blocked",
        &[
            "in2/file",
            "in2/folder",
            "in2/gone",
            "in2/link",
            "in2/new",
            "in2/one",
            "in2/two",
        ],
    );
}

#[test]
fn the_mounts_stop_what_landlock_cannot() {
    let world = two_folders();
    let script = "import os\nfor call in [lambda: os.chmod('in2/file', 0o755), lambda: os.utime('in2/file'), lambda: os.truncate('in2/file', 1), \
                  lambda: os.setxattr('in2/file', 'user.x', b'')]:\n    try: call(); print('ok')\n    except OSError as error: print(error.errno)\n";
    world.write("alter.py", script);
    world
        .fix("--scope in --probe true", "python3 alter.py")
        .is("needs-review")
        .says(&format!("{}\n", libc::EROFS).repeat(4));
    assert_eq!(world.sh("python3 alter.py"), "ok\n".repeat(4));
}

#[test]
fn a_file_in_scope_can_be_saved_by_rename_and_its_neighbours_cannot() {
    let world = World::with(&[
        ("dir/a", "old\n"),
        ("dir/b", "old\n"),
        ("dir/sub/c", "old\n"),
        ("top", "old\n"),
    ]);
    world.sh("ln -s b dir/link");
    let script = attempt(&[
        "open('dir/new', 'w').write('new'); os.rename('dir/new', 'dir/a')",
        "open('new', 'w').write('new'); os.rename('new', 'top')",
        "os.rename('dir/a', 'dir/b')",
        "open('dir/b', 'w')",
        "os.unlink('dir/b')",
        "os.unlink('dir/link')",
        "open('dir/sub/c', 'w')",
        "os.rename('dir/sub', 'dir/x')",
    ]);
    world
        .fix(
            "--scope dir/a --scope top --probe 'grep -q new dir/a'",
            &script,
        )
        .tried(&[
            "ok", "ok", "EBUSY", "EROFS", "EBUSY", "EBUSY", "EROFS", "EBUSY",
        ])
        .is("verified")
        .lists("changes", &["dir/a", "top"]);
    world
        .fix(
            "--scope dir/a --probe true",
            "echo x > dir/a; touch dir/stray",
        )
        .is("violation")
        .lists("violations", &["dir/stray"]);
    world
        .fix("--scope dir/a --probe 'test ! -e dir/a'", "rm dir/a")
        .is("verified");
}

#[test]
fn a_scope_that_does_not_exist_includes_its_missing_parents() {
    let world = World::with(&[("dir/a", "")]);
    world
        .fix(
            "--scope dir/x/y/new --probe 'test -f dir/x/y/new/f'",
            "mkdir -p dir/x/y/new; touch dir/x/y/new/f",
        )
        .is("verified")
        .lists("changes", &["dir/x/y/new/f"]);
    world
        .fix("--scope p/q --probe true", "mkdir p; touch p/q p/other")
        .is("violation")
        .lists("violations", &["p/other"])
        .lists("changes", &["p/q"]);
}

#[test]
fn in_a_crowded_folder_the_seal_holds_the_scope_and_the_preview_says_so() {
    let world = World::new();
    world.sh("mkdir big; cd big; seq 600 | xargs touch");
    world
        .escrow(&["fix", "g", "--scope", "big/1", "--probe", "true"])
        .says("big has too many entries");
    world
        .fix("--scope big/1 --probe true", "echo x | tee big/1 big/2")
        .is("violation")
        .lists("violations", &["big/2"])
        .says("a weaker guard");
}

#[test]
fn under_tmp_the_mounts_hold_the_scope_and_the_receipt_says_so() {
    let mut world = World::new();
    assert_eq!(
        world.change("true").json()["guards"]["landlock_enforces_scope"],
        true
    );
    world.project = world.folder_in("/tmp");
    world.write("in/a", "");
    let script = attempt(&["open('in/a', 'w').write('x')", "open('out', 'w')"]);
    let ran = world
        .fix("--scope in --probe true", &script)
        .is("verified")
        .tried(&["ok", "EROFS"]);
    assert_eq!(ran.json()["guards"]["landlock_enforces_scope"], false);
    assert!(ran.json()["guards"]["landlock_abi"].as_u64() >= Some(2));
}

#[test]
fn protected_paths_are_read_only_unless_the_scope_names_them() {
    let world = World::with(&[
        (".envrc", ""),
        ("web/.husky/pre-commit", ""),
        (".github/workflows/ci.yml", ""),
        ("keep/k", ""),
        ("a", ""),
    ]);
    let script = attempt(&[
        "open('.envrc', 'w')",
        "open('web/.husky/pre-commit', 'w')",
        "open('.github/workflows/ci.yml', 'w')",
        "open('keep/k', 'w')",
        "open('keep/new', 'w')",
        "os.unlink('.envrc')",
        "open('a', 'w').write('x')",
    ]);
    let ran = world
        .fix("--scope . --protect keep --probe true", &script)
        .tried(&["EROFS", "EROFS", "EROFS", "EROFS", "EROFS", "EBUSY", "ok"])
        .is("verified")
        .lists("changes", &["a"]);
    assert!(
        ran.column("blocked", "reason")
            .iter()
            .all(|reason| reason == "protected"),
        "{ran}"
    );
    world
        .fix(
            "--scope .github/workflows/ci.yml --probe true",
            "echo x > .github/workflows/ci.yml",
        )
        .is("verified");
}

#[test]
fn a_failure_after_a_refusal_offers_the_wider_scope() {
    let world = World::with(&[("in/a", ""), ("lib/b", ""), ("lib/__pycache__/b.pyc", "")]);
    let ran = world
        .fix(
            "--scope in --probe 'test -s lib/b'",
            "echo x > lib/b || true; touch lib/c.pyc || true",
        )
        .is("failed");
    ran.lists("blocked", &["lib/b"]).says("add `--scope lib/b`");
    let flood = world.fix(
        "--scope in --probe true",
        "for n in $(seq 300); do touch lib/$n 2>/dev/null || true; done",
    );
    assert_eq!(flood.column("blocked", "path").len(), 50);
}
