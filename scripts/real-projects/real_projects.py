"""Tries escrow on published packages and on every toolchain that it has a profile for.

Downloads and toolchains are kept between runs in $ESCROW_PROJECTS_CACHE, or else in escrow-real-projects under the
cache folder. $ESCROW names the binary to try.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from account import HOME, Failed, Unavailable, make_folder, run
from cases import CASES, UPGRADES
from environments import ENVIRONMENTS, Environment, EnvironmentTrial
from model import Case
from registry import check_setup
from trials import STATE, Trial, check_upgrade
from unknown import check_manual, check_out_of_sight

LEAST_SECONDS = 0.5
MOST_RATIO = 1.15

Check = Callable[[], str]


def check_case(case: Case) -> str:
    return Trial(case).check()


def check_environment(environment: Environment) -> str:
    return EnvironmentTrial(environment).check()


def time_case(case: Case, rounds: int) -> str:
    """Prints a row of the table for each probe that is slow enough to count."""
    trial, slow = Trial(case), []
    for probe in case.probes:
        if medians := trial.time(probe, rounds, LEAST_SECONDS):
            outside, inside = medians
            row = [case.name, f"`{probe.command}`", f"{outside:.2f} s", f"{inside:.2f} s", f"{inside / outside:.2f}"]
            print(f"| {' | '.join(row)} |", flush=True)
            slow += [probe.command] if inside / outside > MOST_RATIO else []
    if slow:
        raise Failed(f"over {MOST_RATIO} times as long inside: {', '.join(slow)}")
    return "timed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-real-projects", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help="a case's name, or how it starts; the default is all")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--timing", action="store_true", help="print a Markdown table of times outside and inside")
    parser.add_argument("--rounds", type=int, default=3, help="measurements for each median (default: 3)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    checks: dict[str, Check]
    if arguments.timing:
        checks = {case.name: partial(time_case, case, arguments.rounds) for case in CASES if case.is_warm}
    else:
        checks = {upgrade.name: partial(check_upgrade, upgrade) for upgrade in UPGRADES}
        checks |= {case.name: partial(check_case, case) for case in CASES}
        checks |= {environment.name: partial(check_environment, environment) for environment in ENVIRONMENTS}
        checks |= {"setup": check_setup, "manual": check_manual, "out-of-sight": check_out_of_sight}
    for start in arguments.names:
        if not any(name.startswith(start) for name in checks):
            parser.error(f"no case starts with {start}; see --list")
    chosen = [name for name in checks if name.startswith(tuple(arguments.names or [""]))]
    if arguments.list:
        print(*chosen, sep="\n")
        return 0

    make_folder(HOME)
    # The runs of the last trial were kept to be looked at.
    run(f"[ ! -e '{STATE}' ] || {{ chmod -R u+rwX '{STATE}' && rm -r '{STATE}'; }}")
    if arguments.timing:
        print("| Case | Probe | Outside | Inside | Ratio |\n|---|---|--:|--:|--:|", flush=True)
    report, failed = sys.stderr if arguments.timing else sys.stdout, 0
    for name in chosen:
        try:
            note = checks[name]()
            if not arguments.timing:
                print(f"ok       {name}: {note}", flush=True)
        except (Failed, Unavailable, subprocess.TimeoutExpired) as error:
            failed += 1
            print(
                f"{'NOT RUN' if isinstance(error, Unavailable) else 'FAILED':8} {name}: {error}",
                file=report,
                flush=True,
            )
    print(f"{len(chosen) - failed} passed, {failed} failed", file=report)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
