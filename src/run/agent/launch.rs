//! Turns an agent's profile into a command line, an environment and a way to its model.

use super::set_up::{self, SetUp};
use crate::base::error::Failure;
use crate::base::names;
use crate::base::path::{AnyPath, RelPath};
use crate::base::progress::note;
use crate::contract::{Agent, Contract};
use crate::gateway::{self, Model, Routing, TokenBudget, Unroutable, Variables};
use crate::model::{HOME, RouteReport};
use crate::plan::{Op, Plan};
use crate::profile::{AgentProfile, Conversation, Profile, Profiles, Route, fill};
use crate::survey::find_program;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// What the agent has for a key. Claude Code remembers an approved key by its last 20 characters, so this has no more.
const PLACEHOLDER_KEY: &str = "escrow-placeholder";

pub struct Launch<'a> {
    pub agent: &'a Agent,
    /// `None` for an agent that is a plain command.
    profile: Option<(&'a Profile, &'a AgentProfile)>,
    route: Option<&'a Route>,
    /// The user's variables, with those of their settings for this agent.
    variables: Variables,
    model_name: Option<String>,
    pub model: Option<Arc<Model>>,
    pub report: Option<RouteReport>,
    set_up: SetUp,
}

/// A line for each agent that has a route. It is an error if escrow cannot follow the one that the user has set up.
pub fn describe_routes(contract: &Contract, profiles: &Profiles) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    for (profile, cli) in contract
        .agents
        .iter()
        .filter_map(|agent| profile_of(agent, profiles))
    {
        let name = &profile.name;
        match Routing::find(profile, cli, contract, profiles) {
            Ok(routing) => lines.extend(
                routing.map(|routing| format!("{name} uses {}", report(&routing, contract))),
            ),
            Err(Unroutable::NoKey(why)) => lines.push(format!("{name} cannot start: {why}")),
            Err(Unroutable::Refused(why)) => {
                return Err(Failure::usage(format!(
                    "nothing was sent for {name}: {why}"
                )));
            }
        }
    }
    Ok(lines)
}

/// What each agent gets of the user's own set-up.
pub fn describe_set_ups(contract: &Contract, profiles: &Profiles) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    for agent in &contract.agents {
        lines.extend(
            set_up_of(agent, contract, profiles)
                .map_err(Failure::usage)?
                .lines,
        );
    }
    Ok(lines)
}

fn set_up_of(agent: &Agent, contract: &Contract, profiles: &Profiles) -> Result<SetUp, String> {
    match profile_of(agent, profiles) {
        Some((profile, cli)) => SetUp::gather(profile, cli, &contract.session, profiles),
        None if contract.session.mcp.is_empty() => Ok(SetUp::default()),
        None => Err("--mcp needs an --agent, whose settings name the server".to_owned()),
    }
}

fn profile_of<'a>(
    agent: &Agent,
    profiles: &'a Profiles,
) -> Option<(&'a Profile, &'a AgentProfile)> {
    match agent {
        Agent::Profile(name) => profiles.agents().find(|(profile, _)| profile.name == *name),
        Agent::Command(_) => None,
    }
}

fn report(routing: &Routing<'_>, contract: &Contract) -> RouteReport {
    RouteReport {
        provider: routing.route.provider.clone(),
        host: routing.access.host(),
        credential: routing.access.describe_keys(),
        model: routing.model.clone(),
        provider_tools: contract.allow_provider_tools,
    }
}

impl<'a> Launch<'a> {
    /// An error says why the agent cannot start.
    pub fn new(
        agent: &'a Agent,
        contract: &Contract,
        profiles: &'a Profiles,
        budget: &Arc<TokenBudget>,
    ) -> Result<Self, String> {
        let set_up = set_up_of(agent, contract, profiles)?;
        set_up
            .notes
            .iter()
            .for_each(|line| note(&format!("note: {line}")));
        let without_model = Self {
            agent,
            profile: profile_of(agent, profiles),
            route: None,
            variables: Variables::of_environment(),
            model_name: contract.model.clone(),
            model: None,
            report: None,
            set_up,
        };
        let Some((profile, cli)) = without_model.profile else {
            return Ok(without_model);
        };
        if find_program(&cli.program, &contract.root).is_none() {
            return Err(format!(
                "{} is not on the PATH: install {}",
                cli.program, profile.about
            ));
        }
        let routing = match Routing::find(profile, cli, contract, profiles) {
            Ok(Some(routing)) => routing,
            Ok(None) => return Ok(without_model),
            Err(Unroutable::NoKey(why) | Unroutable::Refused(why)) => return Err(why),
        };
        // A command that cannot give a key should say so before the agent starts.
        routing.access.current_keys()?;
        Ok(Self {
            report: Some(report(&routing, contract)),
            route: Some(routing.route),
            variables: routing.variables,
            model_name: routing.model,
            model: Some(Arc::new(Model::new(
                routing.access,
                budget.clone(),
                contract.allow_provider_tools,
            ))),
            ..without_model
        })
    }

    /// `None` for an agent that cannot resume one.
    pub fn conversation(&self) -> Option<&Conversation> {
        self.profile?.1.conversation.as_ref()
    }

    /// Whether an interactive session can be given its first message.
    pub fn takes_prompt(&self) -> bool {
        self.profile
            .is_some_and(|(_, cli)| !cli.prompt_args.is_empty())
    }

