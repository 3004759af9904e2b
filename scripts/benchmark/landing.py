"""A queue of runs, and the other commands that people wait for."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cases import just
from harness import HOME, Job, Row, escrow, medians, project, timed


def queue() -> Iterator[Row]:
    def land(at_once: bool) -> float:
        shutil.rmtree(HOME / ".local/state/escrow/runs", ignore_errors=True)
        root = project("queue", 100)
        timed(["sh", "-c", "rm -f fix/[0-9]*; echo 'sleep $(cat fix/seconds)' > suite; echo 0 > fix/seconds"], root)
        holds = [escrow(f"touch fix/{number}", "sh suite", "--scope fix --hold --json -q") for number in range(16)]
        runs = [json.loads(timed(argv, root)[1])["run"] for argv in holds]
        (root / "fix/seconds").write_text("2")
        batches = [runs] if at_once else [[run] for run in runs]
        elapsed = sum(timed(["escrow", "apply", *batch], root)[0] for batch in batches)
        assert len(list(root.glob("fix/[0-9]*"))) == 16
        return elapsed

    yield Row("A queue of 16 runs, with a suite of 2 s", land(True), "16 applies", land(False))


def mcp_run(root: Path) -> float:
    """The time of the `run` call alone."""
    profile = HOME / ".config/escrow/profiles/editor.toml"
    profile.parent.mkdir(parents=True, exist_ok=True)
    profile.write_text("[agent]\nprogram = 'sh'\nargs = ['-c', 'date +%N > fix/a.py']\n")
    with subprocess.Popen(
        ["escrow", "mcp"], cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def ask(method: str, **params: object) -> dict[str, Any]:
            assert server.stdin and server.stdout
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            return dict(json.loads(server.stdout.readline())["result"])

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
        terms = {"goal": "a goal", "scope": ["fix"], "probes": ["true"], "agent": "editor", "hold": True}
        digest = ask("tools/call", name="preview", arguments=terms)["structuredContent"]["digest"]
        start = time.perf_counter()
        assert ask("tools/call", name="run", arguments={"digest": digest})["structuredContent"]["verdict"] == "verified"
        elapsed = (time.perf_counter() - start) * 1000
    profile.unlink()
    return elapsed


def commands_on(root: Path, size: str) -> Iterator[Row]:
    def hold(count: int = 1) -> list[str]:
        holds = [
            escrow(f"date +%N > fix/{number}.txt", flags="--scope fix --hold --json -q") for number in range(count)
        ]
        return [json.loads(timed(argv, root)[1])["run"] for argv in holds]

    def after_a_run(*words: str) -> Job:
        return lambda: timed(["escrow", words[0], *hold(), *words[1:]], root)[0]

    def to_branch() -> float:
        elapsed = after_a_run("apply", "--branch", "work")()
        timed(["git", "branch", "-D", "work"], root)
        return elapsed

    timed(["sh", "-c", "git config user.name b; git config user.email b@example.invalid"], root)
    jobs: dict[str, Job] = {
        "`continue`": after_a_run("continue"),
        "`shell`": after_a_run("shell", "--", "true"),
        "`apply --branch`": to_branch,
        "`apply` of 4 runs": lambda: timed(["escrow", "apply", *hold(4)], root)[0],
        "MCP's `run`": lambda: mcp_run(root),
        "Preview": lambda: timed([word for word in escrow("true") if word != "--run"], root)[0],
    }
    for name, job in jobs.items():
        yield Row(f"{name}, {size}", medians(5, job)[0])
    with subprocess.Popen(
        escrow("echo live > fix/a.py; sleep 60", flags="--scope . -q"), cwd=root, stdout=subprocess.DEVNULL
    ) as run:
        time.sleep(2)
        assert "+live" in timed(["escrow", "diff"], root)[1]
        for command in ["list", "show", "diff"]:
            yield Row(f"`{command}` with a live run, {size}", medians(9, just(["escrow", command], root))[0])
        run.terminate()
    timed(["git", "clean", "-qf", "fix"], root)


def everyday() -> Iterator[Row]:
    yield from commands_on(project("small-git", 100, git=True), "100 files")
    yield from commands_on(project("large-git", 50_000, git=True), "50,000 files")
