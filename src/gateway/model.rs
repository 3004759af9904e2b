//! Passes an agent's requests to its model, and keeps the real key out of the answers.

use super::model_body::{self, CheckedBody};
use super::model_request::{self, MAX_REQUEST_BYTES};
use super::routing::{Access, CurrentKey};
use super::stream::WatchedBody;
use super::upstream::{self, KeptConnection};
use super::{Body, GatewayState, Rejection, TokenBudget, add_name, boxed, policy, region};
use crate::base::lock;
use crate::base::redact::Redactors;
use crate::base::stop::Reason;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use tokio::sync::OnceCell;

const MAX_ERROR_BYTES: usize = 1 << 20;
/// A server that needs no key is given any word, which may well occur in an answer.
const SHORTEST_REAL_KEY: usize = 12;

pub struct Model {
    pub access: Access,
    pub(super) budget: Arc<TokenBudget>,
    pub(super) allows_provider_tools: bool,
    /// The ids that the provider has made for this lane.
    pub(super) own_ids: Mutex<HashSet<String>>,
    region_check: OnceCell<Result<(), String>>,
}

impl Model {
    pub fn new(access: Access, budget: Arc<TokenBudget>, allows_provider_tools: bool) -> Self {
        Self {
            access,
            budget,
            allows_provider_tools,
            own_ids: Mutex::default(),
            region_check: OnceCell::new(),
        }
    }

    fn redactor(&self, keys: &[CurrentKey]) -> Redactors {
        let of_keys = keys.iter().map(|key| key.secret.as_bytes());
        // Of a header such as `Bearer abc`, the last word is the secret.
        let of_headers = self
            .access
            .headers
            .iter()
            .filter_map(|(_, value)| value.as_bytes().rsplit(|&byte| byte == b' ').next());
        let secrets = of_keys
            .chain(of_headers)
            .filter(|secret| secret.len() >= SHORTEST_REAL_KEY);
        Redactors::new(&secrets.collect::<Vec<_>>())
    }
}

/// Counts a request as waiting for its answer, until this is dropped.
struct Waiting<'a>(&'a GatewayState);

impl<'a> Waiting<'a> {
    fn start(state: &'a GatewayState) -> Self {
        lock(&state.refusals).waiting += 1;
        Self(state)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.0.refusals).waiting -= 1;
    }
}

pub async fn forward(
    request: Request<Incoming>,
    model: &Arc<Model>,
    state: &Arc<GatewayState>,
    connection: &KeptConnection,
) -> Result<Response<Body>, Rejection> {
    admit(&request, model)?;
    let (head, body) = request.into_parts();
    let size = body.size_hint().upper().unwrap_or(MAX_REQUEST_BYTES as u64);
    let _memory = state.body_bytes.acquire_many(size as u32).await;
    let body = model_body::read(&head, body, model, state).await?;

    let _waiting = Waiting::start(state);
    let (mut response, mut redactor) = send(&head, &body, model, state, connection).await?;
    // A command's key may expire before its time.
    if matches!(
        response.status(),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
    ) && model.access.renew_keys()
    {
        (response, redactor) = send(&head, &body, model, state, &KeptConnection::default()).await?;
    }
    refuse_if_compressed(&response, model)?;
    clean_head(&mut response, &redactor);

    let status = response.status();
    let mut free_endings = model.access.provider.free_endpoints.iter();
    let is_paid =
        head.method != Method::GET && !free_endings.any(|ending| head.uri.path().ends_with(ending));
    if !status.is_success() {
        let (mut head, error) = response.into_parts();
        let error = Limited::new(error, MAX_ERROR_BYTES)
            .collect()
            .await
            .unwrap_or_default();
        let error = redactor.redact_whole(&error.to_bytes());
        if is_paid {
            state.record_error(model, &body.model_name, status, &error);
        }
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::TRANSFER_ENCODING);
        return Ok(Response::from_parts(head, boxed(Full::from(error))));
    }
    if is_paid {
        state.record_answer(&body.model_name);
        if !body.model_name.is_empty() {
            add_name(&mut lock(&state.traffic).models, body.model_name);
        }
    }
    let watch = |body| WatchedBody::new(body, redactor, is_paid, model.clone(), state.clone());
    Ok(response.map(|body| watch(body).boxed_unsync()))
}

