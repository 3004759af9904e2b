//! Finds the user's real key for a provider, and where to send it. It stays in this process.

use super::login::{self, LoginKind};
use crate::base::path;
use crate::profile::{Credential, Login, Profile, Provider, Route};
use hyper::Uri;
use std::path::PathBuf;

pub struct Access {
    /// The URL that the requests' paths are added to.
    pub(super) base: Uri,
    /// The variable in which the agent gets its placeholder.
    pub variable: String,
    /// Where the key came from, for messages.
    pub origin: String,
    source: KeySource,
}

enum KeySource {
    Variable(RealKey),
    /// Read at each request, since the user's own session may renew it in the meantime.
    LoginFile(PathBuf, Login),
}

#[derive(Clone)]
pub(super) struct RealKey {
    pub value: String,
    /// The name of the header that carries it.
    pub header: String,
    /// Further headers that go with it, such as an account's id.
    pub other_headers: Vec<(String, String)>,
}

impl Access {
    /// A key in a variable comes before the agent's login file. An error says what is missing, and how to supply it.
    pub fn find(agent: &Profile, route: &Route, provider: &Provider) -> Result<Self, String> {
        for credential in credentials(route, provider) {
            if let Some(key) = read_variable(&credential.variable) {
                return Self::from_variable(provider, credential, key);
            }
        }
        if let Some(login) = &route.login
            && let Some(file) = agent.expand(&login.file).map(PathBuf::from)
            && file.exists()
        {
            return Self::from_login(provider, login, file);
        }
        Err(no_key_message(route, provider))
    }

    fn from_variable(
        provider: &Provider,
        credential: &Credential,
        key: String,
    ) -> Result<Self, String> {
        let variable = &credential.variable;
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{variable} holds characters that no key has"));
        }
        Ok(Self {
            base: base_url(provider, &provider.url)?,
            variable: variable.clone(),
            origin: variable.clone(),
            source: KeySource::Variable(RealKey {
                value: key,
                header: credential.header.clone(),
                other_headers: Vec::new(),
            }),
        })
    }

    fn from_login(provider: &Provider, login: &Login, file: PathBuf) -> Result<Self, String> {
        let (_, kind) = login::read(&file, login)?;
        // A subscription may be served at another URL than the provider's API.
        let default_url = match (kind, &login.url) {
            (LoginKind::Subscription, Some(url)) => url,
            _ => &provider.url,
        };
        Ok(Self {
            base: base_url(provider, default_url)?,
            variable: login.variable.clone(),
            origin: path::shown(&file),
            source: KeySource::LoginFile(file, login.clone()),
        })
    }

    pub(super) fn current_key(&self) -> Result<RealKey, String> {
        match &self.source {
            KeySource::Variable(key) => Ok(key.clone()),
            KeySource::LoginFile(file, login) => {
                let (key, _) = login::read(file, login)?;
                Ok(key)
            }
        }
    }

    /// What to do when the provider refuses the key.
    pub(super) fn remedy(&self) -> String {
        match &self.source {
            KeySource::Variable(_) => format!("check {}", self.origin),
            KeySource::LoginFile(_, login) => format!("to renew the login, {}", login.renew),
        }
    }
}

fn credentials<'a>(
    route: &'a Route,
    provider: &'a Provider,
) -> impl Iterator<Item = &'a Credential> {
    provider.credentials.iter().chain(&route.credentials)
}

/// A blank variable counts as not set.
fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    (!value.is_empty()).then(|| value.to_owned())
}

/// The name and value of the variable with which the user chose another server than the provider's.
fn url_override(provider: &Provider) -> Option<(&str, String)> {
    let mut names = provider.url_variables.iter();
    names.find_map(|name| Some((name.as_str(), read_variable(name)?)))
}

fn base_url(provider: &Provider, default: &str) -> Result<Uri, String> {
    let (origin, text) =
        url_override(provider).unwrap_or(("the profile's url", default.to_owned()));
    if let Ok(url) = text.parse::<Uri>()
        && matches!(url.scheme_str(), Some("http" | "https"))
        && url.host().is_some()
    {
        return Ok(url);
    }
    Err(format!("{origin} is not an http or https URL"))
}

fn no_key_message(route: &Route, provider: &Provider) -> String {
    let names: Vec<_> = credentials(route, provider)
        .map(|credential| credential.variable.as_str())
        .collect();
    let names = names.join(" or ");
    let mut message = format!("there is no key for {}: set {names}", route.provider);
    if url_override(provider).is_some() {
        message += " (to anything, if your server needs no key)";
    }
    message
}
