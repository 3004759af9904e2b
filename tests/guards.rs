//! Each of the three guards on the scope holds without the others, and none changes what an allowed call does.

use crate::common::syscalls::Stepper;
use crate::common::{Ran, World, share};
use crate::scope::{all, two_folders};
use escrow::base::patience::Patience;
use escrow::base::stop::Stop;
use escrow::contract::{Contract, Draft, Purpose};
use escrow::layers::Layer;
use escrow::model::Blobs;
use escrow::plan::{self, Layers, Layout, Plan, View};
use escrow::profile::Profiles;
use escrow::sandbox::{Input, Launcher, Sandboxes};
use escrow::seal::Seal;
use escrow::survey::{Survey, System};
use std::fs;
use std::process::Command;

/// The agent's plan, with only the guards that `guards` names. The shipped binary has no such switch.
fn weakened_plan(layout: &Layout, layers: &Layers, guards: &str) -> Plan {
    let argv = ["python3", "writer.py", "in", "in2"].map(String::from);
    let agent = layout.plan(View::Agent, layers, &argv);
    let mut plan = if guards == "mounts" {
        agent.clone()
    } else {
        layout.plan(View::WritableProbe, layers, &argv)
    };
    plan.writable = if guards.starts_with("landlock") {
        agent.writable
    } else {
        vec!["/".into()]
    };
    if !guards.ends_with("watched") {
        plan.watch = None;
    }
    plan
}

fn run_in_sandbox(plan: Plan, contract: &Contract, system: &System) {
    for overlay in &plan.overlays {
        if let Some((upper, work)) = &overlay.upper {
            fs::create_dir_all(&**upper).unwrap();
            fs::create_dir_all(&**work).unwrap();
        }
    }
    let launcher = Launcher::start(std::env::var("ESCROW").unwrap().as_ref());
    let base = plan::base(system, &contract.limits());
    let sandboxes = Sandboxes::with_launcher(launcher, base, contract.limits());
    let mut print = |bytes: &[u8]| print!("{}", String::from_utf8_lossy(bytes));
    let running = sandboxes.start(plan, Input::Nothing).unwrap();
    running.wait(&Stop::new().unwrap(), &mut print).unwrap();
}

/// Runs `writer.py` under some of the guards, and prints what the seal then finds.
fn with_some_guards(guards: &str) {
    let draft = Draft {
        scope: vec!["in".into()],
        ..Draft::default()
    };
    let contract = Contract::new(draft, Purpose::Explore).unwrap();
    let profiles = Profiles::load().unwrap();
    let work = tempfile::tempdir_in("..").unwrap().keep();
    let work = work.canonicalize().unwrap();
    let system = System::find(&profiles, &contract.root, &work).unwrap();
    let survey = Survey::take(&contract, &profiles, &system).unwrap();
    let layout = Layout::new(&contract, &survey, &system);
    let layers = Layers {
        slot: work.join("0"),
        scaffold: work.join("none"),
        ..Layers::default()
    };
    let upper = Layers::upper(&layers.slot);
    let layer = Layer::new(&upper, &contract.root, system.identity).unwrap();
    layer.finish().unwrap();

    run_in_sandbox(weakened_plan(&layout, &layers, guards), &contract, &system);

    let blobs = Blobs::open(&work).unwrap();
    let seal = Seal {
        contract: &contract,
        zones: &survey.zones,
        baseline: &survey.baseline,
        blobs: &blobs,
        patience: &Patience::default(),
    };
    let sealed = seal.run(&upper, &work.join("discards")).unwrap();
    let violations: Vec<_> = sealed.violations.iter().map(|found| &found.path).collect();
    println!("violations {violations:?}");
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

/// Runs the test above again as the user, with `GUARDS` set, which makes it call `with_some_guards`.
fn guarded_by(world: &World, guards: &str) -> Command {
    share(
        &std::env::current_exe().unwrap(),
        &world.base.join("bin/tests"),
    );
    let mut command = world.command(world.base.join("bin/tests"));
    command.args(["--exact", "guards::each_guard_holds_alone", "--nocapture"]);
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
