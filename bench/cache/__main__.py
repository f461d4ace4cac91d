"""Runs sysbench on simulated network storage, with and without the tiered cache.

Exits with 1 if a target is missed. docs/internals/cache-measurements.md describes the method.
"""

import argparse
import shutil
import sys
from pathlib import Path

from bench.cache.findings import Finding, Plan
from bench.cache.scenarios import SCENARIOS
from bench.cache.servers import SHARED_BUFFERS_MB, Subjects, start_subjects
from bench.cache.storage import read_latency
from harness.system import build_dir


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench cache", description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS, action="append", help="run this scenario")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each server (3)")
    parser.add_argument("--seconds", type=int, default=3, help="length of a turn (3)")
    parser.add_argument(
        "--disk", type=Path, default=Path("/var/tmp"), help="a folder on the local disk (/var/tmp)"
    )
    parser.add_argument("--data", type=Path, help="keep the generated data here for later runs")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    if not (build_dir() / "lib/cistern_cache.so").exists():
        parser.error(f"{build_dir()} has no lib/cistern_cache.so; run scripts/build")
    if not shutil.which("sysbench"):
        parser.error("sysbench is not installed; run scripts/setup")
    return arguments


def describe(subjects: Subjects) -> None:
    megabytes = sum(file.stat().st_size for file in subjects.local.files) / 2**20
    slow, local = (read_latency(s.files[0]) for s in (subjects.plain, subjects.local))
    print(f"PostgreSQL {subjects.local.server.value('show server_version')}")
    print(f"{megabytes:.0f} MB of data, {megabytes / SHARED_BUFFERS_MB:.1f} times shared_buffers")
    print(f"A page takes {slow:.2f} ms from simulated storage, {local:.3f} ms from the local disk")
    print(f"\n{'':52}{'peer':>10}{'cache':>10}{'':5}{'ratio':>7}{'target':>8}", flush=True)


def show(finding: Finding) -> None:
    digits = 3 if finding.peer < 100 else 0
    print(
        f"{finding.name:52}{finding.peer:10.{digits}f}{finding.cached:10.{digits}f} "
        f"{finding.unit:4}{finding.ratio:7.2f}{finding.target:8.2f}"
        f"{'' if finding.met else '  MISSED'}",
        flush=True,
    )


def main() -> int:
    arguments = parse_arguments()
    plan = Plan(arguments.rounds, arguments.seconds)
    all_met = True
    with start_subjects(arguments.disk.resolve(), arguments.data) as subjects:
        describe(subjects)
        subjects.cached.prewarm()
        for name, scenario in SCENARIOS.items():
            if name in (arguments.only or SCENARIOS):
                for finding in scenario(subjects, plan):
                    show(finding)
                    all_met &= finding.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
