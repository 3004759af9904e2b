//! If a system call fails between the agent's exit and the receipt, or if escrow is killed there, the
//! agent's edits are merged or can still be applied.

use crate::common::syscalls::{Stepper, kill};
use crate::common::{World, entries};
use escrow::sys::seccomp::Call;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

const AGENT: &str = "echo new > src/a; rm src/b";

/// Every call of these kinds gets a fault. Of any other kind, the first and then one in `STRIDE` do.
const DISK_CALLS: [i64; 7] = [
    libc::SYS_linkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
];
const STRIDE: usize = 8;

/// One call, by its kind and by how many of that kind came before it. Threads do not keep to one order from run to
/// run, so a position among all calls could pass over a kind altogether.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Step {
    number: i64,
    earlier: usize,
}

/// Runs a fix, with `fault` in place of the call at `faulty` if it comes. Returns the steps up to there or the receipt.
fn fix_with_fault(
    world: &World,
    stepper: &Stepper,
    faulty: Option<Step>,
    fault: fn(&Call) -> io::Result<()>,
) -> Vec<Step> {
    world.write("src/a", "old\n");
    world.write("src/b", "old\n");
    let steps = Arc::new(Mutex::new(Vec::<Step>::new()));
    let shared_steps = steps.clone();
    let mut has_agent_exited = false;
    let mut is_over = false;
    let ran = stepper.run(
        world.fix_command("--scope src --probe true", AGENT),
        move |call| {
            if is_over {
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
            is_over = call.number == libc::SYS_write && call.args[0] == 1;
            let mut steps = shared_steps.lock().unwrap();
            let of_its_kind = steps.iter().filter(|step| step.number == call.number);
            let step = Step {
                number: call.number,
                earlier: of_its_kind.count(),
            };
            steps.push(step);
            if Some(step) != faulty {
                return None;
            }
            is_over = true;
            Some(fault(call))
        },
    );
    let when = format!("{faulty:?}: {ran}");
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
    std::fs::remove_dir_all(world.state().join("runs")).unwrap();
    steps.lock().unwrap().clone()
}

fn name_of(call: &Call) -> String {
    let name = std::fs::read_to_string(format!("/proc/{}/comm", call.pid));
    name.unwrap_or_default().trim().to_owned()
}

fn at_every_call(fault: fn(&Call) -> io::Result<()>) {
    let world = World::new();
    let stepper = Stepper::at_every_call();
    let mut steps = fix_with_fault(&world, &stepper, None, fault);
    steps.retain(|step| DISK_CALLS.contains(&step.number) || step.earlier % STRIDE == 0);
    let mut reached = Vec::new();
    for step in steps {
        if fix_with_fault(&world, &stepper, Some(step), fault).contains(&step) {
            reached.push(step.number);
        }
    }
    for expected in [libc::SYS_linkat, libc::SYS_renameat2, libc::SYS_fsync] {
        assert!(reached.contains(&expected), "{reached:?}");
    }
    println!("{} calls", reached.len());
}

#[test]
fn calls_fail_in_turn() {
    at_every_call(|_| Err(io::Error::from_raw_os_error(libc::EIO)));
}

#[test]
fn escrow_is_killed_at_calls_in_turn() {
    at_every_call(kill);
}
