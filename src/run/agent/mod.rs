//! Runs the agent once, over the last candidate if there is one.

mod brief;
mod launch;
mod leftovers;

pub use brief::{brief, feedback};
pub use launch::{Launch, choose, installed};

use crate::base::lines::Lines;
use crate::base::path::RelPath;
use crate::base::stop::{Reason, Stop};
use crate::gateway::Rules;
use crate::layers::Files;
use crate::model::BRIEF;
use crate::model::Traffic;
use crate::model::{ChangeSet, PathNote};
use crate::plan::{Layers, Op, View};
use crate::receipt::AgentReport;
use crate::run::context::RunContext;
use crate::sandbox::{Exit, Input};
use crate::store::Log;
use crate::survey::Scratch;
use anyhow::Result;
use std::io::IsTerminal;
use std::path::PathBuf;

const MAX_BLOCKED: usize = 50;

/// One turn of one lane's agent.
pub struct Turn<'a> {
    pub stage: &'a RunContext<'a>,
    pub launch: &'a Launch<'a>,
    pub lane: usize,
    pub attempt: usize,
    /// Starts the name of the log.
    pub name: &'a str,
    pub brief: String,
    pub on_top_of: &'a ChangeSet,
}

pub struct Worked {
    pub report: AgentReport,
    pub stopped: Option<Reason>,
    pub upper: PathBuf,
    pub blocked: Vec<PathNote>,
    pub traffic: Traffic,
}

impl Turn<'_> {
    pub fn take(self, stop: &Stop) -> Result<Worked> {
        let Self {
            stage,
            launch,
            lane,
            ..
        } = self;
        let contract = stage.contract;
        let layers = Layers {
            slot: stage.work.slot(),
            blind: stage.blind_to_holdouts()?,
            ..stage.layers()
        };
        // `escrow run` talks to the user, unless several agents would.
        let is_attended = contract.goal.is_none() && contract.lanes().len() == 1;
        let terminal =
            is_attended && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let mut plan = stage
            .layout
            .plan(View::Agent, &layers, &launch.argv(contract, &self.brief));
        plan.terminal = terminal;
        plan.mounts.push(Op::File {
            at: BRIEF.into(),
            text: self.brief,
        });
        launch.furnish(contract, &mut plan);
        let own = [
            ("ESCROW_BRIEF", BRIEF.to_owned()),
            ("ESCROW_LANE", lane.to_string()),
            ("ESCROW_ATTEMPT", self.attempt.to_string()),
        ];
        plan.command.env.extend(
            own.into_iter()
                .chain(contract.goal.clone().map(|goal| ("ESCROW_GOAL", goal)))
                .map(|(name, value)| (name.to_owned(), value)),
        );
        plan.command.env.extend(
            stage
                .survey
                .tools
                .own_env
                .iter()
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        // The last candidate starts the upper layer, so that what is sealed is always relative to the user's tree.
        stage.make_uppers(&plan, &layers, |layer| {
            layer.apply(self.on_top_of, &stage.blobs, Files::Copied)
        })?;

        let (mut log, mut lines) = (
            Log::new(
                stage.run.log(&format!("{}-agent", self.name)),
                contract.max_log(),
            ),
            Lines::long(),
        );
        let mut sink = |bytes: &[u8]| {
            log.add(bytes);
            match launch.prints_json() && contract.goal.is_some() {
                _ if terminal => {}
                true => lines.add(bytes, |line| {
                    stage
                        .progress
                        .output(lane, launch.summarize(line).as_bytes())
                }),
                false => stage.progress.output(lane, bytes),
            }
        };
        let rules = Rules {
            hosts: contract.allow_hosts.clone(),
            forward: contract.forward.clone(),
            model: launch.model.clone(),
        };
        let input = if is_attended {
            Input::Piped
        } else {
            Input::Nothing
        };
        let (ended, traffic) = stage.execute(
            plan,
            rules,
            input,
            stop,
            || stage.note_agent_started(),
            &mut sink,
        )?;
        log.finish(|_| false);

        let stopped = match &ended.exit {
            Exit::NotStarted(cause) => Some(Reason::Limit(format!("it could not start: {cause}"))),
            // The key may be refused, and the agent gone, before the supervisor looks.
            _ => ended.stopped.clone().or_else(|| stop.own_reason()),
        };
        let report = AgentReport {
            name: launch.agent.to_string(),
            exit: ended.exit.code(),
            duration_ms: ended.duration_ms,
            stopped: stopped.as_ref().map(Reason::to_string),
            provider_error: traffic.provider_error.clone(),
            left_in_git: leftovers::find(stage, &layers.slot),
        };
        let blocked = ended
            .blocked
            .into_iter()
            .filter_map(|path| describe_blocked(stage, path))
            .take(MAX_BLOCKED)
            .collect();
        Ok(Worked {
            report,
            stopped,
            upper: Layers::upper(&layers.slot),
            blocked,
            traffic,
        })
    }
}

/// The reason of a blocked write to a path that does not exist. Editors make such files in order to save another.
pub const NEW_FILE: &str = "a new file";

fn describe_blocked(stage: &RunContext, path: RelPath) -> Option<PathNote> {
    let (zones, real) = (
        &stage.survey.zones,
        path.under(&stage.contract.root).symlink_metadata(),
    );
    match zones.scratch_over(&path, real.as_ref().is_ok_and(|meta| meta.is_dir())) {
        _ if zones.mask_over(&path).is_some() => Some(PathNote::new(path, "hidden")),
        _ if zones.is_protected(&path) => Some(PathNote::new(path, "protected")),
        Some(Scratch::Cache | Scratch::Git | Scratch::Dependency | Scratch::Build) => None,
        _ if real.is_err() => Some(PathNote::new(path, NEW_FILE)),
        _ => Some(path.into()),
    }
}
