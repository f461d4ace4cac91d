"""What cannot travel keeps its server, for as long as it exists."""

import pytest

from harness import messages as m
from harness.messages import SYNC
from harness.system import wait_until
from scripted import by, compare, plpgsql

TEMP = "create temp table scratch (n int)"
LOCK = "select pg_advisory_lock(1)"
UNLOCK = "select pg_advisory_unlock(1)"
CURSOR = "declare c cursor with hold for select 1"
TRACES = """select (select count(*) from pg_class where relname = 'scratch')
    + (select count(*) from pg_locks where locktype = 'advisory')
    + (select count(*) from pg_cursors where is_holdable)"""


def reasons(pooler):
    return [pin["reason"] for pin in pooler.show("PINS")]


def assert_shared(pooler):
    """In a pool of 1, another client is served only if nothing pins the server."""
    assert pooler.client().value("select 1") == "1"
    pooler.wait_for("PINS", 0)


def test_a_pin_lasts_as_long_as_its_state(cistern):
    pooler = cistern(default_pool_size=1)
    owner = pooler.client()
    for reason, beginning, end in [
        ("temp_object", TEMP, "drop table scratch"),
        ("temp_object", "select 1 into temporary scratch", "discard temp"),
        ("temp_object", "create type pg_temp.mood as enum ()", "discard all"),
        ("temp_object", f"do $$ begin execute '{TEMP}'; end $$", "do 'begin discard temp; end'"),
        ("advisory_lock", f"{LOCK}; {LOCK}; {UNLOCK}", UNLOCK),
        ("advisory_lock", f"begin; {LOCK}; rollback", "select pg_advisory_unlock_all()"),
        ("held_cursor", CURSOR, "close c"),
        ("other", "select set_config('app.' || user, '1', false)", "discard all"),
        ("other", "select setseed(0.5)", "discard all"),
    ]:
        owner.query(beginning)
        owner.query("select 1")
        assert reasons(pooler) == [reason], beginning
        owner.query(end)
        assert_shared(pooler)


@pytest.mark.parametrize("arguments", ["'mine', false, true", "'mine', temporary => true"])
def test_a_temporary_replication_slot_is_its_clients_and_leaves_with_it(cistern, arguments):
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(), pooler.client()
    slots = "select slot_name from pg_replication_slots where temporary"
    owner.query(f"select pg_create_physical_replication_slot({arguments})")
    assert other.ask(m.query("select 1/0")).error  # Which drops its session's temporary slots.
    assert other.query(slots).rows == [("mine",)]
    owner.close()
    wait_until(lambda: other.query(slots).rows == [], what="the slot to go")


def test_state_that_ends_with_its_transaction_does_not_pin(cistern):
    pooler = cistern(default_pool_size=1)
    owner = pooler.client()
    for sql in [
        f"{TEMP} on commit drop",
        f"begin; {TEMP}; {CURSOR}; rollback",
        "select pg_advisory_xact_lock(1)",
        "begin; declare c cursor for select 1; commit",
        f"select '{TEMP}' -- {LOCK}",
        "create sequence s; select nextval('s')",
    ]:
        owner.query(sql)
        assert_shared(pooler)


def test_a_drop_that_is_rolled_back_keeps_the_pin(cistern):
    pooler = cistern()
    owner = pooler.client()
    for sql in [TEMP, "begin; drop table scratch; rollback", "table scratch"]:
        owner.query(sql)
    assert reasons(pooler) == ["temp_object"]


def test_closing_the_portal_of_a_held_cursor_ends_its_pin(cistern):
    pooler = cistern(default_pool_size=1)
    owner = pooler.client()
    owner.query(CURSOR)
    owner.ask(m.close_portal("c"), SYNC).checked()
    assert_shared(pooler)


@pytest.mark.parametrize("leave", ["close", "vanish"])
def test_state_is_gone_before_the_next_client_gets_the_server(cistern, leave):
    pooler = cistern(default_pool_size=1, max_pinned_servers=0)
    for ending in ["", "begin"]:
        owner, successor = pooler.client(), pooler.client()
        owner.query(f"{TEMP}; {LOCK}; {CURSOR}; set work_mem = '7MB'")
        owner.query(ending)
        successor.begin(f"{TRACES}, current_setting('work_mem')")
        pooler.wait_for("CLIENTS", state="waiting")
        getattr(owner, leave)()
        assert successor.reply().checked().rows == [("0", "4MB")]


