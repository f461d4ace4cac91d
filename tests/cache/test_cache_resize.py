"""A new cistern_cache.size, on a reload or at a start."""

import random

import pytest
from cache_server import RESIZED

MEGABYTE = 1 << 20


def megabytes_on_disk(server):
    return sum(file.stat().st_blocks * 512 for file in server.folder.glob("pages*")) // MEGABYTE


def assert_kept(server, size):
    stats = server.stats()
    assert (stats.state, stats.size, stats.resize_progress) == ("on", size * MEGABYTE, None)
    assert megabytes_on_disk(server) == size
    assert server.cached_pages("t") >= server.pages("t")
    assert server.hits_in(server.total) > 0.5 * server.pages("t")
    assert server.stats().pages_refilled == 0
    assert "damaged" not in server.log() and "WARNING" not in server.log()


@pytest.mark.parametrize("size", [16, 200])
def test_a_reload_keeps_the_pages(warm_server, size):
    with warm_server.connect() as older:
        warm_server.resize(size)
        plan = older.execute("explain (analyze, buffers) table t").fetchall()
        assert "storage read=0" in str(plan)
    assert_kept(warm_server, size)
    warm_server.restart()
    assert_kept(warm_server, size)


@pytest.mark.parametrize("size", [16, 200])
def test_a_start_keeps_the_pages(warm_server, size):
    warm_server.stop()
    warm_server.configure({"cistern_cache.size": size})
    warm_server.start().wait_for_log(RESIZED)
    assert_kept(warm_server, size)


def test_a_smaller_cache_keeps_the_pages_that_are_used_most(warm_server):
    warm_server.make_table("large", rows=200_000)
    warm_server.warm("large")
    pages = warm_server.pages("t")
    warm_server.read_blocks(random.Random(1).sample(range(pages), pages) * 3)
    warm_server.resize("8MB")
    stats = warm_server.stats()
    assert stats.used > 0.95 * stats.size
    assert warm_server.cached_pages("t") > 0.95 * pages
    assert warm_server.total("large") == 200_000


def test_zero_turns_the_cache_off_until_it_gets_a_size_again(warm_server):
    warm_server.resize(0)
    stats = warm_server.stats()
    assert (stats.state, stats.problem, stats.used) == ("off", "cistern_cache.size is 0", 0)
    assert megabytes_on_disk(warm_server) == 0
    warm_server.sql("update t set value = 2")
    for restart in (False, True):
        if restart:
            warm_server.resize(0)
            warm_server.restart()
        warm_server.resize("32MB")
        warm_server.warm()
        assert warm_server.hits_in(warm_server.total) > 0
        assert warm_server.total() == 40_000


def test_a_size_that_cannot_be_had_changes_nothing(warm_server):
    warm_server.configure({"cistern_cache.size": "1000TB"})
    warm_server.reload()
    warm_server.wait_for_log("cistern_cache stays at 64 MB")
    warm_server.restart()
    assert warm_server.stats().size == 64 * MEGABYTE
    assert warm_server.cached_pages("t") >= warm_server.pages("t")
