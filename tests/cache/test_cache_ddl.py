"""Every way in which the server replaces, shortens or removes a relation's files."""

import pytest

FILL = "insert into t select id, {}, repeat('x', 90) from generate_series(1, 6000) id"

# Each step, and the sum of t.value after it.
STEPS = [
    (["create table t (id int primary key, value int, padding text)", FILL.format(1)], 6000),
    (["update t set value = 2"], 12000),
    (["delete from t where id > 1000", "vacuum t"], 2000),
    (["insert into t select id, 3, repeat('y', 90) from generate_series(1001, 6000) id"], 17000),
    (["truncate t", FILL.format(4)], 24000),
    (["begin", "truncate t", FILL.format(9), "truncate t", FILL.format(5), "commit"], 30000),
    (["begin", "truncate t", FILL.format(9), "rollback"], 30000),
    (["vacuum full t"], 30000),
    (["cluster t using t_pkey", "reindex table t", "reindex table concurrently t"], 30000),
    (["create index on t using hash (id)", "create index on t using brin (id)"], 30000),
    (["alter table t alter value type bigint using value + 1"], 36000),
    (["alter table t set unlogged", "update t set value = 7", "alter table t set logged"], 42000),
    (["alter table t set tablespace elsewhere", "update t set value = 8"], 48000),
    (["alter table t set tablespace pg_default"], 48000),
    (["create materialized view m as table t", "refresh materialized view m"], 48000),
    (["vacuum full pg_class", "vacuum full pg_database", "reindex table pg_attribute"], 48000),
    (["drop table t cascade", "create table t (id int, value int, p text)", FILL.format(1)], 6000),
]

READ_EVERYTHING = """
    select pg_prewarm(oid, 'read', fork)
    from pg_class, unnest('{main,fsm,vm}'::text[]) fork
    where relpersistence = 'p' and oid >= 16384 and pg_relation_size(oid, fork) > 0"""


@pytest.fixture
def pair(start_server, start_standby):
    settings = {"allow_in_place_tablespaces": True}
    writer = start_server(settings)
    standby = start_standby(writer, settings)
    writer.sql("create tablespace elsewhere location ''")
    return writer, standby


def check(pair, expected, **options):
    """Reads twice: once to meet any stale page, once more to leave all pages cached."""
    writer, standby = pair
    writer.sql("checkpoint")
    standby.catch_up(writer)
    for server in pair:
        with server.connect(**options) as connection:
            for _ in range(2):
                server.settle()  # A page is no hit while it is queued.
                connection.execute(READ_EVERYTHING)
                assert connection.execute("select sum(value) from t").fetchone() == (expected,)
        assert server.stats().verify_failures == 0


@pytest.mark.timeout(600)
def test_table_ddl_on_a_writer_and_its_standby(pair):
    for statements, expected in STEPS:
        pair[0].script(*statements)
        check(pair, expected)
    assert all(server.stats().pages_verified > 1000 for server in pair)


@pytest.mark.parametrize("strategy", ["file_copy", "wal_log", "clone"])
def test_databases_that_reuse_every_file_number(pair, strategy):
    writer = pair[0]
    prelude = []
    if strategy == "clone":
        offered = "select from pg_settings where name = 'file_copy_method' and %s = any(enumvals)"
        if not writer.value(f"select exists ({offered})", [strategy]):
            pytest.skip("this server cannot clone files")
        prelude, strategy = ["set file_copy_method = clone"], "file_copy"
    writer.sql("create database source")
    writer.script(
        "create extension pg_prewarm",
        "create table t (id int, value int, padding text)",
        FILL.format(0),
        dbname="source",
    )
    for value in (1, 2):
        writer.script(f"update t set value = {value}", "vacuum t", dbname="source")
        writer.script(*prelude, f"create database d oid 99999 template source strategy {strategy}")
        check(pair, 6000 * value, dbname="d")

        # Moving it away and back reuses its names once more.
        writer.script(*prelude, "alter database d set tablespace elsewhere")
        writer.sql("update t set value = value * 10", dbname="d")
        writer.script(*prelude, "alter database d set tablespace pg_default")
        check(pair, 60000 * value, dbname="d")
        writer.sql("drop database d with (force)")
        assert writer.sql("select * from cistern_cache_contents() where dbid = 99999") == []


def test_vacuum_drops_only_the_pages_that_it_cuts_off(warm_server):
    warm_server.script("delete from t where id > 10000", "vacuum t", "checkpoint")
    other_forks = 4
    assert 0 <= warm_server.cached_pages("t") - warm_server.pages("t") <= other_forks


def test_a_dropped_table_frees_its_pages(warm_server):
    file_number = warm_server.value("select pg_relation_filenode('t')")
    warm_server.sql("drop table t")
    contents = "select * from cistern_cache_contents() where relfilenode = %s"
    assert warm_server.sql(contents, [file_number]) == []


def test_an_unlogged_table_is_empty_after_a_crash(server):
    server.script(
        "create unlogged table t (id int primary key, value int, padding text)",
        FILL.format(1),
        "checkpoint",
    )
    server.warm("t_pkey")
    server.sql("checkpoint")
    server.crash_backend()
    assert server.sql("select * from t where id = 5") == []
    server.sql(FILL.format(2))
    assert server.total() == 12000