def test_a_server_that_loaded_a_library_in_code_is_closed_after_its_client(cistern):
    pooler = cistern(default_pool_size=1)
    owner = pooler.client()
    owner.query("do $$ begin load 'auto_explain'; end $$")
    owner.query("discard all")
    pid = owner.backend_pid()
    assert reasons(pooler) == ["load"]
    owner.close()
    assert pooler.client().backend_pid() != pid


def test_show_pins_says_who_and_why(cistern):
    pooler = cistern()
    pids = []
    for name, sql in [("one", LOCK), ("two", "SELECT PG_ADVISORY_LOCK( 2 ) -- alike"), ("3", TEMP)]:
        client = pooler.client(user="alice", application_name=f"app {name}")
        client.query(sql)
        pids.append(client.backend_pid())
    one, two, three = sorted(pooler.show("PINS"), key=lambda pin: pids.index(pin["server_pid"]))
    assert (one["user"], one["database"], one["application_name"]) == ("alice", "app", "app one")
    assert one["since"] and one["pinned_seconds"] < 60
    assert one["fingerprint"] == two["fingerprint"] != three["fingerprint"]
    counts = [list(row.values()) for row in pooler.show("PIN_COUNTS", database="app")]
    assert {reason: n for _, reason, n in counts if n} == {"advisory_lock": 2, "temp_object": 1}


def test_the_log_warns_when_pins_take_most_of_a_pool(cistern):
    pooler = cistern(default_pool_size=3)
    for _ in range(2):
        pooler.client().query(TEMP)
    pooler.wait_for_log("WARNING.*pinned clients hold 2 of the pool's 3 servers")


def test_a_listed_function_pins_and_is_cleaned_up_after(cistern):
    pooler = cistern(default_pool_size=1, session_state_functions="other, public.Log_In")
    owner = pooler.client()
    owner.query("create function log_in() returns text return set_config('app.id', '7', false)")
    owner.query("discard all")
    owner.ask(m.extended("select public.LOG_IN()"), SYNC).checked()
    assert owner.value("show app.id") == "7"
    assert reasons(pooler) == ["function"]
    owner.close()
    assert not pooler.client().value("select current_setting('app.id', true)")


def test_a_pin_that_a_function_ends_is_noticed(cistern):
    pooler = cistern()
    owner = pooler.client()
    owner.query("create function release() returns bool return pg_advisory_unlock(1)")
    for sql in [LOCK, "select release()"]:
        owner.query(sql)
    wait_until(lambda: owner.query("select 1") and not reasons(pooler))


def test_a_failed_probe_pins_until_one_succeeds(cistern, direct, cleanup):
    admin = direct()
    admin.query("revoke all on function pg_lock_status from public")
    cleanup.callback(admin.query, "grant execute on function pg_lock_status to public")
    pooler = cistern(default_pool_size=1)
    owner = pooler.client(user="alice")
    owner.query(f"{LOCK}; select pg_advisory_unlock(1)")
    pooler.wait_for("PINS", reason="failed_probe")
    admin.query("grant execute on function pg_lock_status to public")
    owner.query("select 1")
    pooler.wait_for("PINS", 0)


def test_a_statement_past_max_session_state_fails_alone(cistern):
    client = cistern(max_session_state=4000).client()
    sql = f"select '{'x' * 2500}'"
    client.ask(m.parse(sql, "first"), SYNC).checked()
    error = client.ask(m.parse(sql, "second"), SYNC).error
    assert error.sqlstate == "54000" and "max_session_state (4000 bytes)" in str(error)
    client.ask(m.close_statement("first"), m.parse(sql, "second"), m.call("second"), SYNC).checked()


