//! Runs the agent once, over the changes of its last attempt if there was one.

mod brief;
mod choice;
mod launch;
mod leftovers;
mod set_up;
mod summary;

pub use brief::{MAX_FEEDBACK_BYTES, feedback};
pub use choice::{choose, installed};
pub use launch::{Launch, describe_routes, describe_set_ups};

use super::commits::{self, WrittenCommits};
use super::context::RunContext;
use super::early::EarlyRounds;
use super::obstacles::ObstacleFinder;
use super::repository::Viewer;
use super::{host_use, test_edits};
use crate::base::lines::Lines;
use crate::base::path::RelPath;
use crate::base::stop::Stop;
use crate::base::tree::Tree;
use crate::base::walk::{self, Locked, Step};
use crate::base::{file, text};
use crate::contract::Agent;
use crate::gateway::{Published, Rules};
use crate::layers::Files;
use crate::model::{
    AgentOutcome, AgentStop, BRIEF, BlockedTarget, BlockedWrite, ChangeSet, GIVE_UP, GitLeftover,
    HOME, OUTPUT, Obstacle, Tokens, Traffic,
};
use crate::plan::{Layers, Op, Plan, View};
use crate::sandbox::{Ended, Exit, Input};
use crate::store::Log;
use crate::survey::Scratch;
use anyhow::Result;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_BLOCKED_LISTED: usize = 50;

/// One turn of one lane's agent.
pub(super) struct Turn<'a> {
    pub context: &'a RunContext<'a>,
    pub launch: &'a Launch<'a>,
    pub lane: usize,
    pub attempt: usize,
    /// The name of the attempt's layer, and the start of its log's.
    pub name: &'a str,
    /// What it is told of the attempt or the turn before.
    pub feedback: &'a str,
    pub published: &'a Arc<Published>,
    pub early: &'a EarlyRounds<'a>,
    pub earlier_changes: &'a ChangeSet,
}

pub struct FinishedTurn {
    pub outcome: AgentOutcome,
    /// The layer with everything that the agent wrote to the project.
    pub upper: PathBuf,
    pub commits: Option<WrittenCommits>,
    pub blocked: Vec<BlockedWrite>,
    pub tokens: Option<Tokens>,
}

