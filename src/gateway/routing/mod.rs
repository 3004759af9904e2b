//! Works out where an agent would send its requests outside, with which credential and for which model.
//!
//! Nothing here sends anything or runs a command. A project's own settings may name the model, and never the route.

mod access;
mod key_command;
mod keys;
mod login;
mod variables;

pub use access::Access;
pub use keys::{CurrentKey, credentials};
pub use variables::{Variables, read_settings};

use crate::contract::Contract;
use crate::profile::{AgentProfile, Profile, Profiles, Provider, Route};
use keys::Key;

pub enum Unroutable {
    /// The user has set up a route that escrow cannot follow, and no other may be taken in its place.
    Refused(String),
    /// There is no usable key.
    NoKey(String),
}

pub struct Routing<'a> {
    pub route: &'a Route,
    pub access: Access,
    /// `None` leaves the choice to the agent.
    pub model: Option<String>,
    pub variables: Variables,
}

impl<'a> Routing<'a> {
    /// `None` for an agent with no route.
    pub fn find(
        agent: &'a Profile,
        cli: &'a AgentProfile,
        contract: &Contract,
        profiles: &'a Profiles,
    ) -> Result<Option<Self>, Unroutable> {
        if cli.routes.is_empty() {
            return Ok(None);
        }
        let variables =
            Variables::of_user(agent, cli, &contract.root).map_err(Unroutable::Refused)?;
        for refusal in &cli.refusals {
            if let Some(name) = variables.first_that_holds(&refusal.if_any)
                && variables.first_that_holds(&refusal.unless_any).is_none()
            {
                return Err(Unroutable::Refused(format!(
                    "{name} is set, and {}",
                    refusal.why
                )));
            }
        }
        let users_model = cli
            .model_variables
            .iter()
            .find_map(|name| variables.text(name));
        let model = contract.model.clone().or(users_model);

        let mut missing = Vec::new();
        for route in candidates(cli, &variables, model.as_deref())? {
            let Some(provider) = profiles
                .named(&route.provider)
                .and_then(|named| named.provider.as_ref())
            else {
                continue;
            };
            if let Some(name) = variables.first_that_holds(&route.unless_any) {
                return Err(Unroutable::Refused(format!(
                    "{name} is a kind of login that escrow cannot use, and a key would be another account"
                )));
            }
            let variables = with_own_variables(route, &variables);
            // A key that is there and unusable is no reason to try another account.
            let keys = keys::find(agent, route, provider, &variables).map_err(Unroutable::NoKey)?;
            if !keys.is_empty() || keys::is_keyless(route, &variables) {
                return Self::along(route, provider, keys, model, variables, profiles)
                    .map(Some)
                    .map_err(Unroutable::Refused);
            }
            let message = no_key_message(route, provider, &variables);
            if let Some(name) = variables.first_that_holds(&route.if_any) {
                return Err(Unroutable::Refused(format!("{name} is set, and {message}")));
            }
            missing.push(message);
        }
        Err(Unroutable::NoKey(missing.join("; ")))
    }

    fn along(
        route: &'a Route,
        provider: &Provider,
        keys: Vec<Key>,
        model: Option<String>,
        variables: Variables,
        profiles: &Profiles,
    ) -> Result<Self, String> {
        let model = model.or(route.default_model.clone());
        if model.is_none() && route.needs_model {
            let prefix = route.model_prefixes.first().map_or("", String::as_str);
            return Err(format!(
                "it has no default model for {} that can be relied on: add --model {prefix}NAME",
                route.provider
            ));
        }
        let access = Access::new(route, provider, keys, &variables, profiles)?;
        Ok(Self {
            route,
            access,
            model,
            variables,
        })
    }
}

/// The routes that the user's settings and the model's name leave, in order.
fn candidates<'a>(
    cli: &'a AgentProfile,
    variables: &Variables,
    model: Option<&str>,
) -> Result<Vec<&'a Route>, Unroutable> {
    if let Some(chosen) = cli
        .routes
        .iter()
        .find(|route| variables.first_that_holds(&route.if_any).is_some())
    {
        return Ok(vec![chosen]);
    }
    let mut routes: Vec<_> = cli
        .routes
        .iter()
        .filter(|route| route.if_any.is_empty())
        .collect();
    let Some(model) = model else {
        return Ok(routes);
    };
    if let Some(named) = routes.iter().find(|route| {
        route
            .model_prefixes
            .iter()
            .any(|prefix| model.starts_with(prefix))
    }) {
        return Ok(vec![named]);
    }
    // With no prefix to go by, the agent would pick the provider by a table of its own.
    let known: Vec<_> = routes
        .iter()
        .flat_map(|route| &route.model_prefixes)
        .filter(|prefix| prefix.ends_with('/'))
        .cloned()
        .collect();
    routes.retain(|route| route.model_prefixes.is_empty());
    if routes.is_empty() {
        let unknown = match model.split_once('/') {
            Some((prefix, _)) => format!("the model's prefix {prefix}/"),
            None => format!("the model {model}, which needs a prefix"),
        };
        return Err(Unroutable::Refused(format!(
            "no route knows {unknown}; the known ones are {}",
            known.join(", ")
        )));
    }
    Ok(routes)
}

fn with_own_variables(route: &Route, variables: &Variables) -> Variables {
    let mut all = variables.clone();
    for (name, choices) in &route.variables {
        if let Some(value) = choices
            .split('|')
            .find_map(|choice| variables.expand(choice))
        {
            all.set(name, value);
        }
    }
    all
}

fn no_key_message(route: &Route, provider: &Provider, variables: &Variables) -> String {
    let names = credentials(route, provider)
        .filter_map(|credential| variables.expand(&credential.variable));
    // The names of settings have a dot, and are none that the user could set.
    let names: Vec<_> = names.filter(|name| !name.contains('.')).collect();
    if names.is_empty() {
        return format!(
            "its settings name no key for {} that escrow can use",
            route.provider
        );
    }
    let mut message = format!(
        "there is no key for {}: set {}",
        route.provider,
        names.join(" or ")
    );
    if access::url_override(route, provider, variables).is_some() {
        message += " (to anything, if your server needs no key)";
    }
    message
}
