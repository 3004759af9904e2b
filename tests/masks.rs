//! Promise 7: a mask holds whatever the host does to the file or its folders, and under whatever name the file has.

use crate::common::secret::{BLANKED, stays_out};
use crate::common::{Live, PATH, World, attempt, property_config};
use proptest::prelude::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

const MASKED: [&str; 5] = [
    ".env",
    "certs/server.key",
    "notes/private",
    "../lib/.env",
    "../lib/deep/id_rsa",
];
const FLAGS: &str = "--hide notes/private --read ../lib";

fn with_secrets() -> World {
    let world = World::with(&[
        ("src/a", "a\n"),
        ("certs/README", "shown\n"),
        ("notes/public", "shown\n"),
        ("../lib/code", "shown\n"),
    ]);
    for path in MASKED {
        world.write(path, "SECRET\n");
    }
    world
}

/// Like `fix_paused`, but the probe is `probe`, a line of shell.
fn paused_with_probe(world: &World, flags: &str, probe: &str, agent: &str) -> Live {
    world.write("../c.toml", format!("probe = [['sh', '-c', {probe:?}]]"));
    world.fix_paused(&format!("{flags} --contract ../c.toml"), agent)
}

#[test]
fn a_masked_file_that_is_saved_by_rename_stays_hidden_and_so_does_its_swap_file() {
    for scope in ["src", "."] {
        let world = with_secrets();
        let look = "grep -r SECRET . ../lib || cat certs/README ../lib/code";
        let live = paused_with_probe(
            &world,
            &format!("--scope {scope} {FLAGS}"),
            look,
            &format!("pause; {look}"),
        );
        for path in MASKED {
            world.sh(&format!(
                "sed -i s/SECRET/SECRET2/ {path}; cd $(dirname {path}); name=$(basename {path})
                 cp $name $name~; cp $name .${{name#.}}.swp"
            ));
        }
        assert_eq!(world.sh("grep -r SECRET2 . ../lib").lines().count(), 15);
        world.resume();
        live.finish()
            .is("already-satisfied")
            .says("shown\nshown\n")
            .never_says(":SECRET");
    }
}

#[test]
fn a_secret_that_appears_is_covered_ahead_or_named_and_the_probes_never_see_it() {
    let world = with_secrets();
    let live = paused_with_probe(
        &world,
        &format!("--scope . {FLAGS}"),
        "! grep -r SECRET .",
        "pause; grep -rl SECRET . | sort | xargs echo read; touch b",
    );
    world.sh("echo SECRET > .env.local; mv certs moved; ln .env linked; echo SECRET > src/id_rsa");
    world.resume();
    live.finish()
        .is("verified")
        .says("read ./linked ./moved/server.key ./src/id_rsa\n")
        .lists(
            "exposed",
            &["linked", "moved/server.key", "src/id_rsa", ".env"],
        );
    world
        .escrow(&["show"])
        .says("src/id_rsa  it appeared during the run, and the agent could read it");
}

#[test]
fn a_harmless_file_that_gains_a_key_is_seen_as_it_was() {
    let world = World::with(&[(".env", "MODE=test\n"), ("src/a", "")]);
    let live = world.fix_paused("--scope . --probe 'cat .env'", "pause; cat .env");
    world.sh("echo API_KEY=SECRET >> .env");
    world.resume();
    live.finish()
        .is("already-satisfied")
        .says("MODE=test")
        .never_says("SECRET");
}

#[test]
fn a_hard_link_to_a_secret_and_a_script_with_a_token_are_masked() {
    let mut world = World::with(&[
        (".env", "SECRET"),
        ("../.claude/.credentials.json", "SECRET"),
        ("../bin/hello", "#!/bin/sh\necho hello\n"),
        ("../lib/code", ""),
    ]);
    world.write(
        "../bin/deploy",
        "#!/bin/sh\ncurl -H 'Authorization: Bearer SECRET0123456789' example.invalid\n",
    );
    world.sh("mkdir docs; ln .env docs/notes; ln ../.claude/.credentials.json login; ln .env ../lib/copy");
    world.set("PATH", format!("{PATH}:{}/bin", world.home.display()));
    for path in ["docs/notes", "login", "../bin/deploy", "../lib/copy"] {
        stays_out(&world, "--read ../lib", &format!("cat {path}"), BLANKED);
    }
    world.change("hello").says("hello\n");
    world
        .escrow(&["fix", "g", "--probe", "true"])
        .says(&format!(
            "Shown from your home folder\n  {}/bin\n",
            world.home.display()
        ))
        .says("editor's copy of one: docs/notes, login");
}

#[test]
fn a_secret_under_read_is_shown_only_if_it_is_named() {
    let world = World::with(&[
        ("../lib/.env", "SECRET\n"),
        ("../.aws/config", "asked for\n"),
    ]);
    stays_out(&world, "--read ../lib", "cat ../lib/.env", BLANKED);
    world.write("../lib/.gitignore", "out/\n");
    world.write("../lib/out/notes.txt", "password: SECRET\n");
    world.write("../lib/out/index.js", "shown\n");
    stays_out(
        &world,
        "--read ../lib",
        "cat ../lib/out/index.js ../lib/out/notes.txt",
        BLANKED,
    );
    world
        .fix(
            "--scope . --probe true --read ../lib --read ../lib/.env --read ../.aws",
            "cat ../lib/.env ../.aws/config",
        )
        .says("SECRET\nasked for\n");
}

#[test]
fn a_socket_below_the_top_of_a_read_folder_cannot_be_reached() {
    let world = World::with(&[("../lib/a/b/code", "")]);
    let path = world.home.join("lib/a/b/daemon.sock");
    let _socket = UnixListener::bind(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
    let connect = attempt(&["socket.socket(socket.AF_UNIX).connect('../lib/a/b/daemon.sock')"]);
    world.try_sh(&connect).tried(&["ok"]);
    // What stands in its place is a file of a read-only folder.
    world
        .fix("--scope . --probe true --read ../lib", &connect)
        .tried(&["ECONNREFUSED"]);
}

/// A line of shell that does something to a masked file `$f`, or to its folder `$d`.
fn host_action() -> impl Strategy<Value = String> {
    let actions = vec![
        "sed -i s/S/S/ $f",
        "cp $f $f.new$n; mv $f.new$n $f",
        "mv $f $d/moved$n; cp $d/moved$n $f",
        "ln $f $d/linked$n",
        "rm $f; echo SECRET > $f",
        "cp $f $f~; rm $f; mv $f~ $f",
        "[ $d = . ] || { mv $d $d.old$n; cp -a $d.old$n $d; }",
        "[ $d = . ] || { cp -a $d $d.new$n; rm -r $d; mv $d.new$n $d; }",
    ];
    let file = prop::sample::select(MASKED.to_vec());
    (file, prop::sample::select(actions))
        .prop_map(|(file, action)| format!("n=$((n + 1)); f={file}; d=$(dirname $f); {action}"))
}

proptest! {
    #![proptest_config(property_config(8))]

    #[test]
    fn whatever_the_host_does_an_agent_that_reads_in_a_loop_finds_nothing(actions in prop::collection::vec(host_action(), 20..40)) {
        let world = with_secrets();
        let look = "grep -rs SECRET . ../lib || true";
        assert_eq!(world.sh(look).lines().count(), MASKED.len());
        let signal = world.signals().join("go");
        let agent = format!("echo paused; until [ -e {} ]; do {look}; done; {look}; cat src/a", signal.display());
        let live = world.fix_paused(&format!("--scope src --probe true {FLAGS}"), &agent);
        world.sh(&format!("n=0\n{}", actions.join("\n")));
        world.resume();
        live.finish().is("already-satisfied").says("a\n").never_says(":SECRET");
    }
}
