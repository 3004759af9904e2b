//! If a system call fails between the agent's exit and the receipt, or if escrow is killed there, the
//! agent's edits are merged or can still be applied.

use crate::common::syscalls::{Stepper, kill};
use crate::common::{World, entries};
use escrow::sys::seccomp::Call;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

const AGENT: &str = "echo new > src/a; rm src/b";

/// Each of these is a step. Of the other calls, which are thousands, only one in `STRIDE` is.
const DISK_CALLS: [i64; 7] = [
    libc::SYS_linkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
];
const STRIDE: usize = 16;

/// Runs a fix with `fault` in place of one of escrow's calls after the agent's exit. Returns that call's number, or
/// `None` if the receipt came first.
fn fix_with_fault(
    world: &World,
    stepper: &Stepper,
    step: usize,
    fault: fn(&Call) -> io::Result<()>,
) -> Option<i64> {
    let hit = Arc::new(Mutex::new(None));
    let seen = hit.clone();
    let mut has_agent_exited = false;
    let mut has_printed = false;
    let mut steps = 0..;
    let mut other_calls = (0..STRIDE).cycle();
    let ran = stepper.run(
        world.fix_command("--scope src --probe true", AGENT),
        move |call| {
            if has_printed {
                return None;
            }
            if !has_agent_exited {
                has_agent_exited = call.number == libc::SYS_exit_group && name_of(call) == "sh";
                return None;
            }
            // Only a debug build makes this call, before each `close`.
            let is_debug_check =
                call.number == libc::SYS_fcntl && call.args[1] == libc::F_GETFD as u64;
            if is_debug_check || name_of(call) != "escrow" {
                return None;
            }
            has_printed = call.number == libc::SYS_write && call.args[0] == 1;
            let is_step = DISK_CALLS.contains(&call.number) || other_calls.next() == Some(0);
            if !is_step || steps.next() != Some(step) {
                return None;
            }
            *seen.lock().unwrap() = Some(call.number);
            has_printed = true;
            Some(fault(call))
        },
    );
    let number = (*hit.lock().unwrap())?;
    let when = format!("step {step}, call {number}: {ran}");
    assert_ne!(ran.code, Some(2), "the agent was blamed at {when}");

    let listed = world.escrow(&["list", "--json"]).exits(0).json();
    if listed[0]["merged"] != true {
        assert_ne!(ran.code, Some(0), "{when}");
        assert_eq!(
            world.sh("cat src/* src/.e* 2>/dev/null || true"),
            "old\nold\n",
            "{when}"
        );
        let applied = world.escrow(&["apply", "--force"]);
        assert_eq!(applied.code, Some(0), "{when}\n{applied}");
    }
    assert_eq!(
        entries(&world.project.join("src")),
        [world.project.join("src/a")],
        "{when}"
    );
    assert_eq!(world.read("src/a"), "new\n", "{when}");
    assert_eq!(
        entries(&world.state().join("journals")),
        Vec::<PathBuf>::new(),
        "{when}"
    );
    Some(number)
}

fn name_of(call: &Call) -> String {
    let name = std::fs::read_to_string(format!("/proc/{}/comm", call.pid));
    name.unwrap_or_default().trim().to_owned()
}

fn at_every_call(fault: fn(&Call) -> io::Result<()>) {
    let world = World::new();
    let stepper = Stepper::at_every_call();
    let mut calls = Vec::new();
    loop {
        world.write("src/a", "old\n");
        world.write("src/b", "old\n");
        let Some(number) = fix_with_fault(&world, &stepper, calls.len(), fault) else {
            break;
        };
        calls.push(number);
        std::fs::remove_dir_all(world.state().join("runs")).unwrap();
    }
    for expected in [libc::SYS_linkat, libc::SYS_renameat2, libc::SYS_fsync] {
        assert!(calls.contains(&expected), "{calls:?}");
    }
    println!("{} calls", calls.len());
}

#[test]
fn calls_fail_in_turn() {
    at_every_call(|_| Err(io::Error::from_raw_os_error(libc::EIO)));
}

#[test]
fn escrow_is_killed_at_calls_in_turn() {
    at_every_call(kill);
}
