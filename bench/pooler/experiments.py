"""The kinds of measurement. Each readies a pooler, then takes one slice whenever it has a turn."""

import itertools
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ContextManager, Protocol

from bench.pooler.pgbench import PASSWORD, USER, Load, Pgbench
from bench.pooler.stage import Contender, Stage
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
def _idle_clients(stage: Stage, pooler: Pooler, count: int, tls: bool = False) -> Iterator[None]:
    """They are spread over the pooler's databases. Each runs one query, and then stays silent."""

    def hold() -> None:
        context = stage.authority.context() if tls else None
        for _, name in zip(range(count), itertools.cycle(pooler.databases)):
            pooler.client(name, USER, PASSWORD, tls=context).query("select 1")
        child_end.send("connected")
        signal.pause()

    # In a process of their own, since one may not have the descriptors for every pooler's clients.
    parent_end, child_end = multiprocessing.Pipe()
    holder = multiprocessing.get_context("fork").Process(target=hold)
    holder.start()
    child_end.close()
    try:
        parent_end.recv()
        yield
    finally:
        holder.kill()
        holder.join()


@dataclass(frozen=True)
class Throughput:
    """pgbench, the pooler and the server on one core."""

    load: Load
    settings: Options = field(default_factory=dict)
    bytes_each: int = 0  # If set, CPU time is given by the byte and not by the transaction.
    idle_clients: int = 0
    extra_pools: int = 0

    def direct(self, stage: Stage) -> Turn | None:
        if self.load.clients > 100:
            return None

        def turn() -> Sample:
            sample = self._slice(stage, stage.server.port, lambda: 0)
            return {name: value for name, value in sample.items() if not name.startswith("cpu")}

        return turn

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        settings = {**(stage.tls_settings() if self.load.tls else {}), **self.settings}
        with stage.running(contender, settings, stage.core, self.extra_pools) as pooler:
            with _idle_clients(stage, pooler, self.idle_clients):
                yield lambda: self._slice(stage, pooler.port, pooler.cpu_seconds)

    def _slice(self, stage: Stage, port: int, cpu_clock: Callable[[], float]) -> Sample:
        with Pgbench(self.load, port, stage.core) as pgbench:
            pgbench.warm_up()
            start = time.time()
            rate, cpu = pgbench.measure(stage.seconds, cpu_clock)
            end = time.time()
        sample = {"rate": rate}
        sample |= {"cpu per byte": cpu / self.bytes_each} if self.bytes_each else {"cpu": cpu}
        if self.load.log_latency:
            sample["p99"] = pgbench.p99(start, end)
        return sample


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
