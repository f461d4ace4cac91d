"""The listening connection under connection limits, and when its server misbehaves."""

import os
import signal
from contextlib import contextmanager

import pytest

from harness.client import ServerError
from harness.messages import query
from harness.replicas import host_list
from harness.system import wait_until

LISTENER = {"application_name": "cistern listener"}
USERS = ["postgres", "alice", "bob"]


def listening(pooler, database="app", user="postgres"):
    client = pooler.client(database, user)
    client.query("listen a")
    return client


def payload(client):
    return client.reply("A")[-1].strings(4)[1]


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def stalled_listener(pooler):
    [server] = pooler.wait_for("SERVERS", **LISTENER)
    return stopped(int(server["remote_pid"]))


@pytest.mark.threaded
@pytest.mark.parametrize("cap", ["max_db_connections", "max_connections_percent"])
def test_users_share_one_connection_under_a_cap_also_after_an_upgrade(cistern, backends, cap):
    pooler = cistern(**{cap: 3})
    first, *others = [listening(pooler, user=user) for user in USERS]
    first.close()
    pooler.upgrade()
    assert len(pooler.show("SERVERS", **LISTENER)) == 1
    for client in others:
        client.query("begin")
    assert len(backends()) == 3
    others[0].query("notify a, 'shared'")
    for client in others:
        [heard] = client.query("commit").of("A")
        assert heard.strings(4) == ["a", "shared"]
        assert (heard.body[:4] == client.key[:4]) == (client is others[0])
        client.close()
    pooler.wait_for("SERVERS", 0, **LISTENER)


def test_a_shared_connection_does_not_show_its_user_the_channels_of_another(cistern, backends):
    pooler = cistern(max_db_connections=3)
    listening(pooler, user="alice")
    pooler.client(user="bob").query("listen secret")
    wait_until(lambda: not backends("usename = 'alice' and query ilike '%secret%'"))


def test_without_a_cap_no_user_depends_on_the_connection_of_another(cistern):
    pooler = cistern()
    for user in USERS:
        listening(pooler, user=user)
    assert {row["user"] for row in pooler.show("SERVERS", **LISTENER)} == set(USERS)


@pytest.mark.parametrize(
    "cap, size, fit",
    [("max_db_connections", 1, 0), ("max_user_connections", 2, 1), ("max_user_connections", 4, 2)],
)
def test_a_listen_that_a_cap_has_no_room_for_is_refused(cistern, backends, cap, size, fit):
    pooler = cistern(databases={f"db{n}": {} for n in range(3)}, **{cap: size})
    admitted = [listening(pooler, f"db{n}") for n in range(fit)]
    with pytest.raises(ServerError, match=f"cannot LISTEN: {cap}") as refused:
        listening(pooler, "db2")
    assert refused.value.fields["C"] == "53300"
    pooler.client("db2").query("notify a, 'still'")
    assert [payload(client) for client in admitted] == ["still"] * fit
    assert len(backends()) <= size


@pytest.mark.parametrize("cap", ["max_db_connections", "max_user_connections"])
def test_pinned_clients_that_fill_a_cap_do_not_wait_for_each_other_to_listen(cistern, cap):
    pooler = cistern(**{cap: 2})
    clients = [pooler.client(), pooler.client()]
    for client in clients:
        client.query("create temp table pin (n int)")
    for client in clients:
        client.send(query("listen a"))
    for client in clients:
        assert f"cannot LISTEN: {cap}" in str(client.last_words().error)
    assert listening(pooler).value("select 1") == "1"


def test_a_lowered_cap_closes_the_listeners_that_do_not_fit(cistern, backends):
    pooler = cistern()
    for user in USERS:
        listening(pooler, user=user)
    pooler.reload(max_db_connections=2)
    pooler.wait_for("SERVERS", 1, **LISTENER)
    assert pooler.client().value("select 1") == "1"
    wait_until(lambda: len(backends()) <= 2)


