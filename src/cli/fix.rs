//! `escrow fix`

use super::flags::{ContractFlags, Verbosity};
use super::output::{print, print_json, print_receipt};
use super::{SUCCESS, form, is_interactive};
use crate::base::stop::Stop;
use crate::commands::fix::{FinishedRun, PreparedRun};
use crate::contract::{Draft, Purpose};
use crate::sys::signal;
use anyhow::Result;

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
    contract: ContractFlags,
}

impl Args {
    pub fn run(self, verbosity: Verbosity) -> Result<u8> {
        let as_json = self.contract.json;
        let draft = self.contract.into_draft(self.goal, |defaults| defaults)?;
        if !as_json && !self.explain && is_interactive() && form::is_needed(&draft) {
            return match form::fill(draft)? {
                Some(filled) => fix(filled, as_json, verbosity),
                None => Ok(SUCCESS),
            };
        }
        if self.run {
            fix(draft, as_json, verbosity)
        } else {
            preview(draft, as_json)
        }
    }
}

fn fix(draft: Draft, as_json: bool, verbosity: Verbosity) -> Result<u8> {
    let prepared = PreparedRun::new(draft, Purpose::Fix)?;
    let finished = run_with_progress(&prepared, verbosity)?;
    print_receipt(&finished.receipt, as_json)
}

fn preview(draft: Draft, as_json: bool) -> Result<u8> {
    let preview = PreparedRun::new(draft, Purpose::Preview)?.preview()?;
    if as_json {
        print_json(&preview)?;
    } else {
        let preview = preview.render();
        print(&format!("{preview}\nNext: add --run to carry it out.\n"))?;
    }
    Ok(SUCCESS)
}

pub fn run_with_progress(prepared: &PreparedRun, verbosity: Verbosity) -> Result<FinishedRun> {
    signal::catch_interrupts()?;
    let progress = verbosity.progress(prepared.contract.lanes().len());
    prepared.run(&*progress, &Stop::new()?)
}