/// Returns the answer, and what blanks the keys that it could repeat.
async fn send(
    head: &Parts,
    body: &CheckedBody,
    model: &Arc<Model>,
    state: &GatewayState,
    connection: &KeptConnection,
) -> Result<(Response<Incoming>, Redactors), Rejection> {
    let keys = keys_or_stop(model, state).await?;
    let request = model_request::rewrite(head, body.bytes.clone(), &model.access, &keys)
        .map_err(|_| Rejection::new(StatusCode::BAD_REQUEST, "the request is malformed"))?;
    let response = connection
        .send(&model.access, request)
        .await
        .map_err(|error| send_failed(&error, model, state))?;
    state.record_reached(model.access.host());
    Ok((response, model.redactor(&keys)))
}

/// Decides whether the key may be used for this request.
fn admit(request: &Request<Incoming>, model: &Model) -> Result<(), Rejection> {
    if request.headers().contains_key(header::UPGRADE) {
        // Clients that try a WebSocket first take this answer as the cue to fall back.
        let why = "the gateway speaks plain HTTP only";
        return Err(Rejection::new(StatusCode::UPGRADE_REQUIRED, why));
    }
    let method = request.method().as_str();
    if !policy::is_endpoint(
        &model.access.provider.endpoints,
        method,
        request.uri().path(),
    ) {
        let why = "that is not one of the provider's model endpoints";
        return Err(Rejection::new(StatusCode::NOT_FOUND, why));
    }
    if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(model_body::too_large());
    }
    if model.budget.is_spent() {
        let why = "the run's token budget is used up";
        return Err(Rejection::new(StatusCode::TOO_MANY_REQUESTS, why));
    }
    Ok(())
}

/// If the keys cannot be used, the cause goes to the receipt and not to the agent, since it may name a file on the host.
async fn keys_or_stop(
    model: &Arc<Model>,
    state: &GatewayState,
) -> Result<Vec<CurrentKey>, Rejection> {
    let stop = |cause: String| {
        state.stop.fire(Reason::Limit(cause));
        Rejection::new(
            StatusCode::UNAUTHORIZED,
            "the user's credential cannot be used",
        )
    };
    let shared = model.clone();
    let keys = tokio::task::spawn_blocking(move || shared.access.current_keys()).await;
    let keys = keys
        .unwrap_or_else(|error| Err(error.to_string()))
        .map_err(stop)?;
    let checked = model
        .region_check
        .get_or_init(|| region::check(model, &keys))
        .await;
    checked.clone().map_err(stop)?;
    Ok(keys)
}

fn send_failed(error: &anyhow::Error, model: &Model, state: &GatewayState) -> Rejection {
    let why = format!("cannot reach {}: {error:#}", model.access.host());
    lock(&state.traffic).provider_error = Some(why.clone());
    if upstream::is_bad_certificate(error) {
        state.stop.fire(Reason::Limit(format!(
            "{why}; if your company signs it, name that certificate in NODE_EXTRA_CA_CERTS"
        )));
    }
    Rejection::new(StatusCode::BAD_GATEWAY, why)
}

fn refuse_if_compressed(response: &Response<Incoming>, model: &Model) -> Result<(), Rejection> {
    let encoding = response.headers().get(header::CONTENT_ENCODING);
    if encoding.is_none_or(|encoding| encoding == "identity") {
        return Ok(());
    }
    let (host, _) = upstream::host_and_port(&model.access.base);
    let why = format!("{host} compressed its answer unasked, so it cannot be checked for the key");
    Err(Rejection::new(StatusCode::BAD_GATEWAY, why))
}

/// Takes out of an answer's head whatever could be a credential.
fn clean_head(response: &mut Response<Incoming>, redactor: &Redactors) {
    let headers = response.headers_mut();
    upstream::strip_hop_headers(headers);
    headers.remove(header::SET_COOKIE);
    for value in headers.values_mut() {
        if redactor.find_secret_in(value.as_bytes()) {
            *value = HeaderValue::from_static("redacted");
        }
    }
    // hyper keeps the reason phrase here, and that is the upstream's own text too.
    response.extensions_mut().clear();
}
