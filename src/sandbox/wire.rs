//! Messages between the supervisor and pid 1: a length, JSON, and sometimes descriptors.

use crate::plan::Plan;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// The kernel's own limit on descriptors in one message.
const MAX_DESCRIPTORS: usize = 253;
const MAX_BYTES: u64 = 64 << 20;

/// Sent with the command's standard input, output and error.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub plan: Plan,
    pub limits: super::limits::Inside,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A guard could not be set up, and nothing ran.
    Fault(Fault),
    /// The guards stand. Sent with the terminal, if the plan asks for one, and then the listeners.
    Ready {
        landlock_abi: u32,
        observed: bool,
        ports: Vec<u16>,
    },
    /// The last process is gone.
    Done(super::Ended),
}

/// The set-up step that failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    pub step: Step,
    pub path: Option<String>,
    pub errno: Option<i32>,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    UserNamespace,
    IdMaps,
    Namespaces,
    Proc,
    Mount,
    Overlay,
    Network,
    Terminal,
    Privileges,
    Landlock,
    Seccomp,
}

impl Step {
    pub fn describe(self) -> &'static str {
        match self {
            Self::UserNamespace => "create a user namespace",
            Self::IdMaps => "map the user into the namespace",
            Self::Namespaces => "create the mount and network namespaces",
            Self::Proc => "mount a private /proc",
            Self::Mount => "mount",
            Self::Overlay => "mount the overlay",
            Self::Network => "set up the loopback network",
            Self::Terminal => "open a terminal",
            Self::Privileges => "drop privileges",
            Self::Landlock => "enforce Landlock",
            Self::Seccomp => "install the seccomp filter",
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = self
            .path
            .as_ref()
            .map(|path| format!(" {path}"))
            .unwrap_or_default();
        write!(f, "cannot {}{path}: {}", self.step.describe(), self.cause)
    }
}

/// Names the step that a system call belongs to.
pub trait During<T> {
    fn during(self, step: Step) -> Result<T, Fault>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, Fault> {
        self.map_err(Into::into).map_err(|error| Fault {
            step,
            path: None,
            errno: error.raw_os_error(),
            cause: error.to_string(),
        })
    }
}

pub fn send(
    channel: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut frame = vec![0; 8];
    serde_json::to_writer(&mut frame, message)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_ne_bytes());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    let mut rest = &frame[..];
    while !rest.is_empty() {
        let send = || {
            net::sendmsg(
                channel,
                &[IoSlice::new(rest)],
                &mut attached,
                SendFlags::NOSIGNAL,
            )
        };
        rest = &rest[rustix::io::retry_on_intr(send)?..];
        attached.clear();
    }
    Ok(())
}

pub fn receive<T: DeserializeOwned>(mut channel: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let receive = || {
        net::recvmsg(
            channel,
            &mut [IoSliceMut::new(&mut length)],
            &mut attached,
            RecvFlags::CMSG_CLOEXEC,
        )
    };
    let got = rustix::io::retry_on_intr(receive)?.bytes;
    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    channel.read_exact(&mut length[got..])?;
    let mut body = vec![0; u64::from_ne_bytes(length).min(MAX_BYTES) as usize];
    channel.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}
