"""How fast `churn` reads a log, in how much memory, and beside pgBadger."""

import json
import re
from dataclasses import asdict
from pathlib import Path

from bench.insights import synthetic_log
from bench.insights.programs import Timed, insights, timed

LEAST_MEGABYTES_A_SECOND = 500
LEAST_TIMES_PGBADGER = 50
ROUNDS = 5


def read(log: Path, counts: synthetic_log.Counts) -> Timed:
    """The median of several runs, after one that brings the file into memory."""
    runs = [timed(insights(), "churn", "--format=json", log) for _ in range(ROUNDS + 1)][1:]
    if not asdict(counts).items() <= json.loads(runs[0].output).items():
        raise RuntimeError(f"churn miscounted {log}, which holds {counts}")
    median = sorted(runs, key=lambda run: run.seconds)[ROUNDS // 2]
    size = log.stat().st_size / 1e6
    print(
        f"{log.name:14}{size:6,.0f} MB {median.seconds:6.2f} s {size / median.seconds:6,.0f} MB/s"
        f" {median.cpu_seconds:6.2f} s of CPU {median.megabytes:5.1f} MB resident",
        flush=True,
    )
    return median


def against_pgbadger(log: Path, counts: synthetic_log.Counts, ours: Timed) -> bool:
    # It is told the format and spared the report on queries, which is its fastest way.
    options = ["--quiet", "--format=stderr", f"--prefix={synthetic_log.PREFIX}", "--disable-query"]
    peer = timed("pgbadger", *options, "--extension=text", "--outfile=-", log)
    found = dict(re.findall(r"Total number of (sessions|connections): (\d+)", peer.output))
    truth = {"connections": str(counts.connections), "sessions": str(counts.disconnections)}
    agreed = found == truth
    ratio = peer.cpu_seconds / ours.cpu_seconds
    print(
        f"pgBadger: {peer.cpu_seconds:.1f} s of CPU, {ratio:.0f} times ours, and"
        f" {peer.megabytes:,.0f} MB resident; counts {'agree' if agreed else f'differ: {found}'}"
    )
    return agreed and ratio >= LEAST_TIMES_PGBADGER


def measure(folder: Path, size: int, with_peer: bool) -> bool:
    """Returns whether every target is met."""
    met = True
    memory = []
    for log_format, share in ("csvlog", 4), ("jsonlog", 4), ("stderr", 10), ("stderr", 1):
        log = folder / f"{log_format}.log"
        counts = synthetic_log.write(log, size // share, log_format)
        ours = read(log, counts)
        met &= size / share / 1e6 / ours.seconds >= LEAST_MEGABYTES_A_SECOND
        memory.append(ours.megabytes)
    met &= memory[-1] < 1.25 * memory[-2]
    return (not with_peer or against_pgbadger(log, counts, ours)) and met