impl Turn<'_> {
    pub fn take(self, stop: &Stop) -> Result<FinishedTurn> {
        let context = self.context;
        let layers = Layers {
            blind: context.layers.blind_to_holdouts()?,
            ..context.plain_layers(Viewer::Agent, stop)?
        };
        let resumes = self.has_conversation();
        let mut plan = self.plan(&layers, resumes);
        // The earlier changes start the upper layer, so that what is sealed is always relative to the user's tree.
        context.layers.make_uppers(&plan, &layers, |upper| {
            upper.apply(self.earlier_changes, &context.blobs, Files::Copied)
        })?;
        context
            .work
            .name_layer(self.name, &Layers::upper(&layers.slot))?;
        let output = context.layers.new_output_folder()?;
        plan.add_output(&output);
        if let Some(conversation) = self.launch.conversation() {
            let folder = context.run.conversation(self.lane);
            if !folder.exists() {
                context.layers.make_folder_for_sandbox(&folder)?;
            }
            plan.add_writable(&folder, &conversation.folder.under(Path::new(HOME)));
        }
        let had_terminal = plan.terminal;
        let program = text::command(&plan.command.argv[..1]);
        self.early.agent_starts(&Layers::upper(&layers.slot));
        let (ended, traffic) = self.execute(plan, stop)?;
        self.early.agent_ends();

        let stopped = match &ended.exit {
            Exit::NotStarted(cause) => Some(AgentStop::CannotStart(format!("{program}: {cause}"))),
            // The provider may refuse the key, and the agent exit, before the supervisor has looked at `stop`.
            _ => ended
                .stopped
                .or_else(|| stop.own_reason())
                .map(AgentStop::Stopped)
                .or_else(|| reason_to_give_up(context, &output).map(AgentStop::GaveUp)),
        };
        let has_asked_nothing = self.launch.model.is_some()
            && traffic.reached.is_empty()
            && traffic.provider_error.is_none();
        let has_failed_to_resume =
            resumes && has_asked_nothing && matches!(ended.exit, Exit::Code(1..128));
        let stopped = stopped.or(has_failed_to_resume.then_some(AgentStop::CannotResume));
        let outcome = AgentOutcome {
            had_terminal,
            name: self.launch.agent.to_string(),
            exit: ended.exit.code(),
            duration_ms: ended.duration_ms,
            stopped,
            route: self.launch.report.clone(),
            obstacles: self.obstacles(&traffic),
            provider_error: traffic.provider_error,
            left_in_git: leftovers::find(context, &layers.slot),
        };
        let blocked = ended
            .blocked
            .into_iter()
            .filter_map(|path| describe_blocked(context, path));
        let blocked = blocked.take(MAX_BLOCKED_LISTED).collect();
        let upper = Layers::upper(&layers.slot);
        let commits = match leftovers::start_of_commits(&layers.slot) {
            Some(start) if outcome.left_in_git.contains(&GitLeftover::Commit) => {
                commits::write_out(context, &upper, start, stop)?
            }
            _ => None,
        };
        Ok(FinishedTurn {
            outcome,
            upper,
            commits,
            blocked,
            tokens: traffic.tokens,
        })
    }

    /// The agent's own words are not looked at, since it could ask for any folder with them.
    fn obstacles(&self, traffic: &Traffic) -> Vec<Obstacle> {
        let typed = match self.launch.agent {
            Agent::Command(argv) => &argv[..],
            Agent::Profile(_) => &[],
        };
        ObstacleFinder::new(self.context, "").of_command(typed, &traffic.refusal_reasons)
    }

    /// `escrow run` connects the user to the agent, unless there are several.
    fn is_attended(&self) -> bool {
        let contract = self.context.contract;
        contract.goal.is_none() && contract.lanes().len() == 1
    }

    fn has_conversation(&self) -> bool {
        let (Some(conversation), Ok(folder)) = (
            self.launch.conversation(),
            Tree::open(&self.context.run.conversation(self.lane)),
        ) else {
            return false;
        };
        let mut is_there = false;
        _ = walk::entries(&folder, &RelPath::ROOT, Locked::Skip, |entry| {
            is_there = conversation.files.matches(entry.path.name());
            Ok(if is_there { Step::Stop } else { Step::Enter })
        });
        is_there
    }

    fn plan(&self, layers: &Layers, resumes: bool) -> Plan {
        let contract = self.context.contract;
        let rules = brief::rules(self.context);
        let message = brief::message(contract, self.feedback);
        let whole = format!("{rules}{message}");
        // An interactive agent has the rules among its instructions, and waits for the user unless there is a message.
        let (prompt, instructions) = match contract.goal {
            Some(_) => (Some(&*whole), None),
            None if !self.launch.has_instructions() && self.launch.takes_prompt() => {
                ((!message.is_empty()).then_some(&*whole), None)
            }
            None if self.launch.takes_prompt() => (
                Some(message.trim()).filter(|text| !text.is_empty()),
                Some(&*rules),
            ),
            None => (None, Some(&*whole)),
        };
        let argv = self.launch.argv(contract, prompt, resumes);
        let mut plan = self.context.layout.plan(View::Agent, layers, &argv);
        plan.terminal =
            self.is_attended() && io::stdin().is_terminal() && io::stdout().is_terminal();
        self.launch.add_settings(contract, instructions, &mut plan);
        plan.mounts.push(Op::File {
            at: BRIEF.into(),
            text: whole,
        });

        let env = &mut plan.command.env;
        env.insert("ESCROW_BRIEF".into(), BRIEF.into());
        env.insert("ESCROW_GIVE_UP".into(), format!("{OUTPUT}/{GIVE_UP}"));
        env.insert("ESCROW_LANE".into(), self.lane.to_string());
        env.insert("ESCROW_ATTEMPT".into(), self.attempt.to_string());
        if let Some(goal) = &contract.goal {
            env.insert("ESCROW_GOAL".into(), goal.clone());
        }
        env.extend(
            contract
                .session
                .prompt
                .clone()
                .map(|prompt| ("ESCROW_PROMPT".to_owned(), prompt)),
        );
        // --env has the last word.
        env.extend(self.context.survey.tools.own_env.clone());
        plan
    }

    fn execute(&self, plan: Plan, stop: &Stop) -> Result<(Ended, Traffic)> {
        let RunContext {
            contract, progress, ..
        } = self.context;
        let log_path = self.context.run.log(&format!("{}-agent", self.name));
        let mut log = Log::new(log_path, contract.max_log());
        let mut lines = Lines::long();
        let has_terminal = plan.terminal;
        let pointers = if contract.goal.is_some() {
            self.launch.progress_pointers()
        } else {
            &[]
        };
        let mut sink = |bytes: &[u8]| {
            log.add(bytes);
            if !pointers.is_empty() {
                lines.add(bytes, |line| {
                    progress.output(self.lane, summary::of_json_line(line, pointers).as_bytes())
                });
            } else if !has_terminal {
                progress.output(self.lane, bytes);
            }
        };
        let network = Rules {
            hosts: contract.allow_hosts.clone(),
            private_hosts: contract.allow_private_hosts.clone(),
            forward: contract.forward.clone(),
            model: self.launch.model.clone(),
            names_refusals: true,
            published: self.published.clone(),
            later: Some(self.context.executor.later.clone()),
            allow_command: Some(format!("escrow allow {}", self.context.run.id())),
        };
        let input = if self.is_attended() {
            Input::Piped
        } else {
            Input::Nothing
        };
        let executed = self
            .context
            .executor
            .run(plan, network, input, stop, &mut sink);
        log.finish(|_| false);
        executed
    }
}

