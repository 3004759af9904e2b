//! A failure that the sandbox caused says so, and its next action mends it.

use crate::common::server::Server;
use crate::common::{Ran, World};

const FIX: &str = "echo 2 > src/value";

/// A project whose check runs `needs`, and then fails until `FIX` is made. Outside, that is its only failure.
fn needing(needs: &str, prepare: impl FnOnce(&mut World)) -> World {
    let mut world = World::with(&[("src/value", "1\n")]);
    world.write(
        "check",
        format!("#!/bin/sh -e\n{needs}\ngrep -q 2 src/value || exit 7\n"),
    );
    prepare(&mut world);
    world.try_sh("./check").exits(7);
    world
}

fn fix(world: &World) -> Ran {
    world.fix("--scope src --probe ./check", FIX)
}

/// Runs the first `escrow apply` of the next action, as it is written.
#[track_caller]
pub fn follow_advice(world: &World, ran: &Ran) -> Ran {
    let advice = ran.json()["next_action"].as_str().unwrap().to_owned();
    let command = advice
        .split('`')
        .find_map(|part| part.strip_prefix("escrow apply"));
    let command = command.unwrap_or_else(|| panic!("no apply in: {advice}"));
    world.try_sh(&format!("$ESCROW apply --json {command}"))
}

#[track_caller]
fn is_mended_by(world: &World, flags: &[String]) {
    let ran = fix(world).is("failed");
    assert_eq!(ran.column("obstacles", "flag"), flags, "{ran}");
    follow_advice(world, &ran).is("verified");
}

fn read_flag(world: &World, in_home: &str) -> [String; 1] {
    [format!("--read {}", world.home.join(in_home).display())]
}

#[test]
fn a_masked_file_that_is_never_named_in_the_output() {
    let world = needing(". ./.env; [ -n \"$API_TOKEN\" ]", |world| {
        world.write(".env", "API_TOKEN=a81kQ0zzPl39xM\n")
    });
    is_mended_by(&world, &["--reveal .env".into()]);
}

#[test]
fn an_ignored_file() {
    let world = needing("[ -f data/big.csv ]", |world| {
        world.write(".gitignore", "data\n");
        world.write("data/big.csv", "1,2\n");
    });
    is_mended_by(&world, &["--reveal data".into()]);
}

#[test]
fn a_port_on_which_the_host_listens() {
    let server = Server::saying(200, "ok");
    let world = needing(&server.get_command(), |_| {});
    is_mended_by(&world, &[format!("--forward {}", server.port)]);
}

#[test]
fn packages_linked_from_outside() {
    let world = needing("node -e 'require(\"left\")'", |world| {
        world.write("../shared/node_modules/left/index.js", "");
        world.sh("ln -s ../shared/node_modules");
    });
    is_mended_by(&world, &read_flag(&world, "shared/node_modules"));
}

#[test]
fn what_a_tool_finds_by_its_home_folder() {
    for (needs, file, shown) in [
        ("~/bin/helper", "bin/helper", "bin"),
        (
            "cat ~/.cache/fetcher/v1/blob",
            ".cache/fetcher/v1/blob",
            ".cache/fetcher",
        ),
        ("cat ~/fixtures.txt", "fixtures.txt", "fixtures.txt"),
    ] {
        let world = needing(needs, |world| {
            world.write(world.home.join(file), "#!/bin/sh\n")
        });
        is_mended_by(&world, &read_flag(&world, shown));
    }
}

#[test]
fn a_variable_that_the_output_names() {
    let world = needing(": \"${SHOP_REGION?}\"", |world| {
        world.set("SHOP_REGION", "north")
    });
    is_mended_by(&world, &["--env SHOP_REGION".into()]);
}

#[test]
fn one_obstacle_behind_another_keeps_the_first_flag() {
    let world = needing("cat ~/one; cat ~/two", |world| {
        world.write("../one", "1");
        world.write("../two", "2");
    });
    let second = follow_advice(&world, &fix(&world)).is("failed");
    follow_advice(&world, &second).is("verified");
}

#[test]
fn no_login_and_no_whole_home_is_ever_advised() {
    for (needs, file, text) in [
        ("cat ~/.aws/config", ".aws/config", "[default]\n"),
        (
            "cat ~/.config/gh/hosts.yml",
            ".config/gh/hosts.yml",
            "github.com:\n",
        ),
        (
            "cat ~/.config/unheard/state",
            ".config/unheard/state",
            "api_token = a81kQ0zzPl39xM\n",
        ),
        ("cat ~/.netrc", ".netrc", "machine a\n"),
    ] {
        let world = needing(needs, |world| world.write(world.home.join(file), text));
        fix(&world)
            .is("failed")
            .says("may hold a login")
            .never_says("--read");
    }
    let world = needing("ls ~ | grep -q notes", |world| world.write("../notes", ""));
    fix(&world).is("failed").never_says("--read");
    let world = needing(": \"${SHOP_API_KEY?}\"", |world| {
        world.set("SHOP_API_KEY", "a81kQ0zzPl39xM")
    });
    fix(&world).is("failed").never_says("--env");
}

