"""Clients that are in a read or a transaction outlive their server's restart or crash."""

import psycopg
import pytest

from harness import messages as m
from harness.system import wait_until

SCHEMA = """
create table t (n int); create table delay as select 60 seconds;
create function slow() returns int language plpgsql as
  'begin perform pg_sleep(seconds) from delay; return 7; end';
create function sleeps() returns trigger language plpgsql as
  'begin perform pg_sleep(60); return null; end';
create table deferred (n int);
create constraint trigger c after insert on deferred initially deferred
  for each row execute function sleeps()
"""


@pytest.fixture
def server(new_postgres):
    made = new_postgres()
    made.sql(SCHEMA)
    return made


@pytest.fixture
def pooler(cistern, server):
    made = cistern(server=server)
    made.client().query("select slow() where false")
    made.wait_for("CATALOGS", state="current")
    return made


def sleepers(server, count=1):
    sleeping = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
    wait_until(lambda: len(server.sql(sleeping)) == count)
    server.sql("update delay set seconds = 0")
    return [pid for (pid,) in server.sql(sleeping)]


@pytest.mark.threaded
@pytest.mark.parametrize("how", ["fast", "immediate", "kill"])
def test_each_client_gets_what_can_be_known(pooler, server, how):
    reading, preparing, idle, inserting, starting, writing, committing, locking = (
        pooler.client() for _ in range(8)
    )
    reading.begin("select slow()")
    preparing.send(m.parse("select slow() + $1", "s"), m.call("s", 1), m.SYNC)
    idle.query("set work_mem = '77MB'")
    idle.ask(m.parse("insert into t values ($1)", "add"), m.SYNC).checked()
    idle.query("begin; set work_mem = '1MB'; insert into t values (-1)")
    inserting.query("begin")
    inserting.send(m.parse("insert into t select slow()", "s"), m.call("s"), m.SYNC, m.query("table t"))
    starting.begin("begin; insert into t select slow()")
    writing.begin("insert into t select slow()")
    committing.query("begin; insert into deferred values (1)")
    committing.begin("commit")
    locking.query("begin; select pg_advisory_lock(1)")
    sleepers(server, 6)

    server.kill() if how == "kill" else server.stop(how)
    for client in (writing, committing, locking):
        assert client.last_words().error.sqlstate in ("57P01", "08006")
    for reply in (inserting.reply(), starting.reply(), idle.ask(m.call("add", 1), m.SYNC)):
        assert (reply.error.sqlstate, reply.status) == ("40001", "E")
    assert inserting.reply().error.sqlstate == "25P02"
    assert starting.query("rollback").status == "I"
    assert inserting.ask(m.parse("rollback"), m.call(), m.SYNC).checked().status == "I"
    server.start()

    assert reading.reply().checked().kinds == "TDCZ"
    assert preparing.reply().checked().kinds == "12DCZ"
    assert idle.ask(m.query("select 1")).error.sqlstate == "25P02"
    assert idle.query("commit").of("C")[0].body == b"ROLLBACK\0"
    idle.ask(m.call("add", 2), m.SYNC).checked()
    assert idle.value("show work_mem") == "77MB"
    assert inserting.query("table t").rows == [("2",)]


def test_a_commit_of_a_lost_transaction_fails_and_a_retry_works(pooler, server):
    connection = pooler.connect()
    with pytest.raises(psycopg.errors.SerializationFailure), connection.transaction():
        connection.execute("insert into t values (1)")
        server.restart()
    with connection.transaction():
        connection.execute("insert into t values (2)")
    assert server.sql("table t") == [(2,)]


def test_a_lost_transaction_has_no_savepoints_and_outlasts_an_upgrade(pooler, server):
    client = pooler.client()
    client.query("begin; savepoint s")
    server.restart()
    pooler.wait_for_log("outlives its server")
    pooler.upgrade()
    for sql in ("select 1", "rollback to s"):
        assert client.ask(m.query(sql)).error.sqlstate == "40001"
    assert client.query("rollback").status == "I"


def test_a_backend_that_an_operator_ends_takes_its_client(pooler, server):
    reading, idle = pooler.client(), pooler.client()
    reading.begin("select slow()")
    idle.query("begin")
    pids = [*sleepers(server), idle.backend_pid()]
    server.sql("select pg_terminate_backend(unnest(%s::int[]))", [pids])
    for client in (reading, idle):
        assert client.last_words().error.sqlstate == "57P01"


def test_a_read_that_has_begun_to_arrive_is_not_run_again(pooler, server):
    client = pooler.client()
    client.begin("select repeat('x', 200000) union all select slow()::text")
    assert client.receive().kind == "T"
    sleepers(server)
    server.restart()
    assert "C" not in client.last_words().kinds


def test_a_read_whose_code_has_come_to_write_is_not_run_again(pooler, server):
    client = pooler.client()
    client.begin("select slow()")
    sleepers(server)
    server.sql(
        "create or replace function slow() returns int language sql as"
        " 'insert into t values (1) returning n'"
    )
    server.restart()
    assert client.last_words().error and server.sql("table t") == []
