//! Gets sockets of a running sandbox's network, for the gateway to listen on or to connect with.

use crate::sandbox::channel;
use crate::sandbox::messages::Control;
use std::io;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Weak;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct InnerNetwork(pub(super) Weak<UnixStream>);

impl InnerNetwork {
    /// A socket that does not block, and is neither bound nor connected yet.
    pub fn socket(&self, is_ipv6: bool) -> io::Result<TcpStream> {
        let init = self.0.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let (ours, theirs) = UnixStream::pair()?;
        channel::send(&init, &Control::Socket { is_ipv6 }, &[theirs.as_fd()])?;
        drop(theirs);
        ours.set_read_timeout(Some(PATIENCE))?;
        let ((), mut sockets) = channel::receive(&ours)?;
        Ok(sockets.pop().ok_or(io::ErrorKind::InvalidData)?.into())
    }
}
