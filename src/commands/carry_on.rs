//! `escrow continue`: another turn of a stored run, from its files and its conversation.

use super::amendment::Amendment;
use super::fix::PreparedRun;
use super::{defaults, stored};
use crate::base::error::Failure;
use crate::base::path::RelPath;
use crate::contract::{Agent, Purpose};
use crate::model::{RunState, Verdict};
use crate::run::agent;
use crate::run::earlier::EarlierTurn;
use crate::run::record::Record;
use crate::store::{Run, Store};
use anyhow::{Result, bail};
use std::path::PathBuf;

#[derive(Default)]
pub struct Continue {
    /// The project, if it is no longer where the run was made.
    pub root: Option<PathBuf>,
    pub lane: Option<usize>,
    /// The turn to go back to.
    pub from: Option<usize>,
    pub instruction: Option<String>,
    /// Another agent than the run's.
    pub command: Vec<String>,
    pub model: Option<String>,
    pub scope: Vec<RelPath>,
    pub publish: Vec<u16>,
    pub amendment: Amendment,
    pub hold: bool,
    /// Whether to leave the conversation behind.
    pub fresh: bool,
}

/// `latest` is the run's latest turn, and must stay locked while the new one runs.
pub fn prepare(store: &Store, latest: &Run, options: Continue) -> Result<PreparedRun> {
    let id = latest.id();
    let turns = store.turns(id)?.len();
    let run = store.turn(id, options.from.unwrap_or(turns))?;
    let latest_state = latest.status()?.state;
    if latest_state.is_merged() && run.name() != latest.name() {
        let failure = Failure::refused(format!("a later turn of run {id} is in the project"));
        bail!(failure.hint(format!(
            "escrow undo {id} takes it back, and --from then works"
        )));
    }
    let (mut record, status) = Record::load(&run)?;
    record.contract.root = stored::project_of(latest, options.root.as_deref())?
        .root
        .into();
    let number = options.lane.unwrap_or(status.lane);
    let mut lane = record.lane(number)?.clone();
    lane.changes = record.pending_changes(&status, number)?;
    lane.commits.retain(|_| !status.state.is_merged());
    lane.change_sets()
        .try_for_each(|changes| run.verify_files(changes))?;

    let mut contract = options.amendment.applied_to(&record.contract)?;
    let earlier_agent = record.contract.lanes().get(number - 1).copied().cloned();
    let is_same_agent = options.command.is_empty();
    contract.agents = Vec::from_iter(if is_same_agent {
        earlier_agent
    } else {
        Some(Agent::Command(options.command))
    });
    contract.race = 1;
    contract.model = options.model.or(contract.model);
    contract.widen_scope(&options.scope);
    // A merged run keeps its id for its undo, and what follows it is a new run.
    contract.session.earlier_turns = if latest_state.is_merged() { 0 } else { turns };
    if latest_state == RunState::Branched {
        contract.branch = None;
        contract.hold = true;
    }
    let session = &mut contract.session;
    session.prompt = options.instruction;
    if latest_state == RunState::Merged && contract.goal.is_some() && session.prompt.is_some() {
        contract.goal = session.prompt.take();
    }
    contract.hold |= options.hold;
    session.fresh |= options.fresh;
    session.publish.extend(
        options
            .publish
            .iter()
            .filter(|port| !record.contract.session.publish.contains(port)),
    );
    if !is_same_agent {
        session.agent_args.clear();
        session.mcp.clear();
    }
    defaults::restrict(&mut contract)?;
    contract.check_values()?;
    contract.check_paths()?;

    let receipt = record.receipt(&run, &status, number)?;
    let is_news = !matches!(receipt.verdict, Verdict::Unverified | Verdict::Interrupted)
        || contract.goal.is_some();
    let feedback = if contract.session.prompt.is_none() && is_news && !status.state.is_merged() {
        agent::feedback(&contract, receipt.verdict, &receipt.clone().into_facts())
    } else {
        String::new()
    };
    let conversation = (is_same_agent && !options.fresh).then(|| run.conversation(number));
    let mut prepared = PreparedRun::of(contract, Purpose::Fix)?;
    prepared.earlier = Some(EarlierTurn {
        run,
        lane,
        conversation,
        feedback,
    });
    Ok(prepared)
}
