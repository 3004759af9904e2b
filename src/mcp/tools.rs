//! The MCP tools. The caller is a model, so nothing that it sends can widen the sandbox beyond the server's own flags.

use crate::base::error::Failure;
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::base::{lock, text};
use crate::commands::fix::PreparedRun;
use crate::commands::suggest;
use crate::contract::{Draft, Place, Purpose};
use crate::merge;
use crate::receipt::{self, Receipt, diff};
use crate::run::record::Record;
use crate::store::{Run, Store};
use anyhow::{Result, bail};
use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;

const MAX_PREVIEWS: usize = 100;
const MAX_DIFF_BYTES: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Terms {
    /// What should be true, in the user's own words
    goal: String,
    /// The folders or files that the agent may change
    scope: Vec<PathBuf>,
    /// Commands that pass once the goal is met. They never reach a shell
    probes: Vec<String>,
    /// The name of an agent profile, such as claude
    agent: Option<String>,
    /// The agent's model
    model: Option<String>,
    /// Verify, but do not merge
    #[serde(default)]
    hold: bool,
    /// Tries, each with feedback from the last
    attempts: Option<NonZeroUsize>,
    /// Paths that stay read-only inside the scope
    #[serde(default)]
    protect: Vec<PathBuf>,
    /// Tests that the probes can read and the agent cannot
    #[serde(default)]
    holdout: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Previewed {
    /// The digest that preview returned
    digest: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunSelector {
    /// A run's id. The default is the latest
    run: Option<String>,
}

pub struct Answer {
    pub text: String,
    pub data: Option<Value>,
}

impl Answer {
    /// Some clients show a model only the data, so the text is in there too.
    fn of(text: &str, data: &impl serde::Serialize) -> Result<Self> {
        let (text, mut data) = (
            anstream::adapter::strip_str(text).to_string(),
            serde_json::to_value(data)?,
        );
        data["text"] = json!(text);
        Ok(Self {
            text,
            data: Some(data),
        })
    }
}

pub struct Tools {
    flags: Draft,
    previewed: Mutex<VecDeque<(String, Terms)>>,
}

impl Tools {
    pub fn new(flags: Draft) -> Self {
        Self {
            flags,
            previewed: Mutex::default(),
        }
    }

    pub fn list() -> Vec<Tool> {
        fn tool<T: JsonSchema + 'static>(name: &'static str, about: &'static str) -> Tool {
            Tool::new(name, about, serde_json::Map::new())
                .with_input_schema::<T>()
                .with_annotations(ToolAnnotations::new().read_only(name != "run"))
        }
        vec![
            tool::<Nothing>(
                "suggest",
                "Scopes from the files that the user has been changing, and probes from the tests that match.",
            ),
            tool::<Terms>(
                "preview",
                "Check a contract and show it with its escrow fix command and its digest. Runs and writes nothing.",
            ),
            tool::<Previewed>(
                "run",
                "Carry out a previewed contract, merge the changes if the probes verify them, and return the receipt.",
            ),
            tool::<RunSelector>("show", "The receipt of a stored run of this project."),
            tool::<RunSelector>(
                "diff",
                "The changes of a stored run of this project, as a patch.",
            ),
        ]
    }

    pub fn call(
        &self,
        name: &str,
        arguments: Value,
        progress: &dyn Progress,
        stop: &Stop,
    ) -> Result<Answer> {
        fn parse<T: serde::de::DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
            serde_json::from_value(arguments).map_err(Failure::usage)
        }
        match name {
            "suggest" => {
                let (Nothing {}, (place, store)) = (parse(arguments)?, self.open()?);
                let suggestions = suggest::suggest(&place, &store)?;
                Ok(Answer {
                    text: text::json(&suggestions)?,
                    data: Some(serde_json::to_value(suggestions)?),
                })
            }
            "preview" => self.preview(parse(arguments)?),
            "run" => self.run(&parse(arguments)?, progress, stop),
            "show" => {
                let run = self.find(&parse(arguments)?)?;
                let (record, status) = Record::load(&run)?;
                self.answer(
                    record.receipt(&run, &status, status.lane)?,
                    !record.contract.holdout.is_empty(),
                )
            }
            "diff" => patch(&self.find(&parse(arguments)?)?),
            _ => bail!(Failure::usage(format!("there is no tool {name:?}"))),
        }
    }

    /// The caller writes the probes and the agent's goal, so it does not get what a probe says about a holdout or
    /// about the server's own variables.
    fn answer(&self, mut receipt: Receipt, has_holdout: bool) -> Result<Answer> {
        if has_holdout || !self.flags.env.is_empty() {
            receipt = receipt.without_probe_output();
        }
        Answer::of(&receipt::text::render(&receipt), &receipt)
    }

    fn open(&self) -> Result<(Place, Store)> {
        let (place, store) = (Place::find(self.flags.root.as_deref())?, Store::locate()?);
        merge::recover(&store, Some(&place.root))?;
        Ok((place, store))
    }

    fn find(&self, which: &RunSelector) -> Result<Run> {
        let (place, store) = self.open()?;
        let mut runs = store.runs(Some(&place.root))?.into_iter();
        Ok(runs
            .find(|run| which.run.as_ref().is_none_or(|id| run.id().starts_with(id)))
            .ok_or(Failure::usage("this project has no such run"))?)
    }

    fn prepare(&self, terms: Terms) -> Result<(PreparedRun, Draft)> {
        let Terms {
            goal,
            scope,
            probes,
            agent,
            model,
            hold,
            attempts,
            protect,
            holdout,
        } = terms;
        let (flags, probe) = (
            &self.flags,
            probes
                .iter()
                .map(|probe| probe.parse())
                .collect::<Result<_, String>>()
                .map_err(Failure::usage)?,
        );
        if agent
            .as_ref()
            .is_some_and(|agent| !flags.agent.is_empty() && !flags.agent.contains(agent))
        {
            bail!(Failure::usage(format!(
                "this server runs only {}",
                flags.agent.join(", ")
            )));
        } else if model.as_ref().is_some_and(|model| model.starts_with('-')) {
            bail!(Failure::usage("a model's name cannot start with -"));
        }
        let (model, attempts) = (
            flags.model.clone().or(model),
            flags.attempts.into_iter().chain(attempts).min(),
        );
        let asked = Draft {
            goal: Some(goal),
            scope,
            probe,
            agent: agent.into_iter().collect(),
            model,
            hold,
            attempts,
            protect,
            holdout,
            ..Draft::default()
        };
        let draft = Draft {
            scope: Vec::new(),
            ..flags.clone()
        }
        .with(asked);
        let mut ready = PreparedRun::new(draft.clone(), Purpose::Fix)?;
        ready.contract.untrusted = true;

        let place = Place::find(flags.root.as_deref())?;
        let bounds = flags
            .scope
            .iter()
            .map(|path| place.inside("--scope", path))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(path) = ready
            .contract
            .scope
            .iter()
            .find(|path| !bounds.is_empty() && !path.is_in_any(&bounds))
        {
            bail!(Failure::usage(format!(
                "{path} is outside this server's scope, {}",
                text::few(&bounds, 10)
            )));
        }
        Ok((ready, draft))
    }

    fn preview(&self, terms: Terms) -> Result<Answer> {
        let (ready, draft) = self.prepare(terms.clone())?;
        let preview = ready.preview()?;
        let previewed = &mut *lock(&self.previewed);
        previewed.push_front((preview.digest.clone(), terms));
        previewed.truncate(MAX_PREVIEWS);
        // The server's own --env may hold a secret.
        let command = Draft {
            env: ready.contract.env_names().map(str::to_owned).collect(),
            ..draft
        }
        .to_command()
        .unwrap_or_default();
        let mut data = serde_json::to_value(&preview)?;
        data["command"] = json!(command);
        Answer::of(
            &format!(
                "{command}\n\n{}\ndigest: {}\n",
                preview.render(),
                preview.digest
            ),
            &data,
        )
    }

    fn run(
        &self,
        Previewed { digest }: &Previewed,
        progress: &dyn Progress,
        stop: &Stop,
    ) -> Result<Answer> {
        let terms = lock(&self.previewed)
            .iter()
            .find(|(known, _)| known == digest)
            .map(|(_, terms)| terms.clone());
        let (ready, _) = self.prepare(terms.ok_or(
            Failure::usage("no contract with that digest was previewed").hint("call preview first"),
        )?)?;
        if ready.contract.digest() != *digest {
            bail!(
                Failure::usage("that contract no longer means what was previewed")
                    .hint("call preview again")
            );
        }
        self.answer(
            ready.run(progress, stop)?.receipt,
            !ready.contract.holdout.is_empty(),
        )
    }
}

fn patch(run: &Run) -> Result<Answer> {
    let ((record, status), mut text) = (Record::load(run)?, String::new());
    diff::write(
        &record.lane(status.lane)?.patch(),
        &run.blobs()?,
        false,
        &mut |_, line| {
            if text.len() < MAX_DIFF_BYTES {
                text += &(text::block(&String::from_utf8_lossy(line)) + "\n");
            }
            Ok(())
        },
    )?;
    if text.len() >= MAX_DIFF_BYTES {
        text.truncate(text.floor_char_boundary(MAX_DIFF_BYTES));
        text += &format!("\n[cut here: `escrow diff {}` has all of it]\n", run.id());
    }
    Ok(Answer { text, data: None })
}
