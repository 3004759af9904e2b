//! Turns an agent's request into the one that the provider gets, with the real key in place of any other credential.

use super::key::RealKey;
use super::{Body, Model, upstream};
use anyhow::Result;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Uri};

pub const MAX_REQUEST_BYTES: usize = 128 << 20;

/// Some servers let headers that start like this choose another endpoint than the one that was checked.
const OVERRIDE_PREFIXES: [&str; 6] = [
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

pub fn rewrite(request: Request<Incoming>, model: &Model, key: &RealKey) -> Result<Request<Body>> {
    let base = &model.access.base;
    let (mut head, body) = request.into_parts();

    let mut target = upstream_path(base, &model.provider.base_path, head.uri.path());
    let query = upstream_query(base, &head.uri);
    if !query.is_empty() {
        target = format!("{target}?{query}");
    }
    head.uri = target.parse()?;

    let headers = &mut head.headers;
    remove_untrusted_headers(headers);
    headers.insert(header::HOST, host_header(base).parse()?);
    // A compressed answer could not be searched for the key.
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    add_key(headers, key)?;

    let body = Limited::new(body, MAX_REQUEST_BYTES).boxed_unsync();
    Ok(Request::from_parts(head, body))
}

/// Puts `path` below the base URL, without the part that such a URL includes already.
fn upstream_path(base: &Uri, provider_base_path: &str, path: &str) -> String {
    let base_path = base.path().trim_end_matches('/');
    // People write a base URL both with and without its version, such as `/v1`.
    let included = match first_segment(path) {
        Some(version) if base_path.ends_with(version) => version,
        _ => provider_base_path,
    };
    let rest = path.strip_prefix(included).unwrap_or(path);
    format!("{base_path}{rest}")
}

/// `/v1` of `/v1/messages`. `None` if nothing follows it.
fn first_segment(path: &str) -> Option<&str> {
    let (second_slash, _) = path.match_indices('/').nth(1)?;
    Some(&path[..second_slash])
}

fn upstream_query(base: &Uri, asked: &Uri) -> String {
    let mut parts = Vec::new();
    if let Some(query) = base.query() {
        parts.push(query);
    }
    for parameter in asked.query().unwrap_or_default().split('&') {
        // Google's APIs take a credential as `key`, and overrides under names that start with `$`. An escape could
        // spell either.
        let is_dropped = parameter.starts_with("key=") || parameter.starts_with(['$', '%']);
        if !parameter.is_empty() && !is_dropped {
            parts.push(parameter);
        }
    }
    parts.join("&")
}

fn remove_untrusted_headers(headers: &mut HeaderMap) {
    upstream::strip_hop_headers(headers);
    let overrides: Vec<_> = headers
        .keys()
        .filter(|name| is_override(name))
        .cloned()
        .collect();
    for name in overrides {
        headers.remove(name);
    }
    for name in CREDENTIAL_HEADERS {
        headers.remove(name);
    }
}

fn is_override(name: &HeaderName) -> bool {
    let name = name.as_str();
    OVERRIDE_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// The URL's host and port, without any `user:password@`.
fn host_header(base: &Uri) -> &str {
    let authority = base.authority().map_or("", |authority| authority.as_str());
    match authority.rsplit_once('@') {
        Some((_, host)) => host,
        None => authority,
    }
}

fn add_key(headers: &mut HeaderMap, key: &RealKey) -> Result<()> {
    let name: HeaderName = key.header.parse()?;
    let value = if name == header::AUTHORIZATION {
        format!("Bearer {}", key.value)
    } else {
        key.value.clone()
    };
    headers.insert(name, value.parse()?);
    for (name, value) in &key.other_headers {
        headers.insert(name.parse::<HeaderName>()?, value.parse()?);
    }
    Ok(())
}
