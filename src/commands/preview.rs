//! What a contract would do. Making a preview runs nothing and writes nothing.

use crate::base::path::{self, AnyPath, RelPath};
use crate::base::text::{self, few};
use crate::contract::{Contract, Probe};
use crate::model::FORMAT;
use crate::model::PathNote;
use crate::plan::Layout;
use crate::profile::Profiles;
use crate::receipt::sections::{Row, Section};
use crate::receipt::text::render_sections;
use crate::store::Store;
use crate::survey::{Mask, Program, Survey, System, find_program};
use anyhow::Result;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Preview {
    format: u32,
    /// Of the contract. It names what was previewed.
    pub digest: String,
    goal: Option<String>,
    root: AnyPath,
    cwd: RelPath,
    agents: Vec<String>,
    scope: Vec<RelPath>,
    probes: Vec<Probe>,
    done_conditions: Vec<String>,
    constraints: Vec<String>,
    hidden: Vec<PathNote>,
    warnings: Vec<String>,
}

impl Preview {
    pub fn new(contract: &Contract, profiles: &Profiles, store: &Store) -> Result<Self> {
        let system = System::find(profiles, &contract.root, store.path())?;
        let survey = Survey::take(contract, profiles, &system)?;
        let layout = Layout::new(contract, &survey, &system);
        let mut done_conditions: Vec<_> = contract
            .probes
            .iter()
            .map(|probe| {
                format!(
                    "`{}` exits {} within {}",
                    text::command(&probe.argv),
                    probe.exit,
                    probe.timeout
                )
            })
            .collect();
        done_conditions.push(format!(
            "nothing changes outside {}",
            if contract.scope.is_empty() {
                "the scope".into()
            } else {
                few(&contract.scope, usize::MAX)
            }
        ));
        let reason = |mask: &Mask| match mask {
            Mask::Secret => "a secret".to_owned(),
            Mask::Unsafe => "a socket, a FIFO or an unreadable folder".to_owned(),
            Mask::Holdout => "a holdout: only the probes see it".to_owned(),
            Mask::HoldoutHistory(path) => {
                format!("because git could show the holdout {path}")
            }
            Mask::History(path) => format!("because git tracks {path}"),
        };
        Ok(Self {
            format: FORMAT,
            digest: contract.digest(),
            goal: contract.goal.clone(),
            root: contract.root.clone(),
            cwd: contract.cwd.clone(),
            agents: contract.agents.iter().map(ToString::to_string).collect(),
            scope: contract.scope.clone(),
            probes: contract.probes.clone(),
            done_conditions,
            constraints: constraints(contract, &survey),
            hidden: survey
                .zones
                .masks
                .iter()
                .map(|(path, mask)| PathNote::new(path.clone(), reason(mask)))
                .collect(),
            warnings: warnings(contract, &survey, &layout),
        })
    }

    pub fn render(&self) -> String {
        let sentences = |title: &str, sentences: &[String]| {
            Section::new(
                title,
                sentences.iter().map(|sentence| Row::sentence(sentence)),
                usize::MAX,
            )
        };
        let place = if self.cwd.is_root() {
            self.root.to_string()
        } else {
            format!("{}, starting in {}", self.root, self.cwd)
        };
        let hidden = self.hidden.iter().map(|flag| {
            Row::new(
                "",
                Default::default(),
                &flag.path,
                flag.reason.as_deref().unwrap_or_default(),
            )
        });
        let mut sections = vec![
            sentences(
                "Goal",
                &Vec::from_iter(
                    self.goal
                        .iter()
                        .flat_map(|goal| goal.lines())
                        .map(str::to_owned),
                ),
            ),
            sentences("Project", &[place]),
            sentences("Agent", &self.agents),
            sentences("Done when", &self.done_conditions),
            sentences("Constraints", &self.constraints),
            Section::new("Hidden", hidden, 50),
            sentences("Warnings", &self.warnings),
        ];
        sections.retain(|section| !section.rows.is_empty());
        format!(
            "PREVIEW  nothing was run, and nothing was written\n\n{}",
            render_sections(&sections)
        )
    }
}

