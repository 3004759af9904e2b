//! `escrow doctor`, and hosts that are awkward.

use crate::common::syscalls::without;
use crate::common::{FIX, Ran, SUITE, USER, World, require_root};

#[test]
fn doctor_tries_each_step_and_notes_agents_and_keys() {
    let mut world = World::new();
    world.write("../bin/claude", "#!/bin/sh\n");
    world.set(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", world.home.display()),
    );
    let ran = world
        .escrow(&["doctor", "--json"])
        .exits(0)
        .says("installed, but there is no key");
    let checks = [
        "state folder",
        "namespaces",
        "id maps",
        "/proc",
        "mounts",
        "overlay",
        "landlock",
        "seccomp",
        "merge",
        "cgroups",
        "agent claude",
    ];
    assert_eq!(ran.column("checks", "name"), checks);
    assert_eq!(ran.column("checks", "status")[..9], ["ok"; 9]);
    world.set("ANTHROPIC_API_KEY", "SECRET");
    world
        .escrow(&["doctor"])
        .exits(0)
        .says("with the key in ANTHROPIC_API_KEY")
        .says("escrow can sandbox here")
        .never_says("SECRET");
    assert!(world.snapshot().is_empty());
}

#[test]
fn doctor_and_fix_exit_4_with_the_same_words() {
    let world = World::pricing();
    let broken = |command: &mut std::process::Command| {
        without(libc::SYS_landlock_create_ruleset, libc::EOPNOTSUPP, command).exits(4)
    };
    let doctor = broken(world.command(&world.binary).args(["doctor", "--json"]));
    assert_eq!(
        doctor.column("checks", "status")[5..8],
        ["ok", "failed", "not-tried"]
    );
    let words = format!(
        "error: {}\nhint: {}\n",
        doctor.column("checks", "detail")[6],
        doctor.column("checks", "fix")[6]
    );
    broken(&mut world.fix_command("--scope . --probe true", "true")).says(&words);
}

