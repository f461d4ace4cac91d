"""Servers are reset and checked, and their failures stay with the client that had them."""

import time
from contextlib import suppress

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.stand_in import read_opening
from harness.system import wait_until

COUNT = "select nextval('runs')"
READY = m.message("R", m.int32(0)) + m.message("K", bytes(8)) + m.message("Z", b"I")


@pytest.fixture
def runs(direct):
    """How often COUNT has run."""
    client = direct()
    client.query("create sequence runs")
    return lambda: int(client.value("select coalesce(pg_sequence_last_value('runs'), 0)"))


def eventually_answers(pooler):
    def answer():
        with suppress(ServerError):
            return pooler.client().value("select 1")

    return wait_until(answer) == "1"


def test_a_session_leaves_nothing_behind_on_its_server(cistern):
    pooler = cistern(pool_mode="session", default_pool_size=1)
    with pooler.client() as first:
        pid, default = first.backend_pid(), first.value("show work_mem")
        first.query("set work_mem = '77MB'; create temp table scratch (); prepare p as select 1")
    second = pooler.client()
    assert (second.backend_pid(), second.value("show work_mem")) == (pid, default)
    second.query("create temp table scratch (); prepare p as select 2")


@pytest.mark.parametrize(
    "mode, always, expected", [("session", 0, 1), ("transaction", 0, 0), ("transaction", 1, 3)]
)
def test_when_server_reset_query_runs(cistern, runs, mode, always, expected):
    pooler = cistern(
        pool_mode=mode,
        default_pool_size=1,
        server_reset_query=COUNT,
        server_reset_query_always=always,
    )
    with pooler.client() as client:
        pooler.wait_for("SERVERS", state="idle")
        before = runs()
        for _ in range(3):
            assert client.query("select 'mine'").rows == [("mine",)]
    pooler.wait_for("CLIENTS", 0, database="app")
    pooler.wait_for("SERVERS", state="idle")
    assert runs() - before == expected


def test_a_server_whose_reset_fails_is_not_reused(cistern):
    pooler = cistern(pool_mode="session", default_pool_size=1, server_reset_query="select 1/0")
    with pooler.client() as first:
        pid = first.backend_pid()
    assert pooler.client().backend_pid() != pid


@pytest.mark.parametrize("delay, checked", [(0, True), (600, False)])
def test_server_check_query_runs_after_server_check_delay(cistern, runs, delay, checked):
    client = cistern(server_check_query=COUNT, server_check_delay=delay).client()
    for _ in range(3):
        assert client.query("select 'mine'").rows == [("mine",)]
    assert (runs() > 0) == checked


def test_a_server_that_fails_its_check_is_replaced_unseen(cistern):
    check = "select 1 / (current_setting('app.sick', true) is null)::int"
    pooler = cistern(server_check_query=check, server_check_delay=0, session_tracking="off")
    client = pooler.client()
    [(pid, _)] = client.query("select pg_backend_pid(), set_config('app.sick', 'y', false)").rows
    assert client.backend_pid() != int(pid)


def test_connect_query_runs_once_on_each_server(cistern, runs):
    pooler = cistern(databases={"app": {"connect_query": f"{COUNT}; set work_mem = '77MB'"}})
    for client in (pooler.client(), pooler.client()):
        client.query("begin")
        assert client.value("show work_mem") == "77MB"
    assert runs() == len(pooler.show("SERVERS")) == 2


def test_an_error_in_connect_query_is_only_logged(cistern):
    pooler = cistern(databases={"app": {"connect_query": "select 1/0"}})
    assert pooler.client().value("select 1") == "1"
    pooler.wait_for_log("division by zero")


@pytest.mark.threaded
def test_an_idle_server_that_dies_is_replaced_unseen(cistern, pg):
    pooler = cistern()
    client = pooler.client()
    pid = client.backend_pid()
    pg.sql("select pg_terminate_backend(%s)", [pid])
    pooler.wait_for("SERVERS", 0, remote_pid=pid)
    assert client.backend_pid() != pid


