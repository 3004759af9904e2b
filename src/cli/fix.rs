//! `escrow fix`

use super::{Voice, open_store, print, print_receipt};
use crate::base::stop::Stop;
use crate::base::text;
use crate::contract::{Agent, Contract, Draft, Purpose};
use crate::profile::Profiles;
use crate::receipt::Receipt;
use crate::receipt::preview::Preview;
use crate::stage::Setting;
use crate::store::Store;
use crate::{agent, pipeline};
use anyhow::Result;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  escrow fix \"100 units should price as bulk\" --scope pricing --probe \"pytest -q\" --agent claude --run
  escrow fix \"sort the imports\" --scope src --probe \"ruff check src\" --run -- ruff check --fix src
  escrow fix --contract fix.toml --attempts 3 --run";

/// Have an agent work toward a goal, and merge what the probes verify
///
/// Without --run it only previews the contract.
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
        let file = self.contract.as_deref().map(Draft::read).transpose()?.unwrap_or_default();
        Ok(file.with(Draft { goal, command: self.command, ..self.flags }))
    }
}

/// A contract that is ready to be previewed or run.
pub struct Ready {
    pub contract: Contract,
    pub profiles: Profiles,
    pub store: Store,
}

impl Ready {
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self> {
        let mut contract = Contract::new(draft, purpose)?;
        let profiles = Profiles::load(!matches!(contract.agents[..], [Agent::Command(_)]))?;
        // A preview goes ahead without an agent, and says so.
        let may_lack_agent = purpose == Purpose::Preview && contract.agents.is_empty();
        agent::choose(&mut contract, &profiles)
            .or_else(|failure| if may_lack_agent { Ok(()) } else { Err(failure) })?;
        contract.check_state(Store::locate()?.path())?;
        Ok(Self { store: open_store(Some(&contract.root))?, contract, profiles })
    }

    pub fn preview(&self) -> Result<Preview> {
        Preview::new(&self.contract, &self.profiles, &self.store)
    }

    pub(super) fn run(&self, voice: Voice) -> Result<Receipt> {
        crate::sys::signal::catch_interrupts()?;
        let Self { contract, profiles, store } = self;
        pipeline::run(
            Setting { contract, profiles, store, progress: &*voice.progress(contract.lanes().len()) },
            &Stop::new()?,
        )
    }
}

impl Args {
    pub(super) fn run(self, voice: Voice) -> Result<u8> {
        let json = self.terms.json;
        let ready = Ready::new(self.terms.draft(self.goal)?, if self.run { Purpose::Fix } else { Purpose::Preview })?;
        if self.run {
            return print_receipt(&ready.run(voice)?, json);
        }
        let preview = ready.preview()?;
        print(&if json { text::json(&preview)? } else { preview.render() + "\nNext: add --run to carry it out.\n" })
            .map(|()| 0)
    }
}
