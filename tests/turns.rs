//! `escrow continue` carries a run on from its files and its conversation.

use crate::common::{Live, PATH, Ran, World};
use nix::sys::signal::Signal;

/// Its conversation is a list of what follows `do:` in each prompt. It prints that list, and runs the last of it.
const TALKER: &str = r#"
[agent]
program = "sh"
args = ["-ec", '''
test "$1" = resumed || test ! -e ~/talk/log
echo "$2" | grep -o 'do: .*' | tail -1 >> ~/talk/log
echo "heard $(xargs < ~/talk/log)"
eval "$(tail -1 ~/talk/log | cut -c5-)"
''', "sh", "{resume-args}", "{prompt}", "{prompt}"]
resume-args = ["resumed"]
conversation = { folder = "talk", files = "log" }
"#;
const START: &str =
    "fix 'do: touch src/one' --scope src --probe 'test -e src/done' --agent talker --run --json";

fn talker() -> World {
    World::with(&[
        ("../.config/escrow/profiles/talker.toml", TALKER),
        ("src/a", "1\n"),
    ])
}

fn escrow(world: &World, line: &str) -> Ran {
    Ran::of(
        world
            .command(&world.binary)
            .args(shlex::split(line).unwrap()),
    )
}

#[test]
fn a_turn_has_the_files_and_the_conversation_of_the_last_and_keeps_its_receipt() {
    let world = talker();
    let id = escrow(&world, START).is("failed").id();
    let second = escrow(&world, "continue 'do: touch src/two' --json")
        .is("failed")
        .lists("changes", &["src/one", "src/two"]);
    assert_eq!(
        second
            .says("heard do: touch src/one do: touch src/two")
            .id(),
        id
    );

    let third = escrow(
        &world,
        &format!("continue {id} 'do: touch src/done more' --from 1 --scope more --json"),
    );
    third
        .is("verified")
        .lists("changes", &["more", "src/done", "src/one"])
        .says("heard do: touch src/one do: touch src/done");
    escrow(&world, "show --turn 2 --json").lists("changes", &["src/one", "src/two"]);
    assert_eq!(
        escrow(&world, "list --json")
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(!world.has("../talk"));
    assert!(
        !world
            .sh("$ESCROW export --output ../bundle; cat ../bundle")
            .contains("src/done more")
    );

    escrow(&world, "continue --from 1")
        .exits(1)
        .says("escrow undo");
    // What follows a merge is a run of its own, so that each has its undo.
    let fourth = escrow(&world, "continue 'do: touch src/four' --json")
        .is("verified")
        .lists("changes", &["src/four"]);
    assert_ne!(
        fourth
            .says("heard do: touch src/one do: touch src/done")
            .id(),
        id
    );
    escrow(&world, &format!("undo {id}")).exits(0);
    escrow(&world, &format!("discard {id}")).exits(0);
    assert_eq!(
        world.sh(&format!("ls {}/runs | wc -l", world.state().display())),
        "1\n"
    );
}

#[test]
fn attempts_share_one_conversation() {
    escrow(&talker(), &format!("{START} --attempts 2"))
        .is("failed")
        .says("heard do: touch src/one do: touch src/one");
}

#[test]
fn with_no_instruction_the_agent_gets_the_failure_or_both_sides() {
    let world = World::with(&[
        ("src/a", "base\n"),
        (
            "check",
            "#!/bin/sh\necho the-complaint; ! grep -q wrong src/a",
        ),
    ]);
    world
        .fix("--scope src --probe ./check --hold", "echo wrong > src/a")
        .is("failed")
        .says("escrow continue");
    let ran = escrow(
        &world,
        "continue --json -- sh -c 'cat $ESCROW_BRIEF; echo agents > src/a'",
    )
    .is("verified");
    assert!(
        ran.err.contains("ended as: failed") && ran.err.contains("the-complaint"),
        "{ran}"
    );

    world.write("src/a", "users\n");
    escrow(&world, "apply --json")
        .is("conflict")
        .says("escrow continue");
    escrow(&world, "continue --json -- touch src/other")
        .is("needs-review")
        .says("src/a was in conflict");
    let ran = escrow(
        &world,
        "continue --from 2 --json -- sh -c 'cat $ESCROW_BRIEF; echo agents >> src/a'",
    )
    .is("verified");
    ran.says("-base\n+agents").says("-base\n+users");
    escrow(&world, "apply").exits(0);
    assert_eq!(world.read("src/a"), "users\nagents\n");
}

#[test]
fn a_run_that_is_held_by_another_process_or_was_killed_keeps_all() {
    let world = talker();
    let id = escrow(&world, START).id();
    let mut live = Live::start(
        world
            .command(&world.binary)
            .args(["continue", "do: touch src/two; echo working; sleep 600"]),
    );
    while live.wait_for("working").contains("heard") {}
    escrow(&world, &format!("continue {id}"))
        .exits(1)
        .says("another escrow command");
    assert_eq!(escrow(&world, "list --json").json()[0]["state"], "running");
    live.signal(Signal::SIGKILL);
    live.finish();
    let ran = escrow(&world, "continue 'do: touch src/done' --json")
        .is("verified")
        .says("do: touch src/two");
    ran.lists("changes", &["src/done", "src/one", "src/two"]);
}

#[test]
fn a_link_in_a_conversation_is_never_followed() {
    let world = talker();
    world.write("../private/log", "do: SECRET\n");
    let plant = format!(
        "do: ln -s {0}/private ~/talk/folder; ln -s {0}/private/log ~/talk/file",
        world.home.display()
    );
    escrow(&world, &START.replace("do: touch src/one", &plant)).is("failed");
    escrow(
        &world,
        "continue 'do: cat ~/talk/file ~/talk/folder/log || ls ~/talk' --json",
    )
    .says("\nfolder\n")
    .never_says("SECRET");
}

#[test]
fn a_turn_whose_agent_cannot_start_keeps_the_files() {
    let world = talker();
    escrow(&world, START);
    escrow(&world, "continue --json -- no-such-agent")
        .is("agent-failed")
        .lists("changes", &["src/one"]);
    escrow(&world, "continue --from 7")
        .exits(3)
        .says("there is no turn 7");
}

#[test]
fn an_agent_that_fails_to_resume_says_so_and_keeps_the_files() {
    let claude = "#!/bin/sh\ncase \"$*\" in *--continue*) exit 1;; esac\ntouch src/one ~/.claude/projects/a.jsonl";
    let mut world = World::with(&[("../bin/claude", claude), ("src/a", "")]);
    world.set("PATH", format!("{}/bin:{PATH}", world.home.display()));
    world.set("ANTHROPIC_API_KEY", "made-up");
    escrow(
        &world,
        "fix g --scope src --probe true --agent claude --hold --run",
    )
    .exits(0);
    let ran = escrow(&world, "continue --json")
        .is("agent-failed")
        .lists("changes", &["src/one"]);
    ran.says("could not resume").says("--fresh");
    escrow(&world, "continue --fresh --json").is("verified");
}
