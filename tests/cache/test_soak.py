"""pgbench moves money through the pooler into a server with the cache, while both are disturbed.

    CISTERN_SOAK_SECONDS=60 scripts/test tests/cache/test_soak.py -m slow -rP

It runs for 20 minutes by default, at CISTERN_SOAK_RATE (100) transfers a second.
"""

import collections
import itertools
import os
import random
import statistics
import subprocess
import time
from contextlib import ExitStack

import psutil
import pytest

from harness.certificates import Authority
from harness.pooler import Pooler
from harness.postgres import pg_bin
from harness.system import wait_until

SECONDS = int(os.environ.get("CISTERN_SOAK_SECONDS", 1200))
RATE = int(os.environ.get("CISTERN_SOAK_RATE", 100))
ROUND_SECONDS = min(max(SECONDS // 24, 2), 10)
ACCOUNTS = 100_000  # 13 MB, against 1 MB of shared buffers.

SCHEMA = f"""
create table accounts as
  select id, 0 as balance, repeat('x', 90) as padding from generate_series(1, {ACCOUNTS}) id;
alter table accounts add primary key (id);
create table ledger (run int, client int, serial int, payer int, payee int, amount int);
create index on ledger (run)
"""
# The ledger gets its run from session state and its accounts from replies, so either one reaching
# the wrong client spoils the books. The lower id comes first, which rules out deadlocks.
TRANSFER = rf"""
\set serial :serial + 1
\set low random(1, {ACCOUNTS - 1})
\set high random(:low + 1, {ACCOUNTS})
\set amount random(-1000, 1000)
begin;
update accounts set balance = balance - :amount where id = :low returning id as payer \gset
\sleep 20 ms
update accounts set balance = balance + :amount where id = :high returning id as payee \gset
insert into ledger
  values (current_setting('soak.run')::int, :client_id, :serial, :payer, :payee, :amount);
commit;
"""
WRONG_BALANCES = """
select count(*) from accounts left join (
  select id, sum(change) as due
  from ledger, lateral (values (payer, -amount), (payee, amount)) entry (id, change) group by id
) books using (id) where balance <> coalesce(due, 0)
"""


class Run:
    """One pgbench. A client that loses its connection stays away, so each round has new ones."""

    def __init__(self, number, folder, dsn, *options):
        self.number = number
        self.log = folder / f"run{number}"
        command = [pg_bin() / "pgbench", "-n", "-f", folder / "transfer.sql", "-Dserial=0"]
        command += [f"-T{ROUND_SECONDS}", "--log", f"--log-prefix={self.log}", *options, dsn]
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "LC_ALL": "C", "PGOPTIONS": f"-c soak.run={number}"},
        )

    def finish(self, may_lose_clients):
        """For each client, whether each of its transfers was acknowledged, or else failed."""
        errors = self.process.communicate(timeout=120)[1]
        assert self.process.returncode in ((0, 2) if may_lose_clients else (0,)), errors
        assert "ERROR:" not in errors, errors
        lines = "".join(log.read_text() for log in self.log.parent.glob(f"{self.log.name}.*"))
        outcomes = collections.defaultdict(list)
        for line in lines.splitlines():
            client, _, latency, *_ = line.split()
            # A client that outlives a restart gets SQLSTATE 40001, and goes on to its next.
            assert latency != "failed" or may_lose_clients, line
            outcomes[int(client)].append(latency != "failed")
        return outcomes


