"""What comes into the cache, and what is served from it."""

import os
import random

import psycopg
import pytest
from cache_server import PAGE, STALE, evict_from_os_cache, overwrite

from harness.system import as_server, wait_until


def test_pages_that_were_read_become_hits(server):
    server.make_table()
    server.sql("select cistern_cache_reset()")
    assert server.cached_pages("t") == 0
    for _ in range(2):  # Under io_uring a page comes in at its second miss.
        assert server.total() == 20_000
        server.settle()
    assert server.hits_in(server.total) > server.pages("t") / 2
    assert server.stats().pages_verified > server.pages("t") / 2


def test_pages_that_were_written_stay_cached(warm_server):
    warm_server.script("update t set value = 2", "checkpoint")
    assert warm_server.cached_pages("t") > 0.9 * warm_server.pages("t")
    assert warm_server.total() == 40_000


def test_verify_mode_notices_a_page_changed_from_outside(warm_server):
    warm_server.expects_stale_pages = True
    overwrite(warm_server.file_of("t"), b"y", 101 * PAGE - 20)
    warm_server.sql("select pg_prewarm('t', 'read')")
    assert warm_server.stats().verify_failures == 1
    warm_server.wait_for_log(STALE)


def test_the_os_page_cache_is_asked_first(start_server):
    server = start_server({"cistern_cache.verify": False})
    server.make_table()
    server.warm()
    file = server.file_of("t")
    reads = "select tier_hits, os_cache_reads from cistern_cache_relations where relname = 't'"

    def read_table():
        server.script("select cistern_cache_reset_stats()", "select pg_prewarm('t', 'read')")
        return server.row(reads)

    file.read_bytes()
    assert read_table() == (0, server.pages("t"))
    evict_from_os_cache(file)
    if not read_table().tier_hits and os.statvfs(file).f_fsid == os.statvfs("/dev/shm").f_fsid:
        pytest.skip("the temporary folder is in memory")
    # The filler's own reads, which time storage, bring a few pages into memory for a moment.
    all_hits = (server.pages("t"), 0)
    wait_until(lambda: evict_from_os_cache(file) or read_table() == all_hits, what="only hits")


def test_a_file_that_leaves_the_os_cache_is_served_again(start_server):
    server = start_server({"cistern_cache.verify": False})
    server.make_table(rows=100_000)
    server.warm()
    blocks = random.Random(1).sample(range(server.pages("t")), 1000)
    server.file_of("t").read_bytes()
    assert server.hits_in(lambda: server.read_blocks(blocks * 5)) < 20  # The catalogs'.
    evict_from_os_cache(server.file_of("t"))
    assert server.hits_in(lambda: server.read_blocks(blocks)) > 900


def test_reads_from_memory_are_all_counted_once_their_session_ends(start_server):
    server = start_server({"cistern_cache.verify": False})
    server.make_table()
    server.file_of("t").read_bytes()
    server.sql("select cistern_cache_reset_stats()")
    server.read_blocks([300, 200, 100] * 1000)
    query = "select tier_hits + storage_reads from cistern_cache_relations where relname = 't'"
    wait_until(lambda: server.value(query) == 3000, what="the last reads to be counted")


@pytest.mark.parametrize("step", [1, 2, 7, 50])
def test_pages_that_are_fetched_ahead_are_hits(start_server, step):
    server = start_server({"effective_io_concurrency": 100, "enable_indexscan": False})
    server.make_table(rows=200_000)
    server.script("create index on t (id)", "checkpoint")
    server.warm()
    ids = list(range(1, 200_000, 60 * step))
    query = "select sum(id), sum(value) from t where id = any(%s::int[])"
    options = "-c enable_seqscan=off"
    assert "Bitmap Heap Scan" in str(server.sql(f"explain {query}", [ids], options=options))
    server.sql("select cistern_cache_reset_stats()")
    assert server.sql(query, [ids], options=options) == [(sum(ids), len(ids))]
    reads = server.row("select * from cistern_cache_relations where relname = 't'")
    assert reads.storage_reads == 0 and reads.tier_hits > 0.9 * len(ids)
    assert server.stats().pages_verified >= reads.tier_hits


