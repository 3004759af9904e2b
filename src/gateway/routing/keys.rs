//! Finds the user's real keys for one route. They stay in this process.

use super::key_command::KeyCommand;
use super::login::{self, LoginKind};
use super::variables::Variables;
use crate::base::path;
use crate::profile::{Credential, Login, Profile, Provider, Route};
use std::path::PathBuf;

const COMMAND_SUFFIX: &str = "_COMMAND";

pub struct Key {
    source: Source,
    /// The headers that carry it.
    headers: Vec<String>,
    /// The variable in which the agent gets a placeholder for it, unless that is empty.
    pub placeholder: String,
    /// Where it came from, for messages.
    pub origin: String,
    /// Whether it may go only to its issuer.
    pub is_login: bool,
}

enum Source {
    Fixed(String),
    Command(KeyCommand),
    /// Read at each request, since the user's own session may renew it in the meantime.
    LoginFile(PathBuf, Box<Login>),
}

/// A key as it is sent now.
pub struct CurrentKey {
    pub secret: String,
    pub headers: Vec<(String, String)>,
}

/// The first credential that the user has set up, with those that go together with it; or else the login.
pub fn find(
    agent: &Profile,
    route: &Route,
    provider: &Provider,
    variables: &Variables,
) -> Result<Vec<Key>, String> {
    let mut keys = Vec::new();
    if is_keyless(route, variables) {
        if let Some(credential) = &route.gateway_credential {
            keys.extend(Key::from_variable(credential, variables)?);
        }
        return Ok(keys);
    }
    for credential in credentials(route, provider) {
        if !keys.is_empty() && !credential.together {
            break;
        }
        if let Some(mut key) = Key::from_variable(credential, variables)? {
            // A header is the first key's that has it.
            key.headers.retain(|header| {
                !keys
                    .iter()
                    .any(|earlier: &Key| earlier.headers.contains(header))
            });
            if key.headers.is_empty() {
                continue;
            }
            keys.push(key);
            if !credential.together {
                break;
            }
        }
    }
    if keys.is_empty()
        && let Some(login) = &route.login
        && let Some(file) = agent
            .expand(&login.file)
            .map(PathBuf::from)
            .filter(|file| file.exists())
    {
        keys.push(Key::from_login(login, file)?);
    }
    Ok(keys)
}

pub fn is_keyless(route: &Route, variables: &Variables) -> bool {
    !route.keyless_if_all.is_empty() && variables.all_hold(&route.keyless_if_all)
}

pub fn credentials<'a>(
    route: &'a Route,
    provider: &'a Provider,
) -> impl Iterator<Item = &'a Credential> {
    let providers = provider
        .credentials
        .iter()
        .filter(|_| !route.own_credentials_only);
    providers.chain(&route.credentials)
}

impl Key {
    fn from_variable(
        credential: &Credential,
        variables: &Variables,
    ) -> Result<Option<Self>, String> {
        let Some(name) = variables.expand(&credential.variable) else {
            return Ok(None);
        };
        let command_name = format!("{name}{COMMAND_SUFFIX}");
        let (source, origin) = if let Some(key) = variables.text(&name) {
            if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("{name} holds characters that no key has"));
            }
            (Source::Fixed(key), variables.describe(&name))
        } else if let Some(line) = variables.text(&command_name) {
            (Source::Command(KeyCommand::new(line)), command_name)
        } else if let Some(line) = credential
            .command
            .as_ref()
            .and_then(|line| variables.expand(line))
        {
            (
                Source::Command(KeyCommand::new(line)),
                variables.describe(&name),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Self {
            source,
            headers: [&credential.header]
                .into_iter()
                .chain(&credential.second_header)
                .cloned()
                .collect(),
            placeholder: credential.placeholder.clone().unwrap_or(name),
            origin,
            is_login: credential.is_login,
        }))
    }

    fn from_login(login: &Login, file: PathBuf) -> Result<Self, String> {
        Ok(Self {
            is_login: login::read(&file, login)?.kind == LoginKind::Subscription,
            headers: vec!["authorization".to_owned()],
            placeholder: login.variable.clone(),
            origin: path::shown(&file),
            source: Source::LoginFile(file, Box::new(login.clone())),
        })
    }

    /// This may run the user's command, and wait for it.
    pub fn current(&self) -> Result<CurrentKey, String> {
        let (secret, mut headers) = match &self.source {
            Source::Fixed(key) => (key.clone(), Vec::new()),
            Source::Command(command) => (
                command
                    .key()
                    .map_err(|cause| format!("the command for {} {cause}", self.origin))?,
                Vec::new(),
            ),
            Source::LoginFile(file, login) => {
                let stored = login::read(file, login)?;
                (stored.token, stored.headers)
            }
        };
        for name in &self.headers {
            let is_bearer = name.eq_ignore_ascii_case("authorization");
            headers.push((
                name.clone(),
                if is_bearer {
                    format!("Bearer {secret}")
                } else {
                    secret.clone()
                },
            ));
        }
        Ok(CurrentKey { secret, headers })
    }

    /// Has the next request ask for a new key, and says whether it can.
    pub fn renew(&self) -> bool {
        let Source::Command(command) = &self.source else {
            return false;
        };
        command.forget_key();
        true
    }

    /// The profile's entry for a subscription, and the variables that tell the agent which one it is.
    pub fn subscription(&self) -> Option<(&Login, Vec<(String, String)>)> {
        match &self.source {
            Source::LoginFile(file, login) if self.is_login => {
                Some((login, login::read(file, login).ok()?.env))
            }
            _ => None,
        }
    }

    pub fn describe(&self) -> String {
        let kind = match &self.source {
            Source::Command(_) => "a key from the command for",
            _ if self.is_login => "the login in",
            _ => "the key in",
        };
        format!("{kind} {}", self.origin)
    }

    /// What to do when the provider refuses the key.
    pub fn remedy(&self) -> String {
        match &self.source {
            Source::LoginFile(_, login) => format!("to renew the login, {}", login.renew),
            _ => format!("check {}", self.origin),
        }
    }
}
