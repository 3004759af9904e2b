//! From the facts of a run to its verdict, what stays uncertain, and the safest thing to do next. All of it is pure.

use crate::base::path::RelPath;
use crate::base::text::{self, few};
use crate::model::PathNote;
use crate::model::ProbeStatus;
use crate::model::RunState;
use crate::model::Verdict;
use crate::receipt::{ChangeRow, ProbeRow, Receipt};
use crate::run::agent::NEW_FILE;
use crate::seal::PRODUCT;
use std::collections::BTreeSet;

fn lost_edits(facts: &Receipt) -> impl Iterator<Item = &RelPath> {
    facts
        .discarded
        .iter()
        .filter(|flag| flag.reason.as_deref() != Some(PRODUCT))
        .map(|flag| &flag.path)
}

/// The first that matches wins. With it comes the last line of the receipt.
pub fn decide(facts: &Receipt) -> (Verdict, &'static str) {
    let any = |status: ProbeStatus| facts.probes.iter().any(|probe| probe.status == status);
    let by_agent = facts.applied.is_none();
    let gave_up =
        facts.agent.exit != Some(0) && !facts.probes.iter().any(ProbeRow::went_fail_to_pass);
    let is_forced = facts.applied.as_ref().is_some_and(|applied| applied.forced);
    const BY_PROBES: &str = "Decided by the probes, not by the agent's exit.";
    [
        (
            facts.interrupted,
            Verdict::Interrupted,
            "Decided by the interruption.",
        ),
        (
            !facts.violations.is_empty(),
            Verdict::Violation,
            "Decided by the seal, whatever the probes say.",
        ),
        (
            !facts.conflicts.is_empty(),
            Verdict::Conflict,
            "Decided by the conflict check, whatever the probes say.",
        ),
        (
            by_agent && facts.agent.stopped.is_some(),
            Verdict::AgentFailed,
            "Decided by the agent's not finishing.",
        ),
        (
            by_agent && gave_up,
            Verdict::AgentFailed,
            "Decided by the agent's exit, since no probe went from fail to pass.",
        ),
        (any(ProbeStatus::Fail), Verdict::Failed, BY_PROBES),
        (
            is_forced,
            Verdict::Unverified,
            "Decided by --force. No probe ran.",
        ),
        (
            any(ProbeStatus::Skipped),
            Verdict::Unverified,
            "Decided by a probe that could not run, which is never a pass.",
        ),
        (
            facts.probes.is_empty(),
            Verdict::Unverified,
            "Nothing decided it: there were no probes.",
        ),
        (
            !facts.review.is_empty(),
            Verdict::NeedsReview,
            "Decided by a doubt that passing probes do not settle.",
        ),
        (
            facts.changes.is_empty() && lost_edits(facts).next().is_some(),
            Verdict::NeedsReview,
            "Decided by the seal: the only edits were to scratch.",
        ),
        (
            facts.changes.is_empty(),
            Verdict::AlreadySatisfied,
            BY_PROBES,
        ),
    ]
    .into_iter()
    .find_map(|(applies, verdict, decider)| applies.then_some((verdict, decider)))
    .unwrap_or((Verdict::Verified, BY_PROBES))
}

pub fn exit_code(receipt: &Receipt) -> u8 {
    match receipt.verdict {
        _ if receipt.merged => 0,
        Verdict::Verified | Verdict::AlreadySatisfied => 0,
        Verdict::Unverified if receipt.probes.is_empty() => 0,
        Verdict::AgentFailed => 2,
        Verdict::Interrupted => 130,
        _ => 1,
    }
}

fn paths(flags: &[PathNote]) -> String {
    few(flags.iter().map(|flag| &flag.path), 3)
}

