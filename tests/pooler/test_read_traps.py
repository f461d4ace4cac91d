"""What a standby would answer otherwise, or run twice, is found however it is reached."""

import itertools

import pytest

from harness import messages as m
from harness.client import Client
from harness.reads import Router, pause_replay
from harness.replicas import catch_up, host_list, promote, replicated
from harness.stand_in import StandIn, relay
from harness.system import wait_until
from test_shared_pipelines import send_together

SCHEMA = """
create role alice login; grant all on schema public to public;
alter default privileges grant all on tables to public;
alter default privileges grant all on sequences to public;
create table t (n int); insert into t values (1);
create unlogged table scratch as select 1 n;
create sequence counter; create schema empty; grant usage on schema empty to public;
create table parted (n int) partition by list (n);
create unlogged table part partition of parted default;
create function writes() returns bool begin atomic insert into t values (2); select true; end;
create function writes_within() returns bool begin atomic
  with x as (delete from t where n < 0) select true; end;
create operator ### (function = pg_try_advisory_xact_lock, rightarg = bigint);
create function shows() returns setof text language plpgsql as
  'begin return query show transaction_read_only; end';
create function opens(c refcursor) returns void language plpgsql as
  'begin open c for select 7; end';
create function declares() returns void language sql as 'declare c cursor for select 7';
"""
TRAPS = [
    "writes()",
    "writes_within()",
    "nextval('counter') > 0",
    "(select n from t limit 1 for share) > 0",
    "pg_notify('a', 'b') is null",
    "lo_create(0) > 0",
    "(select n from scratch) > 0",
    "exists (table parted)",
    "pg_try_advisory_xact_lock(1)",
    "### 1",
    "(select last_value from counter) > 0",
    "(select count(*) from pg_stat_activity) > 0",
    "(select count(*) from pg_locks) > 0",
    "pg_is_in_recovery()",
    "current_setting('transaction_read_only')::bool",
    "(select shows())::bool",
    "schema_to_xml_and_xmlschema('empty', true, true, '') is null",
]
# How to define a thing named {0} that evaluates {1}, and a query that uses it.
WAYS = {
    "text": ("select", "select {1}"),
    "view": ("create view {0} as select {1}", "table {0}"),
    "policy": (
        "create table {0} as select 1 n; alter table {0} enable row level security;"
        " create policy p on {0} using (({1}) is not null)",
        "table {0}",
    ),
    "sql": ("create function {0}() returns bool language sql as $$select {1}$$", "select {0}()"),
    "sql_body": ("create function {0}() returns bool return {1}", "select {0}()"),
    "forgiving": (
        "create function {0}() returns bool language plpgsql as"
        " $$begin return {1}; exception when others then return null; end$$",
        "select {0}()",
    ),
    "operator": (
        "create function {0}(int) returns bool return {1};"
        " create operator {2} (function = {0}, rightarg = int)",
        "select {2} 1",
    ),
    "domain": (
        "create function {0}_holds() returns bool return {1};"
        " create domain {0} int check ({0}_holds() is not null)",
        "select 1::{0}",
    ),
}


@pytest.fixture(scope="module")
def cluster():
    with replicated(1) as servers:
        servers[0].sql(SCHEMA)
        yield servers


@pytest.fixture
def router(cistern, cluster):
    def start(servers=cluster, entry=None, **settings):
        options = {"read_from": "standbys", **(entry or {})}
        settings = {"max_standby_wait": 20, "host_check_timeout": 30, **settings}
        databases = {"app": host_list(servers, "read-write", **options)}
        return Router(cistern(databases=databases, **settings))

    return start


def routed_client(routed):
    client = routed.client()
    wait_until(lambda: routed.ran(client, "table t") == "standby")
    return client


@pytest.mark.parametrize("way", WAYS)
def test_no_trap_is_tried_on_a_standby(router, cluster, cleanup, way):
    definition, query = WAYS[way]
    queries = {}
    # An operator is known by the set of its characters.
    symbols = map("".join, itertools.combinations("~!@%^&|?", 2))
    for n, expression in enumerate(["(select n from t limit 1) > 0", *TRAPS]):
        parts = f"{way}_{n}", expression, next(symbols)
        cluster[0].sql(definition.format(*parts))
        queries[expression] = query.format(*parts)
    routed = router()
    client = routed_client(routed)
    harmless, *_ = queries.values()
    wait_until(lambda: routed.ran(client, harmless) == "standby")
    tried = [trap for trap in TRAPS if "standby" in routed.ran(client, queries[trap])]
    assert tried == []


def test_a_portal_and_a_snapshot_outlast_a_move(router):
    client = routed_client(router())
    client.query("begin read only")
    client.ask(m.parse("select 7"), m.bind(), m.SYNC).checked()
    assert client.ask(m.execute(), m.SYNC).checked().rows == [("7",)]
    client.query("rollback")
    client.query("begin read only; table t")
    assert client.ask(m.query("set transaction read write")).error.sqlstate == "25001"


