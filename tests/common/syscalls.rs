//! Gets between the real binary and the kernel with a seccomp filter, so that it needs no hook for tests.

use super::Ran;
use super::wait::PATIENCE;
use escrow::sys::seccomp::{Answer, Call, Listener};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::{fs, io, thread};

/// A filter that takes `action` on each of `calls`, and `otherwise` on the rest.
fn filter(calls: &[i64], action: SeccompAction, otherwise: SeccompAction) -> BpfProgram {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, otherwise, action, arch).unwrap();
    filter.try_into().unwrap()
}

/// Runs `command` on a kernel that answers `call` with `errno`.
pub fn without(call: i64, errno: i32, command: &mut Command) -> Ran {
    // A filter binds the thread that installs it for good.
    let run = || {
        seccompiler::apply_filter(&filter(
            &[call],
            SeccompAction::Errno(errno as u32),
            SeccompAction::Allow,
        ))
        .unwrap();
        Ran::of(command)
    };
    thread::scope(|threads| threads.spawn(run).join().unwrap())
}

/// seccompiler has no action for a listener, so a tracer's stands in and is replaced.
const LISTEN: SeccompAction = SeccompAction::Trace(0);

/// Sends the calls that `filter` marks with `LISTEN` to a listener, when this thread or anything that it starts makes them.
fn listen_by(filter: BpfProgram) -> Listener {
    let mut program = Vec::new();
    for step in filter {
        let is_return = u32::from(step.code) == libc::BPF_RET | libc::BPF_K;
        let is_stand_in = is_return && step.k == libc::SECCOMP_RET_TRACE;
        program.push(libc::sock_filter {
            code: step.code,
            jt: step.jt,
            jf: step.jf,
            k: if is_stand_in {
                libc::SECCOMP_RET_USER_NOTIF
            } else {
                step.k
            },
        });
    }
    nix::sys::prctl::set_no_new_privs().unwrap();
    Listener::install(&program).unwrap()
}

/// Every call by which a merge changes the disk, or makes a change durable.
const STEPS: &[i64] = &[
    libc::SYS_write,
    libc::SYS_copy_file_range,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_syncfs,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
    libc::SYS_mkdirat,
    libc::SYS_symlinkat,
    libc::SYS_fchmod,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// The calls for memory, locks and the start and end of threads. The test's own threads need them in order to answer
/// the others, and where one fails, Rust's runtime aborts. `close` closes whatever it returns.
const RUNTIME_CALLS: &[i64] = &[
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_clone,
    libc::SYS_rseq,
    libc::SYS_set_robust_list,
    libc::SYS_sigaltstack,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit,
    libc::SYS_close,
];

/// Gives the result of a call in the kernel's place, or `None` to let the call go on.
type Hook = Box<dyn FnMut(&Call) -> Option<io::Result<()>> + Send>;

/// Stops a command before some of its system calls.
pub struct Stepper {
    commands: mpsc::Sender<Command>,
    results: mpsc::Receiver<Ran>,
    hook: Arc<Mutex<Hook>>,
}

impl Stepper {
    /// Stops escrow before each step that it takes while a journal exists.
    pub fn new(state: &Path) -> Self {
        let journals = state.join("journals");
        Self::when(move || {
            journals
                .read_dir()
                .is_ok_and(|mut all| all.next().is_some())
        })
    }

    /// Stops escrow before each step that it takes while `condition` holds.
    pub fn when(condition: impl Fn() -> bool + Send + 'static) -> Self {
        Self::start(filter(STEPS, LISTEN, SeccompAction::Allow), move |call| {
            is_escrow(call) && condition()
        })
    }

    /// Stops every process before each of its calls.
    pub fn at_every_call() -> Self {
        Self::start(filter(RUNTIME_CALLS, SeccompAction::Allow, LISTEN), |_| {
            true
        })
    }

    fn start(filter: BpfProgram, is_wanted: impl Fn(&Call) -> bool + Send + 'static) -> Self {
        let (commands, command_queue) = mpsc::channel::<Command>();
        let (result_sender, results) = mpsc::channel();
        let (listener_sender, listeners) = mpsc::channel();
        // Commands start on this thread, so that they inherit its filter.
        thread::spawn(move || {
            listener_sender.send(listen_by(filter)).unwrap();
            for mut command in command_queue {
                _ = result_sender.send(Ran::of(&mut command));
            }
        });

        let listener = listeners.recv_timeout(PATIENCE).unwrap();
        let hook: Arc<Mutex<Hook>> = Arc::new(Mutex::new(Box::new(|_| None)));
        let weak_hook = Arc::downgrade(&hook);
        thread::spawn(move || answer_calls(&listener, is_wanted, &weak_hook));
        Self {
            commands,
            results,
            hook,
        }
    }

    /// Runs `command`, and calls `hook` before each of its steps.
    pub fn run(
        &self,
        command: Command,
        hook: impl FnMut(&Call) -> Option<io::Result<()>> + Send + 'static,
    ) -> Ran {
        *self.hook.lock().unwrap() = Box::new(hook);
        self.commands.send(command).unwrap();
        // The command's own deadline comes first, and shows its output.
        let result = self.results.recv_timeout(PATIENCE * 2);
        result.expect("the command did not end")
    }

    /// Calls `fault` in place of the step with this number. `None` if there are not that many.
    pub fn at(
        &self,
        step: usize,
        command: Command,
        fault: impl Fn(&Call) -> io::Result<()> + Send + 'static,
    ) -> Option<Ran> {
        let was_reached = Arc::new(AtomicBool::new(false));
        let flag = was_reached.clone();
        let mut steps = 0..;
        let ran = self.run(command, move |call| {
            if steps.next() != Some(step) {
                return None;
            }
            flag.store(true, Ordering::SeqCst);
            Some(fault(call))
        });
        if was_reached.load(Ordering::SeqCst) {
            return Some(ran);
        }
        assert_eq!(ran.code, Some(0), "it failed before step {step}: {ran}");
        None
    }
}

/// Answers calls until the stepper, which owns the hook, is dropped.
fn answer_calls(listener: &Listener, is_wanted: impl Fn(&Call) -> bool, hook: &Weak<Mutex<Hook>>) {
    while hook.strong_count() > 0 {
        // It fails when the caller has died in the meantime.
        let Ok(call) = listener.receive() else {
            continue;
        };
        let result = match hook.upgrade() {
            Some(hook) if is_wanted(&call) => hook.lock().unwrap()(&call),
            _ => None,
        };
        listener.answer(&call, result.map_or(Answer::GoOn, Answer::Done));
    }
}

fn is_escrow(call: &Call) -> bool {
    fs::read(format!("/proc/{}/comm", call.pid)).unwrap_or_default() == b"escrow\n"
}

/// A fault that kills the caller.
pub fn kill(call: &Call) -> io::Result<()> {
    _ = signal::kill(Pid::from_raw(call.pid), Signal::SIGKILL);
    Err(io::ErrorKind::Interrupted.into())
}