def test_settings_past_max_session_state_end_the_connection(cistern):
    pooler = cistern(max_session_state=4000, default_pool_size=1)
    client = pooler.client()
    client.begin("select set_config('app.big', repeat('x', 5000), false)")
    assert "max_session_state (4000 bytes)" in str(client.last_words().error)
    assert not pooler.client().value("select current_setting('app.big', true)")


def test_sql_too_large_to_read_runs_and_pins(cistern):
    pooler = cistern(max_session_state=4000)
    client = pooler.client()
    client.query(f"set app.big = '{'x' * 5000}'")
    assert len(client.value("show app.big")) == 5000
    assert reasons(pooler) == ["other"]


def test_harmless_sql_does_not_pin(cistern, direct):
    direct().query("create table ev (k text)")
    pooler = cistern(default_pool_size=1, max_pinned_servers=0)
    for sql in [
        "do $$ begin insert into ev values ('load'); end $$",
        "do $$ begin raise notice 'Set % rows', 1; execute 'select 1'; end $$",
        "do $$ begin execute 'update ev ' || 'set ' || quote_ident('k') || ' = k'; end $$",
        "do $$ declare q text := 'update ev';"
        " begin q := q || ' set ' || 'k = k'; execute q; end $$",
        "select set_config('app.' || k, 'v', true::boolean) from (values ('a')) t(k)",
        "select 1 as setseed",
        "create function seeder() returns void return setseed(0)",
    ]:
        pooler.client().query(sql)
        assert_shared(pooler)


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    "rows",
    [f"('{'x' * 600_000}')", ", ".join(["('a''; set b.c = 1')"] * 40_000)],
    ids=["one", "many"],
)
def test_a_long_statement_is_read_as_it_streams(cistern, direct, rows, extended):
    direct().query("create table t (k text)")
    pooler = cistern(default_pool_size=1, max_pinned_servers=0, max_session_state=100_000)
    owner = pooler.client()
    for ending, pins in [("", []), (", (pg_advisory_lock_shared(1)::text)", ["advisory_lock"])]:
        sql = f"insert into t values {rows}{ending}"
        owner.ask(m.extended(sql) + SYNC if extended else m.query(sql)).checked()
        owner.query("select 1")
        assert reasons(pooler) == pins


EMPTIED = "create temp table if not exists basket (item text primary key) on commit delete rows"


@pytest.mark.parametrize("making", [EMPTIED, f"do $$ begin {EMPTIED}; end $$"])
def test_a_table_that_is_emptied_at_each_commit_travels(cistern, making):
    pooler = cistern(default_pool_size=1, max_pinned_servers=0)
    owners, other = [pooler.client(user="alice") for _ in range(2)], pooler.client(user="alice")
    for owner in owners:
        owner.query(making)
    for client in [*owners, *owners, other, *owners]:
        if client is other:
            assert other.value("select to_regclass('basket')") is None
        else:
            sql = "insert into basket values ('x'); select count(*) from basket"
            assert client.value(sql) == "1"
    owners[0].query("drop table basket")
    assert owners[1].value("select count(*) from basket") == "0"
    assert owners[0].value("select to_regclass('basket')") is None
    assert reasons(pooler) == []


def test_such_a_table_pins_once_it_has_been_changed(cistern):
    pooler = cistern(default_pool_size=1)
    owner = pooler.client()
    for sql in [EMPTIED, "alter table basket add n int", "select n from basket"]:
        owner.query(sql)
    assert reasons(pooler) == ["temp_object"]


def test_clients_that_load_a_library_share_servers_with_each_other_alone(cistern):
    pooler = cistern(default_pool_size=2, max_pinned_servers=0)
    loaded = "select count(*) from pg_settings where name = 'auto_explain.log_format'"
    loaders = [pooler.client() for _ in range(5)]
    for client in loaders:
        client.query("load 'auto_explain'")
    assert len({client.backend_pid() for client in loaders}) <= 2
    for client in loaders:
        assert (pooler.client().value(loaded), client.value(loaded)) == ("0", "1")
    assert reasons(pooler) == []


