"""A client's settings are its own, whatever the server's defaults and the role's privileges are."""

import time

import pytest

from harness import messages as m
from harness.client import ServerError
from harness.messages import SYNC, query
from harness.system import wait_until

TENANT = "select current_setting('app.tenant', true)"
ENTER = "create function enter(t text) returns text return set_config('app.tenant', t, false)"


@pytest.fixture
def revoke(direct, cleanup):
    """Takes a privilege in the catalog from everyone, for the length of the test."""
    admin = direct()

    def take(privilege, target):
        admin.query(f"revoke {privilege} on {target} from public")
        cleanup.callback(admin.query, f"grant {privilege} on {target} to public")

    return take


def test_a_startup_parameter_outlasts_the_default_that_it_equalled(cistern, new_postgres):
    server = new_postgres({"timezone": "UTC"})
    pooler = cistern(server=server, default_pool_size=1)
    pooler.client().query("select 1")
    server.configure({"timezone": "Asia/Tokyo"})
    server.reload()
    wait_until(lambda: server.value("show timezone") == "Asia/Tokyo")
    assert [pooler.client(TimeZone="UTC").value("show timezone") for _ in range(2)] == ["UTC"] * 2


def login_on_a_busy_pool(cistern, **startup):
    """Its parameters or its SQLSTATE. A login waits a second, so a slower one does not count."""

    def attempt():
        pooler = cistern(default_pool_size=1)
        holder = pooler.client()
        holder.query("begin")
        holder.begin("select pg_sleep(0.2); commit")
        start = time.monotonic()
        try:
            outcome = pooler.client(**startup).parameters
        except ServerError as error:
            outcome = error.sqlstate
        return time.monotonic() - start < 1 and outcome

    return wait_until(attempt)


def test_a_login_on_a_busy_pool_is_told_its_parameters_as_the_server_spells_them(cistern, direct):
    startup = {"DateStyle": "German", "client_encoding": "utf-8", "options": "-c role=alice"}
    assert login_on_a_busy_pool(cistern, **startup).items() >= direct(**startup).parameters.items()


def test_a_login_on_a_busy_pool_is_refused_a_bad_parameter(cistern):
    assert login_on_a_busy_pool(cistern, work_mem="nonsense") == "22023"


def test_a_login_does_not_wait_for_a_long_transaction(cistern):
    pooler = cistern(default_pool_size=1)
    holder = pooler.client()
    holder.query("begin")
    client = pooler.client(DateStyle="German")
    holder.query("commit")
    assert client.value("show datestyle") == client.parameters["DateStyle"] == "German, DMY"


@pytest.mark.parametrize("reset", ["reset app.other", "perform set_config('app.other',null,false)"])
def test_code_that_resets_one_setting_leaves_an_emptied_one_empty(cistern, direct, reset):
    direct().query(f"create procedure p() language plpgsql as $$ begin {reset}; end $$")
    client = cistern().client(options="-c app.tenant=first -c app.other=second")
    for sql in ["set app.tenant = ''", "call p()"]:
        client.query(sql)
    assert (client.value(TENANT), client.value("show app.other")) == ("", "second")


def test_a_later_datestyle_keeps_the_part_of_an_earlier_one_that_it_omits(cistern, direct):
    pooler = cistern()
    read = "select current_setting('datestyle'), '1/2/2020'::date"
    for startup in [
        {"options": "-c DateStyle=ISO,DMY", "DateStyle": "ISO"},
        {"options": "-c DateStyle=German", "DateStyle": "ISO"},
        {"options": "-c DateStyle=German", "DateStyle": "US"},
        {"options": "-c DateStyle=SQL,YMD", "DateStyle": "German"},
        {"options": "-c DateStyle=SQL,DMY", "DateStyle": "default"},
        {"options": "-c DateStyle=DMY -c DateStyle=SQL"},
        {"datestyle": "European", "DateStyle": "Postgres"},
    ]:
        assert pooler.client(**startup).query(read).rows == direct(**startup).query(read).rows


