//! Turns signals into descriptors that can be polled.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static INTERRUPT: OnceLock<OwnedFd> = OnceLock::new();
static SUSPEND: OnceLock<OwnedFd> = OnceLock::new();
static RESIZE: OnceLock<OwnedFd> = OnceLock::new();

extern "C" fn handle(signal: libc::c_int) {
    let event = if signal == libc::SIGWINCH {
        &RESIZE
    } else if signal == libc::SIGTSTP {
        &SUSPEND
    } else {
        INTERRUPTED.store(true, Ordering::SeqCst);
        &INTERRUPT
    };
    if let Some(event) = event.get() {
        _ = rustix::io::write(event, &1u64.to_ne_bytes());
    }
}

/// Makes each of `signals` write to `event`, and returns its descriptor.
fn catch(event: &'static OnceLock<OwnedFd>, signals: &[Signal]) -> io::Result<BorrowedFd<'static>> {
    let new = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let event = event.get_or_init(|| new);
    let action = SigAction::new(
        SigHandler::Handler(handle),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for &signal in signals {
        // SAFETY: the handler only touches atomics and calls `write`, which is async-signal-safe.
        let old = unsafe { sigaction(signal, &action) }?;
        let may_stay_ignored = matches!(signal, Signal::SIGHUP | Signal::SIGTSTP);
        if may_stay_ignored && matches!(old.handler(), SigHandler::SigIgn) {
            // SAFETY: this puts back the choice, such as `nohup`'s, to ignore the signal, which runs no code.
            unsafe { sigaction(signal, &old) }?;
        }
    }
    Ok(event.as_fd())
}

/// From here on, Ctrl-C, a hang-up or a polite kill ends the run in good order instead of the process.
pub fn catch_interrupts() -> io::Result<()> {
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
    catch(&INTERRUPT, &signals)?;
    Ok(())
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// A descriptor that is readable after an interrupt, once `catch_interrupts` has been called.
pub fn interrupt_event() -> Option<BorrowedFd<'static>> {
    INTERRUPT.get().map(AsFd::as_fd)
}

/// A descriptor that is readable after the terminal changes size.
pub fn catch_resizes() -> io::Result<BorrowedFd<'static>> {
    catch(&RESIZE, &[Signal::SIGWINCH])
}

/// From here on, Ctrl-Z makes the returned descriptor readable instead of stopping the process.
pub fn catch_suspend() -> io::Result<BorrowedFd<'static>> {
    catch(&SUSPEND, &[Signal::SIGTSTP])
}

/// Stops the process as Ctrl-Z would have, and returns when it is continued.
pub fn suspend() -> io::Result<()> {
    restore_defaults(&[Signal::SIGTSTP]);
    nix::sys::signal::raise(Signal::SIGTSTP)?;
    catch_suspend()?;
    Ok(())
}

/// Gives these signals their default action, where whoever started escrow had them ignored.
pub fn restore_defaults(signals: &[Signal]) {
    for &signal in signals {
        // SAFETY: the default action runs no code of this process.
        _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
    }
}
