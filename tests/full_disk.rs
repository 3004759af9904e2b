//! A state folder on a filesystem of its own, which fills up.

use crate::common::{Ran, World, require_root};
use std::path::PathBuf;
use std::process::Command;

/// An ext4 filesystem of 16 MB, with no blocks set aside for root.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn for_state_of(world: &mut World) -> Self {
        let folder = world.base.join("disk");
        let script = r#"truncate -s 16M "$0.img"; mkfs.ext4 -q -m 0 "$0.img"; mkdir "$0"; mount -o loop "$0.img" "$0"; chmod 777 "$0""#;
        Ran::of(Command::new("sh").args(["-ec", script]).arg(&folder)).exits(0);
        world.set("ESCROW_STATE_DIR", folder.join("state"));
        Self(folder)
    }

    /// Small files take the blocks that one large file leaves.
    fn fill(&self, world: &World) {
        let script = "mkdir filler; cat /dev/zero > filler/large; sync -f .; n=0; while mkdir filler/$n; do n=$((n + 1)); done";
        world.try_sh(&format!("set +e; cd {}; {script}", self.0.display()));
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root and a loop device"]
fn a_run_is_kept_until_there_is_room_and_discard_makes_room() {
    require_root();
    let mut world = World::new();
    let disk = SmallDisk::for_state_of(&mut world);
    world.sh("head -c 2M /dev/urandom > large");
    let old = world
        .fix(
            "--scope . --probe true --hold",
            "head -c 6M /dev/urandom > ballast",
        )
        .id();
    let live = world.fix_paused("--scope . --probe true", "rm large; echo new > a; pause");
    disk.fill(&world);
    world.resume();
    live.finish()
        .exits(5)
        .says("No space left")
        .says("work is kept in");

    disk.fill(&world);
    world.escrow(&["discard", &old]).exits(0);
    world
        .escrow(&["apply"])
        .exits(0)
        .says("is stored as interrupted");
    assert_eq!(world.sh("ls; cat a"), "a\nnew\n");
}