/// Each item stands only when it is true.
pub fn uncertainty(facts: &Receipt) -> Vec<String> {
    let mut doubts = Vec::new();
    let mut doubt = |applies: bool, text: &dyn Fn() -> String| doubts.extend(applies.then(text));
    let reasons: BTreeSet<_> = facts
        .probes
        .iter()
        .filter(|probe| probe.status == ProbeStatus::Skipped)
        .filter_map(|probe| probe.reason.as_ref())
        .collect();
    for reason in reasons {
        let skipped = facts.probes.iter().filter(|probe| {
            probe.status == ProbeStatus::Skipped && probe.reason.as_ref() == Some(reason)
        });
        doubt(true, &|| {
            format!(
                "SKIPPED {}: {reason}",
                few(
                    skipped
                        .clone()
                        .map(|probe| format!("`{}`", text::command(&probe.argv))),
                    3
                )
            )
        });
    }
    let all_pass = !facts.probes.is_empty()
        && facts
            .probes
            .iter()
            .all(|probe| probe.status == ProbeStatus::Pass);
    let went_fail_to_pass = facts.probes.iter().any(ProbeRow::went_fail_to_pass);
    doubt(all_pass && !went_fail_to_pass, &|| {
        "no probe failed before the run, so they show that nothing broke, not that the goal was met"
            .into()
    });
    doubt(
        all_pass && went_fail_to_pass && (facts.changes.is_empty() || facts.passes_without_run),
        &|| "the probes pass now, but not because of this run".into(),
    );
    doubt(!facts.changed_during_probes.is_empty(), &|| {
        format!(
            "others changed {} while the probes ran",
            text::count(facts.changed_during_probes.len(), "file")
        )
    });
    let tries = facts
        .attempts
        .iter()
        .filter(|attempt| attempt.probed)
        .count();
    doubt(all_pass && tries > 1, &|| {
        format!("{tries} attempts saw the probes, and more tries make a lucky pass likelier")
    });
    doubt(
        facts.allow_test_changes && !facts.test_changes.is_empty(),
        &|| {
            format!(
                "--allow-test-changes let the run change its own tests: {}",
                paths(&facts.test_changes)
            )
        },
    );

    let exit = facts
        .agent
        .exit
        .filter(|&exit| exit != 0 && facts.agent.stopped.is_none());
    doubt(exit.is_some(), &|| {
        format!("the agent exited {}", exit.unwrap_or_default())
    });
    doubt(facts.agent.provider_error.is_some(), &|| {
        format!(
            "the agent's last call to its model failed: {}",
            facts.agent.provider_error.as_deref().unwrap_or_default()
        )
    });
    doubt(!facts.agent.left_in_git.is_empty(), &|| {
        format!(
            "the agent left a {} in .git, which was thrown away",
            facts.agent.left_in_git.join(" and a ")
        )
    });
    doubt(lost_edits(facts).next().is_some(), &|| {
        format!(
            "edits in scope were discarded: {}",
            few(lost_edits(facts), 3)
        )
    });
    type Test = fn(&ChangeRow) -> bool;
    let kinds: [(Test, &str); 3] = [
        (|row| row.binary, "binary files were added or changed"),
        (|row| row.new_executable, "files became executable"),
        (
            |row| row.invisible_unicode,
            "invisible Unicode controls were added",
        ),
    ];
    for (is, what) in kinds {
        let rows = facts.changes.iter().filter(|row| is(row));
        doubt(rows.clone().next().is_some(), &|| {
            format!("{what}: {}", few(rows.clone().map(|row| &row.path), 3))
        });
    }

    let Some(guards) = &facts.guards else {
        return doubts;
    };
    doubt(!guards.writes_observed, &|| {
        "blocked attempts were not observed: an outer sandbox holds the seccomp listener".into()
    });
    let weaker = [
        (
            !guards.landlock_enforces_scope,
            "under a temporary folder, the mounts and the seal enforce the scope without Landlock"
                .to_owned(),
        ),
        (
            !guards.crowded_folders.is_empty(),
            format!(
                "in {}, too large to bind, only the seal enforces the scope",
                few(&guards.crowded_folders, 3)
            ),
        ),
        (
            guards.landlock_abi < 3,
            "with Landlock ABI 2, only the mounts stop truncation".to_owned(),
        ),
    ];
    weaker
        .into_iter()
        .for_each(|(applies, what)| doubt(applies, &|| format!("a weaker guard: {what}")));
    doubts
}

