"""Prepared statements where errors skip requests, and where clients could share a server's copy."""

import pytest

from harness.messages import SYNC, call, close_statement, extended, parse, query

LIST = "select name from pg_prepared_statements order by 1"

# Text is a simple query, and bytes are a batch without its Sync.
CONVERSATIONS = {
    "a statement outlives a Close that is skipped": [
        "prepare a as select 1",
        "begin; prepare b as select 2; execute a; select 1/0",
        extended("select 1") + close_statement("a"),
        "rollback",
        "execute a",
    ],
    "a statement outlives a Close and a PREPARE that are skipped": [
        parse("select 1", "a"),
        extended("select 1/0") + close_statement("a") + extended("prepare a as select 2"),
        call("a"),
    ],
    "a closed statement stays closed when a DEALLOCATE is skipped": [
        "prepare a as select 1",
        "begin; execute a",
        extended("select 1/0") + close_statement("a") + extended("deallocate a"),
        close_statement("a"),
        "rollback",
        call("a"),
    ],
    "ROLLBACK takes a name that a failed transaction may have deallocated": [
        parse("set work_mem = 999", "a"),
        "begin; do $$ begin deallocate all; end $$; select 1/0",
        close_statement("a") + parse("rollback", "a") + call("a"),
        "begin",
        call("a"),
    ],
    "ROLLBACK takes a name that a failed transaction has deallocated": [
        parse("set work_mem = 999", "a"),
        "begin; deallocate a; select 1/0",
        parse("select 1", "a"),
        parse("rollback", "a") + call("a"),
        "show work_mem",
    ],
    "a failed transaction cannot take a name that it only tried to prepare": [
        parse("select 1", "a"),
        "begin; prepare a as select 2",
        parse("rollback", "a"),
        call("a"),
        "rollback",
        call("a"),
    ],
    "a failed transaction still counts the parameters of other statements": [
        parse("select 1", "a"),
        "begin; prepare b as select $1::int",
        parse("select $1::int", "c"),
        "prepare a as select 2",
        call("a"),
        call("c"),
        "rollback",
    ],
    "the unnamed statement outlives an error": [
        "begin",
        extended("select 1 / $1::int", 0),
        call(),
        "rollback",
    ],
    "the unnamed statement outlives a Parse that is skipped": [
        "begin",
        extended("select 1 / $1::int", 0) + extended("select 2"),
        call(),
        "rollback",
    ],
    "an invalid statement is replaced and executed in one string": [
        "alter table t add m int",
        "prepare a as select m from t",
        "alter table t drop m",
        "deallocate a; prepare a as select n from t; execute a",
    ],
    "an unknown name is reported as such after ROLLBACK in the same string": [
        extended("select 1") + extended("begin") + extended("select 1/0"),
        "rollback; do $$ begin deallocate a; end $$",
    ],
    "BEGIN sets its isolation level in a batch that opens with Close": [
        close_statement("a") + extended("begin isolation level serializable"),
        "show transaction_isolation; commit",
    ],
    "DISCARD ALL follows the Close of a name that SQL has prepared": [
        "begin; prepare a as select 1",
        extended("rollback") + close_statement("a") + extended("discard all"),
    ],
    "a DO block commits in a batch that opens with Close": [
        close_statement("a") + extended("do $$ begin commit; end $$"),
    ],
    "a DO block commits in a batch that opens with another Parse": [
        parse("select 1", "a") + extended("do $$ begin insert into t values (1); commit; end $$"),
    ],
    "a DO block is undone with the rest of its batch": [
        extended("create table undone ()") + extended("do $$ begin perform 1/0; end $$"),
        "select to_regclass('undone')",
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_statements_match_a_direct_connection(cistern, same_as_direct, name):
    pooler = cistern(default_pool_size=1)
    rival = pooler.client()
    steps = [
        (query(step) if isinstance(step, str) else step + SYNC, "Z")
        for step in [*CONVERSATIONS[name], LIST]
    ]
    for between in [lambda: None, lambda: rival.query("select 1")]:
        same_as_direct(pooler.client(), steps, between)


@pytest.mark.parametrize(
    "choose",
    [
        "set app.tenant = '{}'; commit; begin",
        "set app.tenant = '{}'",
        "set local app.tenant = '{}'",
        "select set_config('app.tenant', '{}', true)",
    ],
)
def test_a_plan_made_for_one_tenant_serves_no_other(cistern, direct, choose):
    direct().query(
        "create or replace function tenant() returns text immutable"
        " return current_setting('app.tenant')"
    )
    pooler = cistern(default_pool_size=1)
    clients = {tenant: pooler.client() for tenant in ["one", "two"]}
    for client in clients.values():
        client.ask(parse("select tenant()", "s"), SYNC).checked()
    for tenant, client in [*clients.items()] * 2:
        client.query("begin; " + choose.format(tenant))
        assert client.ask(call("s"), SYNC).rows == [(tenant,)]
        client.query("commit")


def test_lastval_is_never_anothers_after_a_batch_that_opens_with_close(cistern):
    pooler = cistern(default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    other.query("create sequence if not exists drawn; select nextval('drawn')")
    client.ask(close_statement("a"), extended("begin"), extended("select 1/0"), SYNC)
    assert ("E", "55000") in client.ask(query("rollback; select lastval()")).transcript()


def test_a_fresh_statement_meets_no_copy_from_before_a_change_of_collation(cistern, direct):
    admin = direct()
    admin.query("drop table if exists t; create table t as select 'row'::text as word")
    pooler = cistern(default_pool_size=2)
    old, fresh, other = pooler.client(), pooler.client(), pooler.client()
    old.ask(parse("table t", "s"), SYNC).checked()
    old.query("begin")
    stale_server = old.backend_pid()
    admin.query('alter table t alter word type text collate "C"')
    fresh.ask(parse("table t", "s"), SYNC).checked()
    other.query("begin")
    old.query("commit")
    assert fresh.backend_pid() == stale_server
    assert fresh.ask(call("s"), SYNC).checked().rows == [("row",)]


def test_clients_that_share_a_statement_settle_into_no_parsing(cistern, pg):
    pooler = cistern(default_pool_size=1)
    clients = [pooler.client(options="-c log_min_duration_statement=0") for _ in range(3)]
    for client in clients:
        client.ask(parse("select 'shared'", "s"), SYNC).checked()
    clients[0].query("select 'settled'")
    for client in clients * 2:
        assert client.ask(call("s"), SYNC).rows == [("shared",)]
    logged = pg.log().rpartition("select 'settled'")[2]
    assert (logged.count(" bind "), logged.count(" parse ")) == (6, 0)


@pytest.mark.parametrize(
    "listing",
    [
        "select name, statement, parameter_types, from_sql from pg_prepared_statements order by 1",
        "select p.name, from_sql from pg_catalog.pg_prepared_statements p"
        " where from_sql order by 1",
    ],
)
def test_statements_are_listed_as_their_client_made_them(cistern, direct, listing):
    pooler = cistern(default_pool_size=1)

    def play(client):
        client.query("PREPARE a (int) AS select $1 -- $c$ é")
        client.query("prepare b as select 2; prepare c as select 3")
        client.ask(parse("select $1::text", "d"), parse(listing, "e"), SYNC).checked()
        pooler.client().ask(parse("select 4", "a"), SYNC).checked()
        return client.query(listing).rows, client.ask(call("e"), SYNC).checked().rows

    assert play(pooler.client()) == play(direct())


def test_every_parse_on_a_server_is_counted(cistern):
    pooler = cistern(default_pool_size=1)
    for _ in range(3):
        pooler.client().ask(parse("select 1", "s"), SYNC).checked()
    assert pooler.show("STATS", database="app")[0]["total_server_parse_count"] == 3


@pytest.mark.parametrize("tracking", [1, 0])
@pytest.mark.parametrize("modes", [("transaction", "session"), ("session", "transaction")])
def test_statements_outlast_a_change_of_pool_mode(cistern, modes, tracking):
    pooler = cistern(default_pool_size=2, pool_mode=modes[0], session_tracking=tracking)
    client = pooler.client()
    client.ask(parse("select 1", "a"), SYNC).checked()
    if tracking:
        client.query("prepare b as select 2")
    pooler.reload(pool_mode=modes[1])
    newcomer = pooler.client()
    assert newcomer.ask(parse("select 3", "b"), call("b"), SYNC).checked().rows == [("3",)]
    assert client.ask(call("a"), SYNC).checked().rows == [("1",)]
    if tracking:
        assert client.value("execute b") == "2"
    replaced = client.ask(close_statement("a"), parse("select 4", "a"), call("a"), SYNC)
    assert replaced.rows == [("4",)]
