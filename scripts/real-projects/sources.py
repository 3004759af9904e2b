"""Ways to put a project in a folder: from a registry by name, or from a sample."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import samples
import toolchains
from account import HOME, Env, make_folder, once, quote, run, write

Source = Callable[[Path], object]


def unpack(archive: Path, folder: Path) -> None:
    make_folder(folder)
    run(f"tar -xzf {quote(archive)} --strip-components=1", folder)


def download(name: str, command: str, env: Callable[[], Env]) -> Source:
    """`command` leaves one archive in the current folder."""

    def fill(folder: Path) -> None:
        make_folder(folder)
        run(command, folder, env(), online=True)

    return lambda folder: unpack(next(once(HOME / "downloads" / name, fill).iterdir()), folder)


def pypi(name: str, version: str) -> Source:
    command = f"pip download -q --no-deps --no-binary {name} {name}=={version}"
    return download(f"pypi-{name}-{version}", command, toolchains.shared_venv)


def crate(name: str, version: str) -> Source:
    command = f"cargo info -q {name}@{version} && cp ~/.cargo/registry/cache/*/{name}-{version}.crate ."
    return download(f"crate-{name}-{version}", command, toolchains.rustup)


def npm(name: str, version: str) -> Source:
    return download(f"npm-{name}-{version}", f"npm pack {name}@{version}", toolchains.system)


def own(files: samples.Files) -> Source:
    return lambda folder: write(folder, files)


def with_go_proxy(files: samples.Files) -> Source:
    """Also lays out the sample's dependency as a module proxy's files, in ~/go-proxy."""

    def fill(folder: Path) -> None:
        versions = HOME / "go-proxy/shop.test/limits/@v"
        write(versions, {"v1.0.0.mod": samples.GO_DEPENDENCY["go.mod"], "v1.0.0.info": '{"Version": "v1.0.0"}'})
        with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
            for name, text in samples.under("shop.test/limits@v1.0.0", samples.GO_DEPENDENCY).items():
                archive.writestr(name, text)
        write(folder, files)

    return fill


def maven_sample(folder: Path) -> None:
    """Names the versions of the plugins that Debian has."""
    plugins = ""
    for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"):
        jars = (toolchains.MAVEN_REPOSITORY / "org/apache/maven/plugins" / name).glob("*/*.jar")
        version = max((jar.parent.name for jar in jars), key=lambda text: [*map(int, re.findall(r"\d+", text))])
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>"
    write(folder, {**samples.MAVEN, "pom.xml": samples.MAVEN["pom.xml"].replace("PLUGINS", plugins)})
