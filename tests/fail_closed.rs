//! Promise 8: a missing guard stops the run with its cause and its fix.

use crate::common::syscalls::{Stepper, without};
use crate::common::{World, attempt};

#[test]
fn a_missing_guard_exits_4_before_the_agent_runs() {
    for (call, errno, step) in [
        (
            libc::SYS_unshare,
            libc::EPERM,
            "cannot create the mount and network namespaces",
        ),
        (
            libc::SYS_mount_setattr,
            libc::ENOSYS,
            "cannot mount /dev/null",
        ),
        (
            libc::SYS_pivot_root,
            libc::EPERM,
            "cannot mount the new root",
        ),
        (libc::SYS_setresuid, libc::EPERM, "cannot drop privileges"),
        (
            libc::SYS_landlock_create_ruleset,
            libc::EOPNOTSUPP,
            "cannot enforce Landlock",
        ),
        (
            libc::SYS_landlock_restrict_self,
            libc::EPERM,
            "cannot enforce Landlock",
        ),
        (
            libc::SYS_seccomp,
            libc::EINVAL,
            "cannot install the seccomp filter",
        ),
    ] {
        let mut world = World::pricing();
        // The test's own change of user would need the call too.
        if call == libc::SYS_setresuid {
            world.user = None;
        }
        let before = world.snapshot();
        let mut fix = world.fix_command("--scope . --probe true", "echo AGENT-RAN; touch ran");
        let ran = without(call, errno, &mut fix)
            .exits(4)
            .says(step)
            .says("\nhint: ")
            .never_says("AGENT-RAN");
        assert_eq!(ran.out, "");
        assert_eq!(world.snapshot(), before);
        world.escrow(&["list"]).says("No stored runs");
    }
}

#[test]
fn a_host_without_user_namespaces_is_told_the_setting() {
    let script = "echo 0 > /proc/sys/user/max_user_namespaces
        exec $ESCROW fix g --scope . --probe true --run -- echo AGENT-RAN";
    let ran = World::pricing()
        .try_sh(&format!("unshare -Ur sh -c '{script}'"))
        .exits(4);
    ran.says("cannot create a user namespace")
        .says("user.max_user_namespaces")
        .never_says("AGENT-RAN");
}

#[test]
fn where_writes_cannot_be_observed_they_are_still_refused_and_the_receipt_says_so() {
    let world = World::with(&[("in/a", ""), ("out", "")]);
    let write_outside = attempt(&["open('out', 'w')"]);
    world.try_sh(&write_outside).tried(&["ok"]);
    let agent = format!("echo x > in/a; {write_outside}");
    let fix = world.fix_command("--scope in --probe true", &agent);
    // Under the stepper's seccomp listener, the sandbox can have none of its own.
    Stepper::new(&world.state())
        .run(fix, |_| None)
        .is("verified")
        .tried(&["EROFS"])
        .lists("blocked", &[])
        .says("blocked attempts were not observed");
}
