//! The form that `escrow fix` opens on a terminal when parts of the contract are missing.

use super::{open_store, print};
use crate::base::error::Failure;
use crate::base::text;
use crate::commands::fix::PreparedRun;
use crate::commands::suggest::suggest;
use crate::contract::{Contract, Draft, Place, ProbeDraft, Purpose, Words};
use crate::profile::Profiles;
use crate::run::agent;
use anyhow::Result;
use dialoguer::{Input, MultiSelect, Select};
use std::io::Write;

const OTHER: &str = "something else";

fn lacks_agent(draft: &Draft) -> bool {
    let has_default = || {
        Profiles::load()
            .is_ok_and(|profiles| agent::choose(&mut Contract::default(), &profiles).is_ok())
    };
    draft.agent.is_empty() && draft.command.is_empty() && !has_default()
}

pub fn is_needed(draft: &Draft) -> bool {
    draft.goal.is_none() || draft.scope.is_empty() || draft.probe.is_empty() || lacks_agent(draft)
}

/// Asks for what is missing, and returns the contract if the user wants it run.
pub fn fill(draft: Draft) -> Result<Option<Draft>> {
    // Ctrl-C reaches a prompt as an error once it no longer ends the process, so the cursor can be shown again.
    crate::sys::signal::catch_interrupts()?;
    let filled = ask(draft).and_then(decide);
    _ = dialoguer::console::Term::stderr().show_cursor();
    if crate::sys::signal::interrupted() {
        Ok(None)
    } else {
        filled
    }
}

fn line<T, E: ToString>(prompt: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    loop {
        match parse(&Input::<String>::new().with_prompt(prompt).interact_text()?) {
            Ok(value) => return Ok(value),
            Err(error) => crate::base::progress::note(&error.to_string()),
        }
    }
}

/// The offers that the user leaves ticked, and one that they type if they ask to or tick none.
fn pick<T, E: ToString>(
    what: &str,
    offers: &[(&str, bool)],
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>> {
    let mut chosen = Vec::new();
    if !offers.is_empty() {
        let items = offers
            .iter()
            .map(|&(offer, is_ticked)| (text::line(offer), is_ticked))
            .chain([(OTHER.to_owned(), false)]);
        chosen = MultiSelect::new()
            .with_prompt(format!("{what} (space ticks, enter goes on)"))
            .items_checked(items)
            .interact()?;
    }
    let mut picked: Vec<T> = chosen
        .iter()
        .filter_map(|&index| parse(offers.get(index)?.0).ok())
        .collect();
    if picked.len() < chosen.len().max(1) {
        picked.push(line(what, parse)?);
    }
    Ok(picked)
}

fn ask(mut draft: Draft) -> Result<Draft> {
    let place = Place::find(draft.root.as_deref())?;
    let offered = suggest(&place, &open_store(Some(&place.root))?)?.scopes;
    if draft.goal.is_none() {
        draft.goal = Some(line("Goal", |goal| {
            if goal.trim().is_empty() {
                Err("say what should be true")
            } else {
                Ok(goal.to_owned())
            }
        })?);
    }
    if draft.scope.is_empty() {
        let offers: Vec<_> = offered
            .iter()
            .enumerate()
            .map(|(index, scope)| (&scope.path[..], index == 0))
            .collect();
        draft.scope = pick("Scope", &offers, |path| {
            place
                .inside("the scope", path.as_ref())
                .map(|_| path.into())
        })?;
    }
    if draft.probe.is_empty() {
        let is_chosen = |path: &str| {
            draft.scope.iter().any(|scope| {
                scope.as_os_str() == "." || std::path::Path::new(path).starts_with(scope)
            })
        };
        let mut offers: Vec<(&str, bool)> = Vec::new();
        let mut kinds = Vec::new();
        for probe in offered
            .iter()
            .filter(|scope| is_chosen(&scope.path))
            .flat_map(|scope| &scope.probes)
        {
            // One target and one suite start ticked.
            offers.extend(
                offers
                    .iter()
                    .all(|(known, _)| *known != probe.command)
                    .then_some((&probe.command[..], !kinds.contains(&probe.kind))),
            );
            kinds.push(probe.kind);
        }
        draft.probe = pick("Probe", &offers, str::parse::<ProbeDraft>)?;
    }
    if draft.agent.is_empty() && draft.command.is_empty() {
        let profiles = Profiles::load()?;
        let names: Vec<_> = agent::installed(&profiles, &place.root)
            .into_iter()
            .map(|profile| profile.name.clone())
            .collect();
        let usual = crate::profile::Config::load()?
            .agent
            .and_then(|usual| names.iter().position(|name| *name == usual));
        let items = names
            .iter()
            .map(|name| text::line(name))
            .chain(["a command".to_owned()]);
        match names.get(
            Select::new()
                .with_prompt("Agent")
                .items(items)
                .default(usual.unwrap_or(0))
                .interact()?,
        ) {
            Some(name) => draft.agent.push(name.clone()),
            None => draft.command = line("Command", str::parse::<Words>)?.0,
        }
    }
    Ok(draft)
}

fn decide(draft: Draft) -> Result<Option<Draft>> {
    let preview = PreparedRun::new(draft.clone(), Purpose::Fix)?.preview()?;
    print(&format!(
        "\n{}\n\n{}\n",
        draft
            .to_command()
            .unwrap_or("(only a contract file can say this)".into()),
        preview.render()
    ))?;
    match Select::new()
        .with_prompt("What now?")
        .items(["run", "save as a contract file", "quit"])
        .default(0)
        .interact_opt()?
    {
        Some(0) => return Ok(Some(draft)),
        Some(1) => {
            let text = toml::to_string(&draft.to_table()?)?;
            let save = |name: &str| {
                std::fs::File::create_new(name)
                    .and_then(|mut file| file.write_all(text.as_bytes()))
                    .map(|()| text::word(name.as_bytes()))
            };
            let name = line("File", |name| {
                save(name).map_err(|error| Failure::usage(format!("cannot create {name}: {error}")))
            })?;
            print(&format!(
                "Saved. Run it with: escrow fix --contract {name} --run\n"
            ))?;
        }
        _ => {}
    }
    Ok(None)
}
