//! Shows a port of the sandbox on the host's loopback. Connections go only inward.

use super::GatewayState;
use super::server::ACCEPT_RETRY_DELAY;
use crate::base::error::Failure;
use std::io;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

pub(super) const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// Ports on the host's loopback. They are taken before the run starts, and kept until it ends.
#[derive(Default)]
pub struct Published(pub(super) Vec<net::TcpListener>);

impl Published {
    pub fn take(ports: &[u16]) -> Result<Self, Failure> {
        let mut listeners = Vec::new();
        for &port in ports {
            for address in LOOPBACK {
                match net::TcpListener::bind((address, port)) {
                    Ok(listener) => listeners.push(listener),
                    // A host need not have IPv6.
                    Err(error) if address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse => {
                    }
                    Err(error) => {
                        let failure = Failure::usage(format!("--publish {port}: {error}"));
                        return Err(failure.hint("stop what listens there, or choose another port"));
                    }
                }
            }
        }
        Ok(Self(listeners))
    }
}

pub(super) async fn accept(listener: TcpListener, state: Arc<GatewayState>) {
    loop {
        let Ok((mut visitor, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let Ok(slot) = state.slots.clone().acquire_owned().await else {
            return;
        };
        let state = state.clone();
        tokio::spawn(async move {
            let _slot = slot;
            let mut server = connect_inside(&state, visitor.local_addr()?.port()).await?;
            visitor.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut visitor, &mut server).await
        });
    }
}

async fn connect_inside(state: &GatewayState, port: u16) -> io::Result<TcpStream> {
    for address in LOOPBACK {
        let network = state.inner_network.clone();
        let socket =
            tokio::task::spawn_blocking(move || network.socket(address.is_ipv6())).await??;
        if let Ok(server) = TcpSocket::from_std_stream(socket)
            .connect((address, port).into())
            .await
        {
            return Ok(server);
        }
    }
    Err(io::ErrorKind::ConnectionRefused.into())
}
