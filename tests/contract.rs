//! The contract, its preview, and what is refused before anything runs.

use crate::common::{FIX, SUITE, World, snapshot};

#[test]
fn a_preview_runs_and_writes_nothing_and_says_everything() {
    let world = World::pricing();
    world.write(".env", "API_KEY=k3y");
    world.write(".envrc", "");
    let before = snapshot(&world.home);
    let goal = "  exactly 100 units: \"bulk\" $HOME ";
    let args = [
        "fix",
        goal,
        "--scope",
        ".",
        "--probe",
        "touch ran",
        "--probe",
        "no-such-program gone.py",
        "--workflow",
        "fix",
        "--explain",
    ];
    let agent = ["--", "touch", "ran"];
    let preview = world
        .escrow(&[&args[..], &agent].concat())
        .exits(0)
        .says(goal)
        .says(world.project.to_str().unwrap());
    let preview = preview
        .says("`touch ran` exits 0 within 10m")
        .says("nothing changes outside .")
        .says("network: none")
        .says("protected: .envrc");
    preview
        .says("a secret: .env")
        .says("the program no-such-program was not found")
        .says("the file gone.py does not exist");
    assert_eq!(
        world
            .escrow(&[&args[..], &["--json"], &agent].concat())
            .json()["goal"],
        goal
    );
    assert_eq!(snapshot(&world.home), before);
}

#[test]
fn a_bad_command_line_exits_3_and_names_the_cause() {
    let world = World::pricing();
    world.sh("ln -s .. out && ln -s loop loop && mkdir .git");
    let before = snapshot(&world.home);
    for (line, cause) in [
        ("' ' --scope . --probe true", "the goal is blank"),
        ("--scope . --probe true", "no goal"),
        ("g --scope .", "no probe"),
        ("g --probe true", "no scope"),
        ("g --scope . --probe 'a | b'", "argv = [...]"),
        (
            "g --scope . --probe 'echo $X'",
            "'$' means something to a shell",
        ),
        ("g --scope . --probe \"echo 'a\"", "quotes are unbalanced"),
        ("g --scope . --probe ''", "the command is empty"),
        ("g --scope ../x --probe true", "outside the project"),
        ("g --scope out/x --probe true", "outside the project"),
        ("g --scope loop --probe true", "a loop of links"),
        ("g --scope README/x --probe true", "below a file"),
        ("g --scope .git/hooks --probe true", "never merges"),
        (
            "g --scope . --probe true --root /",
            "cannot be the project root",
        ),
        (
            "g --scope . --probe true --root ..",
            "holds your home folder",
        ),
        ("g --scope . --probe true --root nowhere", "No such file"),
        ("g --scope . --probe true --hide typo", "does not exist"),
        ("g --scope . --probe true --read /", "of the sandbox's own"),
        (
            "g --scope . --probe true --env 'A B=1'",
            "not the name of a variable",
        ),
        (
            "g --scope . --probe true --allow-host https://a.test",
            "is not a host",
        ),
        ("g --scope . --probe true --forward 0", "--forward"),
        ("g --scope . --probe true --timeout soon", "is not a time"),
        ("g --scope . --probe true --attempts 0", "--attempts"),
        ("g --scope . --probe true --attempts 21", "the limit is 20"),
        (
            "g --scope . --probe true --max-memory 512",
            "less than the 16M",
        ),
        ("g --scope . --probe true --race 0", "--race"),
        ("g --scope . --probe true --race 65", "the limit is 64"),
        ("g --scope . --probe true --workflow other", "--workflow"),
        ("g --scope . --probe true --agent claude", "not both"),
    ] {
        world
            .try_sh(&format!("$ESCROW fix {line} --run -- touch ran"))
            .exits(3)
            .says(cause);
    }
    world
        .try_sh("ESCROW_STATE_DIR=state $ESCROW fix g --scope . --probe true --run -- touch ran")
        .exits(3)
        .says("inside one another");
    world
        .try_sh("cd && $ESCROW fix g --scope . --probe true --run -- touch ran")
        .exits(3)
        .says("holds your home folder");
    assert_eq!(snapshot(&world.home), before);
}

#[test]
fn a_contract_file_gives_argv_lists_exit_codes_and_timeouts() {
    let world = World::pricing();
    let contract = format!(
        "goal = 'bulk'
        scope = ['pricing']
        command = ['sh', '-c', {FIX:?}]

        [[probe]]
        argv = ['sh', '-c', 'grep -c x README | cat; exit 4']
        exit = 4
        timeout = '1m'\n"
    );
    // As Windows saves it.
    world.write(
        "../fix.toml",
        format!("\u{feff}{}", contract.replace('\n', "\r\n")),
    );
    let ran = world
        .escrow(&[
            "fix",
            "--contract",
            "../fix.toml",
            "--probe",
            SUITE,
            "--run",
            "--json",
        ])
        .is("verified");
    assert_eq!(ran.column("probes", "exit"), ["4", "0"]);
    assert_eq!(ran.json()["goal"], "bulk");
}

