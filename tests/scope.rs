//! Promise 3: the kernel denies a write outside the scope, and the seal checks the layer again.

use crate::common::syscalls::Stepper;
use crate::common::{Ran, World, share};
use escrow::base::stop::Stop;
use escrow::contract::{Contract, Draft, Purpose};
use escrow::layers::Layer;
use escrow::model::Blobs;
use escrow::plan::{self, Layers, Layout, View};
use escrow::profile::Profiles;
use escrow::sandbox::{Input, Launcher, Sandboxes};
use escrow::seal;
use escrow::survey::{Survey, System};
use std::process::Command;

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

fn all(result: &str) -> String {
    ["write", "create", "mkdir", "symlink", "rename", "unlink"]
        .map(|call| format!("{call} {result}\n"))
        .concat()
}

fn two_folders() -> World {
    let world = World::with(&[("writer.py", WRITER)]);
    world.sh("for top in in in2; do mkdir $top; touch $top/file $top/one $top/gone; done");
    world
}

/// Runs the agent's plan with the guards named in `GUARDS`, then the seal. The shipped binary has no such switch.
fn with_some_guards(guards: &str) {
    let draft = Draft {
        scope: vec!["in".into()],
        ..Draft::default()
    };
    let (contract, profiles) = (
        Contract::new(draft, Purpose::Explore).unwrap(),
        Profiles::load().unwrap(),
    );
    let work = tempfile::tempdir_in("..")
        .unwrap()
        .keep()
        .canonicalize()
        .unwrap();
    let system = System::find(&profiles, &contract.root, &work).unwrap();
    let survey = Survey::take(&contract, &profiles, &system).unwrap();
    let layout = Layout::new(&contract, &survey, &system);
    let layers = Layers {
        slot: work.join("0"),
        scaffold: work.join("none"),
        ..Layers::default()
    };
    let argv = ["python3", "writer.py", "in", "in2"].map(String::from);

    let agent = layout.plan(View::Agent, &layers, &argv);
    let mut plan = if guards == "mounts" {
        agent.clone()
    } else {
        layout.plan(View::WritableProbe, &layers, &argv)
    };
    plan.writable = if guards.starts_with("landlock") {
        agent.writable
    } else {
        vec!["/".into()]
    };
    plan.watch = plan.watch.filter(|_| guards.ends_with("watched"));
    let upper = Layers::upper(&layers.slot);
    Layer::new(&upper, &contract.root, system.identity)
        .unwrap()
        .finish()
        .unwrap();
    for (upper, work) in plan
        .overlays
        .iter()
        .filter_map(|overlay| overlay.upper.as_ref())
    {
        [upper, work]
            .iter()
            .for_each(|folder| std::fs::create_dir_all(&***folder).unwrap());
    }
    let launcher = Launcher::start(std::env::var("ESCROW").unwrap().as_ref());
    let sandboxes = Sandboxes::with_launcher(
        launcher,
        plan::base(&system, &contract.limits()),
        contract.limits(),
    );
    let mut print = |bytes: &[u8]| print!("{}", String::from_utf8_lossy(bytes));
    sandboxes
        .start(plan, Input::Nothing)
        .unwrap()
        .wait(&Stop::new().unwrap(), &mut print)
        .unwrap();
    let sealed = seal::seal(
        &contract,
        &survey,
        &upper,
        &Blobs::open(&work).unwrap(),
        &work.join("discards"),
    )
    .unwrap();
    println!(
        "violations {:?}",
        sealed
            .violations
            .iter()
            .map(|flag| &flag.path)
            .collect::<Vec<_>>()
    );
    println!("changes {}", sealed.changes.len());
}

#[test]
fn each_guard_holds_alone() {
    if let Ok(guards) = std::env::var("GUARDS") {
        return with_some_guards(&guards);
    }
    assert_eq!(
        two_folders().sh("python3 writer.py in2"),
        all("ok"),
        "the control, outside any sandbox"
    );
    let caught = "[in2/file, in2/folder, in2/gone, in2/link, in2/new, in2/one, in2/two]";
    for (guards, outside, violations) in [
        ("landlock", "EACCES", "[]"),
        ("mounts", "EROFS", "[]"),
        ("seal", "ok", caught),
    ] {
        Ran::of(&mut guarded_by(&two_folders(), guards))
            .exits(0)
            .says(&format!(
                "{}{}violations {violations}\nchanges 7\n",
                all("ok"),
                all(outside)
            ));
    }
}

