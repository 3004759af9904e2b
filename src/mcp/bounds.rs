//! Joins a caller's contract to the server's own flags. The caller is a model, so it can only narrow them.

use super::arguments::ContractArguments;
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::base::text;
use crate::commands::defaults;
use crate::commands::fix::PreparedRun;
use crate::contract::{Contract, Draft, Place, Purpose};
use anyhow::{Result, bail};

/// Returns the run, and the draft that it was made from.
pub fn prepare(flags: &Draft, asked: ContractArguments) -> Result<(PreparedRun, Draft)> {
    let asked = bounded_draft(flags, asked)?;
    // The server's scope is a limit on the caller's, and is not added to it.
    let fixed = Draft {
        scope: Vec::new(),
        ..flags.clone()
    };
    // The user's defaults restrict a caller and choose its agent, and grant it nothing.
    let mut defaults = defaults::load(flags.root.as_deref())?;
    let agent = std::mem::take(&mut defaults.agent);
    let defaults = Draft {
        agent,
        origins: Vec::new(),
        ..defaults::restrictions(defaults)
    };
    let draft = defaults.with(fixed).with(asked);
    let mut prepared = PreparedRun::new(draft.clone(), Purpose::Fix)?;
    prepared.contract.untrusted = true;
    let servers_probes = prepared.contract.probes.iter().take(flags.probe.len());
    prepared.contract.users_probes = servers_probes.map(|probe| probe.argv.clone()).collect();
    let allowed = check_scope(flags, &prepared.contract)?;
    prepared.check_scope_is_source(allowed)?;
    Ok((prepared, draft))
}

fn bounded_draft(flags: &Draft, asked: ContractArguments) -> Result<Draft> {
    let mut probes = Vec::new();
    for probe in &asked.probes {
        probes.push(probe.parse().map_err(Failure::usage)?);
    }
    if let Some(agent) = &asked.agent
        && !flags.agent.is_empty()
        && !flags.agent.contains(agent)
    {
        let allowed = flags.agent.join(", ");
        bail!(Failure::usage(format!("this server runs only {allowed}")));
    }
    // The name goes on the agent's command line, where it could pass for a flag.
    if let Some(model) = &asked.model
        && model.starts_with('-')
    {
        bail!(Failure::usage("a model's name cannot start with -"));
    }
    let fewer_attempts = [flags.attempts, asked.attempts].into_iter().flatten().min();
    Ok(Draft {
        goal: Some(asked.goal),
        scope: asked.scope,
        probe: probes,
        agent: asked.agent.into_iter().collect(),
        model: flags.model.clone().or(asked.model),
        hold: asked.hold,
        attempts: fewer_attempts,
        protect: asked.protect,
        holdout: asked.holdout,
        ..Draft::default()
    })
}

/// This checks the finished contract, because only there are the caller's paths resolved. Returns the
/// server's own scope.
fn check_scope(flags: &Draft, contract: &Contract) -> Result<Vec<RelPath>> {
    const MAX_PATHS_NAMED: usize = 10;
    let place = Place::find(flags.root.as_deref())?;
    let mut allowed = Vec::new();
    for path in &flags.scope {
        allowed.push(place.inside("--scope", path)?);
    }
    if allowed.is_empty() {
        return Ok(vec![RelPath::ROOT]);
    }
    for path in &contract.scope {
        if !path.is_in_any(&allowed) {
            let allowed = text::few(&allowed, MAX_PATHS_NAMED);
            let message = format!("{path} is outside this server's scope, {allowed}");
            bail!(Failure::usage(message));
        }
    }
    Ok(allowed)
}
