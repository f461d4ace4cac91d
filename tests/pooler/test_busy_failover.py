"""Clients that are in a read or a transaction outlive their server's restart or crash."""

import os
import signal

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
    inserting.send(m.parse("insert into t select slow()", "s"), m.call("s"), m.SYNC)
    inserting.begin("table t")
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


def test_a_read_that_prepares_a_long_name_runs_again(pooler, server):
    client, name = pooler.client(), "n" * 70
    client.send(m.parse("select slow()", name), m.call(name), m.SYNC)
    sleepers(server)
    server.restart()
    assert client.reply().checked().rows == [("7",)]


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


@pytest.mark.parametrize(
    "body",
    [
        "begin atomic insert into t values (1); select slow(); end",
        "begin atomic with x as (insert into t values (1)) select slow(); end",
    ],
)
def test_a_write_in_a_function_with_an_sql_body_is_not_run_again(pooler, server, body):
    client = pooler.client()
    client.query(f"create function adds() returns int {body}")
    client.query("select adds() where false")
    pooler.wait_for("CATALOGS", state="current")
    client.begin("select adds()")
    sleepers(server)
    server.restart()
    assert client.last_words().error and server.sql("table t") == []


def test_a_begin_that_was_only_bound_does_not_make_a_write_look_rolled_back(pooler, server):
    client = pooler.client()
    client.send(m.parse("begin"), m.bind(), m.extended("insert into t select slow()"), m.SYNC)
    sleepers(server)
    server.restart()
    assert client.last_words().error.sqlstate == "57P01"


def test_a_lost_transaction_keeps_track_of_statements(pooler, server):
    client = pooler.client()
    client.ask(m.parse("select 1", "gone"), m.parse("select 2", "kept"), m.SYNC).checked()
    client.query("begin")
    client.query("deallocate gone")
    server.restart()
    pooler.wait_for_log("outlives its server")
    reply = client.ask(m.parse("commit", "end"), m.call("end"), m.SYNC)
    assert (reply.error.sqlstate, reply.status) == ("40001", "I")
    assert client.query("select name from pg_prepared_statements").rows == [("kept",)]


def test_a_close_does_not_use_up_the_error_of_a_lost_transaction(pooler, server):
    committing, rolling_back = clients = pooler.client(), pooler.client()
    for client in clients:
        client.ask(m.parse("insert into t values (1)", "add"), m.SYNC).checked()
        client.query("begin")
        client.ask(m.call("add"), m.SYNC).checked()
    server.restart()
    wait_until(lambda: pooler.log().count("outlives its server") == 2)
    close = m.close_statement("add")
    assert committing.ask(close, m.SYNC).kinds == "3Z"
    assert committing.ask(m.query("commit")).error.sqlstate == "40001"
    assert rolling_back.ask(close, m.extended("rollback"), m.SYNC).checked().status == "I"
    for client in clients:
        client.ask(m.parse("select 1", "add"), m.SYNC).checked()


def test_nor_does_a_close_that_was_on_its_way(pooler, server):
    client = pooler.client()
    client.query("begin; insert into t values (1)")
    pid = server.value("select pid from pg_stat_activity where backend_xid is not null")
    os.kill(pid, signal.SIGSTOP)
    client.send(m.close_statement("any"), m.SYNC)
    client.silent()
    os.kill(pid, signal.SIGKILL)
    client.reply()
    assert client.ask(m.query("commit")).error.sqlstate == "40001"


def test_no_commit_in_any_form_is_repeated_or_reported_as_rolled_back(cistern, server):
    pooler = cistern(server=server, max_session_state="64kB")
    pooler.client().query("table deferred")
    pooler.wait_for("CATALOGS", state="current")
    add = "insert into deferred values (1)"
    padding = f"/* {'x' * 100_000} */"
    endings = [
        m.query("end"),
        m.query("commit and chain"),
        m.query("commit; begin"),
        m.query(f"select 1 {padding}; commit"),
        m.query("select 1") + m.query("commit") + m.query("begin"),
        m.query("savepoint s") + m.query("rollback to s") + m.query("commit"),
        m.query(f"rollback; {add}"),
        m.query("rollback") + m.query(add),
        m.call("finish") + m.SYNC,
        m.call("finish") + m.FLUSH,
        m.extended(f"{padding} commit") + m.SYNC,
        m.extended("rollback") + m.extended(add) + m.SYNC,
    ]
    clients = []
    for ending in endings:
        clients.append(client := pooler.client())
        client.ask(m.parse("commit", "finish"), m.SYNC).checked()
        client.query(f"begin; {add}")
        client.send(ending)
    for request in (
        m.query(f"begin; {add}; commit"),
        m.query("select 1") + m.query(add),
        m.query("begin") + m.query(add) + m.query("commit"),
        m.extended("select 1") + m.extended(add) + m.SYNC,
    ):
        clients.append(client := pooler.client())
        client.send(request)
    sleepers(server, len(clients))
    server.restart()
    for client in clients:
        assert client.last_words().error.sqlstate == "57P01"
