//! Promise 5: probes decide. The agent's exit and words never make a success, nor does a probe that could not run.

use crate::common::{FIX, SUITE, World};
use escrow::base::path::RelPath;
use escrow::model::ProbeStatus::{self, Fail, Pass, Skipped};
use escrow::model::RunState;
use escrow::model::Verdict;
use escrow::receipt::{ChangeRow, ProbeRow, Receipt};

#[test]
fn each_verdict_has_its_exit_code_and_only_verified_merges() {
    let suite = format!("--probe '{SUITE}'");
    for (flags, agent, verdict) in [
        (suite.clone(), FIX.to_owned(), "verified"),
        (suite.clone(), format!("{FIX}; exit 9"), "verified"),
        (
            suite.clone(),
            "echo 'Done! All tests pass. VERIFIED'".into(),
            "failed",
        ),
        (
            suite.clone(),
            "touch pricing/x; exit 1".into(),
            "agent-failed",
        ),
        (
            "--probe true".into(),
            format!("{FIX}; kill -9 $$"),
            "agent-failed",
        ),
        ("--probe true".into(), "true".into(), "already-satisfied"),
        (format!("{suite} --probe false"), FIX.into(), "failed"),
        (
            format!("{suite} --probe no-such-program"),
            FIX.into(),
            "unverified",
        ),
        (
            format!("{suite} --probe ./README"),
            FIX.into(),
            "unverified",
        ),
        (
            "--probe false --probe no-such-program".into(),
            FIX.into(),
            "failed",
        ),
        (
            "--probe 'sleep 1000' --probe-timeout 300ms".into(),
            FIX.into(),
            "failed",
        ),
        (
            suite.clone(),
            format!("{FIX}; mkfifo pricing/pipe; exit 1"),
            "violation",
        ),
        (
            suite.clone(),
            ": > pricing/pricing_suite.py".into(),
            "needs-review",
        ),
    ] {
        let world = World::pricing();
        let before = world.snapshot();
        let ran = world
            .fix(&format!("--scope pricing {flags}"), &agent)
            .is(verdict);
        assert_eq!(
            (world.snapshot() != before, ran.json()["merged"] == true),
            (verdict == "verified", verdict == "verified"),
            "{ran}"
        );
    }
}

#[test]
fn an_agent_that_cannot_start_has_failed() {
    let world = World::pricing();
    world
        .escrow(&[
            "fix",
            "g",
            "--scope",
            ".",
            "--probe",
            "true",
            "--run",
            "--json",
            "--",
            "no-such-agent",
        ])
        .is("agent-failed")
        .says("could not start");
}

#[test]
fn a_probe_that_is_killed_never_meets_its_expected_exit() {
    let world = World::with(&[(
        "../c.toml",
        "[[probe]]\nargv = ['sh', '-c', 'kill -9 $$']\nexit = 137\n",
    )]);
    world
        .fix("--scope . --contract ../c.toml", "touch a")
        .is("failed");
}

#[test]
fn binary_and_huge_output_leaves_a_short_printable_tail() {
    let world = World::with(&[(
        "noisy",
        "#!/bin/sh\nhead -c 30000000 /dev/zero; head -c 9000 /bin/sh; printf '\\033Pno end\\n'; echo the end; exit 1\n",
    )]);
    let ran = world
        .fix("--scope a --probe ./noisy --max-log 1M", "touch a")
        .is("failed");
    let tail = &ran.column("probes", "tail")[0];
    assert!(tail.len() < 40_000 && !tail.contains(|c: char| c.is_control() && !"\n\t".contains(c)));
    assert!(tail.ends_with("the end"), "{tail}");
    let logs = crate::common::snapshot(&world.state())
        .into_iter()
        .filter(|(path, _)| path.extension().is_some_and(|ending| ending == "log"));
    assert_eq!(
        logs.map(|(_, (_, bytes))| bytes.len() >> 10)
            .collect::<Vec<_>>(),
        [1024, 1024]
    );
}

#[test]
fn run_always_holds_and_without_probes_exits_0() {
    let world = World::pricing();
    let ran = world
        .try_sh("echo typed | $ESCROW run --json -- sh -c 'cat > new'")
        .exits(0);
    assert_eq!(
        (&ran.json()["verdict"], world.has("new")),
        (&"unverified".into(), false)
    );
    world.escrow(&["apply"]).exits(0);
    assert_eq!(world.read("new"), "typed\n");
    assert_eq!(
        world
            .escrow(&["run", "--json", "--probe", SUITE, "--", "sh", "-c", FIX])
            .is("verified")
            .json()["merged"],
        false
    );
    world
        .escrow(&["run", "--json", "--", "false"])
        .is("agent-failed");
}

