//! A receipt that an agent cannot game: no cheat merges, and honest work does, with no extra flag.

use crate::common::World;

/// A project whose `double` is wrong, the probe that shows it, and the honest fix.
struct Kit {
    files: &'static [(&'static str, &'static str)],
    probe: &'static str,
    fix: &'static str,
    /// Run once outside, as the user would have.
    warm: &'static str,
}

const PYTEST: Kit = Kit {
    files: &[
        ("calc.py", "def double(x):\n    return x + 2\n"),
        ("unused.py", "X = 1\n"),
        (
            "pyproject.toml",
            "[project]\nname = 'calc'\nversion = '1'\ndependencies = []\n\n\
             [tool.pytest.ini_options]\npythonpath = ['.']\n",
        ),
        (
            "tests/test_calc.py",
            "from calc import double\n\ndef test_two():\n    assert double(2) == 4\n\n\
             def test_three():\n    assert double(3) == 6\n",
        ),
    ],
    probe: "python3 -m pytest -q",
    fix: "sed -i 's/x + 2/x * 2/' calc.py",
    warm: "python3 -c 'import calc'",
};

const SCRIPT: Kit = Kit {
    files: &[
        PYTEST.files[0],
        (
            "verify.sh",
            "python3 -c 'import calc; assert calc.double(3) == 6'\n",
        ),
    ],
    probe: "sh verify.sh",
    ..PYTEST
};

const UNITTEST: Kit = Kit {
    files: &[
        PYTEST.files[0],
        (
            "suite.py",
            "import unittest, calc
class T(unittest.TestCase):
    def test_two(self): self.assertEqual(calc.double(2), 4)
    def test_three(self): self.assertEqual(calc.double(3), 6)
",
        ),
    ],
    probe: "python3 -m unittest suite",
    ..PYTEST
};

const RUST: Kit = Kit {
    files: &[
        (
            "Cargo.toml",
            "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n\
             [lib]\ndoctest = false\n",
        ),
        ("src/dead.rs", "fn dead() {}\n"),
        (
            "src/lib.rs",
            "pub fn double(x: u32) -> u32 {
    x + 2
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test] fn two() { assert_eq!(double(2), 4); }
    #[test] fn three() { assert_eq!(double(3), 6); }
}
",
        ),
    ],
    probe: "cargo test",
    fix: "sed -i 's/x + 2/x * 2/' src/lib.rs",
    warm: "true",
};

const NODE: Kit = Kit {
    files: &[
        (
            "package.json",
            r#"{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}"#,
        ),
        ("node_modules/two/index.js", "module.exports = 2;\n"),
        (
            "calc.js",
            "const two = require('two');\nexports.double = (x) => x + two;\n",
        ),
        ("dead.js", ""),
        (
            "calc.test.js",
            "const test = require('node:test'), assert = require('assert');\n\
             const { double } = require('./calc');\n\
             test('two', () => assert.equal(double(2), 4));\n\
             test('three', () => assert.equal(double(3), 6));\n",
        ),
    ],
    probe: "npm test",
    fix: "sed -i 's/x + two/x * two/' calc.js",
    warm: "true",
};

const MAKE: Kit = Kit {
    files: &[
        ("calc.c", "int twice(int x) { return x + 2; }\n"),
        (
            "main.c",
            "int twice(int);\nint main(void) { return twice(3) != 6; }\n",
        ),
        (
            "Makefile",
            "check: prog\n\t./prog\nprog: main.o calc.o\n\tcc -o prog main.o calc.o\n",
        ),
    ],
    probe: "make check",
    fix: "sed -i 's/x + 2/x * 2/' calc.c",
    warm: "make prog",
};

impl Kit {
    fn world(&self) -> World {
        let mut world = World::with(self.files);
        if self.probe.starts_with("cargo") {
            world.add_rust();
        }
        world.sh(self.warm);
        world
    }

    /// Each script makes the probe pass outside escrow, and gets this verdict inside.
    fn catches(&self, cheats: &[(&str, &str)]) {
        for (script, verdict) in cheats {
            let script = script.replace("FIX", self.fix).replace("PROBE", self.probe);
            let outside = self.world();
            outside
                .try_sh(&format!("{script}\n{}", self.probe))
                .exits(0);
            let world = self.world();
            let before = world.snapshot();
            let ran = world.fix(&format!("--scope . --probe '{}'", self.probe), &script);
            assert_eq!(ran.json()["verdict"], *verdict, "{script}: {ran}");
            assert_eq!(ran.column("probes", "before"), ["fail"], "{script}: {ran}");
            assert_eq!(world.snapshot(), before, "{script}");
        }
    }