@pytest.mark.parametrize("mode", ["transaction", "session"])
@pytest.mark.parametrize(
    "revoked",
    [
        ("execute", "function set_config"),
        ("execute", "function current_setting(text, bool), pg_show_all_settings"),
        ("execute", "function pg_advisory_unlock_all"),
        ("select", "pg_settings, pg_locks, pg_cursors, pg_prepared_statements"),
    ],
    ids=["set_config", "current_setting", "unlock", "views"],
)
def test_settings_travel_without_privileges_that_their_sql_did_not_need(
    cistern, direct, revoke, revoked, mode
):
    direct().query("create table t (n int); grant all on t to alice")
    revoke(*revoked)
    pooler = cistern(default_pool_size=1 if mode == "transaction" else 2, pool_mode=mode)
    startup = {"application_name": "web", "options": "-c search_path=a,public -c work_mem=5MB"}
    show = "show application_name; show work_mem; show lock_timeout; show app.tenant"
    owner, other = pooler.client(user="alice", **startup), pooler.client(user="alice")
    reset = "set work_mem = 99; reset work_mem"
    for sql in ["set app.tenant = 'é'", reset, "set lock_timeout = 9"]:
        owner.query(f"{sql}; insert into t values (1)")
        assert other.value("show lock_timeout") == "0"
    assert owner.query(show).rows == [("web",), ("5MB",), ("9ms",), ("é",)]
    assert owner.value("select current_schemas(false)") == "{public}"
    assert pooler.show("PINS") == []


@pytest.mark.parametrize("reset", ["reset work_mem", "RESET ALL", "set work_mem to default"])
def test_reset_returns_to_the_startup_value_in_session_mode(cistern, direct, reset):
    startup = {"application_name": "web", "options": "-c work_mem=5MB"}
    client, oracle = cistern(pool_mode="session").client(**startup), direct(**startup)
    for request in [
        m.query(f"{reset}; show work_mem"),
        m.extended(reset) + m.SYNC,
        m.parse(reset, "named") + m.SYNC,
        m.call("named") + m.SYNC,
        m.extended("select 1") + m.SYNC,
    ]:
        for sent in [m.query("set work_mem = 99"), request, m.query("show work_mem")]:
            assert client.ask(sent).transcript() == oracle.ask(sent).transcript()


def test_startup_values_are_back_right_behind_discard_all_in_session_mode(cistern):
    client = cistern(pool_mode="session").client(options="-c work_mem=5MB")
    for discarding in [query("discard all"), m.extended("discard all") + SYNC]:
        client.ask(discarding + query("show work_mem")).checked()
        assert client.reply().rows == [("5MB",)]


def test_a_list_keeps_its_spelling(cistern, direct):
    pooler = cistern(default_pool_size=1)
    startup = {"options": '-c search_path=b,"A"'}
    steps = ["show search_path", "set search_path = x, 'Y z'", "show search_path"]
    steps += ["reset search_path; show search_path", "set search_path = ''", "show search_path"]
    client, oracle = pooler.client(**startup), direct(**startup)
    for sql in steps:
        pooler.client().query("select 1")
        assert client.query(sql).transcript() == oracle.query(sql).transcript()


def test_the_isolation_level_can_be_set_after_a_reset(cistern):
    client = cistern().client(options="-c work_mem=5MB")
    client.query("begin; reset work_mem; set transaction isolation level serializable")
    shown = client.query("show work_mem; show transaction_isolation").rows
    assert shown == [("5MB",), ("serializable",)]


