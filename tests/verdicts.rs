//! Promise 5: probes decide. The agent's exit and words never make a success, nor does a probe that could not run.

use crate::common::{FIX, SUITE, World};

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
            "--probe false --probe pricing/no-such-program".into(),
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
            "--probe ./nothing",
            "true",
            Some("SKIPPED `./nothing`: cannot start ./nothing: No such file"),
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
        ("", "git commit -qam x", None),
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
