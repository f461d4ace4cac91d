"""How many reads go to standbys, what the writer still spends, and whether any read is stale."""

import os
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from bench.pooler.pgbench import Load, Pgbench
from bench.pooler.stage import POOL_SIZE, cpu_seconds_of
from harness.pooler import Pooler
from harness.postgres import Postgres
from harness.reads import places
from harness.replicas import catch_up, host_list, replicated

TITLE = "Reads on two standbys under read_consistency = strong, against no routing"

READ = r"""\set aid random(1, 100000)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
"""
WRITE_AND_READ = r"""\set aid random(1, 100000)
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid RETURNING abalance AS own \gset
SELECT abalance AS seen FROM pgbench_accounts WHERE aid = :aid \gset
\if :seen < :own
INSERT INTO stale VALUES (:aid);
\endif
"""


@dataclass(frozen=True)
class Case:
    name: str
    load: Load
    least_share: float
    most_cpu: float | None = None
    most_added: float | None = None  # Seconds.


CASES = [
    Case("`pgbench -S`", Load(64, [(READ, 1)]), 0.99, most_cpu=0.15),
    Case("With 10% writes", Load(64, [(WRITE_AND_READ, 1), (READ, 8)]), 0.9),
    Case(
        "One client writes, then reads",
        Load(1, [(WRITE_AND_READ, 1)], log_latency=True),
        0.8,
        most_added=0.001,
    ),
]


@dataclass(frozen=True)
class Slice:
    rate: float
    writer_cpu: float  # Seconds for each transaction.
    latency: float  # The median, if the load logs it.
    share: float  # Of reads, on standbys.


@contextmanager
def _probing(writer: Postgres, pooler: Pooler) -> Iterator[None]:
    """Ten times a second, writes directly and then reads that through the pooler."""
    over = threading.Event()

    def probe() -> None:
        with writer.connect() as direct, pooler.connect("postgres") as pooled:
            while not over.wait(0.1):
                written = direct.execute("update probe set n = n + 1 returning n").fetchall()
                if pooled.execute("table probe").fetchall() != written:
                    direct.execute("insert into stale values (0)")

    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(probe)
        try:
            yield
        finally:
            over.set()
        work.result()


def _slice(servers: list[Postgres], load: Load, read_from: str, seconds: int) -> Slice:
    catch_up(*servers)
    settings = {"pool_mode": "transaction", "default_pool_size": POOL_SIZE, "workers": 1}
    databases = {"postgres": host_list(servers, "read-write", read_from=read_from)}
    with Pooler(settings, databases) as pooler, _probing(servers[0], pooler):
        with Pgbench(load, pooler.port, max(os.sched_getaffinity(0))) as pgbench:
            pgbench.warm_up()
            pgbench.next_report()  # Three pools take longer to fill.
            before, start = places(pooler), time.time()
            rate, cpu = pgbench.measure(seconds, lambda: cpu_seconds_of(servers[0]))
            counts = places(pooler) - before
    del counts["write"]
    latencies = [took for ended, took in pgbench.latencies if ended > start]
    share = counts["standby"] / max(counts.total(), 1)
    return Slice(rate, cpu, statistics.median(latencies or [0]), share)


def _goal(name: str, value: float, limit: float, at_least: bool = False) -> str:
    met = value >= limit if at_least else value <= limit
    return f"Goal: {name} {'≥' if at_least else '≤'} {limit}: {value:.3g}, " + (
        "met" if met else "MISSED"
    )


def _measure(servers: list[Postgres], case: Case, rounds: int, seconds: int) -> tuple[str, str]:
    """A row of the table, and its verdicts."""
    servers[0].sql("truncate stale")
    pairs = [
        [_slice(servers, case.load, read_from, seconds) for read_from in ("writer", "standbys")]
        for _ in range(rounds)
    ]
    share = statistics.median(routed.share for _, routed in pairs)
    cpu = statistics.median(routed.writer_cpu / plain.writer_cpu for plain, routed in pairs)
    rate = statistics.median(routed.rate / plain.rate for plain, routed in pairs)
    added = statistics.median(routed.latency - plain.latency for plain, routed in pairs)
    stale = servers[0].value("select count(*) from stale")
    goals = [_goal("share", share, case.least_share, at_least=True), _goal("stale", stale, 0)]
    if case.most_cpu:
        goals.append(_goal("the writer's CPU", cpu, case.most_cpu))
    if case.most_added:
        goals.append(_goal("added ms", added * 1e3, case.most_added * 1e3))
    delay = f"{added * 1e3:.2f}" if case.most_added else ""
    row = f"| {case.name} | {share:.1%} | {cpu:.2f} | {rate:.2f} | {delay} | {stale} |"
    return row, "\n  ".join([case.name, *goals])


def report(rounds: int, seconds: int) -> str:
    with replicated(2, {"shared_buffers": "128MB"}) as servers:
        servers[0].run("pgbench", "--initialize", "--quiet", "postgres")
        servers[0].sql("create table stale (aid int); create table probe as select 0 n")
        rows, verdicts = zip(*(_measure(servers, case, rounds, seconds) for case in CASES))
    columns = "Load | On standbys | The writer's CPU | Throughput | Added, ms | Stale"
    return "\n".join([f"| {columns} |", "| --- " * 6 + "|", *rows, "", *verdicts])
