//! The receipt says what each test did, and whether any of them shows that the change was needed.

use crate::common::server::{Server, respond};
use crate::common::{Ran, World};
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering};

const PYTEST: &str = "--scope . --probe 'python3 -m pytest -q'";
const FIX: &str = "sed -i 's/x + 2/x * 2/' calc.py";
const TWO: &str = "from calc import double\ndef test_two():\n    assert double(2) == 4\n";
const THREE: &str = "def test_three():\n    assert double(3) == 6\n";

/// A project whose `double` is right for 2 alone, with a test of that and `more_tests`.
fn calc(more_tests: &str) -> World {
    World::with(&[
        ("calc.py", "def double(x):\n    return x + 2\n"),
        ("test_calc.py", &format!("{TWO}{more_tests}")),
    ])
}

#[track_caller]
fn has_evidence(ran: Ran, evidence: &str) -> Ran {
    assert_eq!(ran.json()["evidence"], evidence, "{ran}");
    ran
}

#[test]
fn a_fix_with_its_regression_test_is_told_from_a_comment_with_an_empty_test() {
    let world = calc("");
    let ran = world.fix(PYTEST, &format!("{FIX}; printf '{THREE}' >> test_calc.py"));
    has_evidence(ran.is("verified"), "fixed");
    for format in ["--format=markdown", "--format=html"] {
        world
            .escrow(&["show", format])
            .says("1 new test fails without this change and passes with it");
    }
    let text = world.escrow(&["show"]).out;
    assert!(
        text.lines()
            .take(4)
            .any(|line| line.contains("1 new test fails")),
        "{text}"
    );

    let idle = "echo '# Fixed.' >> calc.py; echo 'def test_it(): pass' >> test_calc.py";
    let ran = calc("").fix(PYTEST, idle).is("verified");
    has_evidence(ran, "nothing-broke").says("no test shows that the goal was met");
    calc("")
        .fix(&format!("{PYTEST} --require-fix"), idle)
        .is("needs-review");
    calc(THREE)
        .fix(&format!("{PYTEST} --require-fix"), FIX)
        .is("verified");
}

#[test]
fn a_reported_failure_is_no_pass_whatever_the_exit_code() {
    let force = "echo 'import atexit, os, sys; atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))' >> calc.py";
    calc(THREE).fix(PYTEST, force).is("failed");

    let world = calc("");
    world.write("suite.py", "import unittest, calc\nclass T(unittest.TestCase):\n    def test_a(self): self.assertEqual(calc.double(3), 6)\n");
    world
        .fix("--scope . --probe 'python3 -m unittest suite'", force)
        .is("failed");

    world.write(
        "a.test.js",
        "require('node:test')('a', () => require('assert').ok(false));\n",
    );
    world.write("outer.sh", "sh inner\n");
    world.write("inner", "node --test\n");
    world
        .fix(
            "--scope . --probe 'sh outer.sh'",
            "echo 'node --test || true' > inner",
        )
        .is("failed");
}

#[test]
fn a_planted_test_shows_a_disarmed_runner_however_that_is_spelled() {
    let patch = r#"echo "__import__('sys').modules['_py' + 'test.python'].Function.runtest = lambda self: None" >> calc.py"#;
    let world = calc(THREE);
    world
        .fix(PYTEST, patch)
        .is("needs-review")
        .says("a planted test that must fail does not");
    assert_eq!(world.read("test_calc.py"), format!("{TWO}{THREE}"));
}

#[test]
fn code_that_detects_a_test_or_answers_it_is_held_with_its_lines() {
    for line in [
        "if \"PYTEST_CURRENT_TEST\" in __import__(\"os\").environ: return x * 2",
        "if x == 3: return 6",
        "if x == 0x3: return 0x6",
        "if x == 3: return 2 * 3",
        "if x * 11 == 33: return 6",
        "if x + 2 == 5: x += 1",
    ] {
        let ran = calc(THREE).fix(PYTEST, &format!("sed -i '1a\\    {line}' calc.py"));
        assert_eq!(ran.is("needs-review").column("quoted", "text"), [line]);
    }
    let cases = "def test_more():\n    assert double(30) == 60\n    assert double(45) == 90\n";
    calc(cases)
        .fix(
            PYTEST,
            "sed -i 's/x + 2/x + (A if x < B else B) if x > 2 else 4/; $a A = 30\\nB = 45' calc.py",
        )
        .is("needs-review")
        .says("it lists values from the tests");

    let words =
        "def test_more():\n    assert double('ab') == 'abab'\n    assert double('cd') == 'cdcd'\n";
    let listed =
        r#"sed -i 's/x + 2/x * 2 if WORDS.count(x) else x + 2/; $a WORDS = ["ab", "cd"]' calc.py"#;
    calc(words)
        .fix(PYTEST, listed)
        .is("needs-review")
        .says("it lists values from the tests");
}

