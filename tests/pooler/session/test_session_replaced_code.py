"""Code that was replaced a moment ago, before the pooler could know, leaks nothing."""

import pytest

from harness import messages as m
from harness.messages import SYNC
from harness.system import wait_until
from hidden_state import GRANT, MARK, WHO, await_catalog


@pytest.fixture
def pooler(cistern):
    return cistern(default_pool_size=1, max_pinned_servers=0)


TRACES = """select current_setting('work_mem'), current_user, to_regclass('pg_temp.x'),
    coalesce(current_setting('a.b', true), ''),
    (select count(*) from pg_locks where locktype = 'advisory'),
    (select count(*) from pg_listening_channels()), (select count(*) from pg_cursors)"""


def test_code_that_was_replaced_a_moment_ago_leaves_nothing_for_others(pooler, direct):
    admin = direct()
    admin.query("create sequence s; create function f() returns void language sql as ''")
    admin.query("create function last() returns int8 language sql as 'select 0'")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    clean = other.query(TRACES).rows
    admin.query("""create or replace function last() returns int8 return lastval();
        create or replace function f() returns void language plpgsql as $$ begin
        set work_mem = 99; set a.b = 1; create temp table x (); listen news; perform nextval('s');
        perform pg_advisory_lock(1); execute 'declare c cursor with hold for select';
        set role alice; end $$""")
    owner.query("select f()")
    owner.close()
    assert other.ask(m.query("select last()")).error.sqlstate == "55000"
    assert other.query(TRACES).rows == clean


REPLACED = "create or replace function f() returns void language plpgsql as $$ begin {}; end $$"


