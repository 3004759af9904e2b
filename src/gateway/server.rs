//! Accepts a sandbox's connections, and serves each by the port that it came to.

use super::upstream::{self, KeptConnection};
use super::{GatewayState, MAX_HEADER_BYTES, Rejection, model, proxy};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;

/// `accept` fails while descriptors are short, and an immediate retry would only spin.
pub const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// This is also how long a connection may be idle between two requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(600);

/// A connection's share of the limit. A tunnel outlives the request that opened it, and keeps a clone.
pub type ConnectionSlot = Arc<OwnedSemaphorePermit>;

pub async fn accept(listener: TcpListener, port: u16, state: Arc<GatewayState>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        // Past the limit a connection waits for another to end, and the rest wait in the kernel's queue.
        let Ok(slot) = state.slots.clone().acquire_owned().await else {
            return;
        };
        _ = client.set_nodelay(true);
        tokio::spawn(serve(client, port, state.clone(), Arc::new(slot)));
    }
}

async fn serve(client: TcpStream, port: u16, state: Arc<GatewayState>, slot: ConnectionSlot) {
    if state.rules.forwards(port) {
        forward_port(client, port, &state).await;
    } else {
        serve_http(client, port, &state, &slot).await;
    }
}

async fn forward_port(mut client: TcpStream, port: u16, state: &GatewayState) {
    let loopback = [
        SocketAddr::from((Ipv4Addr::LOCALHOST, port)),
        SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
    ];
    if let Ok(mut service) = upstream::dial(&loopback).await {
        state.record_reached(format!("localhost:{port}"));
        _ = tokio::io::copy_bidirectional(&mut client, &mut service).await;
    }
}

async fn serve_http(
    client: TcpStream,
    port: u16,
    state: &Arc<GatewayState>,
    slot: &ConnectionSlot,
) {
    let model = state.rules.model_at(port);
    let connection = KeptConnection::default();
    let service = service_fn(|request| async {
        let answer = match model {
            Some(model) => model::forward(request, model, state, &connection).await,
            None => proxy::forward(request, state, slot.clone()).await,
        };
        Ok::<_, Infallible>(answer.unwrap_or_else(Rejection::into_response))
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES);
    _ = server
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await;
}
