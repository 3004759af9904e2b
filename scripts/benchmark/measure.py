"""Runs the cases named on the command line, or all. Prints a Markdown table, and draws ~/chart.svg."""

import shutil
import sys
from html import escape

from cases import CASES
from harness import HOME, Row
from landing import everyday, queue
from waiting import tools, waits


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def chart(rows: list[Row]) -> str:
    """One bar for each comparison with sandlock, as a share of sandlock's time."""
    bars = [(row.work, row.ratio) for row in rows if "sandlock" in row.against and row.ratio is not None]
    left = 340
    scale = 320 / max([1, *(ratio for _, ratio in bars)])
    bottom = 44 + 30 * len(bars)
    parts = [f'<rect width="720" height="{bottom + 10}" fill="#fff"/>']
    for index, (work, ratio) in enumerate(bars):
        y = 40 + 30 * index
        width = ratio * scale
        parts += [
            f'<text x="{left - 10}" y="{y + 15}" text-anchor="end">{escape(work.replace("`", ""))}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="20" fill="#2f6fb5"/>',
            f'<text x="{left + max(width, scale) + 6:.0f}" y="{y + 15}">{ratio:.2f}</text>',
        ]
    parts += [
        f'<path d="M{left + scale:.0f} 30V{bottom}" stroke="#555" stroke-dasharray="4"/>',
        f'<text x="{left + scale:.0f}" y="22" text-anchor="middle">sandlock</text>',
        '<text x="10" y="22">escrow\'s time, with sandlock\'s as 1</text>',
    ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 10}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def table_line(row: Row) -> str:
    ours = f"{figure(row.ours)} {row.unit}"
    theirs = "" if row.theirs is None else f"{figure(row.theirs)} {row.unit}"
    ratio = "" if row.ratio is None else f"{row.ratio:.3g}"
    return f"| {row.work} | {ours} | {row.against} | {theirs} | {ratio} |"


def main() -> None:
    known = {case.__name__: case for case in [waits, tools, *CASES, queue, everyday]}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"there is no case {', '.join(unknown)}; there are {', '.join(known)}")
    print("| Work | escrow | Against | Its figure | Ratio |\n|---|--:|---|--:|--:|")
    rows = []
    for name in sys.argv[1:] or known:
        shutil.rmtree(HOME / ".local/state/escrow/runs", ignore_errors=True)
        shutil.rmtree(HOME / ".local/state/escrow/work", ignore_errors=True)
        for row in known[name]():
            rows.append(row)
            print(table_line(row), flush=True)
    (HOME / "chart.svg").write_text(chart(rows))


main()
