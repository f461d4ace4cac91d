"""The kinds of measurement. Each readies a pooler, then takes one slice whenever it has a turn."""

import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import ContextManager, Protocol

from bench.pooler.pgbench import PASSWORD, USER, Load, Pgbench
from bench.pooler.stage import Contender, Stage
from harness.monitoring import fetch, metrics_address
from harness.pooler import Options, Pooler

# Figures by name, in seconds, bytes and events a second. report.py says how each is shown.
Sample = dict[str, float]
Turn = Callable[[], Sample]


class Experiment(Protocol):
    def direct(self, stage: Stage) -> Turn | None:
        """The same work without a pooler, if there is such a thing."""

    def pooled(self, stage: Stage, contender: Contender) -> ContextManager[Turn]:
        """The work through a pooler, which runs for as long as the context is open."""


@contextmanager
def child_process(main: Callable[[Connection], None]) -> Iterator[Connection]:
    """Runs `main` in a process of its own, and waits for its first word.

    One process may not have the descriptors for every pooler's clients.
    """
    parent_end, child_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=main, args=[child_end])
    process.start()
    child_end.close()
    try:
        parent_end.recv()
        yield parent_end
    finally:
        process.kill()
        process.join()


def _idle_clients(
    stage: Stage, pooler: Pooler, count: int, tls: bool = False
) -> ContextManager[object]:
    """Each runs one query, and then stays silent."""

    def hold(parent: Connection) -> None:
        context = stage.authority.context() if tls else None
        for _ in range(count):
            pooler.client("postgres", USER, PASSWORD, tls=context).query("select 1")
        parent.send("connected")
        signal.pause()

    return child_process(hold)


@dataclass(frozen=True)
class Throughput:
    """pgbench, the pooler and the server on one core."""

    load: Load
    settings: Options = field(default_factory=dict)
    bytes_each: int = 0  # If set, CPU time is given by the byte and not by the transaction.
    idle_clients: int = 0
    setup: str = ""  # SQL that each contender's start runs.

    def direct(self, stage: Stage) -> Turn | None:
        # The server asks for no password, so it cannot stand beside a pooler that does.
        if self.load.clients > 100 or "auth_type" in self.settings:
            return None

        def turn() -> Sample:
            sample = self._slice(stage, stage.server.port, lambda: 0)
            return {name: value for name, value in sample.items() if not name.startswith("cpu")}

        return turn

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        settings = {**(stage.tls_settings() if self.load.tls else {}), **self.settings}
        if self.setup:
            stage.server.sql(self.setup)
        with stage.running(contender, settings, stage.core) as pooler:
            with _idle_clients(stage, pooler, self.idle_clients):
                yield lambda: self._slice(stage, pooler.port, pooler.cpu_seconds)

    def _slice(self, stage: Stage, port: int, cpu_clock: Callable[[], float]) -> Sample:
        with Pgbench(self.load, port, stage.core) as pgbench:
            pgbench.warm_up()
            start, server_cpu = time.time(), stage.server_cpu_seconds()
            rate, cpu = pgbench.measure(stage.seconds, cpu_clock)
            end, server_cpu = time.time(), stage.server_cpu_seconds() - server_cpu
        sample = {"rate": rate}
        if self.setup:
            sample["server cpu"] = server_cpu / (rate * (end - start))
        sample |= {"cpu per byte": cpu / self.bytes_each} if self.bytes_each else {"cpu": cpu}
        if self.load.log_latency:
            sample["p99"] = pgbench.p99(start, end)
        return sample


@dataclass(frozen=True)
class TakingTurns:
    """Every client and every pool does work: `select 1`, from some clients at a time, in rotation.

    pgbench cannot spread its clients over databases, so the load comes from a child process.
    """

    clients: int
    pools: int = 1
    at_once: int = 16
    settings: Options = field(default_factory=dict)

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, self.settings, stage.core, self.pools - 1) as pooler:
            with child_process(lambda parent: self._serve(stage, pooler, parent)) as child:

                def turn() -> Sample:
                    child.send("go")
                    return {"cpu": child.recv()}

                yield turn

    def _serve(self, stage: Stage, pooler: Pooler, parent: Connection) -> None:
        names = itertools.islice(itertools.cycle(pooler.databases), self.clients)
        rotation = itertools.cycle([pooler.client(name, USER, PASSWORD) for name in names])

        def work(seconds: float) -> int:
            end, done = time.monotonic() + seconds, 0
            while time.monotonic() < end or done < self.clients:
                batch = list(itertools.islice(rotation, self.at_once))
                for client in batch:
                    client.begin("select 1")
                done += len([client.reply().checked() for client in batch])
            return done

        os.sched_setaffinity(0, {stage.core})
        parent.send("connected")
        while parent.recv():
            work(0.3)
            before = pooler.cpu_seconds()
            done = work(stage.seconds)
            parent.send((pooler.cpu_seconds() - before) / done)


