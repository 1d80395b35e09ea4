"""Usage: report.py CHART.svg RESULTS.json...  Draws the results of `compare_apps.py --json`, a suite at a time."""

import html
import json
import math
import sys
from pathlib import Path

Rows = dict[str, dict[str, float]]
LEFT, ROW_HEIGHT, PIXELS_PER_DOUBLING = 210, 18, 84
TICKS = [0.5, 1, 2, 4, 8, 16, 32]


def position(ratio: float) -> int:
    return LEFT + round(PIXELS_PER_DOUBLING * math.log2(min(max(ratio, TICKS[0]), TICKS[-1]) / TICKS[0]))


def chart(rows: Rows) -> str:
    bottom = ROW_HEIGHT * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{position(TICKS[-1]) + 30}" height="{bottom + 24}"'
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="16">Times as fast as XLA: warm (bars) and first run (dots)</text>',
    ]
    for tick in TICKS:
        colour = "black" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{position(tick)} 26V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{position(tick)}" y="{bottom + 15}" text-anchor="middle">{tick}x</text>')
    for number, (name, row) in enumerate(rows.items()):
        y = ROW_HEIGHT * (number + 2)
        parts.append(f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{html.escape(name)}</text>')
        parts.append(f'<path d="M{position(1)} {y}H{position(row["warm_s"])}" stroke="#3b75af" stroke-width="11"/>')
        parts.append(f'<circle cx="{position(row["first_s"])}" cy="{y}" r="3.5" fill="#ef8636"/>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    ratios: Rows = {}
    for path in sys.argv[2:]:
        suite = json.loads(Path(path).read_text())["rows"]
        ratios |= {name: suite[name]["ratio"] for name in sorted(suite, key=lambda x: -suite[x]["ratio"]["warm_s"])}
    Path(sys.argv[1]).write_text(chart(ratios))
