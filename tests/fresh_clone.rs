//! The probes give the result that a fresh clone of the merged project would give, or the run is held.

use crate::common::World;

/// A package whose test loads the ignored `dist`, which was built from the source as it is now.
fn built_package(body: &str) -> World {
    let world = World::with(&[
        (".gitignore", "dist\nnode_modules\n"),
        (
            "package.json",
            r#"{"scripts": {"build": "mkdir -p dist && cp src/calc.js dist", "test": "node --test"}}"#,
        ),
        ("src/calc.js", &format!("exports.double = (x) => {body};\n")),
        (
            "calc.test.js",
            "require('node:test')('three', () => require('assert').equal(require('./dist/calc').double(3), 6));\n",
        ),
    ]);
    world.commit();
    world.sh("mkdir dist; cp src/calc.js dist");
    world
}

const BREAK: &str = "sed -i 's/x . 2/x - 2/' src/calc.js";

#[test]
fn a_probe_uses_what_an_earlier_one_builds() {
    let flags = "--scope . --probe 'npm run build' --probe 'npm test'";
    built_package("x * 2").fix(flags, BREAK).is("failed");
    let world = built_package("x + 2");
    world
        .fix(flags, "sed -i 's/x + 2/x * 2/' src/calc.js")
        .is("verified");
    assert!(world.read("dist/calc.js").contains("x + 2"));
}

#[test]
fn a_pass_on_old_output_is_held_until_a_setup_builds_it_again() {
    let world = built_package("x * 2");
    let ran = world.fix("--scope . --probe 'npm test'", BREAK);
    ran.is("needs-review")
        .says("built before the changes: dist");
    world
        .escrow(&["apply", "--json", "--setup", "npm run build"])
        .is("failed");
}

#[test]
fn make_gets_no_object_that_it_would_not_rebuild() {
    for (script, verdict) in [
        ("sed -i s/0/1/ value.h", "failed"),
        ("rm other.c", "failed"),
        ("echo >> value.h; echo >> Makefile", "verified"),
    ] {
        let world = World::with(&[
            ("value.h", "#define VALUE 0\n"),
            (
                "main.c",
                "#include \"value.h\"\nint other(void);\nint main(void) { return VALUE + other(); }\n",
            ),
            ("other.c", "int other(void) { return 0; }\n"),
            (
                "Makefile",
                "check: prog\n\t./prog\nprog: main.o other.o\n\tcc -o prog main.o other.o\n",
            ),
        ]);
        world.sh("make check");
        world
            .fix("--scope . --probe 'make check'", script)
            .is(verdict);
    }
}

#[test]
fn code_may_not_come_to_need_an_ignored_file() {
    let import = "echo 'import local_settings' >> app.py";
    let hide = "echo 'import extra' >> app.py; touch extra.py; echo extra.py >> .gitignore";
    for script in [import, hide] {
        let world = World::with(&[
            ("app.py", ""),
            (".gitignore", "local_settings.py\n"),
            ("local_settings.py", "X = 1\n"),
        ]);
        world.commit();
        let ran = world
            .fix("--scope . --probe 'python3 -c \"import app\"'", script)
            .exits(1);
        assert_eq!(ran.json()["merged"], false, "{ran}");
    }
}

#[test]
fn a_change_to_what_is_installed_is_held_until_a_setup_installs_it() {
    let package = || {
        World::with(&[
            (
                "package.json",
                r#"{"version": "0.1.0", "dependencies": {"two": "1"}}"#,
            ),
            (
                "package-lock.json",
                r#"{"version": "0.1.0", "packages": {"node_modules/two": {"version": "1"}}}"#,
            ),
            ("node_modules/two/index.js", "module.exports = 2;\n"),
            (
                "a.test.js",
                "require('node:test')('two', () => require('assert').equal(require('two'), 2));\n",
            ),
        ])
    };
    let flags = "--scope . --probe 'node --test'";
    let world = package();
    let ran = world.fix(flags, "sed -i 's/\"1\"/\"2\"/' package*.json");
    ran.is("needs-review").says("--setup 'npm ci'");
    let install = "cp /dev/null node_modules/two/index.js";
    world
        .escrow(&["apply", "--json", "--setup", install])
        .is("failed");

    let needs_new = "sed -i 's/\"1\"/\"2\"/' package*.json; sed -i 's/, 2)/, 3)/' a.test.js";
    package()
        .fix(flags, needs_new)
        .is("failed")
        .says("--setup 'npm ci'");
    package()
        .fix(flags, "sed -i s/0.1.0/0.2.0/ package*.json")
        .is("verified");
}

#[test]
fn a_probe_that_is_old_output_itself_runs_and_is_doubted() {
    let world = World::with(&[
        (".gitignore", "out\n"),
        ("a.c", ""),
        ("out/check.sh", "#!/bin/sh\n"),
    ]);
    world.commit();
    let ran = world.fix(
        "--scope . --probe ./out/check.sh",
        "echo '// Fixed.' >> a.c",
    );
    ran.is("needs-review")
        .says("built before the changes")
        .never_says("--reveal");
}
