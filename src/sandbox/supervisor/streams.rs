//! The standard streams of a sandbox's command, as the supervisor sees them.

use super::terminal::Relay;
use crate::model::Identity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio::stdin;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const BUFFER_BYTES: usize = 64 << 10;

/// What the command reads. With `Plan::terminal` it is the user's keys, whatever this says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Nothing,
    /// A copy of escrow's own standard input.
    Piped,
    Given(Vec<u8>),
}

/// The ends that the command gets.
pub struct InnerEnds {
    pub input: OwnedFd,
    /// For both standard output and standard error.
    pub output: OwnedFd,
}

pub struct Streams {
    /// `None` once the command's output has ended.
    output: Option<OwnedFd>,
    /// Where escrow's standard input goes.
    input: Option<OwnedFd>,
    /// Input that was read and is not yet delivered.
    undelivered: Vec<u8>,
    /// Whether the input ends with what is undelivered.
    is_given: bool,
    relay: Option<Relay>,
    buffer: Vec<u8>,
}

impl Streams {
    pub fn open(
        input: Input,
        has_terminal: bool,
        identity: Identity,
    ) -> io::Result<(Self, InnerEnds)> {
        let (output, inner_output) = pipe(identity)?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let given = match &input {
            Input::Given(bytes) => bytes.clone(),
            Input::Nothing | Input::Piped => Vec::new(),
        };
        let (inner_input, input) = match input {
            // Pid 1 copies this terminal's size and modes, and closes it before the command starts.
            _ if has_terminal => (stdin().try_clone_to_owned()?, None),
            // The host's /dev/null would do, but root could change its mode through the descriptor.
            Input::Nothing => (pipe(identity)?.0, None),
            Input::Given(_) if given.is_empty() => (pipe(identity)?.0, None),
            Input::Piped | Input::Given(_) => {
                let (inner, outer) = pipe(identity)?;
                rustix::io::ioctl_fionbio(&outer, true)?;
                (inner, Some(outer))
            }
        };
        let streams = Self {
            output: Some(output),
            input,
            is_given: !given.is_empty(),
            undelivered: given,
            relay: None,
            buffer: vec![0; BUFFER_BYTES],
        };
        Ok((
            streams,
            InnerEnds {
                input: inner_input,
                output: inner_output,
            },
        ))
    }

    /// Connects the user's terminal to the sandbox's, in place of the pipes.
    pub fn use_terminal(&mut self, terminal: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&terminal, true)?;
        self.input = Some(terminal.try_clone()?);
        self.relay = Some(Relay::new(terminal.try_clone()?)?);
        self.output = Some(terminal);
        Ok(())
    }

    pub fn output_event(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        Some((self.output.as_ref()?.as_fd(), PollFlags::IN))
    }

    /// More input is read only once the last is delivered, so that a command which never reads holds nothing up.
    pub fn input_event(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let input = self.input.as_ref()?;
        if self.undelivered.is_empty() {
            Some((stdin(), PollFlags::IN))
        } else {
            Some((input.as_fd(), PollFlags::OUT))
        }
    }

    pub fn resize_event(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        Some((self.relay.as_ref()?.resized, PollFlags::IN))
    }

    /// Hands on one piece of output, and says whether there was any.
    pub fn pass_output(&mut self, sink: &mut dyn FnMut(&[u8])) -> bool {
        let Some(output) = &self.output else {
            return false;
        };
        let length = match rustix::io::read(output, &mut self.buffer[..]) {
            Err(Errno::AGAIN | Errno::INTR) => return false,
            Ok(0) | Err(_) => {
                self.output = None;
                return false;
            }
            Ok(length) => length,
        };
        if let Some(relay) = &mut self.relay {
            relay.show(&self.buffer[..length]);
        }
        sink(&self.buffer[..length]);
        true
    }

    pub fn pass_input(&mut self) {
        let Some(input) = &self.input else { return };
        let is_reading = self.undelivered.is_empty();
        let moved = if is_reading {
            rustix::io::read(stdin(), &mut self.buffer[..])
        } else {
            rustix::io::write(input, &self.undelivered)
        };
        match moved {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.input = None,
            Ok(length) if is_reading => self.undelivered.extend(&self.buffer[..length]),
            Ok(length) => drop(self.undelivered.drain(..length)),
        }
        if self.is_given && self.undelivered.is_empty() {
            self.input = None;
        }
    }

    pub fn pass_resize(&self) {
        if let Some(relay) = &self.relay {
            relay.resize();
        }
    }
}

/// The end to read from, and the end to write to.
fn pipe(identity: Identity) -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = pipe_with(PipeFlags::CLOEXEC)?;
    // Opening /dev/stdout opens the pipe anew, which only its owner may.
    if identity.privileged {
        std::os::unix::fs::fchown(&ends.0, Some(identity.host_uid), None)?;
    }
    Ok(ends)
}
