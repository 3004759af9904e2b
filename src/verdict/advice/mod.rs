//! The receipt's next action.
//!
//! It names every failed probe, never advises a commit for work that is not merged, and never names a file that the
//! user has changed themselves.

mod flags;
mod sandbox;

use super::{Decision, decide};
use crate::base::path::{self, RelPath};
use crate::base::text;
use crate::model::{
    AgentStop, Facts, Finding, ProbeReason, ProbeResult, ProbeStatus, RunState, Verdict,
};
use std::collections::BTreeSet;

/// For a run that has been merged, whether or not it was undone since. `None` for any other.
///
/// `lane` is given where the run has several.
pub fn next_action_after_merge(
    state: RunState,
    verdict: Verdict,
    run: &str,
    lane: Option<usize>,
    removes_uncommitted: bool,
) -> Option<String> {
    let undo = format!("`escrow undo {run}`");
    match state {
        RunState::Held | RunState::Empty | RunState::Branched | RunState::Running => None,
        RunState::Undone => Some(format!(
            "this run was undone. `escrow apply {}` merges it again.",
            select(run, lane)
        )),
        RunState::PartlyMerged if removes_uncommitted => Some(format!(
            "`escrow apply {run} --only PATH` merges more; leave out your uncommitted work, listed above. {undo} takes this part back."
        )),
        RunState::PartlyMerged => Some(format!(
            "`escrow apply {run}` merges the rest, and {undo} takes this part back."
        )),
        RunState::Merged if verdict == Verdict::Verified => Some(format!(
            "review with `escrow diff {run}`, then commit. {undo} takes it back."
        )),
        RunState::Merged => Some(format!(
            "test it yourself, since no probe vouches for it. {undo} takes it back."
        )),
    }
}

/// For a run that is not merged. Paths are spelled for someone who stands in `cwd`.
pub fn next_action(facts: &Facts, run: &str, cwd: &RelPath) -> String {
    if let Some(branch) = &facts.branch {
        let [remote, name] = [&branch.remote, &branch.name].map(|name| text::word(name.as_bytes()));
        return format!("push it with `git push -u {remote} {name}`.");
    }
    let has_other_lanes = facts
        .attempts
        .iter()
        .any(|attempt| attempt.lane != facts.lane);
    let user = &facts.user_changes;
    let selected = select(run, has_other_lanes.then_some(facts.lane));
    let to_branch = facts
        .wanted_branch
        .as_ref()
        .map(|name| format!("--branch {}", text::word(name.as_bytes())));
    let earlier_flags = facts
        .applied
        .iter()
        .flat_map(|applied| &applied.flags)
        .chain(&to_branch);
    let adviser = Adviser {
        facts,
        run,
        apply: earlier_flags.fold(format!("escrow apply {selected}"), |line, flag| {
            format!("{line} {flag}")
        }),
        selected,
        cwd,
        users_paths: user
            .pre_existing
            .iter()
            .chain(&user.concurrent)
            .chain(&facts.conflicts)
            .collect(),
    };
    let decision = decide(facts);
    let around_obstacles = adviser.around_obstacles(decision);
    let is_explained = around_obstacles.is_some();
    let mut sentences = vec![around_obstacles.unwrap_or_else(|| adviser.main_step(decision))];
    if facts.was_probed_on_branch && matches!(decision, Decision::Conflict | Decision::ProbeFailed)
    {
        let apply = &adviser.apply;
        sentences.insert(0, format!("the branch lacks your uncommitted work: if the change needs that, commit it and use `{apply}`. Otherwise,"));
    }
    sentences.extend(adviser.lasting_obstacles());
    if decision != Decision::Doubt && !facts.losses().is_empty() {
        sentences
            .push("With `--only PATH`, a merge can leave your uncommitted work as it is.".into());
    }
    sentences.extend(adviser.setup());
    sentences.extend(adviser.failing_probes());
    sentences.extend(adviser.old_failures());
    // A bundle's list of refused writes is the sender's word.
    let may_lack_scope = matches!(decision.verdict(), Verdict::Failed | Verdict::AgentFailed)
        || (decision == Decision::Doubt && facts.findings.contains(&Finding::OnlyRefusedWrites));
    if may_lack_scope && facts.origin.is_none() {
        sentences.extend(adviser.wider_scope());
        sentences.extend(adviser.more_scratch());
    }
    if facts.origin.is_none() && !is_explained && decision.verdict() > Verdict::Conflict {
        sentences.extend(adviser.reveal());
    }
    sentences.join(" ")
}

