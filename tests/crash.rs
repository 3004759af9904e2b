//! Promise 6, when things break: after a kill, a full disk or an I/O error, the project is wholly old or wholly new.

use crate::common::syscalls::{Stepper, kill};
use crate::common::{Live, Snapshot, World};
use std::process::Command;

const START: &str = "mkdir -p gone/sub to-file shut; echo 1 | tee edit remove to-folder gone/a gone/sub/b to-file/c shut/d; ln -s edit link; chmod 555 shut";
const AGENT: &str = "echo 2 | tee edit add; rm -r remove gone to-file to-folder; echo 2 > to-file; mkdir -p to-folder new/sub; \
                     echo 2 | tee to-folder/e new/sub/f; ln -sf add link; chmod 755 shut; echo 2 > shut/d; chmod 500 shut";

struct Held {
    world: World,
    stepper: Stepper,
    old: Snapshot,
    new: Snapshot,
}

impl Held {
    fn new(state_on: Option<&str>) -> Self {
        let mut world = World::new();
        if let Some(state) = state_on.map(|parent| world.folder_in(parent)) {
            world.set("ESCROW_STATE_DIR", state);
        }
        world.sh(START);
        let old = world.snapshot();
        world.change(AGENT).is("verified");
        let new = world.snapshot();
        world.escrow(&["undo"]).exits(0);
        Self {
            stepper: Stepper::new(&world.state()),
            world,
            old,
            new,
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(&self.world.binary);
        command.args(line.split(' '));
        command
    }

    /// Runs the next command, checks that the tree is whole and is what the run says, and returns whether it is new.
    #[track_caller]
    fn settle(&self, when: &str) -> bool {
        let is_merged = self.world.escrow(&["list", "--json"]).exits(0).json()[0]["merged"] == true;
        assert_eq!(
            &self.world.snapshot(),
            if is_merged { &self.new } else { &self.old },
            "{when}"
        );
        assert_eq!(
            self.world
                .state()
                .join("journals")
                .read_dir()
                .unwrap()
                .count(),
            0,
            "{when}"
        );
        is_merged
    }

    fn set(&self, is_merged: bool, wanted: bool) {
        if is_merged != wanted {
            self.world
                .escrow(if wanted {
                    &["apply", "--force"]
                } else {
                    &["undo"]
                })
                .exits(0);
        }
    }

    /// Puts `fault` in place of each step of `line` in turn. Both outcomes must turn up.
    fn at_every_step(
        &self,
        line: &str,
        fault: fn(&escrow::sys::seccomp::Call) -> std::io::Result<()>,
    ) {
        let (from, mut outcomes) = (line == "undo", Vec::new());
        self.set(false, from);
        while let Some(ran) = self.stepper.at(outcomes.len(), self.command(line), fault) {
            let is_merged = self.settle(&format!("step {} of {line}: {ran}", outcomes.len()));
            assert!(
                matches!(
                    (ran.code, is_merged == from),
                    (None, _) | (Some(0), false) | (Some(5), true)
                ),
                "{ran}"
            );
            outcomes.push(is_merged);
            self.set(is_merged, from);
        }
        assert!(
            outcomes.len() > 50 && outcomes.contains(&true) && outcomes.contains(&false),
            "{outcomes:?}"
        );
    }
}

#[test]
fn a_merge_killed_at_any_step() {
    Held::new(None).at_every_step("apply --force", kill);
}

#[test]
fn an_undo_killed_at_any_step() {
    Held::new(None).at_every_step("undo", kill);
}

#[test]
fn a_full_disk_at_any_step_of_a_merge() {
    Held::new(None).at_every_step("apply --force", |_| {
        Err(std::io::Error::from_raw_os_error(libc::ENOSPC))
    });
}

#[test]
fn an_io_error_at_any_step_of_an_undo() {
    Held::new(None).at_every_step("undo", |_| {
        Err(std::io::Error::from_raw_os_error(libc::EIO))
    });
}

/// Kills a merge just before the call that commits it is made, or just after.
fn kill_at_the_commit(held: &Held, is_after: bool) {
    let mut has_swapped = false;
    let ran = held
        .stepper
        .run(held.command("apply --force"), move |call| {
            has_swapped |= call.number == libc::SYS_renameat2;
            (has_swapped
                && call.number
                    == if is_after {
                        libc::SYS_fdatasync
                    } else {
                        libc::SYS_write
                    })
            .then(|| kill(call))
        });
    assert_eq!(ran.code, None, "{ran}");
}

#[test]
fn a_recovery_killed_at_any_step() {
    let held = Held::new(None);
    for is_committed in [false, true] {
        for step in 0.. {
            kill_at_the_commit(&held, is_committed);
            let was_cut = held.stepper.at(step, held.command("list"), kill).is_some();
            assert_eq!(
                held.settle(&format!("step {step} of the recovery")),
                is_committed
            );
            held.set(is_committed, false);
            if !was_cut {
                assert!(step > 10);
                break;
            }
        }
    }
}

#[test]
fn what_the_user_writes_after_a_crash_is_never_rolled_back() {
    let held = Held::new(None);
    kill_at_the_commit(&held, false);
    held.world
        .sh("echo mine | tee edit add remove new/sub/mine");
    held.world.escrow(&["list"]).exits(0).says("rolled back");
    assert_eq!(
        held.world.sh("cat edit add remove new/sub/mine gone/a; ls -A . new/sub | grep -cE 'escrow-|^f$' || true"),
        "mine\nmine\nmine\nmine\n1\n0\n"
    );
}

#[test]
fn the_state_folder_may_be_on_another_filesystem() {
    // Older tmpfs lacks the attributes that an upper layer needs, and then escrow must say so before it starts.
    let mut world = World::with(&[("dir/a", "")]);
    let state = world.folder_in("/dev/shm");
    if rustix::fs::setxattr(&state, "user.x", b"", rustix::fs::XattrFlags::empty()).is_err() {
        world.set("ESCROW_STATE_DIR", state);
        world
            .change("echo AGENT-RAN")
            .exits(4)
            .says("ESCROW_STATE_DIR")
            .never_says("AGENT-RAN");
        return;
    }
    Held::new(Some("/dev/shm")).at_every_step("apply --force", kill);
}

#[test]
fn the_real_binary_killed_at_random_moments() {
    let world = World::new();
    world.sh("for d in a b c; do mkdir $d; for n in $(seq 60); do echo 0 > $d/$n; done; done");
    let (mut version, mut seed, mut span) = (0, 0x2545_f491_4f6c_dd1d_u64, None);
    for round in 1..=40 {
        let agent = format!("for f in */*; do echo {round} > $f; done");
        let mut live = Live::start(&mut world.fix_command("--scope . --probe true", &agent));
        live.wait_for("escrow: verified");
        let since = std::time::Instant::now();
        // The first round is left to finish, and says how long a merge takes here.
        if let Some(span) = span {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            std::thread::sleep(span * (seed >> 54) as u32 / 1024);
            live.signal(rustix::process::Signal::KILL);
        }
        live.finish();
        span.get_or_insert(since.elapsed());
        world.escrow(&["list"]).exits(0);
        let files: Vec<_> = world
            .snapshot()
            .into_values()
            .map(|(_, bytes)| String::from_utf8(bytes).unwrap())
            .filter(|text| !text.is_empty())
            .collect();
        version = if files[0] == format!("{round}\n") {
            round
        } else {
            version
        };
        assert_eq!(files, vec![format!("{version}\n"); 180], "round {round}");
        assert_eq!(world.snapshot().len(), 183);
    }
}
