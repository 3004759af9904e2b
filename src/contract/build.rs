//! Turns a `Draft` into a `Contract`.

use super::check::at_most;
use super::{Agent, Contract, Draft, Place, Purpose, Session};
use crate::base::error::Failure;
use crate::base::path::RelPath;
use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::PathBuf;

const MAX_PATHS_PER_FLAG: usize = 10_000;

impl Contract {
    /// Finds the project, resolves the draft's paths in it, and checks the result.
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self, Failure> {
        let place = Place::find(draft.root.as_deref())?;
        let mut contract = Self::resolve(draft, place)?;
        if purpose == Purpose::Explore {
            contract.hold = true;
            if contract.scope.is_empty() {
                contract.scope.push(contract.cwd.clone());
            }
        }
        contract.check_complete(purpose)?;
        contract.check_values()?;
        contract.check_paths()?;
        Ok(contract)
    }

    fn resolve(draft: Draft, place: Place) -> Result<Self, Failure> {
        let probes = draft
            .probe
            .into_iter()
            .map(|probe| probe.finish(draft.probe_timeout));
        let read = draft.read.iter().map(|path| place.readable(path));
        Ok(Self {
            goal: draft.goal,
            agents: agents(draft.agent, draft.command)?,
            model: draft.model,
            probes: probes.collect(),
            setup: draft.setup.into_iter().map(|words| words.0).collect(),
            scope: paths_inside(&place, "--scope", &draft.scope)?,
            scratch: paths_inside(&place, "--scratch", &draft.scratch)?,
            protect: paths_inside(&place, "--protect", &draft.protect)?,
            hide: paths_inside(&place, "--hide", &draft.hide)?,
            reveal: paths_inside(&place, "--reveal", &draft.reveal)?,
            holdout: paths_inside(&place, "--holdout", &draft.holdout)?,
            read: read.collect::<Result<_, _>>()?,
            env: draft.env,
            allow_hosts: draft.allow_host,
            allow_private_hosts: draft.allow_private_host,
            allow_provider_tools: draft.allow_provider_tools,
            forward: distinct_ports(&draft.forward),
            probe_writable: draft.probe_writable,
            allow_test_changes: draft.allow_test_changes,
            require_fix: draft.require_fix,
            no_new_failures: draft.no_new_failures,
            hold: draft.hold,
            branch: draft.branch,
            session: Session {
                prompt: draft.prompt,
                agent_args: draft.agent_arg,
                mcp: draft.mcp,
                fresh: draft.fresh,
                publish: distinct_ports(&draft.publish),
                earlier_turns: 0,
            },
            attempts: draft.attempts.map_or(1, usize::from),
            race: draft.race.map_or(1, usize::from),
            pick: draft.pick.unwrap_or_default(),
            timeout: draft.timeout,
            max_tokens: draft.max_tokens.map(u64::from),
            max_memory: draft.max_memory,
            max_processes: draft.max_processes.map(|count| count.get().into()),
            max_disk: draft.max_disk,
            max_log: draft.max_log,
            untrusted: false,
            users_probes: Vec::new(),
            root: place.root.into(),
            cwd: place.cwd,
        })
    }
}

fn agents(profiles: Vec<String>, command: Vec<String>) -> Result<Vec<Agent>, Failure> {
    if command.is_empty() {
        return Ok(profiles.into_iter().map(Agent::Profile).collect());
    }
    if !profiles.is_empty() {
        return Err(Failure::usage(
            "name an agent with --agent or give a command after --, not both",
        ));
    }
    Ok(vec![Agent::Command(command)])
}

/// Where one flag's paths lead in the project, sorted and without repeats.
fn paths_inside(place: &Place, flag: &str, typed: &[PathBuf]) -> Result<Vec<RelPath>, Failure> {
    at_most(flag, typed.len(), MAX_PATHS_PER_FLAG)?;
    let mut paths = BTreeSet::new();
    for path in typed {
        paths.insert(place.inside(flag, path)?);
    }
    Ok(paths.into_iter().collect())
}

pub fn distinct_ports(ports: &[NonZeroU16]) -> Vec<u16> {
    let sorted: BTreeSet<u16> = ports.iter().map(|port| port.get()).collect();
    sorted.into_iter().collect()
}
