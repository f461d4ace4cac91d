"""Reads go to the replicas that are healthy and current, and among those to the least busy."""

from collections import Counter
from contextlib import suppress

import pytest

from harness.replicas import catch_up, host_list, promote, replicated
from harness.system import wait_until


@pytest.fixture
def trio(cleanup):
    return cleanup.enter_context(replicated(2))


@pytest.fixture
def readers(cistern, trio):
    def start(target="standby", checker="postgres", **options):
        databases = {"app": host_list(trio, target, **options)}
        return cistern(databases=databases, host_check_user=checker, host_check_timeout=30)

    trio[0].sql("create user unprivileged")
    catch_up(*trio)
    return start


def port_of(client):
    return int(client.value("show port"))


def follow(standby, primary):
    standby.configure({"primary_conninfo": primary.dsn()})
    standby.reload()


def wait_briefly(condition):
    """Whether it comes true within several host checks."""
    with suppress(TimeoutError):
        return wait_until(condition, 1.5)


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
    pooler = readers(session_tracking="off")  # A look at the catalog would be work too.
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
    follow(two, one)
    pooler.wait_for("HOSTS", port=two.port, state="active", timeline=2)
    assert spread(clients) == {two.port: 2}


@pytest.mark.parametrize("checker", ["postgres", "unprivileged"])
def test_a_replica_of_the_old_writer_gets_no_reads(readers, trio, checker):
    old, new, left = trio
    pooler = readers("prefer-standby", checker)
    pooler.wait_for("HOSTS", 2, role="standby", state="active")
    client = pooler.client()
    promote(new)
    pooler.wait_for("HOSTS", port=left.port, role="standby", state="fenced")
    pooler.wait_for("HOSTS", port=new.port, state="active")
    # The old timeline gets ahead of the new one, and then falls behind it.
    for writer, table in [(old, "lost"), (new, "kept_and_larger")]:
        writer.sql(f"create table {table} as select generate_series(1, {len(table) * 1000})")
        catch_up(old, left)
        assert client.value("select to_regclass('lost')") is None
    assert port_of(readers("prefer-standby", checker).client()) == new.port
    pooler.upgrade()
    assert port_of(client) == new.port


@pytest.mark.parametrize("checker", ["postgres", "unprivileged"])
def test_a_replica_that_follows_the_new_writer_serves_even_when_that_dies(readers, trio, checker):
    old, new, other = trio
    pooler = readers("standby", checker)
    pooler.wait_for("HOSTS", 2, state="active")
    client = pooler.client()
    old.stop()
    promote(new)
    pooler.wait_for("HOSTS", port=other.port, state="fenced")
    follow(other, new)
    assert port_of(client) == other.port
    new.kill()
    pooler.wait_for("HOSTS", port=new.port, role="down")
    assert not wait_briefly(lambda: not pooler.show("HOSTS", port=other.port, state="active"))


def test_a_session_on_a_replica_with_rows_that_the_writer_never_had_is_ended(readers, trio):
    old, new, left = trio
    pooler = readers(pool_mode="session")
    pooler.wait_for("HOSTS", 2, state="active")
    clients = {port_of(client): client for client in (pooler.client(), pooler.client())}
    promote(new)
    old.sql("create table lost as select generate_series(1, 9999)")
    assert "failover" in str(clients[left.port].last_words().error)


@pytest.mark.parametrize("checker", ["postgres", "unprivileged"])
def test_a_flush_that_ends_inside_a_record_is_no_lag(readers, trio, checker):
    primary, paused, current = trio
    pooler = readers("standby", checker, max_replica_lag=1)
    pooler.wait_for("HOSTS", 2, state="active")
    paused.sql("select pg_wal_replay_pause()")
    wait_until(lambda: paused.value("select pg_get_wal_replay_pause_state()") == "paused")
    with primary.connect() as writer:
        writer.execute("create table t ()")
        # The WAL writer flushes only the whole pages of this.
        writer.execute("begin; select pg_logical_emit_message(true, '', repeat('x', 50000))")
        unfinished = "select pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn() > 8192"
        wait_until(lambda: current.value(unfinished))
        pooler.wait_for("HOSTS", port=paused.port, state="lagging")
        assert not wait_briefly(lambda: pooler.show("HOSTS", port=current.port, state="lagging"))
