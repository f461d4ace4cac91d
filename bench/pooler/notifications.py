"""What a burst of notifications costs a client that has nothing to do with it."""

import os
import selectors
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection

from bench.pooler.experiments import Sample, Turn, child_process
from bench.pooler.pgbench import PASSWORD, USER
from bench.pooler.stage import Contender, Stage, on_core
from harness.client import Client
from harness.pooler import Pooler

BURST = "select count(pg_notify('news', to_char(n, 'FM00000'))) from generate_series(1, {}) n"
NOTIFICATION_BYTES = len(b"A" + b"size" + b"from" + b"news\0" + b"00001\0")
QUERY_INTERVAL = 0.005


@dataclass(frozen=True)
class NotificationBurst:
    """A slice lasts until every listener has read the burst. The pooler has a core to itself."""

    listeners: int
    notifications: int

    def direct(self, stage: Stage) -> None:
        return None

    @contextmanager
    def pooled(self, stage: Stage, contender: Contender) -> Iterator[Turn]:
        with stage.running(contender, {}, stage.spare_core, extra_pools=1) as pooler:
            with child_process(lambda parent: self._listen(stage, pooler, parent)) as listeners:
                bystander = pooler.client("pool0", USER, PASSWORD)
                yield lambda: self._slice(stage, bystander, listeners)

    def _listen(self, stage: Stage, pooler: Pooler, parent: Connection) -> None:
        os.sched_setaffinity(0, {stage.core})
        sender = pooler.client("postgres", USER, PASSWORD)
        selector = selectors.DefaultSelector()
        for _ in range(self.listeners):
            client = pooler.client("postgres", USER, PASSWORD)
            client.query("listen news")
            selector.register(client.socket, selectors.EVENT_READ)
        os.nice(19)  # So that the bystander waits for the pooler, and not for its own core.
        parent.send("listening")
        while parent.recv():
            sender.query(BURST.format(self.notifications))
            unread = self.listeners * self.notifications * NOTIFICATION_BYTES
            while unread > 0:
                for key, _ in selector.select():
                    if not (data := os.read(key.fd, 1 << 18)):
                        raise ConnectionError("a listener was disconnected")
                    unread -= len(data)
            parent.send("read")

    def _slice(self, stage: Stage, bystander: Client, listeners: Connection) -> Sample:
        """Latency counts from when a query was due, so a stall counts for all that it delays."""
        latencies = []
        with on_core(stage.core):
            due = time.monotonic()
            earliest_end = due + stage.seconds
            listeners.send("go")
            while not listeners.poll() or (not self.notifications and due < earliest_end):
                time.sleep(max(due - time.monotonic(), 0))
                bystander.query("select 1")
                latencies.append(time.monotonic() - due)
                due += QUERY_INTERVAL
            end = time.monotonic()
            while due < end:
                latencies.append(end - due)
                due += QUERY_INTERVAL
        listeners.recv()
        return {"p99": sorted(latencies)[len(latencies) * 99 // 100]}
