//! Turns an agent's profile into a command line, an environment and a way to its model.

use crate::base::error::Failure;
use crate::base::text;
use crate::contract::{Agent, Contract};
use crate::gateway::{self, Access, Model, TokenBudget};
use crate::model::HOME;
use crate::plan::{Op, Plan};
use crate::profile::{AgentProfile, Config, Profile, Profiles, Route, fill};
use crate::survey::find_program;
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

/// What the agent has for a key. Claude Code remembers an approved key by its last 20 characters, so this has no more.
const PLACEHOLDER: &str = "escrow-placeholder";

/// The agents whose programs are on the `PATH`.
pub fn installed<'a>(profiles: &'a Profiles, cwd: &Path) -> Vec<&'a Profile> {
    profiles
        .agents()
        .filter(|(_, agent)| find_program(&agent.program, cwd).is_some())
        .map(|(profile, _)| profile)
        .collect()
}

/// Checks the agents that a contract names or, if it names none, gives it the default one.
pub fn choose(contract: &mut Contract, profiles: &Profiles) -> Result<(), Failure> {
    let names = |profiles: &mut dyn Iterator<Item = &Profile>| {
        profiles
            .map(|profile| profile.name.clone())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let choices = format!(
        "use --agent with one of {}, or give a command after --",
        names(&mut profiles.agents().map(|(profile, _)| profile))
    );
    if contract.agents.is_empty() {
        let name = match (
            Config::load()?.agent,
            &installed(profiles, &contract.root)[..],
        ) {
            (Some(name), _) => name,
            (None, [only]) => only.name.clone(),
            (None, []) => {
                return Err(
                    Failure::usage("no agent was named, and none is installed").hint(choices)
                );
            }
            (None, several) => {
                return Err(Failure::usage(format!(
                    "no agent was named, and several are installed: {}",
                    names(&mut several.iter().copied())
                ))
                .hint(choices));
            }
        };
        contract.agents.push(Agent::Profile(name));
    }
    for name in contract.agents.iter().filter_map(|agent| {
        if let Agent::Profile(name) = agent {
            Some(name)
        } else {
            None
        }
    }) {
        let unknown =
            || Failure::usage(format!("there is no agent profile \"{name}\"")).hint(&choices);
        let agent = profiles
            .named(name)
            .and_then(|profile| profile.agent.as_ref())
            .ok_or_else(unknown)?;
        // The gateway has the key. Not even `--env` hands it to the agent, or to the probes that run its code.
        for route in &agent.routes {
            let provider = profiles
                .named(&route.provider)
                .and_then(|profile| profile.provider.as_ref());
            let keys: Vec<_> = provider
                .iter()
                .flat_map(|provider| &provider.credentials)
                .chain(&route.credentials)
                .collect();
            contract.env.retain(|entry| {
                !keys
                    .iter()
                    .any(|key| entry.split('=').next() == Some(&key.variable))
            });
        }
    }
    Ok(())
}

pub struct Launch<'a> {
    pub agent: &'a Agent,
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
        let named = if let Agent::Profile(name) = agent {
            profiles.agents().find(|(profile, _)| profile.name == *name)
        } else {
            None
        };
        let mut launch = Self {
            agent,
            profile: named,
            route: None,
            model: None,
        };
        let Some((profile, cli)) = named else {
            return Ok(launch);
        };
        if find_program(&cli.program, &contract.root).is_none() {
            return Err(format!(
                "{} is not on the PATH: install {}",
                cli.program, profile.about
            ));
        }
        let serves = |route: &&Route| {
            contract.model.as_ref().is_some_and(|model| {
                route
                    .model_prefixes
                    .iter()
                    .any(|prefix| model.starts_with(prefix))
            })
        };
        let routes = cli
            .routes
            .iter()
            .find(serves)
            .map_or(&cli.routes[..], std::slice::from_ref);
        let mut causes = Vec::new();
        for (route, provider) in routes
            .iter()
            .filter_map(|route| Some((route, profiles.named(&route.provider)?.provider.as_ref()?)))
        {
            match Access::find(profile, route, provider) {
                Ok(access) => {
                    (launch.route, launch.model) = (
                        Some(route),
                        Some(Arc::new(Model {
                            provider: provider.clone(),
                            access,
                            budget: budget.clone(),
                        })),
                    );
                    return Ok(launch);
                }
                Err(cause) => causes.push(cause),
            }
        }
        if causes.is_empty() {
            Ok(launch)
        } else {
            Err(causes.join("; "))
        }
    }

    pub fn argv(&self, contract: &Contract, prompt: &str) -> Vec<String> {
        let cli = match (self.agent, self.profile) {
            (_, Some((_, cli))) => cli,
            (Agent::Command(argv), _) => return argv.clone(),
            (Agent::Profile(name), _) => return vec![name.clone()],
        };
        let model = contract
            .model
            .as_ref()
            .or(self.route.and_then(|route| route.default_model.as_ref()));
        let words = if contract.goal.is_some() {
            &cli.args
        } else {
            &cli.interactive_args
        }
        .iter()
        .flat_map(|word| match (&word[..], model) {
            ("{model-args}", Some(_)) => &cli.model_args[..],
            ("{model-args}", None) => &[],
            _ => std::slice::from_ref(word),
        });
        let url = gateway::model_url(&contract.forward);
        let values = [
            ("prompt", prompt),
            ("model", model.map_or("", |model| model)),
            ("url", &url),
            ("key", PLACEHOLDER),
        ];
        std::iter::once(cli.program.clone())
            .chain(words.map(|word| fill(word, &values)))
            .collect()
    }

    /// Adds the agent's own variables and home files.
    pub fn furnish(&self, contract: &Contract, plan: &mut Plan) {
        let Some((profile, _)) = self.profile else {
            return;
        };
        let (url, root) = (
            gateway::model_url(&contract.forward),
            Value::from(contract.root.to_string_lossy()).to_string(),
        );
        let values = [
            ("url", &url[..]),
            ("key", PLACEHOLDER),
            ("root-json", &root),
            ("home", HOME),
        ];
        let env = profile
            .env
            .iter()
            .chain(self.route.iter().flat_map(|route| &route.env));
        plan.command.env.extend(env.filter_map(|(name, value)| {
            Some((name.clone(), fill(&profile.expand(value)?, &values)))
        }));
        plan.command.env.extend(
            self.model
                .as_ref()
                .map(|model| (model.access.variable.clone(), PLACEHOLDER.to_owned())),
        );
        for (path, text) in &profile.home {
            let at = path.under(Path::new(HOME)).into();
            plan.mounts
                .retain(|op| !matches!(op, Op::File { at: taken, .. } if *taken == at));
            plan.mounts.push(Op::File {
                at,
                text: fill(text, &values),
            });
        }
    }

    pub fn prints_json(&self) -> bool {
        self.profile
            .is_some_and(|(_, cli)| !cli.progress.is_empty())
    }

    /// What to show of one line of an agent's JSON.
    pub fn summarize(&self, line: &[u8]) -> String {
        let Ok(event) = serde_json::from_slice::<Value>(line) else {
            return text::output(&line[..line.len().min(1000)]) + "\n";
        };
        let pointers = self.profile.iter().flat_map(|(_, cli)| &cli.progress);
        let found: Vec<&str> = pointers
            .flat_map(|pointer| select(&event, pointer))
            .filter_map(Value::as_str)
            .collect();
        if found.is_empty() {
            String::new()
        } else {
            found.join(" ") + "\n"
        }
    }
}

fn select<'v>(value: &'v Value, pointer: &str) -> Vec<&'v Value> {
    match pointer.split_once("/*") {
        Some((list, rest)) => value
            .pointer(list)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .flat_map(|item| select(item, rest))
            .collect(),
        None => value.pointer(pointer).into_iter().collect(),
    }
}
