//! Limits on a sandbox and on a change set, and the memory that escrow needs below them.

use crate::common::{Ran, World};

/// Runs `escrow fix`, and fails it if escrow or any process in it needs more than 64 MB.
fn within_64_mb(world: &World, agent: &str) -> Ran {
    let script = "
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
sys.exit(code if peak < 64000 else f'{peak} kB')";
    let fix = world.fix_command("--scope . --probe true", agent);
    Ran::of(
        world
            .command("python3")
            .args(["-c", script])
            .arg(fix.get_program())
            .args(fix.get_args()),
    )
}

#[test]
fn a_large_file_and_a_sparse_one_need_little_memory() {
    let world = World::new();
    within_64_mb(
        &world,
        "yes | head -c 200M > large; truncate -s 2G sparse; echo end >> sparse",
    )
    .is("verified");
    assert_eq!(
        world.sh(
            "stat -c %s large sparse; tail -c 4 sparse; test $(du -k sparse | cut -f1) -lt 1000"
        ),
        "209715200\n2147483652\nend\n"
    );
}

#[test]
fn a_tree_deeper_than_path_max_merges_and_is_undone() {
    let world = World::new();
    let dig = |levels: u32, end: &str| {
        format!(
            r#"python3 -c "import os
for _ in range({levels}): os.makedirs('level-name', exist_ok=True); os.chdir('level-name')
{end}""#
        )
    };
    within_64_mb(&world, &dig(600, "open('f', 'w').write('one')")).is("verified");
    world
        .fix(
            "--scope . --probe true",
            &dig(600, "open('f', 'a').write('two')"),
        )
        .is("verified");
    assert_eq!(world.sh(&dig(600, "print(open('f').read())")), "onetwo\n");
    world.change("rm -r level-name").is("verified");
    world.escrow(&["undo"]).exits(0);
    assert_eq!(world.sh(&dig(600, "print(open('f').read())")), "onetwo\n");
}

#[test]
fn a_change_set_past_a_limit_is_refused() {
    let world = World::new();
    world
        .change("truncate -s 1T huge")
        .is("violation")
        .says("the limit of 64 GiB");
    world
        .change("python3 -c \"import os\nfor _ in range(4200): os.mkdir('d'); os.chdir('d')\"")
        .is("violation")
        .says("4,096 nested folders");
    assert!(world.snapshot().is_empty());
}

#[test]
fn an_agent_is_stopped_at_each_limit_and_the_receipt_says_what_was_in_force() {
    let world = World::new();
    let hog = "python3 -c 'import time; x = bytearray(b\"x\") * (60 << 20); time.sleep(1000)'";
    let ran = world
        .fix(
            "--scope . --probe true --max-memory 100M",
            &format!("{hog} & {hog} & {hog} & wait"),
        )
        .is("agent-failed")
        .says("more than 100M of memory");
    let limits = &ran.json()["guards"]["limits"];
    let is_delegated = world.escrow(&["doctor"]).out.contains("cgroup v2 under");
    let enforcer = if is_delegated { "cgroup" } else { "rlimits" };
    assert_eq!(limits["memory"], "100M");
    assert_eq!(limits["enforced_by"], enforcer);
    if let Ok(expected) = std::env::var("ESCROW_TEST_LIMITS") {
        assert_eq!(limits["enforced_by"], expected);
    }
    let forker = "python3 -c 'import os, time
for _ in range(100):
    try: os.fork() or time.sleep(1000)
    except BlockingIOError: break
time.sleep(1000)'";
    world
        .fix(
            "--scope . --probe true --max-processes 20",
            &format!("exec {forker}"),
        )
        .is("agent-failed")
        .says("20 processes at once");
    world
        .fix(
            "--scope . --probe true --max-disk 10M",
            "head -c 20M /dev/urandom > big; sleep 1000",
        )
        .is("agent-failed")
        .says("more than 10M to disk");
    assert!(world.snapshot().is_empty());
}

fn python(statements: &str) -> String {
    let script = format!("import ctypes, mmap, os, time\n{statements}\ntime.sleep(1000)");
    shlex::try_join(["python3", "-c", &script]).unwrap()
}

#[test]
fn shared_memory_and_the_private_folders_count_as_memory() {
    let world = World::new();
    let fill = "for _ in range(300): target.write(b'x' * 2**20)";
    let system_v = "libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
for _ in range(6):
    at = ctypes.c_void_p(libc.shmat(libc.shmget(0, 50 << 20, 0o600), 0, 0)); ctypes.memset(at, 1, 50 << 20); libc.shmdt(at)";
    for hog in [
        python(&format!("target = mmap.mmap(-1, 300 << 20)\n{fill}")),
        python(&format!("target = open(os.memfd_create('m'), 'wb')\n{fill}")),
        python(system_v),
        "for folder in /tmp /var/tmp /dev/shm $HOME; do head -c 90M /dev/zero > $folder/large; done".to_owned(),
    ] {
        world
            .fix("--scope . --probe true --max-memory 200M", &hog)
            .is("agent-failed")
            .says("more than 200M of memory");
    }
}

#[test]
fn memory_that_several_processes_share_counts_once() {
    let sharing = "import mmap, os, time
inherited = b'x' * (50 << 20)
shared = mmap.mmap(-1, 80 << 20)
for _ in range(80): shared.write(b'x' * 2**20)
for _ in range(4):
    if os.fork() == 0: sum(shared[::4096]); time.sleep(1); os._exit(0)
for _ in range(4): os.wait()";
    let world = World::with(&[("share.py", sharing)]);
    world
        .fix(
            "--scope . --probe true --max-memory 200M",
            "python3 share.py",
        )
        .is("already-satisfied");
}

#[test]
fn no_way_of_writing_escapes_the_disk_limit_and_the_excess_is_not_stored() {
    let write = "f.write(b'x' * (40 << 20)); f.flush()";
    let deep = "for _ in range(600): os.mkdir('level-name'); os.chdir('level-name')";
    for hog in [
        python(&format!(
            "f = open('large', 'wb'); os.unlink('large'); {write}"
        )),
        python(&format!(
            "os.mkdir('shut'); f = open('shut/large', 'wb'); os.chmod('shut', 0); {write}"
        )),
        python(&format!("{deep}\nf = open('large', 'wb'); {write}")),
        "fallocate -l 300M large".to_owned(),
        "mkdir ignored; fallocate -l 300M ignored/large".to_owned(),
    ] {
        let world = World::with(&[(".gitignore", "ignored\n")]);
        let ran = world
            .fix(
                "--scope . --probe true --max-disk 20M",
                &format!("echo fixed > bug; {hog}"),
            )
            .is("agent-failed")
            .says("more than 20M");
        assert!(
            ran.column("changes", "path").contains(&"bug".into()),
            "{ran}"
        );
        world.sh(&format!(
            "test $(du -sm {} | cut -f1) -lt 21",
            world.state().display()
        ));
    }
}
