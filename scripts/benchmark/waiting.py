"""How long people wait for a verdict on real projects, and what a sandbox costs the tools that run in it."""

import re
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import HOME, Job, Row, escrow, medians, peak_mb, project, timed

LAST_WORDS_SECONDS = 3


@dataclass
class RealProject:
    name: str
    folder: str
    suite: str
    # It adds a function, and a test that needs it.
    edit: str

    def fresh(self) -> Path:
        """A committed copy, on which the suite has run once."""
        root = HOME / f"real-{self.folder}"
        if not root.exists():
            shutil.copytree(HOME / "../projects" / self.folder, root, symlinks=True)
            commit = "git add -A; git -c user.name=b -c user.email=b@example.invalid commit -qm a"
            ignore = "printf '%s\\n' target node_modules __pycache__ .pytest_cache >> .gitignore"
            timed(["sh", "-ec", f"git init -q; {ignore}; {self.suite}; {commit}"], root)
        timed(["sh", "-ec", f"git checkout -q .; git clean -qfd; {self.suite}"], root)
        return root


PROJECTS = [
    RealProject(
        "sqlparse",
        "python",
        f"{HOME.parent}/pytest/bin/python -m pytest -q",
        "printf '\\n\\ndef count(sql):\\n    return len(split(sql))\\n' >> sqlparse/__init__.py; "
        "printf '\\n\\ndef test_counts_statements():\\n    assert sqlparse.count(\"a; b\") == 2\\n' >> tests/test_split.py",
    ),
    RealProject(
        "find-my-way",
        "node",
        "node --test 'test/[a-h]*.test.js'",
        "echo 'Router.prototype.size = function () { return this.routes.length }' >> index.js; "
        "echo \"require('node:test')('counts routes', t => t.assert.equal(require('..')().size(), 0))\" > test/count.test.js",
    ),
    RealProject(
        "strsim",
        "rust",
        "cargo test --offline",
        "echo 'pub fn is_near(a: &str, b: &str) -> bool { levenshtein(a, b) < 2 }' >> src/lib.rs; "
        'printf \'#[test]\\nfn finds_near_words() { assert!(strsim::is_near("ab", "b")); }\\n\' >> tests/lib.rs',
    ),
]


def stopwatch(command: str) -> str:
    """A line of shell that prints how many nanoseconds `command` took."""
    return f"a=$(date +%s%N); {command} >/dev/null 2>&1; echo took $(($(date +%s%N) - a))"


def took(output: str) -> float:
    return int(re.findall(r"took (\d+)", output)[0]) / 1e6


def wait_for_receipt(real: RealProject, agent: str) -> tuple[float, str]:
    """Milliseconds from the agent's exit to the receipt's first byte, and what the agent printed."""
    argv = escrow(f"{agent}; echo exits $(date +%s%N)", real.suite, "--scope . --hold")
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, cwd=real.fresh(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as run:
        assert run.stdout and run.stderr
        receipt = run.stdout.readline()
        shown = time.time_ns()
        receipt += run.stdout.read()
        output = run.stderr.read()
    assert receipt.startswith("VERIFIED") and "without this change" in receipt, receipt + output
    return (shown - int(re.findall(r"exits (\d+)", output)[0])) / 1e6, output


def waits() -> Iterator[Row]:
    for real in PROJECTS:
        rounds = []
        for _ in range(3):
            outside = took(timed(["sh", "-ec", f"{real.edit}; {stopwatch(real.suite)}"], real.fresh())[1])
            # A real agent reads for longer than a suite takes, and the round before is over by its first edit.
            edit = f"sleep {1 + 1.5 * outside / 1000:.1f}; {real.edit}"
            wait, output = wait_for_receipt(real, f"{edit}; {stopwatch(real.suite)}; sleep {LAST_WORDS_SECONDS}")
            rounds.append((outside, wait, took(output), wait_for_receipt(real, edit)[0]))
        outside, wait, own_suite, abrupt = map(statistics.median, zip(*rounds, strict=True))
        yield Row(f"{real.name}: from the agent's exit to the receipt", wait, "the suite outside", outside)
        yield Row(f"{real.name}: the same, if it exits straight after its edit", abrupt, "the suite outside", outside)
        yield Row(f"{real.name}: the agent's own run of the suite", own_suite, "the suite outside", outside)


def tools() -> Iterator[Row]:
    root = project("tools", 100, then="echo {} > package.json; mkdir node_modules")
    archive = HOME / "tools/packages.tar"
    if not archive.exists():
        timed(["tar", "cf", str(archive), "-C", str(project("packages", 4000, per_folder=10)), "src"], root)

    def unpack(is_inside: bool) -> Job:
        script = f"sleep 0.1; {stopwatch('tar xf packages.tar -C node_modules')}; rm -r node_modules/src"
        return lambda: took(timed(escrow(script, flags="--scope fix") if is_inside else ["sh", "-ec", script], root)[1])

    ours, bare = medians(7, unpack(True), unpack(False))
    yield Row("The agent unpacks 4,000 files into `node_modules`", ours, "no sandbox", bare)

    def as_probe(script: str, line: str) -> list[str]:
        (root / script).write_text(line)
        return escrow("date +%N > fix/a.py", f"sh {script}", "--scope fix --json -q")

    make = "import tempfile\nfor _ in range(20_000): tempfile.NamedTemporaryFile(dir='/dev/shm').close()"
    temporary = as_probe("temporary", stopwatch(f"python3 -c {shlex.quote(make)}"))
    # The round before is over by the time that this one is measured.
    temporary[-1] = f"sleep 2; {temporary[-1]}"
    ours, bare = medians(5, lambda: took(timed(temporary, root)[1]), lambda: took(timed(["sh", "temporary"], root)[1]))
    yield Row("A probe makes 20,000 temporary files", ours, "no sandbox", bare)

    lines = [f"test suite_{number // 100}::{'a_long_name_' * 6}{number} ... ok\n" for number in range(100_000)]
    summary = "test result: ok. 100000 passed; 0 failed; 0 ignored\n"
    (root / "results.txt").write_text("".join(["running 100000 tests\n", *lines, summary]))
    (root / "plain.txt").write_text(f"{'some plain words, ' * 5}and no more\n" * 100_000)
    results, plain = as_probe("results", "cat results.txt"), as_probe("plain", "cat plain.txt")
    assert '"ran": 100000' in timed(results, root)[1]
    ours, bare = medians(7, lambda: timed(results, root)[0], lambda: timed(plain, root)[0])
    yield Row("A probe prints 10 MB of test results", ours, "10 MB of plain text", bare)
    yield Row("100,000 tests, peak memory", peak_mb(results, root), unit="MB")
