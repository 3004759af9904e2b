//! The seccomp rules. seccompiler turns them into BPF.

use super::calls::{ADDRESS_CALLS, LOOKING_CALLS, SyscallKind, WRITING_CALLS, WRITING_FLAGS};
use crate::model::RefusedCall;
use crate::sys::seccomp::Listener;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};
use std::collections::BTreeMap;
use std::io;

/// When a rule applies. Only an argument's low 32 bits are compared, which is all that the kernel reads of these.
#[derive(Clone, Copy)]
enum When {
    Always,
    Equals {
        argument: u8,
        value: u32,
    },
    HasAnyBit {
        argument: u8,
        bits: u32,
    },
    /// This one compares all 64 bits.
    IsNotNull {
        argument: u8,
    },
}

const NEW_USER_NAMESPACE: When = When::HasAnyBit {
    argument: 0,
    bits: libc::CLONE_NEWUSER as u32,
};

/// These fail with EPERM.
const FORBIDDEN: &[(i64, When)] = &[
    // The keyrings are not namespaced, and hold the user's Kerberos tickets and disk keys.
    (libc::SYS_add_key, When::Always),
    (libc::SYS_keyctl, When::Always),
    (libc::SYS_request_key, When::Always),
    // These are the usual ways into a kernel bug.
    (libc::SYS_bpf, When::Always),
    (libc::SYS_perf_event_open, When::Always),
    (libc::SYS_userfaultfd, When::Always),
    // These type into a terminal.
    (
        libc::SYS_ioctl,
        When::Equals {
            argument: 1,
            value: libc::TIOCSTI as u32,
        },
    ),
    (
        libc::SYS_ioctl,
        When::Equals {
            argument: 1,
            value: libc::TIOCLINUX as u32,
        },
    ),
    // vsock reaches a virtual machine's host from any network namespace.
    (
        libc::SYS_socket,
        When::Equals {
            argument: 0,
            value: libc::AF_VSOCK as u32,
        },
    ),
    // A new user namespace would bring capabilities back.
    (libc::SYS_unshare, NEW_USER_NAMESPACE),
    (libc::SYS_clone, NEW_USER_NAMESPACE),
    (libc::SYS_setns, When::Always),
    // The kernel's log tells about the host.
    (libc::SYS_syslog, When::Always),
    // A handle reaches a file without going through the mounts.
    (libc::SYS_open_by_handle_at, When::Always),
];

/// These fail with ENOSYS, on which programs fall back to an older call.
const ABSENT: &[(i64, When)] = &[
    // io_uring does its work where seccomp cannot see it.
    (libc::SYS_io_uring_setup, When::Always),
    (libc::SYS_io_uring_enter, When::Always),
    (libc::SYS_io_uring_register, When::Always),
    // clone3 keeps its flags in memory, where a filter cannot read them.
    (libc::SYS_clone3, When::Always),
];

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const FAIL_WITH_ENOSYS: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// Refuses x32 calls. They share x86-64's architecture, so seccompiler's own check passes them, and they have other
/// numbers, so no rule would hold for them.
const REFUSE_X32: [sock_filter; 3] = {
    const CALL_NUMBER: u32 = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    const X32_BIT: u32 = 0x4000_0000;
    [
        sock_filter {
            code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16,
            jt: 0,
            jf: 0,
            k: CALL_NUMBER,
        },
        sock_filter {
            code: (libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K) as u16,
            jt: 0,
            jf: 1,
            k: X32_BIT,
        },
        sock_filter {
            code: RETURN,
            jt: 0,
            jf: 0,
            k: FAIL_WITH_ENOSYS,
        },
    ]
};

/// Each of these functions filters this thread and all that it starts.
pub fn deny_forbidden_calls() -> io::Result<()> {
    deny(FORBIDDEN, libc::EPERM)
}

pub fn deny_absent_calls() -> io::Result<()> {
    let absent = compile(ABSENT, SeccompAction::Errno(libc::ENOSYS as u32))?;
    install(&[&REFUSE_X32[..], &absent].concat())
}

/// Through a socket on a read-only mount, a command could still ask a service of the host's to act for it.
pub fn deny_sockets() -> io::Result<()> {
    deny(&[(libc::SYS_socket, When::Always)], libc::EACCES)
}

fn deny(rules: &[(i64, When)], errno: i32) -> io::Result<()> {
    install(&compile(rules, SeccompAction::Errno(errno as u32))?)
}

/// What a call that the listener holds is for, if it is forbidden. A listener holds these only where they are.
pub fn refusal_of(number: i64) -> Option<RefusedCall> {
    let is_forbidden = FORBIDDEN.iter().any(|(forbidden, _)| *forbidden == number);
    is_forbidden.then_some(match number {
        libc::SYS_unshare | libc::SYS_clone | libc::SYS_setns => RefusedCall::Namespace,
        libc::SYS_add_key | libc::SYS_keyctl | libc::SYS_request_key => RefusedCall::Keyring,
        libc::SYS_bpf | libc::SYS_perf_event_open | libc::SYS_userfaultfd => {
            RefusedCall::KernelTracing
        }
        _ => RefusedCall::Other,
    })
}

