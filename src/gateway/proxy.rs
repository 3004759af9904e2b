//! The HTTP proxy through which a sandbox reaches the allowed hosts.

use super::server::ConnectionSlot;
use super::upstream::{self, Stream};
use super::{Body, GatewayState, Rejection, boxed, policy};
use crate::contract::{Endpoint, HostPattern};
use crate::model::HostRefusal;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::io;

pub async fn forward(
    request: Request<Incoming>,
    state: &GatewayState,
    slot: ConnectionSlot,
) -> Result<Response<Body>, Rejection> {
    // From here on only the validated name is used, so no later parser can read another host into it.
    let Some(endpoint) = endpoint_of(&request) else {
        let why = "this proxy takes CONNECT HOST:PORT, or a request for an http URL";
        return Err(Rejection::new(StatusCode::BAD_REQUEST, why));
    };
    let stream = match connect_if_allowed(&endpoint, state).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(refusal)) => {
            state.record_refused(endpoint.to_string(), refusal);
            return Ok(refuse(&endpoint, refusal, state));
        }
        Err(error) => {
            let why = format!("cannot reach {endpoint}: {error}");
            return Err(Rejection::new(StatusCode::BAD_GATEWAY, why));
        }
    };
    state.record_reached(endpoint.to_string());

    if request.method() == Method::CONNECT {
        // hyper hands the client's connection over only once the answer is sent.
        tokio::spawn(tunnel(request, stream, slot));
        return Ok(Response::default());
    }
    send_plain(request, &endpoint, stream)
        .await
        .map_err(|error| {
            let why = format!("{endpoint} did not answer: {error}");
            Rejection::new(StatusCode::BAD_GATEWAY, why)
        })
}

fn refuse(endpoint: &Endpoint, refusal: HostRefusal, state: &GatewayState) -> Response<Body> {
    let mut message = format!("{endpoint} is refused: {refusal}");
    if let Some(command) = &state.rules.allow_command
        && refusal == HostRefusal::NotAllowed
    {
        message += &format!(". Ask the user to run: {command} --allow-host {endpoint}");
    }
    let mut response = Rejection::new(StatusCode::FORBIDDEN, &message).into_response();
    // Most clients show no body of an answer to CONNECT, and some show its status line.
    if let Ok(phrase) = ReasonPhrase::try_from(message) {
        response.extensions_mut().insert(phrase);
    }
    response
}

fn endpoint_of(request: &Request<Incoming>) -> Option<Endpoint> {
    let url = request.uri();
    let authority = url.authority()?;
    let is_connect = request.method() == Method::CONNECT;
    if !is_connect && url.scheme_str() != Some("http") {
        return None;
    }
    let target = match authority.port() {
        Some(_) => authority.to_string(),
        None if is_connect => return None,
        None => format!("{authority}:80"),
    };
    target.parse().ok()
}

async fn connect_if_allowed(
    endpoint: &Endpoint,
    state: &GatewayState,
) -> io::Result<Result<Stream, HostRefusal>> {
    let is_in = |patterns: &[HostPattern]| patterns.iter().any(|pattern| pattern.allows(endpoint));
    let may_be_private = is_in(&state.rules.private_hosts);
    // This comes before the look-up, which would itself send the name out.
    let later = state
        .rules
        .later
        .as_ref()
        .map(|later| later.hosts())
        .unwrap_or_default();
    if !may_be_private && !is_in(&state.rules.hosts) && !is_in(&later) {
        return Ok(Err(HostRefusal::NotAllowed));
    }
    let name = endpoint.name();
    let port = endpoint.port();
    let resolved = upstream::resolve(name, port).await;
    let addresses = resolved.iter().flatten().map(|address| address.ip());
    if let Some(refusal) = policy::refusal_of(addresses, may_be_private) {
        return Ok(Err(refusal));
    }
    Ok(Ok(match state.dialer.proxy_for(name, port)? {
        // Behind a proxy this machine may know no outside names. Then the proxy's own rules decide.
        Some(proxy) => state.dialer.tunnel_through(&proxy, name, port).await?,
        // The addresses that were checked are the ones dialled: a second look-up could give others.
        None => Box::new(upstream::dial(&resolved?).await?),
    }))
}

/// Copies bytes both ways until the connection ends. It holds the slot for as long.
async fn tunnel(request: Request<Incoming>, mut stream: Stream, _slot: ConnectionSlot) {
    if let Ok(client) = hyper::upgrade::on(request).await {
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut stream).await;
    }
}

async fn send_plain(
    mut request: Request<Incoming>,
    endpoint: &Endpoint,
    stream: Stream,
) -> anyhow::Result<Response<Body>> {
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str());
    *request.uri_mut() = path.parse()?;
    let headers = request.headers_mut();
    upstream::strip_hop_headers(headers);
    // The client's own `Host` could pick another site on the same server.
    let host = endpoint.to_string();
    headers.insert(header::HOST, host.trim_end_matches(":80").parse()?);

    let mut sender = upstream::start_http(stream).await?;
    let response = sender.send_request(request.map(boxed)).await?;
    Ok(response.map(boxed))
}
