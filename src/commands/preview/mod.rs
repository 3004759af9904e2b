//! What a contract would do. Making a preview runs nothing and writes nothing.

mod constraints;
mod hidden;
mod warnings;

use crate::base::path::{AnyPath, RelPath};
use crate::base::text;
use crate::contract::{Contract, Probe};
use crate::model::{FORMAT, PathNote};
use crate::plan::Layout;
use crate::profile::Profiles;
use crate::receipt::sections::Section;
use crate::receipt::text::render_sections;
use crate::run::agent;
use crate::store::Store;
use crate::survey::{Survey, System};
use anyhow::Result;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Preview {
    format: u32,
    /// The digest of the contract. An MCP client names the contract to run by it.
    pub digest: String,
    goal: Option<String>,
    root: AnyPath,
    cwd: RelPath,
    agents: Vec<String>,
    /// Each agent's provider, kind of credential and model.
    routes: Vec<String>,
    scope: Vec<RelPath>,
    probes: Vec<Probe>,
    done_conditions: Vec<String>,
    constraints: Vec<String>,
    hidden: Vec<PathNote>,
    /// The secrets and sockets in the folders outside the project that are shown.
    hidden_outside: Vec<AnyPath>,
    /// What a sandbox sees of the user's home folder, besides the project.
    home_folders: Vec<AnyPath>,
    /// What the agent gets of the user's own set-up.
    brought: Vec<String>,
    /// The values that are not from flags, each with its file.
    defaults: Vec<String>,
    warnings: Vec<String>,
}

impl Preview {
    pub fn new(
        contract: &Contract,
        profiles: &Profiles,
        store: &Store,
        defaults: Vec<String>,
    ) -> Result<Self> {
        let system = System::find(profiles, &contract.root, store.path())?;
        let survey = Survey::take(contract, profiles, &system)?;
        let layout = Layout::new(contract, &survey, &system);
        Ok(Self {
            format: FORMAT,
            digest: contract.digest(),
            goal: contract.goal.clone(),
            root: contract.root.clone(),
            cwd: contract.cwd.clone(),
            agents: contract.agents.iter().map(ToString::to_string).collect(),
            routes: agent::describe_routes(contract, profiles)?,
            scope: contract.scope.clone(),
            probes: contract.probes.clone(),
            done_conditions: done_conditions(contract),
            constraints: constraints::describe(contract, &survey),
            hidden: hidden::paths(&survey),
            hidden_outside: survey.tools.secrets.iter().map(AnyPath::from).collect(),
            home_folders: hidden::home_folders(&survey, &system, &contract.root),
            brought: agent::describe_set_ups(contract, profiles)?,
            defaults,
            warnings: warnings::find(contract, &survey, &layout),
        })
    }

    pub fn render(&self) -> String {
        let goal = self.goal.as_deref().unwrap_or_default();
        let project = if self.cwd.is_root() {
            self.root.to_string()
        } else {
            format!("{}, starting in {}", self.root, self.cwd)
        };
        let mut sections = vec![
            Section::of_sentences("Goal", goal.lines()),
            Section::of_sentences("Project", [project]),
            Section::of_sentences("Agent", self.agents.iter().chain(&self.routes)),
            Section::of_sentences("Done when", &self.done_conditions),
            Section::of_sentences("Constraints", &self.constraints),
            Section::of_sentences(
                "Hidden (--reveal PATH shows one)",
                hidden::in_groups(&self.hidden, &self.hidden_outside),
            ),
            Section::of_sentences(
                "Shown from your home folder",
                self.home_folders.iter().map(ToString::to_string),
            ),
            Section::of_sentences(
                "Brought along, as copies with no hooks or variables (--fresh brings nothing)",
                &self.brought,
            ),
            Section::of_sentences("Defaults (a later line and a flag win)", &self.defaults),
            Section::of_sentences("Warnings", &self.warnings),
        ];
        sections.retain(|section| !section.rows.is_empty());
        format!(
            "PREVIEW  nothing was run, and nothing was written\n\n{}",
            render_sections(&sections)
        )
    }
}

fn done_conditions(contract: &Contract) -> Vec<String> {
    let mut conditions = Vec::new();
    for probe in &contract.probes {
        let command = text::command(&probe.argv);
        let Probe { exit, timeout, .. } = probe;
        conditions.push(format!("`{command}` exits {exit} within {timeout}"));
    }
    let scope = if contract.scope.is_empty() {
        "the scope".to_owned()
    } else {
        list_all(&contract.scope)
    };
    conditions.push(format!("nothing changes outside {scope}"));
    conditions
}

fn list_all<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    text::few(items, usize::MAX)
}
