//! Runs a command of the user's on the project plus some changes, under the probes' guards. Its writes are thrown away.

use super::context::RunContext;
use super::probes;
use crate::base::error::Failure;
use crate::base::progress::note;
use crate::base::stop::Stop;
use crate::base::text;
use crate::gateway::{Published, Rules};
use crate::model::ChangeSet;
use crate::plan::View;
use crate::sandbox::{Exit, Input};
use anyhow::{Result, bail};
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

/// Returns the command's exit code.
pub fn open(context: &RunContext<'_>, changes: &ChangeSet, argv: &[String]) -> Result<u8> {
    let contract = context.contract;
    let stop = Stop::new()?;
    let network = Rules {
        forward: contract.forward.clone(),
        published: Arc::new(Published::take(&contract.session.publish)?),
        ..Rules::default()
    };
    let layers = probes::layers_for(context, changes, &stop)?;
    let mut plan = context.layout.plan(View::WritableProbe, &layers, argv);
    plan.command.env = context.layout.plain_probe_environment(&plan.command.cwd);
    let is_shown = io::stdout().is_terminal();
    let has_terminal = is_shown && io::stdin().is_terminal();
    plan.terminal = has_terminal;
    context.layers.make_uppers(&plan, &layers, |_| Ok(()))?;

    let mut print = |bytes: &[u8]| {
        let mut stdout = io::stdout();
        // A terminal of its own is passed through by the sandbox.
        _ = match (has_terminal, is_shown) {
            (true, _) => Ok(()),
            (false, true) => stdout.write_all(text::output(bytes).as_bytes()),
            (false, false) => stdout.write_all(bytes),
        };
        _ = stdout.flush();
    };
    let (ended, _) = context
        .executor
        .run(plan, network, Input::Piped, &stop, &mut print)?;
    if let Exit::NotStarted(cause) = &ended.exit {
        bail!(Failure::usage(format!(
            "cannot start {}: {cause}",
            text::command(&argv[..1])
        )));
    }
    if let Some(reason) = ended.stopped {
        note(&format!("escrow: the shell was ended: {reason}"));
    }
    Ok(ended.exit.code().unwrap_or_default() as u8)
}