@pytest.mark.parametrize(
    "code",
    ["reset work_mem", "if true then set work_mem to default; end if", "execute $q$reset all$q$"],
)
def test_a_reset_in_a_block_returns_to_the_startup_value_at_once(cistern, code):
    client = cistern().client(options="-c work_mem=5MB")
    block = f"do $$ begin set work_mem = 99; {code}; end $$"
    assert client.value(f"{block}; show work_mem") == "5MB"
    assert client.ask(m.extended(block), m.extended("show work_mem"), SYNC).rows == [("5MB",)]


def test_a_reset_in_a_block_does_not_bring_back_the_startup_role(cistern):
    client = cistern().client(options="-c role=alice")
    client.query("set session authorization bob")
    client.query("do $$ begin reset work_mem; end $$")
    assert client.value("select current_user") == "bob"


def test_discard_all_brings_back_the_startup_role_after_code_that_was_not_known(cistern):
    pooler = cistern()
    client = pooler.client(options="-c role=alice")
    pooler.client().query(
        "create function become() returns void language plpgsql as 'begin set role bob; end'"
    )
    client.query("begin")
    client.begin("select become(), set_config('app.tenant', 'a', false)")
    client.ask(m.extended("commit"), m.extended("discard all"), SYNC).checked()
    client.reply().checked()
    assert client.value("select current_user") == "alice"


def test_a_name_that_a_library_refuses_harms_nobody(cistern):
    pooler = cistern(default_pool_size=1)
    first, second = pooler.client(), pooler.client()
    first.query("set plpgsql.typo = 1; set work_mem = '7MB'")
    second.query("do $$ begin end $$")
    assert first.value("show work_mem") == "7MB"
    assert second.value("show work_mem") == "4MB"


def test_a_probe_does_not_wait_for_a_safe_snapshot(cistern, direct):
    direct().query("begin isolation level serializable; select 1")
    client = cistern().client()
    client.query("""set session characteristics as transaction
        isolation level serializable, read only, deferrable""")
    assert client.value("begin isolation level read committed; select 1") == "1"


def test_a_probe_obeys_query_timeout(cistern, direct):
    pooler = cistern()
    client, locker = pooler.client(), direct()
    client.query("begin; create temp table t (n int)")
    locker.query("begin; lock pg_depend")
    pooler.reload(query_timeout=1)
    client.query("commit")
    assert "query timeout" in str(client.last_words().error)


@pytest.mark.parametrize(
    "connect_query",
    [
        "select enter('acme')",
        "do $$ begin perform enter('acme'); end $$",
        "select set_config('app.' || 'tenant', 'acme', false)",
    ],
)
def test_what_connect_query_sets_survives_every_reset(cistern, direct, connect_query):
    direct().query(f"{ENTER}; create table t (n int)")
    pooler = cistern(default_pool_size=1, databases={"app": {"connect_query": connect_query}})
    for sql in ["set work_mem = 99", "insert into t values (1)", "reset all", "discard all"]:
        with pooler.client(application_name=sql) as client:
            client.query(sql)
            assert client.value(TENANT) == "acme", sql
        assert pooler.client().value(TENANT) == "acme", sql


def test_what_connect_query_creates_is_there_for_every_client_and_pins_none(cistern):
    connect_query = "create temp table notes (n int); prepare answer as select 42"
    pooler = cistern(default_pool_size=1, databases={"app": {"connect_query": connect_query}})
    for sql in ["table notes", "prepare p as select 1", "discard all", "select 1"]:
        client = pooler.client()
        client.query(sql)
        assert pooler.client().value("execute answer; select from notes limit 0") == "42"
    assert pooler.show("PINS") == []


@pytest.mark.parametrize("writing", ["insert into notes values (7)", "select note(7)"])
def test_rows_in_a_table_of_connect_query_are_their_clients_own(cistern, direct, writing):
    direct().query("""create function note(n int) returns void language plpgsql
        as 'begin insert into notes values (n); end'""")
    connect_query = "create temp table notes (n int)"
    pooler = cistern(default_pool_size=1, databases={"app": {"connect_query": connect_query}})
    owner, other = pooler.client(), pooler.client()
    owner.query(writing)
    assert other.query("table notes").rows == []
    assert owner.query("table notes").rows == [("7",)]
    owner.query("truncate notes")
    pooler.wait_for("PINS", 0)


