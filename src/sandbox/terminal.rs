//! Connects the user's terminal to a sandbox's own. The sandbox never holds the user's.

use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Ends what a full-screen program may have left on: colours, a hidden cursor, the mouse, focus and paste reports, and
/// extended keys.
const RESET: &[u8] = b"\x18\x1b[0m\x1b(B\x1b[?25h\x1b[?7h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[<u\x1b[>4m";

/// The user's terminal is raw while this lives.
pub struct Relay {
    inner: OwnedFd,
    saved: Termios,
    pub resized: BorrowedFd<'static>,
    filter: Filter,
}

impl Relay {
    pub fn new(inner: OwnedFd) -> io::Result<Self> {
        let (saved, resized) = (termios::tcgetattr(stdin())?, crate::sys::signal::catch_resizes()?);
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { inner, saved, resized, filter: Filter::default() })
    }

    pub fn resize(&self) {
        _ = rustix::io::read(self.resized, &mut [0; 8]);
        _ = termios::tcgetwinsize(stdin()).and_then(|size| termios::tcsetwinsize(self.inner.as_fd(), size));
    }

    pub fn show(&mut self, bytes: &[u8]) {
        let mut out = io::stdout().lock();
        _ = out.write_all(&self.filter.pass(bytes)).and_then(|()| out.flush());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        _ = rustix::io::write(stdout(), RESET);
        if self.filter.on_second_screen {
            _ = rustix::io::write(stdout(), b"\x1b[?1049l");
        }
        _ = termios::tcsetattr(stdin(), OptionalActions::Drain, &self.saved);
        // Otherwise the terminal's answers to the agent's queries would be read as the user's next keys.
        _ = termios::tcflush(stdin(), QueueSelector::IFlush);
    }
}

/// Drops the control strings (OSC, DCS, APC, PM, SOS) with which a program can read or set the clipboard, send files or
/// reprogram keys. Drawing needs none of them.
#[derive(Default)]
struct Filter {
    state: State,
    on_second_screen: bool,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Text,
    Escape,
    /// After the first byte of what may be a C1 control in UTF-8.
    Lead,
    InString,
}

impl Filter {
    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            self.state = match (self.state, byte) {
                (_, 0x1b) => State::Escape,
                (State::InString, 0x07 | 0x18 | 0x1a) | (State::Escape, b'\\') | (State::Lead, 0x80..=0x9f) => {
                    State::Text
                }
                (State::InString, _) | (State::Escape, b']' | b'P' | b'_' | b'^' | b'X' | b'k') => State::InString,
                // A terminal would skip these and go on with the sequence.
                (State::Escape, ..0x20 | 0x7f..) => State::Escape,
                (_, 0xc2) => State::Lead,
                (held, _) => {
                    match held {
                        State::Escape => out.push(0x1b),
                        State::Lead => out.push(0xc2),
                        State::Text | State::InString => {}
                    }
                    out.push(byte);
                    State::Text
                }
            };
        }
        if let Some(at) = memchr::memmem::rfind(&out, b"\x1b[?1049") {
            self.on_second_screen = out.get(at + 7) != Some(&b'l');
        }
        out
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn drawing_passes_and_control_strings_do_not() {
        let sent = "\x1b[1m£\x1b]52;c;Zm9v\x07b\x1b\0]0;t\x1b\\c\u{9d}\x1bPq\x1b\\d".as_bytes();
        let mut filter = super::Filter::default();
        let shown: Vec<u8> = sent.chunks(1).flat_map(|byte| filter.pass(byte)).collect();
        assert_eq!(String::from_utf8(shown).unwrap(), "\x1b[1m£bcd");
    }
}
