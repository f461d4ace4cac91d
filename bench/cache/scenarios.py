"""What is measured, and the target for each ratio."""

import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.cache.findings import Finding, Plan, of_rates, of_times
from bench.cache.servers import DIMENSIONS, ROWS, TABLES, Load, Subject, Subjects, on_one_processor
from bench.cache.storage import evict, load, no_memory_for_spills, short_of_memory
from harness.system import wait_until

IOPS_CAP = 3000
ROWS_IN_SHARED_BUFFERS = 20_000
REWRITES = 3000  # Transactions, which change about a seventh of the pages.
SMALL_CACHE = "192MB"  # Room for one table of the four.
WORKLOADS = {"point select": "oltp_point_select", "read-write": "oltp_read_write"}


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


def _settle_warm(subjects: Subjects, chosen: Sequence[Subject], workload: Load) -> None:
    """As `_settle`, and puts back the pages that left the cache when rewritten in memory."""
    _settle(chosen, workload)
    subjects.cached.prewarm()


def _tidy_up(subjects: Subjects) -> None:
    """Undoes what earlier writes left: dead rows, dirty pages, and pages that the cache dropped."""
    for subject in (subjects.plain, subjects.cached, subjects.local):
        load(subject.files)
        subject.server.sql("vacuum")
        subject.server.sql("checkpoint")
    subjects.cached.prewarm()


