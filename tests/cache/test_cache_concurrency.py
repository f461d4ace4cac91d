"""Races between readers and writers, and processes killed in the middle of them."""

import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.system import wait_until

KILLS = int(os.environ.get("CISTERN_CACHE_KILLS", "50"))

BALANCES = """
    select (select sum(abalance) from pgbench_accounts),
           (select sum(tbalance) from pgbench_tellers),
           (select sum(bbalance) from pgbench_branches),
           (select sum(delta) from pgbench_history)"""


@pytest.mark.timeout(600)
def test_a_fill_never_overtakes_a_write(start_server):
    server = start_server({"shared_buffers": "512kB", "synchronous_commit": False})
    server.script(
        "create table t (id int, value int, padding text) with (fillfactor = 10)",
        "insert into t select id, 0, repeat('x', 700) from generate_series(1, 128) id",
    )
    update = "update t set value = value + 1"
    hits = "select tier_hits from cistern_cache_relations where relname = 't'"
    rounds = 400
    done = threading.Event()

    def read():
        # pg_prewarm reads past the buffer manager, and so past its locks.
        with server.connect() as connection:
            while not done.is_set():
                connection.execute("select pg_prewarm('t', 'read') from generate_series(1, 5)")

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            server.script(*[update] * rounds)
            # At that pace, on a slow disk, each page is written again before its copy leaves the
            # queue, and is never a hit. So the race goes on at the filler's pace.
            while rounds < 410 or server.value(hits) <= 1000:
                assert rounds < 500, "the readers get no hits"
                server.sql(update)
                server.settle()
                rounds += 1
        finally:
            done.set()
    for reader in readers:
        reader.result()
    stats = server.stats()
    assert stats.pages_verified > 1000
    assert (stats.verify_failures, stats.checksum_errors) == (0, 0)
    assert server.total() == 128 * rounds


def test_backends_that_wait_for_each_others_hits(warm_server):
    def scan():
        with warm_server.connect() as connection:
            return {connection.execute("select sum(value) from t").fetchone() for _ in range(30)}

    pool = ThreadPoolExecutor()
    scans = [pool.submit(scan) for _ in range(4)]
    pool.shutdown(wait=False)
    assert [future.result(timeout=90) for future in scans] == [{(20_000,)}] * 4


@contextmanager
def pgbench(server):
    command = [server.bin_dir / "pgbench", "-n", "-c", "3", "-T", "600", server.dsn()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def wait_for_transactions(server, count):
    with server.connect() as connection:
        query = "select pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        (start,) = connection.execute(query).fetchone()
        wait_until(lambda: connection.execute(query).fetchone()[0] > start + count, what="pgbench")


def choose_victim(server, chance):
    query = "select pid from pg_stat_activity where application_name = 'pgbench'"
    if chance.random() < 0.3:
        query = "select pid from pg_stat_activity where backend_type ~ 'checkpointer|writer'"
    return chance.choice(server.sql(query))[0]


def check_balances_until_verified(server):
    """How many of the reads so far were hits depends on how well the filler kept up."""

    def check():
        assert len(set(server.sql(BALANCES)[0])) == 1
        return server.stats().pages_verified > 1000

    wait_until(check, 120, "over 1000 pages to be verified")


@pytest.mark.timeout(600)
def test_resizes_under_pgbench(start_server):
    server = start_server({"cistern_cache.size": "12MB"}, initdb_args=["--data-checksums"])
    server.run("pgbench", "-i", "-q")
    with pgbench(server):
        for size in ("40MB", "5MB", "23MB", "0", "9MB", "64MB", "12MB"):
            wait_for_transactions(server, 50)
            server.sql("select sum(abalance) from pgbench_accounts")
            server.resize(size)
            assert len(set(server.sql(BALANCES)[0])) == 1
        check_balances_until_verified(server)
    stats = server.stats()
    assert (stats.verify_failures, stats.checksum_errors, stats.read_errors) == (0, 0, 0)


@pytest.mark.timeout(600)
def test_sigkills_under_pgbench(start_server):
    # The cache is smaller than the data, so that slots are reused all the time.
    server = start_server({"cistern_cache.size": "12MB"}, initdb_args=["--data-checksums"])
    server.run("pgbench", "-i", "-q")
    server.sql("create extension amcheck")
    chance = random.Random(1)
    for kill in range(KILLS):
        with pgbench(server):
            if chance.random() < 0.5:
                wait_for_transactions(server, 20)
                server.sql("checkpoint")
            wait_for_transactions(server, chance.randint(10, 100))
            if kill % 3 == 0:  # The kill may then fall into a resize.
                server.configure({"cistern_cache.size": f"{chance.randint(8, 14)}MB"})
                server.reload()
            if kill % 10 == 4:
                server.kill()
                server.start()
            else:
                server.crash_backend(choose_victim(server, chance))
        assert len(set(server.sql(BALANCES)[0])) == 1

    server.run("pg_amcheck", "--heapallindexed", "--parent-check")
    check_balances_until_verified(server)
    stats = server.stats()
    assert (stats.verify_failures, stats.checksum_errors) == (0, 0)
    assert "damaged" not in server.log()
