"""Test projects, the commands under test, and fair timing."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HOME = Path.home()
Job = Callable[[], float]


@dataclass
class Row:
    work: str
    ours: float
    against: str = ""
    theirs: float | None = None
    unit: str = "ms"

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.ours / self.theirs


def project(name: str, files: int, per_folder: int = 50, git: bool = False, then: str = "true") -> Path:
    """Small source files under `src`, and `fix/a.py` to edit. It is made once and kept."""
    root, done = HOME / name, HOME / f"{name}.made"
    if not done.exists():
        shutil.rmtree(root, ignore_errors=True)
        for number in range(files - 1):
            folder = root / f"src/p{number // per_folder // 30}/m{number // per_folder}"
            if number % per_folder == 0:
                folder.mkdir(parents=True)
            (folder / f"file_{number}.py").write_text(f"VALUE = {number}\n")
        (root / "fix").mkdir(parents=True)
        (root / "fix/a.py").write_text("start\n")
        commit = "git init -q; git add -A; git -c gc.auto=0 -c user.name=b -c user.email=b@example.invalid commit -qm a"
        # Git reads again every file that is as new as its index.
        script = f"{then}; {commit}; sleep 1; git status -s" if git else then
        subprocess.run(["sh", "-ec", script], cwd=root, check=True)
        os.sync()
        done.touch()
    return root


def timed(argv: list[str], cwd: Path, **env: str) -> tuple[float, str]:
    """Milliseconds and output of a command that must succeed."""
    start = time.perf_counter()
    ran = subprocess.run(
        argv, cwd=cwd, env={**os.environ, **env}, capture_output=True, stdin=subprocess.DEVNULL, check=False
    )
    elapsed = (time.perf_counter() - start) * 1000
    output = (ran.stdout + ran.stderr).decode(errors="replace")
    if ran.returncode != 0:
        sys.exit(f"{shlex.join(argv)[:300]} exited {ran.returncode}:\n{output[-3000:]}")
    return elapsed, output


def escrow(agent: str, probe: str = "true", flags: str = "--scope .") -> list[str]:
    return ["escrow", "fix", "a goal", *shlex.split(flags), "--probe", probe, "--run", "--", "sh", "-ec", agent]


def sandlock(root: Path, argv: list[str]) -> list[str]:
    system = [word for path in ["/usr", "/lib", "/lib64", "/bin", "/etc"] for word in ["-r", path]]
    return ["sandlock", "run", *system, "-w", str(root), "--workdir", str(root), "--cwd", str(root), "--", *argv]


def editing(root: Path, tool: str, before: str = "", probe: str = "true", flags: str = "--scope .", **env: str) -> Job:
    """One tool's whole job: an edit that lands in the project, and a check of it."""

    def job() -> float:
        # attune takes no "." as its scope, so its file lies with the rest.
        mark, file = f"edit {time.time_ns()}", "src/a.py" if tool == "attune" else "fix/a.py"
        agent, check = f"{before}echo {mark} > {file}", shlex.split(probe)
        attune = [str(HOME / "../attune/bin/python"), str(HOME / "../attune_stand_in.py"), "fix", "a goal", "--run"]
        commands = {
            "escrow": [escrow(agent, probe, flags)],
            "sandlock": [sandlock(root, ["sh", "-ec", agent]), sandlock(root, check)],
            "attune": [[*attune, "--workflow", "fix", "--scope", "src", "--probe", probe]],
            "nothing": [["sh", "-ec", agent], check],
        }
        elapsed = sum(timed(argv, root, STAND_IN=agent, **env)[0] for argv in commands[tool])
        assert (root / file).read_text() == f"{mark}\n", f"{tool} did not do the work"
        return elapsed

    return job


def medians(rounds: int, *jobs: Job) -> list[float]:
    """Runs the jobs in turn, after one round to warm up. A pause lets the kernel finish what a job has left to it."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, own in zip(jobs, times, strict=True):
            own.append(job())
            time.sleep(0.05)
    return [statistics.median(own[1:]) for own in times]


def peak_mb(argv: list[str], cwd: Path, **env: str) -> float:
    """The largest resident size of the command or any process in it."""
    # A process starts with its parent's peak, so this one's parent is a small one.
    return int(timed(["time", "-f", "\n%M", *argv], cwd, **env)[1].split()[-1]) / 1000
