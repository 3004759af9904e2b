"""Installs each toolchain under the user's home folder. Each function returns the variables that put it to use."""

import os
import shutil
import subprocess
from pathlib import Path

from account import HOME, Env, adopt, host_program, make_folder, once, path_with, quote, remove, run, write

MAVEN_REPOSITORY = Path("/usr/share/maven-repo")


def system() -> Env:
    return {}


def system_python() -> Env:
    """Without the packages that another case puts in the user's own site."""
    return {"PYTHONNOUSERSITE": "1"}


def from_conda_forge(folder: Path, packages: str, *, disguised: bool = False) -> Path:
    """With `disguised`, nothing marks the folder as conda's, so another profile has to recognise it."""

    def fill(folder: Path) -> None:
        micromamba = quote(adopt(host_program("micromamba"), HOME / "installers"))
        run(f"{micromamba} create -qy -p {quote(folder)} --override-channels -c conda-forge {packages}", online=True)
        if disguised:
            remove(folder / "conda-meta")

    return once(folder, fill, packages)


def venv(folder: Path, packages: str) -> Env:
    """An activated venv outside the project."""
    install = f"python3 -m venv {quote(folder)} && {quote(folder)}/bin/pip install -q {packages}"
    once(folder, lambda _: run(install, online=True), packages)
    return {**path_with(folder / "bin"), "VIRTUAL_ENV": str(folder)}


def shared_venv() -> Env:
    return venv(HOME / ".virtualenvs/tests", "pytest pytest-cov pytest-xdist")


def user_site() -> Env:
    """pytest as `pip install --user` leaves it. Its version differs from the system's."""
    install = "pip install -q --ignore-installed --prefix ~/.local pytest"
    repoint = "sed -i '1c#!/usr/bin/python3' ~/.local/bin/pytest"
    once(HOME / ".local/lib", lambda _: run(f"{install} && {repoint}", env=shared_venv(), online=True))
    return path_with(HOME / ".local/bin")


def python_path() -> Env:
    """A third version of pytest, which only PYTHONPATH leads to."""
    install = "pip install -q --target ~/python-packages pytest==8.3.5"
    folder = once(HOME / "python-packages", lambda _: run(install, env=shared_venv(), online=True))
    return {"PYTHONPATH": f"{HOME}/nothing:{folder}"}


def conda() -> Env:
    prefix = from_conda_forge(HOME / "miniforge3/envs/tests", "python=3.13 pytest")
    return {**path_with(prefix / "bin"), "CONDA_PREFIX": str(prefix)}


def pyenv() -> Env:
    """The host's pyenv, with a Python that is not the system's."""

    def fill(folder: Path) -> None:
        source = host_program("pyenv").parent.parent
        make_folder(folder)
        for part in ("bin", "libexec", "pyenv.d"):
            shutil.copytree(source / part, folder / part, symlinks=True)

    root = once(HOME / ".pyenv", fill)
    from_conda_forge(root / "versions/3.12", "python=3.12 pytest", disguised=True)
    env = path_with(root / "shims", root / "bin")
    once(root / "shims", lambda _: run("pyenv rehash", env=env))
    return env


def pipx(package: str, *programs: str) -> Env:
    """A package as pipx installs it: in a venv of its own, with links on the PATH."""
    folder, links = HOME / ".local/share/pipx/venvs" / package, HOME / "bin"
    venv(folder, package)
    make_folder(links)
    for program in (package, *programs):
        run(f"ln -sf {quote(folder)}/bin/{program} .", links)
    return path_with(links)


def uv() -> Env:
    return pipx("uv", "uvx")


def offline_uv() -> Env:
    """The runs outside have no network either. The variable is not one that escrow passes on."""
    return {**uv(), "UV_OFFLINE": "1"}


def poetry() -> Env:
    """Its venv is made from pyenv's Python, which stays off the PATH."""
    pyenv()
    return pipx("poetry")


def tox() -> Env:
    return pipx("tox")


def rustup() -> Env:
    """The host's default toolchain, since rustup may be unable to fetch one."""
    proxy = adopt(host_program("rustup"), HOME / ".cargo/bin")

    def fill(folder: Path) -> None:
        sysroot = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
        toolchain = folder / "toolchains" / sysroot.name
        make_folder(toolchain)
        copy = os.link if sysroot.stat().st_dev == toolchain.stat().st_dev else shutil.copy2
        for part in ("bin", "lib"):
            shutil.copytree(sysroot / part, toolchain / part, symlinks=True, copy_function=copy)
        write(folder, {"settings.toml": f'version = "12"\ndefault_toolchain = "{sysroot.name}"\n'})
        run("for name in cargo rustc rustdoc; do ln -sf rustup $name; done", proxy.parent)

    once(HOME / ".rustup", fill)
    return path_with(proxy.parent)


def nextest() -> Env:
    adopt(host_program("cargo-nextest"), HOME / ".cargo/bin")
    return rustup()


def nvm() -> Env:
    """A Node that is not the system's, where nvm would put it and on the PATH that `nvm use` would set."""
    return path_with(from_conda_forge(HOME / ".nvm/versions/node/v26", "nodejs=26", disguised=True) / "bin")


def pnpm_and_yarn() -> Env:
    install = "npm install --global --prefix ~/.npm-global pnpm yarn"
    prefix = once(HOME / ".npm-global", lambda _: run(install, env=nvm(), online=True), install)
    return {"PATH": f"{prefix}/bin:{nvm()['PATH']}"}


def node_path() -> Env:
    """jest, which only NODE_PATH leads to."""
    install = "npm install --prefix ~/node-packages jest"
    return {"NODE_PATH": str(once(HOME / "node-packages", lambda _: run(install, online=True)) / "node_modules")}


def go() -> Env:
    prefix = from_conda_forge(HOME / "sdk/conda-go", "go-nocgo")
    # The layout of Go's own archive.
    copy = f"cp -aL {quote(prefix)}/go ~/sdk/go && mkdir -p ~/sdk/go/bin && cp -L {quote(prefix)}/bin/go ~/sdk/go/bin/"
    return path_with(once(HOME / "sdk/go", lambda _: run(copy)) / "bin")


def cmake() -> Env:
    return pipx("cmake", "ctest")


def system_maven() -> Env:
    """Debian's artifacts stand in for a company's mirror."""
    mirror = f"<mirror><id>company</id><mirrorOf>*</mirrorOf><url>{MAVEN_REPOSITORY.as_uri()}</url></mirror>"
    write(HOME, {".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>\n"})
    # Java takes the home folder from the user database, and not from HOME.
    return {"JAVA_TOOL_OPTIONS": f"-Duser.home={HOME}"}


def maven() -> Env:
    """Maven and a JDK that are not the system's."""
    prefix = from_conda_forge(HOME / ".sdkman/conda", "maven openjdk=21", disguised=True)
    java = prefix / "lib/jvm"
    return {**system_maven(), **path_with(prefix / "opt/maven/bin", java / "bin"), "JAVA_HOME": str(java)}


def everything() -> Env:
    folders = [env["PATH"].split(":")[0] for env in (shared_venv(), rustup(), nvm(), go())]
    return path_with(*map(Path, folders))
