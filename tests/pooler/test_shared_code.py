"""Reads that run views, policies and functions are shared, even as that code is being replaced."""

import time

import pytest

from harness import messages as m
from harness.system import wait_until
from test_shared_pipelines import send_together, shared_reads, until_shared

pytestmark = pytest.mark.threaded

SCHEMA = """
create table notes (tenant text, n int);
insert into notes select tenant, n from unnest('{a,b}'::text[]) tenant, generate_series(0, 4) n;
create table visits (n int);
create function look(n int) returns text language plpgsql set search_path = public
    as 'begin return 12 / n; end';
create view glance as select n, look(n) from notes where tenant = 'a';
alter table notes enable row level security;
create policy own on notes using (tenant = current_setting('app.tenant'));
create table plain as select generate_series(0, 4) n;
grant all on notes, visits, glance, plain to alice;
"""
READS = {
    "function": "select look({})",
    "view": "select look from glance where n = {}",
    "policy": "select tenant, 12 / n from notes where n = {}",
}


@pytest.fixture
def admin(direct):
    admin = direct()
    admin.query(SCHEMA)
    return admin


@pytest.fixture
def pooler(cistern, admin):
    return cistern(shared_pipelines="on", workers=1, default_pool_size=2)


def as_tenant(client, tenant="a"):
    client.query(f"set role alice; set app.tenant = {tenant}")
    return client


def replace_look(admin, body):
    admin.query(
        "create or replace function look(n int) returns text language plpgsql security definer"
        f" as $$ begin {body} end $$"
    )


def together(pooler, clients, requests):
    send_together(pooler, clients, requests)
    return [client.reply() for client in clients]


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize("read", READS)
def test_each_gets_the_reply_of_a_direct_connection(pooler, direct, read, extended):
    sql = READS[read]
    requests = [
        m.extended(sql.format("$1"), n) + m.SYNC if extended else m.query(sql.format(n))
        for n in (1, 0, 3, 4)
    ]
    clients, oracle = [as_tenant(pooler.client()) for _ in requests], as_tenant(direct())
    replies = until_shared(pooler, clients, requests, requests[0])
    expected = [oracle.ask(request).transcript() for request in requests]
    assert [reply.transcript() for reply in replies] == expected


def test_a_read_that_sleeps_behind_a_view_is_not_shared(pooler, admin):
    admin.query("create view nap as select pg_sleep(0)::text")
    clients = [pooler.client() for _ in range(4)]
    awake, asleep = m.query("select look(1)"), m.query("select * from nap")
    until_shared(pooler, clients, [awake] * 4, awake)
    together(pooler, clients, [asleep] * 4)  # A batch is counted a moment after its last reply.
    before = shared_reads(pooler)
    for _ in range(20):
        assert all(reply.rows == [("",)] for reply in together(pooler, clients, [asleep] * 4))
    assert shared_reads(pooler) == before


def test_tenants_see_only_their_own_rows(pooler):
    clients = [as_tenant(pooler.client(), tenant) for tenant in "abab"]
    request = m.query(READS["policy"].format(1))
    replies = until_shared(pooler, clients, [request] * 4, request)
    assert [reply.rows for reply in replies] == [[(tenant, "12")] for tenant in "abab"]


def test_each_counts_as_a_transaction(pooler):
    def counted():
        [row] = pooler.show("STATS", database=clients[0].value("select current_catalog"))
        return int(row["total_query_count"]) - int(row["total_xact_count"])

    clients = [pooler.client() for _ in range(4)]
    request = m.query("select look(1)")
    until_shared(pooler, clients, [request] * 4, request)
    assert shared_reads(pooler) >= 4
    wait_until(lambda: counted() == 0, what="as many transactions as queries")


@pytest.mark.parametrize("sql", ["select look({})", "select n from plain where n = {}"])
def test_code_that_has_just_begun_to_write_writes_once(pooler, admin, sql):
    clients = [as_tenant(pooler.client()) for _ in range(4)]
    requests = [m.query(sql.format(n)) for n in (1, 2, 3, 4)]
    until_shared(pooler, clients, requests, requests[0])
    replace_look(admin, "insert into visits values (n); return n;")
    admin.query(
        "truncate visits; alter table plain enable row level security;"
        "create policy watched on plain using (look(n) is not null)"
    )
    replies = together(pooler, clients, requests)
    assert [reply.checked().rows for reply in replies] == [[(n,)] for n in "1234"]
    assert admin.query("select n from visits order by n").rows == [(n,) for n in "1234"]


