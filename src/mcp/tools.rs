//! The MCP tools: each parses its arguments, calls a command, and makes a reply.

use super::arguments::{ContractArguments, DigestArgument, NoArguments, RunArgument, parse};
use super::bounds;
use crate::base::error::Failure;
use crate::base::progress::Progress;
use crate::base::stop::Stop;
use crate::base::{lock, text};
use crate::commands::diff::StoredPatch;
use crate::commands::show::StoredReceipt;
use crate::commands::stored;
use crate::commands::suggest::suggest;
use crate::contract::Draft;
use crate::receipt::{self, Receipt};
use crate::store::Run;
use anyhow::{Result, bail};
use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Mutex;

const MAX_PREVIEWS: usize = 100;
const MAX_DIFF_BYTES: usize = 200_000;

pub fn list() -> Vec<Tool> {
    vec![
        read_only::<NoArguments>(
            "suggest",
            "Scopes from the files that the user has been changing, and probes from the tests that match.",
        ),
        read_only::<ContractArguments>(
            "preview",
            "Check a contract and show it with its escrow fix command and its digest. Runs and writes nothing.",
        ),
        writing::<DigestArgument>(
            "run",
            "Carry out a previewed contract, merge the changes if the probes verify them, and return the receipt.",
        ),
        read_only::<RunArgument>("show", "The receipt of a stored run of this project."),
        read_only::<RunArgument>(
            "diff",
            "The changes of a stored run of this project, as a patch.",
        ),
    ]
}

fn read_only<Arguments: JsonSchema + 'static>(name: &'static str, about: &'static str) -> Tool {
    tool::<Arguments>(name, about).with_annotations(ToolAnnotations::new().read_only(true))
}

fn writing<Arguments: JsonSchema + 'static>(name: &'static str, about: &'static str) -> Tool {
    tool::<Arguments>(name, about).with_annotations(ToolAnnotations::new().read_only(false))
}

fn tool<Arguments: JsonSchema + 'static>(name: &'static str, about: &'static str) -> Tool {
    Tool::new(name, about, serde_json::Map::new()).with_input_schema::<Arguments>()
}

pub struct ToolReply {
    pub text: String,
    pub data: Option<Value>,
}

impl ToolReply {
    /// Some clients show a model only the data, so the text is in there too.
    fn with_text_in_data(coloured_text: &str, mut data: Value) -> Self {
        let text = anstream::adapter::strip_str(coloured_text).to_string();
        data["text"] = json!(text);
        Self {
            text,
            data: Some(data),
        }
    }
}

/// What the calls of one client share.
pub struct McpSession {
    /// The flags that the user gave to `escrow mcp`.
    flags: Draft,
    /// The contracts that may be run, with their digests. The latest is first.
    previewed: Mutex<VecDeque<(String, ContractArguments)>>,
}

impl McpSession {
    pub fn new(flags: Draft) -> Self {
        Self {
            flags,
            previewed: Mutex::default(),
        }
    }

    pub fn call(
        &self,
        tool: &str,
        arguments: Value,
        progress: &dyn Progress,
        stop: &Stop,
    ) -> Result<ToolReply> {
        match tool {
            "suggest" => self.suggest(parse(arguments)?),
            "preview" => self.preview(parse(arguments)?),
            "run" => self.run(parse(arguments)?, progress, stop),
            "show" => self.show(parse(arguments)?),
            "diff" => self.diff(parse(arguments)?),
            _ => bail!(Failure::usage(format!("there is no tool {tool:?}"))),
        }
    }

    fn suggest(&self, _: NoArguments) -> Result<ToolReply> {
        let (place, store) = stored::open_project(self.flags.root.as_deref())?;
        let suggestions = suggest(&place, &store)?;
        Ok(ToolReply {
            text: text::json(&suggestions)?,
            data: Some(serde_json::to_value(suggestions)?),
        })
    }

    fn preview(&self, arguments: ContractArguments) -> Result<ToolReply> {
        let (prepared, mut draft) = bounds::prepare(&self.flags, arguments.clone())?;
        let preview = prepared.preview()?;
        let digest = &preview.digest;
        self.remember(digest, arguments);

        // The command names the server's own variables without their values, which may be secrets.
        draft.env = prepared.contract.env_names().map(str::to_owned).collect();
        let command = draft.to_command().unwrap_or_default();
        let text = format!("{command}\n\n{}\ndigest: {digest}\n", preview.render());
        let mut data = serde_json::to_value(&preview)?;
        data["command"] = json!(command);
        Ok(ToolReply::with_text_in_data(&text, data))
    }

    fn remember(&self, digest: &str, arguments: ContractArguments) {
        let mut previewed = lock(&self.previewed);
        previewed.push_front((digest.to_owned(), arguments));
        previewed.truncate(MAX_PREVIEWS);
    }

    fn recall(&self, digest: &str) -> Option<ContractArguments> {
        let previewed = lock(&self.previewed);
        let (_, arguments) = previewed.iter().find(|(known, _)| known == digest)?;
        Some(arguments.clone())
    }

    fn run(
        &self,
        DigestArgument { digest }: DigestArgument,
        progress: &dyn Progress,
        stop: &Stop,
    ) -> Result<ToolReply> {
        let Some(arguments) = self.recall(&digest) else {
            let failure = Failure::usage("no contract with that digest was previewed");
            bail!(failure.hint("call preview first"));
        };
        // The same arguments can give another contract by now, for example if a link in the scope has changed.
        let (prepared, _) = bounds::prepare(&self.flags, arguments)?;
        if prepared.contract.digest() != digest {
            let failure = Failure::usage("that contract no longer means what was previewed");
            bail!(failure.hint("call preview again"));
        }
        let has_holdout = !prepared.contract.holdout.is_empty();
        let finished = prepared.run(progress, stop)?;
        self.receipt_reply(finished.receipt, has_holdout)
    }

    fn show(&self, argument: RunArgument) -> Result<ToolReply> {
        let run = self.find_run(&argument)?;
        let stored = StoredReceipt::load(&run, None)?;
        let has_holdout = stored.has_holdout();
        self.receipt_reply(stored.receipt, has_holdout)
    }

    fn diff(&self, argument: RunArgument) -> Result<ToolReply> {
        let run = self.find_run(&argument)?;
        let text = StoredPatch::load(&run, None)?.to_text(MAX_DIFF_BYTES)?;
        Ok(ToolReply { text, data: None })
    }

    fn find_run(&self, argument: &RunArgument) -> Result<Run> {
        stored::open_run_of_project(argument.run.as_deref(), self.flags.root.as_deref())
    }

    fn receipt_reply(&self, mut receipt: Receipt, has_holdout: bool) -> Result<ToolReply> {
        // The caller writes the probes, so it could have one print a holdout or the server's own variables.
        if has_holdout || !self.flags.env.is_empty() {
            receipt = receipt.without_probe_output();
        }
        let text = receipt::text::render(&receipt);
        let data = serde_json::to_value(&receipt)?;
        Ok(ToolReply::with_text_in_data(&text, data))
    }
}
