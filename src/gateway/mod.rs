//! A sandbox's only way out: allowed hosts, forwarded ports, and the model's API with the real key put in.
//!
//! The sockets listen inside the sandbox's network namespace, and are served from here, outside it.

mod key;
mod model;
mod policy;
mod proxy;
mod stream;
mod upstream;

pub use key::Access;
pub use model::{Model, TokenBudget};

use crate::base::lock;
use crate::base::stop::Stop;
use crate::contract::HostPattern;
use crate::model::{Tokens, Traffic};
use crate::plan::Plan;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_HOSTS_LISTED: usize = 200;

#[derive(Default)]
pub struct Rules {
    pub hosts: Vec<HostPattern>,
    pub forward: Vec<u16>,
    pub model: Option<Arc<Model>>,
}

/// The two ports inside a sandbox that the gateway takes for itself: the first from 47100 that are not forwarded.
fn own_ports(forward: &[u16]) -> (u16, u16) {
    let mut free = (47100..).filter(|port| !forward.contains(port));
    (
        free.next().unwrap_or_default(),
        free.next().unwrap_or_default(),
    )
}

/// Where an agent finds its model.
pub fn model_url(forward: &[u16]) -> String {
    format!("http://127.0.0.1:{}", own_ports(forward).0)
}

impl Rules {
    /// Adds the ports to listen on, and points the command's proxy variables at the gateway.
    pub fn wire(&self, plan: &mut Plan) {
        let (model, proxy) = own_ports(&self.forward);
        plan.ports.extend(
            self.forward
                .iter()
                .copied()
                .chain(self.model.as_ref().map(|_| model)),
        );
        // An agent gets the proxy even with no host allowed, so that the receipt can say what it tried to reach.
        if !self.hosts.is_empty() || self.model.is_some() {
            plan.ports.push(proxy);
            let (url, direct) = (
                format!("http://127.0.0.1:{proxy}"),
                "localhost,127.0.0.1,::1",
            );
            for (name, value) in [
                ("HTTPS_PROXY", &url[..]),
                ("HTTP_PROXY", &url),
                ("NO_PROXY", direct),
            ] {
                plan.command.env.extend(
                    [name.to_owned(), name.to_lowercase()].map(|name| (name, value.to_owned())),
                );
            }
            plan.command
                .env
                .insert("NODE_USE_ENV_PROXY".into(), "1".into());
        }
    }
}

/// What the connections of one sandbox share.
struct Shared {
    rules: Rules,
    stop: Stop,
    traffic: Mutex<Traffic>,
}

impl Shared {
    fn note(&self, host: impl ToString, is_reached: bool) {
        let traffic = &mut *lock(&self.traffic);
        let list = if is_reached {
            &mut traffic.reached
        } else {
            &mut traffic.refused
        };
        list.insert(if list.len() < MAX_HOSTS_LISTED {
            host.to_string()
        } else {
            "and more".into()
        });
    }
}

pub struct Gateway {
    shared: Arc<Shared>,
    end: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

impl Gateway {
    /// Serves `listeners` on a thread of its own. It fires `stop` if the key is refused.
    pub fn start(
        listeners: Vec<(u16, std::net::TcpListener)>,
        rules: Rules,
        stop: Stop,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (shared, slots) = (
            Arc::new(Shared {
                rules,
                stop,
                traffic: Mutex::default(),
            }),
            Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        );
        for (port, listener) in listeners {
            listener.set_nonblocking(true)?;
            let _inside = runtime.enter();
            runtime.spawn(accept(
                TcpListener::from_std(listener)?,
                port,
                shared.clone(),
                slots.clone(),
            ));
        }
        let (end, ended) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            _ = runtime.block_on(ended);
            // A name look-up cannot be cancelled, and need not be waited for.
            runtime.shutdown_background();
        });
        Ok(Self {
            shared,
            end,
            thread,
        })
    }

    pub fn finish(self) -> Traffic {
        drop(self.end);
        _ = self.thread.join();
        std::mem::take(&mut lock(&self.shared.traffic))
    }
}

async fn accept(listener: TcpListener, port: u16, shared: Arc<Shared>, slots: Arc<Semaphore>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // Past the limit a connection waits for another to end, and the rest wait in the kernel's queue.
        let Ok(slot) = slots.clone().acquire_owned().await else {
            return;
        };
        _ = client.set_nodelay(true);
        tokio::spawn(serve(client, port, shared.clone(), Arc::new(slot)));
    }
}

async fn serve(
    mut client: TcpStream,
    port: u16,
    shared: Arc<Shared>,
    slot: Arc<OwnedSemaphorePermit>,
) {
    if shared.rules.forward.contains(&port) {
        let loopback = [
            IpAddr::from(Ipv4Addr::LOCALHOST),
            Ipv6Addr::LOCALHOST.into(),
        ]
        .map(|address| (address, port).into());
        if let Ok(mut service) = upstream::dial(&loopback).await {
            shared.note(format!("localhost:{port}"), true);
            _ = tokio::io::copy_bidirectional(&mut client, &mut service).await;
        }
        return;
    }
    let model = shared
        .rules
        .model
        .clone()
        .filter(|_| port == own_ports(&shared.rules.forward).0);
    let kept = upstream::Kept::default();
    let service = hyper::service::service_fn(|request: Request<Incoming>| async {
        Ok::<_, std::convert::Infallible>(match &model {
            Some(model) => model::forward(request, model, &shared, &kept).await,
            None => proxy::tunnel(request, &shared, slot.clone()).await,
        })
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(Duration::from_secs(600))
        .max_buf_size(MAX_HEADER_BYTES);
    _ = server
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await;
}

type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// The gateway's own answer, in the shape that the providers' clients show to people.
fn refusal(status: StatusCode, message: impl std::fmt::Display) -> Response<Body> {
    let error =
        serde_json::json!({"type": "escrow_gateway", "message": format!("escrow: {message}")});
    let body = serde_json::json!({"type": "error", "error": error});
    let mut response = Response::new(
        Full::from(body.to_string())
            .map_err(Into::into)
            .boxed_unsync(),
    );
    *response.status_mut() = status;
    response.headers_mut().insert(
        hyper::header::CONTENT_TYPE,
        hyper::header::HeaderValue::from_static("application/json"),
    );
    response
}
