//! Makes Ctrl-Z stop the sandboxes along with escrow. They have sessions of their own, so the terminal does not.

use crate::base::{lock, stop};
use crate::sandbox::channel;
use crate::sandbox::messages::Control;
use crate::sys::signal;
use rustix::event::{PollFd, PollFlags, poll};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};

struct Registry {
    is_watching: bool,
    /// Of the sandboxes that have been sent their order.
    channels: Vec<Weak<UnixStream>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    is_watching: false,
    channels: Vec::new(),
});

/// Calls `send_order`. From then on, the sandbox at the other end of `channel` is suspended whenever escrow is.
pub fn with_escrow(
    channel: &Arc<UnixStream>,
    send_order: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let mut registry = lock(&REGISTRY);
    if !registry.is_watching {
        let requests = signal::catch_suspend()?;
        std::thread::Builder::new().spawn(move || watch(requests))?;
        registry.is_watching = true;
    }
    send_order()?;
    registry
        .channels
        .retain(|channel| channel.strong_count() > 0);
    registry.channels.push(Arc::downgrade(channel));
    Ok(())
}

fn watch(requests: BorrowedFd<'_>) {
    loop {
        _ = poll(&mut [PollFd::new(&requests, PollFlags::IN)], None);
        if rustix::io::read(requests, &mut [0; 8]).is_err() {
            continue;
        }
        // While this lock is held, no other sandbox starts.
        let registry = lock(&REGISTRY);
        let tell_all = |control: Control| {
            for channel in registry.channels.iter().filter_map(Weak::upgrade) {
                _ = channel::send(&channel, &control, &[]);
            }
        };
        tell_all(Control::Pause);
        _ = stop::off_the_clock(signal::suspend);
        tell_all(Control::Resume);
    }
}
