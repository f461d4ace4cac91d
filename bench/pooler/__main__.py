"""Runs a direct connection, other poolers and Cistern in turns, and prints the ratios."""

import argparse
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

from bench.pooler import failover, reads
from bench.pooler.chart import chart
from bench.pooler.lines import LINES
from bench.pooler.method import measure
from bench.pooler.report import report
from bench.pooler.stage import POOL_SIZE, Contender, peer, set_stage
from harness.pooler import pooler_binary

CHARTED = ["select1", "select", "prepared", "tpcb", "own-settings-read"]


def parse_arguments() -> argparse.Namespace:
    titles = {line.name: line.title for line in LINES}
    titles |= {"failover": failover.TITLE, "reads": reads.TITLE}
    listing = (f"  {name:18}{title}" for name, title in titles.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="\n".join(["lines:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("lines", nargs="*", metavar="LINE", help="or all; select1 by default")
    parser.add_argument(
        "--peer",
        type=Path,
        action="append",
        default=[],
        metavar="BINARY",
        help="a further PgBouncer, or a binary named odyssey",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        default=shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}:/usr/sbin"),
        metavar="BINARY",
        help="the peer against which ratios are taken (default: %(default)s)",
    )
    parser.add_argument(
        "--before",
        type=Path,
        metavar="BINARY",
        help="the cistern that the cost-* lines compare with (default: this one, not tracking)",
    )
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help=f"an SVG of the rates of {', '.join(CHARTED)}"
    )
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=int, default=1, help="measured in a slice, after a second's warming up"
    )
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.lines) - {"all", *titles}:
        parser.error(f"no line is named {', '.join(sorted(unknown))}; --help lists them")
    if arguments.rounds < 1 or arguments.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    arguments.binaries = list(filter(None, [arguments.baseline, *arguments.peer]))
    for binary in arguments.binaries + ([arguments.before] if arguments.before else []):
        if not (binary.is_file() and os.access(binary, os.X_OK)):
            parser.error(f"{binary} is not a program")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = arguments.lines or ["select1"]
    peers = [peer(binary.resolve()) for binary in arguments.binaries]
    if len({each.name for each in peers}) < len(peers):
        sys.exit("scripts/bench: two peers have the same version")
    before = Contender("Cistern, tracking off", pooler_binary(), {"session_tracking": "off"})
    if arguments.before:
        before = Contender("Cistern before", arguments.before.resolve())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    if "failover" in chosen or "all" in chosen:
        print(f"## failover: {failover.TITLE}\n\n{failover.report(arguments.rounds)}\n", flush=True)
    if "reads" in chosen or "all" in chosen:
        table = reads.report(arguments.rounds, arguments.seconds)
        print(f"## reads: {reads.TITLE}\n\n{table}\n", flush=True)
    if set(chosen) <= {"failover", "reads"}:
        return
    charted = {}
    with set_stage(arguments.seconds) as stage:
        print(
            f"PostgreSQL {stage.server.version}, a pool of {POOL_SIZE}, one core. Medians of "
            f"{arguments.rounds} rounds of {arguments.seconds} s slices."
        )
        for line in LINES:
            if line.name in chosen or "all" in chosen:
                print(f"\n## {line.name}: {line.title}\n", flush=True)
                result = measure(stage, line, peers, arguments.rounds, before)
                print(report(line, result), flush=True)
                if arguments.chart and line.name in CHARTED and result.baseline:
                    charted[line.name] = result
                    arguments.chart.write_text(chart(charted))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
