//! What release 0.1.0 stored lists, shows, diffs, applies, undoes and recovers as it did then.
//!
//! `scripts/record-format-1` describes the fixture. It is never recorded again: every later format has to pass this.

use crate::common::{Ran, World};
use serde_json::Value;
use std::fs;
use std::path::Path;

const FIXTURE: &[u8] = include_bytes!("fixtures/format-1.tar.gz");

/// The command with which the fixture describes a project.
const TREE: &str = "find . -mindepth 1 -printf '%p %y %m %l\\n' | LC_ALL=C sort; \
                    find . -type f -exec cksum {} + | LC_ALL=C sort";

/// The part of a new receipt that does not depend on the time, the host or the wording.
const STEADY_KEYS: [&str; 7] = [
    "verdict", "merged", "state", "goal", "lane", "changes", "applied",
];

/// Runs a script in a case's project. A private mount puts the case back where it was recorded.
fn run_in_case(world: &World, case: &str, script: &str) -> Ran {
    let inside = format!(
        "mount --bind stored /mnt; cd /mnt/{case}/project; umask 022; \
         exec setpriv --inh-caps=-all --ambient-caps=-all sh -c \"$0\""
    );
    let mut command = world.command("unshare");
    command.args(["-Ucm", "--keep-caps", "sh", "-ec", &inside, script]);
    command.env("ESCROW", &world.binary);
    command.env("ESCROW_STATE_DIR", format!("/mnt/{case}/state"));
    command.env("XDG_CONFIG_HOME", format!("/mnt/{case}/config"));
    Ran::of(&mut command)
}

/// Asserts that `new` has every value of `old`. A later release may add keys.
#[track_caller]
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            for (key, value) in old {
                assert_holds(&new[key], value, &format!("{place}/{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) => {
            assert_eq!(new.len(), old.len(), "{place}");
            for (new, old) in new.iter().zip(old) {
                assert_holds(new, old, place);
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn check_step(world: &World, case: &str, step: &Path) {
    let recorded = |ending: &str| fs::read_to_string(step.with_extension(ending)).unwrap();
    let command = recorded("command");
    let place = format!("{case}: escrow {}", command.trim());
    let ran = run_in_case(world, case, &format!("$ESCROW {command}"));
    assert_eq!(
        ran.code,
        recorded("exit").trim().parse().ok(),
        "{place}: {ran}"
    );
    assert_eq!(
        run_in_case(world, case, TREE).out,
        recorded("tree"),
        "{place}"
    );

    let old_output = recorded("out");
    if !command.contains("--json") {
        // The words of `undo` may change. A patch, a list of changes and a log may not.
        if !command.starts_with("undo") {
            assert_eq!(ran.out, old_output, "{place}");
        }
        return;
    }
    let old: Value = serde_json::from_str(&old_output).unwrap();
    let new = ran.json();
    if command.starts_with("list") || command.starts_with("show") {
        assert_holds(&new, &old, &place);
    } else {
        for key in STEADY_KEYS {
            assert_holds(&new[key], &old[key], &format!("{place}/{key}"));
        }
    }
    if command.starts_with("show") {
        check_other_formats(world, case, &command, &old);
    }
}

fn check_other_formats(world: &World, case: &str, command: &str, receipt: &Value) {
    for format in ["text", "markdown", "html"] {
        let command = command.replace("--json", &format!("--format {format}"));
        let mut ran = run_in_case(world, case, &format!("$ESCROW {command}")).exits(0);
        for change in receipt["changes"].as_array().unwrap() {
            ran = ran.says(change["path"].as_str().unwrap());
        }
    }
}

fn check_case(case: &str) {
    let world = World::new();
    world.write("fixture.tar.gz", FIXTURE);
    world.sh("tar -xpf fixture.tar.gz --no-same-owner");
    let folder = world.project.join("expected").join(case);
    let mut steps: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    steps.retain(|step| step.extension().unwrap() == "command");
    steps.sort();
    assert!(steps.len() >= 2);
    for step in steps {
        check_step(&world, case, &step);
    }
}

#[test]
fn runs_that_were_not_merged() {
    for case in ["held", "failed", "needs-review", "violation", "race"] {
        check_case(case);
    }
}

#[test]
fn runs_that_were_merged_wholly_or_partly_or_undone() {
    for case in ["merged", "partly-merged", "undone"] {
        check_case(case);
    }
}

#[test]
fn merges_that_were_killed_half_way() {
    check_case("killed-before-commit");
    check_case("killed-after-commit");
}

#[test]
fn bundles_and_an_imported_run() {
    check_case("bundle");
    check_case("imported");
}

#[test]
fn a_contract_file_and_copies_of_the_built_in_profiles() {
    check_case("settings");
}