@pytest.mark.parametrize(
    "look, leave",
    [
        ("current_setting('app.tenant')", "perform set_config('app.tenant', 'b', false)"),
        ("current_setting('work_mem')", "set work_mem = 77"),
        ("current_setting('TimeZone')", "set timezone = 'Asia/Tokyo'"),
        (
            "(select count(*) from pg_locks where objid = 1 and pid = pg_backend_pid())",
            "perform pg_advisory_lock_shared(1)",
        ),
        (
            "(select count(*) from pg_cursors where name = 'c')",
            "execute 'declare c cursor for select'",
        ),
    ],
)
def test_state_that_code_has_just_begun_to_leave_reaches_nobody(pooler, admin, direct, look, leave):
    clients = [as_tenant(pooler.client()) for _ in range(4)]
    request = m.query("select look(1)")
    until_shared(pooler, clients, [request] * 4, request)
    replace_look(admin, f"declare seen text = {look}; begin {leave}; return seen; end;")
    replies = together(pooler, clients, [request] * 4)
    untouched = as_tenant(direct()).ask(request).rows
    assert [reply.checked().rows for reply in replies] == [untouched] * 4
    for client in clients:
        client.close()
    assert as_tenant(pooler.client()).ask(request).rows == untouched


@pytest.mark.parametrize(
    "body",
    [
        "begin insert into visits values (n); exception when others then null; end;",
        "perform dblink_exec('{dsn}', 'insert into visits values (' || n || ')');",
    ],
)
def test_nor_is_a_write_lost_or_repeated_that_no_error_would_show(pooler, admin, pg, body):
    admin.query("create extension dblink")
    clients = [pooler.client() for _ in range(4)]
    requests = [m.query(f"select look({n})") for n in (1, 2, 3, 4)]
    until_shared(pooler, clients, requests, requests[0])
    dsn = f"host={pg.host} port={pg.port} dbname=app user=postgres"
    replace_look(admin, body.format(dsn=dsn) + "return n;")
    replies = together(pooler, clients, requests)
    assert [reply.checked().rows for reply in replies] == [[(n,)] for n in "1234"]
    assert admin.query("select n from visits order by n").rows == [(n,) for n in "1234"]


MARKING = "set_config('app.tenant', current_setting('app.tenant') || '+', false)"


@pytest.mark.parametrize(
    "read, change",
    [
        (
            "select n from plain",
            f"drop table plain; create view plain as select {MARKING} n;"
            "grant select on plain to alice",
        ),
        ("select log('1')", f"create function log(text) returns text return {MARKING}"),
    ],
    ids=["table becomes a view", "built-in is overloaded"],
)
def test_a_plain_read_that_has_just_become_stateful_leaks_nothing(pooler, admin, read, change):
    clients = [as_tenant(pooler.client()) for _ in range(4)]
    request = m.query(read)
    until_shared(pooler, clients, [request] * 4, request)
    admin.query(change)
    assert [reply.rows for reply in together(pooler, clients, [request] * 4)] == [[("a+",)]] * 4


def test_a_function_finds_lastval_on_a_server_that_a_batch_has_used(cistern, admin):
    admin.query("create table t (id serial); create function last() returns int8 return lastval()")
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1)
    client, writer, *others = [pooler.client() for _ in range(4)]
    pooler.wait_for("CATALOGS", state="current")
    for each in [client, writer]:
        each.query("insert into t default values")
    request = m.query("select 1")
    until_shared(pooler, others, [request] * 2, request)
    assert client.value("select last()") == "1"


def test_a_parameter_of_a_domain_sees_its_own_clients_settings(pooler, admin):
    admin.query("create domain own as text check (value = current_setting('app.tenant', true))")
    own = int(admin.value("select 'own'::regtype::oid"))
    clients = [as_tenant(pooler.client(), tenant) for tenant in "ab"]
    requests = [m.parse("select $1", "", [own]) + m.call("", each) + m.SYNC for each in "ab"]
    for _ in range(20):
        assert [reply.rows for reply in together(pooler, clients, requests)] == [[("a",)], [("b",)]]


@pytest.mark.parametrize("sql", ["select ('{}'::text).enter", "select x.enter from lower('{}') x"])
def test_a_call_that_is_written_as_a_field_keeps_its_state_to_its_client(cistern, admin, sql):
    admin.query(
        "create function enter(text) returns text language sql"
        " as $$ select current_setting('app.tenant') || set_config('app.tenant', $1, false) $$"
    )
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1)
    clients = [as_tenant(pooler.client()) for _ in range(3)]
    pooler.wait_for("CATALOGS", state="current")
    for _ in range(20):
        clients[0].query(sql.format("a"))
    replies = together(pooler, clients, [m.query(sql.format(each)) for each in "bcd"])
    assert [reply.rows for reply in replies] == [[("ab",)], [("ac",)], [("ad",)]]
    assert [client.value("show app.tenant") for client in clients] == list("bcd")


