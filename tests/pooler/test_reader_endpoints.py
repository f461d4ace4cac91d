"""Reads go to the replicas that are healthy and current, and among those to the least busy."""

from collections import Counter

import pytest

from harness.replicas import catch_up, host_list, promote, replicated
from harness.system import wait_until


@pytest.fixture
def trio(cleanup):
    return cleanup.enter_context(replicated(2))


@pytest.fixture
def readers(cistern, trio):
    def start(target="standby", **options):
        databases = {"app": host_list(trio, target, **options)}
        return cistern(databases=databases, host_check_user="postgres", host_check_timeout=30)

    return start


def port_of(client):
    return int(client.value("show port"))


def spread(clients):
    """Where the clients' transactions run, when all are open at once."""
    for client in clients:
        client.query("begin")
    ports = Counter(map(port_of, clients))
    for client in clients:
        client.query("commit")
    return ports


@pytest.mark.threaded
def test_work_goes_to_the_replica_with_the_least(readers, trio):
    primary, one, two = trio
    pooler = readers()
    pooler.wait_for("HOSTS", 2, role="standby", state="active", timeline=1)
    pooler.wait_for("HOSTS", port=primary.port, role="primary", state="unused", lag=None)
    clients = [pooler.client() for _ in range(6)]
    assert spread(clients) == {one.port: 3, two.port: 3}

    for holder in clients[:2]:
        pooler.wait_for("SERVERS", 6, state="idle")
        holder.query("begin")
        busy = port_of(holder)
        for _ in range(5):
            pooler.wait_for("SERVERS", 5, state="idle")
            assert port_of(clients[-1]) != busy
        holder.query("commit")


def test_a_lagging_replica_is_left_out_until_it_recovers(readers, trio):
    primary, slow, quick = trio
    pooler = readers(max_replica_lag=0.5, pool_size=4)
    pooler.wait_for("HOSTS", 2, state="active")
    clients = [pooler.client() for _ in range(4)]
    slow.sql("select pg_wal_replay_pause()")
    wait_until(lambda: slow.value("select pg_get_wal_replay_pause_state()") == "paused")
    primary.sql("create table t ()")
    catch_up(primary, quick)
    [row] = pooler.wait_for("HOSTS", port=slow.port, state="lagging")
    assert float(row["lag"]) > 0.25
    assert spread(clients) == {quick.port: 4}

    slow.sql("select pg_wal_replay_resume()")
    pooler.wait_for("HOSTS", 2, state="active", lag="0.000")
    wait_until(lambda: spread(clients) == {slow.port: 2, quick.port: 2})


def test_prefer_standby_uses_the_writer_only_while_there_is_no_replica(readers, trio):
    primary, one, two = trio
    pooler = readers("prefer-standby")
    pooler.wait_for("HOSTS", 2, role="standby")
    client = pooler.client()
    one.kill()
    assert port_of(client) == two.port
    two.stop()
    assert port_of(client) == primary.port
    one.start()
    wait_until(lambda: port_of(client) == one.port)


@pytest.mark.parametrize("target", ["standby", "read-only"])
def test_a_promoted_replica_stops_being_a_reader(readers, trio, target):
    _, one, two = trio
    pooler = readers(target)
    pooler.wait_for("HOSTS", 2, state="active")
    clients = [pooler.client() for _ in range(2)]
    assert spread(clients) == {one.port: 1, two.port: 1}
    promote(one)
    pooler.wait_for("HOSTS", port=one.port, role="primary")
    assert spread(clients) == {two.port: 2}
