"""Shows a line's result as a Markdown table, with its goals under it."""

import statistics

from bench.pooler.lines import Goal, Line
from bench.pooler.method import Result

# A figure's heading, and the factor that gives the heading's unit.
FIGURES = {
    "p99": ("p99, ms", 1e3),
    "rate": ("A second", 1),
    "shed": ("Shed a second", 1),
    "size": ("Pool size", 1),
    "cpu": ("Pooler CPU each, µs", 1e6),
    "server cpu": ("Server CPU each, µs", 1e6),
    "cpu per byte": ("Pooler CPU a GB, s", 1e9),
    "added latency": ("Added latency, µs", 1e6),
    "memory": ("Memory a client, bytes", 1),
    "messages": ("Messages each", 1),
    "locks": ("Pool locks each", 1),
    "idle cpu": ("CPU while idle, ms a second", 1e3),
    "load": ("Loaded in, s", 1),
    "load cpu": ("CPU for that, s", 1),
    "catalog memory": ("Peak memory added, MB", 1e-6),
    "watching": ("Server CPU while watched, % of a core", 100),
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value >= 0.1 else f"{value:.3f}"


def _cells(result: Result, name: str, figure: str) -> list[str]:
    median = result.median(name, figure)
    value = "" if median is None else _number(median * FIGURES[figure][1])
    ratios = result.ratios(name, figure)
    if not ratios or name == result.baseline:
        return [value, "1" if ratios else ""]
    spread = f"{_number(min(ratios))}–{_number(max(ratios))}"
    return [value, f"{_number(statistics.median(ratios))} ({spread})"]


def _verdict(result: Result, goal: Goal) -> str:
    name = result.names[-1]
    wanted = f"Goal: {goal.figure} {'≥' if goal.is_floor else '≤'} {goal.bound:g}"
    if goal.absolute:
        reached = result.median(name, goal.figure)
    else:
        wanted += f" of {result.baseline or 'a peer'}"
        ratios = result.ratios(name, goal.figure)
        reached = statistics.median(ratios) if ratios else None
    if reached is None:
        return f"{wanted}: not judged; give a peer that can run this line with --peer"
    met = reached >= goal.bound if goal.is_floor else reached <= goal.bound
    return f"{wanted}: {_number(reached)}, {'met' if met else 'MISSED'}"


def report(line: Line, result: Result) -> str:
    figures = [figure for figure in FIGURES if result.median(result.names[-1], figure) is not None]
    rows = [["", *(cell for figure in figures for cell in (FIGURES[figure][0], "Ratio (range)"))]]
    for name in result.names:
        rows.append([name, *(cell for figure in figures for cell in _cells(result, name, figure))])
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    table = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    verdicts = [_verdict(result, goal) for goal in line.goals]
    return "\n".join([*table, "", *verdicts]).rstrip()
