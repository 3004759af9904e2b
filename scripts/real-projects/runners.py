"""Reads each runner's own count of its tests, by other means than the profiles use where the output allows."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Count(NamedTuple):
    ran: int
    skipped: int


Runner = Callable[[str], Count | None]


def total(pattern: str, output: str) -> int:
    return sum(map(int, re.findall(pattern, output, re.MULTILINE)))


def lines(pattern: str, output: str) -> int:
    return len(re.findall(pattern, output, re.MULTILINE))


def uncounted(_: str) -> None:
    return None


def pytest(output: str) -> Count:
    all_tests = total(r"^(?:collected |\d+ workers \[)(\d+) item", output)
    skipped = total(r"(\d+) (?:skipped|xfailed)\b.* in \d", output) + total(
        r"\d+ skipped, (\d+) xfailed.* in \d", output
    )
    return Count(all_tests - skipped, skipped)


def unittest(output: str) -> Count:
    skipped = total(r"(?:skipped|expected failures)=(\d+)", output)
    return Count(total(r"^Ran (\d+) test", output) - skipped, skipped)


def cargo(output: str) -> Count:
    skipped = lines(r"^test .* \.\.\. ignored", output)
    return Count(total(r"^running (\d+) test", output) - skipped, skipped)


def nextest(output: str) -> Count:
    return Count(total(r"^ *Starting (\d+) test", output), total(r"^ *Starting .*\((\d+) tests? skipped", output))


def vitest_or_jest(output: str) -> Count:
    passed = total(r"^ *Tests:? .*?(\d+) passed", output)
    return Count(passed, total(r"^ *Tests:? .*?(\d+)(?:\)| total)$", output) - passed)


def tap(output: str) -> Count:
    return Count(total(r"^[#ℹ] pass +(\d+)$", output), total(r"^[#ℹ] (?:skipped|todo) (\d+)$", output))


def go(output: str) -> Count:
    skipped = lines(r"^ *--- SKIP", output)
    return Count(lines(r"^=== RUN", output) - skipped, skipped)


def ctest(output: str) -> Count:
    return Count(lines(r"Test +#\d+.* Passed", output), lines(r"Test +#\d+.*(?:Skipped|Disabled)", output))


def maven(output: str) -> Count:
    skipped = total(r"Skipped: (\d+), Time elapsed", output)
    return Count(total(r"Tests run: (\d+).*Time elapsed", output) - skipped, skipped)