#[test]
fn a_malformed_contract_names_its_line() {
    let world = World::pricing();
    for (text, cause) in [
        (
            &b"goal = 'g'\nscopes = ['.']\n"[..],
            "line 2: unknown field `scopes`",
        ),
        (
            b"goal = 'g'\n\n[[probe]]\nargv = []\n",
            "line 4: the command is empty",
        ),
        (
            b"goal = 'g'\n[[probe]]\nargv = ['x']\nexit = 300\n",
            "line 4",
        ),
        (
            b"goal = 'g'\nprobe = ['a; b']\n",
            "line 2: ';' means something to a shell",
        ),
        (b"goal = 'g'\n\nallow-host = ['*']\n", "line 3"),
        (b"goal = 'g\n", "line 1"),
        (b"\xff\xfeg\0", "save it as UTF-8"),
    ] {
        world.write("../bad.toml", text);
        world
            .escrow(&["fix", "--contract", "../bad.toml"])
            .exits(3)
            .says("bad.toml")
            .says(cause);
    }
    world
        .escrow(&["fix", "--contract", "/dev/zero"])
        .exits(3)
        .says("larger than 1 MiB");
}

#[test]
fn a_probe_splits_on_quoting_alone() {
    let world = World::new();
    let preview = world
        .escrow(&[
            "fix",
            "g",
            "--json",
            "--probe",
            r##"a 'b c' "d\"e" * #f ~"##,
        ])
        .exits(0);
    assert_eq!(
        preview.json()["probes"][0]["argv"],
        serde_json::json!(["a", "b c", "d\"e", "*", "#f", "~"])
    );
}

#[test]
fn the_agent_gets_the_goal_and_the_brief_and_starts_in_the_current_folder() {
    let mut world = World::pricing();
    world.commit();
    world.project.push("pricing");
    let ran = world
        .fix(
            "--scope note --probe 'test -s note'",
            "echo \"$ESCROW_GOAL in $PWD\" > note; cat \"$ESCROW_BRIEF\"",
        )
        .is("verified");
    ran.lists("changes", &["pricing/note"])
        .says("- test -s note (must exit 0)")
        .says("git stash");
    assert_eq!(
        world.read("note"),
        format!("a goal in {}\n", world.project.display())
    );
}

#[test]
fn a_users_profile_adds_an_agent_and_a_bad_one_names_its_line() {
    let mut world = World::pricing();
    let profile = "../.config/escrow/profiles/seventh.toml";
    let fix = [
        "fix", "g", "--scope", ".", "--probe", "true", "--run", "--json",
    ];
    world.write(
        "../bin/seventh",
        "#!/bin/sh\necho \"$2 $GREETING $(cat ~/seed)\" >> out\n",
    );
    world.set(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", world.home.display()),
    );
    world
        .escrow(&fix)
        .exits(3)
        .says("none is installed")
        .says("claude, codex, gemini, aider, opencode, mini");
    let seventh = "
        env = { GREETING = 'hello' }
        home = { seed = 'seeded' }
        [agent]
        program = 'seventh'
        args = ['{model-args}', '{prompt}']
        model-args = ['-m', '{model}']";
    world.write(profile, seventh);
    world
        .escrow(&["profile", "list"])
        .says("seventh     agent")
        .says("python      toolchain");
    world
        .escrow(&["profile", "show", "seventh"])
        .says("program = 'seventh'");
    world
        .escrow(&[&fix[..], &["--model", "{prompt}/x"]].concat())
        .is("verified");
    assert_eq!(world.read("out"), "{prompt}/x hello seeded\n");

    world.write("../bin/claude", "#!/bin/sh\n");
    world
        .escrow(&fix)
        .exits(3)
        .says("several are installed: claude, seventh");
    world.write("../.config/escrow/config.toml", "agent = 'seventh'\n");
    assert_eq!(
        world.escrow(&fix).is("verified").json()["agent"]["name"],
        "seventh"
    );
    world
        .escrow(&[&fix[..], &["--agent", "eighth"]].concat())
        .exits(3)
        .says("no agent profile \"eighth\"");

    for (text, cause) in [
        (
            "about = 'x'\ncolour = 1\n",
            "line 2: unknown field `colour`",
        ),
        (
            "[agent]\nprogram = 'x'\nargs = []\n[[agent.route]]\nprovider = 'nobody'\n",
            "line 5: there is no provider",
        ),
        (
            "\n[[secrets]]\nnames = ['conf/x.yml']\n",
            "line 3: this takes a name",
        ),
        (
            "[agent]\nprogram = 'x'\nargs = ['{promt}']\n",
            "line 3: there is no such placeholder",
        ),
        ("[[testing.totals]]\nran = '('\n", "line 2"),
    ] {
        world.write(profile, text);
        world.escrow(&fix).exits(3).says("seventh.toml").says(cause);
    }
}
