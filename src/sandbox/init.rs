//! Pid 1 of a sandbox, from an empty process to the command's last descendant.

use super::mounts::Root;
use super::observe::{self, Observer};
use super::wire::{self, During, Fault, Order, Report, Step};
use super::{Ended, Exit, confine, filter, limits};
use crate::base::lock;
use crate::base::path::AnyPath;
use crate::model::Identity;
use crate::plan::{Base, Command, HOSTNAME, Watch};
use crate::sys;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::pty::OpenptFlags;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

/// Returning ends pid 1, and the kernel then kills whatever is left in the namespace.
pub fn main(channel: UnixStream) -> io::Result<()> {
    // A sandbox must not go on without its observer.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(70);
    }));
    let report = serve(&channel).map_or_else(Report::Fault, Report::Done);
    wire::send(&channel, &report, &[])
}

fn serve(channel: &UnixStream) -> Result<Ended, Fault> {
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    // With a session of its own, it has no way to the user's terminal.
    nix::unistd::setsid().during(Step::Namespaces)?;
    nix::sched::unshare(namespaces).during(Step::Namespaces)?;
    nix::unistd::sethostname(HOSTNAME).during(Step::Namespaces)?;
    UnixDatagram::unbound()
        .and_then(|socket| sys::raise_loopback(socket.as_fd()))
        .during(Step::Network)?;
    confine::empty_bounding_set()?;

    // The supervisor sends this once it has written the id maps and chosen the cgroup.
    let (base, _) = wire::receive::<Base>(channel).during(Step::IdMaps)?;
    nix::sched::unshare(CloneFlags::CLONE_NEWCGROUP).during(Step::Namespaces)?;
    let mut root = Root::new(&base)?;

    let (Order { plan, limits }, mut stdio) = wire::receive(channel).during(Step::Mount)?;
    root.furnish(&plan)?;
    root.enter()?;
    let (ports, listeners) = listen(&plan.ports).during(Step::Network)?;

    limits.apply().during(Step::Privileges)?;
    confine::drop_privileges(base.identity)?;
    let terminal = plan
        .terminal
        .then(|| open_terminal(&mut stdio))
        .transpose()
        .during(Step::Terminal)?;
    let ended = Arc::new(Mutex::new(Ended::default()));
    let (landlock_abi, observed) = guard_calls(&plan.writable, plan.watch, base.identity, &ended)?;

    let handed: Vec<_> = terminal.iter().chain(&listeners).map(AsFd::as_fd).collect();
    wire::send(
        channel,
        &Report::Ready {
            landlock_abi,
            observed,
            ports,
        },
        &handed,
    )
    .during(Step::Network)?;
    drop((terminal, listeners));

    let started = Instant::now();
    let (exit, limit) = match start(&plan.command, stdio, plan.terminal) {
        Ok(command) => supervise(command, channel, &limits).during(Step::Namespaces)?,
        Err(error) => (Exit::NotStarted(error.to_string()), None),
    };
    // The layers must be still when they are sealed.
    observe::stop();
    Ok(Ended {
        exit,
        limit,
        duration_ms: started.elapsed().as_millis() as u64,
        ..std::mem::take(&mut lock(&ended))
    })
}

/// Puts Landlock and the filter in force. Returns the former's ABI, and whether writes are observed.
fn guard_calls(
    writable: &[AnyPath],
    watch: Option<Watch>,
    identity: Identity,
    ended: &Arc<Mutex<Ended>>,
) -> Result<(u32, bool), Fault> {
    let abi = confine::restrict_writes(writable)?;

    // The observer starts under Landlock, but before the filter, which would make it wait for itself.
    let (watching, (hand_over, listener)) = (watch.is_some(), mpsc::channel());
    if let Some(watch) = watch {
        let observer = Observer::new(watch, identity, ended.clone());
        // It must not take the signal that the main thread waits for.
        SigSet::from(Signal::SIGCHLD)
            .thread_block()
            .during(Step::Seccomp)?;
        std::thread::spawn(move || listener.recv().map(|listener| observer.serve(&listener)));
    }
    let observed =
        filter::install(watching)?.is_some_and(|listener| hand_over.send(listener).is_ok());
    Ok((abi, observed))
}

