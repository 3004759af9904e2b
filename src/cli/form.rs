//! The form that `escrow fix` opens on a terminal when parts of the contract are missing.

use super::output::print;
use super::prompt::{self, Checkbox};
use crate::base::text;
use crate::commands::fix::PreparedRun;
use crate::commands::stored::open_project;
use crate::commands::suggest::{ScopeOffer, suggest};
use crate::contract::{Contract, Draft, Place, ProbeDraft, Purpose, Words};
use crate::profile::Profiles;
use crate::run::agent;
use crate::sys::signal;
use anyhow::Result;
use dialoguer::Select;
use dialoguer::console::Term;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub fn is_needed(draft: &Draft) -> bool {
    draft.goal.is_none()
        || draft.scope.is_empty()
        || draft.probe.is_empty()
        || (!names_agent(draft) && !has_default_agent())
}

fn names_agent(draft: &Draft) -> bool {
    !draft.agent.is_empty() || !draft.command.is_empty()
}

fn has_default_agent() -> bool {
    let Ok(profiles) = Profiles::load() else {
        return false;
    };
    agent::choose(&mut Contract::default(), &profiles).is_ok()
}

/// Asks for what is missing, and returns the contract if the user wants it run.
pub fn fill(draft: Draft) -> Result<Option<Draft>> {
    // Ctrl-C now reaches a prompt as an error and does not end the process, so the cursor can be shown again.
    signal::catch_interrupts()?;
    let filled = ask_for_missing_parts(draft).and_then(confirm);
    _ = Term::stderr().show_cursor();
    if signal::interrupted() {
        return Ok(None);
    }
    filled
}

fn ask_for_missing_parts(mut draft: Draft) -> Result<Draft> {
    let (place, store) = open_project(draft.root.as_deref())?;
    let offers = suggest(&place, &store)?.scopes;
    if draft.goal.is_none() {
        draft.goal = Some(prompt::line("Goal", parse_goal)?);
    }
    if draft.scope.is_empty() {
        draft.scope = ask_scope(&place, &offers)?;
    }
    if draft.probe.is_empty() {
        draft.probe = ask_probes(&draft.scope, &offers)?;
    }
    if !names_agent(&draft) {
        match ask_agent_profile(&place)? {
            Some(name) => draft.agent.push(name),
            None => draft.command = prompt::line("Command", str::parse::<Words>)?.0,
        }
    }
    Ok(draft)
}

fn parse_goal(goal: &str) -> Result<String, &'static str> {
    if goal.trim().is_empty() {
        return Err("say what should be true");
    }
    Ok(goal.to_owned())
}

fn ask_scope(place: &Place, offers: &[ScopeOffer]) -> Result<Vec<PathBuf>> {
    let mut boxes = Vec::new();
    for offer in offers {
        boxes.push(Checkbox {
            text: &offer.path,
            starts_ticked: boxes.is_empty(),
        });
    }
    prompt::several("Scope", &boxes, |path| {
        place.inside("the scope", Path::new(path))?;
        anyhow::Ok(PathBuf::from(path))
    })
}

fn ask_probes(scope: &[PathBuf], offers: &[ScopeOffer]) -> Result<Vec<ProbeDraft>> {
    let probes = offers
        .iter()
        .filter(|offer| is_in_scope(Path::new(&offer.path), scope))
        .flat_map(|offer| &offer.probes);
    let mut boxes: Vec<Checkbox> = Vec::new();
    let mut kinds_seen = Vec::new();
    for probe in probes {
        if !boxes.iter().any(|known| known.text == probe.command) {
            // The first target and the first suite start ticked.
            boxes.push(Checkbox {
                text: &probe.command,
                starts_ticked: !kinds_seen.contains(&probe.kind),
            });
        }
        kinds_seen.push(probe.kind);
    }
    prompt::several("Probe", &boxes, str::parse::<ProbeDraft>)
}

fn is_in_scope(path: &Path, scope: &[PathBuf]) -> bool {
    scope
        .iter()
        .any(|part| part.as_os_str() == "." || path.starts_with(part))
}

/// `None` if the user would rather type a command.
fn ask_agent_profile(place: &Place) -> Result<Option<String>> {
    let profiles = Profiles::load()?;
    let names: Vec<_> = agent::installed(&profiles, &place.root)
        .into_iter()
        .map(|profile| profile.name.clone())
        .collect();
    let index = Select::new()
        .with_prompt("Agent")
        .items(names.iter().map(|name| text::line(name)))
        .item("a command")
        .default(0)
        .interact()?;
    Ok(names.get(index).cloned())
}

#[derive(Clone, Copy)]
enum FormChoice {
    Run,
    Save,
    Quit,
}

const FORM_MENU: [(&str, FormChoice); 3] = [
    ("run", FormChoice::Run),
    ("save as a contract file", FormChoice::Save),
    ("quit", FormChoice::Quit),
];

/// Previews the contract, and returns it if the user wants it run.
fn confirm(draft: Draft) -> Result<Option<Draft>> {
    let preview = PreparedRun::new(draft.clone(), Purpose::Fix)?.preview()?;
    let command = draft
        .to_command()
        .unwrap_or("(only a contract file can say this)".into());
    print(&format!("\n{command}\n\n{}\n", preview.render()))?;
    match prompt::what_now(&FORM_MENU)? {
        Some(FormChoice::Run) => return Ok(Some(draft)),
        Some(FormChoice::Save) => save(&draft)?,
        Some(FormChoice::Quit) | None => {}
    }
    Ok(None)
}

fn save(draft: &Draft) -> Result<()> {
    let toml = toml::to_string(&draft.to_table()?)?;
    let name = prompt::line("File", |name| match write_new_file(name, &toml) {
        Ok(()) => Ok(text::word(name.as_bytes())),
        Err(error) => Err(format!("cannot create {name}: {error}")),
    })?;
    print(&format!(
        "Saved. Run it with: escrow fix --contract {name} --run\n"
    ))
}

fn write_new_file(name: &str, contents: &str) -> io::Result<()> {
    File::create_new(name)?.write_all(contents.as_bytes())
}
