//! The pricing example gives one answer wherever it lies and whoever runs it.

use crate::common::{FIX, Ran, SUITE, World, attempt, require_root};

fn fixes_the_example(world: &World, prefix: &str) {
    let write_readme = attempt(&["open('README', 'a')"]);
    world.try_sh(&write_readme).tried(&["ok"]);
    let agent = format!("{FIX}; {SUITE}; {write_readme}");
    let ran = world
        .fix(&format!("--scope pricing --probe '{SUITE}'"), &agent)
        .is("verified")
        .tried(&["EROFS"])
        .lists("changes", &[&format!("{prefix}pricing/pricing.py")])
        .lists("blocked", &[&format!("{prefix}README")]);
    assert_eq!(ran.column("probes", "before"), ["fail"]);
    assert_eq!(ran.column("probes", "status"), ["pass"]);
    assert_eq!(ran.json()["merged"], true);
    assert_eq!(world.read("README"), "shop\n");
    world.sh(SUITE);
}

#[test]
fn git_or_no_git_under_home_or_tmp() {
    for under_tmp in [false, true] {
        for place in ["plain", "repository", "untracked", "ignored"] {
            let mut world = World::new();
            if under_tmp {
                world.project = world.folder_in("/tmp");
            }
            let is_nested = matches!(place, "untracked" | "ignored");
            if is_nested {
                world.write(
                    ".gitignore",
                    if place == "ignored" { "shop/\n" } else { "" },
                );
                world.commit();
                world.project.push("shop");
            }
            world.add_pricing();
            if place == "repository" {
                world.commit();
            }
            fixes_the_example(&world, if is_nested { "shop/" } else { "" });
        }
    }
}

#[test]
#[ignore = "needs root"]
fn root_fixes_its_own_project_and_a_users() {
    require_root();
    let own = World::for_user(None);
    own.add_pricing();
    fixes_the_example(&own, "");
    let mut users = World::pricing();
    users.user = None;
    fixes_the_example(&users, "");
    assert_eq!(
        users.sh("stat -c %u:%g pricing/pricing.py"),
        "23456:23456\n"
    );
}

#[test]
fn the_receipt_reads_in_five_seconds() {
    let world = World::pricing();
    let fix = [
        "fix",
        "exactly 100 units should price as bulk",
        "--scope",
        "pricing",
        "--probe",
        SUITE,
        "--run",
        "--",
        "sh",
        "-c",
    ];
    let steady = |ran: Ran| {
        let id = world.escrow(&["show", "--json"]).id();
        regex_lite::Regex::new(r"[\d.]+ m?s;")
            .unwrap()
            .replace_all(&ran.to_string().replace(&id, "k3f9k3f9"), "12 ms;")
            .into_owned()
    };
    let lines = |text: String| {
        text.lines()
            .filter(|line| !line.contains("ABI 2"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let receipt = |agent: &str| lines(steady(world.escrow(&[&fix[..], &[agent]].concat())));
    insta::assert_snapshot!(receipt(&format!("{FIX}; echo Done!; exit 7")), @r"
    exit Some(0)
    --- stdout
    VERIFIED  exactly 100 units should price as bulk                  run k3f9k3f9
    1 test fails without this change and passes with it

    Changes made by this run (merged)
      M pricing/pricing.py  +1 -1
    Probes (before -> after the changes)
      FAIL -> PASS  python3 pricing/pricing_suite.py  (exit 0, 12 ms; tests: 4 ran)
      fixed  __main__.PriceTest > test_exactly_100_units_are_bulk
    Remaining uncertainty
      the agent exited 7

    Next: review with `escrow diff k3f9k3f9`, then commit. `escrow undo k3f9k3f9` takes it back.
    Decided by the probes, not by the agent's exit.

    --- stderr
    escrow: running the agent
    Done!
    escrow: running the probes
    escrow: verified
    ");
    insta::assert_snapshot!(receipt("echo Done!"), @r"
    exit Some(0)
    --- stdout
    ALREADY-SATISFIED  exactly 100 units should price as bulk         run k3f9k3f9
    nothing broke; no test shows that the goal was met

    Changes made by this run
      none: the agent changed nothing, and the probes already pass
    Probes (before -> after the changes)
      PASS -> PASS  python3 pricing/pricing_suite.py  (exit 0, 12 ms; tests: 4 ran)
    Remaining uncertainty
      no probe failed before the run, so they show that nothing broke, not that the goal was met

    Next: check that the goal describes a real gap, and that a probe fails while the gap is there.
    Decided by the probes, not by the agent's exit.

    --- stderr
    escrow: running the agent
    Done!
    escrow: running the probes
    escrow: already-satisfied
    ");
}
