"""Set-ups around a project: version managers, warm caches and services. Each has a home folder of its own."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from account import HOME, SYSTEM_PATH, Failed, Result, adopt, attempt, host_program, once, run, write
from toolchains import rustup
from trials import expect, plain

CONDA = "micromamba create -qy --override-channels -c conda-forge -p"
PYTHON = "python3 -c 'import sys; print(sys.version)'"
GRADLE_BUILD = """
apply plugin: 'java'
task prove(type: JavaExec) { classpath = sourceSets.main.runtimeClasspath; main = 'Main' }
"""
HOOKS = """
repos:
  - repo: local
    hooks: [{id: lint, name: lint, entry: pyflakes, language: python, additional_dependencies: [pyflakes], files: py$}]
"""


@dataclass(frozen=True)
class Environment:
    name: str
    # Run once in the project, with the network.
    install: str
    # A shell command, which has to print the same inside as outside.
    check: str
    # Folders in the home folder that go first on the PATH.
    path: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    # `~` stands for the home folder.
    env: Mapping[str, str] = field(default_factory=dict)
    # A shell command that starts a service, and ends it on exit.
    service: str = ""
    # What the receipt has to say, where the check cannot pass without a flag.
    obstacle: str | None = None
    is_lasting: bool = False


ENVIRONMENTS = [
    Environment(
        "env-mise",
        f"""{CONDA} ~/mise mise; {CONDA} ~/python python=3.13; rm -r ~/python/conda-meta
        mkdir -p ~/.local/bin ~/.local/share/mise/installs/python; cp ~/mise/bin/mise ~/.local/bin
        mv ~/python ~/.local/share/mise/installs/python/3.13.0; mise trust; mise reshim""",
        f"{PYTHON} | grep ^3.13",
        (".local/share/mise/shims", ".local/bin"),
        {"mise.toml": '[tools]\npython = "3.13.0"\n[env]\nSHOP = "1"\n'},
    ),
    Environment(
        "env-homebrew",
        f"""{CONDA} ~/brew/Cellar/python/3.13 python=3.13; {CONDA} ~/brew/Cellar/jq/1 jq; cd ~/brew; rm -r Cellar/*/*/conda-meta
        mkdir bin opt; ln -s ../Cellar/jq/1 opt/jq; ln -s ../Cellar/python/3.13/bin/python3 ../opt/jq/bin/jq bin""",
        f"{PYTHON} | grep ^3.13; jq --version",
        ("brew/bin",),
        env={"HOMEBREW_PREFIX": "~/brew"},
    ),
    Environment(
        "env-rust-without-rustup",
        f"cp -r {HOME}/.rustup/toolchains/* ~/rust; cargo init -q --lib --vcs none --name shop",
        "cargo test -q >/dev/null 2>&1; rustc --print sysroot",
        ("rust/bin",),
    ),
    Environment(
        "env-sdkman",
        f"""{CONDA} ~/.sdkman/candidates/java/conda openjdk=21; cd ~/.sdkman/candidates/java
        rm -r conda/conda-meta; ln -s conda/lib/jvm current""",
        "java --version | grep 'openjdk 21'",
        (".sdkman/candidates/java/current/bin",),
    ),
    Environment(
        "env-user-gems",
        "gem build shop.gemspec; gem install --user-install --local shop-1.gem; rm -r lib shop*",
        "ruby -e 'require \"shop\"'",
        files={
            "shop.gemspec": 'Gem::Specification.new("shop", "1") { |s| s.summary = s.author = "x"; s.files = ["lib/shop.rb"] }',
            "lib/shop.rb": "puts __FILE__.split('/').last(3)",
            "app.rb": "",
        },
    ),
    Environment(
        "env-corepack",
        """npm install --silent --global --prefix ~/global corepack
        COREPACK_INTEGRITY_KEYS=0 COREPACK_NPM_REGISTRY=$(npm config get registry | sed 's|/$||') corepack use pnpm@10""",
        "pnpm --version",
        ("global/bin",),
        {"package.json": "{}"},
    ),
    Environment(
        "env-pre-commit",
        "git add -A; pre-commit install-hooks",
        "pre-commit run --all-files >/dev/null",
        files={".pre-commit-config.yaml": HOOKS, "a.py": ""},
    ),
    Environment(
        "env-deno",
        f"{CONDA} ~/deno deno; NPM_CONFIG_REGISTRY=$(npm config get registry) DENO_TLS_CA_STORE=system deno cache main.ts",
        "deno run --cached-only main.ts",
        ("deno/bin",),
        {"deno.json": "{}", "main.ts": 'import isNumber from "npm:is-number@7";\nconsole.log(isNumber(1));\n'},
    ),
    Environment(
        "env-bun",
        "npm install --silent --global --prefix ~/global --allow-scripts=bun bun; bun add is-number",
        "bun -e 'console.log(require(\"is-number\")(1))'",
        ("global/bin",),
        {"package.json": "{}"},
    ),
    Environment(
        "env-gradle",
        "gradle --no-daemon --offline prove",
        "gradle -q --no-daemon --offline prove 2>&1 | grep proved",
        files={
            "build.gradle": GRADLE_BUILD,
            "src/main/java/Main.java": 'class Main { public static void main(String[] a) { System.out.println("proved"); } }',
        },
        env={"GRADLE_USER_HOME": "~/.gradle"},
    ),
    Environment(
        "env-meson",
        "meson setup out",
        "meson test -C out | grep Ok:",
        files={"meson.build": "project('a', 'c')\ntest('a', executable('a', 'a.c'))\n", "a.c": "int main() {}\n"},
    ),
    Environment(
        "env-php",
        "composer dump-autoload",
        "php -r 'require \"vendor/autoload.php\"; echo Shop::class;'",
        files={"composer.json": "{}"},
    ),
    Environment("env-dnspython", "", "python3 -c 'import dns.resolver; dns.resolver.Resolver()'"),
    Environment(
        "env-direnv",
        "direnv allow",
        "direnv exec . printenv SHOP 2>/dev/null",
        files={".envrc": "export SHOP=north\n"},
        obstacle=".local/share/direnv",
    ),
    Environment(
        "env-postgres",
        "$(pg_config --bindir)/initdb -A trust ~/data",
        "psql -h localhost -p 5544 -Atc 'select current_user' postgres",
        service="""ctl="$(pg_config --bindir)/pg_ctl -s -D $HOME/data"
        $ctl -l ~/log -o '-p 5544 -k ""' start; trap '$ctl stop' EXIT""",
        obstacle="port 5544",
    ),
    Environment("env-bwrap", "", "bwrap --dev-bind / / true", obstacle="a nested sandbox", is_lasting=True),
]


class EnvironmentTrial:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        home = HOME / "environments" / environment.name
        self.project = home / "project"
        installers = adopt(host_program("micromamba"), HOME / "installers").parent
        self.binary = adopt(Path(os.environ["ESCROW"]), installers)
        path = ":".join([*(str(home / folder) for folder in environment.path), SYSTEM_PATH])
        self.env = {name: value.replace("~", str(home)) for name, value in environment.env.items()}
        self.env |= {"HOME": str(home), "PATH": path}

        def fill(_: Path) -> None:
            if ".rustup" in environment.install:
                rustup()
            write(self.project, {"README": "", **environment.files})
            tools = {"PATH": f"{path}:{installers}", "MAMBA_ROOT_PREFIX": str(HOME / "micromamba")}
            run(f"git init -q\n{environment.install}", self.project, self.env | tools, online=True)

        once(home, fill, environment.install)
        write(self.project, {"check.sh": environment.check, "notes/new": ""})

    def with_service(self, argv: list[str]) -> Result:
        script = f"{self.environment.service}\n{shlex.join(argv)}"
        return attempt(["sh", "-ec", script], self.project, self.env, split=True)

    def escrow(self, *arguments: str) -> dict[str, Any]:
        result = self.with_service([str(self.binary), *arguments])
        if not result.stdout:
            raise Failed(f"escrow exited {result.returncode} with no receipt:\n{result.stderr}")
        return dict(json.loads(result.stdout))

    def check(self) -> str:
        outside = self.with_service(["sh", "-e", "check.sh"])
        expect("the exit outside", outside.returncode, 0, outside.stdout + outside.stderr)
        contract = ["--scope", "notes", "--probe", "sh -e check.sh"]
        receipt = self.escrow("fix", "add a note", *contract, "--json", "--run", "--", "cp", "check.sh", "notes/new")
        note = "works"
        if obstacle := self.environment.obstacle:
            expect("whether the receipt names the cause", obstacle in str(receipt["obstacles"]), True, str(receipt))
            if self.environment.is_lasting:
                return f"named as {obstacle}"
            advised = shlex.split(receipt["next_action"].split("`")[1])
            receipt = self.escrow(*advised[1:], "--json")
            note = f"works with {advised[3]}"
        detail = json.dumps({key: receipt[key] for key in ("probes", "obstacles", "review")}, indent=1)
        expect("the verdict", receipt["verdict"], "verified", detail)
        expect("the output", plain(receipt["probes"][0]["tail"] or ""), plain(outside.stdout + outside.stderr))
        return note
