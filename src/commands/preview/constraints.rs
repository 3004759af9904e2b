//! The lines of a preview that say what a run may and may not do.

use super::list_all;
use crate::base::text::{self, few};
use crate::contract::{Agent, Contract};
use crate::survey::{Scratch, Survey};

const MAX_PROTECTED_SHOWN: usize = 20;
const MAX_THROWN_AWAY_SHOWN: usize = 10;

/// One `name: value` for each constraint that has a value.
pub fn describe(contract: &Contract, survey: &Survey) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |name: &str, value: &str| {
        if !value.is_empty() {
            lines.push(format!("{name}: {value}"));
        }
    };
    add("scope", &list_all(&contract.scope));
    add(
        "protected",
        &few(&survey.zones.protected, MAX_PROTECTED_SHOWN),
    );
    add("thrown away", &thrown_away(survey));
    add("revealed", &list_all(&contract.reveal));
    add("also readable", &list_all(&contract.read));
    add("variables", &list_all(contract.env_names()));
    add("network", &network(contract));
    add("published", &list_all(&contract.session.publish));
    add("branch", contract.branch.as_deref().unwrap_or_default());
    add("setup", &setup(contract));
    add("toolchains", &toolchains(survey));
    if let Some(model) = &contract.model {
        add("model", model);
    }
    if let Some(tries) = tries(contract) {
        add("tries", &tries);
    }
    if contract.allow_test_changes {
        add("tests", "the run may change them");
    }
    if contract.require_fix {
        add(
            "evidence",
            "something has to fail without the changes and pass with them",
        );
    }
    if contract.no_new_failures {
        add("failures", "tests that fail now may go on failing");
    }
    if contract.probe_writable {
        add(
            "probes",
            "they may write beside the source, and what they write is thrown away",
        );
    }
    if contract.hold {
        add("merge", "held for review");
    }
    add("limits", &limits(contract));
    lines
}

fn thrown_away(survey: &Survey) -> String {
    let mut items = Vec::new();
    for (path, kind) in &survey.zones.scratch {
        // Caches may be in every folder, so one word stands for them all.
        if *kind != Scratch::Cache {
            items.push(path.to_string());
        }
    }
    items.push("caches".to_owned());
    if survey.zones.has_ignore_files() {
        items.push("what .gitignore ignores".to_owned());
    }
    few(items, MAX_THROWN_AWAY_SHOWN)
}

fn network(contract: &Contract) -> String {
    let mut reachable: Vec<_> = contract
        .allow_hosts
        .iter()
        .map(ToString::to_string)
        .collect();
    reachable.extend(
        contract
            .allow_private_hosts
            .iter()
            .map(|host| format!("{host} (private)")),
    );
    for port in &contract.forward {
        reachable.push(format!("localhost:{port}"));
    }
    let is_profile = |agent: &Agent| matches!(agent, Agent::Profile(_));
    if contract.agents.iter().any(is_profile) {
        reachable.push("the model's API, through the gateway".to_owned());
    }
    if reachable.is_empty() {
        return "none".to_owned();
    }
    list_all(reachable)
}

fn setup(contract: &Contract) -> String {
    let commands = contract.setup.iter();
    list_all(commands.map(|argv| format!("`{}`", text::command(argv))))
}

/// Those that apply to every project are not worth naming.
fn toolchains(survey: &Survey) -> String {
    let detected = survey.toolchains.iter().filter(|profile| !profile.always);
    list_all(detected.map(|profile| &profile.name))
}

/// `None` for a single try.
fn tries(contract: &Contract) -> Option<String> {
    let lanes = contract.lanes().len().max(contract.race);
    if lanes * contract.attempts <= 1 {
        return None;
    }
    let lanes = text::count(lanes, "lane");
    let attempts = text::count(contract.attempts, "attempt");
    Some(format!("{lanes} of up to {attempts}"))
}

fn limits(contract: &Contract) -> String {
    let limits = contract.limits();
    let mut line = format!(
        "{} in all, {} of memory, {} processes, {} of disk",
        contract.timeout(),
        limits.memory,
        limits.processes,
        limits.disk
    );
    if let Some(tokens) = contract.max_tokens {
        line += &format!(", {tokens} tokens");
    }
    line
}
