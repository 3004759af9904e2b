//! Asks a login's issuer whether its account is bound to a region. escrow cannot follow that, and must not send the code elsewhere.

use super::routing::CurrentKey;
use super::upstream::KeptConnection;
use super::{Body, Model, model_request};
use crate::profile::RegionCheck;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use serde_json::Value;

const MAX_ANSWER_BYTES: usize = 4 << 20;

/// An error says why nothing may be sent.
pub async fn check(model: &Model, keys: &[CurrentKey]) -> Result<(), String> {
    let Some(check) = model.access.region_check() else {
        return Ok(());
    };
    let host = model.access.host();
    let asked = ask(model, check, keys).await;
    let answer = asked.map_err(|error| {
        format!("cannot ask {host} whether your workspace is bound to a region: {error:#}")
    })?;
    let mut headers = keys.iter().flat_map(|key| &key.headers);
    let account = headers
        .find(|(name, _)| *name == check.account_header)
        .map(|(_, id)| id.as_str());
    if is_bound(&answer, account, check) {
        return Err(format!(
            "{host} says that your workspace is bound to a region, and escrow cannot route there: use an API key"
        ));
    }
    Ok(())
}

async fn ask(model: &Model, check: &RegionCheck, keys: &[CurrentKey]) -> anyhow::Result<Value> {
    let mut request = Request::get(&check.path).body(Body::default())?;
    model_request::address(request.headers_mut(), &model.access, keys)?;
    let response = KeptConnection::default()
        .send(&model.access, request)
        .await?;
    anyhow::ensure!(
        response.status().is_success(),
        "it answered {}",
        response.status()
    );
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES)
        .collect()
        .await;
    Ok(serde_json::from_slice(
        &body.map_err(anyhow::Error::from_boxed)?.to_bytes(),
    )?)
}

/// Whether the account's entry, wherever it is in `answer`, binds it. With no `account`, any entry counts.
fn is_bound(answer: &Value, account: Option<&str>, check: &RegionCheck) -> bool {
    let binds = |(key, unbound): (&String, &Vec<String>)| {
        answer[key].as_str().is_some_and(|value| {
            !unbound
                .iter()
                .any(|free| free == value.trim_end_matches('/'))
        })
    };
    match answer {
        Value::Array(items) => items.iter().any(|item| is_bound(item, account, check)),
        Value::Object(entry) => {
            let is_the_account = account.is_none_or(|id| entry.values().any(|value| value == id));
            (is_the_account && check.unbound.iter().any(binds))
                || entry.values().any(|value| is_bound(value, account, check))
        }
        _ => false,
    }
}
