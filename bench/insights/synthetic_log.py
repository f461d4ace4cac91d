"""Writes a repeatable PostgreSQL log of a busy server whose clients connect for each request."""

import heapq
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

PREFIX = "%m [%p] %q%u@%d "
START_MS = 1_772_442_000_000


@dataclass
class Counts:
    connections: int = 0
    disconnections: int = 0
    failed_logins: int = 0


@dataclass(frozen=True, order=True)
class Client:
    pid: int
    user: str
    database: str
    host: str
    port: int
    application: str


Entry = tuple[int, Client, str, str]  # time in milliseconds, client, severity, message


@lru_cache(maxsize=4)
def second_text(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))


def stamp(ms: int) -> str:
    return f"{second_text(ms // 1000)}.{ms % 1000:03} UTC"


def as_stderr(ms: int, client: Client, severity: str, message: str) -> str:
    received = message.startswith("connection received")
    who = "[unknown]@[unknown]" if received else f"{client.user}@{client.database}"
    message = message.replace("\n", "\n\t")
    return f"{stamp(ms)} [{client.pid}] {who} {severity}:  {message}\n"


def as_csvlog(ms: int, client: Client, severity: str, message: str) -> str:
    message = message.replace('"', '""')
    return (
        f'{stamp(ms)},"{client.user}","{client.database}",{client.pid},'
        f'"{client.host}:{client.port}",69a55190.{client.pid:x},1,"idle",'
        f'{second_text(ms // 1000)} UTC,3/17,0,{severity},00000,"{message}",,,,,,,,,'
        f'"{client.application}","client backend",,0\n'
    )


def as_jsonlog(ms: int, client: Client, severity: str, message: str) -> str:
    return (
        f'{{"timestamp":"{stamp(ms)}","user":"{client.user}","dbname":"{client.database}",'
        f'"pid":{client.pid},"remote_host":"{client.host}","remote_port":{client.port},'
        f'"session_id":"69a55190.{client.pid:x}","line_num":1,"ps":"idle",'
        f'"session_start":"{second_text(ms // 1000)} UTC","txid":0,'
        f'"error_severity":"{severity}","message":{json.dumps(message)},'
        f'"backend_type":"client backend","query_id":0}}\n'
    )


FORMATS: dict[str, Callable[[int, Client, str, str], str]] = {
    "stderr": as_stderr,
    "csvlog": as_csvlog,
    "jsonlog": as_jsonlog,
}


def entries(counts: Counts) -> Iterator[Entry]:
    """About 200 logins a second. One in 100 fails, and one session in 10 logs a slow statement."""
    rng = random.Random(1)
    closing: list[tuple[int, int, Client]] = []
    now, pid = START_MS, 1000
    while True:
        now += rng.randrange(11)
        while closing and closing[0][0] <= now:
            end, ms, c = heapq.heappop(closing)
            counts.disconnections += 1
            yield end, c, "LOG", (
                f"disconnection: session time: 0:00:{ms // 1000:02}.{ms % 1000:03} "
                f"user={c.user} database={c.database} host={c.host} port={c.port}"
            )
        pid = pid + 1 if pid < 4_000_000 else 1000
        team = rng.choice(["shop", "shop", "shop", "billing", "search", "reports"])
        host = f"10.0.{rng.randrange(4)}.{rng.randrange(10, 26)}"
        c = Client(pid, f"{team}_app", team, host, rng.randrange(32768, 61000), f"{team}-web")
        yield now, c, "LOG", f"connection received: host={c.host} port={c.port}"
        if rng.random() < 0.01:
            counts.failed_logins += 1
            yield now, c, "FATAL", f'password authentication failed for user "{c.user}"'
            continue
        yield now, c, "LOG", (
            f'connection authenticated: identity="{c.user}" method=scram-sha-256 '
            "(/etc/postgresql/15/main/pg_hba.conf:97)"
        )
        counts.connections += 1
        yield now, c, "LOG", (
            f"connection authorized: user={c.user} database={c.database} "
            f"application_name={c.application}"
        )
        if rng.random() < 0.1:
            yield now, c, "LOG", (
                f"duration: {rng.uniform(10, 90):.3f} ms  statement: SELECT id, total\n"
                f"FROM orders WHERE customer_id = {rng.randrange(10**6)} ORDER BY id DESC"
            )
        ms = min(int(rng.lognormvariate(3.8, 1.1)) + 1, 59_999)
        heapq.heappush(closing, (now + ms, ms, c))


def write(path: Path, size: int, log_format: str = "stderr") -> Counts:
    """Writes at least `size` bytes, and returns what they hold."""
    counts = Counts()
    render = FORMATS[log_format]
    with path.open("w", encoding="ascii") as out:
        for entry in entries(counts):
            size -= out.write(render(*entry))
            if size <= 0:
                break
    return counts
