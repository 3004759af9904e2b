//! Passes an agent's requests to its model, and keeps the real key out of the answers.

use super::key::{Access, RealKey};
use super::model_request::{self, MAX_REQUEST_BYTES};
use super::stream::{WatchedBody, redactor_for};
use super::upstream::{self, KeptConnection};
use super::{Body, GatewayState, Rejection, TokenBudget, policy};
use crate::base::lock;
use crate::base::redact::Redactors;
use crate::base::stop::Reason;
use crate::profile::Provider;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, StatusCode};
use std::sync::Arc;

pub struct Model {
    pub provider: Provider,
    pub access: Access,
    pub budget: Arc<TokenBudget>,
}

pub async fn forward(
    request: Request<Incoming>,
    model: &Arc<Model>,
    state: &Arc<GatewayState>,
    connection: &KeptConnection,
) -> Result<Response<Body>, Rejection> {
    admit(&request, model)?;
    let key = key_or_stop(model, state)?;
    let request = model_request::rewrite(request, model, &key)
        .map_err(|_| Rejection::new(StatusCode::BAD_REQUEST, "the request is malformed"))?;
    let mut response = connection
        .send(&model.access.base, request)
        .await
        .map_err(|error| send_failed(&error, model, state))?;
    record_answer(response.status(), model, state);

    refuse_if_compressed(&response, model)?;
    let redactor = redactor_for(key.value.as_bytes());
    clean_head(&mut response, &redactor);
    let watch = |body| WatchedBody::new(body, redactor, model.clone(), state.clone());
    Ok(response.map(|body| watch(body).boxed_unsync()))
}

/// Decides whether the key may be used for this request.
fn admit(request: &Request<Incoming>, model: &Model) -> Result<(), Rejection> {
    if request.headers().contains_key(header::UPGRADE) {
        // Clients that try a WebSocket first take this answer as the cue to fall back.
        let why = "the gateway speaks plain HTTP only";
        return Err(Rejection::new(StatusCode::UPGRADE_REQUIRED, why));
    }
    let method = request.method().as_str();
    if !policy::is_endpoint(&model.provider.endpoints, method, request.uri().path()) {
        let why = "that is not one of the provider's model endpoints";
        return Err(Rejection::new(StatusCode::NOT_FOUND, why));
    }
    if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        let why = "a request may have at most 128 MiB";
        return Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    if model.budget.is_spent() {
        let why = "the run's token budget is used up";
        return Err(Rejection::new(StatusCode::TOO_MANY_REQUESTS, why));
    }
    Ok(())
}

/// If the login has lapsed, the cause goes to the receipt and not to the agent, since it names a file on the host.
fn key_or_stop(model: &Model, state: &GatewayState) -> Result<RealKey, Rejection> {
    match model.access.current_key() {
        Ok(key) => Ok(key),
        Err(cause) => {
            state.stop.fire(Reason::Limit(cause));
            let why = "the login is no longer valid";
            Err(Rejection::new(StatusCode::UNAUTHORIZED, why))
        }
    }
}

fn send_failed(error: &anyhow::Error, model: &Model, state: &GatewayState) -> Rejection {
    let hyper_error = error.downcast_ref::<hyper::Error>();
    let is_fault_of_request = hyper_error.is_some_and(hyper::Error::is_user);
    if is_fault_of_request {
        let why = "the request's body is malformed, or larger than 128 MiB";
        return Rejection::new(StatusCode::BAD_REQUEST, why);
    }
    let (host, port) = upstream::host_and_port(&model.access.base);
    let why = format!("cannot reach {host}:{port}: {error:#}");
    lock(&state.traffic).provider_error = Some(why.clone());
    Rejection::new(StatusCode::BAD_GATEWAY, why)
}

/// Notes the answer for the receipt, and stops the agent if the provider refused the key.
fn record_answer(status: StatusCode, model: &Model, state: &GatewayState) {
    let (host, port) = upstream::host_and_port(&model.access.base);
    state.record_reached(format!("{host}:{port}"));

    // Only the latest answer counts, so a success clears an earlier error.
    let is_key_refused = status == StatusCode::UNAUTHORIZED;
    let is_other_error = status >= StatusCode::BAD_REQUEST && !is_key_refused;
    lock(&state.traffic).provider_error =
        is_other_error.then(|| format!("{host} answered {status}"));
    if is_key_refused {
        // Left to themselves, some agents retry this for minutes, and some exit 0.
        let remedy = model.access.remedy();
        let why = format!("{host} refused the key with {status}; {remedy}");
        state.stop.fire(Reason::Limit(why));
    }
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
