//! Starts the launcher, and asks it for each new pid 1. `init::launcher` is the other side, and says why it exists.

use crate::sandbox::channel;
use crate::sandbox::fault::{During, Fault, SetupStep};
use crate::sandbox::messages::LAUNCHER_NAME;
use nix::unistd::Pid;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct Launcher {
    process: Child,
    requests: UnixStream,
}

impl Launcher {
    /// Starts the escrow binary at `escrow` as a launcher.
    pub fn start(escrow: &Path) -> Result<Self, Fault> {
        crate::sys::spawn::close_inherited_on_exec().during(SetupStep::UserNamespace)?;
        let (requests, their_end) = UnixStream::pair().during(SetupStep::UserNamespace)?;
        let mut command = Command::new(escrow);
        command.arg0(LAUNCHER_NAME).env_clear().current_dir("/");
        // In a process group of its own, it does not get the terminal's Ctrl-C, which is the supervisor's to handle.
        command.process_group(0);
        command
            .stdin(OwnedFd::from(their_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = command.spawn().during(SetupStep::UserNamespace)?;
        Ok(Self { process, requests })
    }

    /// A new pid 1, which is a child of this process, and the channel to it.
    pub(super) fn launch(&mut self) -> Result<(Pid, UnixStream), Fault> {
        let (to_init, their_end) = UnixStream::pair().during(SetupStep::UserNamespace)?;
        channel::send(&self.requests, &(), &[their_end.as_fd()])
            .during(SetupStep::UserNamespace)?;
        let (answer, _) = channel::receive::<Result<i32, Fault>>(&self.requests)
            .during(SetupStep::UserNamespace)?;
        Ok((Pid::from_raw(answer?), to_init))
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // Either of these ends it, so the wait ends even if one fails.
        _ = self.requests.shutdown(Shutdown::Both);
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
