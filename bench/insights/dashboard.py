"""What `serve` costs the database, and how long a week of history takes to answer."""

import json
import statistics
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from harness.postgres import Postgres
from harness.system import build_dir, run, wait_until

from bench.insights.programs import cpu_seconds, fetch, serving

SESSIONS = 100
BLOCKED = 500
STATEMENTS = 4000
SECONDS = 30
BUSIEST = "SELECT id, total FROM orders_0 WHERE id = ?"

VIEWS = [
    "7d&by=wait",
    *(f"{span}&by=sql" for span in ("7d", "66h", "16h", "1h")),
    "7d&by=sql&user=user_3&application=service_2",
    *(f"{span}&by=sql&database=db_0" for span in ("7d", "66h", "16h", "100m")),
    *(f"{span}&sql={quote(BUSIEST)}" for span in ("7d", "66h", "3h")),
    "7d&tag=route%3D/0",
    "66h&by=sql&database=db_0&compare=1",
]


def sampling_cost(history: Path, title: str, count: int, statement: str) -> bool:
    """Returns whether sampling takes under 1% of one of the server's cores."""
    settings = {"max_connections": count + 20, "shared_preload_libraries": "pg_stat_statements"}
    with Postgres(settings) as server, ExitStack() as sessions:
        server.sql("create role monitor login in role pg_monitor")
        server.sql("create extension pg_stat_statements")
        # Each pattern of two types is a statement of its own.
        patterns = (",".join(f"{n:b}").replace("0", "0.0") for n in range(STATEMENTS))
        server.sql(";".join(f"select {pattern}" for pattern in patterns))
        server.sql("create table hot (n int primary key); insert into hot values (1)")
        connections = [server.connect() for _ in range(count + 1)]
        for connection in connections:
            sessions.callback(connection.close)
        connections[0].execute("begin; update hot set n = 1")
        for connection in connections[1:]:
            connection.pgconn.send_query(statement.encode())
        with serving(history, server.dsn(user="monitor")) as (link, sampler):
            query = "select pid from pg_stat_activity where usename = 'monitor' and state = 'idle'"
            [(backend,)] = wait_until(lambda: server.sql(query))
            time.sleep(2)
            before = [cpu_seconds(backend), cpu_seconds(sampler)]
            time.sleep(SECONDS)
            database = (cpu_seconds(backend) - before[0]) / SECONDS
            own = (cpu_seconds(sampler) - before[1]) / SECONDS
            findings = json.loads(fetch(link, "api/overview"))["findings"]
    print(
        f"Sampling {count} {title} and {STATEMENTS:,} statements:"
        f" {database:.2%} of a core in PostgreSQL, {own:.2%} in cistern-insights"
    )
    for finding in findings:
        print(f"  It found: {finding['title']}")
    return database < 0.01


def measure_sampling(folder: Path) -> bool:
    active = sampling_cost(folder / "a.db", "active sessions", SESSIONS, "select pg_sleep(600)")
    blocked = sampling_cost(folder / "b.db", "blocked sessions", BLOCKED, "update hot set n = 1")
    return active and blocked


def seconds_to_fetch(link: str, pid: int, path: str) -> tuple[float, float]:
    """On the clock, and of the dashboard's CPU time."""
    start, cpu = time.perf_counter(), cpu_seconds(pid)
    fetch(link, path)
    return time.perf_counter() - start, cpu_seconds(pid) - cpu


def measure_week(folder: Path) -> bool:
    """Returns whether a full history fits in 1 GB, and answers every view in under a second."""
    history = folder / "week.db"
    run([build_dir() / "bench/insights-fill-history", history], timeout=1200)
    size = history.stat().st_size
    print(f"A week at {SESSIONS} active sessions: {size / 1e6:,.0f} MB")
    slowest = 0.0
    with Postgres() as server, serving(history, server.dsn()) as (link, pid):
        for view in VIEWS:
            runs = [seconds_to_fetch(link, pid, f"api/overview?last={view}") for _ in range(5)]
            median = statistics.median(elapsed for elapsed, _ in runs)
            cpu = statistics.median(used for _, used in runs)
            print(f"  last={view:46.44}{median * 1000:6.0f} ms{cpu * 1000:6.0f} ms of CPU")
            slowest = max(slowest, median)
    return slowest < 1 and size <= 1e9
