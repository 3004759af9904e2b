"""Runs the cases named on the command line, or all. Prints a Markdown table, and draws ~/chart.svg."""

import shutil
import sys
from html import escape

from cases import CASES
from harness import HOME, Row


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def against(row: Row, bound: float | None) -> str:
    return "" if bound is None else f"{bound:g} {'met' if row.ratio <= bound else 'missed'}"


def chart(rows: list[Row]) -> str:
    """One bar for each comparison with sandlock that has a goal, as a share of sandlock's time."""
    rows = [row for row in rows if "sandlock" in row.against and row.goal]
    left, scale, bottom = 280, 380 / max([1, *(row.ratio for row in rows)]), 44 + 30 * len(rows)
    parts = [f'<rect width="720" height="{bottom + 10}" fill="#fff"/>']
    for index, row in enumerate(rows):
        y, width, goal = 40 + 30 * index, row.ratio * scale, left + (row.goal or 0) * scale
        parts += [
            f'<text x="{left - 10}" y="{y + 15}" text-anchor="end">{escape(row.work)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="20" fill="#2f6fb5"/>',
            f'<path d="M{goal:.0f} {y - 2}v24" stroke="#d97706" stroke-width="3"/>',
            f'<text x="{max(left + width, goal) + 6:.0f}" y="{y + 15}">{row.ratio:.2f}</text>',
        ]
    parts += [
        f'<path d="M{left + scale:.0f} 30V{bottom}" stroke="#555" stroke-dasharray="4"/>',
        f'<text x="{left + scale:.0f}" y="22" text-anchor="middle">sandlock</text>',
        '<text x="10" y="22">escrow\'s time as a share of sandlock\'s; orange marks the goal</text>',
    ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 10}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    known = {case.__name__: case for case in CASES}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"there is no case {', '.join(unknown)}; there are {', '.join(known)}")
    print("| Work | escrow | Against | Its figure | Ratio | Must | Goal |\n|---|--:|---|--:|--:|---|---|")
    rows = []
    for name in sys.argv[1:] or known:
        shutil.rmtree(HOME / ".local/state/escrow/runs", ignore_errors=True)
        shutil.rmtree(HOME / ".local/state/escrow/work", ignore_errors=True)
        for row in known[name]():
            rows.append(row)
            ours, theirs = f"{figure(row.ours)} {row.unit}", f"{figure(row.theirs)} {row.unit}"
            cells = [
                row.work,
                ours,
                row.against,
                theirs,
                f"{row.ratio:.3g}",
                against(row, row.must),
                against(row, row.goal),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    (HOME / "chart.svg").write_text(chart(rows))


main()
