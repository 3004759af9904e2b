//! What lands was probed together, whether runs finish at once or are applied as a queue.

use crate::common::{Ran, World};

/// It fails once both `x` and `y` exist, and for a file named `bad`.
const CHECK: &str = "#!/bin/sh\n! { [ -e src/x ] && [ -e src/y ]; } && [ ! -e src/bad ]";

fn world() -> World {
    let world = World::with(&[("check", CHECK)]);
    world.sh("mkdir src; seq 400 > src/a");
    world
}

fn hold(world: &World, probe: &str, script: &str) -> String {
    world
        .fix(&format!("--scope src --probe {probe} --hold"), script)
        .is("verified")
        .id()
}

fn verdicts(ran: &Ran) -> Vec<(String, bool)> {
    let receipts = ran.json();
    let row = |receipt: &serde_json::Value| {
        (
            receipt["verdict"].as_str().unwrap().to_owned(),
            receipt["merged"] == true,
        )
    };
    receipts.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_run_that_is_overtaken_is_probed_again_with_both_runs_probes() {
    for (first_probe, second_probe) in [
        ("./check", "./check"),
        ("./check", "true"),
        ("true", "./check"),
    ] {
        for (file, verdict) in [("y", "failed"), ("z", "verified")] {
            let world = world();
            let slow = world.fix_paused(
                &format!("--scope src --probe {second_probe}"),
                &format!("touch src/{file}; pause"),
            );
            let first = world
                .fix(&format!("--scope src --probe {first_probe}"), "touch src/x")
                .is("verified")
                .id();
            world.resume();
            let ran = slow.finish().is(verdict);
            assert_eq!(
                world.has(format!("src/{file}")),
                verdict == "verified",
                "{ran}"
            );
            assert_eq!(
                world.escrow(&["show", &ran.id(), "--json"]).json()["verdict"],
                verdict
            );
            if verdict == "verified" {
                assert_eq!(ran.json()["overtaken_by"][0], first, "{ran}");
            }
        }
    }
}

#[test]
fn of_two_runs_that_fail_together_only_one_merges_however_they_are_timed() {
    for _ in 0..10 {
        let world = world();
        let runs = ["x", "y"].map(|file| {
            world.fix_paused(
                "--scope src --probe ./check",
                &format!("touch src/{file}; pause"),
            )
        });
        world.resume();
        let merged = runs.map(|run| run.finish().json()["merged"] == true);
        assert_ne!(merged[0], merged[1]);
        world.sh("./check");
    }
}

#[test]
fn a_probe_of_an_earlier_run_that_has_gone_stale_holds_nothing() {
    let world = world();
    let held = hold(&world, "true", "touch src/later");
    world
        .fix("--scope src --probe 'test -e src/x'", "touch src/x")
        .is("verified");
    world.sh("rm src/x");
    world.escrow(&["apply", &held, "--json"]).is("verified");
}

#[test]
fn runs_that_edit_one_file_land_together_and_each_has_its_own_undo() {
    let world = world();
    let ids = [100, 200, 300].map(|line| {
        hold(
            &world,
            "./check",
            &format!("sed -i '{line}a added' src/a; mkdir src/new; touch src/new/{line}"),
        )
    });
    let ran = world.escrow(&["apply", "--all", "--json"]).exits(0);
    assert_eq!(ran.json()[2]["three_way"][0]["path"], "src/a", "{ran}");
    assert_eq!(ran.err.matches("running the probes").count(), 1, "{ran}");
    for (left, id) in ids.iter().enumerate().rev() {
        assert_eq!(world.read("src/a").matches("added").count(), left + 1);
        world.escrow(&["undo", id]).exits(0);
    }
    world.sh("seq 400 | cmp - src/a; test ! -e src/new");
}

#[test]
fn sixteen_runs_take_one_round_and_with_a_bad_one_at_most_nine() {
    for (bad, most_rounds) in [(None, 1), (Some(0), 9), (Some(10), 9), (Some(15), 9)] {
        let world = world();
        for number in 0..16 {
            let file = if Some(number) == bad {
                "x".to_owned()
            } else {
                number.to_string()
            };
            hold(&world, "./check", &format!("touch src/{file}"));
        }
        world.sh("touch src/y");
        let ran = world
            .escrow(&["apply", "--all", "--json"])
            .exits(bad.is_some().into());
        let expected = (0..16).map(|number| {
            if Some(number) == bad {
                ("failed".to_owned(), false)
            } else {
                ("verified".to_owned(), true)
            }
        });
        assert_eq!(verdicts(&ran), Vec::from_iter(expected));
        assert!(
            (1..=most_rounds).contains(&ran.err.matches("running the probes").count()),
            "{}",
            ran.err
        );
        world.sh("./check");
    }
}

#[test]
fn a_queue_says_why_each_run_did_or_did_not_land() {
    let world = world();
    let scripts = [
        "sed -i 1s/1/one/ src/a",
        "sed -i 1s/1/uno/ src/a",
        "touch src/x",
        "touch src/y",
    ];
    let [a, b, c, d] = scripts.map(|script| hold(&world, "./check", script));
    world
        .escrow(&["apply", &a, &b, &c, &d])
        .exits(1)
        .says("conflict: src/a")
        .says("failed: FAIL `./check`")
        .says("2 of 4 runs landed");
    world
        .escrow(&["apply", "--all"])
        .exits(0)
        .says("no held run");
}

#[test]
fn a_run_of_another_project_stops_the_queue_before_it_starts() {
    let world = world();
    let own = hold(&world, "true", "touch src/x");
    world.sh(
        "mkdir ../other; cd ../other; $ESCROW fix g --scope . --probe true --hold --run -- touch y",
    );
    let other = world.escrow(&["list", "--all", "--json"]).json()[0]["run"]
        .as_str()
        .unwrap()
        .to_owned();
    world
        .escrow(&["apply", &own, &other])
        .exits(3)
        .says("this project is");
    assert!(!world.has("src/x"));
}
