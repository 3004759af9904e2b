//! The seccomp rules, and their translation to BPF.

use super::observe::{Does, WRITING_CALLS, WRITING_FLAGS};
use super::wire::{During, Fault, Step};
use crate::sys::seccomp::{self, Listener};
use libc::{ENOSYS, EPERM, seccomp_data, sock_filter};
use std::mem::offset_of;

/// A test of one argument's low 32 bits, which is all that the kernel reads of these.
#[derive(Clone, Copy)]
enum When {
    Always,
    Equals(usize, u32),
    HasAny(usize, u32),
}

const DENIED: &[(i64, When, i32)] = &[
    // The keyrings are not namespaced, and hold the user's Kerberos tickets and disk keys.
    (libc::SYS_add_key, When::Always, EPERM),
    (libc::SYS_keyctl, When::Always, EPERM),
    (libc::SYS_request_key, When::Always, EPERM),
    // The usual ways into a kernel bug.
    (libc::SYS_bpf, When::Always, EPERM),
    (libc::SYS_perf_event_open, When::Always, EPERM),
    (libc::SYS_userfaultfd, When::Always, EPERM),
    // io_uring also does its work where seccomp cannot see it. ENOSYS makes runtimes fall back.
    (libc::SYS_io_uring_setup, When::Always, ENOSYS),
    (libc::SYS_io_uring_enter, When::Always, ENOSYS),
    (libc::SYS_io_uring_register, When::Always, ENOSYS),
    // Typing into a terminal.
    (
        libc::SYS_ioctl,
        When::Equals(1, libc::TIOCSTI as u32),
        EPERM,
    ),
    (
        libc::SYS_ioctl,
        When::Equals(1, libc::TIOCLINUX as u32),
        EPERM,
    ),
    // vsock reaches a virtual machine's host from any network namespace.
    (
        libc::SYS_socket,
        When::Equals(0, libc::AF_VSOCK as u32),
        EPERM,
    ),
    // A new user namespace brings capabilities back. clone3 hides its flags in memory; on ENOSYS libc uses clone.
    (
        libc::SYS_unshare,
        When::HasAny(0, libc::CLONE_NEWUSER as u32),
        EPERM,
    ),
    (
        libc::SYS_clone,
        When::HasAny(0, libc::CLONE_NEWUSER as u32),
        EPERM,
    ),
    (libc::SYS_clone3, When::Always, ENOSYS),
    (libc::SYS_setns, When::Always, EPERM),
    // The kernel's log, and opening a file by handle instead of through the mounts.
    (libc::SYS_syslog, When::Always, EPERM),
    (libc::SYS_open_by_handle_at, When::Always, EPERM),
];

/// This machine's `AUDIT_ARCH_*`: its ELF machine, 64-bit and little-endian.
const ARCHITECTURE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => libc::EM_X86_64,
        target_arch = "aarch64" => libc::EM_AARCH64,
        target_arch = "riscv64" => libc::EM_RISCV,
    } as u32;

/// x32 calls share x86-64's architecture and set this bit in their number.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// Installs the rules and, if asked and able, a listener for the calls that write to a path.
pub fn install(observe: bool) -> Result<Option<Listener>, Fault> {
    if observe && let Ok(listener) = Listener::install(&compile(true)) {
        return Ok(Some(listener));
    }
    seccomp::install(&compile(false))
        .during(Step::Seccomp)
        .map(|()| None)
}

fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    }
}

fn load(offset: usize) -> sock_filter {
    step(
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        offset as u32,
        0,
        0,
    )
}

fn jump(test: u32, k: u32, yes: usize, no: usize) -> sock_filter {
    let [yes, no] = [yes, no].map(|steps| u8::try_from(steps).expect("the rules are few"));
    step(libc::BPF_JMP | test | libc::BPF_K, k, yes, no)
}

fn answer(action: u32) -> sock_filter {
    step(libc::BPF_RET | libc::BPF_K, action, 0, 0)
}

fn compile(observe: bool) -> Vec<sock_filter> {
    let fail = |errno: i32| libc::SECCOMP_RET_ERRNO | errno as u32;
    let observed = WRITING_CALLS.iter().map(|&(number, does, _)| match does {
        Does::Open { flags } => (
            number,
            When::HasAny(flags, WRITING_FLAGS),
            libc::SECCOMP_RET_USER_NOTIF,
        ),
        _ => (number, When::Always, libc::SECCOMP_RET_USER_NOTIF),
    });
    let denied = DENIED
        .iter()
        .map(|&(number, when, errno)| (number, when, fail(errno)));
    let mut rules: Vec<_> = denied.chain(observed.filter(|_| observe)).collect();
    rules.sort_by_key(|&(number, ..)| number);

    // Another ABI numbers its calls differently, so no rule would hold for it.
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(libc::BPF_JEQ, ARCHITECTURE, 0, 2),
        load(offset_of!(seccomp_data, nr)),
        jump(libc::BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        answer(fail(ENOSYS)),
    ];
    program.extend(search(
        &rules.chunk_by(|a, b| a.0 == b.0).collect::<Vec<_>>(),
    ));
    program
}

/// Finds a call's rules by halves. The kernel runs the filter once for every call's number when it is installed.
fn search(calls: &[&[(i64, When, u32)]]) -> Vec<sock_filter> {
    const FEW: usize = 6;
    if calls.len() > FEW {
        let (low, high) = calls.split_at(calls.len() / 2);
        let (middle, low) = (high[0][0].0 as u32, search(low));
        return [
            vec![jump(libc::BPF_JGE, middle, low.len(), 0)],
            low,
            search(high),
        ]
        .concat();
    }
    let argument = |index: usize| load(offset_of!(seccomp_data, args) + 8 * index);
    let mut program = Vec::new();
    for rules in calls {
        let test = |&(_, when, action): &(i64, When, u32)| match when {
            When::Always => vec![answer(action)],
            When::Equals(index, value) => vec![
                argument(index),
                jump(libc::BPF_JEQ, value, 0, 1),
                answer(action),
            ],
            When::HasAny(index, bits) => vec![
                argument(index),
                jump(libc::BPF_JSET, bits, 0, 1),
                answer(action),
            ],
        };
        let mut body: Vec<_> = rules.iter().flat_map(test).collect();
        body.extend((body.len() > 1).then(|| answer(libc::SECCOMP_RET_ALLOW)));
        program.push(jump(libc::BPF_JEQ, rules[0].0 as u32, 0, body.len()));
        program.extend(body);
    }
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    program
}
