//! Renames inside get the answers that they get outside, although the overlay needs help with some.

use crate::common::World;

/// Makes a tree for each rename in a list, or tries each rename in its tree and describes what is left.
///
/// A case's source is under `one/NUMBER`. Its target is there too, or under `two/NUMBER`.
const SCRIPT: &str = r#"
import ctypes, errno, os, sys
NOREPLACE, EXCHANGE = 1, 2
CASES = [
    ("a", "y", 0), ("a/", "y/", 0), ("a", "empty", 0), ("file", "y", 0), ("link", "y", 0), ("link/b", "y", 0),
    ("a/b/../b", "y", 0), ("shut/inner", "y", 0), ("shut", "y", 0), ("holds-shut", "y", 0),
    ("a/b/..", "y", 0), ("a/.", "y", 0), ("a/b/../", "y", 0), ("a", "empty/.", 0), ("a", "full/x/..", 0),
    ("a", "empty/.", NOREPLACE), ("absent/../a", "y", 0), ("file/../a", "y", 0), ("a", "absent/../y", 0),
    ("file/", "y", 0), ("file", "y/", 0), ("link/", "y", 0), ("a", "link/", 0), ("absent", "y", 0),
    ("a", "other", 0), ("file", "empty", 0), ("a", "full", 0), ("a", "shut/y", 0), ("file", "shut/y", 0),
    ("a", "empty", NOREPLACE), ("file", "other", NOREPLACE), ("a", "y", NOREPLACE), ("a", "y" * 300, 0), ("a", "y", 64),
]
if sys.argv[2] == "one":
    CASES += [("a", "a", 0), ("a", "a/b/y", 0), ("a/b", "a", 0), ("a", "full", EXCHANGE), ("a", "y", EXCHANGE)]
def make(top):
    for folder in ["a/b", "empty", "full/x", "shut/inner", "holds-shut/shut/inner"]:
        os.makedirs(f"{top}/{folder}")
    for file in ["a/b/c", "a/d", "file", "other"]:
        open(f"{top}/{file}", "w").write(file)
    os.symlink("a", f"{top}/link")
    for folder in ["shut", "holds-shut/shut"]:
        os.chmod(f"{top}/{folder}", 0o555)
def describe(top):
    paths = [f"{folder}/{name}" for folder, folders, files in os.walk(top) for name in folders + files]
    return sorted((path, os.lstat(path).st_mode, os.path.isfile(path) and open(path).read()) for path in paths)
libc = ctypes.CDLL(None, use_errno=True)
for number, (source, target, flags) in enumerate(CASES):
    one, two = f"one/{number}", f"{sys.argv[2]}/{number}"
    if sys.argv[1] == "make":
        for top in {one, two}: make(top)
        continue
    failed = libc.renameat2(-100, f"{one}/{source}".encode(), -100, f"{two}/{target}".encode(), flags)
    answer = errno.errorcode[ctypes.get_errno()] if failed else "ok"
    print("case", source, target[:9], flags, answer, hash(str(describe(one) + describe(two))))
"#;

fn answers_agree(target_folder: &str) {
    let make = format!("mkdir one two; python3 rename.py make {target_folder}");
    let rename = format!("PYTHONHASHSEED=0 python3 rename.py try {target_folder}");
    let control = World::with(&[("rename.py", SCRIPT)]);
    control.sh(&make);
    let outside = control.sh(&rename);
    assert!(
        outside.contains("case a y 0 ok") && outside.contains("case a/b/.. y 0 EBUSY"),
        "{outside}"
    );

    let world = World::with(&[("rename.py", SCRIPT)]);
    world.sh(&make);
    let ran = world.fix("--scope one --scope two --probe true --hold", &rename);
    let inside: Vec<&str> = ran
        .err
        .lines()
        .filter(|line| line.starts_with("case "))
        .collect();
    assert_eq!(inside.len(), outside.lines().count(), "{ran}");
    for (inside, outside) in inside.into_iter().zip(outside.lines()) {
        assert_eq!(inside, outside);
    }
}

#[test]
fn within_one_scope() {
    answers_agree("one");
}

#[test]
fn between_two_scopes() {
    answers_agree("two");
}

#[test]
fn a_process_under_landlock_rules_of_its_own_gets_no_rename_past_them() {
    let script = r#"
import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
REMOVE_FOLDER = 16
rules = libc.syscall(444, struct.pack("Q", REMOVE_FOLDER), ctypes.c_long(8), 0)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, rules, 0) == 0
for target in ["one/b", "two/b"]:
    try: os.rename("one/a", target)
    except OSError as error: print(target, errno.errorcode[error.errno])
"#;
    let world = World::with(&[("rename.py", script), ("one/a/file", ""), ("two/file", "")]);
    assert_eq!(
        world.sh("python3 rename.py"),
        "one/b EACCES\ntwo/b EACCES\n"
    );
    let ran = world.fix("--scope one --scope two --probe true", "python3 rename.py");
    ran.says("one/b EACCES\ntwo/b EXDEV\n")
        .lists("changes", &[]);
}