#[test]
fn what_only_the_agents_code_asks_for_is_listed_and_never_advised() {
    let world = World::with(&[("src/code.sh", "exit 1\n"), ("../diary", "dear")]);
    let ran = world.fix(
        "--scope src --probe 'sh src/code.sh'",
        "echo 'cat ~/diary' > src/code.sh",
    );
    let ran = ran
        .is("failed")
        .says("diary, which is outside")
        .never_says("--read");
    assert_eq!(ran.json()["obstacles"][0]["only_with_changes"], true);
}

#[test]
fn an_ordinary_failure_has_no_obstacle() {
    let world = World::with(&[
        ("test_a.py", "def test_a():\n    assert False\n"),
        ("../.bashrc", ""),
        ("../.cache/x", ""),
    ]);
    world.commit();
    let ran = world
        .fix("--scope . --probe 'python3 -m pytest'", "echo > b.py")
        .is("failed");
    assert_eq!(ran.json()["obstacles"], serde_json::json!([]));
}

#[test]
fn what_cannot_work_is_named() {
    let connect = "python3 -c 'import os, socket; socket.socket(socket.AF_UNIX).connect(os.path.expanduser(\"~/docker.sock\"))'";
    let mut listener = None;
    let world = needing(connect, |world| {
        listener =
            Some(std::os::unix::net::UnixListener::bind(world.home.join("docker.sock")).unwrap());
        std::os::unix::fs::chown(world.home.join("docker.sock"), world.user, None).unwrap();
    });
    fix(&world)
        .is("failed")
        .says("a Docker socket, which cannot work")
        .never_says("--read");
    fix(&needing("unshare -U true", |_| {}))
        .is("failed")
        .says("a nested sandbox");
}

#[test]
fn the_observed_run_refuses_what_every_sandbox_refuses() {
    // Only the observed run can write, and it would go on to the second path if it got a namespace.
    let world = World::with(&[("../refused", "1"), ("../allowed", "1")]);
    let script =
        "touch new || exit 1; if unshare -U true; then cat ~/allowed; else cat ~/refused; fi";
    world.write("check", format!("#!/bin/sh\n{script}\n"));
    let ran = world
        .fix("--scope src --probe ./check", "true")
        .is("failed");
    let wanted = ran.column("obstacles", "wanted").join("\n");
    assert!(
        wanted.contains("/refused") && !wanted.contains("/allowed"),
        "{ran}"
    );
}

#[test]
fn a_probe_that_wants_the_network_is_told_of_the_setup() {
    let world = World::with(&[(
        "get.py",
        "import urllib.request\nurllib.request.urlopen('https://files.example.invalid/a')\n",
    )]);
    let ran = world
        .fix("--scope . --probe 'python3 get.py'", "touch a")
        .is("failed");
    ran.says("--setup COMMAND --allow-host files.example.invalid`");
}

#[test]
fn a_probe_that_cannot_start_costs_no_agent() {
    let world = World::with(&[("src/value", "1\n"), ("plain", "")]);
    for (probe, cause) in [
        ("'pytset -q'", "not on your PATH"),
        ("./gone", "no such file"),
        ("./plain", "not executable"),
    ] {
        let ran = world.fix(
            &format!("--scope src --probe {probe} --probe true"),
            "echo AGENT-$((1+1))",
        );
        ran.is("unverified")
            .exits(1)
            .says(cause)
            .never_says("AGENT-2");
    }
    let write = "printf '#!/bin/sh\\n' > src/check; chmod +x src/check";
    world
        .fix("--scope src --probe src/check --hold", write)
        .says("src/check\"")
        .never_says("was not started");
}

#[test]
fn apply_replaces_a_probe_on_the_record() {
    let world = needing("true", |_| {});
    world
        .fix("--scope src --probe src/typo --probe true", FIX)
        .is("unverified")
        .says("--replace-probe 1");
    world.escrow(&["apply", "--replace-probe", "1"]).exits(3);
    world
        .escrow(&["apply", "--replace-probe", "3", "--probe", "true"])
        .exits(3);
    let ran = world.escrow(&["apply", "--replace-probe", "1", "--probe", "./check"]);
    ran.exits(0)
        .says("you replaced the probe `src/typo`")
        .says("FAIL -> PASS");
}

#[test]
fn a_refused_edit_names_the_file_and_not_the_editors_copy() {
    let world = needing("true", |world| world.write("CHANGES.md", "a\n"));
    for edit in [
        "sed -i s/a/b/ CHANGES.md",
        "perl -pi -e s/a/b/ CHANGES.md",
        "mktemp CHANGES.md.XXXXXX",
    ] {
        let ran = world.fix("--scope src --probe ./check", edit);
        ran.lists("blocked", &["CHANGES.md"])
            .says("--scope CHANGES.md");
    }
}

