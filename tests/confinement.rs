//! Promise 7, for the kernel: namespaces, privileges and seccomp. And what everyday tools need all the same.

use crate::common::World;

fn syscall(number: i64, args: &str) -> String {
    format!(
        "python3 -c 'import ctypes, os; c = ctypes.CDLL(None, use_errno=True); b = ctypes.create_string_buffer(256); r = c.syscall({number}, {args}); print(\"errno\", ctypes.get_errno() if r < 0 else 0)'"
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
        let (call, refusal) = (syscall(number, &args), format!("errno {errno}\n"));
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
fn a_foreign_syscall_abi_is_refused() {
    // mov eax, 20 (getpid for i386); int 0x80; ret
    let script = "import ctypes, mmap\nm = mmap.mmap(-1, 4096, prot=7)\nm.write(bytes.fromhex('b814000000cd80c3'))\n\
                  print('got', min(0, ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(m)))()))";
    let world = World::with(&[("i386.py", script)]);
    match world.try_sh("python3 i386.py").out.as_str() {
        "got 0\n" => {
            _ = world
                .change("python3 i386.py")
                .says(&format!("got -{}\n", libc::ENOSYS))
        }
        _ => {
            _ = std::io::Write::write_all(
                &mut std::io::stderr(),
                b"NOT RUN, since this kernel has no i386 calls: a_foreign_syscall_abi_is_refused\n",
            )
        }
    }
    world
        .change(&syscall(0x4000_0000 + libc::SYS_getpid, "0"))
        .says(&format!("errno {}\n", libc::ENOSYS));
}

#[test]
fn the_agent_has_namespaces_of_its_own_and_no_privileges() {
    let world = World::new();
    let names = "for ns in user mnt pid net ipc uts cgroup; do readlink /proc/self/ns/$ns; done";
    let ran = world
        .change(&format!(
            "{names}; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; echo uid $(id -u)"
        ))
        .is("already-satisfied");
    let ran = world
        .sh(names)
        .lines()
        .fold(ran, |ran, outside| ran.never_says(outside))
        .says("cgroup:[")
        .says("NoNewPrivs:\t1")
        .says("Seccomp:\t2");
    assert_eq!(
        ran.says(&format!("uid {}", world.sh("id -u")))
            .err
            .matches(":\t0000000000000000")
            .count(),
        5
    );
}

#[test]
fn pid_1_gives_nothing_away_and_no_descriptor_is_inherited() {
    let world = World::with(&[("../open", "")]);
    let agent = "ls /proc/$$/fd; ! cat /proc/1/environ || exit 9; ! ls /proc/1/fd || exit 9; ! cat /proc/1/exe || exit 9; tr \"\\0\" \"|\" < /proc/1/cmdline; kill -9 1 || true; echo alive";
    let ran = world
        .try_sh(&format!(
            "exec 7< ../open; $ESCROW fix g --scope . --probe true --run --json -- sh -ec '{agent}'"
        ))
        .is("already-satisfied");
    assert_eq!(
        ran.says("agent\n0\n1\n2\ncat")
            .says("escrow-init|")
            .says("alive")
            .err
            .matches("Permission denied")
            .count(),
        3
    );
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
