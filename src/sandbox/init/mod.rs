//! Pid 1 of a sandbox, from an empty process to the end of the command's last descendant.

mod caller;
mod calls;
mod command;
mod confine;
mod copy;
mod filter;
mod freeze;
pub mod launcher;
mod limits;
mod mount;
mod observer;
mod priority;
mod reaper;
mod rename;
mod root;
mod tracer;
mod usage;

use super::channel;
use super::fault::{During, Fault, SetupStep};
use super::messages::{Done, Exit, Order, Report};
use crate::model::Identity;
use crate::plan::{Base, HOSTNAME, Tracing, Watch};
use crate::sys;
use limits::LimitKeeper;
use nix::sched::{CloneFlags, unshare};
use observer::ObserverThread;
use root::Root;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Instant;

const STANDARD_STREAMS: usize = 3;

/// Returning ends pid 1, and the kernel then kills whatever is left in the namespace.
fn main(supervisor: &UnixStream) -> io::Result<()> {
    // A panic in the observer's thread must end the sandbox too.
    std::panic::set_hook(Box::new(|_| std::process::exit(70)));
    let report = match serve(supervisor) {
        Ok(done) => Report::Done(done),
        Err(fault) => Report::Fault(fault),
    };
    channel::send(supervisor, &report, &[])
}

/// Every step of confinement, in order.
fn serve(supervisor: &UnixStream) -> Result<Done, Fault> {
    enter_namespaces()?;
    confine::empty_bounding_set()?;

    // The supervisor sends this once it has written the id maps and chosen the cgroup.
    let (base, _) = channel::receive::<Base>(supervisor).during(SetupStep::IdMaps)?;
    unshare(CloneFlags::CLONE_NEWCGROUP).during(SetupStep::Namespaces)?;
    let mut root = Root::new(&base)?;

    let (order, mut stdio) = channel::receive::<Order>(supervisor).during(SetupStep::Mount)?;
    let _held_open = stdio.split_off(STANDARD_STREAMS.min(stdio.len()));
    let plan = order.plan;
    root.mount_plan(&plan)?;
    if plan.is_idle {
        priority::become_idle();
    }
    root.enter()?;
    let (ports, listeners) = listen(&plan.ports).during(SetupStep::Network)?;

    let limits = LimitKeeper::apply(order.limits, order.has_cgroup, &plan.writable)
        .during(SetupStep::Privileges)?;
    confine::drop_privileges(base.identity)?;
    let mut handed_over = Vec::new();
    if plan.terminal {
        handed_over.push(command::open_terminal(&mut stdio).during(SetupStep::Terminal)?);
    }
    handed_over.extend(listeners);
    let landlock_abi = confine::restrict_writes(&plan.writable)?;
    rename::make_all_movable(&plan.movable, base.identity);
    let observer =
        filter_calls(plan.watch, plan.tracing, base.identity).during(SetupStep::Seccomp)?;

    let ready = Report::Ready {
        landlock_abi,
        observed: observer.is_some(),
        ports,
    };
    let descriptors: Vec<_> = handed_over.iter().map(AsFd::as_fd).collect();
    channel::send(supervisor, &ready, &descriptors).during(SetupStep::Network)?;
    drop(handed_over);

    let started = Instant::now();
    let (exit, exceeded) = match command::start(&plan.command, stdio, plan.terminal) {
        Ok(command) => {
            reaper::wait_for_all(command, supervisor, &limits).during(SetupStep::Namespaces)?
        }
        Err(error) if is_shortage(&error) => return Err(error).during(SetupStep::Command),
        Err(error) => (Exit::NotStarted(error.to_string()), None),
    };
    let (blocked, trace) = observer.map(ObserverThread::finish).unwrap_or_default();
    Ok(Done {
        exit,
        duration_ms: started.elapsed().as_millis() as u64,
        blocked,
        trace,
        exceeded,
    })
}

/// Running out of descriptors or memory is no fault of the command's.
fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
    )
}

/// The launcher has made the user and pid namespaces. This makes the rest.
fn enter_namespaces() -> Result<(), Fault> {
    // With a session of its own, the sandbox has no way to the user's terminal.
    nix::unistd::setsid().during(SetupStep::Namespaces)?;
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    unshare(namespaces).during(SetupStep::Namespaces)?;
    nix::unistd::sethostname(HOSTNAME).during(SetupStep::Namespaces)?;
    let socket = UnixDatagram::unbound().during(SetupStep::Network)?;
    sys::raise_loopback(socket.as_fd()).during(SetupStep::Network)
}

/// Listens on each port for IPv4 and, where the kernel has it, for IPv6: `localhost` may mean either.
///
/// Returns the port of each listener, and the listeners.
fn listen(ports: &[u16]) -> io::Result<(Vec<u16>, Vec<OwnedFd>)> {
    let mut listeners = Vec::new();
    for &port in ports {
        let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listeners.push((port, OwnedFd::from(ipv4)));
        if let Ok(ipv6) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
            listeners.push((port, OwnedFd::from(ipv6)));
        }
    }
    Ok(listeners.into_iter().unzip())
}

/// Puts the seccomp filters in force. Returns the observer, unless none is wanted or an outer sandbox has one.
fn filter_calls(
    watch: Option<Watch>,
    tracing: Option<Tracing>,
    identity: Identity,
) -> io::Result<Option<ObserverThread>> {
    filter::deny_absent_calls()?;
    if tracing.as_ref().is_some_and(|tracing| tracing.is_wide) {
        filter::deny_sockets()?;
    }
    let is_traced = tracing.is_some();
    if !is_traced || watch.is_none() {
        filter::deny_forbidden_calls()?;
    }
    let Some(watch) = watch else { return Ok(None) };
    // The thread starts under Landlock, but before the last filter, which would make it wait for itself.
    let thread = ObserverThread::start(watch, tracing, identity)?;
    let held = if is_traced {
        filter::hold_traced_calls()
    } else {
        filter::hold_writing_calls()
    };
    let Ok(listener) = held else {
        filter::deny_forbidden_calls()?;
        return Ok(None);
    };
    thread.serve(listener)?;
    Ok(Some(thread))
}
