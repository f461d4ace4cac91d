"""Records concurrent writes and reads, and finds the reads that missed an acknowledged commit.

Each writer counts upwards in a row of its own, and each read takes all the rows. A read is stale if
it shows less than a writer had been told was committed by the time that the read was sent.
"""

import bisect
import itertools
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import psycopg

from harness.system import wait_until

SCHEMA = """create table register (writer text primary key, n int);
    create view registers as table register; grant all on register, registers to public"""
WRITE = "insert into register values (%s, %s) on conflict (writer) do update set n = excluded.n"
READ = "select writer, n from registers"
PAUSE = 0.004


class Read(NamedTuple):
    reader: str
    sent: float
    seen: dict


class History(ExitStack):
    """Its clients work until the `with` block ends."""

    def __init__(self):
        super().__init__()
        self.commits = defaultdict(list)  # By writer: when each was acknowledged, and its count.
        self.reads = []
        self._steps = {}
        self._work = []
        self._over = threading.Event()
        self._threads = self.enter_context(ThreadPoolExecutor(32))
        self.callback(self._over.set)

    def add_writer(self, name, dsn, synchronous):
        counts = itertools.count(1)
        options = f"-c synchronous_commit={'on' if synchronous else 'off'}"

        def write(connection):
            connection.execute(WRITE, [name, n := next(counts)])
            self.commits[name].append((time.monotonic(), n))

        self._start(name, write, psycopg.conninfo.make_conninfo(dsn, options=options), True)

    def add_reader(self, name, dsn, style):
        """Lone reads, `simple` or `prepared`, must never fail. A `transaction` may."""

        def read(connection):
            sent = time.monotonic()
            rows = connection.execute(READ, prepare=style == "prepared").fetchall()
            self.reads.append(Read(name, sent, dict(rows)))

        def transaction(connection):
            connection.read_only = True
            with connection.transaction():
                for _ in range(3):
                    read(connection)
                    time.sleep(PAUSE)

        in_transaction = style == "transaction"
        self._start(name, transaction if in_transaction else read, dsn, in_transaction)

    def _start(self, name, step, dsn, may_fail):
        def work():
            while not self._over.wait(PAUSE):
                try:
                    with psycopg.connect(dsn, autocommit=True) as connection:
                        while not self._over.wait(PAUSE):
                            step(connection)
                            self._steps[name] += 1
                except psycopg.OperationalError:
                    if not may_fail:
                        raise

        self._steps[name] = 0
        self._work.append(self._threads.submit(work))

    def run_for(self, steps):
        """Waits until every client has done that much more. Raises if one has failed."""
        goals = {name: done + steps for name, done in self._steps.items()}

        def is_done():
            for work in self._work:
                if work.done():
                    work.result()
            return all(self._steps[name] >= goal for name, goal in goals.items())

        wait_until(is_done, 120, "the clients to get on")

    def stale_reads(self, must_see=lambda reader, writer: True):
        """Each with the writer whose commit it missed, and that commit's count."""
        stale = []
        for read, (writer, commits) in itertools.product(self.reads, self.commits.items()):
            before = bisect.bisect(commits, (read.sent, 0))
            due = commits[before - 1][1] if before else 0
            if read.seen.get(writer, 0) < due and must_see(read.reader, writer):
                stale.append((read, writer, due))
        return stale
