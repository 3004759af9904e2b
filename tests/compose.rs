//! `escrow suggest`, the form, and `escrow run` on a terminal.

use crate::common::terminal::Terminal;
use crate::common::{FIX, World};

/// Each scope with its probes, one line for each.
fn suggested(world: &World) -> (String, Vec<String>) {
    let json = world.escrow(&["suggest", "--json"]).exits(0).json();
    let line = |scope: &serde_json::Value| {
        let probes = scope["probes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|probe| probe["command"].as_str().unwrap());
        format!(
            "{}: {}",
            scope["path"].as_str().unwrap(),
            probes.collect::<Vec<_>>().join(" + ")
        )
    };
    (
        json["based_on"].as_str().unwrap().to_owned(),
        json["scopes"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect(),
    )
}

#[test]
fn a_target_and_a_suite_for_each_toolchain() {
    for (files, changed, expected) in [
        (
            &[
                "pyproject.toml",
                "shop/cart.py",
                "tests/test_cart.py",
                "tests/test_other.py",
            ][..],
            "shop/cart.py",
            "shop: python3 -m pytest tests/test_cart.py + python3 -m pytest",
        ),
        (
            &[
                "Cargo.toml",
                "src/cart.rs",
                "src/b/cart.rs",
                "tests/cart.rs",
            ],
            "src/cart.rs",
            "src: cargo test --test cart + cargo test",
        ),
        (
            &["rs/Cargo.toml", "rs/src/lib.rs"],
            "rs/src/lib.rs",
            "rs/src: cargo test --manifest-path rs/Cargo.toml",
        ),
        (
            &[
                "web/package.json",
                "web/src/cart.ts",
                "web/src/cart.test.ts",
            ],
            "web/src/cart.ts",
            "web/src: npm --prefix web test -- src/cart.test.ts + npm --prefix web test",
        ),
        (
            &["go.mod", "cart/cart.go", "cart/cart_test.go"],
            "cart/cart.go",
            "cart: go test ./cart + go test ./...",
        ),
    ] {
        let world = World::new();
        for file in files {
            world.write(file, "");
        }
        world.commit();
        world.write(changed, "changed");
        world.write(".env", "KEY=1");
        let (based_on, scopes) = suggested(&world);
        assert_eq!(based_on, "uncommitted changes");
        assert_eq!(scopes.len(), 2, "{scopes:?}");
        assert_eq!(scopes[0], expected);
        assert!(scopes[1].starts_with(changed));
    }
}

#[test]
fn from_recent_commits_on_a_clean_tree_and_from_times_without_git() {
    let world = World::with(&[
        ("a/x.py", ""),
        ("b/y.py", ""),
        ("c/z.py", ""),
        ("node_modules/m.js", ""),
        ("package.json", ""),
    ]);
    world.sh("find . -type f -exec touch -d 2020-01-01 {} +; touch b/y.py node_modules/m.js");
    let (based_on, scopes) = suggested(&world);
    assert_eq!(based_on, "recent modification times");
    assert_eq!(scopes[0], "b: ");
    world.commit();
    world.sh("echo x > c/z.py; git commit -qam later");
    let (based_on, scopes) = suggested(&world);
    assert_eq!(based_on, "recent commits");
    assert_eq!(scopes[0], "c: ");
}

/// Fills the form in up to its last question.
fn filled_form(world: &World) -> Terminal {
    world.commit();
    world.sh("echo >> pricing/pricing.py");
    let mut form = Terminal::start(world, "$ESCROW fix");
    form.answer("Goal", "100 units are bulk\r")
        .answer("[x] pricing", "\r")
        .answer("[x] python3 -m pytest pricing/pricing_suite.py", "\r");
    form.answer("a command", "\r").answer(
        "Command",
        "sed -i 's/units . BULK/100 == units or \\0/' pricing/pricing.py\r",
    );
    form.expect(
        "escrow fix '100 units are bulk' --scope pricing \
         --probe 'python3 -m pytest pricing/pricing_suite.py' --run -- sed -i",
    );
    form.expect("PREVIEW").expect("quit");
    form
}

#[test]
fn the_form_runs_saves_or_quits() {
    let world = World::pricing();
    assert_eq!(filled_form(&world).answer("", "jj\r").finish(), 0);
    world.escrow(&["list"]).says("No stored runs");

    assert_eq!(
        filled_form(&world)
            .answer("", "j\r")
            .answer("File", "README\r")
            .answer("File exists", "../fix.toml\r")
            .expect("Saved")
            .finish(),
        0
    );
    assert_eq!(world.read("README"), "shop\n");
    world
        .escrow(&[
            "fix",
            "--contract",
            "../fix.toml",
            "--run",
            "--hold",
            "--json",
        ])
        .is("verified");

    assert_eq!(
        filled_form(&world)
            .answer("", "\r")
            .expect("VERIFIED")
            .expect("(merged)")
            .finish(),
        0
    );
}

#[test]
fn in_a_pipe_nothing_is_asked() {
    World::pricing()
        .try_sh("echo goal | $ESCROW fix")
        .exits(3)
        .says("no goal was given");
}

#[test]
fn run_gives_the_agent_a_terminal_of_its_own_and_then_a_choice() {
    let world = World::pricing();
    let mut session = Terminal::start(
        &world,
        "stty -g > ../before
        $ESCROW run --env PS1=inside: -- sh; code=$?
        stty -g > ../after; exit $code",
    );
    session
        .answer(
            "inside:",
            "stty size; printf '\\033]52;c;eA==\\007%s\\n' plain\r",
        )
        .expect("24 200")
        .expect("plain\r");
    session.resize(30, 90);
    session
        .answer(
            "",
            "until [ \"$(stty size)\" != '24 200' ]; do sleep 0.05; done; stty size\r",
        )
        .expect("30 90");
    session
        .answer("", "cat -n\rasleep\r")
        .answer("1\tasleep", "\x03")
        .answer("inside:", &format!("{FIX}; exit\r"));
    session
        .expect("READY FOR REVIEW")
        .answer("discard", "\r")
        .expect("+    is_bulk = units >= BULK_UNITS")
        .answer("discard", "jjj\r")
        .expect("(merged)");
    assert!(!session.seen.contains("\x1b]"));
    assert_eq!(session.finish(), 0);
    assert_eq!(world.read("../after"), world.read("../before"));

    assert_eq!(
        Terminal::start(&world, "$ESCROW run -- touch x")
            .answer("discard", "jjjjjj\r")
            .expect("Discarded")
            .finish(),
        0
    );
    assert_eq!(
        Terminal::start(&world, "$ESCROW run -- touch y")
            .answer("discard", "jjjjj\r")
            .expect("Kept")
            .finish(),
        0
    );
    assert_eq!(world.escrow(&["list"]).out.lines().count(), 2);
    assert!(!world.has("y"));
}

#[test]
fn a_race_on_a_terminal_has_a_live_line_for_each_lane() {
    let world = World::new();
    let agent = format!(
        "echo word$ESCROW_LANE; {}; touch a",
        world.wait_for_resume()
    );
    let mut race = Terminal::start(
        &world,
        &format!(
            "$ESCROW fix g --scope a --probe true --race 2 --read ../../signals --run \
             -- sh -c '{agent}'"
        ),
    );
    race.expect("lane 1: running the agent")
        .expect("word1")
        .expect("lane 2: running the agent")
        .expect("word2");
    world.resume();
    assert_eq!(
        race.expect("VERIFIED").expect("lane 2 attempt 1").finish(),
        0
    );
}
