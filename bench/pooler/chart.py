"""Draws the rates of some lines, against their baselines, as an SVG bar chart."""

import statistics
from collections.abc import Mapping
from html import escape

from bench.pooler.method import Result

LEFT, UNIT, BAR, GAP = 150, 170, 15, 16  # In pixels. A ratio of 1 is a UNIT long.


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(results: Mapping[str, Result]) -> str:
    shapes, y = [], GAP
    for line, result in results.items():
        shapes.append(_text(10, y + BAR - 3, line))
        for name in result.names:
            ratio = statistics.median(result.ratios(name, "rate"))
            colour = "#1769aa" if name.startswith("Cistern") else "#b4bcc4"
            size = f'width="{ratio * UNIT:.0f}" height="{BAR - 2}"'
            shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{colour}"/>')
            shapes.append(_text(LEFT + ratio * UNIT + 6, y + BAR - 4, f"{ratio:.2f}  {name}"))
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{y}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
