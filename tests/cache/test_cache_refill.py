"""The list of cached pages on storage, and the refill from it."""

import random
import shutil
import time

import pytest
from cache_server import PAGE, overwrite

from harness.system import as_server, wait_until

REFILLED = "cistern_cache has refilled"


def list_file(server):
    return server.data_dir / "cistern_cache.list"


def lose_disk(server, settings=None):
    server.stop()
    shutil.rmtree(server.cache_dir)
    server.configure(settings or {})
    server.start()


def assert_refilled(server):
    server.wait_for_log(REFILLED)
    stats = server.stats()
    assert stats.refill_progress is None and stats.pages_refilled >= server.pages("t")
    assert server.cached_pages("t") >= server.pages("t")


def test_a_disk_that_was_lost_at_a_stop_is_refilled(warm_server):
    lose_disk(warm_server)
    assert_refilled(warm_server)
    assert warm_server.total() == 20_000


def test_a_killed_postmaster_refills_from_an_old_list_with_no_old_page(warm_server):
    warm_server.make_table("dropped")
    warm_server.warm("dropped")
    warm_server.configure({"cistern_cache.list_interval": "50ms"})
    warm_server.reload()
    wait_until(list_file(warm_server).exists, what="the list")
    warm_server.configure({"cistern_cache.list_interval": 0})
    warm_server.reload()
    pages = warm_server.pages("t")
    warm_server.script("drop table dropped", "delete from t where id % 2 = 0", "checkpoint")
    warm_server.kill()
    warm_server.start().wait_for_log(REFILLED)
    assert warm_server.cached_pages("t") >= pages
    assert warm_server.total() == 10_000


def test_the_most_used_pages_come_first_and_at_the_set_rate(server):
    for table in ("before", "t", "after"):
        server.make_table(table)
        server.warm(table)
    pages = server.pages("t")
    server.read_blocks(random.Random(1).choices(range(pages), k=20 * pages))
    start = time.monotonic()
    lose_disk(server, {"cistern_cache.refill_rate": "2MB"})
    with server.connect() as connection:
        query = """select sum(used) filter (where relname = 't'), sum(used)
                   from cistern_cache_relations where relname in ('before', 't', 'after')"""

        def hot_table_is_in():
            hot, everything = connection.execute(query).fetchone()
            return hot and hot >= (pages - 32) * PAGE and everything

        assert wait_until(hot_table_is_in, what="the hot table") < 2 * pages * PAGE
    stats = server.stats()
    assert 0 < stats.refill_progress < 1
    assert stats.pages_refilled <= 256 * (time.monotonic() - start) + 64


def test_a_stop_during_a_refill_keeps_the_whole_list(warm_server):
    lose_disk(warm_server, {"cistern_cache.refill_rate": "8kB"})
    warm_server.configure({"cistern_cache.refill_rate": None})
    lose_disk(warm_server)
    assert_refilled(warm_server)


def test_a_reset_ends_a_refill(warm_server):
    lose_disk(warm_server, {"cistern_cache.refill_rate": "8kB"})
    wait_until(lambda: warm_server.stats().refill_progress is not None, what="the refill")
    warm_server.sql("select cistern_cache_reset()")
    assert warm_server.stats().refill_progress is None


@pytest.mark.parametrize("offset", [0, 24], ids=["header", "extents"])
def test_a_damaged_list_does_no_harm(warm_server, offset):
    warm_server.stop()
    file = list_file(warm_server)
    overwrite(file, random.Random(1).randbytes(file.stat().st_size - offset), offset)
    lose_disk(warm_server)
    if offset == 0:
        warm_server.wait_for_log("is damaged or has an unknown format")
    assert warm_server.total() == 20_000
    warm_server.warm()
    # No new list is saved during a refill.
    wait_until(lambda: warm_server.stats().refill_progress is None, what="the refill to end")
    lose_disk(warm_server)
    assert_refilled(warm_server)


def test_a_server_made_from_a_backup_fills_as_its_source_was(warm_server, start_standby):
    warm_server.restart()
    backup = warm_server.dir / "backup"
    warm_server.run("pg_basebackup", "-c", "fast", "-N", "-D", backup, **as_server())
    warm_server.run("pg_verifybackup", "--no-parse-wal", backup)
    assert_refilled(start_standby(warm_server))