fn constraints(contract: &Contract, survey: &Survey) -> Vec<String> {
    let limits = contract.limits();
    let ports = contract
        .forward
        .iter()
        .map(|port| format!("localhost:{port}"));
    let network: Vec<_> = contract
        .allow_hosts
        .iter()
        .map(ToString::to_string)
        .chain(ports)
        .collect();
    let has_model = contract
        .agents
        .iter()
        .any(|agent| matches!(agent, crate::contract::Agent::Profile(_)));
    let network = network
        .into_iter()
        .chain(has_model.then(|| "the model's API, through the gateway".to_owned()));
    let tokens = contract
        .max_tokens
        .map(|tokens| format!(", {tokens} tokens"))
        .unwrap_or_default();
    let scratch = survey
        .zones
        .scratch
        .iter()
        .filter(|(_, scratch)| **scratch != crate::survey::Scratch::Cache)
        .map(|(path, _)| path.to_string());
    let lanes = contract.lanes().len().max(contract.race);
    [
        ("scope", few(&contract.scope, usize::MAX)),
        ("protected", few(&survey.zones.protected, 20)),
        (
            "thrown away",
            few(
                scratch.chain(["caches".to_owned()]).chain(
                    survey
                        .zones
                        .has_ignore_files()
                        .then(|| "what .gitignore ignores".to_owned()),
                ),
                10,
            ),
        ),
        ("revealed", few(&contract.reveal, usize::MAX)),
        ("also readable", few(&contract.read, usize::MAX)),
        ("variables", few(contract.env_names(), usize::MAX)),
        (
            "network",
            Some(few(network, usize::MAX))
                .filter(|list| !list.is_empty())
                .unwrap_or("none".into()),
        ),
        (
            "setup",
            few(
                contract
                    .setup
                    .iter()
                    .map(|argv| format!("`{}`", text::command(argv))),
                usize::MAX,
            ),
        ),
        (
            "toolchains",
            few(
                survey
                    .toolchains
                    .iter()
                    .filter(|profile| !profile.always)
                    .map(|profile| &profile.name),
                usize::MAX,
            ),
        ),
        ("model", contract.model.clone().unwrap_or_default()),
        (
            "tries",
            if lanes * contract.attempts > 1 {
                format!(
                    "{} of up to {}",
                    text::count(lanes, "lane"),
                    text::count(contract.attempts, "attempt")
                )
            } else {
                String::new()
            },
        ),
        (
            "tests",
            if contract.allow_test_changes {
                "the run may change them"
            } else {
                ""
            }
            .into(),
        ),
        (
            "probes",
            if contract.probe_writable {
                "they may write beside the source, into a throwaway layer"
            } else {
                ""
            }
            .into(),
        ),
        (
            "merge",
            if contract.hold { "held for review" } else { "" }.into(),
        ),
        (
            "limits",
            format!(
                "{} in all, {} of memory, {} processes, {} of disk{tokens}",
                contract.timeout(),
                limits.memory,
                limits.processes,
                limits.disk
            ),
        ),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
    .map(|(name, value)| format!("{name}: {value}"))
    .collect()
}

fn warnings(contract: &Contract, survey: &Survey, layout: &Layout) -> Vec<String> {
    let cwd = contract.cwd.under(&contract.root);
    let mut warnings = Vec::from_iter(
        contract
            .scope
            .is_empty()
            .then(|| "there is no scope yet, and --run needs one".to_owned()),
    );
    warnings.extend(contract.agents.is_empty().then(|| {
        "there is no agent yet: --run needs --agent NAME, or a command after --".to_owned()
    }));
    warnings.extend(
        contract
            .scope
            .iter()
            .filter(|path| path.under(&contract.root).symlink_metadata().is_err())
            .map(|path| format!("{path} does not exist yet; the agent may create it")),
    );
    for (probe, number) in contract.probes.iter().zip(1..) {
        let program = &probe.argv[0];
        match survey.tools.programs.get(program) {
            Some(Program::OutOfSight(folder)) => warnings.push(format!(
                "probe {number} would be skipped without --read {}",
                text::word(path::bytes(folder))
            )),
            Some(Program::Unknown) if find_program(program, &cwd).is_none() => warnings.push(
                format!("probe {number}: the program {program} was not found"),
            ),
            _ => {}
        }
        // A word is taken for a file if it has a folder in it, or the ending of a source file.
        let is_source = |word: &str| {
            word.rsplit_once('.').is_some_and(|(_, ending)| {
                [
                    "py", "sh", "js", "mjs", "ts", "rs", "go", "rb", "txt", "toml", "json",
                ]
                .contains(&ending)
            })
        };
        let words = probe.argv[1..]
            .iter()
            .filter_map(|word| word.split("::").next());
        let files = words.filter(|word| {
            !word.starts_with('-')
                && !word.contains([' ', '*', ':', '='])
                && !word.ends_with("...")
                && (word.contains('/') || is_source(word))
        });
        warnings.extend(
            files
                .filter(|file| !cwd.join(file).exists())
                .map(|file| format!("probe {number}: the file {file} does not exist")),
        );
    }
    warnings.extend(survey.git_folder_elsewhere(&contract.root).map(|folder| {
        format!(
            "git will not work inside without --read {}",
            text::word(path::bytes(&folder))
        )
    }));
    warnings.extend(layout.crowded().iter().map(|folder| {
        format!("{folder} has too many entries to bind read-only; a stray change there is caught at the seal instead")
    }));
    warnings.extend((!layout.is_under_landlock()).then(|| {
        "under a temporary folder, the mounts and the seal enforce the scope without Landlock"
            .to_owned()
    }));
    warnings
}
