"""A cancel request at each stage of a query, and the query of a client that has gone."""

import os
import signal
import time

import pytest

from harness import messages as m
from harness.messages import SYNC
from harness.system import wait_until

CANCELLED = "57014"


@pytest.mark.parametrize("request_", [m.query("select 1"), m.extended("select 1") + SYNC], ids="QP")
def test_a_query_that_waits_for_a_server_is_cancelled(cistern, request_):
    pooler = cistern(default_pool_size=1)
    holder, waiter = pooler.client(), pooler.client()
    holder.query("begin")
    waiter.send(request_)
    pooler.wait_for("CLIENTS", state="waiting")
    waiter.cancel()
    reply = waiter.reply()
    assert (reply.kinds, reply.error.sqlstate, reply.status) == ("EZ", CANCELLED, "I")
    holder.query("commit")
    assert waiter.value("select 2") == "2"


def test_a_cancel_that_overtakes_a_request_that_has_waited_is_repeated(cistern, gate, backends):
    pooler = cistern(default_pool_size=1)
    holder, waiter = pooler.client(), pooler.client()
    holder.begin(gate.sql)
    gate.wait_for()
    [pid] = gate.waiting()
    waiter.begin("select pg_sleep(600)")
    pooler.wait_for("CLIENTS", state="waiting")
    assert waiter.silent()
    pooler.signal(signal.SIGSTOP)
    try:
        gate.open()
        wait_until(lambda: backends(f"pid = {pid} and wait_event = 'ClientRead'"))
        os.kill(pid, signal.SIGSTOP)
        pooler.signal(signal.SIGCONT)
        holder.reply()
        waiter.cancel()
    finally:
        pooler.signal(signal.SIGCONT)
        os.kill(pid, signal.SIGCONT)
    assert waiter.reply().error.sqlstate == CANCELLED


@pytest.mark.parametrize("first, delay", [("begin", 0), ("select 1", 0.6)])
def test_code_that_survives_a_later_cancel_is_left_alone(cistern, gate, first, delay):
    client = cistern().client()
    client.query(first)
    block = gate.sql.replace("select", "perform", 1)
    # For one cancel, PostgreSQL signals the process and then its group.
    survive = f"begin {block}; exception when query_canceled then perform pg_sleep(0.3); end"
    survive = f"begin {survive}; exception when query_canceled then end"
    client.begin(f"do $$ begin {survive}; {block}; end $$")
    gate.wait_for()
    time.sleep(delay)
    client.cancel()
    assert client.silent(1)


@pytest.mark.parametrize("begin", [m.query("begin"), m.extended("begin") + SYNC])
def test_a_write_behind_a_cancelled_begin_does_not_commit(cistern, direct, begin):
    admin = direct()
    admin.query("create table t (n int)")
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    [holder] = pooler.hold_servers(1)
    client.send(begin + m.extended("insert into t values (1)") + SYNC)
    pooler.wait_for("CLIENTS", state="waiting")
    client.cancel()
    assert [client.reply().error.sqlstate for _ in range(2)] == [CANCELLED] * 2
    holder.query("commit")
    client.query("rollback")
    assert admin.value("select count(*) from t") == "0"


def test_a_cancel_while_settings_are_restored_spares_the_connection(cistern, direct, backends):
    pooler = cistern(default_pool_size=1)
    client, locker = pooler.client(), direct()
    client.query("set default_text_search_config = 'pg_catalog.french'")
    pooler.admin("RECONNECT")
    pooler.client().query("select set_config('app.warm', '', true)")
    locker.query("begin; lock pg_ts_config")  # Which a new server reads to check the setting.
    client.begin("select 1")
    wait_until(lambda: backends("wait_event = 'relation'"))
    client.cancel()
    assert client.reply().error.sqlstate == CANCELLED
    locker.query("rollback")
    assert client.value("show default_text_search_config") == "pg_catalog.french"


def test_a_cancel_while_a_statement_is_prepared_again_keeps_it(cistern, direct, backends):
    pooler = cistern(default_pool_size=1)
    client, locker = pooler.client(), direct()
    client.query("create table t as select 1")
    client.ask(m.parse("table t", "s"), SYNC).checked()
    pooler.admin("RECONNECT")
    locker.query("begin; lock t")
    client.send(m.call("s"), SYNC)
    wait_until(lambda: backends("wait_event = 'relation'"))
    client.cancel()
    assert client.reply().error.sqlstate == CANCELLED
    locker.query("rollback")
    assert client.ask(m.call("s"), SYNC).rows == [("1",)]


def test_a_cancel_undoes_the_settings_of_its_transaction_only(cistern, gate):
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    client.send(*map(m.query, ["set app.a = 1", f"set app.a = 2; {gate.sql}", "show app.a"]))
    client.reply()
    gate.wait_for()
    client.cancel()
    assert client.reply().error.sqlstate == CANCELLED
    assert client.reply().rows == [("1",)]
    assert not pooler.client().value("select current_setting('app.a', true)")
    assert client.value("show app.a") == "1"


def test_a_copy_is_cancelled(cistern):
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    client.query("create table t (n int)")
    client.begin("copy t from stdin")
    client.reply("G")
    client.cancel()
    assert client.ask(m.copy_data(b"1\n"), m.COPY_DONE).error.sqlstate == CANCELLED
    assert pooler.client().value("select count(*) from t") == "0"


def test_a_cancel_between_queries_cancels_nothing(cistern):
    client = cistern().client()
    for sql in ["set app.a = 1", "listen a", "begin", "commit"]:
        client.query(sql)
        client.cancel()
    assert client.value("select 1") == "1"


@pytest.mark.parametrize("reset", [True, False])
def test_the_query_of_a_client_that_has_gone_is_cancelled(cistern, gate, reset):
    pooler = cistern(default_pool_size=1)
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for(1)
    client.vanish() if reset else client.socket.close()
    gate.wait_for(0)
    assert pooler.client().value("select 1") == "1"