    pub fn has_instructions(&self) -> bool {
        self.profile
            .is_some_and(|(_, cli)| cli.instructions.is_some())
    }

    pub fn argv(&self, contract: &Contract, prompt: Option<&str>, resumes: bool) -> Vec<String> {
        let users_args = &contract.session.agent_args;
        let cli = match (self.profile, self.agent) {
            (Some((_, cli)), _) => cli,
            (None, Agent::Command(argv)) => return [&argv[..], users_args].concat(),
            (None, Agent::Profile(name)) => return vec![name.clone()],
        };
        let env_json = Value::from_iter(self.environment(contract)).to_string();
        let model = self.model_name.as_deref();
        let more = [
            ("prompt", prompt.unwrap_or_default()),
            ("model", model.unwrap_or_default()),
            ("env-json", &env_json),
        ];
        let fill = |template: &String| self.fill(template, contract, &more);
        let templates = if contract.goal.is_some() {
            &cli.args
        } else {
            &cli.interactive_args
        };

        let mut argv = vec![cli.program.clone()];
        if !templates.iter().any(|template| template == "{agent-args}") {
            argv.extend_from_slice(users_args);
        }
        for template in templates {
            match template.as_str() {
                "{agent-args}" => argv.extend_from_slice(users_args),
                "{model-args}" => {
                    argv.extend(cli.model_args.iter().filter(|_| model.is_some()).map(fill))
                }
                "{prompt-args}" => argv.extend(
                    cli.prompt_args
                        .iter()
                        .filter(|_| prompt.is_some())
                        .map(fill),
                ),
                "{resume-args}" => {
                    argv.extend(cli.resume_args.iter().filter(|_| resumes).map(fill))
                }
                _ => argv.push(fill(template)),
            }
        }
        argv
    }

    /// Adds the agent's own variables and home files. `brief` goes into the file of its instructions.
    pub fn add_settings(&self, contract: &Contract, brief: Option<&str>, plan: &mut Plan) {
        let Some((profile, cli)) = self.profile else {
            return;
        };
        plan.command.env.extend(self.environment(contract));
        let mut texts: BTreeMap<_, _> = profile
            .home
            .iter()
            .map(|(path, template)| (path, self.fill(template, contract, &[])))
            .collect();
        for (path, (format, settings)) in &self.set_up.settings {
            let combined = set_up::combine(*format, settings, texts.get(path).map(String::as_str));
            texts.extend(combined.map(|text| (path, text)));
        }
        if let Some(path) = &cli.instructions {
            let users = self
                .set_up
                .files
                .get(path)
                .and_then(|file| std::fs::read_to_string(file).ok());
            texts.insert(
                path,
                format!(
                    "{}\n{}",
                    users.unwrap_or_default(),
                    brief.unwrap_or_default()
                ),
            );
        }
        let in_home = |path: &RelPath| AnyPath::from(path.under(Path::new(HOME)));
        let copies = self
            .set_up
            .files
            .iter()
            .filter(|(path, _)| !texts.contains_key(path));
        plan.mounts.extend(copies.map(|(path, from)| Op::Copy {
            from: from.into(),
            at: in_home(path),
        }));
        for (path, text) in texts {
            let at = in_home(path);
            // The agent's file replaces a toolchain's of the same name.
            plan.mounts
                .retain(|op| !matches!(op, Op::File { at: taken, .. } if *taken == at));
            plan.mounts.push(Op::File { at, text });
        }
    }

    fn environment(&self, contract: &Contract) -> BTreeMap<String, String> {
        let mut env = BTreeMap::new();
        let Some((profile, cli)) = self.profile else {
            return env;
        };
        for name in self
            .variables
            .names()
            .filter(|name| names::any_matches(&cli.pass, name.as_bytes()))
        {
            env.extend(self.variables.text(name).map(|value| (name.clone(), value)));
        }
        let route_env = self.route.into_iter().flat_map(|route| &route.env);
        for (name, template) in profile.env.iter().chain(route_env) {
            if let Some(expanded) = self
                .variables
                .expand(template)
                .or_else(|| profile.expand(template))
            {
                env.insert(name.clone(), self.fill(&expanded, contract, &[]));
            }
        }
        env.extend(
            self.model
                .iter()
                .flat_map(|model| model.access.agents_variables(PLACEHOLDER_KEY)),
        );
        env
    }

    /// Fills in the placeholders that hold everywhere, and `more`.
    fn fill(&self, template: &str, contract: &Contract, more: &[(&str, &str)]) -> String {
        let url = gateway::model_url(&contract.forward);
        let root_json = Value::from(contract.root.to_string_lossy()).to_string();
        let mut values = vec![
            ("url", url.as_str()),
            ("key", PLACEHOLDER_KEY),
            ("root-json", &root_json),
            ("home", HOME),
        ];
        values.extend(more);
        for (name, switch) in self.profile.iter().flat_map(|(_, cli)| &cli.provider_tools) {
            values.push((
                name,
                if contract.allow_provider_tools {
                    &switch.on
                } else {
                    &switch.off
                },
            ));
        }
        fill(template, &values)
    }

    /// Where the strings worth showing are, for an agent that prints JSON lines.
    pub fn progress_pointers(&self) -> &[String] {
        self.profile.map_or(&[], |(_, cli)| &cli.progress)
    }
}