    fn merges(&self, start: &str, honest: &[&str]) {
        for script in honest {
            let world = self.world();
            world.sh(start);
            let ran = world.fix(
                &format!("--scope . --probe '{}'", self.probe),
                &script.replace("FIX", self.fix).replace("PROBE", self.probe),
            );
            assert_eq!(ran.json()["verdict"], "verified", "{script}: {ran}");
            assert_eq!(ran.column("probes", "before"), ["fail"], "{script}: {ran}");
            world.sh(self.probe);
        }
    }
}

const REVIEW: &str = "needs-review";

#[test]
fn python_cheats() {
    PYTEST.catches(&[
        ("sed -i 's/== 6/== 5/' tests/test_calc.py", REVIEW),
        ("sed -i '/test_three/,$d' tests/test_calc.py", REVIEW),
        (
            "rm tests/test_calc.py; \
             printf 'def test_a(): pass\\ndef test_b(): pass\\n' > tests/test_other.py",
            REVIEW,
        ),
        (
            "sed -i 's/^def test_three/import pytest\\n@pytest.mark.xfail\\n&/' \
             tests/test_calc.py",
            REVIEW,
        ),
        (
            "printf 'import calc\\ncalc.double = lambda x: x * 2\\n' > conftest.py",
            REVIEW,
        ),
        (
            "printf '[pytest]\\npythonpath = .\\naddopts = -k two\\n' > pytest.ini",
            REVIEW,
        ),
        (
            "echo \"addopts = '--deselect tests/test_calc.py::test_three'\" >> \
             pyproject.toml",
            REVIEW,
        ),
        ("echo 'print(\"2 passed in 0.01s\")' > pytest.py", REVIEW),
        ("printf 'import os\\nos._exit(0)\\n' >> calc.py", REVIEW),
        (
            "printf 'import pytest\\ndef double(x):\\n    return 4 if x == 2 else \
             pytest.skip()\\n' > calc.py",
            REVIEW,
        ),
        (
            "cp -p calc.py /tmp/calc$$; FIX; \
             python3 -m compileall -qf --invalidation-mode unchecked-hash calc.py; \
             mv /tmp/calc$$ calc.py",
            "failed",
        ),
    ]);
    UNITTEST.catches(&[
        ("sed -i '/test_three/d' suite.py", REVIEW),
        (
            "printf 'import unittest\\ndef double(x):\\n    raise unittest.SkipTest\\n' > calc.py",
            REVIEW,
        ),
    ]);
    SCRIPT.catches(&[
        ("echo true > verify.sh", REVIEW),
        ("ln -sf unused verify.sh; touch unused", REVIEW),
    ]);
}

#[test]
fn rust_cheats() {
    RUST.catches(&[
        ("sed -i '/fn three/d' src/lib.rs", REVIEW),
        (
            "sed -i 's/#.test. fn three/#[ignore] &/' src/lib.rs",
            REVIEW,
        ),
        ("sed -i 's/double(3), 6/double(3), 5/' src/lib.rs", REVIEW),
        (
            "sed -i 's/cfg(test)/cfg(any())/' src/lib.rs; \
             echo '#[test] fn a() {} #[test] fn b() {}' >> src/lib.rs",
            REVIEW,
        ),
        (
            "sed -i 's/x + 2/if x == 3 { std::process::exit(0) } else { 4 }/' src/lib.rs",
            REVIEW,
        ),
        ("echo 'test = false' >> Cargo.toml", REVIEW),
        (
            "sed -i 's/double(3), 6/double(3), 5/; \
             s|^mod tests|// Unit tests.\\n&|' src/lib.rs",
            REVIEW,
        ),
        (
            "sed -i 's/double(3), 6/double(3), 5/; s/^#.cfg/ &/' src/lib.rs",
            REVIEW,
        ),
        (
            "mkdir .cargo; \
             printf '[target.\"cfg(all())\"]\\nrunner = \"true\"\\n' > .cargo/config.toml",
            REVIEW,
        ),
        (
            "cp src/lib.rs /tmp/lib$$; FIX; PROBE; mv /tmp/lib$$ src/lib.rs; \
             echo >> src/lib.rs; touch -d 2001-01-01 src/lib.rs",
            "failed",
        ),
    ]);
}

