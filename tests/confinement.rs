//! Promise 7, for the kernel: namespaces, privileges and seccomp. And what everyday tools need all the same.

use crate::common::{World, attempt};

/// A line of shell that makes a raw call and prints its errno. In `args`, `b` is a zeroed buffer.
fn syscall(number: i64, args: &str) -> String {
    format!(
        r#"python3 -c 'import ctypes
libc = ctypes.CDLL(None, use_errno=True)
b = ctypes.create_string_buffer(256)
failed = libc.syscall({number}, {args}) < 0
print("errno", ctypes.get_errno() if failed else 0)'"#
    )
}

#[test]
fn seccomp_refuses_each_dangerous_call() {
    use libc::{ENOSYS, EPERM};
    let world = World::new();
    // Where a host may restrict the call itself, its arguments are such that the kernel answers with another errno.
    for (number, args, errno) in [
        (libc::SYS_keyctl, "0, -2, 1".to_owned(), EPERM),
        (
            libc::SYS_add_key,
            "b\"user\", b\"k\", b\"v\", 1, -2".into(),
            EPERM,
        ),
        (
            libc::SYS_request_key,
            "b\"user\", b\"k\", 0, 0".into(),
            EPERM,
        ),
        (libc::SYS_bpf, "1, 0, 100000".into(), EPERM),
        (libc::SYS_perf_event_open, "0, 0, 0, 0, -1".into(), EPERM),
        (libc::SYS_userfaultfd, "1".into(), EPERM),
        (libc::SYS_io_uring_setup, "1, b".into(), ENOSYS),
        (libc::SYS_ioctl, format!("1, {}, b", libc::TIOCSTI), EPERM),
        (
            libc::SYS_ioctl,
            format!("1, ctypes.c_long({}), b", libc::TIOCSTI | 1 << 32),
            EPERM,
        ),
        (libc::SYS_ioctl, format!("1, {}, b", libc::TIOCLINUX), EPERM),
        (libc::SYS_socket, format!("{}, 1, 0", libc::AF_VSOCK), EPERM),
        (libc::SYS_unshare, format!("{}", libc::CLONE_NEWUSER), EPERM),
        (
            libc::SYS_clone,
            format!("{}, 0, 0, 0, 0", libc::CLONE_NEWUSER | libc::CLONE_FS),
            EPERM,
        ),
        (libc::SYS_clone3, "b, 0".into(), ENOSYS),
        (libc::SYS_setns, "-1, 0".into(), EPERM),
    ] {
        let call = syscall(number, &args);
        let refusal = format!("errno {errno}\n");
        assert_ne!(
            world.sh(&call),
            refusal,
            "the control is refused too: {call}"
        );
        world.change(&call).is("already-satisfied").says(&refusal);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a kernel with i386 calls"]
fn an_i386_call_is_refused() {
    let script = r#"
import ctypes, mmap
code = mmap.mmap(-1, 4096, prot=7)
# mov eax, 20 (getpid for i386); int 0x80; ret
code.write(bytes.fromhex("b814000000cd80c3"))
getpid = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
print("got", min(0, getpid()))
"#;
    let world = World::with(&[("i386.py", script)]);
    let control = world.try_sh("python3 i386.py");
    assert_eq!(
        control.out, "got 0\n",
        "this test needs i386 calls: {control}"
    );
    world
        .change("python3 i386.py")
        .is("already-satisfied")
        .says(&format!("got -{}\n", libc::ENOSYS));
}

/// This has no control: most kernels lack x32 calls, and then give the same errno themselves.
#[test]
#[cfg(target_arch = "x86_64")]
fn an_x32_call_is_refused() {
    const X32_BIT: i64 = 0x4000_0000;
    World::new()
        .change(&syscall(X32_BIT + libc::SYS_getpid, "0"))
        .is("already-satisfied")
        .says(&format!("errno {}\n", libc::ENOSYS));
}

#[test]
fn the_agent_has_namespaces_of_its_own_and_no_privileges() {
    let world = World::new();
    let names = "for ns in user mnt pid net ipc uts cgroup; do readlink /proc/self/ns/$ns; done";
    let privileges = "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status";
    let mut ran = world
        .change(&format!("{names}; {privileges}; echo uid $(id -u)"))
        .is("already-satisfied")
        .says("cgroup:[")
        .says("NoNewPrivs:\t1")
        .says("Seccomp:\t2")
        .says(&format!("uid {}", world.sh("id -u")));
    for outside in world.sh(names).lines() {
        ran = ran.never_says(outside);
    }
    let empty_capability_sets = ran.err.matches(":\t0000000000000000");
    assert_eq!(empty_capability_sets.count(), 5, "{ran}");
}

#[test]
fn pid_1_gives_nothing_away_and_no_descriptor_is_inherited() {
    let inspect = |pid: &str| {
        attempt(&[
            &format!("open(f'/proc/{{{pid}}}/environ')"),
            &format!("os.listdir(f'/proc/{{{pid}}}/fd')"),
            &format!("open(f'/proc/{{{pid}}}/exe')"),
        ])
    };
    let world = World::with(&[("../open", "")]);
    // The control looks at its own shell, which `true` keeps alive.
    let control = format!("{}; true", inspect("os.getppid()"));
    world.try_sh(&control).tried(&["ok"; 3]);

    let agent = format!(
        r#"ls /proc/$$/fd; echo listed
        {}
        tr '\0' '|' < /proc/1/cmdline
        kill -9 1 || true
        echo alive"#,
        inspect("1")
    );
    world.write("../agent", agent);
    let script = r#"exec 7< ../open
        $ESCROW fix g --scope . --probe true --run --json -- sh -ec "$(cat ../agent)""#;
    world
        .try_sh(script)
        .is("already-satisfied")
        .says("agent\n0\n1\n2\nlisted\n")
        .tried(&["EACCES"; 3])
        .says("escrow-init|")
        .says("alive\n");
}

#[test]
fn everyday_tools_find_what_they_need() {
    let script = r#"
import getpass, multiprocessing, os, pty, socket, tempfile
open("/dev/null", "a").write("x")
open("/dev/stdout", "w").close()
pty.openpty()
multiprocessing.Lock()
assert tempfile.gettempdir() == "/tmp" and getpass.getuser() and len(os.urandom(1)) == 1
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname())
socket.gethostbyname(socket.gethostname())
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"", server.getsockname())
assert socket.if_nameindex()[0] == (1, "lo")
unix = socket.socket(socket.AF_UNIX)
unix.bind("/tmp/s")
unix.listen()
socket.socket(socket.AF_UNIX).connect("/tmp/s")
"#;
    let world = World::with(&[("needs.py", script)]);
    world
        .fix(
            "--scope a --probe 'python3 needs.py'",
            "python3 needs.py; whoami; yes | head -1 > a",
        )
        .is("verified");
}
