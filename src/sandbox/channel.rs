//! Sends messages between the supervisor and pid 1: a length, JSON, and sometimes descriptors.

use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// The kernel's own limit on descriptors in one message.
const MAX_DESCRIPTORS: usize = 253;
/// A message from inside is not trusted to give an honest length.
const MAX_BYTES: u64 = 64 << 20;

pub fn send(
    channel: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = (body.len() as u64).to_ne_bytes();
    let frame = [&length[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    let mut rest = &frame[..];
    while !rest.is_empty() {
        let sent = retry_on_intr(|| {
            net::sendmsg(
                channel,
                &[IoSlice::new(rest)],
                &mut attached,
                SendFlags::NOSIGNAL,
            )
        })?;
        rest = &rest[sent..];
        // The descriptors go with the first piece alone.
        attached.clear();
    }
    Ok(())
}

pub fn receive<T: DeserializeOwned>(mut channel: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let receive_start = || {
        net::recvmsg(
            channel,
            &mut [IoSliceMut::new(&mut length)],
            &mut attached,
            RecvFlags::CMSG_CLOEXEC,
        )
    };
    let received = retry_on_intr(receive_start)?;
    // The kernel drops the descriptors for which this process has no room.
    if received.flags.contains(net::ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE.into());
    }
    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    channel.read_exact(&mut length[received.bytes..])?;
    let mut body = vec![0; u64::from_ne_bytes(length).min(MAX_BYTES) as usize];
    channel.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}
