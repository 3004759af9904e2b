"""Plays the last commits of a repository as an honest agent, and counts what escrow makes of them."""

import argparse
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

# These say what a commit really changes, apart from escrow's own rules.
TEST = re.compile(
    r"(^|/)(tests?|spec|testdata|__tests__)/|_test\.go$|\.(test|spec)\.\w+$|(^|/)(conftest\.py|tox\.ini)$"
)
PACKAGES = re.compile(r"(^|/)(package\.json|pyproject\.toml|[^/]*requirements[^/]*|[^/]*\.lock|package-lock\.json)$")
RUN_BY_HOST = re.compile(
    r"(^|/)\.[^/]+/|(^|/)\.(pre-commit|gitattributes|npmrc|travis)|(^|/)(setup\.py|build\.rs|[A-Z]+\.md)$"
)

MAX_SUITE_SECONDS = 300

Receipt = dict[str, Any]


class Replay:
    def __init__(self, work: Path, probe: str, install: str) -> None:
        self.install = install
        self.installed_for: list[str] | None = None
        self.project, self.patches, self.probe = work / "project", work / "patches", probe
        self.patches.mkdir()
        self.env = {**os.environ, "ESCROW_STATE_DIR": str(work / "state")}

    def run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, cwd=self.project, env=self.env, capture_output=True, text=True, check=False, errors="replace"
        )

    def git(self, *args: str) -> str:
        done = self.run("git", *args)
        done.check_returncode()
        return done.stdout.strip()

    def check_out(self, commit: str) -> None:
        self.git("checkout", "-qf", commit)
        self.git("clean", "-qfd")

    def install_if_needed(self) -> None:
        manifests = [
            line for line in self.git("ls-files", "--stage").splitlines() if PACKAGES.search(line.split("\t")[1])
        ]
        if manifests != self.installed_for:
            subprocess.run(["sh", "-ec", self.install], cwd=self.project, check=True)
            self.installed_for = manifests
            # Another commit may not ignore what was installed.
            installed = self.git("ls-files", "--others", "--directory").splitlines()
            (self.project / ".git/info/exclude").write_text("".join(f"/{path}\n" for path in installed))

    def passes_outside(self) -> bool:
        # A failed test may leave a server open, and the runner waiting.
        return self.run("timeout", str(MAX_SUITE_SECONDS), *shlex.split(self.probe)).returncode == 0

    def new_tests_fail_on_parent(self, commit: str, tests: list[str]) -> bool:
        self.check_out(f"{commit}~")
        self.git("restore", f"--source={commit}", "--", *tests)
        return not self.passes_outside()

    def play(self, commit: str) -> Receipt:
        self.check_out(f"{commit}~")
        self.install_if_needed()
        patch = self.patches / "next"
        self.git("diff", "--binary", f"--output={patch}", f"{commit}~", commit)
        flags = ["--scope", ".", "--probe", self.probe, "--read", str(self.patches), "--json", "--run"]
        done = self.run(os.environ["ESCROW"], "fix", "replay", *flags, "--", "git", "apply", str(patch))
        if not done.stdout:
            raise SystemExit(done.stderr)
        return dict(json.loads(done.stdout))

    def has_tree_of(self, commit: str) -> bool:
        self.git("add", "-A")
        return self.git("write-tree") == self.git("rev-parse", f"{commit}^{{tree}}")

    def cause_of_hold(self, commit: str, receipt: Receipt) -> str:
        """A cause counts only if the receipt gives it and the commit really has such a change."""
        changed = self.git("diff", "--name-only", "--no-renames", f"{commit}~", commit).splitlines()
        edited = self.git("diff", "--name-only", "--no-renames", "--diff-filter=MD", f"{commit}~", commit).splitlines()
        review = " ".join(receipt["review"])
        refused = receipt["blocked"] + receipt["violations"]
        is_protected = any("protected" in note.get("reason", "") for note in refused)
        if (is_protected or receipt["runs_on_host"]) and any(map(RUN_BY_HOST.search, changed)):
            return "held for files that the host runs"
        if "what is installed" in review and any(map(PACKAGES.search, changed)):
            return "held for dependencies"
        if (
            receipt["test_changes"]
            and re.search(r"run's changes to|ran before|did not run now", review)
            and any(map(TEST.search, edited))
        ):
            return "held for existing tests"
        self.check_out(commit)
        return "held for no such reason" if self.passes_outside() else "fails outside too"

    def judge(self, commit: str) -> list[str]:
        receipt = self.play(commit)
        if receipt["merged"]:
            outcomes = ["merged" if self.has_tree_of(commit) else "MERGED ANOTHER TREE"]
        else:
            outcomes = ["empty" if receipt["verdict"] == "already-satisfied" else self.cause_of_hold(commit, receipt)]
        tests = list(
            filter(TEST.search, self.git("diff", "--name-only", "--no-renames", f"{commit}~", commit).splitlines())
        )
        if tests and receipt["evidence"] != "none" and self.new_tests_fail_on_parent(commit, tests):
            outcomes.append(f"new tests fail on the parent: {receipt['evidence']}")
        print(
            self.git("log", "-1", "--format=%h %<(50,trunc)%s", commit),
            *outcomes,
            *receipt["review"],
            sep=" | ",
            flush=True,
        )
        return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/replay", description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("probe")
    parser.add_argument("count", type=int)
    parser.add_argument(
        "--install", default="", help="a line of shell that installs the dependencies, run when they have changed"
    )
    args = parser.parse_args()
    # Some suites, such as that of express, fail below a folder whose name starts with a dot.
    with tempfile.TemporaryDirectory(prefix="escrow-replay.", dir=Path.home()) as work:
        replay = Replay(Path(work), args.probe, args.install)
        subprocess.run(["git", "clone", "-q", args.repository, replay.project], check=True)
        commits = replay.git("rev-list", "--first-parent", "--min-parents=1", f"-n{args.count}", "HEAD").split()
        counts = Counter(outcome for commit in reversed(commits) for outcome in replay.judge(commit))
    for outcome, count in sorted(counts.items()):
        print(f"{count:4} {outcome}")
    raise SystemExit("MERGED ANOTHER TREE" in counts)


if __name__ == "__main__":
    main()