def test_a_function_that_shows_a_setting_joins_no_shared_pipeline(router):
    routed = router(shared_pipelines="on", workers=1)
    clients = [routed_client(routed) for _ in range(3)]
    for _ in range(20):
        send_together(routed.pooler, clients, [m.query("select shows()")] * 3)
        assert [each.reply().rows for each in clients] == [[("off",)]] * 3


@pytest.mark.parametrize("call", ["select opens('c')", "select declares()"])
def test_a_cursor_that_a_function_opens_can_be_fetched(router, call):
    routed = router()
    client = routed_client(routed)
    wait_until(lambda: routed.ran(client, call) == "standby")
    client.query("begin read only")
    client.query(call)
    assert client.query("fetch all from c").rows == [("7",)]


@pytest.mark.parametrize(
    "request_, error",
    [
        (m.query(""), None),
        (m.query("; -- ping"), None),
        (m.extended("") + m.SYNC, None),
        (m.parse("savepoint s") + m.SYNC, None),
        (m.parse("table t") + m.SYNC, "25001"),
        (m.query("; table t"), "25001"),
    ],
    ids=["empty", "comment", "bound", "parsed_command", "parsed_query", "query"],
)
def test_only_a_query_fixes_a_transactions_isolation_level(router, cluster, request_, error):
    with Client((cluster[0].host, cluster[0].port)) as direct:
        for client in (direct.login("alice", "postgres"), routed_client(router())):
            client.query("begin read only")
            client.ask(request_).checked()
            reply = client.ask(m.query("set transaction isolation level repeatable read"))
            assert (reply.error and reply.error.sqlstate) == error


@pytest.mark.parametrize("limit", ["default_pool_size", "max_db_connections"])
def test_one_server_is_enough(router, cluster, limit):
    routed = router(**{limit: 1}, max_standby_wait=0.05)
    reader, writer = routed.client(), routed.client()
    for _ in range(10):
        count = writer.value("insert into t values (1); select count(*) from t")
        assert reader.value("select count(*) from t") == count
        reader.query("begin read only")
        cluster[0].sql("insert into t values (1)")
        assert int(reader.value("select count(*) from t")) == int(count) + 1
        reader.query("commit")


def test_transactions_leave_a_server_for_asking_the_standby(router, cluster):
    routed = router(default_pool_size=2)
    first, second = routed_client(routed), routed_client(routed)
    for client, other in (first, second), (second, first):
        assert routed.ran(client, "begin read only; table t") == "standby"
        assert routed.ran(other, "begin read only; table t") == "no_standby"
        cluster[0].sql("insert into t values (1)")
        assert routed.ran(client, "table t") == "standby"
        for each in (client, other):
            each.query("commit")


def test_a_batch_that_arrives_in_parts_is_waited_for_but_not_for_ever(router):
    routed = router()
    client = routed_client(routed)

    def read_in_parts():
        for part in (m.parse("table t"), m.bind(), m.execute(), m.FLUSH + m.SYNC):
            client.send(part)
            client.silent(0.002)
        assert client.reply().checked().rows

    def goes_to_standby(opening):
        client.query("rollback")
        client.query(opening)
        return routed.where(read_in_parts) == "standby"

    for opening in ("select", "begin read only"):
        wait_until(lambda: goes_to_standby(opening))
        client.send(m.extended("select 7"), m.FLUSH)
        while client.receive().kind != "C":
            pass
        client.ask(m.SYNC).checked()


def test_statement_mode_routes_reads_and_refuses_transactions(router):
    client = routed_client(router(pool_mode="statement"))
    client.begin("begin read only")
    assert "transaction blocks not allowed" in str(client.last_words().error)


@pytest.mark.parametrize("consistency", ["strong", "eventual"])
def test_pause_closes_the_standbys_servers_and_holds_reads(router, cluster, consistency):
    routed = router(read_consistency=consistency, max_standby_wait=0.2)
    client = routed_client(routed)
    client.query("begin read only; table t")
    console = routed.pooler.console()
    console.begin("PAUSE app")
    assert console.silent()
    client.query("commit")
    console.reply().checked()
    servers = "select from pg_stat_activity where usename = 'alice' and application_name = ''"
    wait_until(lambda: cluster[1].sql(servers) == [])
    client.begin("table t")
    assert client.silent(0.5)
    console.query("RESUME app")
    assert client.reply().checked().rows
    wait_until(lambda: routed.ran(client, "table t") == "standby")