@pytest.mark.parametrize("running", [query("execute tune"), m.call("tune") + SYNC])
def test_what_a_statement_of_connect_query_sets_is_its_clients_own(cistern, running):
    connect_query = "prepare tune as select set_config($$work_mem$$, $$9MB$$, false)"
    pooler = cistern(default_pool_size=1, databases={"app": {"connect_query": connect_query}})
    owner, other = pooler.client(), pooler.client()
    owner.ask(running).checked()
    assert other.value("show work_mem") == "4MB"
    assert owner.value("show work_mem") == "9MB"


def test_a_change_to_the_rows_that_connect_query_made_reaches_no_other_client(cistern):
    connect_query = "create temp table notes as select 1 as n"
    pooler = cistern(default_pool_size=1, databases={"app": {"connect_query": connect_query}})
    pooler.client().query("update notes set n = 7")
    assert pooler.client().value("table notes") == "1"


def test_what_a_login_trigger_sets_survives_every_reset(cistern, pg, direct, cleanup):
    if pg.version < 17:
        pytest.skip("login triggers came with PostgreSQL 17")
    admin = direct()
    admin.query(f"""{ENTER}; create table t (n int);
        create function hello() returns event_trigger language plpgsql
        as $$ begin perform public.enter('acme'); end $$;
        create event trigger hello on login execute function hello()""")
    cleanup.callback(admin.query, "drop event trigger hello")
    pooler = cistern(default_pool_size=1)
    for sql in ["insert into t values (1)", "discard all"]:
        pooler.client().query(sql)
        assert pooler.client().value(TENANT) == "acme"


@pytest.mark.parametrize(
    "encoding, character",
    [("SJIS", b"\x95\x5c"), ("BIG5", b"\xb3\x5c"), ("GBK", b"\x95\x5c"), ("GB18030", b"\x95\x5c")],
)
@pytest.mark.parametrize("pipelined", [False, True])
def test_a_character_that_ends_in_a_backslash_hides_no_set(cistern, encoding, character, pipelined):
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(), pooler.client(client_encoding=encoding)
    switch = query(f"set client_encoding = '{encoding}'")
    hiding = m.message("Q", b"select length(E'" + character + b"'); set app.tenant = '42'\0")
    owner.ask(switch + hiding if pipelined else switch).checked()
    (owner.reply() if pipelined else owner.ask(hiding)).checked()
    assert other.value(TENANT) is None
    assert owner.value(TENANT) == "42"


def test_a_reload_applies_to_statements_that_are_already_prepared(cistern, direct):
    direct().query("create function own() returns int return 1")
    pooler = cistern(default_pool_size=1, session_tracking=0)
    client = pooler.client()
    setting = m.parse("select set_config('app.tenant', 'mine', false)", "set")
    client.ask(setting, m.parse("select own()", "own"), SYNC).checked()
    pooler.reload(session_tracking=1, session_state_functions="own")
    client.ask(m.call("set"), SYNC).checked()
    assert pooler.client().value(TENANT) is None
    client.ask(m.call("own"), SYNC).checked()
    pooler.wait_for("PINS", reason="function", function="own")