def test_the_connection_outlasts_idle_session_timeout(cistern, new_postgres):
    server = new_postgres()
    if int(server.sql("show server_version_num")[0][0]) < 140000:
        pytest.skip("idle_session_timeout came with PostgreSQL 14")
    listener = listening(cistern(server=server, server_check_delay=1))
    # Only now, or the limit could also end a connection that is just slow to send its first query.
    # It applies from the listening connection's next keepalive.
    with server.connect(options="-c idle_session_timeout=0") as admin:
        admin.execute("alter system set idle_session_timeout = '100ms'")
        admin.execute("select pg_reload_conf()")
        assert listener.silent(2)
        admin.execute("notify a, 'awake'")
    assert payload(listener) == "awake"


def test_a_keepalive_finds_a_connection_that_has_stopped_answering(cistern):
    pooler = cistern(server_check_delay=1)
    listener = listening(pooler)
    with stalled_listener(pooler):
        pooler.reload(server_connect_timeout=1)
        assert "server_connect_timeout" in str(listener.last_words().error)


def test_query_timeout_ends_the_wait_for_a_stalled_connection(cistern):
    pooler = cistern(server_connect_timeout=600)
    listener = listening(pooler)
    pooler.wait_for("CATALOGS", state="current")
    pooler.reload(query_timeout=1)
    with stalled_listener(pooler):
        listener.begin("select 1")
        assert "query timeout" in str(listener.last_words().error)


def test_a_stalled_connection_keeps_no_server_and_yields_to_a_cancel(cistern, backends):
    pooler = cistern(default_pool_size=1, server_connect_timeout=600)
    old, new = listening(pooler), pooler.client()
    with stalled_listener(pooler):
        old.begin("select 1")
        new.begin("listen b")
        for client in (old, new):
            client.reply("C")
        pooler.client().query("notify a, 'late'")
        for client in (old, new):
            client.cancel()
        assert old.reply().checked().status == "I"
        assert new.last_words().error.fields["C"] == "57014"
    assert payload(old) == "late"


def test_a_listener_finishes_its_transaction_when_the_connection_is_lost(cistern, direct):
    pooler = cistern()
    listener = listening(pooler)
    listener.query("begin; create table t ()")
    [server] = pooler.wait_for("SERVERS", **LISTENER)
    direct().query(f"select pg_terminate_backend({server['remote_pid']})")
    pooler.wait_for("SERVERS", 0, **LISTENER)
    assert listener.query("commit").status == "I"
    assert listener.last_words().error.fields["S"] == "FATAL"
    assert direct().value("select count(*) from t") == "0"


def test_writes_before_a_goodbye_do_not_wait_for_a_stalled_connection(cistern, direct):
    admin = direct()
    admin.query("create table t (n int)")
    pooler = cistern(server_connect_timeout=600)
    listener = listening(pooler)
    with stalled_listener(pooler):
        listener.begin("insert into t values (1)")
        listener.reply("C")
        listener.begin("insert into t values (2)")
        listener.close()
        wait_until(lambda: admin.value("select count(*) from t") == "2")


def test_the_connection_survives_a_failed_host_check(cistern, pg, backends):
    pooler = cistern(databases={"app": host_list([pg], "read-write")}, host_check_timeout=1)
    listener = listening(pooler)
    [check] = backends("application_name = 'cistern host check'")
    with stopped(check):
        pooler.wait_for_log("is down")
    pooler.client().query("notify a, 'kept'")
    assert payload(listener) == "kept"


def test_an_upgrade_keeps_a_listener_that_is_behind_in_reading(cistern, direct):
    pooler = cistern()
    listener = listening(pooler)
    listener.query("begin")
    direct().query("select pg_notify('a', repeat('x', 7000) || n) from generate_series(1, 2000) n")
    listener.begin("commit")
    listener.reply("A")
    pooler.upgrade()
    numbers = [int(each.strings(4)[1][7000:]) for each in listener.reply().of("A")]
    assert numbers == list(range(2, 2001))
