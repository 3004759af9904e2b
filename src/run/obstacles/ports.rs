//! Judges the addresses that a probe tried. No packet is sent.

use crate::model::{Obstacle, Trace};
use std::collections::BTreeSet;
use std::net::SocketAddr;

const DNS_PORT: u16 = 53;

pub fn has_tried_network(trace: &Trace) -> bool {
    // The C library connects to port 0 only to sort addresses.
    let mut addresses = trace.addresses.iter().filter(|address| address.port() != 0);
    addresses.any(|address| !is_local(address) || address.port() == DNS_PORT)
}

/// The loopback's ports that the probe tried, and on which something listens on the host.
pub fn unforwarded(trace: &Trace, forwarded: &[u16]) -> Vec<Obstacle> {
    let local = trace.addresses.iter().filter(|address| is_local(address));
    let mut tried: BTreeSet<_> = local.map(SocketAddr::port).collect();
    tried.retain(|port| *port != DNS_PORT && !forwarded.contains(port));
    if tried.is_empty() {
        return Vec::new();
    }
    tried
        .intersection(&listening_ports())
        .copied()
        .map(Obstacle::Port)
        .collect()
}

fn is_local(address: &SocketAddr) -> bool {
    address.ip().is_loopback() || address.ip().is_unspecified()
}

fn listening_ports() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| std::fs::read_to_string(table).unwrap_or_default());
    tables
        .iter()
        .flat_map(|table| table.lines())
        .filter_map(listening_port)
        .collect()
}

/// A line of the kernel's table has a number, the local address, the remote one and the state, all in hexadecimal.
fn listening_port(line: &str) -> Option<u16> {
    const LISTEN: &str = "0A";
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, LISTEN, ..] = fields[..] else {
        return None;
    };
    u16::from_str_radix(local.rsplit(':').next()?, 16).ok()
}
