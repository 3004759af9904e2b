//! Promise 6, for any sequence of file operations: escrow does what a plain copy does, and undo takes it all back.

use crate::common::World;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Prints every entry's path, type, mode, target and checksum.
const DESCRIBE: &str =
    "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort";

fn operations(most: usize, is_start: bool) -> impl Strategy<Value = String> {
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
    prop::collection::vec(operation, 1..most).prop_map(|steps| {
        steps
            .iter()
            .map(|step| format!("({step}) 2>/dev/null || true\n"))
            .collect()
    })
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn merge_probe_patch_and_undo_agree_with_a_plain_copy(start in operations(14, true), edits in operations(14, false)) {
        let (world, plain) = (World::new(), World::new());
        world.sh(&start);
        plain.sh(&format!("{start}{edits}"));
        let before = world.snapshot();
        world.write("../expected", plain.sh(DESCRIBE));
        world.write("../c.toml", format!("read = ['../expected']\nprobe = [['sh', '-c', {:?}]]", format!("({DESCRIBE}) | diff ../expected -")));

        let is_change = before != plain.snapshot();
        world.fix("--scope . --contract ../c.toml", &edits).is(if is_change { "verified" } else { "already-satisfied" });
        prop_assert_eq!(world.snapshot(), plain.snapshot());
        if is_change {
            world.escrow(&["undo"]).exits(0);
            prop_assert_eq!(world.snapshot(), before);
            // A patch has no empty folders, so only the files and links can be compared.
            world.sh("$ESCROW diff --binary > ../patch; find . -mindepth 1 -type d -empty -delete; git apply --allow-empty ../patch");
            let files = |world: &World| world.snapshot().into_iter().filter(|(_, (mode, _))| mode & libc::S_IFMT != libc::S_IFDIR).collect::<Vec<_>>();
            prop_assert_eq!(files(&world), files(&plain));
        }
    }
}