class Soak:
    def __init__(self, server, pooler, folder):
        self.server, self.pooler, self.folder = server, pooler, folder
        self.chance = random.Random(1)
        self.numbers = itertools.count()
        self.acknowledged = {}  # By run, then by client.
        self.faults = collections.Counter()
        self.broken_runs = 0
        (folder / "transfer.sql").write_text(TRANSFER)

    def terminate_backends(self):
        self.server.sql(
            "select pg_terminate_backend(pid) from pg_stat_activity"
            " where backend_type = 'client backend' and pid <> pg_backend_pid()"
        )

    def kill_backend(self):
        [server, *_] = wait_until(lambda: self.pooler.show("SERVERS"))
        self.server.crash_backend(server["remote_pid"])

    def restart(self):
        self.server.restart(self.chance.choice(["fast", "immediate"]))

    def reload(self):
        """With a change that replaces every server connection."""
        self.pooler.databases["app"]["application_name"] = f"reload{self.faults['reload']}"
        self.pooler.reload()

    def upgrade(self):
        self.pooler.upgrade()

    def play_round(self, fault):
        # pgbench blocks to prepare or connect, which must not stop a client that holds a server.
        loads = [
            ("disable", "-c8", "-j8", "-Mprepared", f"-R{RATE * 0.6}"),
            ("require", "-c4", "-Mextended", f"-R{RATE * 0.3}"),
            ("disable", "-c2", "-j2", "--connect", f"-R{RATE * 0.1}"),
        ]
        with ExitStack() as stack:
            runs = []
            for sslmode, *options in loads:
                dsn = self.pooler.dsn(sslmode=sslmode, password="sesame")
                runs.append(Run(next(self.numbers), self.folder, dsn, *options))
                stack.callback(runs[-1].process.kill)
            time.sleep(ROUND_SECONDS * self.chance.uniform(0.25, 0.6))
            fault()
            self.faults[fault.__name__] += 1
            for run in runs:
                self.acknowledged[run.number] = run.finish(fault not in (self.reload, self.upgrade))
                self.broken_runs += run.process.returncode != 0
                self.check_commits(run.number)
            assert any(self.commits(run.number) for run in runs), "a round made no progress"

    def commits(self, run):
        return sum(map(sum, self.acknowledged[run].values()))

    def check_commits(self, run):
        """Each is there once, and none that failed. One more may be, whose reply was cut off."""
        query = "select client, array_agg(serial order by serial) from ledger where run = %s"
        found = dict(self.server.sql(query + " group by client", [run]))
        for client in {*found, *self.acknowledged[run]}:
            outcomes = self.acknowledged[run][client]
            serials = [serial for serial, committed in enumerate(outcomes, 1) if committed]
            assert found.get(client, []) in (serials, [*serials, len(outcomes) + 1]), (run, client)

    def footprint(self):
        """The pooler's memory, and its descriptors other than those of servers, between rounds."""
        self.pooler.wait_for("CLIENTS", 0, database="app")
        descriptors = psutil.Process(self.pooler.pid).num_fds()
        return self.pooler.memory(), descriptors - len(self.pooler.show("SERVERS"))


def first_and_last_quarter(samples):
    size = max(len(samples) // 4, 1)
    return statistics.median_low(samples[:size]), statistics.median_low(samples[-size:])


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
def test_transfers_survive_faults_and_the_pooler_does_not_grow(start_server, tmp_path):
    server = start_server()
    server.sql(SCHEMA)
    pooler = Pooler(
        {"pool_mode": "transaction", "default_pool_size": 4, "auth_type": "scram-sha-256"},
        {"app": {"host": server.host, "port": server.port, "dbname": "postgres"}},
        passwords={"postgres": "sesame"},
    )
    pooler.settings |= Authority(pooler.dir).issue().settings("client")
    pooler.settings |= {"client_tls_sslmode": "allow", "log_connections": 0, "workers": 2}
    pooler.write_config()
    with pooler:
        soak = Soak(server, pooler, tmp_path)
        faults = [soak.terminate_backends, soak.kill_backend, soak.restart, soak.reload]
        memory, descriptors, hits = [], [], []

        def play(faults, seconds):
            end = time.monotonic() + seconds
            for count, fault in enumerate(itertools.cycle(faults)):
                if count >= len(faults) and time.monotonic() >= end:
                    return
                soak.play_round(fault)
                for samples, sample in zip((memory, descriptors), soak.footprint()):
                    samples.append(sample)
                hits.append(server.stats().tier_hits)

        # An upgrade would hide a leak of memory, so one process lives through the second half.
        play([soak.upgrade, *faults], SECONDS / 2)
        memory.clear()
        play(faults, SECONDS / 2)
        assert all(old.poll() == 0 for old in pooler.predecessors)

    for run in soak.acknowledged:  # A later crash must not have lost any.
        soak.check_commits(run)
    assert server.value("select sum(balance) from accounts") == 0
    assert server.value(WRONG_BALANCES) == 0
    commits = sum(map(soak.commits, soak.acknowledged))
    failed = sum(each.count(False) for run in soak.acknowledged.values() for each in run.values())
    print("resident kB after each round:", *(size >> 10 for size in memory))
    memory, descriptors = map(first_and_last_quarter, (memory, descriptors))
    print(f"{commits} commits, {failed} failed; {soak.broken_runs} runs lost a client")
    print("faults:", dict(soak.faults))
    print(f"resident bytes {memory}, descriptors {descriptors}, in the first and last quarter")
    assert soak.broken_runs > 0 and max(hits) > 0, "the faults or the cache were not reached"
    assert memory[1] <= memory[0] + (1 << 20)
    assert descriptors[1] <= descriptors[0]
