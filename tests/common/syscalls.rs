//! Gets between the real binary and the kernel with a seccomp filter, so that it needs no hook for tests.

use super::Ran;
use escrow::sys::seccomp::{self, Answer, Call, Listener};
use libc::sock_filter;
use std::io;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};

fn filter(calls: &[i64], action: u32) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jf: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let rules = calls.iter().flat_map(|&call| {
        [
            step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1),
            step(libc::BPF_RET, action, 0),
        ]
    });
    nix::sys::prctl::set_no_new_privs().unwrap();
    [step(libc::BPF_LD | libc::BPF_ABS, 0, 0)]
        .into_iter()
        .chain(rules)
        .chain([step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0)])
        .collect()
}

/// Runs `command` on a kernel that answers `call` with `errno`.
pub fn without(call: i64, errno: i32, command: &mut Command) -> Ran {
    let run = || {
        seccomp::install(&filter(&[call], libc::SECCOMP_RET_ERRNO | errno as u32)).unwrap();
        Ran::of(command)
    };
    std::thread::scope(|threads| threads.spawn(run).join().unwrap())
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

type Hook = Box<dyn FnMut(&Call) -> Option<io::Result<()>> + Send>;

/// Stops escrow before each step that it takes while a journal exists.
pub struct Stepper {
    commands: mpsc::Sender<Command>,
    results: mpsc::Receiver<Ran>,
    hook: Arc<Mutex<Hook>>,
}

impl Stepper {
    pub fn new(state: &std::path::Path) -> Self {
        let hook: Arc<Mutex<Hook>> = Arc::new(Mutex::new(Box::new(|_| None)));
        let ((commands, to_run), (finished, results), (hand_over, listener)) =
            (mpsc::channel::<Command>(), mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            hand_over
                .send(Listener::install(&filter(STEPS, libc::SECCOMP_RET_USER_NOTIF)).unwrap())
                .unwrap();
            to_run
                .into_iter()
                .for_each(|mut command| _ = finished.send(Ran::of(&mut command)));
        });
        let (listener, shared, journals): (Listener, _, _) = (
            listener.recv().unwrap(),
            Arc::downgrade(&hook),
            state.join("journals"),
        );
        std::thread::spawn(move || {
            while shared.strong_count() > 0 {
                let Ok(call) = listener.receive() else {
                    continue;
                };
                let is_escrow = std::fs::read(format!("/proc/{}/comm", call.pid))
                    .is_ok_and(|name| name == b"escrow\n");
                let is_step = is_escrow
                    && journals
                        .read_dir()
                        .is_ok_and(|mut journals| journals.next().is_some());
                let done = shared
                    .upgrade()
                    .filter(|_| is_step)
                    .and_then(|hook| hook.lock().unwrap()(&call));
                listener.answer(&call, done.map_or(Answer::GoOn, Answer::Done));
            }
        });
        Self {
            commands,
            results,
            hook,
        }
    }

    pub fn run(
        &self,
        command: Command,
        hook: impl FnMut(&Call) -> Option<io::Result<()>> + Send + 'static,
    ) -> Ran {
        *self.hook.lock().unwrap() = Box::new(hook);
        self.commands.send(command).unwrap();
        self.results.recv().unwrap()
    }

    /// Calls `fault` in place of the step with this number. `None` if there are not that many.
    pub fn at(
        &self,
        step: usize,
        command: Command,
        fault: impl Fn(&Call) -> io::Result<()> + Send + 'static,
    ) -> Option<Ran> {
        let (reached, mut steps) = (mpsc::channel(), 0..);
        let ran = self.run(command, move |call| {
            (steps.next() == Some(step))
                .then(|| reached.0.send(()).map_or(Ok(()), |()| fault(call)))
        });
        let was_reached = reached.1.try_recv().is_ok();
        assert!(
            was_reached || ran.code == Some(0),
            "it failed before step {step}: {ran}"
        );
        was_reached.then_some(ran)
    }
}

pub fn kill(call: &Call) -> io::Result<()> {
    _ = nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(call.pid),
        nix::sys::signal::SIGKILL,
    );
    Err(io::ErrorKind::Interrupted.into())
}