/// The arguments that name a run, or one of its lanes.
fn select(run: &str, lane: Option<usize>) -> String {
    match lane {
        Some(lane) => format!("{run} --lane {lane}"),
        None => run.to_owned(),
    }
}

struct Adviser<'a> {
    facts: &'a Facts,
    run: &'a str,
    /// The run and its lane, as arguments.
    selected: String,
    /// The command that probes the run again, with the flags of the `apply` that this receipt is of.
    apply: String,
    cwd: &'a RelPath,
    users_paths: BTreeSet<&'a RelPath>,
}

impl Adviser<'_> {
    fn main_step(&self, decision: Decision) -> String {
        let diff = format!("`escrow diff {}`", self.selected);
        let apply = format!("`{}`", self.apply);
        let logs = format!("`escrow show {} --logs`", self.run);
        let has_changes = !self.facts.changes.is_empty();
        let go_on = self.go_on_with("");
        match decision {
            Decision::StillRunning => format!("{diff} shows the changes so far, and `escrow shell {}` lets you try them.", self.selected),
            Decision::ProbesPassed => format!("review with {diff}, then merge with {apply}."),
            Decision::NothingChanged if self.facts.applied.is_some() => format!("there is nothing to land. `escrow discard {}` deletes the run.", self.run),
            Decision::NothingChanged => {
                "check that the goal describes a real gap, and that a probe fails while the gap is there.".into()
            }
            Decision::Interrupted if self.facts.uncollected => {
                format!("see how far the agent got with {diff}. {apply} probes and merges that.")
            }
            Decision::Doubt if !self.facts.losses().is_empty() => {
                format!("read {diff}. `{} --only PATH` merges a part, and leaves the rest of your work as it is.", self.apply)
            }
            Decision::Doubt if !has_changes && !self.facts.findings.contains(&Finding::OnlyDiscardedEdits) => {
                format!("see what the agent tried with {logs}, and go on with {go_on}.")
            }
            Decision::Doubt if has_changes => {
                format!("read {diff}, with the reasons above in mind. If that is right, merge with {apply}.")
            }
            Decision::Doubt => match self.scope_flags(self.facts.lost_edits().into_iter().cloned()) {
                Some(flags) => format!("if the discarded edits are the fix, go on with {}.", self.go_on_with(&flags)),
                None => format!("if the discarded edits are the fix, name them in {}.", self.go_on_with("--scope PATH")),
            },
            Decision::Conflict => {
                format!("{go_on} gives the agent both sides to merge, and {apply} works once the other side is gone. {diff} shows this run's work.")
            }
            Decision::Violation if has_changes => {
                format!("read {diff}, which leaves the violations out. {apply} probes and merges only that.")
            }
            Decision::Violation => format!("see what the agent was up to with {logs}. {go_on} has it try again."),
            Decision::NoProbes | Decision::Forced if has_changes => {
                format!("review with {diff}, then check and merge with `{} --probe CMD`.", self.apply)
            }
            Decision::NoProbes | Decision::Forced => "nothing to do: the agent changed nothing.".into(),
            Decision::ProbeSkipped => self.after_skipped_probe(&apply),
            Decision::ProbeFailed => match self.facts.probes.iter().position(ProbeResult::never_got_to_a_test) {
                Some(index) if has_changes => format!("read the output with {logs}. {go_on} gives it to the agent. If the probe is mistyped, `{} --replace-probe {} --probe CMD` checks the same changes.", self.apply, index + 1),
                _ => format!("read the output with {logs}. {go_on} gives it to the agent."),
            },
            Decision::AgentGaveUp if has_changes && self.wider_scope().is_some() => {
                format!("the agent may have stopped half-way; {diff} shows how far it got, and {go_on} carries on.")
            }
            Decision::AgentDidNotFinish if self.facts.agent.stopped == Some(AgentStop::CannotResume) => self.without_conversation(),
            Decision::AgentDidNotFinish | Decision::AgentGaveUp | Decision::Interrupted if has_changes => {
                format!("see how far the agent got with {diff}. {apply} probes and merges that, and {go_on} carries on.")
            }
            Decision::AgentDidNotFinish | Decision::AgentGaveUp => match &self.facts.agent.stopped {
                Some(AgentStop::CannotStart(cause)) => format!("correct this, then go on with {go_on}: {cause}."),
                _ => format!("see why the agent stopped with {logs}, then go on with {go_on}."),
            },
            Decision::Interrupted => format!("go on with {go_on} when you are ready. The project is untouched."),
        }
    }

    /// The command that gives the agent another turn.
    fn go_on_with(&self, flags: &str) -> String {
        format!(
            "`{}`",
            format!("escrow continue {} {flags}", self.selected).trim_end()
        )
    }

    fn without_conversation(&self) -> String {
        format!(
            "the files are kept. {} goes on from them in a new conversation.",
            self.go_on_with("--fresh")
        )
    }

    fn check_again_with(&self, flags: &[String]) -> String {
        if self.facts.changes.is_empty() {
            format!("go on with {}", self.go_on_with(&flags.join(" ")))
        } else {
            format!(
                "check again with `{}`",
                format!("{} {}", self.apply, flags.join(" ")).trim_end()
            )
        }
    }

    fn after_skipped_probe(&self, apply: &str) -> String {
        let outcomes = || self.facts.probes.iter().map(|probe| &probe.after);
        let any_reason = |is_so: fn(&ProbeReason) -> bool| {
            outcomes().any(|after| after.reason.as_ref().is_some_and(is_so))
        };
        if any_reason(|reason| matches!(reason, ProbeReason::RunStopped(_))) {
            return format!(
                "the run was stopped before its probes were done. {apply} runs them, within the same --timeout."
            );
        }
        if any_reason(|reason| matches!(reason, ProbeReason::Recorded(_))) {
            return format!("{apply} runs the probes here.");
        }
        let folders: BTreeSet<_> = outcomes().filter_map(|after| after.needs_read()).collect();
        if !folders.is_empty() {
            let flags: Vec<_> = folders
                .iter()
                .map(|folder| format!("--read {}", text::word(path::bytes(folder))))
                .collect();
            return format!("{}.", self.check_again_with(&flags));
        }
        if let Some(index) = outcomes()
            .position(|after| matches!(after.reason, Some(ProbeReason::CannotStart { .. })))
        {
            let check = "check that the probe's program is installed, executable and spelled right";
            if self.facts.changes.is_empty() {
                return format!("{check}, then go on with {}.", self.go_on_with(""));
            }
            return format!(
                "{check}. `{} --replace-probe {} --probe CMD` runs another in its place.",
                self.apply,
                index + 1
            );
        }
        let altered = outcomes().find_map(|after| match &after.reason {
            Some(ProbeReason::AltersSource { argument, .. }) => Some(argument),
            _ => None,
        });
        if let Some(argument) = altered {
            return format!(
                "if what the probe alters is only its output, {}.",
                self.check_again_with(&[format!("--scratch {argument}")])
            );
        }
        format!(
            "correct what kept the probe from running, which is given above, and {}.",
            self.check_again_with(&[])
        )
    }

    fn failing_probes(&self) -> Option<String> {
        let mut names = Vec::new();
        for (number, probe) in (1..).zip(&self.facts.probes) {
            if probe.after.status != ProbeStatus::Fail || probe.after.is_tolerated {
                continue;
            }
            if self.names_users_file(probe) {
                names.push(format!("probe {number}"));
            } else {
                names.push(format!("`{}`", text::command(&probe.argv)));
            }
        }
        (!names.is_empty()).then(|| format!("Still failing: {}.", names.join(", ")))
    }

    /// Only for a run that fixes some test, since the flag would otherwise merge one that did nothing.
    fn old_failures(&self) -> Option<String> {
        let probes = &self.facts.probes;
        let mut refused = probes
            .iter()
            .filter(|probe| !probe.after.is_accepted())
            .peekable();
        let are_old = refused.peek().is_some()
            && refused.all(|probe| probe.after.has_only_failures_of(&probe.before));
        let fixes_a_test = probes.iter().any(|probe| !probe.flipped().is_empty());
        (are_old && fixes_a_test).then(|| {
            format!(
                "What fails now failed before too: if that is not this run's job, use `{} --no-new-failures`.",
                self.apply
            )
        })
    }

    fn names_users_file(&self, probe: &ProbeResult) -> bool {
        let words = probe
            .argv
            .iter()
            .flat_map(|arg| arg.split([' ', '=', ':', '\'', '"', ';']));
        let mut paths =
            words.filter_map(|word| RelPath::parse(word.trim_start_matches("./").as_bytes()));
        paths.any(|path| !path.is_root() && self.users_paths.contains(&self.cwd.join(path.bytes())))
    }
}