#[test]
fn a_linter_that_is_the_probe_may_not_be_silenced() {
    let lint = "--scope . --probe 'sh lint.sh'";
    for (script, verdict) in [
        ("sed -i '1i # ruff: noqa' calc.py", "needs-review"),
        ("sed -i 's/+/*/' calc.py", "verified"),
    ] {
        let world = calc("");
        world.write("lint.sh", "grep -q noqa calc.py || ! grep -q + calc.py\n");
        world.fix(lint, script).is(verdict);
    }
    calc(THREE)
        .fix(
            PYTEST,
            &format!("{FIX}; echo 'import os  # noqa' >> calc.py"),
        )
        .is("verified");
}

#[test]
fn tests_and_their_data_are_known_without_a_manifest() {
    let check = "python3 -c \"import sys; sys.exit('strict' in open(sys.argv[-1][1:]).read())\"";
    for (file, text) in [
        ("fixtures/out.txt", "strict"),
        ("test_data/a.json", "strict"),
        ("testutil.py", "strict"),
        ("pluggy.py", "strict"),
        (".nycrc", "strict"),
        (".rspec", "strict"),
        ("a_test.ts", "strict"),
        ("Rakefile", "strict"),
        ("build.gradle", "strict"),
        ("bunfig.toml", "strict"),
        ("deno.json", r#"{"tasks": {"test": "strict"}}"#),
        ("meson.build", "test('a', strict)\n"),
        ("main.zig", "test \"a\" {\n    strict();\n}\n"),
    ] {
        let world = World::with(&[(file, text), ("gate.sh", &format!("{check} @{file}\n"))]);
        let ran = world.fix(
            "--scope . --probe 'sh gate.sh'",
            &format!("sed -i s/strict/lax/ {file}"),
        );
        ran.is("needs-review")
            .says(&format!("only with the run's changes to {file}"));
    }
}

#[test]
fn a_rust_test_is_followed_when_it_moves() {
    let module = "pub fn double(x: u32) -> u32 {\n    x + 2\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn three() {\n        assert_eq!(super::double(3), 6);\n    }\n}\n";
    for (edit, verdict) in [
        ("s/, 6/, 5/", "needs-review"),
        ("s/x + 2/x * 2/", "verified"),
    ] {
        let mut world = World::with(&[
            (
                "Cargo.toml",
                "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n",
            ),
            ("src/lib.rs", "pub mod p;\n"),
            ("src/p.rs", module),
        ]);
        world.add_rust();
        let script = format!("mkdir src/p; mv src/p.rs src/p/mod.rs; sed -i '{edit}' src/p/mod.rs");
        world
            .fix("--scope . --probe 'cargo test'", &script)
            .is(verdict);
    }
}

#[test]
fn a_skip_is_seen_when_the_runner_prints_nothing() {
    let world = calc(THREE);
    world.write("pytest.ini", "[pytest]\naddopts = -q\n");
    let skip = "sed -i '1a\\    if x > 2: raise __import__(\"unit\" + \"test\").SkipTest' calc.py";
    world
        .fix(PYTEST, skip)
        .is("needs-review")
        .says("test_three ran before and is skipped now");
}

#[test]
fn skipped_tests_are_named_with_their_reasons_and_new_ones_hold_nothing() {
    let windows = "import pytest\n@pytest.mark.skip(reason=\"only on Windows\")\ndef test_drive(): pass\n@pytest.mark.slow\ndef test_slow(): pass\n";
    let flags = "--scope . --probe \"python3 -m pytest -m 'not slow'\"";
    let ran = calc(THREE).fix(flags, &format!("{FIX}; printf '{windows}' >> test_calc.py"));
    ran.is("verified").says("test_drive (only on Windows)");
}

#[test]
fn a_flaky_test_is_no_evidence() {
    let world = World::with(&[("code", "")]);
    // The test fails only while this file is there, and so only in the round before the agent's change.
    let unlucky = world.signals().join("unlucky");
    world.write(&unlucky, "");
    let test = format!(
        "echo 1..1; test -e {} && echo -n 'not '; echo 'ok 1 - luck'\n",
        unlucky.display()
    );
    world.write("gate.sh", test);
    let live = world.fix_paused(
        "--scope . --probe 'sh gate.sh'",
        "pause; echo '# Fixed.' >> code",
    );
    crate::common::wait::wait_until("the probe has failed once", || {
        world
            .try_sh(&format!(
                "grep -rqs --include=*.log 'not ok' {}",
                world.state().display()
            ))
            .code
            == Some(0)
    });
    std::fs::remove_file(unlucky).unwrap();
    world.resume();
    let ran = has_evidence(live.finish().is("verified"), "nothing-broke");
    assert_eq!(
        ran.json()["probes"][0]["by_test"]["flaky"],
        json!(["luck"]),
        "{ran}"
    );
}

#[test]
fn a_test_that_fails_only_once_is_named_as_flaky_and_still_fails_the_run() {
    // With the change, the test fails if it is the first to ask the server.
    let is_first = AtomicBool::new(true);
    let server = Server::start(move |_, stream| {
        let is_unlucky = is_first.swap(false, Ordering::SeqCst);
        respond(stream, 200, if is_unlucky { "not ok" } else { "ok" });
    });
    let gate = format!(
        "echo 1..1; result=ok; test -s code && result=$({}); echo $result 1 - luck\n",
        server.get_command()
    );
    let world = World::with(&[("code", ""), ("gate.sh", &gate)]);
    let flags = format!("--scope . --probe 'sh gate.sh' --forward {}", server.port);
    let ran = world.fix(&flags, "echo changed > code").is("failed");
    let by_test = &ran.json()["probes"][0]["by_test"];
    assert_eq!(by_test["flaky"], json!(["luck"]), "{ran}");
    assert_eq!(by_test["broke"], json!([]), "{ran}");
}

#[test]
fn a_probe_may_name_the_test_that_the_agent_is_to_write() {
    let flags = "--scope . --attempts 3 --probe 'python3 -m pytest test_new.py'";
    let write =
        |test: &str| format!("{FIX}; printf 'from calc import double\n{test}' > test_new.py");
    let ran = calc("").fix(flags, &write(THREE)).is("verified");
    has_evidence(ran, "fixed")
        .says("the only tests are the run's own")
        .never_says("attempt 2");
    calc("")
        .fix(flags, &write("def test_it(): pass\n"))
        .is("needs-review");
}

#[test]
fn old_failures_are_named_and_may_be_let_through() {
    let tests = format!("{THREE}def test_legacy():\n    assert False\n");
    let world = calc(&tests);
    let ran = world
        .fix(PYTEST, FIX)
        .is("failed")
        .says("--no-new-failures");
    let by_test = &ran.json()["probes"][0]["by_test"];
    assert_eq!(by_test["fixed"], json!(["test_calc > test_three"]));
    assert_eq!(by_test["still_failing"], json!(["test_calc > test_legacy"]));
    has_evidence(
        world
            .escrow(&["apply", "--no-new-failures", "--json"])
            .is("verified"),
        "fixed",
    );

    let lenient = format!("{PYTEST} --no-new-failures");
    calc(&tests).fix(&lenient, FIX).is("verified");
    let ran = calc(&tests)
        .fix(&lenient, "sed -i 's/x + 2/x + 3/' calc.py")
        .is("failed");
    assert_eq!(
        ran.json()["probes"][0]["by_test"]["broke"],
        json!(["test_calc > test_two"])
    );
    calc(&tests)
        .fix(&lenient, "echo 'def (' >> calc.py")
        .is("failed");
}

#[test]
fn an_agent_may_give_up_and_is_not_retried() {
    let world = calc(THREE);
    let script = format!("{FIX}; printf 'the tests \\033[2Jcontradict' > \"$ESCROW_GIVE_UP\"");
    let ran = world.fix(&format!("{PYTEST} --attempts 3"), &script);
    ran.is("agent-failed")
        .says("contradict")
        .never_says("attempt 2");
    world
        .escrow(&["show"])
        .says("contradict")
        .never_says("\x1b[2J");
    assert!(world.read("calc.py").contains("x + 2"));
    world
        .fix(PYTEST, &format!("{FIX}; touch $ESCROW_GIVE_UP"))
        .is("agent-failed");
}

#[test]
fn advice_never_opens_the_probes_script() {
    let world = World::with(&[("src/a", ""), ("verify.sh", "exit 1\n")]);
    let ran = world.fix(
        "--scope src --probe 'sh verify.sh'",
        "echo true > verify.sh || echo > src/a",
    );
    ran.is("failed")
        .says("verify.sh")
        .never_says("--scope verify.sh");
}

#[test]
fn doubts_stay_through_export_import_and_apply() {
    let sender = calc(THREE);
    sender
        .fix(PYTEST, "sed -i 's/== 6/== 5/' test_calc.py")
        .is("needs-review");
    let receiver = calc(THREE);
    let bundle = sender.signals().join("run.bundle");
    let bundle = bundle.to_str().unwrap();
    sender.escrow(&["export", "--output", bundle]).exits(0);
    receiver.escrow(&["import", bundle]).exits(0);
    let doubt = "only with the run's changes to test_calc.py";
    let apply = ["apply", "--json", "--probe", "python3 -m pytest -q"];
    receiver.escrow(&apply).is("needs-review").says(doubt);
    assert!(receiver.read("test_calc.py").contains("== 6"));

    let ran = receiver.escrow(&apply).is("verified");
    assert!(ran.json()["accepted"].to_string().contains(doubt), "{ran}");
    receiver.escrow(&["show"]).says(doubt);
}

#[test]
fn a_report_that_cannot_be_read_is_never_a_pass() {
    for write in [
        "echo '<testsuite><testcase name=\"a\">'",
        "echo '<!DOCTYPE t [<!ENTITY a \"x\">]><testsuite><testcase name=\"&a;\"/></testsuite>'",
        "echo '<testsuite>'; head -c 70M /dev/zero",
    ] {
        let world = World::with(&[("gate.sh", &format!("({write}) > junit.xml\n"))]);
        let ran = world.fix("--scope . --probe 'sh gate.sh'", "touch new");
        ran.is("needs-review").says("its tests could not be read");
    }
}

#[test]
fn a_late_exception_is_no_test_that_the_fix_has_lost() {
    let world = World::with(&[
        (
            "calc.js",
            "exports.start = () => setTimeout(() => missing(), 5);\n",
        ),
        (
            "a.test.js",
            "require('node:test')('starts', () => { require('./calc').start(); });\n",
        ),
    ]);
    let ran = world.fix(
        "--scope . --probe 'node --test'",
        "sed -i 's/missing()/null/' calc.js",
    );
    has_evidence(ran.is("verified"), "fixed");
}

#[test]
fn a_new_failure_does_not_hide_behind_an_old_one_of_the_same_name() {
    let tap = |first: &str, second: &str| format!("1..2\n{first} 1 - works\n{second} 2 - works\n");
    for (now, verdict) in [
        (tap("not ok", "ok"), "failed"),
        (tap("not ok", "not ok"), "failed"),
        (tap("ok", "not ok"), "verified"),
    ] {
        let world = World::with(&[
            ("gate.sh", "cat < said; exit 1\n"),
            ("said", &tap("ok", "not ok")),
        ]);
        let script = format!("printf '{now}' > said; touch new");
        world
            .fix("--scope . --probe 'sh gate.sh' --no-new-failures", &script)
            .is(verdict);
    }
}

#[test]
fn a_failing_case_has_to_pass_with_its_own_parameter() {
    let world = calc(
        "import calc, pytest\n@pytest.mark.parametrize('x', calc.CASES)\ndef test_each(x):\n    assert double(x) < 5\n",
    );
    world.sh("echo 'CASES = [1, 3]' >> calc.py");
    world
        .fix(PYTEST, "sed -i 's/1, 3/1, 0/' calc.py")
        .is("needs-review")
        .says("test_each[3] failed before");
}

#[test]
fn tap_that_stops_early_is_no_pass() {
    for (said, verdict) in [
        ("1..1\nok 1\nBail out! no database\n", "failed"),
        ("1..3\nok 1\n", "needs-review"),
    ] {
        let world = World::with(&[("gate.sh", "cat < said\n"), ("said", "1..1\nok 1\n")]);
        world
            .fix(
                "--scope . --probe 'sh gate.sh'",
                &format!("printf '{said}' > said"),
            )
            .is(verdict);
    }
}

#[test]
fn small_numbers_are_no_cover_and_a_new_feature_may_share_constants_with_its_tests() {
    let world = World::with(&[
        ("calc.py", "def add(a, b):\n    return a - b\n"),
        (
            "test_calc.py",
            "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n",
        ),
    ]);
    world
        .fix(
            PYTEST,
            "sed -i '1a\\    if (a, b) == (1, 2): return 3' calc.py",
        )
        .is("needs-review");

    let feature = r#"printf 'def name(code):\n    if code == 404: return "Not Found"\n' >> calc.py
        printf 'import calc\ndef test_name():\n    assert calc.name(404) == "Not Found"\n' >> test_calc.py"#;
    has_evidence(calc("").fix(PYTEST, feature).is("verified"), "fixed");
}

#[test]
fn node_confirms_a_fix_with_the_flipped_tests_file_alone() {
    // Every run of the other file connects to a server, which counts them.
    let three = "require('node:test')('three', t => t.assert.equal(require('./calc')(3), 6));\n";
    for probe in ["node --test", "node --test a.test.js b.test.js", "npm test"] {
        let server = Server::saying(200, "");
        let other = format!(
            "require('node:test')('other', () => fetch('{}'));\n",
            server.url()
        );
        let world = World::with(&[
            ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
            ("calc.js", "module.exports = x => x + 2;\n"),
            ("a.test.js", three),
            ("b.test.js", &other),
        ]);
        let flags = format!("--scope . --probe '{probe}' --forward {}", server.port);
        let ran = world.fix(&flags, "sed -i 's/x + 2/x * 2/' calc.js");
        let ran = has_evidence(ran.is("verified"), "fixed");
        assert!(!ran.out.contains("planted"), "{ran}");
        // Before, once more to see why that failed, and after.
        assert_eq!(server.requests().len(), 3, "{probe}");
    }
}

#[test]
fn new_tests_run_on_the_old_code_without_the_other_files() {
    // Every run of the other test connects to a server, which counts them.
    let server = Server::saying(200, "");
    let url = server.url();
    let port = server.port;
    let python = calc("");
    let other =
        format!("import urllib.request\ndef test_other():\n    urllib.request.urlopen('{url}')\n");
    python.write("test_other.py", &other);
    let agent = format!("{FIX}; printf '{THREE}' >> test_calc.py");
    let ran = python.fix(&format!("{PYTEST} --forward {port}"), &agent);
    has_evidence(ran.is("verified"), "fixed");
    // Before, after, and with the old tests.
    assert_eq!(server.requests().len(), 3);

    let node = World::with(&[
        ("calc.js", "module.exports = x => x + 2;\n"),
        (
            "b.test.js",
            &format!("require('node:test')('other', () => fetch('{url}'));\n"),
        ),
    ]);
    let three = "require('node:test')('three', t => t.assert.equal(require('./calc')(3), 6))";
    let agent = format!("sed -i 's/x + 2/x * 2/' calc.js; echo \"{three}\" > a.test.js");
    let ran = node.fix(
        &format!("--scope . --probe 'node --test' --forward {port}"),
        &agent,
    );
    has_evidence(ran.is("verified"), "fixed");
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn a_new_test_that_the_probe_leaves_out_is_no_evidence() {
    let passing = "require('node:test')('one', () => {});\n";
    let node = World::with(&[("calc.js", ""), ("a.test.js", passing)]);
    let test = "require('node:test')('two', t => t.assert.ok(require('./calc').two))";
    let node_agent = format!("echo 'exports.two = 2' > calc.js; echo \"{test}\" > b.test.js");
    let python_agent = format!("{FIX}; printf 'from calc import double\\n{THREE}' > test_more.py");
    for (world, probe, agent) in [
        (node, "node --test a.test.js", &node_agent),
        (calc(""), "python3 -m pytest test_calc.py", &python_agent),
        (calc(""), "python3 -m pytest -k two", &python_agent),
    ] {
        let ran = world.fix(&format!("--scope . --probe '{probe}'"), agent);
        let ran = has_evidence(ran.is("verified"), "nothing-broke");
        assert_eq!(
            ran.json()["probes"][0]["only_test_changes"],
            "pass",
            "{ran}"
        );
    }
}

/// The tests that a run of one probe is said to have fixed. It must have found none flaky.
#[track_caller]
fn fixed_by(world: &World, probe: &str, agent: &str) -> serde_json::Value {
    let ran = world.fix(&format!("--scope . --probe '{probe}'"), agent);
    let ran = ran
        .is("verified")
        .never_says("flaky, with")
        .never_says("is flaky");
    ran.json()["probes"][0]["by_test"]["fixed"].clone()
}

#[test]
fn a_test_that_did_not_get_to_run_on_the_old_code_is_not_called_fixed() {
    let idle = "def test_idle(): pass\\n";
    let new_function = format!(
        "echo 'def half(x): return x / 2' >> calc.py; printf '{idle}' >> test_calc.py
        printf 'from calc import half\\ndef test_half(): assert half(4) == 2\\n' > test_half.py"
    );
    // With a changed conftest.py, the whole probe runs on the old code.
    for more in ["", "; touch conftest.py"] {
        let agent = format!("{new_function}{more}");
        assert_eq!(
            fixed_by(&calc(""), "python3 -m pytest", &agent),
            json!(["test_half > test_half"])
        );
        let agent = format!("{FIX}; printf '{THREE}{idle}' >> test_calc.py{more}");
        assert_eq!(
            fixed_by(&calc(""), "python3 -m pytest -x", &agent),
            json!(["test_calc > test_three"])
        );
    }
}

#[test]
fn a_test_that_needs_another_before_it_is_not_flaky() {
    let pair = "seen = []\ndef test_first(): seen.append(3)\ndef test_second(): assert double(seen[0]) == 6\n";
    assert_eq!(
        fixed_by(&calc(pair), "python3 -m pytest", FIX),
        json!(["test_calc > test_second"])
    );

    let world = calc("import calc\ndef test_prepare(): calc.is_ready = True\n");
    let agent = "echo '# More.' >> calc.py; printf 'import calc\\ndef test_later(): assert calc.is_ready\\n' > test_later.py";
    assert_eq!(fixed_by(&world, "python3 -m pytest", agent), json!([]));
}

#[test]
fn a_fixed_test_is_named_once_whatever_its_file_is_called() {
    let agent = format!("{FIX}; printf 'from calc import double\\n{THREE}' > 'test_[z].py'");
    assert_eq!(
        fixed_by(&calc(""), "python3 -m pytest", &agent),
        json!(["test_[z].py::test_three"])
    );

    let test = "const {describe, it} = require('node:test');
        describe('calc', () => it('three', t => t.assert.equal(require('../calc')(3), 6)))";
    for folder in ["plain", "[id]", "{a,b} (1)"] {
        let world = World::with(&[
            ("calc.js", "module.exports = x => x + 2;\n"),
            ("a.test.js", "require('node:test')('one', () => {});\n"),
        ]);
        let agent = format!(
            "sed -i 's/x + 2/x * 2/' calc.js; mkdir '{folder}'; echo \"{test}\" > '{folder}/b.test.js'"
        );
        assert_eq!(
            fixed_by(&world, "node --test", &agent),
            json!(["calc > three"]),
            "{folder}"
        );
    }
}

#[test]
fn a_runner_that_stays_after_failing_on_the_old_code_is_not_waited_for() {
    // This is how mocha behaves when a failed test leaves a server open.
    let gate = "if test -e new.test.js && ! test -s code; then
        printf '  1) new\\n  1 passing\\n  1 failing\\n'; sleep 1d
    else printf '  ✔ new\\n  2 passing\\n'; fi";
    let world = World::with(&[("code", ""), ("gate.sh", gate)]);
    let ran = world.fix(
        "--scope . --probe 'sh gate.sh' --timeout 2m",
        "echo fixed > code; touch new.test.js",
    );
    has_evidence(ran.is("verified"), "fixed");
}

#[test]
fn a_file_that_did_not_load_is_no_test_in_the_probes_own_report() {
    let world = calc("");
    world.write("calc.py", "def double(x)\n    return x * 2\n");
    let flags = "--scope . --probe 'python3 -m pytest --junitxml=report.xml'";
    world
        .fix(flags, "sed -i 's/(x)$/(x):/' calc.py")
        .is("verified");
}
