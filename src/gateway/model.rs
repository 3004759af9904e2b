//! Passes an agent's requests to its model, with the real key in place of whatever credential they carry.

use super::key::{Access, Secret};
use super::stream::{Redactor, Watched};
use super::upstream::{self, Kept};
use super::{Body, Shared, policy, refusal};
use crate::base::lock;
use crate::base::stop::{Reason, Stop};
use crate::profile::Provider;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Request, Response, StatusCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const MAX_REQUEST_BYTES: usize = 128 << 20;
const OVERRIDES: [&str; 6] = [
    "x-http-method",
    "x-method-override",
    "x-original-",
    "x-rewrite-",
    "x-forwarded-",
    "forwarded",
];
const CREDENTIAL_HEADERS: [&str; 5] = [
    "authorization",
    "x-api-key",
    "x-goog-api-key",
    "api-key",
    "cookie",
];

/// The tokens that all the lanes of a run may use together.
pub struct TokenBudget {
    limit: Option<u64>,
    used: AtomicU64,
    stop: Stop,
}

impl TokenBudget {
    pub fn new(limit: Option<u64>, stop: Stop) -> Self {
        Self {
            limit,
            used: AtomicU64::new(0),
            stop,
        }
    }

    pub(super) fn spend(&self, tokens: u64) {
        self.used
            .fetch_add(tokens.min(u64::from(u32::MAX)), Ordering::Relaxed);
    }

    /// Stops the agents if the budget is used up. It is asked before each request, so an answer in flight is finished.
    pub fn is_spent(&self) -> bool {
        let spent = self
            .limit
            .filter(|limit| self.used.load(Ordering::Relaxed) >= *limit);
        spent
            .inspect(|limit| {
                self.stop.fire(Reason::Limit(format!(
                    "the run used its budget of {limit} tokens"
                )))
            })
            .is_some()
    }
}

pub struct Model {
    pub provider: Provider,
    pub access: Access,
    pub budget: Arc<TokenBudget>,
}

pub async fn forward(
    request: Request<Incoming>,
    model: &Arc<Model>,
    shared: &Arc<Shared>,
    kept: &Kept,
) -> Response<Body> {
    let (method, path) = (request.method().as_str(), request.uri().path());
    if request.headers().contains_key(header::UPGRADE) {
        // Clients that try a WebSocket first take this answer as the cue to fall back.
        return refusal(
            StatusCode::UPGRADE_REQUIRED,
            "the gateway speaks plain HTTP only",
        );
    } else if !policy::is_endpoint(&model.provider.endpoints, method, path) {
        return refusal(
            StatusCode::NOT_FOUND,
            "that is not one of the provider's model endpoints",
        );
    } else if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a request may have at most 128 MiB",
        );
    } else if model.budget.is_spent() {
        return refusal(
            StatusCode::TOO_MANY_REQUESTS,
            "the run's token budget is used up",
        );
    }
    let secret = match model.access.secret() {
        Ok(secret) => secret,
        Err(cause) => {
            shared.stop.fire(Reason::Limit(cause));
            return refusal(StatusCode::UNAUTHORIZED, "the login is no longer valid");
        }
    };
    let Ok(request) = readdress(request, model, &secret) else {
        return refusal(StatusCode::BAD_REQUEST, "the request is malformed");
    };
    let (host, port) = upstream::host_and_port(&model.access.base);
    let mut response = match send(request, model, kept).await {
        Ok(response) => response,
        Err(error)
            if error
                .downcast_ref::<hyper::Error>()
                .is_some_and(hyper::Error::is_user) =>
        {
            return refusal(
                StatusCode::BAD_REQUEST,
                "the request's body is malformed, or larger than 128 MiB",
            );
        }
        Err(error) => {
            let message = format!("cannot reach {host}:{port}: {error:#}");
            lock(&shared.traffic).provider_error = Some(message.clone());
            return refusal(StatusCode::BAD_GATEWAY, message);
        }
    };
    shared.note(format!("{host}:{port}"), true);
    let status = response.status();
    let is_refused = status == StatusCode::UNAUTHORIZED;
    lock(&shared.traffic).provider_error =
        (status.as_u16() >= 400 && !is_refused).then(|| format!("{host} answered {status}"));
    if is_refused {
        // Some agents retry this for minutes, and some exit 0.
        shared.stop.fire(Reason::Limit(format!(
            "{host} refused the key with {status}; {}",
            model.access.remedy()
        )));
    }
    if response
        .headers()
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding != "identity")
    {
        return refusal(
            StatusCode::BAD_GATEWAY,
            format!("{host} compressed its answer unasked, so it cannot be checked for the key"),
        );
    }
    let redactor = Redactor::new(secret.key.as_bytes());
    upstream::strip_hop_headers(response.headers_mut());
    response.headers_mut().remove(header::SET_COOKIE);
    response
        .headers_mut()
        .values_mut()
        .filter(|value| redactor.is_in(value.as_bytes()))
        .for_each(|value| *value = HeaderValue::from_static("redacted"));
    // The reason phrase is the upstream's own text too.
    response.extensions_mut().clear();
    response.map(|body| Watched::new(body, redactor, model.clone(), shared.clone()).boxed_unsync())
}

