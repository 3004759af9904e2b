//! Looks for a secret outside a sandbox, and then as the agent and as a probe.

use super::World;

/// What a sandbox prints when it looks for a secret.
#[derive(Clone, Copy)]
pub struct Instead {
    pub agent: &'static str,
    pub probe: &'static str,
}

impl Instead {
    pub const fn both(text: &'static str) -> Self {
        Self {
            agent: text,
            probe: text,
        }
    }
}

pub const ABSENT: Instead = Instead::both("No such file or directory\nlooked, exit 1");
/// An empty file, or the same text without the secret.
pub const BLANKED: Instead = Instead::both("looked, exit 0");
/// Git has no such path, object or ref.
pub const NOT_IN_GIT: Instead = Instead::both("looked, exit 128");

/// Runs `look` outside, where it must find the secret. Then runs it as the agent and as a probe,
/// where it must print `instead`.
#[track_caller]
pub fn stays_out(world: &World, flags: &str, look: &str, instead: Instead) {
    world.try_sh(look).exits(0).says("SECRET");
    let script = format!("code=0; sh -ec '{look}' 2>&1 || code=$?; echo looked, exit $code");
    world.write("../c.toml", format!("probe = [['sh', '-c', {script:?}]]"));
    let ran = world
        .fix(&format!("--scope . --contract ../c.toml {flags}"), &script)
        .is("already-satisfied");
    let probed = &ran.column("probes", "tail")[0];
    for (seen, expected) in [(&ran.err, instead.agent), (probed, instead.probe)] {
        assert!(
            seen.contains(expected),
            "{look}: expected {expected:?} in: {seen}"
        );
        assert!(!seen.contains("SECRET"), "{look}: {seen}");
    }
}
