"""The three ways to stop, by command and by signal."""

import signal

import pytest

from harness.client import ServerError
from harness.system import wait_until

pytestmark = pytest.mark.threaded


def order(pooler, how):
    if isinstance(how, str):
        pooler.console().begin(how)
    else:
        pooler.signal(how)


def wait_until_refusing(pooler):
    wait_until(lambda: not pooler.listening_addresses(), what="the port to close")
    with pytest.raises(ServerError, match="shutting down"):
        pooler.client(address=pooler.socket_path)


@pytest.mark.parametrize("how", ["SHUTDOWN", signal.SIGQUIT])
def test_an_immediate_shutdown_waits_for_nothing(cistern, gate, how):
    pooler = cistern()
    pooler.client().begin(gate.sql)
    gate.wait_for()
    order(pooler, how)
    assert pooler.wait() == 0


@pytest.mark.parametrize("how", ["SHUTDOWN WAIT_FOR_SERVERS", signal.SIGINT])
def test_waiting_for_servers_lets_transactions_finish(cistern, direct, how):
    pooler = cistern(default_pool_size=1)
    busy, waiter, _ = pooler.client(), pooler.client(), pooler.client()
    busy.query("begin; create table t ()")
    waiter.begin("select 1")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    order(pooler, how)
    assert "server shutting down" in str(waiter.last_words().error)
    wait_until_refusing(pooler)
    assert busy.query("commit").status == "I"
    assert pooler.wait() == 0
    assert direct().value("select count(*) from t") == "0"


@pytest.mark.parametrize("how", ["SHUTDOWN WAIT_FOR_CLIENTS", signal.SIGTERM])
def test_waiting_for_clients_serves_them_until_they_leave(cistern, how):
    pooler = cistern()
    client, console = pooler.client(), pooler.console()
    console.query(how) if isinstance(how, str) else pooler.signal(how)
    console.close()
    wait_until_refusing(pooler)
    with pooler.console() as late_console:
        assert late_console.query("SHOW POOLS").rows
    assert client.silent() and client.value("select 1") == "1"
    client.close()
    assert pooler.wait() == 0


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_stops_at_once(cistern, second):
    pooler = cistern()
    pooler.client().query("begin")
    pooler.signal(signal.SIGTERM)
    wait_until_refusing(pooler)
    pooler.signal(second)
    assert pooler.wait() == 0