def latency(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    three = [subjects.plain, subjects.cached, subjects.local]
    for (name, script), target in zip(WORKLOADS.items(), (9, 6)):
        _settle_warm(subjects, three, Load(script))
        plain, cached, local = plan.alternate(three, _beyond_memory(Load(script), plan.seconds))
        yield of_times(f"{name}, against no cache", plain, cached, target)
        yield of_times(f"{name}, against the local disk", local, cached, 1 / 1.1)


def throughput(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    workload = Load("oltp_read_write", clients=16)
    pair = [subjects.plain, subjects.cached]
    _settle_warm(subjects, pair, workload)
    for subject in pair:
        evict(subject.files)
    with subjects.storage.capped(IOPS_CAP):
        plain, cached = plan.alternate(pair, _beyond_memory(workload, plan.seconds * 2))
    yield of_rates(f"read-write, 16 clients, {IOPS_CAP} IOPS", plain, cached, 2.7)


def _loads_in_memory() -> Iterator[tuple[str, Load]]:
    for place, rows in (("shared_buffers", ROWS_IN_SHARED_BUFFERS), ("the OS cache", ROWS)):
        for name, script in WORKLOADS.items():
            yield f"{name}, in {place}", Load(script, clients=2, rows=rows)


def in_memory(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    def measure(subject: Subject) -> float:
        load(subject.files)  # Some kernels reclaim idle pages even with memory to spare.
        return workload.rate(subject.server, 1)

    pair = [subjects.plain, subjects.cached]
    for name, workload in _loads_in_memory():
        _settle(pair, workload)
        # Many short turns, because the difference sought is smaller than the machine's drift.
        plain, cached = plan.alternate(pair, measure, repeat=3)
        yield of_rates(name, plain, cached, 0.97)


def processor_time(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    """As `in_memory`, for a busy machine: both servers share one processor, and so its noise."""

    def turn() -> list[float]:
        load(subjects.plain.files + subjects.cached.files)
        with ThreadPoolExecutor() as pool:
            rates = pool.map(lambda s: workload.rate_of_processor(s.server, plan.seconds), pair)
            return list(rates)

    pair = [subjects.plain, subjects.cached]
    for name, workload in _loads_in_memory():
        _settle(pair, workload)
        turns = [turn() for _ in range(plan.rounds * 3)]
        plain, cached = ([rates[side] for rates in turns] for side in (0, 1))
        yield of_rates(f"{name}, by processor time", plain, cached, 0.97)


def _queries_beyond_memory(
    make_query: Callable[[], str], options: str, seconds: int
) -> Callable[[Subject], float]:
    def measure(subject: Subject) -> float:
        with short_of_memory(subject.files), on_one_processor(subject.server):
            with subject.server.connect(options=options) as connection:
                times: list[float] = []
                while sum(times) < seconds:
                    query, start = make_query(), time.perf_counter()
                    connection.execute(query)
                    times.append(time.perf_counter() - start)
        return len(times) / sum(times)

    return measure


def bitmap(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    def query() -> str:
        table, low = random.randint(1, TABLES), random.randrange(ROWS - 500)
        return f"select count(pad) from sbtest{table} where k between {low} and {low + 500}"

    _tidy_up(subjects)
    options = "-c enable_seqscan=off -c enable_indexscan=off"
    measure = _queries_beyond_memory(query, options, 1)
    cached, local = plan.alternate([subjects.cached, subjects.local], measure, repeat=3)
    yield of_times("bitmap heap scan, against the local disk", local, cached, 0.9)


def vector(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    def query() -> str:
        point = [round(random.random(), 3) for _ in range(DIMENSIONS)]
        return f"select id from items order by embedding <-> '{point}' limit 10"

    if not subjects.local.server.value("select to_regclass('items')"):
        print("Left out: the HNSW search, because this PostgreSQL has no pgvector")
        return
    subjects.cached.prewarm("items")
    three = [subjects.plain, subjects.cached, subjects.local]
    for subject in three:
        load(subject.files)
        with subject.server.connect() as connection:
            for _ in range(100):
                connection.execute(query())
    measure = _queries_beyond_memory(query, "-c enable_seqscan=off", plan.seconds)
    plain, cached, local = plan.alternate(three, measure)
    yield of_times("HNSW search, against no cache", plain, cached, 9)
    yield of_times("HNSW search, against the local disk", local, cached, 0.9)


def _sort_rate(subject: Subject) -> float:
    load(subject.files)
    server = subject.server
    spills = {subject.space: "*/pgsql_tmp/*", server.dir: "cache/cistern_cache/temp*"}
    with server.connect(options="-c temp_tablespaces=bench") as connection:
        with no_memory_for_spills(spills):
            start = time.perf_counter()
            connection.execute("select count(c) from (select * from sbtest1 order by c offset 0) s")
            return 1 / (time.perf_counter() - start)


def sort(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    plain, cached, local = plan.alternate(
        [subjects.plain, subjects.cached, subjects.local], _sort_rate
    )
    yield of_times("sort that spills, against no cache", plain, cached, 2)
    yield of_times("sort that spills, against the local disk", local, cached, 0.9)


def refill(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    subject, server = subjects.cached, subjects.cached.server
    workload = Load("oltp_point_select", access="pareto")
    server.sql("select cistern_cache_reset()")
    subject.prewarm()
    warm = statistics.median(_beyond_memory(workload, plan.seconds)(subject) for _ in range(3))

    def recovery(rate: int | None, limit: int) -> float:
        server.stop()
        shutil.rmtree(server.dir / "cache")
        server.configure({"cistern_cache.refill_rate": rate, "cistern_cache.list_interval": 0})
        with short_of_memory(subject.files):
            return workload.seconds_to_reach(server.start(), 0.9 * warm, limit)

    refilled = recovery(None, 60)
    # Demand alone takes minutes, so it is cut off, and the ratio is a lower bound.
    by_demand = recovery(0, round(6 * refilled))
    name = "90% of the warm rate, against demand alone"
    yield Finding(name, "s", by_demand, refilled, by_demand / refilled, 5)
    subject.prewarm()


def _scan_rate(subject: Subject) -> float:
    evict(subject.files)
    with subject.server.connect() as connection:
        start = time.perf_counter()
        for table in range(2, TABLES + 1):
            connection.execute(f"select count(pad) from sbtest{table}")
        return 1 / (time.perf_counter() - start)


def scan(subjects: Subjects, plan: Plan) -> Iterator[Finding]:
    server = subjects.cached.server
    pair = [subjects.plain, subjects.cached]
    quick_pair = [subjects.cached, subjects.local]
    _tidy_up(subjects)
    server.sql("select cistern_cache_reset()")  # Undoes any scattering by earlier scenarios.
    subjects.cached.prewarm()
    plain, cached = plan.alternate(pair, _scan_rate)
    yield of_times("scan of cached tables, against no cache", plain, cached, 1)
    cached, local = plan.alternate(quick_pair, _scan_rate, repeat=5)
    yield of_times("scan of cached tables, against the local disk", local, cached, 0.9)

    for subject in quick_pair:
        load(subject.files)
        Load("oltp_read_write").run(subject.server, f"--events={REWRITES}", "--time=0", "run")
    _tidy_up(subjects)
    cached, local = plan.alternate(quick_pair, _scan_rate, repeat=5)
    yield of_times("the same after updates and a vacuum", local, cached, 0.9)

    server.sql("select cistern_cache_reset()")
    server.configure({"cistern_cache.size": SMALL_CACHE})
    server.reload()
    wait_until(lambda: "has changed its size" in server.log(), 300, "the resize")
    subjects.cached.prewarm("sbtest1")
    hot = "select used / 1048576.0::float8 from cistern_cache_relations where relname = 'sbtest1'"
    before = server.value(hot)
    plain, cached = plan.alternate(pair, _scan_rate, repeat=3)
    # Both servers read the same storage here, so the allowance is for noise.
    yield of_times("scan larger than the cache", plain, cached, 0.97)
    after = server.value(hot)
    yield Finding("hot set before and after that scan", "MB", before, after, after / before, 1)


# In running order: `scan` shrinks the cache.
SCENARIOS = {
    "latency": latency,
    "throughput": throughput,
    "memory": in_memory,
    "processor": processor_time,
    "bitmap": bitmap,
    "vector": vector,
    "sort": sort,
    "refill": refill,
    "scan": scan,
}
