//! What follows an interactive session: a menu of what to do with it.

use super::diff::print_patch;
use super::fix::run_with_progress;
use super::flags::Verbosity;
use super::is_interactive;
use super::output::{print, print_receipt};
use super::prompt::{self, what_now};
use crate::base::error::Failure;
use crate::base::progress::note;
use crate::commands::amendment::Amendment;
use crate::commands::apply::{Apply, apply};
use crate::commands::carry_on::{self, Continue};
use crate::commands::diff::StoredPatch;
use crate::commands::fix::PreparedRun;
use crate::commands::shell::{self, Shell};
use crate::contract::{Probe, ProbeDraft};
use crate::receipt::Receipt;
use crate::receipt::diff::BinaryFiles;
use crate::store::{Run, Store};
use anyhow::Result;
use std::ops::ControlFlow;

#[derive(Clone, Copy)]
enum Choice {
    Diff,
    Check,
    Shell,
    Apply,
    Continue,
    Keep,
    Discard,
}

const MENU: [(&str, Choice); 7] = [
    ("diff", Choice::Diff),
    ("check", Choice::Check),
    ("shell", Choice::Shell),
    ("apply", Choice::Apply),
    ("continue", Choice::Continue),
    ("keep", Choice::Keep),
    ("discard", Choice::Discard),
];

/// Carries a run out, and returns the exit code. `earlier_turn` stays locked until then.
pub fn run_and_review(
    prepared: PreparedRun,
    earlier_turn: Option<Run>,
    as_json: bool,
    verbosity: Verbosity,
) -> Result<u8> {
    let finished = run_with_progress(&prepared, verbosity)?;
    let receipt = finished.receipt.clone();
    let exit_code = print_receipt(&receipt, as_json)?;
    drop((finished, earlier_turn));
    if as_json
        || receipt.goal.is_some()
        || !is_interactive()
        || receipt.changes.is_empty()
        || receipt.interrupted
    {
        return Ok(exit_code);
    }
    let mut review = Review {
        store: prepared.store,
        receipt,
        typed_probes: Vec::new(),
        verbosity,
    };
    loop {
        // If the user leaves the menu, or it fails, the run is kept.
        let choice = what_now(&MENU).ok().flatten().unwrap_or(Choice::Keep);
        match review.carry_out(choice) {
            Ok(ControlFlow::Break(exit_code)) => return Ok(exit_code),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) if matches!(choice, Choice::Keep) => return Err(error),
            Err(error) => note(&Failure::from_error(error).describe()),
        }
    }
}

struct Review {
    store: Store,
    /// The latest.
    receipt: Receipt,
    /// What the user gave to `check`. It holds for `apply` and `continue` too.
    typed_probes: Vec<Probe>,
    verbosity: Verbosity,
}

impl Review {
    fn carry_out(&mut self, choice: Choice) -> Result<ControlFlow<u8>> {
        let id = self.receipt.run.clone();
        let mut run = self
            .store
            .find(Some(&id), || Ok(self.receipt.root.to_path_buf()))?;
        match choice {
            Choice::Diff => print_patch(&StoredPatch::load(&run, None)?, BinaryFiles::NameOnly)?,
            Choice::Shell => _ = shell::open(&self.store, &run, Shell::default())?,
            Choice::Check => {
                if self.receipt.probes.is_empty() {
                    self.typed_probes
                        .push(prompt::line("Probe", str::parse::<ProbeDraft>)?.finish(None));
                }
                self.probe(run, true)?;
            }
            Choice::Apply => {
                self.probe(run, false)?;
                if self.receipt.merged {
                    return Ok(ControlFlow::Break(self.receipt.exit_code()));
                }
            }
            Choice::Continue => {
                run.lock()?;
                let options = Continue {
                    amendment: self.amendment(),
                    ..Continue::default()
                };
                let prepared = carry_on::prepare(&self.store, &run, options)?;
                return run_and_review(prepared, Some(run), false, self.verbosity)
                    .map(ControlFlow::Break);
            }
            Choice::Keep => {
                print(&format!("Kept run {id}.\n"))?;
                return Ok(ControlFlow::Break(self.receipt.exit_code()));
            }
            Choice::Discard => {
                run.lock()?;
                self.store.remove(run)?;
                print(&format!("Discarded run {id}.\n"))?;
                return Ok(ControlFlow::Break(self.receipt.exit_code()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn amendment(&self) -> Amendment {
        Amendment {
            probes: self.typed_probes.clone(),
            ..Amendment::default()
        }
    }

    fn probe(&mut self, mut run: Run, only_checks: bool) -> Result<()> {
        run.lock()?;
        let options = Apply {
            amendment: self.amendment(),
            only_checks,
            ..Apply::default()
        };
        self.receipt =
            apply(&self.store, &[run], &options, &*self.verbosity.progress(1))?.remove(0);
        print_receipt(&self.receipt, false).map(drop)
    }
}
