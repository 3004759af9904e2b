//! Reads and checks the body of a request to the model.

use super::model_request::MAX_REQUEST_BYTES;
use super::{GatewayState, Model, Rejection, add_name, inspect};
use crate::base::lock;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{StatusCode, header};
use serde_json::Value;

/// A parsed value takes far more memory than its text. Commas and brackets bound their number, inside strings or not.
const MAX_SEPARATORS: usize = 4 << 20;
const MAX_MODEL_NAME_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct CheckedBody {
    pub bytes: Bytes,
    /// Empty if the request names none.
    pub model_name: String,
}

pub fn too_large() -> Rejection {
    Rejection::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "a request may have at most 128 MiB, and 4 million commas and brackets",
    )
}

/// What goes on is the parsed body written anew, so that the provider cannot read it otherwise than the gateway has.
pub async fn read(
    head: &Parts,
    body: Incoming,
    model: &Model,
    state: &GatewayState,
) -> Result<CheckedBody, Rejection> {
    let bad = |why: String| Rejection::new(StatusCode::BAD_REQUEST, why);
    let bytes = match Limited::new(body, MAX_REQUEST_BYTES).collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
        Err(_) => return Err(bad("the request's body is malformed".into())),
    };
    let path = head.uri.path();
    if bytes.is_empty() {
        return Ok(CheckedBody::default());
    }
    if head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding != "identity")
    {
        return Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "a compressed request cannot be checked",
        ));
    }
    if model.access.dialects.is_empty() {
        return Ok(CheckedBody {
            bytes,
            model_name: model_in_path(path),
        });
    }
    if memchr::memchr3_iter(b',', b'[', b'{', &bytes).count() > MAX_SEPARATORS {
        return Err(too_large());
    }
    let mut request: Value = serde_json::from_slice(&bytes).map_err(|error| {
        bad(format!(
            "the request's body is no JSON that can be checked: {error}"
        ))
    })?;
    if !request.is_object() {
        return Err(bad("the request's body is no JSON object".into()));
    }
    if let Some(part) = first_refused(&request, model) {
        add_name(
            &mut lock(&state.traffic).refused_provider_tools,
            part.clone(),
        );
        return Err(bad(format!(
            "{part} would have the provider act or read for you, which this run does not allow"
        )));
    }
    ask_for_usage(&mut request, path, model);
    let model_name = request["model"]
        .as_str()
        .map_or_else(|| model_in_path(path), str::to_owned);
    Ok(CheckedBody {
        bytes: request.to_string().into(),
        model_name: model_name.chars().take(MAX_MODEL_NAME_CHARACTERS).collect(),
    })
}

fn first_refused(request: &Value, model: &Model) -> Option<String> {
    if model.allows_provider_tools {
        return None;
    }
    let own_ids = lock(&model.own_ids);
    let mut dialects = model.access.dialects.iter();
    dialects.find_map(|dialect| inspect::first_refused(request, dialect, &own_ids))
}

/// Some APIs count a stream's tokens only if they are asked to.
fn ask_for_usage(request: &mut Value, path: &str, model: &Model) {
    let mut switches = model
        .access
        .dialects
        .iter()
        .flat_map(|dialect| &dialect.stream_usage);
    let switch = switches.find(|(ending, _)| path.ends_with(*ending));
    let Some((_, pointer)) = switch.filter(|_| request["stream"] == true) else {
        return;
    };
    let mut place = request;
    for key in pointer.split('/').skip(1) {
        if !place.is_object() {
            *place = Value::Null;
        }
        place = &mut place[key];
    }
    *place = true.into();
}

/// The segment after one that announces a model, less an action such as `:generateContent`.
fn model_in_path(path: &str) -> String {
    let mut segments = path
        .split('/')
        .skip_while(|segment| !["model", "models", "deployments"].contains(segment));
    let name = segments.nth(1).unwrap_or_default();
    let is_last = segments.next().is_none();
    let name = name
        .rsplit_once(':')
        .filter(|_| is_last)
        .map_or(name, |(name, _)| name);
    name.chars().take(MAX_MODEL_NAME_CHARACTERS).collect()
}
