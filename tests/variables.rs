//! The values of `--env` are in nothing that a run stores for others to read.

use crate::common::World;

const VALUE: &str = "tok-0123456789abcdef";

fn with_token() -> World {
    let mut world = World::with(&[("a", "")]);
    world.set("API_TOKEN", VALUE);
    world
}

#[test]
fn a_value_that_is_printed_is_redacted_everywhere() {
    let world = with_token();
    world.write(
        "t",
        "#!/bin/sh\nprintf 'has %.9s' $API_TOKEN; echo ${API_TOKEN#?????????} $SHORT; false\n",
    );
    world.try_sh("./t").says(VALUE);
    let redacted = format!("has {} abc", "*".repeat(VALUE.len()));
    let flags = "--scope a --probe ./t --env API_TOKEN --env SHORT=abc";
    world
        .fix(flags, "echo b > a; touch $API_TOKEN; ./t || true")
        .is("violation")
        .says(&redacted)
        .never_says(VALUE);
    for args in [
        &["show", "--logs"][..],
        &["show", "--format", "markdown"],
        &["show", "--format", "html"],
    ] {
        world
            .escrow(args)
            .exits(0)
            .says(&redacted)
            .never_says(VALUE);
    }
    world.escrow(&["export", "--output", "../run.tar"]).exits(0);
    world
        .try_sh(&format!(
            "grep -r {VALUE} ../run.tar ../.local/state/escrow/runs"
        ))
        .exits(1);
}

#[test]
fn a_credential_that_is_written_into_a_file_holds_the_run_and_is_not_shared() {
    let world = with_token();
    let flags = "--scope a --probe true --env API_TOKEN --env NODE_ENV=production";
    world.fix(flags, "echo $NODE_ENV > a").is("verified");
    world
        .fix(flags, "echo $API_TOKEN > a")
        .is("needs-review")
        .says("a holds the value of API_TOKEN");
    world
        .escrow(&["show", "--format", "html"])
        .exits(0)
        .never_says(VALUE);
    world
        .escrow(&["export", "--output", "../run.tar"])
        .exits(1)
        .says("not shared");
    world.escrow(&["diff"]).says(VALUE);
}
