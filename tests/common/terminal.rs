//! Drives a script through a pseudo-terminal, as a person would.

use super::{World, wait};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::Instant;

pub struct Terminal {
    outer: OwnedFd,
    child: Child,
    pub seen: String,
    /// How much of that was already expected.
    read: usize,
}

impl Terminal {
    pub fn start(world: &World, script: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outer = openpt(flags).unwrap();
        unlockpt(&outer).unwrap();
        set_size(&outer, 24, 200);
        let inner = || ioctl_tiocgptpeer(&outer, flags).unwrap();
        let mut command = world.command("sh");
        command
            .args(["-c", script])
            .env("ESCROW", &world.binary)
            .env("TERM", "xterm")
            .stdin(inner())
            .stdout(inner())
            .stderr(inner());
        escrow::sys::spawn::take_terminal(&mut command);
        Self {
            child: command.spawn().unwrap(),
            outer,
            seen: String::new(),
            read: 0,
        }
    }

    /// False once nothing has the terminal open.
    #[track_caller]
    fn read_more(&mut self, deadline: Instant) -> bool {
        let ready = wait::first_readable(&[self.outer.as_fd()], deadline);
        assert!(ready.is_some(), "timed out after:\n{}", self.seen);
        let mut buffer = [0; 4096];
        // A terminal ends with EIO.
        let length = rustix::io::read(&self.outer, &mut buffer).unwrap_or(0);
        self.seen += &String::from_utf8_lossy(&buffer[..length]);
        length > 0
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let deadline = wait::deadline();
        loop {
            if let Some(at) = self.seen[self.read..].find(text) {
                self.read += at + text.len();
                return self;
            }
            assert!(
                self.read_more(deadline),
                "it ended without showing {text:?}:\n{}",
                self.seen
            );
        }
    }

    #[track_caller]
    pub fn answer(&mut self, prompt: &str, keys: &str) -> &mut Self {
        rustix::io::write(&self.expect(prompt).outer, keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        set_size(&self.outer, rows, columns);
    }

    /// Reads to the end, and returns the exit code.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        let deadline = wait::deadline();
        while self.read_more(deadline) {}
        let status = wait::exit_status(&mut self.child, deadline);
        let Some(code) = status.and_then(|status| status.code()) else {
            panic!("it did not exit ({status:?}) after:\n{}", self.seen);
        };
        code
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        _ = self.child.wait();
    }
}

fn set_size(terminal: &OwnedFd, rows: u16, columns: u16) {
    let size = Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(terminal, size).unwrap();
}