/// Runs `mounts` as root in a mount namespace of its own, and then `script` there as the user.
fn after_mounting(world: &World, mounts: &str, script: &str) -> Ran {
    let mut command = std::process::Command::new("unshare");
    let as_user = format!(
        r#"{mounts}
        cd "$PWD"
        exec setpriv --reuid {USER} --regid {USER} --clear-groups sh -ec "$0""#
    );
    command
        .args(["-m", "sh", "-ec", &as_user, script])
        .env_clear()
        .envs(&world.env)
        .env("ESCROW", &world.binary)
        .current_dir(&world.project);
    Ran::of(command.env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"))
}

const TREE: &str = "find . | sort | xargs; cat */* 2>/dev/null | cksum";

/// Fixes the example, with a folder renamed and another replaced, and undoes that.
fn whole_job() -> String {
    let agent = format!("{FIX}; mv old/a old/b; rm -r old/c; touch old/c");
    format!(
        r#"before=$({TREE})
        $ESCROW fix g --scope . --probe '{SUITE}' --run --json -- sh -ec "{agent}"
        python3 -B pricing/pricing_suite.py
        test -f old/b/deep/x; test -f old/c
        $ESCROW undo >&2
        test "$before" = "$({TREE})""#
    )
}

fn shop() -> World {
    let world = World::pricing();
    world.write("old/a/deep/x", "x");
    world.write("old/c/y", "x");
    world
}

#[test]
#[ignore = "needs root"]
fn a_project_on_overlayfs_tmpfs_or_a_mount_with_locked_flags() {
    require_root();
    let overlay = format!(
        "install -d -o {USER} -g {USER} ../up ../work
        layers=lowerdir=$PWD,upperdir=$PWD/../up,workdir=$PWD/../work
        mount -t overlay -o $layers,redirect_dir=off overlay $PWD"
    );
    let tmpfs =
        "cp -a . ../copy; mount -t tmpfs -o nosuid,nodev,noatime tmpfs $PWD; cp -a ../copy/. $PWD";
    for mounts in [
        &overlay,
        tmpfs,
        "mount --bind $PWD $PWD; mount -o remount,bind,nosuid,nodev,noexec $PWD",
    ] {
        after_mounting(&shop(), mounts, &whole_job()).is("verified");
    }
}

#[test]
#[ignore = "needs root"]
fn a_mount_inside_the_project() {
    require_root();
    let world = shop();
    world.sh("echo {} > package.json; mkdir -p node_modules data/volume");
    let mounts = format!(
        "for at in node_modules data/volume; do
            mount -t tmpfs -o uid={USER},gid={USER},mode=755 tmpfs $at
        done"
    );
    let fix = |scope: &str, agent: &str| {
        format!(
            "$ESCROW fix g --scope {scope} --probe 'grep -q warm node_modules/dep' --run -q \
             -- sh -ec '{agent}; echo x > node_modules/dep' >&2"
        )
    };
    let script = format!(
        "echo warm > node_modules/dep; {}; {}; grep -qx two data/volume/v README; {}",
        fix("data", "echo one > data/volume/v"),
        fix(".", "echo two | tee data/volume/v README"),
        whole_job()
    );
    after_mounting(&world, &mounts, &script).is("verified");
}

#[test]
#[ignore = "needs root"]
fn a_state_folder_that_cannot_work_is_refused_before_the_agent_starts() {
    require_root();
    let make = format!("install -d -o {USER} -g {USER} ../up ../work ../state");
    for mount in [
        "-t overlay -o lowerdir=$PWD,upperdir=$PWD/../up,workdir=$PWD/../work overlay",
        "-t ramfs ramfs",
    ] {
        let script = "export ESCROW_STATE_DIR=../state
            $ESCROW doctor || $ESCROW fix g --scope . --probe true --run -- echo AGENT-RAN";
        let ran = after_mounting(
            &shop(),
            &format!("{make}; mount {mount} ../state; chown {USER} ../state"),
            script,
        );
        ran.exits(4)
            .says("FAILED     state folder")
            .says("hint: set ESCROW_STATE_DIR")
            .never_says("AGENT-RAN");
    }
}

#[test]
#[ignore = "needs root"]
fn a_state_folder_mounted_noexec_leaves_a_new_cache_executable() {
    require_root();
    let probe = "#!/bin/sh\ncp /bin/true $GOCACHE/tool && $GOCACHE/tool\n";
    let world = World::with(&[("go.mod", ""), ("probe", probe)]);
    let mount = format!("install -d -o {USER} ../state; mount --bind -o noexec ../state ../state");
    let script = "export ESCROW_STATE_DIR=../state
        $ESCROW fix g --scope . --probe ./probe --json --run -- touch new";
    assert_eq!(
        after_mounting(&world, &mount, script)
            .is("verified")
            .column("probes", "before"),
        ["pass"]
    );
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_loses_nothing() {
    require_root();
    let script = "echo old > a
        agent='echo new > a; head -c 3M /dev/urandom > big'
        $ESCROW fix g --scope . --probe true --run -- sh -c \"$agent\" || echo exit $?
        ls -A; cat a; $ESCROW diff --stat";
    let ran = after_mounting(
        &World::new(),
        &format!("mount -t tmpfs -o size=1m,uid={USER},gid={USER} tmpfs $PWD"),
        script,
    );
    ran.exits(0)
        .says("No space left on device")
        .says("rolled back")
        .says("exit 5\na\nold\n")
        .says("A big");
}

#[test]
fn a_project_and_a_toolchain_behind_chains_of_links() {
    let mut world = shop();
    world.write(
        "../store/abc-tool/bin/tool",
        "#!/bin/sh\necho from-the-store\n",
    );
    world.sh("cd ..; ln -s project via
        mkdir -p profiles/7/bin; ln -s $PWD/store/abc-tool/bin/tool profiles/7/bin
        ln -s 7 profiles/current; ln -s profiles/current .nix-profile");
    world.set(
        "PATH",
        format!("{}/.nix-profile/bin:/usr/bin:/bin", world.home.display()),
    );
    world.project = world.home.join("via");
    world
        .try_sh(&format!("cd ~/via; {}", whole_job()))
        .is("verified");
    world
        .fix(
            &format!("--scope {}/README --probe tool", world.project.display()),
            "tool > README",
        )
        .is("verified")
        .lists("changes", &["README"]);
    assert_eq!(world.read("README"), "from-the-store\n");
}

#[test]
fn completions_man_pages_and_help() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish"] {
        world
            .escrow(&["completions", shell])
            .exits(0)
            .says("allow-test-changes");
    }
    world.escrow(&["completions", "--man", "man"]).exits(0);
    assert!(world.read("man/escrow-fix.1").contains("holdout"));
    let help = world
        .escrow(&["fix", "--help"])
        .exits(0)
        .says("Examples:")
        .out;
    let places = ["--scope <PATH>", "Network:", "Limits:"].map(|text| help.find(text).expect(text));
    assert!(places.is_sorted(), "{help}");
}