@pytest.mark.parametrize("size", ["64MB", "0"])
def test_pages_that_the_server_hints_at_do_not_pass_for_being_in_memory(start_server, size):
    server = start_server({"cistern_cache.verify": False, "cistern_cache.size": size})
    server.make_table(rows=400_000)
    server.script("create index on t (id)", "checkpoint")
    ids = list(range(1, 400_000, 60 * 35))  # Too far apart for a scan.
    query = "select sum(value) from t where id = any(%s::int[])"
    options = "-c enable_seqscan=off -c enable_indexscan=off -c effective_io_concurrency=16"
    assert "Bitmap Heap Scan" in str(server.sql(f"explain {query}", [ids], options=options))
    if size != "0":
        server.settle()  # A full queue would turn the pages away.
        server.sql("select cistern_cache_reset()")

    def read_from_disk():
        evict_from_os_cache(server.file_of("t"))
        assert server.value(query, [ids], options=options) == len(ids)
        server.settle()

    server.sql("select cistern_cache_reset_stats()")
    read_from_disk()
    reads = server.row("select * from cistern_cache_relations where relname = 't'")
    assert reads.storage_reads - reads.os_cache_reads > 0.9 * len(ids)
    assert server.value("select max(disk_reads) from cistern_cache_sizing") > 0.9 * len(ids)
    if size != "0":
        read_from_disk()  # Under io_uring a page comes in at its second miss.
        assert server.cached_pages("t") > 0.8 * len(ids)


def test_a_large_scan_leaves_the_hot_set_cached(start_server):
    server = start_server({"cistern_cache.size": "8MB"})
    server.make_table("hot")
    server.make_table("large", rows=200_000)
    server.sql("select cistern_cache_reset()")
    server.warm("hot")

    def scan_fills_cache():
        server.sql("select pg_prewarm('large', 'read')")  # A scan under any io_method.
        assert server.total("large") == 200_000
        server.settle()
        stats = server.stats()
        return stats.used > 0.9 * stats.size

    wait_until(scan_fills_cache, 90, "scans to take the free space")
    assert scan_fills_cache() and scan_fills_cache()
    assert server.cached_pages("hot") > 0.95 * server.pages("hot")


def test_a_full_cache_takes_in_a_new_hot_set(start_server):
    server = start_server({"cistern_cache.size": "8MB"})
    server.make_table("old", rows=100_000)
    server.make_table("new")
    server.sql("select cistern_cache_reset()")
    server.warm("old")
    scattered = f"""select pg_prewarm('new', 'read', 'main', block, block)
                    from generate_series(0, {server.pages("new") - 1}) block order by random()"""
    server.sql(scattered)
    after_one_touch = server.cached_pages("new")
    for _ in range(5):
        server.sql(scattered)
        server.settle()
    assert after_one_touch < 0.1 * server.pages("new")
    assert server.cached_pages("new") > 0.8 * server.pages("new")


def test_a_base_backup_reads_storage(warm_server):
    hits = "select tier_hits from cistern_cache_relations where relname = 't'"
    before = warm_server.value(hits)
    warm_server.run("pg_basebackup", "-c", "fast", "-N", "-D", warm_server.dir / "b", **as_server())
    assert warm_server.value(hits) == before


def test_the_index_takes_at_most_32_bytes_a_page(warm_server):
    stats = warm_server.stats()
    assert stats.size == 64 << 20
    assert stats.index_size <= 32 * stats.size / PAGE
    warm_server.stop()
    assert (warm_server.folder / "index").stat().st_size <= 32 * stats.size / PAGE


@pytest.mark.parametrize("folder", ["short", "long" * 30], ids=["short", "long"])
def test_preloading_by_full_path_needs_no_extension(make_server, installation, folder):
    server = make_server()
    server.new_folder(folder)
    library = server.write_file(f"{folder}/cistern_cache.so", installation.library.read_bytes())
    server.configure({"shared_preload_libraries": library})
    server.start().make_table()
    explain = "explain (analyze, buffers) select count(*) from t"
    wait_until(lambda: "storage read=0" in str(server.sql(explain)), what="a scan of only hits")

    server.create_extension()  # Loads the installed copy as well.
    assert server.stats().tier_hits > 0


def test_functions_say_when_the_library_is_not_preloaded(start_server):
    server = start_server({"shared_preload_libraries": None})
    for query in ("select * from cistern_cache_stats", "select cistern_cache_reset()"):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not loaded"):
            server.sql(query)