/// Names every failed probe, never advises a commit for unmerged work, and never names a file of the user's own.
pub fn next_action(facts: &Receipt) -> String {
    let run = if facts
        .attempts
        .iter()
        .any(|attempt| attempt.lane != facts.lane)
        && !facts.merged
    {
        format!("{} --lane {}", facts.run, facts.lane)
    } else {
        facts.run.clone()
    };
    let (diff, apply, logs) = (
        format!("`escrow diff {run}`"),
        format!("`escrow apply {run}`"),
        format!("`escrow show {} --logs`", facts.run),
    );
    let own = Own::of(facts);
    let has_changes = !facts.changes.is_empty();
    let advice = match facts.verdict {
        _ if facts.state == RunState::Undone => format!("this run was undone. {apply} merges it again."),
        _ if facts.state == RunState::PartlyMerged => {
            format!("{apply} merges the rest, and `escrow undo {run}` takes this part back.")
        }
        Verdict::Verified if facts.merged => {
            format!("review with {diff}, then commit. `escrow undo {run}` takes it back.")
        }
        _ if facts.merged => {
            format!("test it yourself, since no probe vouches for it. `escrow undo {run}` takes it back.")
        }
        Verdict::Verified => format!("review with {diff}, then merge with {apply}."),
        Verdict::AlreadySatisfied => {
            "check that the goal describes a real gap, and that a probe fails while the gap is there.".into()
        }
        Verdict::NeedsReview if has_changes => {
            format!("read {diff}, with the reasons above in mind. If that is right, merge with {apply}.")
        }
        Verdict::NeedsReview => match own.flags("--scope", lost_edits(facts).cloned()) {
            Some(flags) => format!("if the discarded edits are the fix, run again with `{flags}`."),
            None => "if the discarded edits are the fix, run again with a --scope that names them.".into(),
        },
        Verdict::Conflict => {
            format!("run it again on the project as it is now. {diff} shows the rest of this run's work.")
        }
        Verdict::Violation if has_changes => {
            format!("read {diff}, which leaves the violations out. {apply} probes and merges only that.")
        }
        Verdict::Violation => format!("see what the agent was up to with {logs}."),
        Verdict::Unverified if facts.probes.is_empty() && !has_changes => {
            "nothing to do: the agent changed nothing.".into()
        }
        Verdict::Unverified if facts.probes.is_empty() => {
            format!("review with {diff}, then check and merge with `escrow apply {run} --probe CMD`.")
        }
        Verdict::Unverified => {
            let folders: BTreeSet<_> = facts.probes.iter().filter_map(|probe| probe.needs_read.as_ref()).collect();
            let flags: Vec<_> = folders
                .into_iter()
                .map(|folder| format!("--read {}", text::word(crate::base::path::bytes(folder))))
                .collect();
            if facts
                .probes
                .iter()
                .any(|probe| probe.reason.as_ref().is_some_and(|why| why.starts_with(crate::run::probes::STOPPED)))
            {
                format!(
                    "the run was stopped before its probes were done. {apply} runs them, within the same --timeout."
                )
            } else if flags.is_empty() {
                "mend the probe that was skipped, and run again.".into()
            } else {
                format!("run again with `{}`.", flags.join(" "))
            }
        }
        Verdict::Failed => format!("read the output with {logs}, then run again."),
        Verdict::AgentFailed | Verdict::Interrupted if has_changes => {
            format!("see how far the agent got with {diff}. {apply} probes and merges that.")
        }
        Verdict::AgentFailed if facts.agent.exit.is_none() => {
            "mend what kept the agent from starting, and run again.".into()
        }
        Verdict::AgentFailed => format!("see why the agent stopped with {logs}, then run again."),
        Verdict::Interrupted => "run it again when you are ready. The project is untouched.".into(),
    };
    let failed: Vec<_> = facts
        .probes
        .iter()
        .zip(1..)
        .filter(|(probe, _)| probe.status == ProbeStatus::Fail)
        .map(|(probe, number)| own.name(probe, number))
        .collect();
    let failed = if failed.is_empty() {
        String::new()
    } else {
        format!(" Still failing: {}.", failed.join(", "))
    };
    // An editor that is refused its temporary file needs the folder.
    let refused = facts
        .blocked
        .iter()
        .filter_map(|flag| match flag.reason.as_deref() {
            None => Some(flag.path.clone()),
            Some(NEW_FILE) => Some(flag.path.parent()),
            Some(_) => None,
        });
    let wider = own.flags("--scope", refused).filter(|_| {
        matches!(facts.verdict, Verdict::Failed | Verdict::AgentFailed) && facts.origin.is_none()
    });
    let wider = wider.map(|flags| {
        format!(" The agent was refused a write: if the fix belongs there, add `{flags}`.")
    });
    format!("{advice}{failed}{}", wider.unwrap_or_default())
}

/// The files that the user has changed themselves.
struct Own<'a> {
    paths: BTreeSet<&'a RelPath>,
    cwd: &'a RelPath,
}

impl<'a> Own<'a> {
    fn of(facts: &'a Receipt) -> Self {
        Self {
            paths: facts
                .pre_existing
                .iter()
                .chain(&facts.concurrent)
                .chain(&facts.conflicts)
                .map(|flag| &flag.path)
                .collect(),
            cwd: &facts.cwd,
        }
    }

    /// `flag` with each of the first few `paths` that are not the user's.
    fn flags(&self, flag: &str, paths: impl Iterator<Item = RelPath>) -> Option<String> {
        // The agent chooses these names, and must not get a sentence of its own into the advice.
        let is_plain = |path: &RelPath| {
            path.bytes().len() < 200
                && path.bytes().iter().filter(|&&byte| byte == b' ').count() < 2
        };
        let paths: BTreeSet<_> = paths
            .filter(|path| !self.paths.contains(path) && is_plain(path))
            .collect();
        let flags: Vec<_> = paths
            .iter()
            .take(3)
            .map(|path| format!("{flag} {}", path.word_from(self.cwd)))
            .collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    /// A probe by its command, or by its number where the command would name a file of the user's.
    fn name(&self, probe: &ProbeRow, number: usize) -> String {
        let words = probe
            .argv
            .iter()
            .flat_map(|arg| arg.split([' ', '=', ':', '\'', '"', ';']));
        let named = words
            .filter_map(|word| RelPath::parse(word.trim_start_matches("./").as_bytes()))
            .filter(|path| !path.is_root());
        match named
            .into_iter()
            .any(|path| self.paths.contains(&self.cwd.join(path.bytes())))
        {
            true => format!("probe {number}"),
            false => format!("`{}`", text::command(&probe.argv)),
        }
    }
}
