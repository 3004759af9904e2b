//! The HTTP proxy through which a sandbox reaches the allowed hosts.

use super::upstream::{self, Stream};
use super::{Body, Shared, policy, refusal};
use crate::contract::Endpoint;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::io;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;

pub async fn tunnel(
    mut request: Request<Incoming>,
    shared: &Shared,
    slot: Arc<OwnedSemaphorePermit>,
) -> Response<Body> {
    let url = request.uri().clone();
    let target = match (request.method(), url.scheme_str()) {
        (&Method::CONNECT, _) => url
            .authority()
            .filter(|authority| authority.port().is_some())
            .map(ToString::to_string),
        (_, Some("http")) => url.authority().map(|authority| {
            if authority.port().is_some() {
                authority.to_string()
            } else {
                format!("{authority}:80")
            }
        }),
        _ => None,
    };
    // From here on only the validated name is used, so no later parser can read another host into it.
    let Some(endpoint) = target.and_then(|target| target.parse::<Endpoint>().ok()) else {
        return refusal(
            StatusCode::BAD_REQUEST,
            "this proxy takes CONNECT HOST:PORT, or a request for an http URL",
        );
    };
    let opened = match shared
        .rules
        .hosts
        .iter()
        .any(|pattern| pattern.allows(&endpoint))
    {
        true => open(&endpoint).await,
        false => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "no --allow-host names it",
        )),
    };
    let mut stream = match opened {
        Ok(stream) => stream,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            shared.note(&endpoint, false);
            return refusal(
                StatusCode::FORBIDDEN,
                format!("{endpoint} is refused: {error}"),
            );
        }
        Err(error) => {
            return refusal(
                StatusCode::BAD_GATEWAY,
                format!("cannot reach {endpoint}: {error}"),
            );
        }
    };
    shared.note(&endpoint, true);
    if request.method() == Method::CONNECT {
        tokio::spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut stream).await;
            }
            drop(slot);
        });
        return Response::default();
    }
    let send = async {
        *request.uri_mut() = url
            .path_and_query()
            .map_or("/", |path| path.as_str())
            .parse()?;
        upstream::strip_hop_headers(request.headers_mut());
        request.headers_mut().insert(
            header::HOST,
            endpoint.to_string().trim_end_matches(":80").parse()?,
        );
        let response = upstream::speak_http(stream)
            .await?
            .send_request(request.map(|body| body.map_err(Into::into).boxed_unsync()))
            .await?;
        anyhow::Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
    };
    send.await.unwrap_or_else(|error| {
        refusal(
            StatusCode::BAD_GATEWAY,
            format!("{endpoint} did not answer: {error}"),
        )
    })
}

async fn open(endpoint: &Endpoint) -> io::Result<Stream> {
    let (name, port) = (endpoint.name(), endpoint.port());
    let (addresses, proxy) = (
        upstream::resolve(name, port).await,
        upstream::proxy_for(name)?,
    );
    if addresses
        .iter()
        .flatten()
        .any(|address| !policy::is_public(address.ip()))
    {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it has a loopback, private or link-local address",
        ));
    }
    match proxy {
        // Behind a proxy this machine may know no outside names. Then the proxy's own rules decide.
        Some(proxy) => upstream::through(&proxy, name, port).await,
        // The addresses that were checked are the ones dialled: a second look-up could give others.
        None => Ok(Box::new(upstream::dial(&addresses?).await?)),
    }
}
