"""Measures cistern-insights against its targets, and exits with 1 if it misses one."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.insights import churn, dashboard


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench insights", description=__doc__)
    parser.add_argument("lines", nargs="*", metavar="LINE", help="churn, sampling or week")
    parser.add_argument("--megabytes", type=int, default=1000, help="of the log (default 1000)")
    parser.add_argument("--no-pgbadger", action="store_true", help="it takes minutes on 1 GB")
    arguments = parser.parse_args()
    if arguments.megabytes < 200:
        parser.error("a log under 200 MB is read too fast to time")

    size = arguments.megabytes * 10**6
    lines: dict[str, Callable[[Path], bool]] = {
        "churn": lambda folder: churn.measure(folder, size, not arguments.no_pgbadger),
        "sampling": dashboard.measure_sampling,
        "week": dashboard.measure_week,
    }
    if unknown := set(arguments.lines) - set(lines):
        parser.error(f"there is no line {unknown.pop()}; choose from {', '.join(lines)}")

    missed = []
    for name in arguments.lines or lines:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="cistern-bench-") as folder:
            if not lines[name](Path(folder)):
                missed.append(name)
    print(f"Targets missed: {', '.join(missed)}" if missed else "Every target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
