//! Where one agent's requests go, and what is added to them.

use super::keys::{self, CurrentKey, Key};
use super::variables::Variables;
use crate::gateway::upstream::{self, Dialer};
use crate::profile::{Dialect, Profiles, Provider, RegionCheck, Route};
use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub struct Access {
    /// With the user's values in its endpoints.
    pub provider: Provider,
    pub dialects: Vec<Dialect>,
    /// The URL that the requests' paths are added to.
    pub base: Uri,
    /// More parameters for each request's query, already escaped.
    pub query: Vec<String>,
    /// The user's own headers. They may be secret.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub dialer: Dialer,
    keys: Vec<Key>,
}

impl Access {
    pub(super) fn new(
        route: &Route,
        provider: &Provider,
        keys: Vec<Key>,
        variables: &Variables,
        profiles: &Profiles,
    ) -> Result<Self, String> {
        let mut provider = provider.clone();
        let base = base_url(route, &provider, &keys, variables)?;
        for endpoint in &mut provider.endpoints {
            *endpoint = variables
                .expand(endpoint)
                .ok_or_else(|| missing_in(endpoint, route))?;
        }
        let escape = |text: &str| {
            utf8_percent_encode(text, NON_ALPHANUMERIC)
                .to_string()
                .replace("%2D", "-")
        };
        let parameters = route
            .query_variable
            .iter()
            .flat_map(|name| variables.pairs(name));
        Ok(Self {
            dialects: provider
                .dialects
                .iter()
                .filter_map(|name| profiles.dialect(name))
                .cloned()
                .collect(),
            provider,
            base,
            query: parameters
                .map(|(name, value)| format!("{}={}", escape(&name), escape(&value)))
                .collect(),
            headers: users_headers(route, variables)?,
            dialer: Dialer::new(
                variables,
                profiles.every(|profile| &profile.certificate_variables),
            ),
            keys,
        })
    }

    /// This may run the user's command, and wait for it.
    pub fn current_keys(&self) -> Result<Vec<CurrentKey>, String> {
        self.keys.iter().map(Key::current).collect()
    }

    /// Has the next request ask for new keys, and says whether it can get any.
    pub fn renew_keys(&self) -> bool {
        self.keys.iter().filter(|key| key.renew()).count() > 0
    }

    /// The variables that the agent gets for its keys: placeholders, and what it may know of its login.
    pub fn agents_variables(&self, placeholder: &str) -> Vec<(String, String)> {
        let named = self.keys.iter().filter(|key| !key.placeholder.is_empty());
        let mut variables: Vec<_> = named
            .map(|key| (key.placeholder.clone(), placeholder.to_owned()))
            .collect();
        variables.extend(
            self.keys
                .iter()
                .filter_map(Key::subscription)
                .flat_map(|(_, env)| env),
        );
        variables
    }

    pub fn region_check(&self) -> Option<&RegionCheck> {
        self.keys.first()?.subscription()?.0.region_check.as_ref()
    }

    pub fn host(&self) -> String {
        let (host, port) = upstream::host_and_port(&self.base);
        format!("{host}:{port}")
    }

    pub fn describe_keys(&self) -> String {
        let each: Vec<_> = self.keys.iter().map(Key::describe).collect();
        if each.is_empty() {
            "no key".to_owned()
        } else {
            each.join(" and ")
        }
    }

    /// What to do when the provider refuses the keys.
    pub fn remedy(&self) -> String {
        let each: Vec<_> = self.keys.iter().map(Key::remedy).collect();
        if each.is_empty() {
            "name a key in the agent's settings".to_owned()
        } else {
            each.join(", and ")
        }
    }
}

/// The name and value of the variable with which the user chose another server than the provider's.
pub(super) fn url_override<'a>(
    route: &'a Route,
    provider: &'a Provider,
    variables: &Variables,
) -> Option<(&'a str, String)> {
    let mut names = route
        .url_variables
        .as_ref()
        .unwrap_or(&provider.url_variables)
        .iter();
    names.find_map(|name| Some((name.as_str(), variables.text(name)?)))
}

fn base_url(
    route: &Route,
    provider: &Provider,
    keys: &[Key],
    variables: &Variables,
) -> Result<Uri, String> {
    let own_url = || {
        // A subscription may be served at another URL than the provider's API.
        let of_login = keys
            .iter()
            .find_map(|key| key.subscription()?.0.url.clone());
        let template = of_login.unwrap_or(provider.url.clone());
        let mut url = variables
            .expand(&template)
            .ok_or_else(|| missing_in(&template, route))?;
        for (spelled, real) in &provider.host_aliases {
            url = url.replace(&format!("//{spelled}/"), &format!("//{real}/"));
        }
        parse_url("the provider's url", &url)
    };
    let Some((name, url)) = url_override(route, provider, variables) else {
        if route.needs_own_url || keys::is_keyless(route, variables) {
            return Err(format!(
                "your settings ask for a server of your own in the place of {}, and do not give its URL",
                route.provider
            ));
        }
        return own_url();
    };
    let url = parse_url(name, &url)?;
    if let Some(login) = keys.iter().find(|key| key.is_login) {
        let issuer = own_url()?;
        if url.scheme() != issuer.scheme()
            || upstream::host_and_port(&url) != upstream::host_and_port(&issuer)
        {
            let (host, _) = upstream::host_and_port(&url);
            let login = login.describe();
            let name = variables.describe(name);
            return Err(format!(
                "{name} names {host}, and {login} may go only to its issuer: give that server a key of its own, or unset that"
            ));
        }
    }
    Ok(url)
}

fn parse_url(origin: &str, text: &str) -> Result<Uri, String> {
    let url = text.parse::<Uri>().ok();
    let url = url
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some());
    url.ok_or_else(|| format!("{origin} is not an http or https URL"))
}

/// Says which of the user's variables `template` needs.
fn missing_in(template: &str, route: &Route) -> String {
    let names_in = |template: &str| -> Vec<String> {
        let opened = template.split("${").skip(1);
        opened
            .filter_map(|rest| Some(rest.split_once('}')?.0.to_owned()))
            .collect()
    };
    let users_name = |name: String| {
        route
            .variables
            .get(&name)
            .map_or(Some(name.clone()), |choices| {
                names_in(choices).into_iter().next()
            })
    };
    let names: Vec<_> = names_in(template)
        .into_iter()
        .filter_map(users_name)
        .collect();
    format!("{} needs {}", route.provider, names.join(" and "))
}

fn users_headers(
    route: &Route,
    variables: &Variables,
) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
    let mut pairs: Vec<_> = route
        .header_variables
        .iter()
        .flat_map(|name| variables.pairs(name))
        .collect();
    let indirect = route
        .indirect_header_variables
        .iter()
        .flat_map(|name| variables.pairs(name));
    for (header, variable) in indirect.chain(route.headers.clone()) {
        pairs.extend(variables.text(&variable).map(|value| (header, value)));
    }
    let parse = |(name, value): (String, String)| Some((name.parse().ok()?, value.parse().ok()?));
    let headers: Option<_> = pairs.into_iter().map(parse).collect();
    headers.ok_or_else(|| {
        "one of your own headers for it has a character that HTTP does not allow".to_owned()
    })
}
