"""How many clients and servers there may be."""

from contextlib import suppress

import pytest

from harness.client import ServerError
from harness.system import wait_until


def queue_up(pooler, gate, logins):
    clients = [pooler.client(*login) for login in logins]
    for client in clients:
        client.begin(gate.sql)
    return clients


def check_running(pooler, gate, clients, running):
    """Exactly `running` of the queries have a server, and all of them finish afterwards."""
    gate.wait_for(running)
    waiting = len(clients) - running
    wait_until(lambda: sum(row["cl_waiting"] for row in pooler.show("POOLS")) == waiting)
    assert clients[-1].silent()
    assert len(gate.waiting()) == len(pooler.show("SERVERS")) == running
    gate.open()
    for client in clients:
        client.reply().checked()


@pytest.mark.parametrize(
    "options",
    [
        {"default_pool_size": 2},
        {"default_pool_size": 1, "databases": {"app": {"pool_size": 2}}},
        {"databases": {"app": {"pool_size": 1}}, "users": {"alice": {"pool_size": 2}}},
    ],
    ids=["default", "database", "user"],
)
def test_a_pool_grows_to_its_size(cistern, gate, options):
    pooler = cistern(**options)
    check_running(pooler, gate, queue_up(pooler, gate, [("app", "alice")] * 4), 2)


@pytest.mark.parametrize(
    "options",
    [
        {"reserve_pool_size": 2},
        {"databases": {"app": {"reserve_pool_size": 2}}},
        {"databases": {"app": {"reserve_pool": 2}}},
        {"users": {"alice": {"reserve_pool_size": 2}}},
    ],
    ids=["default", "database", "alias", "user"],
)
def test_the_reserve_serves_clients_that_have_waited(cistern, gate, options):
    pooler = cistern(default_pool_size=1, reserve_pool_timeout=0.1, **options)
    check_running(pooler, gate, queue_up(pooler, gate, [("app", "alice")] * 5), 3)
    pooler.wait_for_log("taking connection from reserve_pool")


def test_the_reserve_is_not_used_before_its_timeout(cistern, gate):
    pooler = cistern(default_pool_size=1, reserve_pool_size=2, reserve_pool_timeout=600)
    check_running(pooler, gate, queue_up(pooler, gate, [("app", "alice")] * 3), 1)


TWO_USERS = [("app", "alice"), ("app", "bob")]
TWO_DATABASES = [("app", "alice"), ("other", "alice")]


@pytest.mark.threaded
@pytest.mark.parametrize(
    "options, logins",
    [
        ({"max_db_connections": 3}, TWO_USERS),
        ({"databases": {"app": {"max_db_connections": 3}}}, TWO_USERS),
        ({"max_user_connections": 3}, TWO_DATABASES),
        ({"users": {"alice": {"max_user_connections": 3}}}, TWO_DATABASES),
    ],
    ids=["db default", "db", "user default", "user"],
)
def test_a_cap_holds_across_pools(cistern, gate, options, logins):
    pooler = cistern(**{"databases": {"app": {}, "other": {}}, "workers": 4, **options})
    check_running(pooler, gate, queue_up(pooler, gate, logins * 3), 3)


@pytest.mark.threaded
@pytest.mark.parametrize(
    "cap, logins", [("max_db_connections", TWO_USERS), ("max_user_connections", TWO_DATABASES)]
)
def test_an_idle_server_makes_room_for_another_pool(cistern, cap, logins):
    pooler = cistern(databases={"app": {}, "other": {}}, **{cap: 1})
    clients = [pooler.client(*login) for login in logins]
    assert len({client.backend_pid() for client in clients * 2}) == 4
    pooler.wait_for_log("closing because: evicted")


def test_a_server_from_before_an_upgrade_makes_room_too(cistern):
    pooler = cistern(max_db_connections=1)
    alice = pooler.client("app", "alice")
    server = alice.backend_pid()
    pooler.upgrade()
    assert alice.backend_pid() == server
    assert pooler.client("app", "bob").backend_pid() != server


