//! Performs each real step of a run in a temporary folder, and says what works on this host.

mod renames;
mod sandbox;

use crate::base::error::Failure;
use crate::base::path::shown;
use crate::base::stop::Stop;
use crate::contract::{Agent, Contract};
use crate::gateway::TokenBudget;
use crate::model::FORMAT;
use crate::profile::Profiles;
use crate::run::agent::{self, Launch};
use crate::sandbox::{cgroup, hosts};
use crate::store::{Store, WorkFolder};
use anyhow::Result;
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, Serialize)]
pub struct HostReport {
    format: u32,
    /// Whether no check failed.
    pub ok: bool,
    pub checks: Vec<HostCheck>,
}

#[derive(Debug, Serialize)]
pub struct HostCheck {
    pub name: String,
    pub status: CheckStatus,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Ok,
    Failed,
    /// An earlier step failed.
    NotTried,
    /// Worth knowing, and no obstacle to a sandbox.
    Note,
}

impl HostCheck {
    fn new(name: &str, status: CheckStatus, detail: impl ToString) -> Self {
        Self {
            name: name.into(),
            status,
            detail: detail.to_string(),
            fix: None,
        }
    }

    fn failed(name: &str, failure: Failure) -> Self {
        Self {
            fix: failure.hint,
            ..Self::new(name, CheckStatus::Failed, failure.message)
        }
    }

    fn from_result(name: &str, result: Result<String, Failure>) -> Self {
        match result {
            Ok(detail) => Self::new(name, CheckStatus::Ok, detail),
            Err(failure) => Self::failed(name, failure),
        }
    }
}

/// `root` is the project whose filesystem is tried, if there is one.
pub fn examine(store: &Store, root: Option<&Path>) -> Result<HostReport> {
    let checks = run_checks(store, root)?;
    let has_failed = checks
        .iter()
        .any(|check| check.status == CheckStatus::Failed);
    Ok(HostReport {
        format: FORMAT,
        ok: !has_failed,
        checks,
    })
}

fn run_checks(store: &Store, root: Option<&Path>) -> Result<Vec<HostCheck>> {
    const STATE_FOLDER: &str = "state folder";
    let profiles = Profiles::load()?;
    let work_folder = match WorkFolder::new(store) {
        Ok(folder) => folder,
        Err(error) => {
            let failure = Failure::from_error(error);
            return Ok(vec![HostCheck::failed(STATE_FOLDER, failure)]);
        }
    };
    let work = work_folder.path();

    let state = hosts::check_state(work, store.path()).map(|()| shown(store.path()));
    let mut checks = vec![HostCheck::from_result(STATE_FOLDER, state)];
    checks.extend(sandbox::check(&profiles, store, work)?);
    let renames = renames::check(root.unwrap_or(work), work);
    checks.push(HostCheck::from_result("merge", renames));
    checks.push(check_cgroups());
    checks.extend(check_agents(&profiles, work)?);
    Ok(checks)
}

fn check_cgroups() -> HostCheck {
    const NAME: &str = "cgroups";
    if let Some(parent) = cgroup::delegated_cgroup() {
        let detail = format!("cgroup v2 under {}", shown(&parent));
        return HostCheck::new(NAME, CheckStatus::Ok, detail);
    }
    let detail =
        "none is delegated to you, so memory and processes are limited by rlimits and polling";
    HostCheck {
        fix: Some("systemd-run --user --scope escrow ...".into()),
        ..HostCheck::new(NAME, CheckStatus::Note, detail)
    }
}

/// Prepares the launch of each installed agent, which finds its key, but starts none.
fn check_agents(profiles: &Profiles, cwd: &Path) -> Result<Vec<HostCheck>> {
    let contract = Contract {
        root: cwd.into(),
        ..Contract::default()
    };
    let budget = Arc::new(TokenBudget::new(None, Stop::new()?));
    let mut checks = Vec::new();
    for profile in agent::installed(profiles, cwd) {
        let agent = Agent::Profile(profile.name.clone());
        let (status, detail) = match Launch::new(&agent, &contract, profiles, &budget) {
            Ok(launch) => (CheckStatus::Ok, describe_launch(&launch)),
            Err(cause) => (CheckStatus::Note, format!("installed, but {cause}")),
        };
        let name = format!("agent {}", profile.name);
        checks.push(HostCheck::new(&name, status, detail));
    }
    if checks.is_empty() {
        let detail = "none that has a profile is installed; any command after -- works";
        checks.push(HostCheck::new("agents", CheckStatus::Note, detail));
    }
    Ok(checks)
}

fn describe_launch(launch: &Launch) -> String {
    match &launch.report {
        Some(route) => format!("installed, with {}", route.credential),
        None => "installed".to_owned(),
    }
}