fn reason_to_give_up(context: &RunContext<'_>, output: &Path) -> Option<String> {
    const MAX_READ_BYTES: u64 = 1 << 20;
    const MAX_REASON_CHARACTERS: usize = 2000;
    let written = file::head_of_regular(&output.join(GIVE_UP), MAX_READ_BYTES).ok()?;
    let reason = text::output(&context.executor.redactors().redact_whole(&written));
    let words: Vec<_> = reason.split_whitespace().collect();
    if words.is_empty() {
        return Some("it gave no reason".to_owned());
    }
    Some(
        words
            .join(" ")
            .chars()
            .take(MAX_REASON_CHARACTERS)
            .collect(),
    )
}

/// `None` for a write that only a tool would make, to its own cache or build folder.
fn describe_blocked(context: &RunContext<'_>, path: RelPath) -> Option<BlockedWrite> {
    let zones = &context.survey.zones;
    let real = path.under(&context.contract.root).symlink_metadata().ok();
    let is_folder = real.as_ref().is_some_and(|metadata| metadata.is_dir());
    let target = if zones.mask_over(&path).is_some() {
        BlockedTarget::Hidden
    } else if path.is_in_any(&context.contract.protect)
        || (zones.is_protected(&path) && context.contract.untrusted)
    {
        BlockedTarget::Protected
    } else if zones.is_protected(&path) {
        BlockedTarget::RunByHost
    } else if zones
        .scratch_over(&path, is_folder)
        .is_some_and(|scratch| scratch != Scratch::Named)
    {
        return None;
    } else if real.is_none() {
        BlockedTarget::New
    } else if test_edits::would_go_unchecked(context, &path)
        || host_use::is_used_by_host(context, &path)
    {
        BlockedTarget::Checked
    } else if context.contract.scope.contains(&path) {
        BlockedTarget::Scope
    } else if zones.scratch_over(&path, is_folder).is_some() {
        BlockedTarget::Ignored
    } else {
        BlockedTarget::Existing
    };
    Some(BlockedWrite { path, target })
}
