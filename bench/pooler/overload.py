"""More work than the database can take: what sizing, fairness and shedding make of it."""

import random
import selectors
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench.pooler.experiments import Sample, Turn
from bench.pooler.pgbench import PASSWORD, USER, Load, Pgbench
from bench.pooler.stage import Contender, Stage
from harness.client import Client
from harness.pooler import Pooler

SLICES = 3  # These loads are slow, so each is measured for so many times a slice's length.


@dataclass(frozen=True)
class ChangeOfLoad:
    """The rate of `load`, from some seconds after it has taken the place of `before`.

    A pool of a fixed size has nothing to learn, and so gets only `load`.
    """

    before: Load
    load: Load
    instances: int = 1  # Poolers on the one server, which share the clients.
    settling: int = 8

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with ExitStack() as stack:
            poolers = [
                stack.enter_context(stage.running(contender, {}, stage.core))
                for _ in range(self.instances)
            ]
            yield lambda: self._slice(stage, poolers)

    def _slice(self, stage: Stage, poolers: Sequence[Pooler]) -> Sample:
        learns = poolers[0].settings["default_pool_size"] == "auto"
        if learns:
            self._run(stage, poolers, self.before, self.settling, 0)
        stage.server.sql("vacuum pgbench_branches, pgbench_tellers")
        seconds = SLICES * stage.seconds
        rate = self._run(stage, poolers, self.load, self.settling if learns else 2, seconds)
        sizes = (pooler.show("DATABASES", name="postgres")[0]["pool_size"] for pooler in poolers)
        return {"rate": rate, "size": sum(sizes)}

    def _run(
        self, stage: Stage, poolers: Sequence[Pooler], load: Load, skipped: int, measured: int
    ) -> float:
        load = replace(load, clients=load.clients // len(poolers))
        with ExitStack() as stack:
            runs = [stack.enter_context(Pgbench(load, each.port, stage.core)) for each in poolers]
            for run in runs * skipped:
                run.next_report()
            rates = [run.measure(measured, time.time)[0] for run in runs if measured]
        return sum(rates)


@dataclass(frozen=True)
class NoisyNeighbour:
    """The p99 of `short`, and the rate of `batch`, which could fill the pool by itself."""

    short: Load
    batch: Load

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, {}, stage.core) as pooler:
            yield lambda: self._slice(stage, pooler)

    def _slice(self, stage: Stage, pooler: Pooler) -> Sample:
        with Pgbench(self.batch, pooler.port, stage.core) as batch:
            batch.warm_up()
            with Pgbench(replace(self.short, log_latency=True), pooler.port, stage.core) as short:
                batch.measure(2, time.time)
                start = time.time()
                rate, _ = batch.measure(SLICES * stage.seconds, time.time)
                end = time.time()
        return {"p99": short.p99(start, end), "rate": rate}


@dataclass(frozen=True)
class OpenLoad:
    """Requests that arrive at random, at a multiple of the peak rate, whatever becomes of them.

    With no multiple, it is that peak: as many requests at once as the pool has servers. pgbench
    stops at an error, so the load comes from this process. Latency counts from when one was due.
    """

    sql: str
    max_wait: float
    multiple: float = 0
    clients: int = 600

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, {}, stage.core) as pooler:
            pooler.classes["all"] = {"max_wait": self.max_wait}
            pooler.reload()
            clients = [pooler.client("postgres", USER, PASSWORD) for _ in range(self.clients)]
            size = int(str(pooler.settings["default_pool_size"]))

            def turn() -> Sample:
                seconds = SLICES * stage.seconds
                peak = self._offer(clients[:size], 0, 1 if self.multiple else seconds)
                rate = self.multiple * peak["rate"]
                return self._offer(clients, rate, seconds) if rate else peak

            yield turn

    def _offer(self, clients: Sequence[Client], rate: float, seconds: int) -> Sample:
        """With no rate, each client asks again at once. The first second is not measured."""
        idle, shed = deque(clients), 0
        served: list[float] = []
        due = time.monotonic()
        start, end = due + 1, due + 1 + seconds
        with selectors.DefaultSelector() as busy:
            while (now := time.monotonic()) < end or busy.get_map():
                while idle and now < end and (due <= now or not rate):
                    client = idle.popleft()
                    client.begin(self.sql)
                    busy.register(client.socket, selectors.EVENT_READ, (client, min(due, now)))
                    due = due + random.expovariate(rate) if rate else end
                for key, _ in busy.select(0.001):
                    client, asked = busy.unregister(key.fileobj).data
                    error = client.reply().error
                    if error and error.sqlstate != "53000":
                        raise error
                    idle.append(client)
                    if start <= (answered := time.monotonic()) < end:
                        shed += bool(error)
                        served += [] if error else [answered - asked]
        p99 = sorted(served)[len(served) * 99 // 100]
        return {"p99": p99, "rate": len(served) / seconds, "shed": shed / seconds}
