//! `escrow run`

use super::flags::{ContractFlags, Verbosity};
use super::review::run_and_review;
use crate::base::error::Failure;
use crate::commands::fix::PreparedRun;
use crate::contract::{Draft, Purpose};
use anyhow::{Result, bail};

const EXAMPLES: &str = "\
Examples:
  escrow run --agent claude
  escrow run \"add a dark theme\" --publish 5173
  escrow run --scope src -- sh";

/// Work with an agent in the sandbox, then review what it changed
///
/// The scope defaults to the current folder. Nothing merges until you apply it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The first thing to say to the agent
    prompt: Option<String>,
    #[command(flatten)]
    contract: ContractFlags,
}

impl Args {
    pub fn run(self, verbosity: Verbosity) -> Result<u8> {
        let as_json = self.contract.json;
        // These defaults are meant for runs that nobody attends.
        let for_session = |defaults| Draft {
            goal: None,
            attempts: None,
            race: None,
            branch: None,
            ..defaults
        };
        let draft = Draft {
            prompt: self.prompt,
            ..self.contract.into_draft(None, for_session)?
        };
        if draft.goal.is_some() || draft.branch.is_some() {
            let failure =
                Failure::usage("the contract has a goal or a branch, and escrow run takes none");
            bail!(failure.hint("use escrow fix --hold, or escrow apply --branch afterwards"));
        }
        run_and_review(
            PreparedRun::new(draft, Purpose::Explore)?,
            None,
            as_json,
            verbosity,
        )
    }
}
