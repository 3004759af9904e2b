//! The receipt's next action.
//!
//! It names every failed probe, never advises a commit for work that is not merged, and never names a file that the
//! user has changed themselves.

use super::{Decision, decide, obstacles};
use crate::base::path::{self, RelPath};
use crate::base::text;
use crate::model::{
    AgentStop, BlockedTarget, Facts, Finding, Obstacle, ProbeReason, ProbeResult, ProbeStatus,
    RunState, Verdict,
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

    /// The step that gives a failed probe, or else a failed agent, what the sandbox kept from it.
    fn around_obstacles(&self, decision: Decision) -> Option<String> {
        let is_agents_failure = matches!(
            decision,
            Decision::AgentDidNotFinish | Decision::AgentGaveUp
        );
        let is_for_skips = decision == Decision::Doubt
            && self
                .facts
                .findings
                .iter()
                .any(|finding| matches!(finding, Finding::SkippedForSandbox { .. }));
        if !is_agents_failure
            && !is_for_skips
            && !matches!(decision, Decision::ProbeFailed | Decision::ProbeSkipped)
        {
            return None;
        }
        let mut listed = obstacles::listed(self.facts);
        listed
            .retain(|listed| !listed.is_runs_wish && (is_agents_failure || listed.probe.is_some()));
        let mut flags = Vec::new();
        for flag in listed
            .iter()
            .filter_map(|listed| listed.obstacle.flag(self.cwd))
        {
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        if flags.is_empty() {
            return None;
        }
        let step = if is_agents_failure {
            format!("go on with {}", self.go_on_with(&flags.join(" ")))
        } else {
            self.check_again_with(&flags)
        };
        if is_for_skips {
            return Some(format!(
                "to run the skipped tests too, {step}. `{}` merges without them.",
                self.apply
            ));
        }
        let has_secret = listed
            .iter()
            .any(|listed| matches!(listed.obstacle, Obstacle::Secret(_)));
        let condition = if has_secret {
            ", and the agent's code may read a hidden secret"
        } else {
            ""
        };
        Some(format!(
            "the sandbox may be the cause. If what it kept back is needed{condition}, {step}."
        ))
    }

    /// A sentence on the first obstacle that no flag removes.
    fn lasting_obstacles(&self) -> Option<String> {
        obstacles::listed(self.facts)
            .into_iter()
            .find_map(|listed| match listed.obstacle {
                Obstacle::Unavailable(_) if !listed.is_runs_wish => Some(format!(
                    "A probe asked for {}: do without it, or leave those tests out. A service that can listen on a TCP port can be reached with --forward.",
                    listed.obstacle
                )),
                Obstacle::Network(host) if !listed.is_runs_wish => {
                    let host = host
                        .as_deref()
                        .map_or("HOST", |host| host.strip_suffix(":443").unwrap_or(host));
                    let flags = [format!(
                        "--setup COMMAND --allow-host {}",
                        text::word(host.as_bytes())
                    )];
                    Some(format!(
                        "Probes have no network: to fetch what one needs beforehand, {}.",
                        self.check_again_with(&flags)
                    ))
                }
                _ => None,
            })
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

    fn wider_scope(&self) -> Option<String> {
        let wanted = self
            .facts
            .blocked
            .iter()
            .filter_map(|write| match write.target {
                BlockedTarget::Existing => Some(write.path.clone()),
                // An editor that is refused its temporary file needs the folder.
                BlockedTarget::New => Some(write.path.parent()),
                _ => None,
            });
        let Some(flags) = self.scope_flags(wanted) else {
            let blocked = self.facts.blocked.iter();
            let guarded = blocked.filter(|write| write.target == BlockedTarget::RunByHost);
            let flags = self.scope_flags(guarded.map(|write| write.path.clone()))?;
            return Some(format!(
                "The agent was refused a write to a file that your tools or CI run unasked: only if the goal calls for that, add `{flags}`."
            ));
        };
        Some(format!(
            "The agent was refused a write: if the fix belongs there, add `{flags}`."
        ))
    }

    fn setup(&self) -> Option<String> {
        self.facts.findings.iter().find_map(|finding| match finding {
            Finding::ChangedPackages(change) if is_plain(&change.path) => Some(format!(
                "To probe it on the new packages, use `{} --setup {} --allow-host HOST`, with your registry's host.",
                self.apply,
                text::word(change.reason.as_bytes())
            )),
            Finding::OldOutput(_) => Some(format!("To probe it on a fresh build, use `{} --setup COMMAND`, with the command that builds it.", self.apply)),
            _ => None,
        })
    }

    fn more_scratch(&self) -> Option<String> {
        let mut blocked = self.facts.blocked.iter();
        let write = blocked
            .find(|write| write.target == BlockedTarget::Ignored && is_plain(&write.path))?;
        let word = write.path.word_from(self.cwd);
        Some(format!(
            "The agent was refused a write to an ignored file: if that is a build's output, add `--scratch {word}`."
        ))
    }

    fn reveal(&self) -> Option<String> {
        const MAX_FLAGS: usize = 3;
        let flags = |paths: &[RelPath]| {
            let plain = paths.iter().filter(|path| is_plain(path)).take(MAX_FLAGS);
            let flags: Vec<_> = plain
                .map(|path| format!("--reveal {}", path.word_from(self.cwd)))
                .collect();
            (!flags.is_empty()).then(|| flags.join(" "))
        };
        let guards = self.facts.guards.as_ref()?;
        if let Some(flags) = flags(&self.facts.needs_reveal) {
            let is_secret = self
                .facts
                .needs_reveal
                .iter()
                .any(|path| guards.masked.contains(path));
            let what = if is_secret {
                "a hidden secret"
            } else {
                "something hidden"
            };
            return Some(format!(
                "What failed names {what}: if it needs that, and the agent may read it, add `{flags}`."
            ));
        }
        let never_passed = |probe: &ProbeResult| {
            probe.before.status == ProbeStatus::Fail && probe.after.status == ProbeStatus::Fail
        };
        let flags =
            flags(&guards.ignored).filter(|_| self.facts.probes.iter().any(never_passed))?;
        Some(format!(
            "Files that git ignores were hidden: if a probe needs one, name it, as in `{flags}`."
        ))
    }

    /// `--scope` with each of the first few `paths` that are not the user's.
    fn scope_flags(&self, paths: impl Iterator<Item = RelPath>) -> Option<String> {
        const MAX_FLAGS: usize = 3;
        let paths: BTreeSet<_> = paths
            .filter(|path| !self.users_paths.contains(path) && is_plain(path))
            .collect();
        let flag = |path: &RelPath| format!("--scope {}", path.word_from(self.cwd));
        let flags: Vec<String> = paths.iter().take(MAX_FLAGS).map(flag).collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }
}

/// The agent chooses these names, and must not get a sentence of its own into the advice.
fn is_plain(path: &RelPath) -> bool {
    let spaces = path.bytes().iter().filter(|&&byte| byte == b' ').count();
    path.bytes().len() < 200 && spaces < 2
}