/// Makes the forbidden calls, and all that name a path or an address, wait for an answer from the listener.
///
/// This stands in for `deny_forbidden_calls`, whose errors no listener would get to see. The listener refuses them by
/// their number alone, and without it they fail too.
pub fn hold_traced_calls() -> io::Result<Listener> {
    let writing = WRITING_CALLS.iter().map(|call| call.number);
    let looking = LOOKING_CALLS.iter().map(|(number, ..)| *number);
    let numbers = writing
        .chain(looking)
        .chain(ADDRESS_CALLS)
        .chain([libc::SYS_landlock_restrict_self]);
    let mut rules = FORBIDDEN.to_vec();
    rules.extend(numbers.map(|number| (number, When::Always)));
    let listener = hold(&rules)?;
    // Were this listener ever closed, a later one could let the forbidden calls go on.
    let wants_listener = When::HasAnyBit {
        argument: 1,
        bits: libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32,
    };
    deny(&[(libc::SYS_seccomp, wants_listener)], libc::EBUSY)?;
    Ok(listener)
}

/// Makes each call that writes to a path wait for an answer from the listener.
pub fn hold_writing_calls() -> io::Result<Listener> {
    let mut rules = vec![(libc::SYS_landlock_restrict_self, When::Always)];
    for call in WRITING_CALLS {
        let when = match call.kind {
            SyscallKind::Open { flags } => When::HasAnyBit {
                argument: flags as u8,
                bits: WRITING_FLAGS,
            },
            // With no path it sets the times of an open file, as an unpacker does for each.
            _ if call.number == libc::SYS_utimensat => When::IsNotNull { argument: 1 },
            _ => When::Always,
        };
        rules.push((call.number, when));
    }
    hold(&rules)
}

fn hold(rules: &[(i64, When)]) -> io::Result<Listener> {
    // seccompiler has no action for a listener, so another action stands in for it.
    let mut program = compile(rules, SeccompAction::Trap)?;
    replace_action(
        &mut program,
        SeccompAction::Trap,
        libc::SECCOMP_RET_USER_NOTIF,
    );
    let for_libc = |step: &sock_filter| libc::sock_filter {
        code: step.code,
        jt: step.jt,
        jf: step.jf,
        k: step.k,
    };
    let program: Vec<_> = program.iter().map(for_libc).collect();
    Listener::install(&program)
}

fn install(program: &[sock_filter]) -> io::Result<()> {
    seccompiler::apply_filter(program).map_err(|error| match error {
        seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
        other => io::Error::other(other),
    })
}

/// A filter that takes `action` where one of `rules` applies, and allows the rest.
fn compile(rules: &[(i64, When)], action: SeccompAction) -> io::Result<BpfProgram> {
    let build = || -> Result<BpfProgram, BackendError> {
        let mut by_call = BTreeMap::<i64, Vec<SeccompRule>>::new();
        for &(call, when) in rules {
            by_call
                .entry(call)
                .or_default()
                .extend(when.alternatives()?);
        }
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(by_call, SeccompAction::Allow, action, architecture)?.try_into()
    };
    let mut program = build().map_err(io::Error::other)?;
    // seccompiler kills a process that makes a call of another architecture. An error is as safe, and can be handled.
    replace_action(&mut program, SeccompAction::KillProcess, FAIL_WITH_ENOSYS);
    Ok(program)
}

fn replace_action(program: &mut BpfProgram, old: SeccompAction, new: u32) {
    let old = u32::from(old);
    for step in program {
        if step.code == RETURN && step.k == old {
            step.k = new;
        }
    }
}

impl When {
    /// seccompiler's rules for this. One of them has to match, and an empty list always does.
    fn alternatives(self) -> Result<Vec<SeccompRule>, BackendError> {
        let rule = |argument: u8, comparison: SeccompCmpOp, value: u32| {
            let condition =
                SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value.into())?;
            SeccompRule::new(vec![condition])
        };
        match self {
            Self::Always => Ok(Vec::new()),
            Self::Equals { argument, value } => Ok(vec![rule(argument, SeccompCmpOp::Eq, value)?]),
            Self::IsNotNull { argument } => {
                let condition =
                    SeccompCondition::new(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
                Ok(vec![SeccompRule::new(vec![condition])?])
            }
            Self::HasAnyBit { argument, bits } => {
                let each_bit = (0..u32::BITS)
                    .map(|place| 1 << place)
                    .filter(|bit| bits & bit != 0);
                each_bit
                    .map(|bit: u32| rule(argument, SeccompCmpOp::MaskedEq(bit.into()), bit))
                    .collect()
            }
        }
    }
}
