//! The command line: one file for each command, which parses, calls and prints.

mod apply;
mod completions;
mod diff;
mod discard;
mod doctor;
mod export;
mod fix;
mod form;
mod gc;
mod import;
mod list;
mod mcp;
mod profile;
mod progress;
mod run;
mod schema;
mod show;
mod suggest;
mod undo;

use crate::base::error::{Failure, FailureKind};
use crate::base::progress::{Progress, Silent, note};
use crate::base::text;
use crate::contract::Place;
use crate::merge;
use crate::receipt::{self, Receipt};
use crate::store::{Run, Store};
use anyhow::Result;
use clap::{Parser, Subcommand};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  escrow fix \"100 units should price as bulk\" --scope pricing --probe \"pytest -q\" --agent claude --run
  escrow run --agent claude      work with an agent, then review what it changed
  escrow diff                    the changes of this project's latest run
  escrow undo                    take its merge back

Exit codes:
  0 verified or already satisfied   1 not verified   2 the agent failed   3 bad input
  4 this host cannot sandbox        5 an I/O error   130 interrupted";

/// Runs an untrusted coding agent in a sandbox, and merges its changes only when probes prove them.
#[derive(Parser)]
#[command(name = "escrow", version, after_help = EXAMPLES, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    verbosity: Verbosity,
}

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
struct Verbosity {
    /// Print no progress and none of the agent's output
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print each step with its time
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Fix(Box<fix::Args>),
    Run(Box<run::Args>),
    List(list::Args),
    Show(show::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    Undo(undo::Args),
    Discard(discard::Args),
    Gc(gc::Args),
    Suggest(suggest::Args),
    Export(export::Args),
    Import(import::Args),
    Mcp(Box<mcp::Args>),
    Profile(profile::Args),
    Doctor(doctor::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let Cli { command, verbosity } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            // The message repeats what was typed, which may hold anything.
            note(error.render().to_string().trim_end());
            return ExitCode::from(FailureKind::Usage as u8);
        }
        Err(help) => {
            return help
                .print()
                .map_or(ExitCode::SUCCESS, |()| ExitCode::SUCCESS);
        }
    };
    let result = match command {
        Command::Fix(args) => args.run(verbosity),
        Command::Run(args) => args.run(verbosity),
        Command::List(args) => args.run(),
        Command::Show(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Apply(args) => args.run(verbosity),
        Command::Undo(args) => args.run(),
        Command::Discard(args) => args.run(),
        Command::Gc(args) => args.run(),
        Command::Suggest(args) => args.run(),
        Command::Export(args) => args.run(),
        Command::Import(args) => args.run(),
        Command::Mcp(args) => args.run(),
        Command::Profile(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Schema(args) => args.run(),
        Command::Completions(args) => args.run(),
    };
    ExitCode::from(
        result
            .map_err(Failure::from_error)
            .unwrap_or_else(|failure| {
                note(&failure.describe());
                failure.kind as u8
            }),
    )
}

impl Verbosity {
    fn progress(self, lanes: usize) -> Box<dyn Progress> {
        if self.quiet {
            Box::new(Silent)
        } else {
            Box::new(progress::Stderr::new(lanes, self.verbose))
        }
    }
}

/// Whether there is a person to ask. In a pipe, escrow never prompts.
fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
}

/// A reader that has had enough is no error, and leaves the exit code as it is.
fn unless_closed(written: io::Result<()>) -> Result<()> {
    Ok(written.or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(error)
        }
    })?)
}

/// Prints to standard output, with colours only where they are wanted.
fn print(text: &str) -> Result<()> {
    // Standard output is line-buffered, and would take one system call for each line.
    let mut bytes = anstream::AutoStream::new(
        Vec::with_capacity(text.len()),
        anstream::AutoStream::choice(&io::stdout()),
    );
    bytes.write_all(text.as_bytes())?;
    let mut out = io::stdout().lock();
    unless_closed(
        out.write_all(&bytes.into_inner())
            .and_then(|()| out.flush()),
    )
}

/// Prints a receipt, and returns the exit code that goes with it.
fn print_receipt(receipt: &Receipt, json: bool) -> Result<u8> {
    // The run is over and stored, so the exit code stays its own even if the receipt cannot be written.
    if let Err(error) = print(&if json {
        text::json(receipt)?
    } else {
        receipt::text::render(receipt)
    }) {
        note(&format!(
            "error: cannot print the receipt: {error}\nhint: escrow show {} prints it",
            receipt.run
        ));
    }
    Ok(receipt.exit_code())
}

/// The state folder, once every merge that was cut off is settled.
fn open_store(root: Option<&std::path::Path>) -> Result<Store> {
    let store = Store::locate()?;
    merge::recover(&store, root)?;
    Ok(store)
}

/// Names a stored run.
#[derive(clap::Args)]
struct RunSelector {
    /// A run's id, or the start of one [default: this project's latest]
    run: Option<String>,
    /// The project whose latest run is meant
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl RunSelector {
    fn open(&self) -> Result<(Store, Run)> {
        let root = Place::find(self.root.as_deref()).map(|place| place.root);
        let store = open_store(root.as_deref().ok())?;
        let run = store.find(self.run.as_deref(), || root)?;
        Ok((store, run))
    }

    /// For a command that changes the run. Its project may be another than the current one.
    fn open_locked(&self) -> Result<(Store, Run)> {
        let (store, mut run) = self.open()?;
        run.lock()?;
        merge::recover(
            &store,
            run.status().ok().as_ref().map(|status| &*status.root),
        )?;
        Ok((store, run))
    }
}
