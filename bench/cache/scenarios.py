"""What is measured, and the target for each ratio."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.cache.servers import ROWS, TABLES, Load, Subject, Subjects
from bench.cache.storage import evict, load, short_of_memory

IOPS_CAP = 3000
ROWS_IN_SHARED_BUFFERS = 20_000
SMALL_CACHE = "192MB"  # Room for one table of the four.
WORKLOADS = {"point select": "oltp_point_select", "read-write": "oltp_read_write"}


@dataclass(frozen=True)
class Finding:
    """The cache beside a peer. `ratio` is above 1 when the cache does better."""

    name: str
    unit: str
    peer: float
    cached: float
    ratio: float
    target: float

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int

    def alternate(
        self, subjects: Sequence[Subject], measure: Callable[[Subject], float], repeat: int = 1
    ) -> list[list[float]]:
        """Each subject's results. They take turns, in changing order, to share any drift."""
        results: list[list[float]] = [[] for _ in subjects]
        for turn in range(self.rounds * repeat):
            order = list(enumerate(subjects))
            for position, subject in reversed(order) if turn % 2 else order:
                results[position].append(measure(subject))
        return results


def _rates(name: str, peer: list[float], cached: list[float], target: float) -> Finding:
    ratio = statistics.median(ours / theirs for ours, theirs in zip(cached, peer))
    return Finding(name, "TPS", statistics.median(peer), statistics.median(cached), ratio, target)


def _times(name: str, peer: list[float], cached: list[float], target: float) -> Finding:
    """From rates, which for one client are the inverse of its mean latency."""
    rates = _rates(name, peer, cached, target)
    return Finding(name, "ms", 1000 / rates.peer, 1000 / rates.cached, rates.ratio, target)


def _beyond_memory(workload: Load, seconds: int) -> Callable[[Subject], float]:
    def measure(subject: Subject) -> float:
        with short_of_memory(subject.files):
            return workload.rate(subject.server, seconds)

    return measure


def _settle(subjects: Sequence[Subject], workload: Load) -> None:
    """Brings shared buffers to the workload's steady state, at the speed of memory."""
    for subject in subjects:
        load(subject.files)
        workload.rate(subject.server, 2)


def latency(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    three = [subjects.plain, subjects.cached, subjects.local]
    for (name, script), target in zip(WORKLOADS.items(), (9, 6)):
        _settle(three, Load(script))
        plain, cached, local = plan.alternate(three, _beyond_memory(Load(script), plan.seconds))
        yield _times(f"{name}, against no cache", plain, cached, target)
        yield _times(f"{name}, against the local disk", local, cached, 1 / 1.1)


def throughput(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    workload = Load("oltp_read_write", clients=16)
    pair = [subjects.plain, subjects.cached]
    _settle(pair, workload)
    for subject in pair:
        evict(subject.files)
    with subjects.storage.capped(IOPS_CAP):
        plain, cached = plan.alternate(pair, _beyond_memory(workload, plan.seconds * 2))
    yield _rates(f"read-write, 16 clients, {IOPS_CAP} IOPS", plain, cached, 2.7)


def in_memory(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    pair = [subjects.plain, subjects.cached]
    places = (("shared_buffers", ROWS_IN_SHARED_BUFFERS, 0.97), ("the OS cache", ROWS, 0.85))
    for place, rows, target in places:
        for name, script in WORKLOADS.items():
            workload = Load(script, clients=2, rows=rows)
            _settle(pair, workload)
            # Many short turns, because the difference sought is smaller than the machine's drift.
            plain, cached = plan.alternate(pair, lambda s: workload.rate(s.server, 1), repeat=3)
            yield _rates(f"{name}, data in {place}", plain, cached, target)


def _scan_rate(subject: Subject) -> float:
    evict(subject.files)
    with subject.server.connect() as connection:
        start = time.perf_counter()
        for table in range(2, TABLES + 1):
            connection.execute(f"select count(pad) from sbtest{table}")
        return 1 / (time.perf_counter() - start)


def scan(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    pair = [subjects.plain, subjects.cached]
    for subject in pair:
        load(subject.files)
        subject.server.sql("vacuum")
        subject.server.sql("checkpoint")
    plain, cached = plan.alternate(pair, _scan_rate)
    yield _times("scan of cached tables", plain, cached, 1)

    server = subjects.cached.server
    server.configure({"cistern_cache.size": SMALL_CACHE})
    server.restart()
    subjects.cached.prewarm("sbtest1")
    hot = "select used / 1048576.0::float8 from cistern_cache_relations where relname = 'sbtest1'"
    before = server.value(hot)
    plain, cached = plan.alternate(pair, _scan_rate, repeat=3)
    # Both servers read the same storage here, so the allowance is for noise.
    yield _times("scan larger than the cache", plain, cached, 0.97)
    after = server.value(hot)
    yield Finding("hot set before and after that scan", "MB", before, after, after / before, 1)


# In running order: `scan` shrinks the cache.
SCENARIOS = {"latency": latency, "throughput": throughput, "memory": in_memory, "scan": scan}