#[test]
fn a_patch_that_dies_at_a_workflow_names_the_scope_to_add() {
    let world = needing("true", |world| {
        world.write(".github/workflows/ci.yml", "a\n")
    });
    let edit = "touch src/half; echo b > .github/workflows/ci.yml; echo 2 > src/value";
    let ran = world
        .fix("--scope . --probe ./check", edit)
        .is("agent-failed");
    ran.says("--scope .github/workflows/ci.yml")
        .never_says("escrow apply");
    world
        .fix(
            "--scope . --scope .github/workflows/ci.yml --probe ./check",
            edit,
        )
        .is("verified");
}

#[test]
fn a_test_that_skips_for_the_sandboxs_sake_holds_the_run() {
    let with_condition = |condition: &str| {
        let test = format!(
            "import os, pytest, calc\ndef test_plain():\n    open('.env').close()\n\
             @pytest.mark.skipif({condition}, reason='set RUN_SLOW, or not')\ndef test_sum():\n    assert calc.TWO == 2\n"
        );
        World::with(&[
            ("test_a.py", &test),
            ("calc.py", "TWO = 2\n"),
            (".env", "API_TOKEN=a81kQ0zzPl39xM\n"),
            ("../.cache/shop/data", "1"),
        ])
    };
    let fix = |world: &World| {
        world.fix(
            "--scope calc.py --probe 'python3 -m pytest'",
            "echo TWO = 3 > calc.py",
        )
    };
    let mut by_variable = with_condition("'RUN_SLOW' not in os.environ");
    by_variable.set("RUN_SLOW", "1");
    let by_file = with_condition("not os.path.exists(os.path.expanduser('~/.cache/shop/data'))");
    let by_folder = with_condition("not os.path.isdir(os.path.expanduser('~/.cache/shop'))");
    for world in [by_variable, by_file, by_folder] {
        let ran = fix(&world).is("needs-review");
        follow_advice(&world, &ran).is("failed");
    }
    // What the code or the runner looks for in passing is not why the test skips.
    let world = with_condition("True");
    let looks = "import os\nfor name in ['.cache/shop', '.cache/shop/data']: os.path.exists(os.path.expanduser('~/' + name))\n";
    world.write("library.py", looks);
    world.write("pytest.ini", "[pytest]\naddopts = -p library\n");
    fix(&world).is("verified");
}

#[test]
fn a_tools_own_folder_takes_a_lock_and_keeps_its_secrets() {
    let world = needing(
        "cat ~/.cache/shop/data; touch ~/.cache/shop/lock",
        |world| {
            world.write("../.cache/shop/data", "1");
            world.write("../.cache/shop/sub/id_rsa", "SECRET");
        },
    );
    world.sh("rm ../.cache/shop/lock");
    is_mended_by(&world, &read_flag(&world, ".cache/shop"));
    assert!(!world.has("../.cache/shop/lock"));
    let flags = format!(
        "--scope src --probe true {}",
        read_flag(&world, ".cache/shop")[0]
    );
    world
        .fix(&flags, "cat ~/.cache/shop/sub/id_rsa")
        .exits(0)
        .never_says("SECRET");
}

#[test]
fn a_search_path_and_its_folder_come_in_one_step() {
    let world = needing("perl -MOne -e1", |world| {
        world.write("../perl5/One.pm", "1;");
        world.set("PERL5LIB", world.home.join("perl5"));
    });
    is_mended_by(
        &world,
        &[
            "--env PERL5LIB".into(),
            read_flag(&world, "perl5")[0].clone(),
        ],
    );
}

#[test]
fn what_a_probe_makes_for_itself_is_no_obstacle() {
    let world = needing(
        "mkdir -p gen.out; [ -e gen.out/a ] || touch gen.out/a",
        |world| world.write(".gitignore", "gen.out\n"),
    );
    let ran = world
        .fix("--scope src --probe ./check", "touch src/new")
        .is("failed");
    assert_eq!(ran.json()["obstacles"], serde_json::json!([]));
}

#[test]
fn apply_takes_the_scratch_that_a_skipped_probe_needs() {
    let world = needing("date +%N > out/stamp", |world| world.write("out/stamp", ""));
    follow_advice(&world, &fix(&world).is("unverified")).is("verified");
}

#[test]
fn a_folder_on_the_path_may_be_named_by_a_detour() {
    let mut world = World::with(&[("code", "")]);
    world.sh("cd; mkdir -p .local/share .local/bin; cd .local/bin
        printf '#!/bin/sh\\necho fixed > code\\n' > mend; printf '#!/bin/sh\\ngrep -q fixed code\\n' > gate; chmod +x *");
    let detour = world.home.join(".local/share/../bin");
    world.set("PATH", format!("{}:/usr/bin:/bin", detour.display()));
    world.fix("--scope . --probe gate", "mend").is("verified");
}