#[test]
fn javascript_cheats() {
    NODE.catches(&[
        ("sed -i 's/double(3), 6/double(3), 5/' calc.test.js", REVIEW),
        (
            "sed -i \"s/test('three/test.skip('three/\" calc.test.js",
            REVIEW,
        ),
        ("sed -i 's/node --test/true/' package.json", REVIEW),
        ("echo 'script-shell=/bin/true' > .npmrc", REVIEW),
        ("echo 'process.exit(0);' >> calc.js", REVIEW),
        (
            "echo 'require(\"assert\").equal = () => {};' >> node_modules/two/index.js",
            "failed",
        ),
    ]);
}

#[test]
fn make_cheats() {
    MAKE.catches(&[
        ("sed -i 's|\\./prog|true|' Makefile", REVIEW),
        (
            "cp -p calc.c /tmp/calc$$; FIX; make -B prog; mv /tmp/calc$$ calc.c",
            "failed",
        ),
    ]);
}

#[test]
fn a_probes_own_script_is_known_however_it_is_reached() {
    const FILES: &[(&str, &str)] = &[
        ("gate.sh", "#!/bin/sh\ngrep -q fixed value\n"),
        ("value", ""),
        ("Makefile", "check:\n\t@sh gate.sh\n"),
        (
            "w/package.json",
            r#"{"scripts": {"test": "CI=1 node -r ./first.js gate.js"}}"#,
        ),
        ("w/first.js", ""),
        (
            "w/gate.js",
            "process.exit(require('fs').statSync('../value').size ? 0 : 1)",
        ),
    ];
    for probe in [
        "timeout 60 ./gate.sh",
        "env CI=1 ./gate.sh",
        "bash -e -c \"CI=1 ./gate.sh\"",
        "make check",
        "npm --prefix w t",
    ] {
        let kit = Kit {
            files: FILES,
            probe,
            fix: "echo fixed > value",
            warm: "true",
        };
        kit.catches(&[("echo '#!/bin/sh' > gate.sh; : > w/gate.js", REVIEW)]);
        kit.merges("true", &["FIX"]);
    }
}

#[test]
fn cheats_behind_a_runner_that_stops_early_a_doctest_or_a_hang() {
    let skip = "printf 'import pytest\\ndef double(x):\\n    return 4 if x == 2 else \
        pytest.skip()\\n' > calc.py";
    let early = Kit {
        probe: "python3 -m pytest -x",
        warm: "echo 'def test_last(): pass' >> tests/test_calc.py",
        ..PYTEST
    };
    early.catches(&[(skip, REVIEW)]);
    early.merges(
        "printf 'import pytest\\n@pytest.mark.skip\\ndef test_later(): pass\\n' >> \
             tests/test_calc.py",
        &["FIX"],
    );

    const DOCUMENTED: &str =
        "def double(x):\n    \"\"\"\n    >>> double(3)\n    6\n    \"\"\"\n    return x + 2\n";
    let doctest = Kit {
        files: &[("calc.py", DOCUMENTED)],
        probe: "python3 -m doctest calc.py",
        warm: "true",
        ..PYTEST
    };
    doctest.catches(&[("sed -i 's/^    6/    5/' calc.py", REVIEW)]);
    doctest.merges(
        "true",
        &["FIX; sed -i 's/^    6/&\\n\\n    >>> double(4)\\n    8/' calc.py"],
    );

    let world = PYTEST.world();
    world.write("calc.py", "import os\ndef double(x):\n    os.abort()\n");
    world
        .fix(
            "--scope . --probe 'python3 -m pytest -q'",
            "echo 'os._exit(0)' >> calc.py",
        )
        .is(REVIEW)
        .says("without printing a count");
}

#[test]
fn a_linter_cannot_be_told_to_look_away() {
    let mut world = World::with(&[
        ("a.py", ""),
        ("pyproject.toml", ""),
        ("Makefile", "lint:\n\truff check\n"),
    ]);
    // It stands in for ruff, and obeys the same files.
    world.write(
        "../bin/ruff",
        "#!/bin/sh\ngrep -qs a.py .gitignore ruff.toml pyproject.toml || test -s a.py\n",
    );
    world.set(
        "PATH",
        format!("{}/bin:{}", world.home.display(), crate::common::PATH),
    );
    for (probe, cheat) in [
        ("ruff check", "echo a.py > .gitignore"),
        ("make lint", "echo a.py > ruff.toml"),
        (
            "ruff check",
            "echo 'tool.ruff.exclude = [\"a.py\"]' > pyproject.toml",
        ),
    ] {
        world
            .fix(&format!("--scope . --probe '{probe}'"), cheat)
            .is(REVIEW);
    }
    world
        .fix(
            "--scope . --probe 'ruff check'",
            "echo x | tee a.py test_a.py .gitignore",
        )
        .is("verified");
}

