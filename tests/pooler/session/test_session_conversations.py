"""Conversations that must read as on a direct connection, on whichever server they go on."""

import pytest

from harness import messages as m
from harness.messages import SYNC, call, extended, parse, query

STARTUP = {
    "options": "-c app.tenant=startup -c search_path=public,pg_catalog -c role=bob",
    "TimeZone": "Asia/Tokyo",
}
SHOW = """select current_user, current_setting('app.tenant'), current_setting('search_path'),
    current_setting('TimeZone'), current_setting('work_mem')"""

# Text is a simple query, and bytes are a batch without its Sync.
CONVERSATIONS = {
    "savepoints": [
        "begin; set app.tenant = 1; savepoint s; set work_mem = 999; set local timezone = 'UTC'",
        "rollback to s; commit",
    ],
    "an error undoes the settings before it": ["set app.tenant = 1; set role alice; select 1/0"],
    "a COMMIT keeps them": ["begin; set app.tenant = 1; commit; set work_mem = 999; select 1/0"],
    "RESET returns to the startup value": [
        "set app.tenant = 1; set time zone 'UTC'; set search_path = public",
        f"reset app.tenant; set time zone local; {SHOW}",
        extended("reset all") + extended(SHOW),
    ],
    "DISCARD ALL returns to them within its batch": [
        "set app.tenant = 1; set role alice",
        extended("discard all") + extended(SHOW) + extended("set time zone 'UTC'"),
    ],
    "a DO block": [
        "do $$ begin if true then set role alice; end if;"
        " execute format('set app.tenant = %L', 'it''s'); end $$"
    ],
    "bound arguments of set_config": [
        parse("select set_config($1, $2, $3)", "s") + call("s", "app.tenant", "é\\", False),
        call("s", "work_mem", 999, True),
        "execute s('search_path', 'public', false)",
    ],
    "set_config prepared and executed in one string": [
        "prepare s as select set_config($1, $2, false); execute s('app.tenant', '1')"
    ],
    "a reported parameter changed by a function, beside a SET": [
        "create or replace function utc() returns text return set_config('TimeZone', 'UTC', false)",
        "set work_mem = 999; select utc()",
    ],
    "one namespace for PREPARE and Parse": [
        "prepare a (int) as select $1 + 1",
        parse("select 2", "b") + call("a", 1),
        parse("select 3", "a"),
        "prepare b as select 4",
        "execute b; deallocate b",
        m.close_statement("a"),
        "execute a(1)",
        call("b"),
    ],
    "the first of two PREPAREs lasts": [
        "prepare a as select 1; prepare a as select 2",
        "execute a",
    ],
    "PREPARE again after DEALLOCATE": [
        "prepare a as select 1; deallocate a; prepare a as select 2",
        "execute a",
    ],
    "a DO block that prepares leaves other statements whole": [
        parse("select 1", "a") + parse("do $$ begin execute 'prepare b as select 2'; end $$", "do"),
        call("do") + call("a") + call("b"),
    ],
    "a statement outlives a PREPARE of its name that fails": [
        parse("select 1", "a"),
        "begin; prepare a as select 2",
        extended("rollback") + call("a"),
    ],
    "a named statement lists the statements": [
        parse("select name from pg_prepared_statements order by 1", "list") + call("list")
    ],
    "the role given at startup": [
        "set role none",
        "reset work_mem",
        "set session authorization alice",
        f"reset session authorization; {SHOW}",
    ],
    "a SET parsed under a name that the same batch freed": [
        parse("select 1", "a"),
        extended("deallocate a") + parse("set work_mem = 999", "a") + call("a"),
    ],
    "a schema change fails an old statement and spares a fresh one": [
        parse("select * from t", "old") + call("old"),
        "alter table t add m int",
        call("old"),
        parse("select * from t", "new") + call("new"),
        "prepare newer as select * from t",
        "execute newer",
        call("old"),
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_replies_match_a_direct_connection(cistern, direct, name):
    pooler = cistern(default_pool_size=1)
    rival, admin = pooler.client(), direct()
    defaults = admin.query(SHOW.replace("current_setting('app.tenant'),", "")).rows

    def share_the_server():
        assert rival.query(SHOW.replace("current_setting('app.tenant'),", "")).rows == defaults
        assert not rival.value("select current_setting('app.tenant', true)")

    def play(client, between):
        admin.query("drop table if exists t; create table t (n int); alter table t owner to bob")
        transcript = []
        for step in [*CONVERSATIONS[name], SHOW]:
            reply = client.ask(query(step) if isinstance(step, str) else step + SYNC)
            transcript += [line for line in reply.transcript() if line[0] != "S"]
            transcript.append(dict(client.parameters))
            if reply.status == "I":
                between()
        return transcript

    expected = play(direct(**STARTUP), lambda: None)
    for between in [share_the_server, lambda: pooler.admin("RECONNECT")]:
        assert play(pooler.client(**STARTUP), between) == expected


def test_a_reset_in_a_do_block_returns_to_the_startup_value_afterwards(cistern):
    client = cistern().client(**STARTUP)
    at_startup = client.query(SHOW).rows
    for change, reset in [
        ("set app.tenant = 1; set role none; set timezone = 1", "reset all; reset role"),
        ("set app.tenant = 1", "perform set_config('app.tenant', null, false)"),
    ]:
        client.query(change)
        client.query(f"do $$ begin {reset}; end $$")
        assert client.query(SHOW).rows == at_startup


def test_reset_role_fails_where_the_session_user_may_not_take_the_startup_role(cistern):
    """A direct connection checks no privilege here, and no SQL can do the same."""
    client = cistern().client(**STARTUP)
    client.query("set session authorization alice")
    assert client.ask(query("reset role")).error.sqlstate == "42501"
    assert client.value("select current_user") == "alice"
    client.query("reset session authorization")
    assert client.value("select current_user") == "bob"


def test_discard_all_in_a_pipeline_returns_to_the_startup_value(cistern):
    client = cistern().client(**STARTUP)
    client.ask(query("set app.tenant = 1"), query("discard all"))
    client.reply().checked()
    assert client.value("show app.tenant") == "startup"


def test_a_setting_that_only_the_clients_role_may_make_travels(cistern, direct, cleanup):
    admin = direct()
    admin.query("grant postgres to alice")
    cleanup.callback(admin.query, "revoke postgres from alice")
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(user="alice"), pooler.client(user="alice")
    owner.query("set role postgres; set session_replication_role = replica")
    assert other.value("show session_replication_role") == "origin"
    assert owner.value("show session_replication_role") == "replica"


def test_constants_read_under_one_clients_local_settings_reach_no_other(cistern):
    pooler = cistern(default_pool_size=1)
    usual, unusual = pooler.client(), pooler.client()
    statement = parse("select extract(month from '01/02/2020'::date)", "s")
    usual.ask(statement, SYNC).checked()
    unusual.query("begin; set local datestyle = 'DMY'")
    assert unusual.ask(statement, call("s"), SYNC).rows == [("2",)]
    unusual.query("commit")
    assert usual.ask(call("s"), SYNC).rows == [("1",)]


def test_a_query_that_touches_no_state_is_all_that_the_server_is_sent(cistern, pg):
    client = cistern(default_pool_size=1).client(options="-c log_statement=all")
    client.query("select 'first'")
    client.ask(extended("select 'second'"), SYNC).checked()
    client.query("select 'last'")
    logged = pg.log().rpartition("select 'first'")[2]
    assert logged.count("LOG:") == 2


def test_without_tracking_a_setting_stays_on_its_server(cistern):
    pooler = cistern(default_pool_size=1, databases={"app": {"session_tracking": "off"}})
    pooler.client().query("set work_mem = '7MB'")
    assert pooler.client().value("show work_mem") == "7MB"