@pytest.mark.parametrize(
    "making, name",
    [
        ("perform set_config('app.' || k, 'mine', false)", "app.who"),
        ("set log_statement = 'ddl'", "log_statement"),
    ],
    ids=["computed", "privileged"],
)
def test_a_pinned_client_with_a_time_limit_keeps_what_pins_it(cistern, direct, making, name):
    setup = plpgsql("f(k text) returns void security definer", f"begin {making}; end")
    steps = by("a", "set statement_timeout = '30s'", "listen news", "select f('who')", "begin")
    steps += by("a", f"show {name}", "show statement_timeout", "commit")
    compare(cistern, direct, setup, steps, user="alice", busy=False)


def test_a_privileged_setting_that_is_set_back_pins_nobody(cistern, direct):
    body = "begin set session_replication_role=replica; set session_replication_role=origin; end"
    direct().query(plpgsql("f() returns void security definer", body))
    pooler = cistern()
    client = pooler.client(user="alice")
    client.query("select f()")
    assert client.value("show session_replication_role") == "origin"
    assert reasons(pooler) == []


def test_a_pin_names_the_function_that_caused_it(cistern, direct):
    direct().query(
        plpgsql("take() returns void", "begin perform pg_advisory_lock(1); end")
        + plpgsql("mark() returns void", "begin set app.who = a; end")
    )
    pooler = cistern()
    client = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    for sql in ["begin", "select take()", "select mark()", "commit"]:
        client.query(sql)
    pooler.wait_for("PINS", reason="advisory_lock", function="take")


@pytest.mark.parametrize(
    "name, old, new", [("role", "alice", "bob"), ("statement_timeout", 50000, 70000)]
)
def test_a_pinned_client_is_not_given_back_an_earlier_value(cistern, direct, name, old, new):
    setup = plpgsql("put(k text, v text) returns text", "begin return set_config(k, v, false); end")
    steps = by("a", f"set {name} = {old}", "listen news", f"select put('{name}', '{new}')")
    compare(cistern, direct, setup, steps + by("a", "begin", f"show {name}", "end"), busy=False)


@pytest.mark.parametrize(
    "calls, expected",
    [
        (["take()", "make()"], {"advisory_lock": "take", "temp_object": "make"}),
        (["take()", "dynamic()"], {"advisory_lock": "take"}),
        (["pg_advisory_lock(1)", "dynamic()"], {"advisory_lock": None}),
    ],
)
def test_each_pin_names_its_own_function(cistern, direct, calls, expected):
    bodies = {"take": "perform pg_advisory_lock(1)", "make": TEMP, "dynamic": "execute 'select 1'"}
    for name, body in bodies.items():
        direct().query(plpgsql(f"{name}() returns void", f"begin {body}; end"))
    pooler = cistern()
    client = pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    for sql in ["begin", *(f"select {call}" for call in calls), "commit"]:
        client.query(sql)
    pins = pooler.wait_for("PINS", len(expected))
    assert {pin["reason"]: pin["function"] for pin in pins} == expected


CULPRITS = {
    "lock": "perform pg_advisory_lock(1)",
    "temp": "create temp table w ()",
    "brief": "create temp table w () on commit drop",
    "seed": "perform setseed(0)",
    "run": "execute 'select 1'",
    "put": "perform set_config('app.' || k, 'a', false)",
    "all_of_them": "perform run(), temp(), lock(), seed()",
    "two": "perform put(), lock()",
}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select all_of_them()", {"temp_object": "temp", "advisory_lock": "lock", "other": "seed"}),
        ("select run(), temp(), lock()", {"temp_object": "temp", "advisory_lock": "lock"}),
        ("select two()", {"advisory_lock": "lock"}),
        ("select brief(), pg_advisory_lock(1)", {"advisory_lock": None}),
    ],
)
def test_each_pin_names_the_function_behind_its_own_kind(cistern, direct, sql, expected):
    for name, body in CULPRITS.items():
        direct().query(plpgsql(f"{name}(k text default 'who') returns void", f"begin {body}; end"))
    pooler = cistern()
    client = pooler.client()
    assert pooler.wait_for("STATEFUL", name="two", chain="two() -> lock()")
    client.query(sql)
    client.query("select")
    assert {pin["reason"]: pin["function"] for pin in pooler.show("PINS")} == expected
