"""Real programs, through transaction mode with no special flags."""

import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from harness.system import run

SCHEMA = """
create table author (id serial primary key, name text unique);
create table book (id int generated always as identity, author int references author, title text);
create view shelf as select name, title from book join author on author = author.id;
create function shout(text) returns text return upper($1);
insert into author (name) select 'é''' || n from generate_series(1, 500) n;
insert into book (author, title) select id, shout(name) from author;
select lo_from_bytea(4242, 'large');
"""


@contextmanager
def other_traffic(pooler, database):
    """A client that keeps checking that it meets none of a program's settings."""
    client = pooler.client(database)
    probe = "select current_schema; show check_function_bodies; show row_security"
    seen, stop = set(), threading.Event()

    def work():
        while not stop.wait(0.002):
            seen.update(client.query(probe).rows)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert seen | set(client.query(probe).rows) == {("public",), ("on",)}


def test_pg_dump_and_pg_restore_beside_other_traffic(cistern, pg, cleanup, tmp_path):
    for name in ("original", "restored"):
        pg.sql(f"create database {name}")
        cleanup.callback(pg.sql, f"drop database {name} with (force)")
    pg.sql(SCHEMA, dbname="original")
    pooler = cistern(databases={"*": {}}, default_pool_size=4)
    archive = tmp_path / "archive"
    with other_traffic(pooler, "original"):
        pg.run("pg_dump", "-Fd", "-j2", "-f", archive, pooler.dsn("original"))
    with other_traffic(pooler, "restored"):
        pg.run("pg_restore", "--exit-on-error", "-j2", "-d", pooler.dsn("restored"), archive)

    def contents(name):
        lines = pg.run("pg_dump", name).splitlines()
        return [line for line in lines if "restrict " not in line]  # Those hold a random key.

    assert contents("restored") == contents("original")


def test_django_migrates_and_reads_through_a_server_side_cursor(cistern):
    pooler = cistern(default_pool_size=2)
    script = Path(__file__).with_name("django_site.py")
    with other_traffic(pooler, "app"):
        assert run([sys.executable, script, pooler.port]).split() == ["250", "Asia/Tokyo"]
    counts = [list(row.values()) for row in pooler.show("PIN_COUNTS", database="app")]
    assert [reason for _, reason, n in counts if n] == ["held_cursor"]


def test_row_level_security_with_a_tenant_for_each_connection(cistern, direct):
    direct().query(
        """create table note as select n % 12 as tenant from generate_series(1, 120) n;
        alter table note enable row level security;
        create policy own on note using (tenant::text = current_setting('app.tenant', true));
        grant all on note to alice"""
    )
    pooler = cistern(default_pool_size=2)
    connections = []
    for tenant in range(12):
        options = f"-c role=alice -c app.tenant={tenant}" if tenant % 3 == 0 else ""
        connections.append(connection := pooler.connect(options=options))
        if tenant % 3 == 1:
            connection.execute(f"set role alice; set app.tenant = {tenant}")
        elif tenant % 3 == 2:
            connection.execute("set session authorization alice")
            connection.execute("select set_config(%s, %s, false)", ["app.tenant", str(tenant)])
    stranger = pooler.connect(options="-c role=alice")
    sql = "select tenant, count(*) from note group by 1"
    for _ in range(8):
        for tenant, connection in enumerate(connections):
            connection.prepare_threshold = 0
            assert connection.execute(sql).fetchall() == [(tenant, 10)]
            assert stranger.execute(sql).fetchall() == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        connections[1].execute("insert into note values (2)")
    assert pooler.show("PINS") == []
