//! What a user sets once: their defaults, their team's, and the agent's own set-up.

use crate::common::terminal::Terminal;
use crate::common::{PATH, Ran, World};

const CONFIG: &str = "../.config/escrow/config.toml";

fn preview(world: &World, flags: &[&str]) -> Ran {
    world.escrow(&[&["fix", "g"], flags, &["--", "true"]].concat())
}

#[test]
fn personal_defaults_apply_and_flags_win() {
    let world = World::with(&[
        (
            CONFIG,
            "hold = true\nscope = ['src']\nprobe = ['false']\ntimeout = '1h'\nhide = ['absent']",
        ),
        ("src/a", ""),
    ]);
    world.fix("--probe true", "touch src/b").is("verified");
    assert!(!world.has("src/b"));
    preview(&world, &["--timeout", "2h"])
        .exits(0)
        .says("2h in all")
        .says("hold = true, from")
        .says("config.toml");
}

#[test]
fn a_teams_file_restricts_at_once_and_grants_only_while_it_is_trusted() {
    let world = World::with(&[
        (
            "escrow.toml",
            "hide = ['data']\nhold = true\nenv = ['GRANTED=yes']",
        ),
        ("data", "private"),
        ("src/a", ""),
    ]);
    let run = |world: &World| {
        world.try_sh("cd src; $ESCROW fix g --scope . --probe true --run -- sh -c 'cat ../data; echo env=$GRANTED.; touch b'")
    };
    run(&world)
        .says("env=.")
        .says("escrow trust")
        .never_says("private");
    assert!(!world.has("src/b"));
    // An agent's `escrow trust` reaches only a state folder of its own.
    world
        .fix(
            &format!("--scope src --probe true --read {}", world.binary.display()),
            &format!("{} trust", world.binary.display()),
        )
        .says("Trusted");
    run(&world).says("env=.");
    world.escrow(&["trust"]).exits(0).says("GRANTED");
    run(&world).says("env=yes.").never_says("escrow trust");
    world.sh("echo >> escrow.toml");
    run(&world).says("env=.");
}

#[test]
fn an_unknown_key_in_either_file_exits_3_with_its_line() {
    for file in [CONFIG, "escrow.toml"] {
        let world = World::with(&[(file, "hold = true\nhlod = true\n")]);
        preview(&world, &["--probe", "true"])
            .exits(3)
            .says(".toml, line 2: unknown field `hlod`");
    }
}

#[test]
fn the_users_set_up_comes_as_copies_without_credentials_hooks_or_history() {
    let settings = r#"{"theme": "my-theme", "hooks": {"Stop": "my-hook"}, "env": {"A": "my-variable"}, "permissions": {"allow": ["Bash(PGPASSWORD=my-secret psql)", "curl --token my-secret"]}, "x": {"apiKey": "k9fJ2mQ7xL4pZ8vB1nR6"}}"#;
    let mut world = World::with(&[
        (
            "../bin/claude",
            "#!/bin/sh\necho \"$@\"; cd; grep -r '' .claude .claude.json; echo x > .claude/CLAUDE.md; .claude/skills/a/run",
        ),
        ("../.claude/CLAUDE.md", "my-instruction"),
        ("../dotfiles/a/run", "#!/bin/sh\necho ran-$((1 + 1))"),
        ("../dotfiles/a/.env", "TOKEN=my-secret-0123456789"),
        ("../.claude/settings.json", settings),
        ("../.claude/projects/p/old.jsonl", "my-history"),
        (
            "../.claude.json",
            r#"{"userID": "my-id", "mcpServers": {"one": {"command": "my-server"}, "two": {"command": "my-other"}}}"#,
        ),
        ("src/a", ""),
    ]);
    world.sh("mkdir ../.claude/skills; ln -s ../../dotfiles/a ../.claude/skills/a");
    world.set("PATH", format!("{}/bin:{PATH}", world.home.display()));
    world.set("ANTHROPIC_API_KEY", "made-up");
    let run = |flags: &[&str]| {
        world.escrow(&[&["run", "--agent", "claude", "--scope", "src"], flags].concat())
    };

    let mut ran = run(&["my-prompt", "--mcp", "one", "--agent-arg", "--my-flag"]);
    for text in [
        "my-instruction",
        "my-theme",
        "my-server",
        "ran-2",
        "-- my-prompt",
        "--my-flag",
        "CLAUDE.md:- src",
    ] {
        ran = ran.says(text);
    }
    for text in [
        "my-hook",
        "my-variable",
        "k9fJ2",
        "my-secret",
        "my-history",
        "my-id",
        "my-other",
    ] {
        ran = ran.never_says(text);
    }
    assert_eq!(world.read("../.claude/CLAUDE.md"), "my-instruction");
    run(&["--fresh"]).never_says("my-");
    run(&["--mcp", "three"]).exits(3).says("no such server");
    world
        .escrow(&["fix", "g", "--probe", "true", "--agent", "claude"])
        .says(".claude/CLAUDE.md")
        .says("skills (1 file)")
        .says("theme");
}

#[test]
fn a_session_can_be_checked_tried_continued_and_applied_from_its_menu() {
    const DOWN: &str = "\x1b[B";
    let world = World::with(&[("a", "")]);
    let mut terminal = Terminal::start(
        &world,
        "SHELL=/bin/sh $ESCROW run -- sh -c 'echo turn >> a; exit 1'",
    );
    let choose = |terminal: &mut Terminal, index: usize| {
        _ = terminal.answer("discard", &format!("{}\r", DOWN.repeat(index)))
    };
    terminal.expect("READY FOR REVIEW");
    choose(&mut terminal, 1);
    terminal
        .answer("Probe", "grep -q turn a\r")
        .expect("VERIFIED");
    choose(&mut terminal, 2);
    terminal.answer("$ ", "wc -l a; exit\r").expect("1 a");
    choose(&mut terminal, 4);
    terminal.expect("turn 2");
    choose(&mut terminal, 3);
    assert_eq!(terminal.finish(), 0);
    assert_eq!(world.read("a"), "turn\nturn\n");
}
