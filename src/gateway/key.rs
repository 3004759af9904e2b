//! Finds the user's real key for a provider, and where to send it. It stays in this process.

use crate::base::{file, path};
use crate::profile::{Login, Profile, Provider, Route};
use base64::Engine;
use hyper::Uri;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct Access {
    pub(super) base: Uri,
    /// The variable in which the agent gets its placeholder.
    pub variable: String,
    /// Where the key came from, for messages.
    pub origin: String,
    source: Source,
}

enum Source {
    Key(Secret),
    /// Read at each request, since the user's own session may renew it in the meantime.
    Login(PathBuf, Login),
}

#[derive(Clone)]
pub(super) struct Secret {
    pub key: String,
    pub header: String,
    /// Further headers that go with it.
    pub more: Vec<(String, String)>,
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Access {
    /// An error says what is missing, and how to supply it.
    pub fn find(agent: &Profile, route: &Route, provider: &Provider) -> Result<Self, String> {
        let own_url = provider
            .url_variables
            .iter()
            .find_map(|name| Some((name, variable(name)?)));
        let base = |default: &str| {
            let (name, text) = own_url
                .as_ref()
                .map_or(("the profile's url", default), |(name, text)| (name, text));
            let url = text.parse::<Uri>().ok().filter(|url| {
                matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some()
            });
            url.ok_or(format!("{name} is not an http or https URL"))
        };
        let credentials = || provider.credentials.iter().chain(&route.credentials);
        if let Some((credential, key)) =
            credentials().find_map(|credential| Some((credential, variable(&credential.variable)?)))
        {
            if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!(
                    "{} holds characters that no key has",
                    credential.variable
                ));
            }
            let source = Source::Key(Secret {
                key,
                header: credential.header.clone(),
                more: Vec::new(),
            });
            return Ok(Self {
                base: base(&provider.url)?,
                variable: credential.variable.clone(),
                origin: credential.variable.clone(),
                source,
            });
        }
        let login = route
            .login
            .as_ref()
            .and_then(|login| Some((PathBuf::from(agent.expand(&login.file)?), login)));
        let Some((file, login)) = login.filter(|(file, _)| file.exists()) else {
            let names = credentials()
                .map(|credential| &credential.variable[..])
                .collect::<Vec<_>>()
                .join(" or ");
            let keyless = if own_url.is_some() {
                " (to anything, if your server needs no key)"
            } else {
                ""
            };
            return Err(format!(
                "there is no key for {}: set {names}{keyless}",
                route.provider
            ));
        };
        let (_, is_subscription) = read_login(&file, login)?;
        let default = login
            .url
            .as_ref()
            .filter(|_| is_subscription)
            .unwrap_or(&provider.url);
        Ok(Self {
            base: base(default)?,
            variable: login.variable.clone(),
            origin: path::shown(&file),
            source: Source::Login(file, login.clone()),
        })
    }

    pub(super) fn secret(&self) -> Result<Secret, String> {
        match &self.source {
            Source::Key(secret) => Ok(secret.clone()),
            Source::Login(file, login) => Ok(read_login(file, login)?.0),
        }
    }

    /// What to do when the provider refuses the key.
    pub(super) fn remedy(&self) -> String {
        match &self.source {
            Source::Key(_) => format!("check {}", self.origin),
            Source::Login(_, login) => format!("to renew the login, {}", login.renew),
        }
    }
}

/// The file's token, and whether it is a subscription's. A refresh token works once, so using it would log the user
/// out.
fn read_login(file: &Path, login: &Login) -> Result<(Secret, bool), String> {
    let unusable = |why: &str| format!("the login in {} {why}: {}", path::shown(file), login.renew);
    let json: Value = file::read_config(file)
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .ok_or_else(|| unusable("cannot be read"))?;
    let text = |pointer: &str| {
        Some(json.pointer(pointer)?.as_str()?.to_owned()).filter(|text| !text.is_empty())
    };
    let bearer = |key, more| Secret {
        key,
        header: "authorization".into(),
        more,
    };
    let Some(token) = text(&login.token) else {
        return Ok((
            bearer(
                login
                    .api_key
                    .as_deref()
                    .and_then(text)
                    .ok_or_else(|| unusable("holds no token"))?,
                Vec::new(),
            ),
            false,
        ));
    };
    let claimed = || {
        let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?.trim_end_matches('='))
            .ok()?;
        serde_json::from_slice::<Value>(&claims)
            .ok()?
            .get("exp")?
            .as_i64()?
            .checked_mul(1000)
    };
    let expires = login
        .expires
        .as_deref()
        .map_or_else(claimed, |pointer| json.pointer(pointer)?.as_i64());
    if expires.is_some_and(|expires| expires <= jiff::Timestamp::now().as_millisecond()) {
        return Err(unusable("has expired"));
    }
    let more = login
        .headers
        .iter()
        .filter_map(|(name, pointer)| Some((name.clone(), text(pointer)?)))
        .collect();
    Ok((bearer(token, more), true))
}