@dataclass(frozen=True)
class CrossThread:
    """What workers do to each other, counted. These counts limit scaling over many cores."""

    load: Load

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, {}, stage.spare_core) as pooler:
            yield lambda: self._slice(stage, pooler)

    def _slice(self, stage: Stage, pooler: Pooler) -> Sample:
        def total(table: str, column: str) -> int:
            return sum(int(row[column]) for row in pooler.show(table))

        def counts() -> list[int]:
            columns = ["total_messages", "total_pool_locks"]
            return [total("STATS", "total_xact_count"), *(total("WORKERS", c) for c in columns)]

        with Pgbench(self.load, pooler.port, stage.core) as pgbench:
            pgbench.warm_up()
            before = counts()
            time.sleep(stage.seconds)
            transactions, messages, locks = (b - a for a, b in zip(before, counts()))
        return {"messages": messages / transactions, "locks": locks / transactions}


@dataclass(frozen=True)
class LoginStorm:
    """Steady clients beside many that only log in. The pooler has a core to itself."""

    steady: Load
    logins: Load
    settings: Options = field(default_factory=dict)

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        settings = {**stage.tls_settings(), **self.settings}
        with stage.running(contender, settings, stage.spare_core) as pooler:
            yield lambda: self._slice(stage, pooler)

    def _slice(self, stage: Stage, pooler: Pooler) -> Sample:
        with Pgbench(replace(self.steady, log_latency=True), pooler.port, stage.core) as steady:
            steady.warm_up()
            # Niced, so that the steady clients wait for the pooler and not for their own core.
            with Pgbench(self.logins, pooler.port, stage.core, niceness=19) as storm:
                storm.warm_up()
                start = time.time()
                rate, cpu = storm.measure(2 * stage.seconds, pooler.cpu_seconds)
                end = time.time()
        return {"p99": steady.p99(start, end), "rate": rate, "cpu": cpu}


@dataclass(frozen=True)
class IdleClients:
    """What clients cost while they say nothing: resident memory, and CPU time."""

    count: int
    tls: bool = False

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        settings = stage.tls_settings() if self.tls else {}
        with stage.running(contender, settings, stage.core) as pooler:
            with _idle_clients(stage, pooler, 10, self.tls):  # What is paid once is paid now.
                before = pooler.memory()
                with _idle_clients(stage, pooler, self.count, self.tls):
                    yield lambda: self._slice(stage, pooler, before)

    def _slice(self, stage: Stage, pooler: Pooler, memory_before: int) -> Sample:
        cpu_before = pooler.cpu_seconds()
        time.sleep(stage.seconds)
        return {
            "memory": (pooler.memory() - memory_before) / self.count,
            "idle cpu": (pooler.cpu_seconds() - cpu_before) / stage.seconds,
        }


@dataclass(frozen=True)
class Scrapes:
    """What a scrape of the metrics costs, while so many clients are connected."""

    clients: int

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        address = metrics_address()
        with stage.running(contender, {"metrics_listen": address}, stage.core) as pooler:
            with _idle_clients(stage, pooler, self.clients):
                yield lambda: self._slice(stage, pooler, address)

    def _slice(self, stage: Stage, pooler: Pooler, address: str) -> Sample:
        cpu_before, scrapes = pooler.cpu_seconds(), 200 * stage.seconds
        for _ in range(scrapes):
            if (status := fetch(address, "/metrics")[0]) != 200:
                raise RuntimeError(f"a scrape failed with status {status}")
        return {"cpu": (pooler.cpu_seconds() - cpu_before) / scrapes}
