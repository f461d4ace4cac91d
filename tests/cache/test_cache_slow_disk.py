"""A cache disk that turns slow or hangs, and storage that is slow, simulated with FUSE."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_server import evict_from_os_cache

from bench.cache.storage import SlowStorage
from harness.system import server_folder, wait_until

HUNG = 1000  # Seconds for each operation: far longer than a test may take.
RETRIES = 130  # Seconds in which a suspended disk is tried seven times.

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def disk():
    folder = server_folder("cistern-slow-")
    try:
        storage = SlowStorage(folder, 0)
    except RuntimeError as error:
        shutil.rmtree(folder)
        pytest.skip(str(error))
    yield storage
    storage.close()
    shutil.rmtree(folder)


@pytest.fixture
def server(disk, start_server, request):
    directory = disk.mount / request.node.name
    server = start_server({"cistern_cache.directory": directory, "cistern_cache.verify": False})
    server.make_table(rows=60_000)
    server.warm()
    yield server
    disk.set_delay(0)


def read_some(server, count=100):
    evict_from_os_cache(server.file_of("t"))
    server.read_blocks(random.sample(range(server.pages("t")), count))


def hang(disk, server):
    server.make_table("written", rows=100)
    server.settle()
    if not server.has_io_uring():
        pytest.skip("without io_uring, a wait for the disk cannot be given up")
    disk.set_delay(HUNG)


def assert_recovers(disk, server):
    disk.set_delay(0)
    wait_until(lambda: server.hits_in(lambda: read_some(server)) > 50, RETRIES, "hits")
    server.wait_for_log("uses its disk again")


def test_the_time_saved_is_what_storage_would_have_taken(disk, start_server, request):
    request.addfinalizer(lambda: disk.set_delay(0))
    server = start_server({"cistern_cache.verify": False})
    (disk.mount / "space").mkdir()
    server.sql(f"create tablespace slow location '{disk.mount / 'space'}'")
    server.sql("alter database postgres set default_tablespace = slow")
    server.make_table(rows=200_000)
    server.warm()
    evict_from_os_cache(server.file_of("t"))
    disk.set_delay(0.02)
    server.sql("select cistern_cache_reset_stats()")
    # No query reads this storage, so the cache has to time it by itself.
    wait_until(lambda: read_some(server) or server.stats().time_saved, what="an estimate")
    stats = server.stats()
    assert stats.time_saved + stats.tier_read_time > 0.8 * 20 * stats.tier_hits > 0
    assert server.value("select max(time_saved) from cistern_cache_sizing") > 0


def test_a_disk_that_is_slower_than_storage_is_left_and_tried_again(disk, server):
    server.make_table("changed")
    server.warm("changed")
    disk.set_delay(0.1)
    wait_until(lambda: read_some(server) or server.stats().state == "suspended", what="a verdict")
    assert server.stats().problem == "the disk is slower than storage"
    server.wait_for_log("has stopped using its disk: the disk is slower than storage")
    assert server.hits_in(lambda: read_some(server)) == 0
    server.script("update changed set value = 2", "checkpoint")

    assert_recovers(disk, server)
    evict_from_os_cache(server.file_of("changed"))
    assert server.total("changed") == 40_000
    assert server.stats().suspensions >= 1


def test_queries_outlast_a_hung_disk(disk, server):
    evict_from_os_cache(server.file_of("t"))
    hang(disk, server)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: server.total(), range(6))) == [60_000] * 6
    assert server.stats().problem == "the disk does not answer"
    spill = "select count(*) from (select id from t order by padding, id offset 0) sorted"
    assert server.value(spill, options="-c work_mem=64kB") == 60_000
    assert_recovers(disk, server)
    assert server.stats().checksum_errors == 0


def test_a_checkpoint_outlasts_a_hung_disk(disk, server):
    server.configure({"shared_buffers": "128MB"})
    server.restart()
    hang(disk, server)
    server.sql("create table large as select generate_series(1, 50000) id, repeat('x', 900)")
    server.sql("update large set id = -id")
    server.sql("checkpoint")
    wait_until(lambda: server.stats().state == "suspended", what="a verdict")
    server.stop()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_stop_outlasts_a_disk_that_nobody_has_found_hung(disk, server, mode):
    server.restart()
    server.warm()
    hang(disk, server)
    server.stop(mode)
    assert "cistern_cache will start empty: the disk is failing" in server.log()
    disk.set_delay(0)
    server.start().wait_for_log("has refilled")
    assert server.total() == 60_000
