"""All pools on a host share one budget. The shared server has max_connections = 100."""

import pytest

from harness.client import ServerError
from harness.system import wait_until

TWO = {"app": {}, "other": {}}


@pytest.mark.threaded
def test_pools_stay_within_the_budget_together(cistern, gate, backends):
    pooler = cistern(databases=TWO, max_connections_percent=3)
    before = backends()
    clients = [pooler.client(name, user) for name in TWO for user in ("alice", "bob") * 2]
    for client in clients:
        client.begin(gate.sql)
    gate.wait_for(3)
    pooler.wait_for("CLIENTS", 5, state="waiting")
    assert len(backends() - before) == 3
    assert pooler.show("HOSTS", database="other", servers=3, max_servers=3)
    gate.open()
    for client in clients:
        client.reply().checked()


def test_idle_servers_give_way_to_another_pools_waiters(cistern):
    pooler = cistern(databases=TWO, max_connections_percent=3)
    for client in pooler.hold_servers(3):
        client.query("commit")
    pooler.hold_servers(2, "other")
    pooler.wait_for("SERVERS", 1, database="app")
    pooler.wait_for_log("evicted")


def test_each_host_has_its_own_budget(cistern, new_postgres):
    small = new_postgres({"max_connections": 50})
    far = {"port": small.port, "dbname": "postgres"}
    pooler = cistern(databases={"app": {}, "far": far}, max_connections_percent=4)
    pooler.hold_servers(4)
    pooler.hold_servers(2, "far")
    assert [row["max_servers"] for row in pooler.show("HOSTS")] == [4, 2]


def test_a_lowered_budget_closes_servers(cistern):
    pooler = cistern(max_connections_percent=4)
    clients = pooler.hold_servers(4)
    pooler.reload(max_connections_percent=1)
    for client in clients:
        client.query("commit")
    pooler.wait_for("SERVERS", 1)


def test_a_listener_does_not_take_the_last_place(cistern):
    pooler = cistern(max_connections_percent=1)
    with pytest.raises(ServerError, match="cannot LISTEN: max_connections_percent"):
        pooler.client().query("listen news")
    assert pooler.client().value("select 1") == "1"


def test_unused_servers_are_trimmed_to_the_idle_share(cistern, backends):
    pooler = cistern(databases=TWO, max_idle_connections_percent=2)
    for client in pooler.hold_servers(3) + pooler.hold_servers(2, "other"):
        client.query("commit")
    [busy] = pooler.hold_servers(1)
    assert len(pooler.show("SERVERS")) == 5
    pooler.reload(max_idle_connections_delay=0)
    pooler.wait_for("SERVERS", 2, state="idle")
    wait_until(lambda: len(backends()) == 3)
    busy.query("commit")