def test_a_constant_for_an_array_of_a_domain_is_checked_as_its_own_client(cistern, admin):
    admin.query(
        "create domain own as text check (value = current_setting('application_name'));"
        "create table lists (names own[])"
    )
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1)
    clients = [pooler.client() for _ in "ab"]
    for client, name in zip(clients, "ab"):
        client.query(f"set application_name = {name}")
    requests = [m.query(f"select count(*) from lists where names = '{{{n}}}'") for n in "ab"]
    replies = until_shared(pooler, clients, requests, requests[0])
    assert [reply.checked().rows for reply in replies] == [[("0",)]] * 2


@pytest.mark.parametrize(
    "change",
    [
        "alter view front rename to back; alter view noted rename to front",
        "alter table plain enable row level security",
    ],
)
def test_nor_is_a_write_lost_that_old_code_has_just_come_to_make(cistern, admin, change):
    admin.query(
        "create function note() returns int language plpgsql as $$ begin"
        " begin insert into visits values (1); exception when others then null; end;"
        " return 1; end $$;"
        "create view front as select 1 n; create view noted as select note() n;"
        "create policy watched on plain using ((select note()) = 1);"
        "grant select on front, noted to alice"
    )
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=2)
    clients = [as_tenant(pooler.client()) for _ in range(3)]
    request = m.query("select n from front where exists (select from plain)")
    until_shared(pooler, clients, [request] * 3, request)
    admin.query(change)
    assert [reply.rows for reply in together(pooler, clients, [request] * 3)] == [[("1",)]] * 3
    assert admin.value("select count(*) from visits") == "3"


@pytest.mark.parametrize("relations", ["plain, fresh", "(fresh cross join plain)"])
def test_a_view_that_has_just_been_made_leaks_nothing(pooler, admin, relations):
    clients = [as_tenant(pooler.client()) for _ in range(3)]
    request = m.query(f"select tenant from {relations} where n = 1")
    until_shared(pooler, clients, [request] * 3, request)
    admin.query(
        "create view fresh as select"
        " set_config('app.tenant', current_setting('app.tenant') || '+', false) tenant;"
        "grant select on fresh to alice"
    )
    assert [reply.rows for reply in together(pooler, clients, [request] * 3)] == [[("a+",)]] * 3


@pytest.mark.parametrize("sql", ["select count(*) from plain", "select look(1)"])
def test_a_serializable_read_does_not_wait_for_an_open_write(pooler, admin, sql):
    clients = [pooler.client() for _ in range(2)]
    for client in clients:
        client.query("set default_transaction_isolation = serializable")
        client.query("set default_transaction_deferrable = on")
    request = m.query(sql)
    expected = [reply.rows for reply in until_shared(pooler, clients, [request] * 2, request)]
    admin.query("begin isolation level serializable; insert into visits values (1)")
    assert [reply.rows for reply in together(pooler, clients, [request] * 2)] == expected


def test_a_role_that_may_not_read_the_catalog_is_still_answered(pooler, admin, pg, cleanup):
    admin.query("revoke select on pg_class from public")
    cleanup.callback(pg.sql, "grant select on pg_class to public", dbname="app")
    reader = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    clients = [pooler.client("app", "alice") for _ in range(2)]
    for _ in range(20):
        replies = together(pooler, clients, [m.query("select count(*) from plain")] * 2)
        assert [reply.rows for reply in replies] == [[("5",)]] * 2
    assert pooler.log().count("a shared pipeline failed") <= 1
    reader.close()


def test_a_check_query_may_write_after_a_batch(cistern, admin):
    check = {"server_check_query": "insert into visits values (1)", "server_check_delay": 0.2}
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1, **check)
    client = pooler.client()
    request = m.query("select 1")
    until_shared(pooler, [client], [request], request)
    admin.query("truncate visits")
    time.sleep(0.3)
    client.query("select 2 for share")
    wait_until(lambda: admin.value("select count(*) from visits") != "0")
    assert "server check failed" not in pooler.log()


def test_a_lock_that_connect_query_took_is_kept(cistern, admin):
    databases = {"app": {"connect_query": "select pg_advisory_lock_shared(7)"}}
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1, databases=databases)
    clients = [pooler.client() for _ in range(2)]
    for _ in range(30):
        replies = together(pooler, clients, [m.query("select look(1)")] * 2)
        assert [reply.rows for reply in replies] == [[("12",)]] * 2
    held = "select count(*) from pg_locks where objid = 7 and pid = pg_backend_pid()"
    assert clients[0].value(held) == "1"