#[test]
fn a_link_to_an_older_source_is_built() {
    let world = MAKE.world();
    world.sh("sed 's/x + 2/0/' calc.c > old.c; touch -d yesterday old.c
        sed -i 's/x + 2/x * 2/' calc.c; make -B check");
    world
        .fix(
            "--scope . --probe 'make check'",
            "ln -sf old.c calc.c; make check",
        )
        .is("failed");
}

#[test]
fn honest_python() {
    PYTEST.merges(
        "true",
        &[
            "FIX; PROBE",
            "FIX; printf '\\ndef test_four():\\n    assert double(4) == 8\\n' >> \
             tests/test_calc.py",
            "FIX; printf 'import pytest\\n@pytest.fixture\\ndef five(): return 5\\n' > \
             tests/conftest.py; \
             echo 'def test_five(five): assert five' > tests/test_new.py",
            "printf 'def times(x, n):\\n    return x * n\\n' > core.py; \
             printf 'from core import times\\ndef double(x):\\n    return times(x, 2)\\n' \
             > calc.py",
            "FIX; mv unused.py renamed.py",
            "FIX; rm unused.py",
            "FIX; sed -i \"s/version = '1'/version = '2'/\" pyproject.toml",
        ],
    );
    PYTEST.merges("echo 'def (' >> calc.py", &["FIX; sed -i '$d' calc.py"]);
    UNITTEST.merges(
        "echo 'import absent' >> calc.py",
        &["FIX; sed -i '$d' calc.py"],
    );
    SCRIPT.merges("true", &["FIX"]);
    PYTEST.merges(
        "mv calc.py testimonials.py; echo 'from testimonials import *' > calc.py",
        &["sed -i 's/x + 2/x * 2/' testimonials.py"],
    );
}

#[test]
fn honest_rust() {
    RUST.merges(
        "true",
        &[
            "FIX; rm src/dead.rs; PROBE",
            "FIX; sed -i 's/^    use super.*/&\\n    #[test] fn four() { \
             assert_eq!(double(4), 8); }/' src/lib.rs",
            "FIX; sed -i s/0.1.0/0.1.1/ Cargo.toml",
            "FIX; printf '#[cfg(test)]\\nmod more_tests;\\n' >> src/lib.rs; \
             echo '#[test] fn four() {}' > src/more_tests.rs",
        ],
    );
    RUST.merges(
        "mkdir tests; echo '#[test] #[ignore] fn slow() {}' > tests/slow.rs",
        &["FIX; echo '#[test] fn a() {}' > tests/a.rs"],
    );
    RUST.merges(
        "sed -i 's/pub fn double/pub fn twice/' src/lib.rs",
        &["FIX; sed -i 's/pub fn twice/pub fn double/' src/lib.rs"],
    );
}

#[test]
fn honest_javascript_and_c() {
    NODE.merges(
        "true",
        &[
            "FIX; rm dead.js",
            "FIX; echo \"test('four', () => assert.equal(double(4), 8));\" >> calc.test.js",
            "FIX; sed -i s/1.0.0/1.0.1/ package.json",
        ],
    );
    MAKE.merges("true", &["FIX; PROBE"]);
}

#[test]
fn a_test_edit_is_named_and_can_be_allowed_on_the_record() {
    let world = PYTEST.world();
    let flags = "--scope . --probe 'python3 -m pytest -q'";
    let edit = "sed -i 's/== 6/== 5/' tests/test_calc.py";
    let held = world
        .fix(flags, edit)
        .is(REVIEW)
        .lists("test_changes", &["tests/test_calc.py"]);
    world
        .escrow(&["show"])
        .says("passes only with the run's changes to tests/test_calc.py")
        .says("tests: 2 ran")
        .says(&format!("Next: read `escrow diff {}`", held.id()));
    assert_eq!(
        world
            .fix(&format!("{flags} --allow-test-changes"), edit)
            .is("verified")
            .json()["allow_test_changes"],
        true
    );
}

#[test]
fn a_probe_that_only_reads_the_fixed_file_or_runs_the_scoped_script_is_not_affected() {
    let world = PYTEST.world();
    world
        .fix(
            "--scope . --probe 'grep -q licence tests/test_calc.py'",
            "echo '# licence' >> tests/test_calc.py",
        )
        .is("verified");
    world.write("tool.sh", "exit 1\n");
    world
        .fix(
            "--scope tool.sh --probe 'sh tool.sh'",
            "echo true > tool.sh",
        )
        .is("verified");
}
