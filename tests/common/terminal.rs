//! Drives a script through a pseudo-terminal, as a person would.

use super::World;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::os::fd::OwnedFd;
use std::process::Child;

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
        tcsetwinsize(
            &outer,
            Winsize {
                ws_row: 24,
                ws_col: 200,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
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

    fn read_more(&mut self) -> bool {
        let (mut buffer, patience) = (
            [0; 4096],
            Timespec {
                tv_sec: 60,
                tv_nsec: 0,
            },
        );
        assert_eq!(
            poll(
                &mut [PollFd::new(&self.outer, PollFlags::IN)],
                Some(&patience)
            ),
            Ok(1),
            "it hangs after:\n{}",
            self.seen
        );
        let read = rustix::io::read(&self.outer, &mut buffer).unwrap_or(0);
        self.seen += &String::from_utf8_lossy(&buffer[..read]);
        read > 0
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(at) = self.seen[self.read..].find(text) {
                self.read += at + text.len();
                return self;
            }
            assert!(
                self.read_more(),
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

    pub fn resize(&self, ws_row: u16, ws_col: u16) {
        tcsetwinsize(
            &self.outer,
            Winsize {
                ws_row,
                ws_col,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
    }

    pub fn finish(&mut self) -> i32 {
        while self.read_more() {}
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::KILL,
        );
        _ = self.child.wait();
    }
}
