"""What the cache keeps when the server stops, and what may have happened meanwhile."""

import shutil
import struct

import pytest
from cache_server import overwrite

from harness.system import as_server, run

CONTROL_CHANGED = "pg_control has changed"


def assert_warm(server):
    assert server.cached_pages("t") >= server.pages("t")
    assert server.hits_in(server.total) > 0.9 * server.pages("t")


def last_start(server):
    return [line for line in server.log().splitlines() if "cistern_cache starts" in line][-1]


def change_table(server, value):
    server.script(f"update t set value = {value}", "vacuum t", "checkpoint")
    server.warm()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_is_warm(warm_server, mode):
    warm_server.restart(mode)
    assert "starts warm" in last_start(warm_server)
    assert_warm(warm_server)


def test_the_last_checkpoint_is_written_through(start_server):
    server = start_server({"shared_buffers": "64MB"})
    server.make_table()
    server.settle()  # A stop gives the queue only two seconds.
    server.sql("update t set value = 2")
    server.restart()
    assert server.cached_pages("t") >= server.pages("t")
    assert server.total() == 40_000


def test_a_backend_crash_is_warm(warm_server):
    warm_server.crash_backend()
    assert_warm(warm_server)


def test_a_crash_that_ends_the_server_is_warm(warm_server):
    warm_server.configure({"restart_after_crash": False})
    warm_server.reload()
    with pytest.raises(Exception, match="server closed|terminating"):
        warm_server.sql("copy (select) to program 'kill -KILL $PPID'")
    warm_server.wait_for_log("database system is shut down")
    warm_server.restart()
    assert_warm(warm_server)


def test_a_standby_restarts_warm(warm_server, start_standby):
    standby = start_standby(warm_server)
    standby.warm()
    standby.restart()
    assert_warm(standby)


def test_start_up_reads_no_cached_page(warm_server):
    warm_server.stop()
    pages = warm_server.folder / "pages"
    overwrite(pages, bytes(pages.stat().st_size - 8192), 8192)
    warm_server.start()
    assert warm_server.cached_pages("t") >= warm_server.pages("t")
    assert warm_server.total() == 20_000


def test_a_killed_postmaster_leaves_no_index(warm_server):
    warm_server.restart()
    change_table(warm_server, 2)
    warm_server.kill()
    warm_server.start()
    assert "no index was saved" in last_start(warm_server)
    assert warm_server.total() == 40_000


def test_writes_that_storage_lost_in_a_crash_are_replayed(start_server):
    server = start_server({"full_page_writes": False})
    server.make_table()
    file = server.file_of("t")
    synced = file.read_bytes()
    server.script("delete from t where id % 2 = 0", "select pg_prewarm('pg_proc')")
    server.warm()
    overwrite(file, synced)  # What the kernel does to dirty pages when an fsync fails.
    server.crash_backend()
    assert server.total() == 10_000
    assert server.stats().verify_failures == 0


def test_a_start_without_the_extension(warm_server):
    warm_server.configure({"shared_preload_libraries": None})
    warm_server.restart()
    warm_server.sql("update t set value = 2")
    warm_server.configure({"shared_preload_libraries": "cistern_cache"})
    warm_server.restart()
    assert CONTROL_CHANGED in last_start(warm_server)
    assert warm_server.total() == 40_000


def test_a_single_user_session(warm_server):
    warm_server.stop()
    command = [warm_server.bin_dir / "postgres", "--single", "-D", warm_server.data_dir, "postgres"]
    run(command, input="update t set value = 2\n", **as_server())
    warm_server.start()
    assert CONTROL_CHANGED in last_start(warm_server)
    assert warm_server.total() == 40_000


def test_pg_checksums(start_server):
    server = start_server(initdb_args=["--data-checksums"])
    server.stop()
    server.run_offline("pg_checksums", "--disable", "--no-sync", server.data_dir)
    server.start().make_table()
    server.warm()
    server.stop()
    server.run_offline("pg_checksums", "--enable", "--no-sync", server.data_dir)
    server.start()
    assert CONTROL_CHANGED in last_start(server)
    assert server.total() == 20_000


def test_pg_rewind(start_server, start_standby):
    old = start_server({"wal_log_hints": True, "wal_keep_size": "256MB"})
    old.make_table()
    new = start_standby(old, {"wal_log_hints": True})
    new.catch_up(old)
    new.sql("select pg_promote()")
    change_table(old, 2)
    change_table(new, 3)
    old.stop()
    old.run_offline("pg_rewind", "--no-sync", "-D", old.data_dir, "--source-server", new.dsn())
    old.follow(new)
    old.start().catch_up(new)
    assert CONTROL_CHANGED in last_start(old)
    assert old.total() == 60_000


def test_one_restored_file(warm_server):
    warm_server.make_table("other")
    warm_server.warm("other")
    file = warm_server.file_of("t")
    backup, times = file.read_bytes(), file.stat()
    warm_server.script("delete from t where id % 2 = 0", "checkpoint")
    warm_server.warm()
    warm_server.stop()
    overwrite(file, backup)
    assert (file.stat().st_ino, file.stat().st_size) == (times.st_ino, times.st_size)
    warm_server.start()
    assert warm_server.cached_pages("other") >= warm_server.pages("other")
    assert warm_server.total() == 20_000


@pytest.mark.parametrize("stop", ["fast", "immediate", "kill"])
def test_a_restored_live_snapshot(warm_server, stop):
    snapshot = warm_server.dir / "snapshot"
    run(["cp", "-a", warm_server.data_dir, snapshot])
    warm_server.script("update t set value = 2", "select sum(value) from t")
    warm_server.warm()
    if stop == "kill":
        warm_server.kill()
    else:
        warm_server.stop(stop)
    shutil.rmtree(warm_server.data_dir)
    snapshot.rename(warm_server.data_dir)
    (warm_server.data_dir / "postmaster.pid").unlink()
    warm_server.start()
    assert warm_server.total() == 20_000


def test_another_cluster_in_the_same_directory(warm_server, start_server):
    other = start_server()
    other.make_table(value=5)
    warm_server.stop()
    other.configure({"cistern_cache.directory": warm_server.cache_dir})
    other.restart()
    assert CONTROL_CHANGED in last_start(other)
    assert other.total() == 100_000


def test_the_default_size_keeps_an_existing_cache(warm_server):
    warm_server.configure({"cistern_cache.size": None})
    warm_server.restart()
    assert warm_server.stats().size == 64 << 20
    assert_warm(warm_server)


@pytest.mark.parametrize("name", ["index", "pages"])
def test_an_unknown_format_is_discarded(warm_server, name):
    warm_server.stop()
    overwrite(warm_server.folder / name, struct.pack("=I", 999), offset=8)
    warm_server.start()
    assert "starts empty" in last_start(warm_server)
    assert warm_server.total() == 20_000