def test_a_reload_turns_routing_on_and_off(router, cluster):
    routed = router(entry={"read_from": "writer"})
    client = routed.client()
    client.ask(m.parse("select count(*) from t", "count"), m.SYNC).checked()

    def turn(value):
        routed.pooler.databases["app"]["read_from"] = value
        routed.pooler.reload()

    def read():
        cluster[0].sql("insert into t values (1)")
        count = cluster[0].value("select count(*)::text from t")
        assert client.ask(m.call("count"), m.SYNC).checked().rows == [(count,)]

    for _ in range(2):
        turn("standbys")
        wait_until(lambda: routed.where(read) == "standby")
        assert routed.ran(client, "begin read only; table t") == "standby"
        turn("writer")
        assert "standby" not in routed.where(read).split()
        client.query("commit")
        assert routed.where(read) == ""


def test_a_paused_transaction_goes_on_after_resume(router):
    routed = router(max_standby_wait=0.2)
    client = routed_client(routed)

    def begins_on_standby():
        """With no read in it, the request is counted only if the writer keeps it."""
        client.query("rollback")
        return not routed.ran(client, "begin read only; set local app.tenant = 'a'")

    wait_until(begins_on_standby)
    console = routed.pooler.console()
    console.begin("PAUSE app")
    routed.pooler.wait_for("DATABASES", name="app", paused=1)
    client.begin("select current_setting('app.tenant')")
    console.reply().checked()
    console.query("RESUME app")
    reply = client.reply()
    assert (reply.rows, reply.status) == ([("a",)], "T")


def test_a_role_that_is_always_serializable_stays_on_the_writer(router, cluster):
    cluster[0].sql("create role bob login")
    cluster[0].sql("alter role bob set default_transaction_isolation = serializable")
    routed = router(max_standby_wait=0.05)
    client = routed.pooler.client(user="bob")
    routed_client(routed)
    client.query("table t")
    assert {routed.ran(client, "table t") for _ in range(20)} == {"transaction"}


@pytest.mark.parametrize("checker", ["postgres", "alice"])
def test_a_standby_that_is_ahead_on_an_old_timeline_gets_no_reads(router, cleanup, checker):
    servers = old, new, ahead = cleanup.enter_context(replicated(2))
    old.sql("create role alice login; create table t as select 1 n; grant all on t to alice")
    catch_up(*servers)
    routed = router(servers, host_check_user=checker, max_standby_wait=0.05)
    client = routed_client(routed)
    new.stop()
    old.sql("update t set n = -1; create table filler as select generate_series(1, 20000)")
    catch_up(old, ahead)
    wait_until(lambda: routed.ran(client, "table t") == "standby")
    old.kill()
    new.start()
    promote(new)
    for n in range(2, 40):
        client.query(f"update t set n = {n}")
        assert client.value("table t") == str(n)
    routed.pooler.wait_for("HOSTS", port=ahead.port, state="fenced")


def test_a_role_may_have_defaults_for_the_choices(router, cluster):
    cluster[0].sql(
        "create role exact login; alter role exact set cistern.read_consistency = strong;"
        " create role shy login; alter role shy set cistern.route = writer"
    )
    passwords = dict.fromkeys(["alice", "exact", "shy"], "")
    routed = router(read_consistency="eventual", max_standby_wait=0.05, passwords=passwords)
    careless = routed_client(routed)
    exact, shy = (routed.pooler.client(user=user) for user in ("exact", "shy"))
    wait_until(lambda: routed.ran(exact, "table t") == "standby")
    wait_until(lambda: routed.ran(shy, "table t") == "chosen")
    shy.query("set cistern.route = auto")
    wait_until(lambda: routed.ran(shy, "table t") == "standby")
    pause_replay(cluster[1])
    try:
        cluster[0].sql("insert into t values (-7)")
        count = "select count(*) from t where n = -7"
        assert (careless.value(count), exact.value(count)) == ("0", "1")
    finally:
        cluster[1].sql("select pg_wal_replay_resume()")


def test_two_standbys_behind_one_address_are_told_apart(router, cleanup):
    primary, fresh, stuck = servers = cleanup.enter_context(replicated(2))
    primary.sql("create role alice login; create table t as select 0 n; grant all on t to alice")
    catch_up(*servers)
    turns = itertools.cycle([(each.host, each.port) for each in (fresh, stuck)])
    balancer = cleanup.enter_context(StandIn(lambda connection: relay(connection, next(turns))))
    routed = router([primary, balancer], max_standby_wait=0.2, default_pool_size=5, workers=1)
    clients = [routed.client() for _ in range(4)]

    def read_at_once(level):
        for client in clients:
            client.begin(f"select n, pg_sleep(0.02) from t -- cistern.read_consistency={level}")
        return {client.reply().checked().rows[0][0] for client in clients}

    def both_have_servers():
        read_at_once("eventual")
        servers = "select count(*) > 1 from pg_stat_activity where usename = 'alice'"
        return fresh.value(servers) and stuck.value(servers)

    wait_until(both_have_servers)
    pause_replay(stuck)
    for n in range(1, 11):
        primary.sql(f"update t set n = {n}")
        assert read_at_once("strong") == {str(n)}
