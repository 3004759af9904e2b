//! What the user allows while a run is live. It holds at once in the agents' sandboxes, and in every later one.

use super::publish::LOOPBACK;
use super::{GatewayState, server};
use crate::base::lock;
use crate::contract::HostPattern;
use std::io;
use std::sync::{Arc, Mutex, Weak};
use tokio::net::TcpSocket;

const BACKLOG: u32 = 128;

#[derive(Default)]
pub struct LaterGrants {
    hosts: Mutex<Vec<HostPattern>>,
    ports: Mutex<Vec<u16>>,
    gateways: Mutex<Vec<Weak<GatewayState>>>,
}

impl LaterGrants {
    pub fn hosts(&self) -> Vec<HostPattern> {
        lock(&self.hosts).clone()
    }

    pub fn ports(&self) -> Vec<u16> {
        lock(&self.ports).clone()
    }

    pub(super) fn add_gateway(&self, state: &Arc<GatewayState>) {
        lock(&self.gateways).push(Arc::downgrade(state));
    }

    pub fn allow_host(&self, host: HostPattern) {
        lock(&self.hosts).push(host);
    }

    /// It is an error if something in a sandbox listens on the port already.
    pub fn forward(&self, port: u16) -> io::Result<()> {
        let gateways: Vec<_> = lock(&self.gateways)
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let mut listeners = Vec::new();
        for state in &gateways {
            let _entered = state.runtime.enter();
            for address in LOOPBACK {
                let listen = || {
                    let socket =
                        TcpSocket::from_std_stream(state.inner_network.socket(address.is_ipv6())?);
                    socket.bind((address, port).into())?;
                    socket.listen(BACKLOG)
                };
                match listen() {
                    Ok(listener) => listeners.push((listener, state)),
                    Err(error) if address.is_ipv4() => return Err(error),
                    Err(_) => {}
                }
            }
        }
        lock(&self.ports).push(port);
        for (listener, state) in listeners {
            state
                .runtime
                .spawn(server::accept(listener, port, state.clone()));
        }
        Ok(())
    }
}
