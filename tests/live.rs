//! Looking into a live run, trying its changes, and widening it. No sandbox can use any of these ways in.

use crate::common::server::Server;
use crate::common::{Live, World};
use nix::sys::signal::Signal;
use std::io::Read;
use std::net::{TcpListener, TcpStream};

const FLAGS: &str = "--scope src --probe true";

fn world() -> World {
    World::with(&[
        ("src/a", "old\n"),
        ("src/gone", ""),
        (".env", "TOKEN=SECRET-0123456789\n"),
    ])
}

#[test]
fn diff_show_and_shell_mean_the_live_run_and_leave_it_alone() {
    let world = world();
    world.fix(&format!("{FLAGS} --hold"), "touch src/older");
    let live = world.fix_paused(
        FLAGS,
        "echo new > src/a; rm src/gone; pause; echo later >> src/a",
    );
    world
        .escrow(&["diff"])
        .exits(0)
        .says("-old\n+new")
        .says("deleted file")
        .never_says("older");
    world.escrow(&["show"]).exits(0).says("RUNNING");
    for command in ["apply", "discard", "continue"] {
        world.escrow(&[command]).exits(1).says("still running");
    }
    world
        .escrow(&["show", "--json"])
        .lists("changes", &["src/a", "src/gone"]);
    world
        .escrow(&[
            "shell",
            "--",
            "sh",
            "-c",
            "cat src/a; echo shell > src/a; touch src/b",
        ])
        .exits(0)
        .says("new");
    world.resume();
    live.finish()
        .is("verified")
        .lists("changes", &["src/a", "src/gone"]);
    assert_eq!(world.read("src/a"), "new\nlater\n");
}

#[test]
fn a_shell_has_the_probes_guards_and_throws_its_writes_away() {
    let world = world();
    let server = Server::saying(200, "reached");
    world.fix(&format!("{FLAGS} --hold"), "echo new > src/a");
    let before = world.snapshot();
    let script = format!(
        "cat src/a .env; curl -s {}; echo x > src/a; touch top && echo wrote; exit 7",
        server.url()
    );
    world
        .escrow(&["shell", "--", "sh", "-c", &script])
        .exits(7)
        .says("new\n")
        .says("wrote")
        .never_says("SECRET")
        .never_says("reached");
    assert_eq!(world.snapshot(), before);
    assert_eq!(
        world.sh("echo 'cat src/a' | SHELL=/bin/bash $ESCROW shell"),
        "new\n"
    );
    world.try_sh(&script).says("SECRET").says("reached");
}

#[test]
fn a_published_port_leads_in_and_not_out() {
    let world = world();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let flags = format!("{FLAGS} --publish {port}");
    world
        .fix(&flags, "echo AGENT-RAN")
        .exits(3)
        .says("in use")
        .never_says("AGENT-RAN");
    drop(taken);

    let serve = format!(
        "import socket, time\nassert socket.socket().connect_ex(('127.0.0.1', {port}))\nserver = socket.create_server(('127.0.0.1', {port}))\n\
         print('listening', flush=True)\nserver.accept()[0].sendall(b'from inside')\ntime.sleep(600)"
    );
    world.write("serve.py", serve);
    let mut shell = world.command("sh");
    shell.env("ESCROW", &world.binary).args([
        "-c",
        &format!("exec $ESCROW shell --publish {port} -- python3 serve.py >&2"),
    ]);
    for mut command in [world.fix_command(&flags, "python3 serve.py"), shell] {
        let mut live = Live::start(&mut command);
        live.wait_for("listening");
        let mut answer = String::new();
        TcpStream::connect(("127.0.0.1", port))
            .unwrap()
            .read_to_string(&mut answer)
            .unwrap();
        assert_eq!(answer, "from inside");
        live.signal(Signal::SIGINT);
        live.finish();
    }
}

#[test]
fn allow_widens_a_live_run_on_the_record() {
    let world = world();
    let server = Server::saying(200, "reached");
    let url = server.url();
    let port = url.rsplit(':').next().unwrap();
    // Once the name is allowed, the policy refuses its address instead, with no packet sent.
    let ask = format!("curl -s {url} || true; curl -s --noproxy '' http://localhost:1/; echo");
    let mut live = Live::start(
        &mut world.pausing_command(FLAGS, &format!("{ask}; pause; {ask}; touch src/b")),
    );
    let refusal = live.wait_for("Ask the user");
    live.wait_for("paused");
    assert_eq!(server.requests().len(), 0);
    let command = refusal
        .split_once("to run: escrow")
        .unwrap()
        .1
        .split('"')
        .next()
        .unwrap();
    world.sh(&format!(
        "$ESCROW {command}; $ESCROW allow --forward {port}"
    ));
    world.resume();
    let ran = live.finish().is("verified");
    assert_eq!(
        (
            server.requests().len(),
            ran.err.matches("Ask the user").count()
        ),
        (1, 1),
        "{ran}"
    );
    assert_eq!(
        ran.json()["network"]["allowed_later"],
        serde_json::json!(["--allow-host localhost:1", format!("--forward {port}")])
    );
    world
        .escrow(&["allow", "--forward", port])
        .exits(3)
        .says("no such live run");
}

#[test]
fn no_sandbox_can_widen_a_run() {
    let world = world();
    let ask = format!(
        "import glob, socket, os\nfor path in glob.glob('{}/work/*/control'):\n os.chdir(os.path.dirname(path)); s = socket.socket(socket.AF_UNIX); \
         s.connect('control'); s.sendall(b'{{\"Allow\": {{\"hosts\": [\"a.invalid\"], \"ports\": []}}}}'); s.shutdown(1); print('replied', s.makefile().read())",
        world.state().display()
    );
    world.write("ask.py", ask);
    let live = world.fix_paused(FLAGS, "pause");
    let reading = format!("{FLAGS} --hold --read {}", world.home.display());
    world
        .fix(&reading, "python3 ask.py")
        .exits(0)
        .never_says("replied");
    // One that could see the socket would be refused too.
    world
        .try_sh("unshare -Ucpf python3 ask.py")
        .never_says("Ok");
    world.try_sh("python3 ask.py").says("Ok");
    world.resume();
    assert_eq!(
        live.finish().json()["network"]["allowed_later"][0],
        "--allow-host a.invalid:443"
    );
}
