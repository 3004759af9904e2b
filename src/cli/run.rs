//! `escrow run`

use super::diff::print_patch;
use super::fix::run_with_progress;
use super::flags::{ContractFlags, Verbosity};
use super::is_interactive;
use super::output::{print, print_receipt};
use super::prompt::what_now;
use crate::base::error::Failure;
use crate::commands::apply::{Apply, apply};
use crate::commands::diff::StoredPatch;
use crate::commands::fix::PreparedRun;
use crate::contract::Purpose;
use crate::receipt::Receipt;
use crate::receipt::diff::BinaryFiles;
use crate::store::Store;
use anyhow::{Result, bail};

const EXAMPLES: &str = "\
Examples:
  escrow run --agent claude
  escrow run --scope src -- sh";

/// Work with an agent in the sandbox, then review what it changed
///
/// The scope defaults to the current folder. Nothing merges until you apply it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    contract: ContractFlags,
}

impl Args {
    pub fn run(self, verbosity: Verbosity) -> Result<u8> {
        let as_json = self.contract.json;
        let draft = self.contract.into_draft(None)?;
        if draft.goal.is_some() {
            let failure = Failure::usage("the contract has a goal, and escrow run takes none");
            bail!(failure.hint("use escrow fix --hold"));
        }
        let prepared = PreparedRun::new(draft, Purpose::Explore)?;
        let finished = run_with_progress(&prepared, verbosity)?;
        let receipt = &finished.receipt;
        let exit_code = print_receipt(receipt, as_json)?;

        if as_json || !is_interactive() || receipt.changes.is_empty() || receipt.interrupted {
            return Ok(exit_code);
        }
        review(&prepared.store, receipt, verbosity)
    }
}

#[derive(Clone, Copy)]
enum ReviewChoice {
    Diff,
    Apply,
    Keep,
    Discard,
}

const REVIEW_MENU: [(&str, ReviewChoice); 4] = [
    ("diff", ReviewChoice::Diff),
    ("apply", ReviewChoice::Apply),
    ("keep", ReviewChoice::Keep),
    ("discard", ReviewChoice::Discard),
];

/// Asks what is to become of the run, and returns the exit code.
fn review(store: &Store, receipt: &Receipt, verbosity: Verbosity) -> Result<u8> {
    let mut run = store.find(Some(&receipt.run), || Ok(receipt.root.to_path_buf()))?;
    loop {
        // If the user leaves the menu, or it fails, the run is kept.
        let choice = what_now(&REVIEW_MENU).ok().flatten();
        match choice.unwrap_or(ReviewChoice::Keep) {
            ReviewChoice::Diff => {
                let patch = StoredPatch::load(&run, Some(receipt.lane))?;
                print_patch(&patch, BinaryFiles::NameOnly)?;
            }
            ReviewChoice::Apply => {
                run.lock()?;
                let applied = apply(store, &[run], &Apply::default(), &*verbosity.progress(1))?;
                return print_receipt(&applied[0], false);
            }
            ReviewChoice::Keep => {
                print(&format!("Kept run {}.\n", receipt.run))?;
                return Ok(receipt.exit_code());
            }
            ReviewChoice::Discard => {
                run.lock()?;
                store.remove(run)?;
                print(&format!("Discarded run {}.\n", receipt.run))?;
                return Ok(receipt.exit_code());
            }
        }
    }
}
