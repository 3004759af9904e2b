"""Toolchains that escrow has no profile for."""

import re
from pathlib import Path

import samples
from account import HOME, Failed, remove, run, write
from runners import Count
from trials import escrow

MANUAL = Path(__file__).resolve().parents[2] / "docs/profiles.md"


def check_manual() -> str:
    """The manual's profile makes the difference between failing and passing."""
    project, config = HOME / "projects/manual", HOME / "manual-config"
    example = re.search(r"(?s)```toml\n(.*?)```", MANUAL.read_text())
    if example is None:
        raise Failed(f"{MANUAL} has no example")
    remove(project)
    remove(config)
    write(project, samples.PERL)
    write(HOME / "perl5/lib/perl5", samples.PERL_DEPENDENCY)
    env = {"PERL5LIB": f"{HOME}/perl5/lib/perl5", "XDG_CONFIG_HOME": str(config)}
    agent = ["sh", "-c", "sed -i 's/ > / >= /' lib/Pricing.pm && prove -l"]

    without = escrow(project, env, ["--scope", "lib"], ["prove -l"], agent)
    without.expect("the probe without the profile", without.probes[0]["status"], "fail")
    write(config, {"escrow/profiles/perl.toml": example[1]})
    done = escrow(project, env, ["--scope", "lib"], ["prove -l"], agent)
    done.expect_merged(["lib/Pricing.pm"])
    done.expect_probe(0, "fail", Count(ran=2, skipped=0))
    done.expect("the agent's exit", done.receipt["agent"]["exit"], 0)
    return f"a profile of {len(example[1].splitlines())} lines"


def check_out_of_sight() -> str:
    """A probe whose interpreter is not shown is skipped, and the `--read` on the receipt mends it."""
    project, toolchain = HOME / "projects/out-of-sight", HOME / "tools/shell"
    remove(project)
    write(project, {"src/limit": "100\n", "check": f"#!{toolchain}/bin/sh\ngrep -qx 100 src/limit\n"})
    run("mkdir -p ~/tools/shell/bin && cp /bin/sh ~/tools/shell/bin/ && chmod +x check && ./check", project)

    skipped = escrow(project, {}, ["--scope", "src"], ["./check"], ["true"])
    row = skipped.probes[0]
    skipped.expect("the probe", (row["status"], row["needs_read"]), ("skipped", str(toolchain)))
    skipped.expect("whether the next action names --read", "--read" in skipped.receipt["next_action"], True)
    escrow(project, {}, ["--scope", "src", "--read", row["needs_read"]], ["./check"], ["true"]).expect_probe(
        0, "pass", None
    )
    return "skipped, then passed with --read"
