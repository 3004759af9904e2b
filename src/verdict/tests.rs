//! The verdict table, and the advice that goes with each row.

use super::*;
use crate::base::path::RelPath;
use crate::base::stop::Reason;
use crate::model::ProbeStatus::{Fail, Pass, Skipped};
use crate::model::*;

fn path(text: &str) -> RelPath {
    RelPath::parse(text.as_bytes()).unwrap()
}

/// A run with one change, whose agent exited 0 and whose probes all failed before.
fn facts(probes: &[(&str, ProbeStatus)]) -> Facts {
    let result = |&(command, status): &(&str, ProbeStatus)| ProbeResult {
        argv: shlex::split(command).unwrap(),
        before: ProbeOutcome {
            status: Fail,
            ..ProbeOutcome::default()
        },
        after: ProbeOutcome {
            status,
            ..ProbeOutcome::default()
        },
        ..ProbeResult::default()
    };
    Facts {
        agent: AgentOutcome {
            exit: Some(0),
            ..AgentOutcome::default()
        },
        changes: vec![ChangeRow::default()],
        probes: probes.iter().map(result).collect(),
        ..Facts::default()
    }
}

fn advice(facts: &Facts) -> String {
    next_action(facts, "k3", &RelPath::ROOT)
}

#[test]
fn each_rule_outranks_all_those_before_it_here() {
    type Worsen = fn(&mut Facts);
    let steps: [(Worsen, Verdict, &str); 11] = [
        (|_| {}, Verdict::Verified, "merge with `escrow apply k3`"),
        (
            |facts| facts.changes.clear(),
            Verdict::AlreadySatisfied,
            "describes a real gap",
        ),
        (
            |facts| facts.findings.push(Finding::OnlyDiscardedEdits),
            Verdict::NeedsReview,
            "`escrow continue k3 --scope PATH`",
        ),
        (
            |facts| facts.changes.push(ChangeRow::default()),
            Verdict::NeedsReview,
            "read `escrow diff k3`",
        ),
        (
            |facts| facts.probes[0].after.status = Skipped,
            Verdict::Unverified,
            "what kept the probe from running",
        ),
        (
            |facts| facts.probes[1].after.status = Fail,
            Verdict::Failed,
            "Still failing: `b 1`.",
        ),
        (
            |facts| facts.agent.exit = Some(1),
            Verdict::AgentFailed,
            "how far the agent got",
        ),
        (
            |facts| facts.agent.stopped = Some(AgentStop::Stopped(Reason::Outrun)),
            Verdict::AgentFailed,
            "how far",
        ),
        (
            |facts| facts.conflicts.push(path("mine.py")),
            Verdict::Conflict,
            "both sides to merge",
        ),
        (
            |facts| {
                facts
                    .violations
                    .push(Violation::new(path("x"), ViolationReason::OutsideScope))
            },
            Verdict::Violation,
            "leaves the violations out",
        ),
        (
            |facts| facts.interrupted = true,
            Verdict::Interrupted,
            "Still failing: `b 1`",
        ),
    ];
    let mut facts = facts(&[("a", Pass), ("b 1", Pass)]);
    for (worsen, verdict, expected) in steps {
        worsen(&mut facts);
        let advice = advice(&facts);
        assert_eq!(decide(&facts).verdict(), verdict);
        assert!(advice.contains(expected), "{verdict}: {advice}");
        assert!(
            !advice.contains("commit") && !advice.contains("mine.py"),
            "{advice}"
        );
    }
}

#[test]
fn the_agents_exit_counts_only_if_nothing_was_fixed_and_nobody_applied_the_run() {
    let mut facts = facts(&[("a", Pass)]);
    facts.agent.exit = Some(9);
    assert_eq!(decide(&facts), Decision::ProbesPassed);
    facts.probes[0].before.status = Pass;
    assert_eq!(decide(&facts), Decision::AgentGaveUp);
    facts.applied = Some(Applied {
        first_verdict: Verdict::AgentFailed,
        first_review: Vec::new(),
        forced: false,
        flags: Vec::new(),
        replaced_probes: Vec::new(),
    });
    assert_eq!(decide(&facts), Decision::ProbesPassed);
    facts.applied = Some(Applied {
        first_verdict: Verdict::AgentFailed,
        first_review: Vec::new(),
        forced: true,
        flags: Vec::new(),
        replaced_probes: Vec::new(),
    });
    assert_eq!(decide(&facts).verdict(), Verdict::Unverified);
}

#[test]
fn without_probes_nothing_is_verified() {
    let facts = facts(&[]);
    assert_eq!(decide(&facts).verdict(), Verdict::Unverified);
    assert!(advice(&facts).contains("`escrow apply k3 --probe CMD`"));
}

#[test]
fn advice_names_the_flag_that_would_help_and_no_file_of_the_users() {
    let mut failed = facts(&[("b 1", Fail), ("check mine.py", Fail)]);
    failed.blocked.push(BlockedWrite {
        path: path("mine.py"),
        target: BlockedTarget::Existing,
    });
    assert!(advice(&failed).ends_with("`check mine.py`. The agent was refused a write: if the fix belongs there, add `--scope mine.py`."));
    failed.user_changes.pre_existing.push(path("mine.py"));
    assert!(advice(&failed).ends_with("Still failing: `b 1`, probe 2."));

    let mut skipped = facts(&[("a", Skipped)]);
    skipped.probes[0].after.reason = Some(ProbeReason::OutOfSight("/opt/x".into()));
    assert_eq!(
        advice(&skipped),
        "check again with `escrow apply k3 --read /opt/x`."
    );

    let mut discarded = facts(&[("a", Pass)]);
    discarded.changes.clear();
    discarded.findings.push(Finding::OnlyDiscardedEdits);
    discarded
        .discarded
        .push(Discard::new(path("a b"), DiscardReason::Ignored));
    assert!(advice(&discarded).contains("continue k3 --scope 'a b'`"));
}

#[test]
fn only_a_verified_merge_is_to_be_committed() {
    let after = |state, verdict| next_action_after_merge(state, verdict, "k3", Some(2), false);
    assert!(
        after(RunState::Merged, Verdict::Verified)
            .unwrap()
            .contains("then commit. `escrow undo k3`")
    );
    assert!(
        !after(RunState::Merged, Verdict::Unverified)
            .unwrap()
            .contains("commit")
    );
    assert!(
        after(RunState::Undone, Verdict::Verified)
            .unwrap()
            .contains("`escrow apply k3 --lane 2`")
    );
    assert_eq!(after(RunState::Held, Verdict::Verified), None);
}
