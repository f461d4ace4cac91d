"""What `serve` costs the database, and how long a week of history takes to answer."""

import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from harness.postgres import Postgres
from harness.system import build_dir, run, wait_until

from bench.insights.programs import cpu_seconds, fetch, serving

SESSIONS = 100
STATEMENTS = 4000
SECONDS = 30


def measure_sampling(folder: Path) -> bool:
    """Returns whether sampling takes under 1% of one of the server's cores."""
    settings = {"max_connections": 2 * SESSIONS, "shared_preload_libraries": "pg_stat_statements"}
    with Postgres(settings) as server, ExitStack() as sessions:
        server.sql("create role monitor login in role pg_monitor")
        server.sql("create extension pg_stat_statements")
        # Each pattern of two types is a statement of its own.
        patterns = (",".join(f"{n:b}").replace("0", "0.0") for n in range(STATEMENTS))
        server.sql(";".join(f"select {pattern}" for pattern in patterns))
        for _ in range(SESSIONS):
            connection = server.connect()
            sessions.callback(connection.close)
            connection.pgconn.send_query(b"select pg_sleep(600)")
        with serving(folder / "sampled.db", server.dsn(user="monitor")) as (_, sampler):
            query = "select pid from pg_stat_activity where usename = 'monitor' and state = 'idle'"
            [(backend,)] = wait_until(lambda: server.sql(query))
            time.sleep(2)
            before = [cpu_seconds(backend), cpu_seconds(sampler)]
            time.sleep(SECONDS)
            database = (cpu_seconds(backend) - before[0]) / SECONDS
            own = (cpu_seconds(sampler) - before[1]) / SECONDS
        count = server.value("select count(*) from pg_stat_statements")
    print(
        f"Sampling {SESSIONS} active sessions and {count:,} statements:"
        f" {database:.2%} of a core in PostgreSQL, {own:.2%} in cistern-insights"
    )
    return database < 0.01


def seconds_to_fetch(url: str) -> float:
    start = time.perf_counter()
    fetch(url)
    return time.perf_counter() - start


def measure_week(folder: Path) -> bool:
    """Returns whether every view of a full history is answered in under a second."""
    history = folder / "week.db"
    run([build_dir() / "bench/insights-fill-history", history])
    print(f"A week at {SESSIONS} active sessions: {history.stat().st_size / 1e6:,.0f} MB")
    slowest = 0.0
    with Postgres() as server, serving(history, server.dsn()) as (address, _):
        for query in "7d&by=wait", *(f"{span}&by=sql" for span in ("7d", "4d", "16h", "1h")):
            url = f"{address}api/overview?last={query}"
            median = statistics.median(seconds_to_fetch(url) for _ in range(5))
            print(f"  last={query:12}{median * 1000:6.0f} ms")
            slowest = max(slowest, median)
    return slowest < 1
