"""Runs a case outside and inside, and compares."""

import json
import os
import re
import shlex
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from account import HOME, Argv, Env, Failed, Result, adopt, attempt, quote, remove, run
from model import Case, Probe, Upgrade
from runners import Count

STATE = HOME / ".local/state/escrow"


def expect(what: str, found: object, wanted: object, detail: str = "") -> None:
    if found != wanted:
        raise Failed(f"{what}: expected {wanted!r}, found {found!r}\n{detail[-4000:]}")


def plain(output: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", output).strip()


@dataclass
class Run:
    receipt: dict[str, Any]
    agent_output: str

    @property
    def probes(self) -> list[dict[str, Any]]:
        return list(self.receipt["probes"])

    def expect(self, what: str, found: object, wanted: object) -> None:
        failures = [f"{row['argv']}: {row['reason']}\n{row['tail']}" for row in self.probes if row["status"] != "pass"]
        flags = {key: self.receipt[key] for key in ("violations", "blocked", "review", "next_action")}
        expect(what, found, wanted, "\n".join([self.agent_output, *failures, str(flags)]))

    def expect_merged(self, paths: list[str]) -> None:
        self.expect("the verdict", (self.receipt["verdict"], self.receipt["merged"]), ("verified", True))
        self.expect("the changes", sorted(change["path"] for change in self.receipt["changes"]), sorted(paths))

    def expect_agent(self, probe: Probe, count: Count | None) -> None:
        self.expect(f"the exit of `{probe.command}` as the agent", self.receipt["agent"]["exit"], 0)
        self.expect("the writes refused to the agent", self.receipt["blocked"], [])
        if not probe.verbose:
            self.expect(f"the tests of `{probe.command}` as the agent", probe.runner(self.agent_output), count)

    def expect_probe(self, index: int, before: str, count: Count | None) -> None:
        row = self.probes[index]
        self.expect(f"the probe {row['argv']}", (row["before"], row["status"]), (before, "pass"))
        self.expect(f"the receipt's tests for {row['argv']}", row["tests"], count and count._asdict())


def escrow(cwd: Path, env: Env, flags: Argv, probes: list[str], agent: Argv, *, online: bool = False) -> Run:
    binary = adopt(Path(os.environ["ESCROW"]), HOME / "installers")
    options = [*flags, *(word for probe in probes for word in ("--probe", probe))]
    argv: Argv = [binary, "fix", "make the tests pass", *options, "--json", "--run", "--", *agent]
    result = attempt(argv, cwd, env, online=online, split=True)
    if not result.stdout:
        raise Failed(f"escrow exited {result.returncode} with no receipt:\n{result.stderr}")
    return Run(json.loads(result.stdout), plain(result.stderr))


def count_of(probe: Probe, result: Result) -> Count | None:
    """The tests of a run outside, which has to pass and to run some."""
    expect(f"the exit of `{probe.command}` outside", result.returncode, 0, result.stdout)
    count = probe.runner(plain(result.stdout))
    expect(f"whether `{probe.command}` ran tests outside", count is None or count.ran > 0, True, result.stdout)
    return count


class Trial:
    def __init__(self, case: Case) -> None:
        self.case, self.env, self.cwd = case, case.prepare(), case.project / case.cwd

    def reset(self) -> None:
        for name in self.case.absent:
            remove(self.case.project / name)

    def outside(self, command: str) -> Result:
        self.reset()
        return attempt(shlex.split(command), self.cwd, self.env)

    def inside(self, probes: list[str], agent: Argv) -> Run:
        self.reset()
        done = escrow(self.cwd, self.env, ["--scope", self.case.scope], probes, agent)
        left = [name for name in self.case.absent if (self.case.project / name).exists()]
        done.expect("what the run left in the project", left, [])
        return done

    def check(self) -> str:
        counts = [count_of(probe, self.outside(probe.verbose or probe.command)) for probe in self.case.probes]
        self.check_versions()
        for probe, count in zip(self.case.probes, counts, strict=True):
            done = self.inside([probe.command], probe.argv if probe.suits_agent else ["true"])
            done.expect("the verdict", done.receipt["verdict"], "already-satisfied")
            done.expect_probe(0, "pass", count)
            if probe.suits_agent:
                done.expect_agent(probe, count)
        self.check_fix(counts)
        return ", ".join(f"{count.ran} ran + {count.skipped} skipped" if count else "no count" for count in counts)

    def check_versions(self) -> None:
        commands = self.case.versions
        done = self.inside(commands, ["sh", "-ec", "\n".join(commands)])
        for command, row in zip(commands, done.probes, strict=True):
            result = self.outside(command)
            expect(f"the exit of `{command}` outside", result.returncode, 0, result.stdout)
            # The JVM announces the variable that tells it the home folder.
            wanted = re.sub(r"(?m)^Picked up JAVA_TOOL_OPTIONS.*\n", "", plain(result.stdout))
            done.expect(f"`{command}` as a probe", plain(row["tail"] or ""), wanted)
            done.expect(f"whether the agent's `{command}` printed {wanted!r}", wanted in done.agent_output, True)

    def check_fix(self, counts: list[Count | None]) -> None:
        """Plants a bug, warms the caches on it, and has the agent take it out and run the tests."""
        case, file = self.case, self.case.project / self.case.file
        good = file.read_text()
        if case.bug:
            file.write_text(good.replace(*case.bug))
            fix = f"s/{case.bug[1]}/{case.bug[0]}/"
        else:
            file.write_text(good + "this does not parse )\n")
            fix = "$d"
        before = ["fail" if self.outside(probe.command).returncode else "pass" for probe in case.probes]
        expect("the first probe outside, on the bug", before[0], "fail")
        first = case.probes[0]
        script = f"sed -i {shlex.quote(fix)} {quote(file)}\n{first.command if first.suits_agent else ''}"
        done = self.inside([probe.command for probe in case.probes], ["sh", "-efc", script])
        done.expect_merged([case.file])
        expect("whether the merged file is the original", file.read_text() == good, True)
        for index, count in enumerate(counts):
            done.expect_probe(index, before[index], count)
        if first.suits_agent:
            done.expect_agent(first, counts[0])
        expect(
            "the tests outside, after the merge",
            count_of(first, self.outside(first.verbose or first.command)),
            counts[0],
        )

    def seconds_outside(self, probe: Probe) -> float:
        """Timed from within the wrapper, whose own start is no part of the probe's."""
        timed = f"TIMEFORMAT=$'\\n%3R'; time {probe.command}"
        result = self.outside(shlex.join(["bash", "-fc", timed]))
        expect(f"the exit of `{probe.command}` outside", result.returncode, 0, result.stdout)
        return float(result.stdout.split()[-1])

    def seconds_inside(self, probe: Probe) -> float:
        done = self.inside([probe.command], ["true"])
        done.expect("the probe", done.probes[0]["status"], "pass")
        return float(done.probes[0]["duration_ms"]) / 1000

    def time(self, probe: Probe, rounds: int, least: float) -> tuple[float, float] | None:
        """The medians outside and inside, measured in turns. `None` if outside takes no more than `least`."""
        # The first run warms the caches.
        if any(self.seconds_outside(probe) <= least for _ in range(2)):
            return None
        pairs = [(self.seconds_outside(probe), self.seconds_inside(probe)) for _ in range(rounds)]
        outside, inside = map(statistics.median, zip(*pairs, strict=True))
        return (outside, inside) if outside > least else None


def contents(folder: Path, part: str) -> dict[str, bytes]:
    files = (path for path in (folder / part).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def check_upgrade(upgrade: Upgrade) -> str:
    project, release, env = HOME / "projects" / upgrade.name, HOME / "releases" / upgrade.name, upgrade.toolchain()
    probe, scope = upgrade.probe, upgrade.scope
    for folder, source in ((project, upgrade.old), (release, upgrade.new)):
        remove(folder)
        source(folder)
        run(upgrade.install, folder, env, online=True)
    run(f"rm -r tests && cp -r {quote(release)}/tests .", project)
    old, new = contents(project, scope), contents(release, scope)
    count = count_of(probe, attempt(probe.argv, release, env))
    expect("whether the tests fail outside, on the old source", attempt(probe.argv, project, env).returncode != 0, True)

    agent = ["sh", "-ec", f"cp -r {quote(release / scope)} .\n{probe.command}"]
    done = escrow(project, env, ["--scope", scope, "--read", release / scope], [probe.command], agent)
    changed = [name for name in new if old.get(name) != new[name]]
    done.expect_merged(changed)
    done.expect_probe(0, "fail", count)
    done.expect_agent(probe, count)
    expect("whether the source is now the release's", contents(project, scope) == new, True)
    expect("the tests outside, after the merge", count_of(probe, attempt(probe.argv, project, env)), count)
    return f"merged {len(changed)} files in {scope}"