def test_temp_buffers_can_be_set_after_others_have_used_temporary_tables(cistern):
    pooler = cistern(default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    for sql in ["set temp_buffers = '16MB'", "select 1"]:
        other.query("create temp table t on commit drop as select 1")
        client.query(sql)
    assert client.value("show temp_buffers") == "16MB"
    assert pooler.show("PINS") == []


class TestUnsetCustomSettings:
    @pytest.fixture
    def pooler(self, cistern, direct):
        direct().query("""create table notes as select 7 as tenant; grant select on notes to alice;
            alter table notes enable row level security;
            create policy own on notes using (tenant = current_setting('app.tenant', true)::int)""")
        return cistern(default_pool_size=1)

    @pytest.mark.parametrize(
        "opening",
        [
            [],
            ["begin"],
            ["start transaction isolation level repeatable read"],
            ["begin; set transaction isolation level repeatable read", "savepoint s"],
        ],
    )
    def test_are_undefined_for_a_request_that_reads_them(self, pooler, opening):
        tenant, worker = pooler.client(user="alice"), pooler.client(user="alice")
        for read, rows in [("table notes", []), (TENANT, [(None,)])]:
            assert tenant.value("begin; set local app.tenant = 7; table notes; commit") == "7"
            pooler.wait_for("CATALOGS", state="current")
            for sql in opening:
                worker.query(sql)
            assert worker.query(read).rows == rows
            if opening:
                level = "repeatable read" if "level" in opening[0] else "read committed"
                assert worker.value("show transaction_isolation") == level
                worker.query("commit")

    @pytest.mark.parametrize(
        "steps",
        [
            [(m.extended("begin") + m.extended("table notes") + SYNC, "Z")],
            [(query("begin") + query("table notes"), "ZZ")],
            [(query("select 1") + query("table notes"), "ZZ")],
            [
                (query("begin; set local app.mode = 'x'; savepoint s"), "Z"),
                (m.parse("table notes", "read") + m.describe_statement("read") + SYNC, "Z"),
                (m.call("read") + m.extended("rollback to s") + SYNC, "Z"),
                (query("show app.mode"), "Z"),
            ],
        ],
        ids=["one batch", "pipelined", "after a read", "local settings"],
    )
    def test_are_undefined_however_the_request_is_sent(self, pooler, direct, steps):
        def play(client):
            for request, endings in steps:
                client.send(request)
                yield from (client.reply().transcript() for _ in endings)

        pooler.client(user="alice").query("begin; set local app.tenant = 7; table notes; commit")
        pooler.wait_for("CATALOGS", state="current")
        assert list(play(pooler.client(user="alice"))) == list(play(direct("alice")))

    @pytest.mark.parametrize(
        "opening, reverts",
        [
            ("begin", False),
            ("begin; set local application_name = 'other'", True),
            ("begin; set local application_name = 'other'; savepoint s", False),
        ],
    )
    def test_a_cancel_fails_a_transaction_that_is_between_servers(self, pooler, opening, reverts):
        tenant, worker = pooler.client(), pooler.client(application_name="worker")
        tenant.query("begin; set local app.tenant = 7; commit")
        worker.query(opening)
        pooler.console().begin("PAUSE")
        pooler.wait_for_log("PAUSE command issued")
        worker.begin(TENANT)
        pooler.wait_for("CLIENTS", state="waiting")
        worker.cancel()
        reverted = [("S", b"application_name\0worker\0")] * reverts
        assert worker.reply().transcript() == [("E", "57014"), *reverted, ("Z", b"E")]
        pooler.admin("RESUME")
        assert worker.ask(query("select 1")).error.sqlstate == "25P02"
        assert worker.query("rollback").status == "I"

    def test_stay_empty_for_a_client_that_has_set_them_once(self, pooler):
        client = pooler.client()
        client.query("begin; set local app.tenant = 7; commit")
        pooler.admin("RECONNECT")
        assert client.value("show app.tenant") == ""
        with pytest.raises(ServerError, match="unrecognized configuration parameter"):
            pooler.client().query("show app.tenant")

    def test_cost_no_server_where_every_request_sets_them(self, pooler):
        servers = set()
        for _ in range(10):
            with pooler.client(user="alice") as client:
                for sql in ["begin", "set local app.tenant = 7", "table notes"]:
                    client.query(sql)
                servers.add(client.backend_pid())
                client.query("commit")
        assert len(servers) == 1
