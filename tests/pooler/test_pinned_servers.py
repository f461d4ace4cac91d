"""Pins keep servers with their clients, but neither starve a pool nor hold up a shutdown."""

import signal

import pytest

from harness.system import wait_until

PINS = ["create temp table basket (n int)", "select pg_advisory_lock(pg_backend_pid())"]


def pinned(pooler, count, sql=PINS[0], user="postgres"):
    clients = [pooler.client(user=user) for _ in range(count)]
    for client in clients:
        client.query(sql)
    return clients


@pytest.mark.threaded
@pytest.mark.parametrize("sql", PINS)
def test_pinned_servers_are_replaced_until_the_pins_end(cistern, backends, sql):
    pooler = cistern(default_pool_size=2)
    waiter = pooler.client()
    owners = pinned(pooler, 2, sql)
    holders = pooler.hold_servers(2)
    waiter.begin("select 1")
    assert waiter.silent(0.4) and len(backends()) == 4
    for client in holders:
        client.query("commit")
    assert waiter.reply().rows == [("1",)]
    for client in owners:
        client.query("discard all")
    wait_until(lambda: len(backends()) == 2)


def test_a_pin_opens_no_server_while_nobody_waits(cistern, backends):
    pooler = cistern(default_pool_size=1)
    [owner] = pinned(pooler, 1)
    assert owner.silent(0.4) and len(backends()) == 1


@pytest.mark.parametrize(
    "most, settings",
    [
        (4, {}),
        (2, {"max_pinned_servers": 0}),
        (5, {"max_pinned_servers": 3}),
        (3, {"max_pinned_servers": 0, "databases": {"app": {"max_pinned_servers": 1}}}),
        (3, {"max_db_connections": 3}),
        (3, {"max_user_connections": 3}),
        (3, {"max_connections_percent": 3}),
    ],
)
def test_replacements_keep_to_their_own_limit_and_to_every_cap(cistern, backends, most, settings):
    pooler = cistern(default_pool_size=2, **settings)
    waiter = pooler.client()
    owners = pinned(pooler, most)
    waiter.begin("select 1")
    assert waiter.silent(0.4) and len(backends()) == most
    owners[0].close()
    assert waiter.reply().rows == [("1",)]


def test_a_pool_whose_servers_are_all_pinned_gets_its_share_of_a_cap(cistern):
    pooler = cistern(default_pool_size=1, max_db_connections=2)
    waiter = pooler.client()
    pinned(pooler, 1)
    [other] = pooler.hold_servers(1, user="alice")
    waiter.begin("select 1")
    other.query("commit")
    assert waiter.reply().rows == [("1",)]


@pytest.mark.parametrize("sql", [*PINS, "listen a", f"listen a; {PINS[0]}"])
def test_sigint_waits_for_a_transaction_but_not_for_an_idle_client(cistern, direct, sql):
    pooler = cistern()
    idle, busy = pinned(pooler, 2, sql)
    busy.query("begin; create table t ()")
    pooler.signal(signal.SIGINT)
    assert idle.last_words().error.fields["S"] == "FATAL"
    assert busy.query("commit").status == "I"
    assert pooler.wait() == 0
    assert direct().value("select count(*) from t") == "0"