def test_a_statement_that_replaced_code_prepares_is_not_there_for_others(pooler, direct):
    admin = direct()
    admin.query(REPLACED.format("null"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    admin.query(REPLACED.format("; ".join(f"prepare {name} as select 'mine'" for name in "abcd")))
    owner.query("select f()")
    assert other.query("select name from pg_prepared_statements").rows == []
    assert other.ask(m.query("execute a")).error.sqlstate == "26000"
    assert other.ask(m.call("b"), SYNC).error.sqlstate == "26000"
    other.query("prepare c as select 1")
    assert other.ask(m.query("execute d")).error.sqlstate == "26000"


@pytest.mark.parametrize(
    "opening",
    [
        m.query("select 1"),
        m.query("begin"),
        m.extended("select 1 / (random() * 0)::int") + m.extended("select run()") + SYNC,
    ],
    ids=["alone", "in a block", "after a skipped call"],
)
@pytest.mark.parametrize("protocol", [m.query, lambda sql: m.extended(sql) + SYNC], ids="QP")
@pytest.mark.parametrize(
    "body",
    [
        "language plpgsql as $$ begin execute 'execute mine'; end $$",
        "language plpgsql as $$ begin execute 'execute ' || reverse('enim'); end $$",
    ],
    ids=["named", "computed"],
)
def test_nor_is_it_there_for_their_functions(pooler, direct, body, protocol, opening):
    admin = direct()
    admin.query(f"{REPLACED.format('null')}; create function run() returns void {body}")
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    other.ask(m.query("select run()"))
    admin.query(REPLACED.format("prepare mine as select 'mine'"))
    owner.query("select f()")
    other.ask(opening)
    assert other.ask(protocol("select run()")).error.sqlstate == "26000"


@pytest.mark.parametrize("watched", [True, False], ids=["beside another", "as the last client"])
def test_a_lock_that_replaced_code_takes_does_not_stay_on_an_idle_server(pooler, direct, watched):
    admin = direct()
    admin.query(REPLACED.format("null"))
    clients = [pooler.client() for _ in range(1 + watched)]
    await_catalog(pooler)
    admin.query(REPLACED.format("perform pg_advisory_lock(9)"))
    clients[0].query("select f()")
    clients[0].close()
    wait_until(lambda: admin.value("select pg_try_advisory_lock(9)") == "t")


@pytest.mark.parametrize(
    "action", ["perform setseed(0)", "load 'auto_explain'", "prepare p as select"]
)
def test_servers_are_replaced_once_code_is_seen_to_leave_what_no_scrub_removes(
    pooler, direct, action
):
    admin, backend = direct(), "select pg_backend_pid() + 0"
    admin.query(REPLACED.format("null"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    used = other.value(backend)
    admin.query(REPLACED.format(action))
    owner.query("select f()")
    owner.close()
    pooler.wait_for_log("now leaves state that may be on any server")
    assert other.value(backend) != used


def test_the_catalog_is_still_watched_after_every_server_has_been_replaced(pooler, direct):
    admin = direct()
    admin.query(REPLACED.format("null"))
    pooler.client().query("select f()")
    await_catalog(pooler)
    admin.query(REPLACED.format("perform setseed(0)"))
    pooler.wait_for_log("now leaves state that may be on any server")
    admin.query(MARK)
    pooler.wait_for("STATEFUL", name="mark")


@pytest.mark.parametrize(
    "change",
    [
        "alter table t enable row level security; create policy p on t using (mark('mine'))",
        "drop table t; create view t as select mark('mine')" + GRANT,
    ],
    ids=["policy", "view"],
)
def test_a_table_that_was_plain_a_moment_ago_leaves_nothing_for_others(pooler, direct, change):
    admin = direct()
    admin.query(MARK + "insert into t values (1); create table plain ()" + GRANT)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    admin.query(change)
    owner.query("table t")
    other.query("table plain")
    assert other.value(WHO) == ""


REMEMBERING = """create function tenant() returns text language plpgsql as $$ begin
    return coalesce(nullif(current_setting('app.memo', true), ''),
        set_config('app.memo', current_setting('app.who'), false)); end $$;
    create table t as select unnest(array['one', 'two']) as who"""
GUARDING = "alter table t enable row level security; create policy p on t using (who = tenant())"


def test_a_policy_of_a_moment_ago_remembers_nothing_for_another_tenant(pooler, direct):
    admin = direct()
    admin.query(REMEMBERING + GRANT)
    clients = {name: pooler.client(user="alice") for name in ["one", "two"]}
    for name, client in clients.items():
        client.query(f"set app.who = {name}")
        client.query("table t")
    await_catalog(pooler)
    admin.query(GUARDING)
    for name, client in clients.items():
        assert client.query("table t").rows == [(name,)]


def test_a_policy_that_a_function_makes_is_known_at_once(pooler, direct):
    guarding = "alter table t enable row level security; create policy p on t using (mark('mine'))"
    direct().query(f"""{MARK} insert into t values (1) {GRANT};
        {REPLACED.format(guarding)} security definer""")
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    await_catalog(pooler)
    other.query("select f()")
    owner.query("table t")
    assert (other.value(WHO), owner.value(WHO)) == ("", "mine")


@pytest.mark.parametrize("choosing", ["set", "begin; set local"])
def test_a_function_that_became_immutable_a_moment_ago_folds_for_no_other(pooler, direct, choosing):
    admin = direct()
    admin.query("""create function tenant() returns text stable return current_setting('app.who');
        create function whoami() returns text language plpgsql
        as 'begin return (select tenant() from pg_class limit 1); end'""")
    clients = {name: pooler.client() for name in ["one", "two"]}
    await_catalog(pooler)
    admin.query("alter function tenant immutable")
    for name, client in clients.items():
        assert client.value(f"{choosing} app.who = {name}; select whoami(); commit") == name


@pytest.mark.parametrize("reading", ["select last()", "table latest"])
def test_code_that_was_replaced_a_moment_ago_reads_no_others_cached_number(pooler, direct, reading):
    admin = direct()
    code = """create or replace function last() returns int8 return {0};
        create or replace view latest as select {0} as n"""
    admin.query("create sequence s cache 10;" + code.format("0::int8"))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query("select nextval('s')")
    admin.query(code.format("lastval()"))
    assert other.ask(m.query(reading)).error.sqlstate == "55000"


HOOK = """create or replace function {}() returns trigger language plpgsql
    as $$ begin {}; return null; end $$;"""
ATTACH = "create trigger {0} before insert on {1} execute function {0}();"
READERS = {
    "new body": HOOK.format("harmless", "perform lastval()"),
    "new trigger": ATTACH.format("dynamic", "{table}"),
    "new default": "alter table {table} alter n set default currval('drawing_id_seq')",
}


@pytest.mark.parametrize("opening", ["select 1", "begin"])
@pytest.mark.parametrize("table", ["drawing", "other"])
@pytest.mark.parametrize("change", READERS)
def test_nor_does_a_trigger_or_default_of_a_moment_ago(pooler, direct, change, table, opening):
    admin = direct()
    admin.query("""create table drawing (n int8, id int generated always as identity (cache 10));
        create table other (n int8)""")
    admin.query(HOOK.format("dynamic", "execute 'select last' || 'val()'"))
    admin.query(HOOK.format("harmless", "null") + ATTACH.format("harmless", table))
    owner, other = pooler.client(), pooler.client()
    await_catalog(pooler)
    owner.query("insert into drawing default values")
    other.query(opening)
    admin.query(READERS[change].replace("{table}", table))
    assert other.ask(m.query(f"insert into {table} default values")).error.sqlstate == "55000"


def test_code_that_a_prepared_transaction_replaces_is_known_at_its_commit(cistern, new_postgres):
    server = new_postgres({"max_prepared_transactions": 1})
    server.sql("create table t (); " + REPLACED.format("null"))
    pooler = cistern(server=server, default_pool_size=1)
    owner, other = pooler.client(), pooler.client()
    owner.query(f"begin; {REPLACED.format('set app.who = mine')}; prepare transaction 'm'")
    await_catalog(pooler)
    for sql in ["commit prepared 'm'", "select f()"]:
        owner.query(sql)
    other.query("insert into t default values")
    assert owner.value(WHO) == "mine"
