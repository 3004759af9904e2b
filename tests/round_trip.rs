//! Promise 6, for any sequence of file operations: escrow does what a plain copy does, and undo takes it all back.

use crate::common::{Snapshot, World, property_config};
use proptest::prelude::*;
use proptest::test_runner::Config;

/// Prints every entry's path, type, mode, target and checksum.
const DESCRIBE: &str =
    "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort";

fn operations(max_steps: usize, is_start: bool) -> impl Strategy<Value = String> {
    let name = || prop::sample::select(vec!["a", "b", "c d"]);
    let path = move || {
        prop::collection::vec(name(), 1..4).prop_map(|names| format!("'{}'", names.join("/")))
    };
    let kinds = if is_start { 0..5 } else { 0..12 };
    let operation =
        (kinds, path(), path(), 0..3u8).prop_map(|(kind, one, two, number)| match kind {
            0 | 1 => format!("mkdir -p \"$(dirname {one})\" && echo {number} > {one}"),
            2 => format!("mkdir -p {one}"),
            3 => format!("ln -sT nowhere/{number} {one}"),
            4 => format!(
                "test -f {one} && chmod {} {one}",
                ["+x", "-x", "+x"][usize::from(number)]
            ),
            5 => format!("echo {number} >> {one}"),
            6 => format!("rm -r {one}"),
            7 | 8 => format!("mv -T {one} {two}"),
            9 => format!("rm -rf {one}; mkdir {one}"),
            10 => format!("rm -rf {one}; printf '\\0{number}' > {one}"),
            _ => format!("cp -PRT {one} {two}"),
        });
    prop::collection::vec(operation, 1..max_steps).prop_map(|steps| {
        steps
            .iter()
            .map(|step| format!("({step}) 2>/dev/null || true\n"))
            .collect()
    })
}

/// A patch has no empty folders, so only these can be compared after one.
fn files_and_links(world: &World) -> Snapshot {
    let mut entries = world.snapshot();
    entries.retain(|_, (mode, _)| *mode & libc::S_IFMT != libc::S_IFDIR);
    entries
}

fn check_round_trip(start: &str, edits: &str) -> Result<(), TestCaseError> {
    let plain = World::new();
    plain.sh(&format!("{start}{edits}"));

    let world = World::new();
    world.sh(start);
    let before = world.snapshot();
    let probe = format!("({DESCRIBE}) | diff ../expected -");
    let contract = format!("read = ['../expected']\nprobe = [['sh', '-c', {probe:?}]]");
    world.write("../expected", plain.sh(DESCRIBE));
    world.write("../c.toml", contract);

    let ran = world.fix("--scope . --contract ../c.toml", edits);
    prop_assert_eq!(world.snapshot(), plain.snapshot(), "{}", ran);
    if before == plain.snapshot() {
        ran.is("already-satisfied");
        return Ok(());
    }
    ran.is("verified");

    world.escrow(&["undo"]).exits(0);
    prop_assert_eq!(world.snapshot(), before);

    world.sh("$ESCROW diff --binary > ../patch
        find . -mindepth 1 -type d -empty -delete
        git apply --allow-empty ../patch");
    prop_assert_eq!(files_and_links(&world), files_and_links(&plain));
    Ok(())
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 200, ..property_config(60) })]

    #[test]
    fn merge_probe_patch_and_undo_agree_with_a_plain_copy(
        start in operations(14, true),
        edits in operations(14, false),
    ) {
        check_round_trip(&start, &edits)?;
    }
}
