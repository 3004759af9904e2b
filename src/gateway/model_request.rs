//! Turns an agent's request into the one that the provider gets, with the real key in place of any other credential.

use super::routing::{Access, CurrentKey};
use super::{Body, boxed, upstream};
use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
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

/// `body` is the JSON that the gateway has checked, or nothing.
pub fn rewrite(
    asked: &Parts,
    body: Bytes,
    access: &Access,
    keys: &[CurrentKey],
) -> Result<Request<Body>> {
    let mut head = asked.clone();
    let mut target = upstream_path(&access.base, &access.provider.base_path, asked.uri.path());
    let query = upstream_query(access, &asked.uri);
    if !query.is_empty() {
        target = format!("{target}?{query}");
    }
    head.uri = target.parse()?;

    let headers = &mut head.headers;
    remove_untrusted_headers(headers);
    if !body.is_empty() {
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
    }
    address(headers, access, keys)?;
    Ok(Request::from_parts(head, boxed(Full::new(body))))
}

/// Adds the headers that say where a request goes, and whose it is.
pub fn address(headers: &mut HeaderMap, access: &Access, keys: &[CurrentKey]) -> Result<()> {
    for (name, value) in keys.iter().flat_map(|key| &key.headers) {
        headers.insert(name.parse::<HeaderName>()?, value.parse()?);
    }
    for (name, value) in &access.headers {
        headers.insert(name, value.clone());
    }
    headers.insert(header::HOST, host_header(&access.base).parse()?);
    // A compressed answer could not be searched for the key.
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    Ok(())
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

fn upstream_query(access: &Access, asked: &Uri) -> String {
    let mut parts = Vec::from_iter(access.base.query());
    parts.extend(access.query.iter().map(String::as_str));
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
    // The body is written anew.
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::TRANSFER_ENCODING);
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
