"""Spill files and temporary tables on the cache disk."""

import shutil

import psycopg
import pytest

from harness.system import wait_until

SETTINGS = {"work_mem": "64kB", "temp_buffers": "800kB", "log_temp_files": 0}
SORT = "select id from t order by padding, id desc"
SORTED = [(id,) for id in range(20_000, 0, -1)]
SCRATCH = "create temp table scratch as select * from t"
JOIN = "select count(*), sum(a.id) from t a join t b using (id, padding)"
PARALLEL = (
    "-c max_parallel_workers_per_gather=2 -c parallel_setup_cost=0 -c parallel_tuple_cost=0"
    " -c min_parallel_table_scan_size=0 -c enable_mergejoin=off"
)


@pytest.fixture
def server(start_server):
    server = start_server(SETTINGS)
    server.make_table()
    return server


def bytes_on_cache_disk(server):
    return sum(file.stat().st_size for file in server.folder.glob("temp*"))


def bytes_on_storage(server):
    files = [*server.data_dir.glob("base/pgsql_tmp/**/*"), *server.data_dir.glob("base/*/t*")]
    return sum(file.stat().st_size for file in files if file.is_file())


def set_limit(server, size):
    server.configure({"cistern_cache.temp_size": size})
    server.reload()


def assert_all_released(server):
    wait_until(lambda: server.stats().temp_used == 0, what="temporary space to be released")
    # A table's files are emptied first, and removed later.
    wait_until(lambda: not any(server.folder.glob("temp*")), what="temporary files to be removed")


def test_a_sort_spills_to_the_cache_disk(server):
    with server.connect() as connection, connection.transaction():
        connection.execute(f"declare sorted cursor for {SORT}")
        first = connection.execute("fetch 1 from sorted").fetchall()
        spilled = bytes_on_cache_disk(server)
        assert spilled > 1 << 20
        assert (server.stats().temp_used, bytes_on_storage(server)) == (spilled, 0)
        assert first + connection.execute("fetch all from sorted").fetchall() == SORTED
    assert_all_released(server)
    assert f"size {spilled}" in server.log()


def test_a_temporary_table_lives_on_the_cache_disk(server):
    with server.connect() as connection:
        connection.execute(SCRATCH)
        (size,) = connection.execute("select pg_table_size('scratch')").fetchone()
        assert size > 2 << 20
        assert (bytes_on_cache_disk(server), bytes_on_storage(server)) == (size, 0)
        for statement in ("delete from scratch where id > 5000", "vacuum scratch"):
            connection.execute(statement)
        assert server.stats().temp_used == bytes_on_cache_disk(server) < size / 2
        assert connection.execute("select sum(value) from scratch").fetchone() == (5000,)
    assert_all_released(server)


@pytest.mark.parametrize("limit", ["1GB", "1MB", "0"])
def test_parallel_workers_share_spill_files(server, limit):
    set_limit(server, limit)
    assert "Parallel Hash Join" in str(server.sql(f"explain {JOIN}", options=PARALLEL))
    assert server.sql(JOIN, options=PARALLEL) == [(20_000, 200_010_000)]
    server.sql("create index on t (padding, id)", options=f"{PARALLEL} -c maintenance_work_mem=1MB")
    assert (server.stats().temp_overflows > 0) == (limit == "1MB")
    assert_all_released(server)
    assert list(server.data_dir.glob("base/pgsql_tmp/*")) == []


def test_what_exceeds_the_limit_moves_to_storage(server):
    set_limit(server, "1MB")
    with server.connect() as connection:
        connection.execute(SCRATCH)
        assert bytes_on_cache_disk(server) <= 1 << 20 < bytes_on_storage(server)
        assert connection.execute(SORT.replace(" t ", " scratch ")).fetchall() == SORTED
    assert server.stats().temp_overflows >= 2
    assert_all_released(server)


def test_files_are_found_again_after_the_server_closes_them(start_server):
    server = start_server({**SETTINGS, "max_files_per_process": 70})
    with server.connect() as connection:
        for table in range(100):
            connection.execute(f"create temp table s{table} as select generate_series(1, 500) id")
        for table in range(100):
            assert connection.execute(f"select sum(id) from s{table}").fetchone() == (125_250,)

        # Its only copy is gone, which must not look like an empty table.
        shutil.rmtree(server.cache_dir)
        with pytest.raises(psycopg.errors.IoError):
            connection.execute("select sum(id) from s0")


def test_tables_outlive_a_disk_that_turns_read_only(start_server):
    server = start_server({**SETTINGS, "max_files_per_process": 70})
    with server.connect() as connection:
        for table in range(100):
            connection.execute(f"create temp table s{table} as select generate_series(1, 500) id")
        for file in server.folder.glob("temp*"):
            file.chmod(0o400)
        connection.execute("insert into s0 select generate_series(501, 1000)")
        assert connection.execute("select sum(id) from s0").fetchone() == (500_500,)
        for table in range(1, 100):
            assert connection.execute(f"select sum(id) from s{table}").fetchone() == (125_250,)
    assert server.stats().temp_overflows > 0
    server.wait_for_log("could not write a temporary file: Permission denied")
    assert_all_released(server)


def test_a_crash_leaves_nothing_behind(server):
    with server.connect() as connection:
        connection.execute(SCRATCH)
        server.crash_backend(connection.info.backend_pid)
    assert_all_released(server)


def test_tables_that_a_crash_is_told_to_leave_can_be_copied(start_server):
    server = start_server({**SETTINGS, "remove_temp_files_after_crash": False})
    server.sql("create database source")
    with server.connect("source") as connection:
        connection.execute("create temp table scratch as select generate_series(1, 50000) id")
        connection.execute("checkpoint")
        server.crash_backend(connection.info.backend_pid)
    assert list(server.data_dir.glob("base/*/t*_*"))
    server.script(
        "create database copied template source strategy file_copy",
        "drop database source",
        "drop database copied",
    )
    assert_all_released(server)


@pytest.mark.parametrize("loss", ["shared_preload_libraries", "cistern_cache.directory"])
def test_the_server_works_after_losing_the_extension_or_the_disk(server, loss):
    with server.connect() as connection:
        for statement in (SCRATCH, "begin", f"declare c cursor for {SORT}", "fetch 1 from c"):
            connection.execute(statement)
        server.kill()
        connection.close()
    shutil.rmtree(server.cache_dir)
    server.configure({loss: "/no/such/disk" if loss.endswith("directory") else None})
    server.start()
    assert not any(path.is_symlink() for path in server.data_dir.rglob("*"))
    with server.connect() as connection:
        connection.execute(SCRATCH)
        assert connection.execute(SORT).fetchall() == SORTED
