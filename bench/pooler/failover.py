"""How long after a promotion a waiting client's write succeeds."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness.client import Client, ServerError
from harness.pooler import Pooler
from harness.postgres import Postgres
from harness.replicas import catch_up, host_list, replicated

TITLE = "From a standby's promotion to the first write, with default settings"
GOAL = 0.5

# The old writer is killed first, or is left running so that only the routine check can tell.
CASES = {"Writer killed": True, "Writer still up": False}


def _promote(standby: Postgres) -> float:
    """Returns the last moment at which it was known to be in recovery, which flatters nobody."""
    with standby.connect() as connection:
        moment = time.monotonic()
        connection.execute("select pg_promote(wait => false)")
        while True:
            asked = time.monotonic()
            if connection.execute("select pg_is_in_recovery()").fetchone() == (False,):
                return moment
            moment = asked
            time.sleep(0.001)


def _first_write(client: Client, server: Postgres) -> float:
    """Writes until the server has one, and returns when that was acknowledged."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            port = client.value("insert into t values (1) returning inet_server_port()")
            if port == str(server.port):
                return time.monotonic()
        except ServerError:  # It was in flight to the old writer.
            client.close()
            client = Client(client.address).login("postgres", "app")
        time.sleep(0.002)
    raise TimeoutError("no write reached the new writer")


def _delay(kill: bool) -> float:
    with replicated(1) as (old, new), ThreadPoolExecutor(1) as writer:
        old.sql("create table t (n int)")
        catch_up(old, new)
        databases = {"app": host_list([old, new], "read-write")}
        with Pooler({"pool_mode": "transaction"}, databases) as pooler:
            client = pooler.client()
            if kill:
                old.kill()
            written = writer.submit(_first_write, client, new)
            time.sleep(0.3 + random.random() / 5)  # Out of step with the checks.
            promoted = _promote(new)
            return written.result() - promoted


def report(rounds: int) -> str:
    lines = [f"| Of {rounds} rounds | Median, ms | Worst, ms |", "| --- | --- | --- |"]
    worst = 0.0
    for name, kill in CASES.items():
        delays = [_delay(kill) for _ in range(rounds)]
        worst = max(worst, *delays)
        median = statistics.median(delays)
        lines.append(f"| {name} | {median * 1e3:.0f} | {max(delays) * 1e3:.0f} |")
    verdict = f"Goal: delay ≤ {GOAL} s: {worst:.3f}, {'met' if worst <= GOAL else 'MISSED'}"
    return "\n".join([*lines, "", verdict])
