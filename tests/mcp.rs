//! `escrow mcp`, driven by the official Python client.

use crate::common::{FIX, World};
use std::path::Path;

#[test]
fn the_official_client_completes_suggest_preview_and_run_and_can_widen_nothing() {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../python");
    assert!(
        library.join("mcp").exists(),
        "scripts/test installs the mcp package into {}",
        library.display()
    );
    let world = World::pricing();
    crate::common::share(&library, &world.base.join("python"));
    world.write("../client.py", include_str!("mcp_client.py"));
    world.write(
        "../.config/escrow/profiles/fixer.toml",
        format!(
            "[agent]\nprogram = 'sh'\nargs = ['-c', {:?}]",
            format!("{FIX}; echo x > .envrc")
        ),
    );
    world.write(".envrc", "");
    world.write("other/a", "");
    world.sh("touch -d tomorrow pricing/pricing.py");
    assert_eq!(
        world.sh("PYTHONPATH=../../python python3 ../client.py $ESCROW"),
        "all steps passed\n"
    );
    assert!(
        world
            .read("pricing/pricing.py")
            .contains("units >= BULK_UNITS")
    );
    assert_eq!(world.read(".envrc"), "");
}
