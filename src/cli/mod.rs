//! The command line: one file for each command, which parses, calls and prints.

mod allow;
mod amendment_flags;
mod apply;
mod carry_on;
mod completions;
mod diff;
mod discard;
mod doctor;
mod export;
mod fix;
mod flags;
mod form;
mod gc;
mod import;
mod list;
mod mcp;
mod output;
mod probe_flags;
mod profile;
mod progress;
mod prompt;
mod queue;
mod review;
mod run;
mod schema;
mod shell;
mod show;
mod suggest;
mod trust;
mod undo;

use crate::base::error::{Failure, FailureKind};
use crate::base::progress::note;
use crate::base::stderr;
use anyhow::Result;
use clap::{Parser, Subcommand};
use flags::Verbosity;
use rustix::fs::Mode;
use rustix::process::umask;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

/// The exit code of a command that did what was asked.
const SUCCESS: u8 = 0;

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

#[derive(Subcommand)]
enum Command {
    Fix(Box<fix::Args>),
    Run(Box<run::Args>),
    Continue(Box<carry_on::Args>),
    List(list::Args),
    Show(show::Args),
    Diff(diff::Args),
    Shell(shell::Args),
    Allow(allow::Args),
    Apply(Box<apply::Args>),
    Undo(undo::Args),
    Discard(discard::Args),
    Trust(trust::Args),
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

impl Command {
    /// Returns the exit code.
    fn run(self, verbosity: Verbosity) -> Result<u8> {
        match self {
            Self::Fix(args) => args.run(verbosity),
            Self::Run(args) => args.run(verbosity),
            Self::Continue(args) => args.run(verbosity),
            Self::Shell(args) => args.run(),
            Self::Allow(args) => args.run(),
            Self::Trust(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Show(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Apply(args) => args.run(verbosity),
            Self::Undo(args) => args.run(),
            Self::Discard(args) => args.run(),
            Self::Gc(args) => args.run(),
            Self::Suggest(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Mcp(args) => args.run(),
            Self::Profile(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Schema(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

pub fn main() -> ExitCode {
    keep_owner_access();
    let exit_code = parse_and_run();
    stderr::flush();
    exit_code
}

fn parse_and_run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            // The message repeats what was typed, and `note` makes any control characters in it harmless.
            note(error.render().to_string().trim_end());
            return ExitCode::from(FailureKind::Usage as u8);
        }
        Err(help_or_version) => {
            _ = help_or_version.print();
            return ExitCode::SUCCESS;
        }
    };
    match cli.command.run(cli.verbosity) {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            let failure = Failure::from_error(error);
            note(&failure.describe());
            ExitCode::from(failure.kind as u8)
        }
    }
}

/// Under a umask such as 0177, escrow could not enter the folders that it makes. What it denies to others stays.
fn keep_owner_access() {
    let not_owner = Mode::RWXG | Mode::RWXO;
    umask(umask(not_owner) & not_owner);
}

/// Whether there is a person to ask. In a pipe, escrow never prompts.
fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
}
