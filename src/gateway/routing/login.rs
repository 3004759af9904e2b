//! Reads the token from the file in which an agent keeps the user's login.
//!
//! An expired token is never renewed here. A refresh token works once, so using it would log the user out.

use crate::base::{file, path};
use crate::profile::Login;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

pub struct StoredLogin {
    pub kind: LoginKind,
    pub token: String,
    /// Further headers that go with it, such as an account's id.
    pub headers: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
}

#[derive(PartialEq, Eq)]
pub enum LoginKind {
    Subscription,
    ApiKey,
}

/// `login` says where in the file each value is. An error says how to log in again.
pub fn read(file: &Path, login: &Login) -> Result<StoredLogin, String> {
    let unusable = |why: &str| format!("the login in {} {why}: {}", path::shown(file), login.renew);
    let Some(json) = read_json(file) else {
        return Err(unusable("cannot be read"));
    };
    if let Some(token) = text_at(&json, &login.token) {
        let now = Timestamp::now().as_millisecond();
        if expiry_in_ms(&json, login, &token).is_some_and(|expiry| expiry <= now) {
            return Err(unusable("has expired"));
        }
        return Ok(StoredLogin {
            kind: LoginKind::Subscription,
            token,
            headers: texts_at(&json, &login.headers),
            env: texts_at(&json, &login.env),
        });
    }
    if let Some(pointer) = &login.api_key
        && let Some(api_key) = text_at(&json, pointer)
    {
        return Ok(StoredLogin {
            kind: LoginKind::ApiKey,
            token: api_key,
            headers: Vec::new(),
            env: Vec::new(),
        });
    }
    Err(unusable("holds no token"))
}

/// The error is dropped, since it might quote the file.
fn read_json(file: &Path) -> Option<Value> {
    let text = file::read_config(file).ok()?;
    serde_json::from_str(&text).ok()
}

/// The string at a JSON pointer, unless it is empty.
fn text_at(json: &Value, pointer: &str) -> Option<String> {
    let text = json.pointer(pointer)?.as_str()?;
    (!text.is_empty()).then(|| text.to_owned())
}

fn texts_at(json: &Value, pointers: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let found = |(name, pointer): (&String, &String)| Some((name.clone(), text_at(json, pointer)?));
    pointers.iter().filter_map(found).collect()
}

fn expiry_in_ms(json: &Value, login: &Login, token: &str) -> Option<i64> {
    match &login.expires {
        Some(pointer) => json.pointer(pointer)?.as_i64(),
        None => jwt_expiry_in_seconds(token)?.checked_mul(1000),
    }
}

/// A JSON Web Token is `HEADER.CLAIMS.SIGNATURE`, each in base 64.
pub fn jwt_expiry_in_seconds(token: &str) -> Option<i64> {
    let encoded = token.split('.').nth(1)?.trim_end_matches('=');
    let decoded = URL_SAFE_NO_PAD.decode(encoded).ok()?;
    let claims: Value = serde_json::from_slice(&decoded).ok()?;
    claims.get("exp")?.as_i64()
}
