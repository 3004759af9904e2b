//! `escrow mcp`, driven by the official Python client.

use crate::common::{FIX, World};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

#[test]
fn the_official_client_completes_suggest_preview_and_run_and_can_widen_nothing() {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../python");
    assert!(
        library.join("mcp").exists(),
        "scripts/test installs the mcp package into {}",
        library.display()
    );
    let world = World::pricing();
    crate::common::share(&library, &world.base.join("python"));
    world.write("../client.py", include_str!("mcp_client.py"));
    world.write(
        "../.config/escrow/profiles/fixer.toml",
        format!(
            "[agent]\nprogram = 'sh'\nargs = ['-c', {:?}]",
            format!("{FIX}; echo x > .envrc")
        ),
    );
    world.write(".envrc", "");
    world.write("other/a", "");
    world.sh("touch -d tomorrow pricing/pricing.py");
    assert_eq!(
        world.sh("PYTHONPATH=../../python python3 ../client.py $ESCROW"),
        "all steps passed\n"
    );
    assert!(
        world
            .read("pricing/pricing.py")
            .contains("units >= BULK_UNITS")
    );
    assert_eq!(world.read(".envrc"), "");
}

/// Previews a caller's contract on a server with these flags, and runs it unless it is refused. Returns the last result.
fn as_caller(world: &World, flags: &[&str], agent: &str, scope: &str, probe: &str) -> Value {
    world.write(
        "../.config/escrow/profiles/own.toml",
        format!("[agent]\nprogram = 'sh'\nargs = ['-c', {agent:?}]"),
    );
    let mut command = world.command(&world.binary);
    command
        .args(["mcp", "--agent", "own"])
        .args(flags)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut call = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let reply: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(
                input,
                "{}",
                json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
            )
            .unwrap();
        }
        reply["result"].clone()
    };
    call(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    let mut result = call(
        "tools/call",
        json!({"name": "preview", "arguments": {"goal": "g", "scope": [scope], "probes": [probe]}}),
    );
    if let Some(digest) = result["structuredContent"].get("digest") {
        result = call(
            "tools/call",
            json!({"name": "run", "arguments": {"digest": digest}}),
        );
    }
    drop(input);
    server.wait().unwrap();
    result
}

#[test]
fn a_callers_scope_lifts_no_exemption_and_overrides_no_scratch() {
    let world = World::with(&[
        ("check", "#!/bin/sh\nfalse\n"),
        (".venv/pyvenv.cfg", ""),
        (".venv/lib/a", ""),
        (".gitignore", "data/*\n"),
        ("data/a", ""),
    ]);
    let gut = "echo '#!/bin/sh' > check";
    let result = as_caller(&world, &["--probe", "./check"], gut, "check", "true");
    assert_eq!(
        result["structuredContent"]["verdict"], "needs-review",
        "{result}"
    );
    for scope in [".venv/lib", "data", "data/a"] {
        let agent = format!("echo 'import os' > {scope}/a.pth");
        let result = as_caller(&world, &[], &agent, scope, "true");
        assert!(
            result
                .to_string()
                .contains("only the user can put it in a scope"),
            "{result}"
        );
    }
    world
        .fix("--scope check --probe ./check", gut)
        .is("verified");
    world
        .fix("--scope .venv/lib --probe true", "touch .venv/lib/b")
        .is("verified");
}

#[test]
fn a_callers_words_select_no_profile() {
    let world = World::with(&[
        ("a", ""),
        ("../.m2/repository/x", "SECRET"),
        ("../.cargo/git/x", "SECRET"),
    ]);
    let probe = "grep -rs SECRET ../.m2 ../.cargo cargo mvn";
    world
        .fix(&format!("--scope a --probe '{probe}'"), "true")
        .says("x:SECRET");
    let result = as_caller(&world, &[], "true", "a", probe);
    assert_eq!(result["structuredContent"]["verdict"], "failed");
    assert!(!result.to_string().contains("x:SECRET"), "{result}");
}
