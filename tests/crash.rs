//! Promise 6, when things break: after a kill, a full disk or an I/O error, the project is wholly old or wholly new.

use crate::common::syscalls::{Stepper, kill};
use crate::common::{Live, Snapshot, World, entries, property_config};
use escrow::sys::seccomp::Call;
use nix::sys::signal::Signal;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

const START: &str = "
    mkdir -p gone/sub to-file shut
    echo 1 | tee edit remove to-folder gone/a gone/sub/b to-file/c shut/d
    ln -s edit link
    chmod 555 shut";
const AGENT: &str = "
    rm -r remove gone to-file to-folder
    mkdir -p to-folder new/sub
    echo 2 | tee edit add to-file to-folder/e new/sub/f
    ln -sf add link
    chmod 755 shut; echo 2 > shut/d; chmod 500 shut";

/// A stored run that is not merged, and the project without and with its changes.
pub struct Held {
    pub world: World,
    stepper: Stepper,
    pub old: Snapshot,
    new: Snapshot,
}

impl Held {
    pub fn new(state_on: Option<&str>) -> Self {
        let mut world = World::new();
        if let Some(parent) = state_on {
            let state = world.folder_in(parent);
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

    /// Lets the next command recover, checks that the project is whole and is what the run says,
    /// and returns whether the run is merged.
    #[track_caller]
    pub fn settle(&self, when: &str) -> bool {
        let runs = self.world.escrow(&["list", "--json"]).exits(0).json();
        let is_merged = runs[0]["merged"] == true;
        let expected = if is_merged { &self.new } else { &self.old };
        assert_eq!(&self.world.snapshot(), expected, "{when}");
        let journals = entries(&self.world.state().join("journals"));
        assert_eq!(journals, Vec::<PathBuf>::new(), "{when}");
        is_merged
    }

    fn set(&self, is_merged: bool, wanted: bool) {
        if wanted && !is_merged {
            self.world.escrow(&["apply", "--force"]).exits(0);
        } else if is_merged && !wanted {
            self.world.escrow(&["undo"]).exits(0);
        }
    }

    /// Puts `fault` in place of each step of `line` in turn. Both outcomes must turn up.
    fn at_every_step(&self, line: &str, fault: fn(&Call) -> io::Result<()>) {
        let starts_merged = line == "undo";
        let mut outcomes = Vec::new();
        self.set(false, starts_merged);
        // Threads make the number of steps vary, so one run that ends early does not end the search.
        let mut ended_early = 0;
        while ended_early < 3 {
            let Some(ran) = self.stepper.at(outcomes.len(), self.command(line), fault) else {
                ended_early += 1;
                self.set(self.settle(line), starts_merged);
                continue;
            };
            let is_merged = self.settle(&format!("step {} of {line}: {ran}", outcomes.len()));
            // Unless it was killed, the exit code tells which way it went.
            if let Some(code) = ran.code {
                let expected = if is_merged == starts_merged { 5 } else { 0 };
                assert_eq!(code, expected, "{ran}");
            }
            outcomes.push(is_merged);
            self.set(is_merged, starts_merged);
        }
        assert!(outcomes.len() > 50, "{outcomes:?}");
        assert!(outcomes.contains(&true), "{outcomes:?}");
        assert!(outcomes.contains(&false), "{outcomes:?}");
    }
}

#[test]
fn a_merge_killed_at_any_step() {
    Held::new(None).at_every_step("apply --force", kill);
}

/// Kills `line` at each step in turn. After each, `settle` checks the project and puts it back.
fn kill_at_every_step(
    world: &World,
    stepper: &Stepper,
    line: &str,
    mut settle: impl FnMut() -> usize,
) -> BTreeSet<usize> {
    let mut outcomes = BTreeSet::new();
    for step in 0.. {
        let mut command = world.command(&world.binary);
        command.args(line.split(' '));
        let was_cut = stepper.at(step, command, kill).is_some();
        outcomes.insert(settle());
        if !was_cut {
            break;
        }
    }
    outcomes
}

#[test]
fn a_queue_of_three_way_merges_killed_at_any_step() {
    let world = World::new();
    world.sh("seq 9 > a");
    let ids = [3, 7].map(|line| {
        world
            .fix(
                "--scope . --probe true --hold",
                &format!("sed -i s/{line}/run/ a; touch {line}"),
            )
            .id()
    });
    world.sh("sed -i s/5/user/ a");
    let users = world.snapshot();
    let outcomes = kill_at_every_step(
        &world,
        &Stepper::new(&world.state()),
        &format!("apply --force {}", ids.join(" ")),
        || {
            let merged = ids
                .iter()
                .filter(|id| world.escrow(&["show", id, "--json"]).json()["merged"] == true)
                .count();
            assert_eq!(world.read("a").matches("run").count(), merged);
            for id in ids[..merged].iter().rev() {
                world.escrow(&["undo", id]).exits(0);
            }
            assert_eq!(world.snapshot(), users);
            merged
        },
    );
    assert_eq!(outcomes, BTreeSet::from([0, 1, 2]));
}

#[test]
fn a_branch_killed_at_any_step_is_whole_or_absent() {
    let mut world = crate::branch::world();
    // Git has an index there from the first tree that is written.
    let temporary = world.home.join("temporary");
    world.make_folder(&temporary);
    world.set("TMPDIR", &temporary);
    let stepper = Stepper::when(move || {
        entries(&temporary)
            .iter()
            .any(|folder| folder.join("index").exists())
    });
    world.fix(
        "--scope src --probe true --hold",
        "touch src/x; git add src; git commit -qm One; touch src/y",
    );
    let outcomes = kill_at_every_step(&world, &stepper, "apply --force --branch work", || {
        world.sh("rm -rf ../temporary/.tmp*");
        let commits = world
            .try_sh("git log --oneline HEAD..work")
            .out
            .lines()
            .count();
        assert_eq!(world.sh("git status --short"), "");
        world.sh("git fsck; rm -f .git/refs/heads/work*");
        commits
    });
    assert_eq!(outcomes, BTreeSet::from([0, 2]));
}

#[test]
fn an_undo_killed_at_any_step() {
    Held::new(None).at_every_step("undo", kill);
}

#[test]
fn a_full_disk_at_any_step_of_a_merge() {
    Held::new(None).at_every_step("apply --force", |_| {
        Err(io::Error::from_raw_os_error(libc::ENOSPC))
    });
}

#[test]
fn an_io_error_at_any_step_of_an_undo() {
    Held::new(None).at_every_step("undo", |_| Err(io::Error::from_raw_os_error(libc::EIO)));
}

/// Kills a merge just before the call that commits it is made, or just after.
pub fn kill_at_the_commit(held: &Held, is_after: bool) {
    let fatal_call = if is_after {
        libc::SYS_fdatasync
    } else {
        libc::SYS_write
    };
    let mut has_swapped = false;
    let apply = held.command("apply --force");
    let ran = held.stepper.run(apply, move |call| {
        has_swapped |= call.number == libc::SYS_renameat2;
        if has_swapped && call.number == fatal_call {
            return Some(kill(call));
        }
        None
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
    for path in ["edit", "add", "remove", "new/sub/mine"] {
        assert_eq!(held.world.read(path), "mine\n", "{path}");
    }
    assert_eq!(held.world.read("gone/a"), "1\n");
    assert!(!held.world.has("new/sub/f"));
    assert_eq!(held.world.sh("find . -name '*escrow-*'"), "");
}

#[test]
#[ignore = "needs a tmpfs with user attributes, which came with Linux 6.6"]
fn the_state_folder_may_be_on_a_tmpfs() {
    let file = tempfile::tempfile_in("/dev/shm").unwrap();
    rustix::fs::fsetxattr(&file, "user.x", b"", rustix::fs::XattrFlags::empty())
        .expect("this test needs user attributes on /dev/shm");
    Held::new(Some("/dev/shm")).at_every_step("apply --force", kill);
}

#[test]
fn a_state_folder_without_user_attributes_is_refused() {
    // A ramfs has none on any kernel, like a tmpfs before Linux 6.6.
    let script = "mkdir ../state; unshare -Ucm --keep-caps sh -ec '
        mount -t ramfs ramfs ../state
        ESCROW_STATE_DIR=../state exec setpriv --inh-caps=-all --ambient-caps=-all \
            $ESCROW fix g --scope . --probe true --run -- echo AGENT-RAN'";
    World::with(&[("dir/a", "")])
        .try_sh(script)
        .exits(4)
        .says("hint: set ESCROW_STATE_DIR")
        .never_says("AGENT-RAN");
}

#[test]
fn the_real_binary_killed_at_random_moments() {
    let world = World::new();
    world.sh("for d in a b c; do mkdir $d; for n in $(seq 60); do echo 0 > $d/$n; done; done");
    let mut random = TestRunner::new(property_config(1));
    let mut merged_round = 0;
    let mut merge_time = None;
    for round in 1..=40 {
        let agent = format!("for f in */*; do echo {round} > $f; done");
        let mut live = Live::start(&mut world.fix_command("--scope . --probe true", &agent));
        live.wait_for("escrow: verified");
        if let Some(merge_time) = merge_time {
            let thousandths = (0..1000u32).new_tree(&mut random).unwrap().current();
            // This waits for nothing: it picks the moment.
            std::thread::sleep(merge_time * thousandths / 1000);
            live.signal(Signal::SIGKILL);
            live.finish();
        } else {
            // The first round is left to finish, and says how long a merge takes here.
            let started = Instant::now();
            live.finish().is("verified");
            merge_time = Some(started.elapsed());
        }

        world.escrow(&["list"]).exits(0);
        if world.read("a/1") == format!("{round}\n") {
            merged_round = round;
        }
        let expected = format!("{merged_round}\n").repeat(180);
        assert_eq!(world.sh("cat */*"), expected, "round {round}");
        assert_eq!(world.snapshot().len(), 183, "round {round}");
    }
}
