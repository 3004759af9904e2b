//! `escrow run`

use super::fix::{Terms, carry_out};
use super::{Verbosity, diff, is_attended, print, print_receipt};
use crate::base::error::Failure;
use crate::commands::apply::{Apply, apply};
use crate::commands::fix::PreparedRun;
use crate::contract::Purpose;
use crate::run::record::Record;
use anyhow::Result;

const EXAMPLES: &str = "\
Examples:
  escrow run --agent claude
  escrow run --scope src -- sh";

/// WorkFolder with an agent in the sandbox, then review what it changed
///
/// The scope defaults to the current folder. Nothing merges until you apply it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    terms: Terms,
}

impl Args {
    pub(super) fn run(self, verbosity: Verbosity) -> Result<u8> {
        let json = self.terms.json;
        let draft = self.terms.draft(None)?;
        if draft.goal.is_some() {
            return Err(
                Failure::usage("the contract has a goal, and escrow run takes none")
                    .hint("use escrow fix --hold")
                    .into(),
            );
        }
        let ready = PreparedRun::new(draft, Purpose::Explore)?;
        let finished = carry_out(&ready, verbosity)?;
        let receipt = &finished.receipt;
        let code = print_receipt(receipt, json)?;

        if json || !is_attended() || receipt.changes.is_empty() || receipt.interrupted {
            return Ok(code);
        }
        let (store, mut run) = (
            &ready.store,
            ready
                .store
                .find(Some(&receipt.run), || Ok(receipt.root.to_path_buf()))?,
        );
        loop {
            let choices = dialoguer::Select::new()
                .with_prompt("What now?")
                .items(["diff", "apply", "keep", "discard"])
                .default(0);
            match choices.interact_opt() {
                Ok(Some(0)) => {
                    diff::print_patch(&run, Record::load(&run)?.0.lane(receipt.lane)?, false)?
                }
                Ok(Some(1)) => {
                    return run.lock().and_then(|()| {
                        print_receipt(
                            &apply(store, &run, &Apply::default(), &*verbosity.progress(1))?,
                            false,
                        )
                    });
                }
                Ok(Some(3)) => {
                    run.lock()?;
                    store.remove(run)?;
                    return print(&format!("Discarded run {}.\n", receipt.run)).map(|()| code);
                }
                _ => return print(&format!("Kept run {}.\n", receipt.run)).map(|()| code),
            }
        }
    }
}