/// Runs the test above again, as the user.
fn guarded_by(world: &World, guards: &str) -> Command {
    share(
        &std::env::current_exe().unwrap(),
        &world.base.join("bin/tests"),
    );
    let mut command = world.command(world.base.join("bin/tests"));
    command.args(["--exact", "scope::each_guard_holds_alone", "--nocapture"]);
    command.env("GUARDS", guards).env("ESCROW", &world.binary);
    command
}

/// The calls that can truncate a file that is not open for writing.
const TRUNCATOR: &str = r#"
import ctypes, errno, fcntl, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
def open2(path, flags, mode=0, resolve=0, folder=-100):
    result = libc.syscall(437, ctypes.c_long(folder), path.encode(), struct.pack("3Q", flags, mode, resolve), ctypes.c_long(24))
    if result < 0: raise OSError(ctypes.get_errno(), "")
    return result
def attempt(name, call):
    try: print(name, call())
    except OSError as error: print(name, errno.errorcode[error.errno])
def sized(path, call):
    return lambda: (call(path), os.stat(path).st_size)[1]
"#;

#[test]
fn without_the_mounts_nothing_outside_the_scope_can_be_truncated() {
    let script = r#"
for top in sys.argv[1:]:
    attempt("truncate", sized(top + "/a", lambda path: os.truncate(path, 0)))
    attempt("open", sized(top + "/b", lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC)))
    attempt("neither", sized(top + "/c", lambda path: os.open(path, 3 | os.O_TRUNC)))
    attempt("openat2", sized(top + "/d", lambda path: open2(path, os.O_RDONLY | os.O_TRUNC)))
"#;
    let all = |result| {
        ["truncate", "open", "neither", "openat2"]
            .map(|call| format!("{call} {result}\n"))
            .concat()
    };
    for has_listener in [true, false] {
        let world = World::with(&[("writer.py", &format!("{TRUNCATOR}{script}"))]);
        world.sh("for top in in in2; do mkdir $top; for name in a b c d; do echo text > $top/$name; done; done");
        let abi = world.change("true").json()["guards"]["landlock_abi"]
            .as_u64()
            .unwrap();
        let mut command = guarded_by(&world, "landlock-watched");
        // Under another sandbox's listener, pid 1 can have none.
        let ran = if has_listener {
            Ran::of(&mut command)
        } else {
            Stepper::new(&world.state()).run(command, |_| None)
        };
        // Landlock's own right refuses the opens only once the overlay has copied the files up, empty.
        let caught = "[in2/b, in2/c, in2/d]";
        let outside = if abi < 3 {
            all("0")
        } else {
            all("EACCES") + "violations " + caught
        };
        ran.exits(0).says(&(all("0") + &outside));
    }
}

