//! `escrow fix`

use super::{Verbosity, form, is_attended, print, print_receipt};
use crate::base::stop::Stop;
use crate::base::text;
use crate::commands::fix::FinishedRun;
use crate::commands::fix::PreparedRun;
use crate::contract::{Draft, Purpose};
use anyhow::Result;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  escrow fix \"100 units should price as bulk\" --scope pricing --probe \"pytest -q\" --agent claude --run
  escrow fix \"sort the imports\" --scope src --probe \"ruff check src\" --run -- ruff check --fix src
  escrow fix --contract fix.toml --attempts 3 --run";

/// Have an agent work toward a goal, and merge what the probes verify
///
/// Without --run it only previews the contract. On a terminal, with parts missing, it opens a form.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What should be true, in your words
    goal: Option<String>,
    /// Carry the contract out
    #[arg(long)]
    run: bool,
    /// Preview the contract, as without --run
    #[arg(long, conflicts_with = "run", hide_short_help = true)]
    explain: bool,
    /// The workflow, for command lines written for attune
    #[arg(long, value_parser = ["fix"], hide_short_help = true)]
    workflow: Option<String>,
    #[command(flatten)]
    terms: Terms,
}

/// What `fix` and `run` have in common.
#[derive(clap::Args)]
pub struct Terms {
    /// Read the contract from a TOML file; flags add to it
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Any command as the agent. It finds the goal in $ESCROW_GOAL, and its brief in the file $ESCROW_BRIEF
    #[arg(last = true, value_name = "CMD", id = "agent_command")]
    command: Vec<String>,
    #[command(flatten)]
    flags: Draft,
}

impl Terms {
    pub fn draft(self, goal: Option<String>) -> Result<Draft> {
        let file = self
            .contract
            .as_deref()
            .map(Draft::read)
            .transpose()?
            .unwrap_or_default();
        Ok(file.with(Draft {
            goal,
            command: self.command,
            ..self.flags
        }))
    }
}

pub(super) fn carry_out(ready: &PreparedRun, verbosity: Verbosity) -> Result<FinishedRun> {
    crate::sys::signal::catch_interrupts()?;
    ready.run(
        &*verbosity.progress(ready.contract.lanes().len()),
        &Stop::new()?,
    )
}

impl Args {
    pub(super) fn run(self, verbosity: Verbosity) -> Result<u8> {
        let (json, mut draft, mut is_run) =
            (self.terms.json, self.terms.draft(self.goal)?, self.run);
        if !json && !self.explain && is_attended() && form::is_needed(&draft) {
            let Some(filled) = form::fill(draft)? else {
                return Ok(0);
            };
            (draft, is_run) = (filled, true);
        }
        let ready = PreparedRun::new(
            draft,
            if is_run {
                Purpose::Fix
            } else {
                Purpose::Preview
            },
        )?;
        if is_run {
            return print_receipt(&carry_out(&ready, verbosity)?.receipt, json);
        }
        let preview = ready.preview()?;
        print(&if json {
            text::json(&preview)?
        } else {
            preview.render() + "\nNext: add --run to carry it out.\n"
        })
        .map(|()| 0)
    }
}