fn readdress(
    request: Request<Incoming>,
    model: &Model,
    secret: &Secret,
) -> anyhow::Result<Request<Body>> {
    let (mut head, body) = request.into_parts();
    let (base, path) = (
        model.access.base.path().trim_end_matches('/'),
        head.uri.path(),
    );
    // People write a base URL with and without its version.
    let version = path
        .match_indices('/')
        .nth(1)
        .map(|(end, _)| &path[..end])
        .filter(|version| base.ends_with(version));
    let path = path
        .strip_prefix(version.unwrap_or(&model.provider.base_path))
        .unwrap_or(path);
    let own = head
        .uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| {
            !pair.is_empty() && !pair.starts_with("key=") && !pair.starts_with(['$', '%'])
        });
    let query = model
        .access
        .base
        .query()
        .into_iter()
        .chain(own)
        .collect::<Vec<_>>()
        .join("&");
    head.uri = format!(
        "{base}{path}{}{query}",
        if query.is_empty() { "" } else { "?" }
    )
    .parse()?;

    let headers = &mut head.headers;
    upstream::strip_hop_headers(headers);
    // Some servers let these choose another endpoint than the one that was checked.
    let is_override = |name: &&HeaderName| {
        OVERRIDES
            .iter()
            .any(|start| name.as_str().starts_with(start))
    };
    headers
        .keys()
        .filter(is_override)
        .cloned()
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|name| _ = headers.remove(name));
    CREDENTIAL_HEADERS
        .into_iter()
        .for_each(|name| _ = headers.remove(name));
    let authority = model
        .access
        .base
        .authority()
        .map(|authority| authority.as_str())
        .unwrap_or_default();
    headers.insert(
        header::HOST,
        authority.rsplit('@').next().unwrap_or_default().parse()?,
    );
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    let scheme = if secret.header.eq_ignore_ascii_case("authorization") {
        "Bearer "
    } else {
        ""
    };
    for (name, value) in [(secret.header.clone(), format!("{scheme}{}", secret.key))]
        .iter()
        .chain(&secret.more)
    {
        headers.insert(name.parse::<HeaderName>()?, value.parse()?);
    }
    Ok(Request::from_parts(
        head,
        Limited::new(body, MAX_REQUEST_BYTES).boxed_unsync(),
    ))
}

async fn send(
    request: Request<Body>,
    model: &Model,
    kept: &Kept,
) -> anyhow::Result<Response<Incoming>> {
    let mut kept = kept.lock().await;
    let is_open = match kept.as_mut() {
        Some(sender) => sender.ready().await.is_ok(),
        None => false,
    };
    let sender = match kept.take().filter(|_| is_open) {
        Some(sender) => kept.insert(sender),
        None => kept.insert(upstream::connect(&model.access.base).await?),
    };
    Ok(sender.send_request(request).await?)
}