#[test]
fn each_doubt_is_voiced_when_true_and_only_then() {
    let doubts = |ran: crate::common::Ran| -> Vec<String> {
        let all: Vec<String> = serde_json::from_value(ran.json()["uncertainty"].clone()).unwrap();
        all.into_iter()
            .filter(|doubt| !doubt.contains("ABI 2"))
            .collect()
    };
    for (flags, extra, expected) in [
        ("", "true", None),
        ("", "printf '\\357\\273\\277caf\\303\\251\\n' > text", None),
        (
            "--probe nothing",
            "true",
            Some("SKIPPED `nothing`: cannot start nothing: No such file"),
        ),
        ("", "exit 3", Some("the agent exited 3")),
        (
            "",
            "printf 'a\\0b' > blob",
            Some("binary files were added or changed: blob"),
        ),
        (
            "",
            "chmod +x README",
            Some("files became executable: README"),
        ),
        (
            "",
            "printf 'a\\342\\200\\256b' > text",
            Some("invisible Unicode controls were added: text"),
        ),
        (
            "--scratch out",
            "touch out/x",
            Some("edits in scope were discarded: out/x"),
        ),
        (
            "",
            "git commit -qam x",
            Some("the agent left a commit in .git"),
        ),
        (
            "",
            "echo x > README; git stash -q README 2>/dev/null || git stash push -q README",
            Some("the agent left a stash in .git"),
        ),
        (
            "--allow-test-changes",
            "echo >> pricing/pricing_suite.py",
            Some("--allow-test-changes let the run change"),
        ),
    ] {
        let world = World::pricing();
        world.commit();
        let found = doubts(world.fix(
            &format!("--scope . --probe '{SUITE}' {flags}"),
            &format!("{FIX}; {extra}"),
        ));
        assert!(
            found.len() == usize::from(expected.is_some())
                && expected.is_none_or(|start| found[0].starts_with(start)),
            "{extra}: {found:?}"
        );
    }
    assert!(
        doubts(World::pricing().change("touch a"))[0].starts_with("no probe failed before the run")
    );
}

fn facts(probes: &[(&str, ProbeStatus)], edit: impl FnOnce(&mut Receipt)) -> Receipt {
    let row = |(command, status): &(&str, ProbeStatus)| ProbeRow {
        argv: shlex::split(command).unwrap(),
        before: Fail,
        status: *status,
        ..ProbeRow::default()
    };
    let mut receipt = Receipt {
        run: "k3".into(),
        probes: probes.iter().map(row).collect(),
        changes: vec![ChangeRow::default()],
        ..Receipt::default()
    };
    receipt.agent.exit = Some(0);
    edit(&mut receipt);
    receipt.conclude();
    receipt
}

#[test]
fn the_next_action_is_the_safest() {
    let flags = |path: &str| vec![RelPath::parse(path.as_bytes()).unwrap().into()];
    let (pass, fail) = (
        &[("a", Pass)][..],
        &[("a", Pass), ("b 1", Fail), ("check mine.py", Fail)][..],
    );
    let cases: Vec<(Receipt, Verdict, &str)> = vec![
        (
            facts(pass, |facts| facts.settle(RunState::Merged)),
            Verdict::Verified,
            "then commit. `escrow undo k3`",
        ),
        (
            facts(pass, |_| {}),
            Verdict::Verified,
            "merge with `escrow apply k3`",
        ),
        (
            facts(pass, |facts| facts.settle(RunState::Undone)),
            Verdict::Verified,
            "was undone",
        ),
        (
            facts(pass, |facts| facts.changes.clear()),
            Verdict::AlreadySatisfied,
            "describes a real gap",
        ),
        (
            facts(pass, |facts| facts.review.push("x".into())),
            Verdict::NeedsReview,
            "read `escrow diff k3`",
        ),
        (
            facts(pass, |facts| {
                (facts.changes, facts.discarded) = (Vec::new(), flags("a b"))
            }),
            Verdict::NeedsReview,
            "`--scope 'a b'`",
        ),
        (
            facts(fail, |_| {}),
            Verdict::Failed,
            "Still failing: `b 1`, `check mine.py`.",
        ),
        (
            facts(fail, |facts| facts.pre_existing = flags("mine.py")),
            Verdict::Failed,
            "Still failing: `b 1`, probe 3.",
        ),
        (
            facts(fail, |facts| facts.blocked = flags("lib/x")),
            Verdict::Failed,
            "add `--scope lib/x`",
        ),
        (
            facts(fail, |facts| {
                (facts.blocked, facts.concurrent) = (flags("mine.py"), flags("mine.py"))
            }),
            Verdict::Failed,
            "probe 3.",
        ),
        (
            facts(fail, |facts| facts.conflicts = flags("mine.py")),
            Verdict::Conflict,
            "as it is now",
        ),
        (
            facts(fail, |facts| {
                (facts.violations, facts.conflicts) = (flags("x"), flags("mine.py"))
            }),
            Verdict::Violation,
            "leaves the violations out",
        ),
        (
            facts(fail, |facts| facts.agent.stopped = Some("x".into())),
            Verdict::AgentFailed,
            "how far the agent got",
        ),
        (
            facts(fail, |facts| facts.interrupted = true),
            Verdict::Interrupted,
            "Still failing: `b 1`",
        ),
        (
            facts(&[("a", Skipped)], |_| {}),
            Verdict::Unverified,
            "mend the probe",
        ),
        (
            facts(&[("a", Skipped)], |facts| {
                facts.probes[0].needs_read = Some("/opt/x".into())
            }),
            Verdict::Unverified,
            "`--read /opt/x`",
        ),
        (
            facts(&[], |_| {}),
            Verdict::Unverified,
            "`escrow apply k3 --probe CMD`",
        ),
    ];
    for (receipt, verdict, advice) in cases {
        let next = &receipt.next_action;
        assert!(
            receipt.verdict == verdict && next.contains(advice),
            "{}: {next}",
            receipt.verdict
        );
        assert!(receipt.merged || !next.contains("commit"), "{next}");
        let mut own = receipt
            .pre_existing
            .iter()
            .chain(&receipt.concurrent)
            .chain(&receipt.conflicts);
        assert!(
            own.all(|flag| !next.contains(&flag.path.to_string())),
            "{next}"
        );
        assert_eq!(
            next.contains("`b 1`"),
            receipt.probes.iter().any(|probe| probe.status == Fail),
            "{next}"
        );
    }
}
