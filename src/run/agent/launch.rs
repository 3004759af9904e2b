//! Turns an agent's profile into a command line, an environment and a way to its model.

use crate::contract::{Agent, Contract};
use crate::gateway::{self, Access, Model, TokenBudget};
use crate::model::HOME;
use crate::plan::{Op, Plan};
use crate::profile::{AgentProfile, Profile, Profiles, Route, fill};
use crate::survey::find_program;
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

/// What the agent has for a key. Claude Code remembers an approved key by its last 20 characters, so this has no more.
const PLACEHOLDER_KEY: &str = "escrow-placeholder";

pub struct Launch<'a> {
    pub agent: &'a Agent,
    /// `None` for an agent that is a plain command.
    profile: Option<(&'a Profile, &'a AgentProfile)>,
    route: Option<&'a Route>,
    pub model: Option<Arc<Model>>,
}

impl<'a> Launch<'a> {
    /// An error says why the agent cannot start.
    pub fn new(
        agent: &'a Agent,
        contract: &Contract,
        profiles: &'a Profiles,
        budget: &Arc<TokenBudget>,
    ) -> Result<Self, String> {
        let profile = match agent {
            Agent::Profile(name) => profiles.agents().find(|(profile, _)| profile.name == *name),
            Agent::Command(_) => None,
        };
        let without_model = Self {
            agent,
            profile,
            route: None,
            model: None,
        };
        let Some((profile, cli)) = profile else {
            return Ok(without_model);
        };
        if find_program(&cli.program, &contract.root).is_none() {
            return Err(format!(
                "{} is not on the PATH: install {}",
                cli.program, profile.about
            ));
        }
        let mut obstacles = Vec::new();
        for route in routes_for(cli, contract.model.as_deref()) {
            let Some(provider) = profiles
                .named(&route.provider)
                .and_then(|named| named.provider.as_ref())
            else {
                continue;
            };
            match Access::find(profile, route, provider) {
                Ok(access) => {
                    let model = Model {
                        provider: provider.clone(),
                        access,
                        budget: budget.clone(),
                    };
                    return Ok(Self {
                        route: Some(route),
                        model: Some(Arc::new(model)),
                        ..without_model
                    });
                }
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        if obstacles.is_empty() {
            Ok(without_model)
        } else {
            Err(obstacles.join("; "))
        }
    }

    pub fn argv(&self, contract: &Contract, prompt: &str) -> Vec<String> {
        let cli = match (self.profile, self.agent) {
            (Some((_, cli)), _) => cli,
            (None, Agent::Command(argv)) => return argv.clone(),
            (None, Agent::Profile(name)) => return vec![name.clone()],
        };
        let default_model = self.route.and_then(|route| route.default_model.as_deref());
        let model = contract.model.as_deref().or(default_model);
        let url = gateway::model_url(&contract.forward);
        let values = [
            ("prompt", prompt),
            ("model", model.unwrap_or_default()),
            ("url", &url),
            ("key", PLACEHOLDER_KEY),
        ];
        let templates = if contract.goal.is_some() {
            &cli.args
        } else {
            &cli.interactive_args
        };

        let mut argv = vec![cli.program.clone()];
        for template in templates {
            if template != "{model-args}" {
                argv.push(fill(template, &values));
            } else if model.is_some() {
                argv.extend(
                    cli.model_args
                        .iter()
                        .map(|template| fill(template, &values)),
                );
            }
        }
        argv
    }

    /// Adds the agent's own variables and home files.
    pub fn add_settings(&self, contract: &Contract, plan: &mut Plan) {
        let Some((profile, _)) = self.profile else {
            return;
        };
        let url = gateway::model_url(&contract.forward);
        let root_json = Value::from(contract.root.to_string_lossy()).to_string();
        let values = [
            ("url", url.as_str()),
            ("key", PLACEHOLDER_KEY),
            ("root-json", &root_json),
            ("home", HOME),
        ];
        let route_env = self.route.into_iter().flat_map(|route| &route.env);
        for (name, template) in profile.env.iter().chain(route_env) {
            if let Some(expanded) = profile.expand(template) {
                plan.command
                    .env
                    .insert(name.clone(), fill(&expanded, &values));
            }
        }
        if let Some(model) = &self.model {
            plan.command
                .env
                .insert(model.access.variable.clone(), PLACEHOLDER_KEY.to_owned());
        }
        for (path, template) in &profile.home {
            let at = path.under(Path::new(HOME)).into();
            // The agent's file replaces a toolchain's of the same name.
            plan.mounts
                .retain(|op| !matches!(op, Op::File { at: taken, .. } if *taken == at));
            plan.mounts.push(Op::File {
                at,
                text: fill(template, &values),
            });
        }
    }

    /// Where the strings worth showing are, for an agent that prints JSON lines.
    pub fn progress_pointers(&self) -> &[String] {
        self.profile.map_or(&[], |(_, cli)| &cli.progress)
    }
}

/// The route that the model's name asks for, or else all of them.
fn routes_for<'a>(cli: &'a AgentProfile, model: Option<&str>) -> &'a [Route] {
    let Some(model) = model else {
        return &cli.routes;
    };
    let serves_model = |route: &&Route| {
        route
            .model_prefixes
            .iter()
            .any(|prefix| model.starts_with(prefix))
    };
    cli.routes
        .iter()
        .find(serves_model)
        .map_or(&cli.routes, std::slice::from_ref)
}
