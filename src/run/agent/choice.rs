//! Decides which agent a contract runs.

use crate::base::error::Failure;
use crate::contract::{Agent, Contract};
use crate::gateway::{Variables, credentials};
use crate::profile::{AgentProfile, Profile, Profiles};
use crate::survey::find_program;
use std::path::Path;

/// The agents whose programs are on the `PATH`.
pub fn installed<'a>(profiles: &'a Profiles, cwd: &Path) -> Vec<&'a Profile> {
    let found = profiles
        .agents()
        .filter(|(_, agent)| find_program(&agent.program, cwd).is_some());
    found.map(|(profile, _)| profile).collect()
}

/// Checks the agents that a contract names or, if it names none, gives it the default one.
pub fn choose(contract: &mut Contract, profiles: &Profiles) -> Result<(), Failure> {
    let all_names = list_names(profiles.agents().map(|(profile, _)| profile));
    let hint = format!("use --agent with one of {all_names}, or give a command after --");
    if contract.agents.is_empty() {
        let name =
            only_installed(profiles, &contract.root).map_err(|failure| failure.hint(&hint))?;
        contract.agents.push(Agent::Profile(name));
    }
    for agent in &contract.agents {
        let Agent::Profile(name) = agent else {
            continue;
        };
        let Some((profile, agent)) = profiles.agents().find(|(profile, _)| profile.name == *name)
        else {
            return Err(Failure::usage(format!("there is no agent profile \"{name}\"")).hint(hint));
        };
        // The gateway has the key. Not even `--env` hands it to the agent, or to the probes that run its code.
        let keys = key_variables(profile, agent, profiles, &contract.root);
        contract.env.retain(|entry| {
            !keys
                .iter()
                .any(|key| Some(key.as_str()) == entry.split('=').next())
        });
    }
    Ok(())
}

fn only_installed(profiles: &Profiles, cwd: &Path) -> Result<String, Failure> {
    match &installed(profiles, cwd)[..] {
        [only] => Ok(only.name.clone()),
        [] => Err(Failure::usage("no agent was named, and none is installed")),
        several => {
            let names = list_names(several.iter().copied());
            Err(Failure::usage(format!(
                "no agent was named, and several are installed: {names}"
            )))
        }
    }
}

fn list_names<'a>(profiles: impl Iterator<Item = &'a Profile>) -> String {
    let names: Vec<&str> = profiles.map(|profile| profile.name.as_str()).collect();
    names.join(", ")
}

/// Every variable from which the agent, on any of its routes, would take a key.
fn key_variables(
    profile: &Profile,
    agent: &AgentProfile,
    profiles: &Profiles,
    root: &Path,
) -> Vec<String> {
    let variables = Variables::of_user(profile, agent, root).unwrap_or_default();
    let mut names = Vec::new();
    for route in &agent.routes {
        if let Some(provider) = profiles
            .named(&route.provider)
            .and_then(|profile| profile.provider.as_ref())
        {
            names.extend(
                credentials(route, provider)
                    .filter_map(|credential| variables.expand(&credential.variable)),
            );
        }
    }
    names
}
