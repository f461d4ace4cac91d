"""drain_delay and drain_timeout."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import Client, ServerError
from harness.monitoring import fetch, metrics_address
from harness.system import wait_until

pytestmark = pytest.mark.threaded


def readiness(pooler):
    return fetch(pooler.settings["metrics_listen"], "/readyz")[0]


def test_during_the_delay_it_is_unready_but_serves_new_clients(cistern):
    pooler = cistern(drain_delay=100, metrics_listen=metrics_address())
    pooler.signal(signal.SIGTERM)
    wait_until(lambda: readiness(pooler) == 503)
    assert pooler.client().value("select 1") == "1"
    pooler.signal(signal.SIGTERM)
    assert pooler.wait() == 0


def test_after_the_delay_only_cancel_requests_get_in(cistern, gate):
    pooler = cistern(drain_delay=0.1)
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for()
    pooler.signal(signal.SIGTERM)
    pooler.wait_for_log("taking no more clients")
    pooler.admin("SHOW POOLS")  # By its answer, every worker has heard.
    with pytest.raises(ServerError, match="shutting down") as refusal:
        pooler.client()
    assert refusal.value.sqlstate == "57P03"
    client.cancel()
    assert client.reply().error.sqlstate == "57014"
    client.close()
    assert pooler.wait() == 0


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_clients_that_stay_are_dismissed_between_transactions(cistern, direct, mode):
    direct().query("create table t (n int)")
    pooler = cistern(drain_timeout=8, default_pool_size=1, pool_mode=mode)
    idle, busy, waiter = pooler.client(), pooler.client(), pooler.client()
    busy.query("begin; insert into t values (1)")
    waiter.begin("insert into t values (2)")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    pooler.signal(signal.SIGTERM)
    assert idle.last_words().error.sqlstate == "57P01"
    assert busy.query("commit").status == "I"
    assert waiter.reply().checked().status == "I"
    assert [each.last_words().error.sqlstate for each in (busy, waiter)] == ["57P01"] * 2
    assert pooler.wait() == 0 and "exiting with" not in pooler.log()
    assert direct().value("select sum(n) from t") == "3"


def test_the_deadline_ends_a_transaction_that_does_not(cistern):
    pooler = cistern(drain_timeout=0.2)
    pooler.client().query("begin")
    pooler.signal(signal.SIGTERM)
    assert pooler.wait() == 0
    assert "drain_timeout is over, exiting with 1 connections" in pooler.log()


def test_a_rolling_restart_of_two_instances_fails_no_transaction(cistern, direct):
    """Clients keep their connections, and as in Kubernetes new ones go to whichever is ready."""
    direct().query("create table done (n int)")
    options = {"drain_delay": 2, "drain_timeout": 6, "default_pool_size": 2}
    poolers = [cistern(**options, metrics_listen=metrics_address()) for _ in range(2)]
    stop = threading.Event()

    def connect(turns):
        ready = next(pooler for pooler in turns if readiness(pooler) == 200)
        return Client(ready.address).login("postgres", "app")

    def work(first):
        turns = itertools.cycle(poolers[first:] + poolers[:first])
        client, committed = connect(turns), 0
        while not stop.wait(0.01):
            # Only here may a connection turn out to be closed, as a pool's check would find.
            try:
                client.query("begin")
            except (ServerError, OSError):
                client.close()
                client = connect(turns)
                continue
            client.query("insert into done values (1)")
            client.query("commit")
            committed += 1
        client.close()
        return committed

    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(work, number % 2) for number in range(6)]
        try:
            for pooler in poolers:
                pooler.wait_for_log("login attempt")
                pooler.signal(signal.SIGTERM)
                assert pooler.wait() == 0
                assert "between transactions" in pooler.log() and "exiting with" not in pooler.log()
                wait_until(lambda started=pooler.start(): readiness(started) == 200)
        finally:
            stop.set()
    assert direct().value("select count(*) from done") == str(sum(job.result() for job in jobs))
