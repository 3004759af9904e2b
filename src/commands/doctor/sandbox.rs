//! Starts a real sandbox, and has a shell inside it test each guard.

use super::{CheckStatus, HostCheck};
use crate::base::error::{Failure, FailureKind};
use crate::base::path::{AnyPath, RelPath};
use crate::base::stop::Stop;
use crate::contract::Contract;
use crate::plan::{self, Command, Op, Overlay, Plan};
use crate::profile::Profiles;
use crate::sandbox::{Ended, Input, Sandboxes};
use crate::store::Store;
use crate::survey::System;
use anyhow::Result;
use std::fs;
use std::io;
use std::path::Path;

const MOUNT_POINT: &str = "/escrow/doctor";
/// The last folder is where NixOS keeps its programs.
const SEARCH_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";

struct GuardTest {
    /// A sandbox that cannot be set up gives one of these names in `Failure::check`.
    name: &'static str,
    /// A line of shell that succeeds inside if the guard holds.
    script: &'static str,
    /// What its success shows.
    shows: &'static str,
    /// What there is to add about the guard on this host.
    remark: Option<fn(&Ended) -> String>,
}

/// In the order in which a sandbox sets the guards up.
const TESTS: [GuardTest; 7] = [
    GuardTest {
        name: "namespaces",
        script: "[ $PPID = 1 ]",
        shows: "user, mount, pid, net, ipc, uts and cgroup",
        remark: None,
    },
    GuardTest {
        name: "id maps",
        script: "read -r inside rest < /proc/self/uid_map && [ $inside != 65534 ]",
        shows: "the user is mapped",
        remark: None,
    },
    GuardTest {
        name: "/proc",
        script: "[ -d /proc/$$ ]",
        shows: "a private one",
        remark: None,
    },
    GuardTest {
        name: "mounts",
        script: "! echo > /usr/escrow-doctor",
        shows: "the system is read-only",
        remark: None,
    },
    GuardTest {
        name: "overlay",
        script: "rm -r allowed/old && mkdir allowed/old && [ ! -e allowed/old/file ] && mv allowed/file allowed/moved",
        shows: "remove, remake and rename",
        remark: None,
    },
    GuardTest {
        name: "landlock",
        script: "echo > allowed/new && ! echo > denied/new",
        shows: "one write allowed and one denied",
        remark: Some(landlock_remark),
    },
    GuardTest {
        name: "seccomp",
        script: "grep -q 'Seccomp:.2' /proc/self/status",
        shows: "the filter is in force",
        remark: Some(seccomp_remark),
    },
];

fn landlock_remark(ended: &Ended) -> String {
    format!(" (ABI {})", ended.guards.landlock_abi)
}

fn seccomp_remark(ended: &Ended) -> String {
    if ended.guards.observed {
        String::new()
    } else {
        ", but blocked writes cannot be observed".to_owned()
    }
}

/// One check for each guard.
pub fn check(profiles: &Profiles, store: &Store, work: &Path) -> Result<Vec<HostCheck>, Failure> {
    match run_tests(profiles, store, work) {
        Ok((ended, output)) => {
            let checks = TESTS.iter().map(|test| judge(test, &ended, &output));
            Ok(checks.collect())
        }
        Err(error) => after_failed_setup(Failure::from_error(error)),
    }
}

fn judge(test: &GuardTest, ended: &Ended, output: &str) -> HostCheck {
    if !output.lines().any(|line| line == test.name) {
        let message = format!("it was set up, but this did not hold: {}", test.shows);
        let failure = Failure::new(FailureKind::Host, message)
            .hint("try another kernel, or ESCROW_STATE_DIR on ext4");
        return HostCheck::failed(test.name, failure);
    }
    let mut detail = test.shows.to_owned();
    if let Some(remark) = test.remark {
        detail += &remark(ended);
    }
    HostCheck::new(test.name, CheckStatus::Ok, detail)
}

/// The guards before the one that failed were set up, and those after it were never reached.
fn after_failed_setup(failure: Failure) -> Result<Vec<HostCheck>, Failure> {
    let is_named = |test: &GuardTest| Some(test.name) == failure.check;
    let Some(failed) = TESTS.iter().position(is_named) else {
        return Err(failure);
    };
    let mut checks = Vec::new();
    for test in &TESTS[..failed] {
        checks.push(HostCheck::new(test.name, CheckStatus::Ok, "set up"));
    }
    checks.push(HostCheck::failed(TESTS[failed].name, failure));
    for test in &TESTS[failed + 1..] {
        checks.push(HostCheck::new(test.name, CheckStatus::NotTried, ""));
    }
    Ok(checks)
}

/// The output has a line with the name of each test that passed.
fn run_tests(profiles: &Profiles, store: &Store, work: &Path) -> Result<(Ended, String)> {
    make_layers(work)?;
    let system = System::find(profiles, work, store.path())?;
    let limits = Contract::default().limits();
    let sandboxes = Sandboxes::new(plan::base(&system, &limits), limits);
    let running = sandboxes.start(test_plan(work), Input::Nothing)?;
    let mut output = Vec::new();
    let ended = running.wait(&Stop::new()?, &mut |bytes| output.extend(bytes))?;
    Ok((ended, String::from_utf8_lossy_owned(output)))
}

fn make_layers(work: &Path) -> io::Result<()> {
    for folder in ["lower/allowed/old", "lower/denied", "upper", "work"] {
        fs::create_dir_all(work.join(folder))?;
    }
    for file in ["lower/allowed/file", "lower/allowed/old/file"] {
        fs::write(work.join(file), "")?;
    }
    Ok(())
}

fn test_plan(work: &Path) -> Plan {
    let script: String = TESTS
        .iter()
        .map(|test| format!("({}) && echo {}\n", test.script, test.name))
        .collect();
    let layer = |name: &str| AnyPath::from(work.join(name));
    Plan {
        overlays: vec![Overlay {
            lowers: vec![layer("lower")],
            upper: Some((layer("upper"), layer("work"))),
        }],
        // The whole mount is writable, so only Landlock can deny the write.
        mounts: vec![Op::Layer {
            overlay: 0,
            path: RelPath::ROOT,
            at: MOUNT_POINT.into(),
            writable: true,
        }],
        writable: vec![Path::new(MOUNT_POINT).join("allowed").into(), "/dev".into()],
        watch: Some(plan::Watch {
            root: MOUNT_POINT.into(),
            mounts: [(RelPath::ROOT, true)].into(),
            ..plan::Watch::default()
        }),
        command: Command {
            program: None,
            argv: vec!["/bin/sh".into(), "-c".into(), script],
            env: [("PATH".into(), SEARCH_PATH.into())].into(),
            cwd: MOUNT_POINT.into(),
            drops_errors: true,
        },
        ..Plan::default()
    }
}
