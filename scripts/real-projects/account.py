"""The unprivileged user who owns the projects, and whose home folder is the cache."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

IS_ROOT = os.geteuid() == 0
NOBODY = 65534
CACHES = Path("/var/cache") if IS_ROOT else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("ESCROW_PROJECTS_CACHE") or CACHES / "escrow-real-projects").resolve() / "home"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# What the package managers need in order to reach their registries from this host.
NETWORK_SETTINGS = ("_PROXY", "_CERT", "_CERTS", "_CERT_FILE", "_CERT_DIR", "_CA_BUNDLE", "_INDEX_URL", "_REGISTRY")

Env = Mapping[str, str]
Argv = Sequence[str | Path]
Result = subprocess.CompletedProcess[str]


class Failed(Exception):
    """A case went wrong."""


class Unavailable(Exception):
    """The host lacks what a case needs."""


def path_with(*folders: Path) -> dict[str, str]:
    return {"PATH": ":".join([*map(str, folders), SYSTEM_PATH])}


def wrapper(online: bool) -> list[str]:
    """The words that make a command the user's and, unless it is `online`, leave it only loopback."""
    if IS_ROOT:
        namespace, drop = ["--net"], [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    else:
        namespace, drop = ["--net", "--map-current-user", "--keep-caps"], ["--inh-caps=-all", "--ambient-caps=-all"]
    if online:
        return ["setpriv", *drop] if IS_ROOT else []
    raise_loopback = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
    return ["unshare", *namespace, "sh", "-c", raise_loopback, "sh", "setpriv", *drop]


def attempt(
    argv: Argv, cwd: Path = HOME, env: Env | None = None, *, online: bool = False, split: bool = False
) -> Result:
    """Runs a command as the user. Unless `split`, its stderr goes with its stdout."""
    network = {name: value for name, value in os.environ.items() if online and name.upper().endswith(NETWORK_SETTINGS)}
    return subprocess.run(
        [*wrapper(online), *argv],
        cwd=cwd,
        env={**network, "HOME": str(HOME), "LANG": "C.UTF-8", "PATH": SYSTEM_PATH, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if split else subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=900,
        check=False,
    )


def run(command: str, cwd: Path = HOME, env: Env | None = None, *, online: bool = False) -> str:
    """Runs a shell command that has to succeed, and returns its output."""
    result = attempt(["sh", "-ec", command], cwd, env, online=online)
    if result.returncode != 0:
        raise Failed(f"`{command}` exited {result.returncode}:\n{result.stdout[-3000:]}")
    return result.stdout.strip()


def quote(path: Path) -> str:
    return shlex.quote(str(path))


def give(path: Path) -> None:
    if IS_ROOT:
        os.chown(path, NOBODY, NOBODY)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir()
        give(folder)


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        make_folder((folder / name).parent)
        (folder / name).write_text(text)
        give(folder / name)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def once(folder: Path, fill: Callable[[Path], object], recipe: str = "") -> Path:
    """Has `fill` make `folder`, unless an earlier run finished doing so by the same `recipe`."""
    done = HOME.parent / "done" / str(folder.relative_to(HOME)).replace("/", "%")
    if not (folder.exists() and done.exists() and done.read_text() == recipe):
        remove(done)
        remove(folder)
        make_folder(folder.parent)
        fill(folder)
        done.parent.mkdir(exist_ok=True)
        done.write_text(recipe)
    return folder


def host_program(name: str) -> Path:
    found = shutil.which(name)
    if found is None:
        raise Unavailable(f"{name} is not installed")
    return Path(found).resolve()


def adopt(program: Path, folder: Path) -> Path:
    """Copies a program to where the user can run it."""
    make_folder(folder)
    copy = folder / program.name
    if not copy.exists() or copy.stat().st_mtime != program.stat().st_mtime:
        remove(copy)
        shutil.copy2(program, copy)
    return copy