def test_room_is_made_after_a_pool_that_had_servers_is_gone(cistern):
    pooler = cistern(max_db_connections=1, pool_idle_timeout=0.2)
    pooler.client("app", "alice").close()
    bob = pooler.client("app", "bob")
    server = bob.backend_pid()
    pooler.wait_for_log("cleaning up idle pool app/alice")
    assert pooler.client("app", "postgres").backend_pid() != server


def test_no_server_makes_room_for_a_pool_that_has_found_it_elsewhere(cistern):
    pooler = cistern(max_db_connections=3)
    users = ["postgres", "alice", "alice", "bob"]
    waiter, *larger, smaller = (pooler.client("app", user) for user in users)
    for client in (*larger, smaller):
        client.query("begin")
    servers = {client.backend_pid() for client in larger}
    waiter.begin("select 1")
    pooler.wait_for("CLIENTS", state="waiting")
    smaller.query("commit")
    waiter.reply().checked()
    for sql in ["commit", "begin"]:
        for client in larger:
            client.query(sql)
    assert {client.backend_pid() for client in larger} == servers


@pytest.mark.parametrize(
    "name, options",
    [
        ("max_client_conn", {"max_client_conn": 2}),
        ("max_db_client_connections", {"max_db_client_connections": 2}),
        ("max_db_client_connections", {"databases": {"app": {"max_db_client_connections": 2}}}),
        ("max_user_client_connections", {"max_user_client_connections": 2}),
        ("max_user_client_connections", {"users": {"alice": {"max_user_client_connections": 2}}}),
    ],
)
def test_a_client_over_a_limit_is_refused_until_another_leaves(cistern, name, options):
    pooler = cistern(**options)
    first, second = pooler.client("app", "alice"), pooler.client("app", "alice")
    with pytest.raises(ServerError, match=name):
        pooler.client("app", "alice")
    assert second.value("select 1") == "1"
    first.close()

    def newcomer():
        with suppress(ServerError):
            return pooler.client("app", "alice")

    assert wait_until(newcomer).value("select 1") == "1"


def test_the_console_admits_an_admin_when_clients_fill_the_pooler(cistern):
    pooler = cistern(max_client_conn=1)
    pooler.client()
    assert len(pooler.show("CLIENTS", database="app")) == 1


def test_min_pool_size_fills_a_pool_that_has_a_client(cistern, backends):
    pooler = cistern(min_pool_size=3)
    assert pooler.show("SERVERS") == []
    pooler.client("app", "alice")
    wait_until(lambda: len(backends("usename = 'alice'")) == 3)


def test_min_pool_size_keeps_a_forced_user_connected_up_to_the_pool_size(cistern, backends, pg):
    entry = {"user": "bob", "min_pool_size": 5, "pool_size": 2}
    pooler = cistern(databases={"app": entry}, server_idle_timeout=0.1)
    lost, kept = [row["remote_pid"] for row in pooler.wait_for("SERVERS", 2, state="idle")]
    pg.sql("select pg_terminate_backend(%s)", [lost])
    wait_until(lambda: len(backends("usename = 'bob'") - {lost}) == 2)
    assert kept in backends()


def test_a_smaller_pool_size_closes_the_servers_over_it(cistern, gate):
    pooler = cistern(default_pool_size=4)
    check_running(pooler, gate, queue_up(pooler, gate, [("app", "alice")] * 4), 4)
    pooler.reload(default_pool_size=1)
    pooler.wait_for("SERVERS", 1)


def test_a_larger_pool_size_serves_those_who_wait(cistern, gate):
    pooler = cistern(default_pool_size=1)
    clients = queue_up(pooler, gate, [("app", "alice")] * 4)
    pooler.wait_for("POOLS", database="app", cl_waiting=3)
    pooler.admin("SET default_pool_size = 3")
    check_running(pooler, gate, clients, 3)
