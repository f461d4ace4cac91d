"""Reads leave a standby that comes to differ from the writer, or keeps a lock for too long."""

import pytest

from harness import messages as m
from harness.reads import Router, pause_replay, places
from harness.replicas import catch_up, host_list, replicated
from harness.system import wait_until
from test_shared_pipelines import send_together

SCHEMA = """
create role alice login; create role bob login;
create table t as select 1 n; create table u as select 1 n;
create schema other; create table other.t as select 2 n;
grant usage on schema other to public; grant all on t, u, other.t to public;
"""


@pytest.fixture
def cluster():
    with replicated(1) as servers:
        servers[0].sql(SCHEMA)
        catch_up(*servers)
        yield servers


@pytest.fixture
def router(cistern, cluster):
    def start(entry=None, **settings):
        entry = host_list(cluster, "read-write", read_from="standbys", **(entry or {}))
        settings = {"max_standby_wait": 20, "host_check_timeout": 30, **settings}
        return Router(cistern(databases={"app": entry}, **settings))

    return start


def routed_client(routed):
    client = routed.client()
    wait_until(lambda: routed.ran(client, "table t") == "standby")
    return client


@pytest.mark.parametrize("consistency", ["strong", "eventual"])
def test_reads_follow_databases_that_are_swapped_by_renaming(router, cluster, consistency):
    writer = cluster[0]
    for n, name in enumerate(["shop", "shop_new"]):
        writer.sql(f"create database {name}")
        writer.sql(f"create table t as select {n} n; grant all on t to public", dbname=name)
    catch_up(*cluster)
    routed = router(
        {"dbname": "shop"}, read_consistency=consistency, server_login_retry=0.2, max_standby_wait=1
    )
    client = routed_client(routed)
    # This one keeps the copy of the catalog current, so that its lapse sends no read to the writer.
    neighbour = routed.pooler.client(user="bob")
    writer.sql("alter database shop allow_connections false")
    writer.sql("select pg_terminate_backend(pid) from pg_stat_activity where datname = 'shop'")
    writer.sql("alter database shop rename to shop_old; alter database shop_new rename to shop")

    def read():
        neighbour.ask(m.query("table t /* cistern.route=writer */"))
        replies = []
        place = routed.where(lambda: replies.append(client.ask(m.query("table t"))))
        assert consistency == "eventual" or replies[0].rows != [("0",)]
        return "standby" in place.split() and replies[0].rows == [("1",)]

    wait_until(read)


def test_a_standby_does_not_answer_as_the_role_that_had_the_name_before(router, cluster):
    routed = router(max_standby_wait=1)
    client = routed_client(routed)
    cluster[0].sql("alter role alice rename to former; create role alice login")
    cluster[0].sql(
        "select pg_terminate_backend(pid, 20000) from pg_stat_activity where usename = 'former'"
    )
    assert client.value("select current_user") == "alice"


@pytest.mark.parametrize(
    "first, refused",
    [(0, False), (1, False), (0, True)],
    ids=["writer", "standby", "without_load_time"],
)
def test_a_standby_gets_no_reads_while_a_reload_leaves_it_different(
    router, cluster, first, refused
):
    if refused:
        cluster[0].sql("revoke all on function pg_conf_load_time from public")
        catch_up(*cluster)
    settings = {"read_consistency": "eventual", "max_standby_wait": 0.5, "server_login_retry": 600}
    routed = router(host_check_user="alice", **settings)
    client, in_transaction = routed_client(routed), routed.client()

    def begins_on_standby():
        in_transaction.query("rollback")
        return routed.ran(in_transaction, "begin read only; table t") == "standby"

    def change(host):
        host.sql("alter system set search_path = other")
        host.reload()

    wait_until(begins_on_standby)
    change(cluster[first])
    wait_until(lambda: client.query("table t") and "settings differ" in routed.pooler.log())
    wait_until(lambda: routed.ran(in_transaction, "table t") != "standby")
    expected = cluster[0].value("select n::text from t")
    assert [each.value("table t") for each in (client, in_transaction)] == [expected] * 2
    change(cluster[1 - first])
    wait_until(lambda: routed.ran(client, "table t") == "standby")
    assert client.value("table t") == "2"


def lock_on_standby(cluster, holder):
    holder.execute("begin; lock table t; select pg_switch_wal()")
    locks = "select 1 from pg_locks where mode = 'AccessExclusiveLock'"
    wait_until(lambda: cluster[1].sql(locks))


def wait_for_blocked_read(standby):
    wait_until(lambda: standby.sql("select 1 from pg_locks where not granted"))


@pytest.mark.threaded
@pytest.mark.parametrize("case", ["lone", "transaction", "locks_hidden"])
def test_a_read_does_not_wait_for_a_lock_that_only_the_standby_still_has(router, cluster, case):
    if case == "locks_hidden":
        cluster[0].sql("revoke all on pg_locks from public")
        catch_up(*cluster)
    routed = router(host_check_user="alice", read_consistency="eventual")
    client = routed_client(routed)
    if case == "transaction":
        client.query("begin read only; set local timezone = 'Asia/Tokyo'")
    zone = client.parameters["TimeZone"]
    with cluster[0].connect() as holder:
        lock_on_standby(cluster, holder)
        client.begin("select n, current_setting('timezone') from t")
        wait_for_blocked_read(cluster[1])
        pause_replay(cluster[1])
        holder.execute("update t set n = 3; commit")
    assert client.reply().checked().rows == [("3", zone)]
    assert places(routed.pooler)["standby_failed"] == 1


def test_nor_does_one_in_a_shared_pipeline(router, cluster):
    routed = router(read_consistency="eventual", shared_pipelines="on", workers=1)
    clients = [routed_client(routed) for _ in range(3)]
    request = m.query("select n from t")

    def is_shared():
        send_together(routed.pooler, clients, [request] * 3)
        assert [each.reply().rows for each in clients] == [[("1",)]] * 3
        return routed.pooler.show("WORKERS")[0]["total_shared_reads"] > 0

    wait_until(is_shared)
    with cluster[0].connect() as holder:
        lock_on_standby(cluster, holder)
        send_together(routed.pooler, clients, [request] * 3)
        wait_for_blocked_read(cluster[1])
        pause_replay(cluster[1])
        holder.execute("update t set n = 3; commit")
    assert [each.reply().rows for each in clients] == [[("3",)]] * 3


@pytest.mark.parametrize("behind", [False, True])
def test_a_read_that_is_merely_long_stays_on_its_standby(router, cluster, behind):
    routed = router(read_consistency="eventual", default_pool_size=1)
    client = routed_client(routed)
    if behind:
        pause_replay(cluster[1])
        cluster[0].sql("update u set n = 3")
    wait_until(lambda: routed.ran(client, "select pg_sleep(0)") == "standby")
    assert routed.ran(client, "select pg_sleep(3.5)") == "standby"