/// Listens on each port for IPv4 and, where the kernel has it, for IPv6: `localhost` may mean either.
fn listen(ports: &[u16]) -> io::Result<(Vec<u16>, Vec<OwnedFd>)> {
    let mut listeners = Vec::new();
    for &port in ports {
        let bind = |address: IpAddr| {
            TcpListener::bind((address, port)).map(|listener| (port, OwnedFd::from(listener)))
        };
        listeners.push(bind(Ipv4Addr::LOCALHOST.into())?);
        listeners.extend(bind(Ipv6Addr::LOCALHOST.into()));
    }
    Ok(listeners.into_iter().unzip())
}

/// Replaces `stdio` with a new terminal that copies the size and modes of the one sent, and returns its other end.
fn open_terminal(stdio: &mut Vec<OwnedFd>) -> io::Result<OwnedFd> {
    use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&outer)?;
    let inner = rustix::pty::ioctl_tiocgptpeer(&outer, flags)?;
    let users = stdio.first().ok_or(io::ErrorKind::InvalidInput)?;
    tcsetwinsize(&inner, tcgetwinsize(users)?)?;
    tcsetattr(&inner, OptionalActions::Now, &tcgetattr(users)?)?;
    *stdio = vec![inner.try_clone()?, inner.try_clone()?, inner];
    Ok(outer)
}

fn start(command: &Command, stdio: Vec<OwnedFd>, terminal: bool) -> io::Result<Pid> {
    let ([stdin, stdout, stderr], [name, args @ ..]) = (
        <[OwnedFd; 3]>::try_from(stdio).or(Err(io::ErrorKind::InvalidInput))?,
        &command.argv[..],
    ) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    SigSet::empty().thread_set_mask()?;
    sys::signal::restore_defaults(&[
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
        Signal::SIGCHLD,
    ]);
    std::env::set_current_dir(&*command.cwd)?;
    let mut child = std::process::Command::new(command.program.as_deref().unwrap_or(name.as_ref()));
    child
        .arg0(name)
        .args(args)
        .env_clear()
        .envs(&command.env)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    if command.drops_errors {
        child.stderr(std::process::Stdio::null());
    }
    if terminal {
        sys::spawn::take_terminal(&mut child);
    }
    Ok(Pid::from_raw(child.spawn()?.id() as i32))
}

/// Waits for the command, then ends and waits for all that it left behind. Returns its exit, and the limit that it
/// was ended at.
///
/// It also ends everything when the channel closes: the supervisor asks for that, or has died. Unlike a parent-death
/// signal, this cannot miss an early death.
fn supervise(
    command: Pid,
    channel: &UnixStream,
    limits: &limits::Inside,
) -> io::Result<(Exit, Option<String>)> {
    const TICK: Duration = Duration::from_millis(200);
    let children = SigSet::from(Signal::SIGCHLD);
    children.thread_block()?;
    let deaths = SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let (mut exit, mut limit, mut is_over, mut next_tick) =
        (None, None, false, Instant::now() + TICK);
    loop {
        if is_over || exit.is_some() {
            _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        }
        let is_idle = match waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => true,
            Err(nix::Error::ECHILD) => return Ok((exit.unwrap_or_default(), limit)),
            status => {
                exit = exit.or(exit_of(command, status));
                false
            }
        };
        // The channel and the limits get their turn however fast children die.
        let patience = if is_idle {
            next_tick.saturating_duration_since(Instant::now())
        } else {
            Duration::ZERO
        };
        let mut polled = [
            PollFd::new(&deaths, PollFlags::IN),
            PollFd::new(channel, PollFlags::IN),
        ];
        _ = poll(
            &mut polled[..if is_over { 1 } else { 2 }],
            patience.try_into().ok().as_ref(),
        );
        is_over |= !polled[1].revents().is_empty();
        _ = deaths.read_signal();
        if Instant::now() >= next_tick {
            limit = limit.or_else(|| (!is_over && exit.is_none()).then(|| limits.exceeded())?);
            (is_over, next_tick) = (is_over || limit.is_some(), Instant::now() + TICK);
        }
    }
}

fn exit_of(command: Pid, status: nix::Result<WaitStatus>) -> Option<Exit> {
    match status {
        Ok(WaitStatus::Exited(pid, code)) if pid == command => Some(Exit::Code(code)),
        Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => {
            Some(Exit::Signal(signal as i32))
        }
        // A real-time signal has no name in `WaitStatus`.
        Err(nix::Error::EINVAL) if kill(command, None).is_err() => {
            Some(Exit::Signal(libc::SIGRTMIN()))
        }
        _ => None,
    }
}