#[test]
fn opening_and_truncating_get_the_kernels_own_answers() {
    let script = r#"
os.mkdir("sub"); os.symlink("file", "link"); os.symlink("absent", "dangling"); os.umask(0o027)
def fill(): open("file", "w").write("text")
def flags(fd): return fcntl.fcntl(fd, fcntl.F_GETFL) & (3 | os.O_NONBLOCK | os.O_APPEND), os.get_inheritable(fd)
def mode(fd): return oct(os.fstat(fd).st_mode)
def locked():
    fd = open2("file", os.O_RDONLY); fcntl.flock(fd, fcntl.LOCK_EX); os.close(fd)
    with open("file") as again: fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
sub, BENEATH, NO_LINKS = os.open("sub", os.O_RDONLY), 8, 4
for name, call in {
    "longer": sized("file", lambda path: os.truncate(path, 9)),
    "through a link": sized("link", lambda path: os.truncate(os.path.abspath(path), 1)),
    "negative": lambda: os.truncate("file", -1),
    "absent": lambda: os.truncate("absent", 0),
    "folder": lambda: os.truncate("sub", 0),
    "emptied": lambda: (flags(os.open("file", os.O_TRUNC)), os.stat("file").st_size),
    "made": lambda: mode(os.open("made", os.O_CREAT | os.O_TRUNC, 0o466, dir_fd=sub)),
    "made twice": lambda: os.open("sub/made", os.O_CREAT | os.O_TRUNC),
    "made at a link": lambda: mode(os.open("dangling", os.O_CREAT | os.O_TRUNC)),
    "taken": lambda: os.open("file", os.O_CREAT | os.O_EXCL | os.O_TRUNC),
    "device": lambda: mode(os.open("/dev/null", os.O_TRUNC)),
    "no folder": lambda: os.open("file", os.O_TRUNC, dir_fd=999),
    "read": lambda: os.read(open2("link", os.O_RDONLY), 9),
    "append": lambda: flags(open2("file", os.O_RDWR | os.O_APPEND | os.O_NONBLOCK)),
    "write": lambda: os.write(open2("new", os.O_WRONLY | os.O_CREAT, 0o666, BENEATH, sub), b"ab"),
    "its mode": lambda: oct(os.stat("sub/new").st_mode),
    "beneath": lambda: open2("../file", os.O_RDONLY, 0, BENEATH, sub),
    "no links": lambda: open2("link", os.O_RDONLY, 0, NO_LINKS),
    "a handle": lambda: os.stat("new", dir_fd=open2("sub", os.O_PATH | os.O_DIRECTORY)).st_size,
    "no handle": lambda: open2("file", os.O_PATH | os.O_DIRECTORY),
    "a handle that would empty": sized("file", lambda path: open2(path, os.O_PATH | os.O_TRUNC)),
    "by descriptor": sized("file", lambda path: os.truncate(f"/proc/self/fd/{os.open(path, os.O_RDONLY)}", 2)),
    "no lock stays": lambda: [locked() for _ in range(200)].count(None),
    "in /proc": lambda: mode(open2("/proc/self/status", os.O_RDONLY)),
    "a FIFO": lambda: (os.mkfifo("fifo"), mode(open2("fifo", os.O_RDWR)), os.unlink("fifo")),
    "stray mode": lambda: open2("file", os.O_RDONLY, 0o644),
}.items():
    fill(); attempt(name, call)
"#;
    let world = World::with(&[("calls.py", &format!("{TRUNCATOR}{script}"))]);
    let outside = world.sh("mkdir outside; cd outside; python3 ../calls.py");
    assert_eq!(outside.lines().count(), 26);
    world
        .change("mkdir inside; cd inside; python3 ../calls.py")
        .is("verified")
        .says(&outside);
}

#[test]
fn the_agents_own_landlock_rules_hold_for_openat2() {
    let script = r#"
READ_FILE = 4
assert libc.syscall(446, libc.syscall(444, struct.pack("Q", READ_FILE), ctypes.c_long(8), 0), 0) == 0
attempt("opened", lambda: open2("calls.py", os.O_RDONLY) and "all the same")
"#;
    let world = World::with(&[("calls.py", &format!("{TRUNCATOR}{script}"))]);
    world.change("python3 calls.py").says("opened EACCES\n");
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
        .is("already-satisfied")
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
    let script = "sed -i s/old/new/ dir/a top; ! sed -i s/old/new/ dir/b || exit 9; ! echo x > dir/b || exit 9; ! rm dir/b || exit 9; ! rm dir/link || exit 9; ! echo x > dir/sub/c || exit 9; ! mv dir/sub dir/x";
    world
        .fix(
            "--scope dir/a --scope top --probe 'grep -q new dir/a'",
            script,
        )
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
    let ran = world
        .fix("--scope in --probe true", "echo x > in/a; ! touch out")
        .is("verified")
        .says("Read-only file system");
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
    let script = "for f in .envrc web/.husky/pre-commit .github/workflows/ci.yml keep/k keep/new; do ! echo x > $f || exit 9; done; ! rm .envrc || exit 9; echo x > a";
    let ran = world
        .fix("--scope . --protect keep --probe true", script)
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
