"""Upgrades a pooler under load several times, and prints how long its clients wait."""

import argparse
import re
import resource
import statistics
import time

from bench.pooler.pgbench import Load, Pgbench
from bench.pooler.stage import Contender, Stage, set_stage
from harness import messages
from harness.pooler import pooler_binary

BUSY_CLIENTS = 16
CASES = [(0, False), (0, True), (1000, False), (1000, True), (5000, False)]  # Idle clients, TLS.
SCRIPT = "\\set n random(1, 100000)\nselect abalance from pgbench_accounts where aid = :n\n"

Span = tuple[float, float]


def slowest(latencies: list[tuple[float, float]], spans: list[Span]) -> list[float]:
    """For each span, the milliseconds of the slowest query that was under way in it."""
    return [
        1e3 * max(took for ended, took in latencies if start < ended and ended - took < end)
        for start, end in spans
    ]


def measure(stage: Stage, idle_clients: int, tls: bool, upgrades: int) -> list[list[float]]:
    """The pauses that the pooler logs, and the slowest queries in and between the upgrades."""
    cistern = Contender("Cistern", pooler_binary())
    load = Load(BUSY_CLIENTS, [(SCRIPT, 1)], ["-M", "prepared"], tls=tls, log_latency=True)
    during: list[Span] = []
    between: list[Span] = []
    with stage.running(cistern, stage.tls_settings(), stage.spare_core) as pooler:
        context = stage.authority.context() if tls else None
        for _ in range(idle_clients):
            client = pooler.client("postgres", tls=context)
            client.ask(messages.parse("select 1", "one"), messages.SYNC)
        with Pgbench(load, pooler.port, stage.core) as pgbench:
            pgbench.warm_up()
            for _ in range(upgrades):
                start = time.time()
                pooler.upgrade()
                time.sleep(0.2)
                end = time.time()
                time.sleep(end - start)
                during.append((start, end))
                between.append((end, time.time()))
        pauses = [float(ms) for ms in re.findall(r"after a pause of (\S+) ms", pooler.log())]
    return [pauses, slowest(pgbench.latencies, during), slowest(pgbench.latencies, between)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench upgrade", description=__doc__)
    parser.add_argument("--upgrades", type=int, default=10, help="a row; default: %(default)s")
    upgrades = parser.parse_args().upgrades
    if upgrades < 1:
        parser.error("--upgrades must be at least 1")
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    print(f"Milliseconds: the median (and the worst) of {upgrades} upgrades in a row.\n")
    print("| Clients | Pause | Slowest query in an upgrade | Slowest query between upgrades |")
    print("| --- | --- | --- | --- |")
    with set_stage(1) as stage:
        for idle_clients, tls in CASES:
            cells = [f"{BUSY_CLIENTS} busy, {idle_clients:,} idle, {'TLS' if tls else 'plain'}"]
            for values in measure(stage, idle_clients, tls, upgrades):
                cells.append(f"{statistics.median(values):.1f} ({max(values):.1f})")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
