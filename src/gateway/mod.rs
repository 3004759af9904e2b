//! A sandbox's only way out: allowed hosts, forwarded ports, and the model's API with the real key put in.
//!
//! The sockets listen inside the sandbox's network namespace, and are served from here, outside it.

mod budget;
mod ids;
mod inspect;
mod later;
mod model;
mod model_body;
mod model_request;
mod policy;
mod proxy;
mod publish;
mod refusals;
mod region;
mod routing;
mod rules;
mod server;
mod stream;
mod upstream;
mod usage;

pub use budget::TokenBudget;
pub use later::LaterGrants;
pub use model::Model;
pub use publish::Published;
pub use routing::{Routing, Unroutable, Variables, credentials, read_settings};
pub use rules::{NODE_PROXY_SWITCH, Rules, model_url};

use crate::base::lock;
use crate::base::stop::Stop;
use crate::model::{HostRefusal, Traffic};
use crate::sandbox::InnerNetwork;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use refusals::ModelRefusals;
use serde_json::json;
use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};
use upstream::Dialer;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_BYTES_IN_FLIGHT: usize = 2 * model_request::MAX_REQUEST_BYTES;
const MAX_HOSTS_LISTED: usize = 200;

pub struct Gateway {
    state: Arc<GatewayState>,
    /// Dropping this ends the thread.
    keep_running: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

impl Gateway {
    /// Serves `listeners` on a thread of its own. It fires `stop` at a refusal that no retry can mend.
    pub fn start(
        listeners: Vec<(u16, std::net::TcpListener)>,
        inner_network: InnerNetwork,
        rules: Rules,
        stop: Stop,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let state = Arc::new(GatewayState {
            rules,
            stop,
            inner_network,
            runtime: runtime.handle().clone(),
            traffic: Mutex::default(),
            refusals: Mutex::default(),
            dialer: Dialer::new(&Variables::of_environment(), []),
            body_bytes: Semaphore::new(MAX_BYTES_IN_FLIGHT),
            slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        });
        for (port, listener) in listeners {
            listener.set_nonblocking(true)?;
            // `from_std` registers the socket with the runtime that the thread has entered.
            let _entered = runtime.enter();
            let listener = TcpListener::from_std(listener)?;
            runtime.spawn(server::accept(listener, port, state.clone()));
        }
        for listener in &state.rules.published.0 {
            listener.set_nonblocking(true)?;
            let _entered = runtime.enter();
            runtime.spawn(publish::accept(
                TcpListener::from_std(listener.try_clone()?)?,
                state.clone(),
            ));
        }
        if let Some(later) = &state.rules.later {
            later.add_gateway(&state);
        }
        let (keep_running, dropped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            _ = runtime.block_on(dropped);
            // A name look-up cannot be cancelled, and need not be waited for.
            runtime.shutdown_background();
        });
        Ok(Self {
            state,
            keep_running,
            thread,
        })
    }

    /// Closes all connections, and returns what went through them.
    pub fn finish(self) -> Traffic {
        drop(self.keep_running);
        _ = self.thread.join();
        self.state.stop_at_open_refusal();
        std::mem::take(&mut lock(&self.state.traffic))
    }
}

/// What the connections of one sandbox share.
struct GatewayState {
    rules: Rules,
    stop: Stop,
    inner_network: InnerNetwork,
    runtime: tokio::runtime::Handle,
    traffic: Mutex<Traffic>,
    refusals: Mutex<ModelRefusals>,
    /// For the allowed hosts.
    dialer: Dialer,
    /// A request holds one for each byte of its body, until it has been sent on.
    body_bytes: Semaphore,
    /// Each open connection holds one.
    slots: Arc<Semaphore>,
}

impl GatewayState {
    fn record_reached(&self, host: String) {
        add_name(&mut lock(&self.traffic).reached, host);
    }

    fn record_refused(&self, host: String, why: HostRefusal) {
        let mut traffic = lock(&self.traffic);
        if traffic.refusal_reasons.len() < MAX_HOSTS_LISTED {
            traffic.refusal_reasons.insert(host.clone(), why);
        }
        add_name(&mut traffic.refused, host);
    }
}

/// The list is bounded, since the sandbox can try any number of names.
fn add_name(names: &mut BTreeSet<String>, name: String) {
    if names.len() < MAX_HOSTS_LISTED {
        names.insert(name);
    } else {
        names.insert("and more".into());
    }
}

type BoxedError = Box<dyn std::error::Error + Send + Sync>;
type Body = UnsyncBoxBody<Bytes, BoxedError>;

fn boxed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxedError>> + Send + 'static,
{
    body.map_err(Into::into).boxed_unsync()
}

/// The gateway's own answer to a request that it does not or cannot pass on.
struct Rejection {
    status: StatusCode,
    message: String,
}

impl Rejection {
    fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    /// The body has the shape of the providers' own errors, which their clients show to people.
    fn into_response(self) -> Response<Body> {
        let message = format!("escrow: {}", self.message);
        let error = json!({"type": "escrow_gateway", "message": message});
        let body = json!({"type": "error", "error": error});
        let mut response = Response::new(boxed(Full::from(body.to_string())));
        *response.status_mut() = self.status;
        let content_type = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    }
}
