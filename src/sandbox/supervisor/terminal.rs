//! Connects the user's terminal to a sandbox's own. The sandbox never holds the user's.

use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Ends what a full-screen program may have left on: colours, another character set, insert mode, margins, a hidden
/// cursor, the mouse, focus and paste reports, and extended keys.
const RESET: &[u8] = b"\x18\x0f\x1b[0m\x1b(B\x1b[4l\x1b7\x1b[?6;69l\x1b[r\x1b8\x1b[?25h\x1b[?7h\
    \x1b[?1000;1002;1003;1004;1006;2004l\x1b[<u\x1b[>4m";

/// The user's terminal is raw while this lives.
pub struct Relay {
    inner: OwnedFd,
    saved: Termios,
    pub resized: BorrowedFd<'static>,
    filter: ControlStringFilter,
}

impl Relay {
    pub fn new(inner: OwnedFd) -> io::Result<Self> {
        let saved = termios::tcgetattr(stdin())?;
        let resized = crate::sys::signal::catch_resizes()?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self {
            inner,
            saved,
            resized,
            filter: ControlStringFilter::default(),
        })
    }

    pub fn resize(&self) {
        _ = rustix::io::read(self.resized, &mut [0; 8]);
        if let Ok(size) = termios::tcgetwinsize(stdin()) {
            _ = termios::tcsetwinsize(self.inner.as_fd(), size);
        }
    }

    pub fn show(&mut self, bytes: &[u8]) {
        let mut out = io::stdout().lock();
        _ = out
            .write_all(&self.filter.pass(bytes))
            .and_then(|()| out.flush());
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
struct ControlStringFilter {
    state: FilterState,
    /// The start of a character that the next chunk ends.
    cut: Vec<u8>,
    on_second_screen: bool,
}

#[derive(Default, Clone, Copy)]
enum FilterState {
    #[default]
    Text,
    Escape,
    InString,
}

impl ControlStringFilter {
    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        // Only whole UTF-8 goes on: a lone byte could be an 8-bit control.
        let bytes = [&std::mem::take(&mut self.cut), bytes].concat();
        self.cut = bytes
            .utf8_chunks()
            .last()
            .map(|chunk| chunk.invalid().to_vec())
            .unwrap_or_default();
        let mut out = String::with_capacity(bytes.len());
        for c in bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()) {
            self.state = match (self.state, c) {
                (_, '\x1b') => FilterState::Escape,
                // `ESC %` would take the terminal out of UTF-8.
                (FilterState::InString, '\x07' | '\x18' | '\x1a')
                | (FilterState::Escape, '\\' | '%') => FilterState::Text,
                (FilterState::InString, _)
                | (FilterState::Escape, ']' | 'P' | '_' | '^' | 'X' | 'k') => FilterState::InString,
                // A terminal would skip these and go on with the sequence.
                (FilterState::Escape, ..' ' | '\x7f'..)
                | (FilterState::Text, '\u{80}'..='\u{9f}') => self.state,
                (FilterState::Escape, _) => {
                    out.extend(['\x1b', c]);
                    FilterState::Text
                }
                (FilterState::Text, _) => {
                    out.push(c);
                    FilterState::Text
                }
            };
        }
        let out = out.into_bytes();
        // `ESC [ ? 1049 h` switches to the second screen, and `ESC [ ? 1049 l` back.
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
        let sent =
            "\x1b[1m£\x1b]52;c;Zm9v\x07b\x1b\0]0;t\x1b\\c\u{9d}\x1bPq\x1b\\d\x1b%".as_bytes();
        let sent = [sent, b"@\x9de"].concat();
        let mut filter = super::ControlStringFilter::default();
        let shown: Vec<u8> = sent.chunks(1).flat_map(|byte| filter.pass(byte)).collect();
        assert_eq!(String::from_utf8(shown).unwrap(), "\x1b[1m£bcd@e");
    }
}
