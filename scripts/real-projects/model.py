"""What a case is made of."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import runners
from account import HOME, Env, once, run, write
from sources import Source


@dataclass(frozen=True)
class Probe:
    command: str
    runner: runners.Runner = runners.uncounted
    # False where it makes files outside scope and scratch, which an agent may not.
    suits_agent: bool = True
    # The command whose output has the count, where a profile makes the probe say more than it does outside.
    verbose: str | None = None

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


@dataclass(frozen=True)
class Case:
    name: str
    source: Source
    toolchain: Callable[[], Env]
    # The file that gets a bug, and the scope around it.
    file: str
    scope: str
    probes: list[Probe]
    # Commands that tell one install of the toolchain from another.
    versions: list[str]
    # Run once, with the network.
    install: str = ""
    # Removed before each run.
    absent: tuple[str, ...] = ()
    # The text in `file`, and the bug that replaces it. Without one, the file stops parsing.
    bug: tuple[str, str] | None = None
    # A folder of the project that goes first on the PATH.
    activate: str | None = None
    cwd: str = "."

    @property
    def project(self) -> Path:
        return HOME / "projects" / self.name

    @property
    def is_warm(self) -> bool:
        return "target" not in self.absent

    def prepare(self) -> Env:
        env = dict(self.toolchain())

        file, original = self.project / self.file, HOME / "originals" / self.name

        def fill(folder: Path) -> None:
            self.source(folder)
            run(f"git init -q\n{self.install}", folder, env, online=True)
            write(original.parent, {self.name: file.read_text()})

        once(self.project, fill, self.install)
        # A run that failed may have left its bug behind.
        if file.read_text() != original.read_text():
            file.write_text(original.read_text())
        if self.activate:
            env["PATH"] = f"{self.project / self.activate}:{env['PATH']}"
        return env


@dataclass(frozen=True)
class Upgrade:
    """A release whose tests fail on the source of the one before."""

    name: str
    old: Source
    new: Source
    toolchain: Callable[[], Env]
    scope: str
    probe: Probe
    install: str = ""