def test_a_server_that_dies_takes_only_its_own_client(cistern, pg):
    pooler = cistern()
    victim, bystander = pooler.client(), pooler.client()
    for client in (victim, bystander):
        client.query("begin")
    pg.sql("select pg_terminate_backend(%s)", [victim.backend_pid()])
    assert victim.last_words().error.sqlstate == "57P01"
    assert bystander.query("commit").status == "I"


def test_clients_outlive_a_crash_of_the_server(cistern, new_postgres):
    server = new_postgres()
    pooler = cistern(server=server, server_login_retry=0.1)
    idle, busy = pooler.client(), pooler.client()
    busy.query("begin")
    idle.query("select 1")
    server.kill()
    pooler.wait_for_log("outlives its server: server conn crashed")
    assert busy.ask(m.query("select 1")).error.sqlstate == "40001"
    server.start()
    assert eventually_answers(pooler)
    assert idle.value("select 1") == "1"


def test_a_failing_login_is_not_retried_before_server_login_retry(cistern, stand_in):
    attempts = []

    def refuse(connection):
        attempts.append(time.monotonic())
        read_opening(connection)
        connection.sendall(m.message("E", b"SFATAL\0C28000\0Mnot today\0\0"))

    pooler = cistern(
        databases={"app": {"port": stand_in(refuse).port}},
        server_tls_sslmode="disable",
        server_login_retry=0.5,
    )

    def refused_twice_by_the_server():
        with pytest.raises(ServerError, match="not today"):
            pooler.client()
        return len(attempts) >= 2

    wait_until(refused_twice_by_the_server)
    assert attempts[1] - attempts[0] > 0.45


def test_a_pooler_started_before_its_server_finds_it(cistern, new_postgres):
    server = new_postgres()
    server.stop()
    pooler = cistern(server=server, server_login_retry=0.1)
    pooler.dial().send(m.startup({"user": "postgres", "database": "app"}))
    pooler.wait_for_log("connect failed")
    server.start()
    assert eventually_answers(pooler)


@pytest.mark.parametrize(
    "nonsense",
    [
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n\r\n", id="another protocol"),
        pytest.param(m.message("E", b"Mno code\0\0"), id="an error without a SQLSTATE"),
        pytest.param(m.message("E", b"Munterminated"), id="an unterminated error"),
        pytest.param(m.message("R"), id="an empty request"),
        pytest.param(m.message("R", m.int32(5) + b"x"), id="a short salt"),
        pytest.param(m.message("R", m.int32(7)), id="GSSAPI"),
        pytest.param(m.message("R", m.int32(11) + b"r=x"), id="SCRAM out of turn"),
        pytest.param(m.message("R", m.int32(0)) + m.message("S", b"name"), id="half a parameter"),
        pytest.param(b"R" + m.int32(3), id="a length under four"),
    ],
)
def test_nonsense_from_a_server_at_login_ends_only_that_connection(cistern, stand_in, nonsense):
    def talk(connection):
        read_opening(connection)
        connection.sendall(nonsense)

    pooler = cistern(
        databases={"app": {}, "odd": {"port": stand_in(talk).port}},
        server_tls_sslmode="disable",
        server_connect_timeout=2,
    )
    pooler.dial().send(m.startup({"user": "alice", "database": "odd"}))
    pooler.wait_for_log(r"S-\S+ odd/alice\S+ closing because")
    assert pooler.client().value("select 1") == "1"


@pytest.mark.parametrize(
    "nonsense", [b"D" + m.int32(-5), m.message("Z"), m.message("S", b"x")], ids=["D", "Z", "S"]
)
def test_nonsense_from_a_server_in_a_reply_ends_only_its_client(cistern, stand_in, nonsense):
    def talk(connection):
        read_opening(connection)
        connection.sendall(READY)
        connection.recv(1000)
        connection.sendall(nonsense)

    databases = {"app": {}, "odd": {"port": stand_in(talk).port}}
    pooler = cistern(databases=databases, server_tls_sslmode="disable")
    client = pooler.client("odd")
    client.begin("select 1")
    client.last_words()
    assert pooler.client().value("select 1") == "1"
