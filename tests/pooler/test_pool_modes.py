"""When a server goes back to the pool."""

import pytest

from harness.client import ServerError
from harness.messages import FLUSH, SYNC, extended, parse, query


def test_session_mode_keeps_the_server_until_the_client_leaves(cistern):
    pooler = cistern(pool_mode="session", default_pool_size=1)
    first, second = pooler.client(), pooler.client()
    pid = first.backend_pid()
    second.begin("select pg_backend_pid() + 0")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    assert first.backend_pid() == pid
    assert second.silent()
    first.close()
    assert second.reply().rows == [(str(pid),)]


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_clients_share_a_server_between_queries(cistern, mode):
    pooler = cistern(pool_mode=mode, default_pool_size=1)
    clients = [pooler.client() for _ in range(5)]
    assert len({client.backend_pid() for client in clients * 2}) == 1


@pytest.mark.parametrize(
    "opening, answer, ending",
    [
        pytest.param(query("begin"), "Z", query("commit"), id="transaction"),
        pytest.param(query("begin; select 1/0"), "Z", query("rollback"), id="failed transaction"),
        pytest.param(extended("select 1") + FLUSH, "C", SYNC, id="batch without Sync"),
        pytest.param(extended("select 1/0") + FLUSH, "E", SYNC, id="failed batch without Sync"),
    ],
)
def test_transaction_mode_keeps_the_server_during_a(cistern, opening, answer, ending):
    pooler = cistern(default_pool_size=1)
    first, second = pooler.client(), pooler.client()
    first.send(opening)
    first.reply(answer)
    second.begin("select 'second'")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    assert first.ask(ending).status == "I"
    assert second.reply().rows == [("second",)]


def test_a_write_is_committed_on_a_server_that_another_client_has_used(cistern, direct):
    observer = direct()
    observer.query("create table t (n serial)")
    pooler = cistern(default_pool_size=1)
    for count, client in enumerate([pooler.client(), pooler.client()] * 2, 1):
        assert client.query("insert into t default values").status == "I"
        assert observer.value("select count(*) from t") == str(count)


def test_statement_mode_refuses_a_transaction_block(cistern, direct):
    direct().query("create table t (n int)")
    pooler = cistern(pool_mode="statement", default_pool_size=1)
    client = pooler.client()
    client.begin("begin; insert into t values (1)")
    assert "transaction blocks not allowed" in str(client.last_words().error)
    assert pooler.client().value("select count(*) from t") == "0"


def test_the_mode_of_a_user_overrides_that_of_a_database(cistern):
    pooler = cistern(
        pool_mode="session",
        databases={"app": {"pool_mode": "statement"}, "plain": {}},
        users={"alice": {"pool_mode": "transaction"}},
    )
    for database, user in [("app", "alice"), ("app", "bob"), ("plain", "bob")]:
        pooler.client(database, user).query("select 1")
    modes = {(row["database"], row["user"]): row["pool_mode"] for row in pooler.show("POOLS")}
    assert modes["app", "alice"] == "transaction"
    assert modes["app", "bob"] == "statement"
    assert modes["plain", "bob"] == "session"


def test_each_user_has_a_pool_unless_the_database_forces_one(cistern):
    pooler = cistern(databases={"app": {}, "forced": {"user": "bob"}}, default_pool_size=1)
    assert pooler.client("app", "alice").value("select current_user") == "alice"
    assert pooler.client("app", "bob").value("select current_user") == "bob"
    forced = [pooler.client("forced", user) for user in ("alice", "postgres")]
    assert [client.value("select current_user") for client in forced] == ["bob", "bob"]
    assert forced[0].backend_pid() == forced[1].backend_pid()


def test_the_fallback_entry_serves_any_database_name(cistern):
    pooler = cistern(databases={"*": {}, "alias": {}})
    for name, real in [("app", "app"), ("postgres", "postgres"), ("alias", "app")]:
        assert pooler.client(name).value("select current_database()") == real
    with pytest.raises(ServerError, match='database "missing" does not exist'):
        pooler.client("missing")


def test_an_unknown_database_is_refused(cistern):
    with pytest.raises(ServerError, match="no such database: missing"):
        cistern().client("missing")


def test_waiting_clients_are_served_in_order_of_arrival(cistern, direct):
    direct().query("create sequence turn")
    pooler = cistern(default_pool_size=1, workers=1)
    holder, *waiters = [pooler.client() for _ in range(6)]
    holder.query("begin")
    for count, waiter in enumerate(waiters, 1):
        waiter.begin("select nextval('turn')")
        pooler.wait_for("POOLS", database="app", cl_waiting=count)
    holder.query("commit")
    assert [waiter.reply().rows[0][0] for waiter in waiters] == list("12345")


@pytest.mark.parametrize("round_robin, servers_used", [(0, 1), (1, 3)])
def test_idle_servers_are_reused_last_first_or_in_turn(cistern, round_robin, servers_used):
    # With tracking, a look at the catalog would borrow a server now and then.
    pooler = cistern(server_round_robin=round_robin, workers=1, session_tracking="off")
    clients = [pooler.client() for _ in range(3)]
    for sql in ("begin", "commit"):
        for client in clients:
            client.query(sql)
    assert len({clients[0].backend_pid() for _ in range(6)}) == servers_used


def test_a_query_before_a_batchs_sync_does_not_harm_the_next_client(cistern, direct):
    direct().query("create table t (n int)")
    pooler = cistern(default_pool_size=1)
    odd, other = pooler.client(), pooler.client()
    odd.send(extended("insert into t values (1)"), query("select 2"), SYNC)
    assert [odd.reply().error, odd.reply().error] == [None, None]
    assert other.value("select 3") == "3"


def test_a_parsed_insert_does_not_put_the_next_statement_in_a_pipeline(cistern, direct):
    direct().query("create table t (n serial)")
    batch = [parse("insert into t default values", "add"), extended("vacuum t"), SYNC]
    assert cistern().client().ask(*batch).transcript() == direct().ask(*batch).transcript()
