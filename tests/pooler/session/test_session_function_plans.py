"""What a function has planned or compiled for one client gives the next no wrong answer."""

import pytest

from harness.messages import SYNC, call, extended, parse
from scripted import by, compare, plpgsql


def tenants(first, second):
    return "".join(
        f"create schema {schema}; set local search_path = {schema}; {objects};"
        " set local search_path = public;"
        for schema, objects in [("s1", first), ("s2", second)]
    )


ENUM = "create type state as enum ('paid'); create table acct as select 'paid'::state s"
TYPED = {
    "column": (
        tenants("create table acct (n numeric(9, 0))", "create table acct (n numeric(9, 2))"),
        "declare v acct.n%type := 9.49; begin return v; end",
    ),
    "row": (
        tenants(
            "create table acct as select 'ann' owner, 'x' secret",
            "create table acct as select 'y' secret, 'bea' owner",
        ),
        "declare r acct%rowtype; begin select * into r from acct; return r.owner; end",
    ),
    "enum": (
        tenants(ENUM, ENUM),
        "DECLARE v State := 'paid'; BEGIN RETURN (select count(*) from acct where s = v); END",
    ),
}


@pytest.mark.parametrize("kind", TYPED)
@pytest.mark.parametrize(
    "turn",
    [
        ["set search_path = {}, public", "select look()"],
        ["set search_path = {}, public", "begin", "select 1", "select look()", "commit"],
        ["begin", "set local search_path = {}, public", "select look()", "commit"],
    ],
    ids=["alone", "late in a transaction", "local path"],
)
def test_a_variable_has_the_type_of_its_callers_schema(cistern, direct, kind, turn):
    schemas, body = TYPED[kind]
    steps = [(s, sql.format(s)) for s in ["s1", "s2", "s1"] for sql in turn]
    compare(cistern, direct, schemas + plpgsql("look() returns text", body), steps)


CHOOSERS = (
    plpgsql("enter(s text) returns void", "begin perform set_config('search_path', s, true); end")
    + plpgsql(
        "enter_by_sql(s text) returns void",
        "begin execute format('set local search_path = %I', s); end",
    )
    + plpgsql(
        "enter_own() returns void",
        "begin perform set_config('search_path', current_setting('app.tenant'), true); end",
    )
)
LOOK = "select public.look()"
CHOICES = {
    "role": lambda s: [f"set role {s}", LOOK],
    "local role": lambda s: ["begin", f"set local role {s}", LOOK, "commit"],
    "session's user": lambda s: [f"set session authorization {s}", LOOK],
    "bound role": lambda s: ["begin", bound("select set_config('role', $1, true)", s), LOOK, "end"],
    "bound path": lambda s: ["begin", bound(SET_PATH, s, "x"), LOOK, "commit"],
    "bound name": lambda s: ["begin", bound(SET_ANY, "search_path", s), LOOK, "commit"],
    "extended begin": lambda s: [bound("begin"), bound(SET_PATH, s, "x"), LOOK, "commit"],
    "parsed first": lambda s: [
        *("begin", parse(SET_PATH) + SYNC, call("", s, "x") + SYNC, LOOK, "commit")
    ],
    "set and set back": lambda s: [f"set search_path = {s}; {LOOK}; set search_path = public"],
    "function": lambda s: ["begin", f"select enter('{s}')", LOOK, "commit"],
    "bound function": lambda s: ["begin", bound("select enter($1)", s), LOOK, "commit"],
    "dynamic SQL": lambda s: ["begin", f"select enter_by_sql('{s}')", LOOK, "commit"],
    "one statement": lambda s: [bound("select enter($1), look()", s)],
    "by a setting": lambda s: [f"set app.tenant = {s}", "select enter_own(), look()"],
    "by a local setting": lambda s: [
        *("begin", f"set local app.tenant = {s}", "select enter_own()", LOOK, "commit")
    ],
}
SET_PATH = "select set_config('search_path', $1, true), set_config('app.request', $2, true)"
SET_ANY = "select set_config($1, $2, true)"


def bound(sql, *values):
    return extended(sql, *values) + SYNC


@pytest.fixture
def typed_tenants(direct, cleanup):
    """The SQL for two schemas with unlike tables, each of which has a role of its name."""
    admin = direct()
    admin.query("create role s1 superuser; create role s2 superuser")
    cleanup.callback(admin.query, "drop role s1, s2")
    schemas, body = TYPED["row"]
    return schemas + plpgsql("look() returns text", body) + CHOOSERS


@pytest.mark.parametrize("choice", CHOICES)
def test_a_variable_has_the_type_of_a_schema_however_chosen(cistern, direct, typed_tenants, choice):
    steps = [step for s in ["s1", "s2", "s1"] for step in by(s, *CHOICES[choice](s))]
    compare(cistern, direct, typed_tenants, steps)


@pytest.mark.parametrize("choice", sorted(CHOICES.keys() - {"by a local setting"}))
def test_clients_that_choose_one_schema_share_a_server(cistern, direct, typed_tenants, choice):
    steps = [step for who in "abc" for step in by(who, *CHOICES[choice]("s1"))]
    pooler = compare(cistern, direct, typed_tenants, steps)
    assert pooler.log().count("new connection to server") == 1


def test_other_bound_settings_do_not_set_a_path_apart(cistern, direct, typed_tenants):
    turns = [by(who, "begin", bound(SET_PATH, "s1", who), LOOK, "commit") for who in "abc"]
    steps = [step for turn in turns for step in turn]
    pooler = compare(cistern, direct, typed_tenants, steps)
    assert pooler.log().count("new connection to server") == 1


def test_roles_without_schemas_of_their_own_share_a_server(cistern, direct):
    setup = "create table acct (n int); create schema s1; create table s1.acct (n int, at date);"
    setup += plpgsql("look() returns int", "declare r acct%rowtype; begin return 1; end")
    roles = ["alice", "bob", "alice"]
    steps = [("a", sql) for r in roles for sql in ["begin", f"set local role {r}", LOOK, "commit"]]
    assert compare(cistern, direct, setup, steps).log().count("new connection to server") == 1


def test_tenants_whose_types_are_alike_share_a_server(cistern, direct):
    table = f"{ENUM}, 1 n; create table bill (n int)"
    body = "declare r bill%rowtype; v acct.n%type; state text; begin return 1; end"
    steps = [(s, f"set search_path = {s}, public; select look()") for s in ["s1", "s2"]]
    setup = tenants(table, table) + plpgsql("look() returns text", body)
    assert compare(cistern, direct, setup, steps).log().count("new connection to server") == 1


@pytest.mark.parametrize(
    "opening", ["set local role alice", "set local search_path = public", "select fixed()"]
)
def test_a_namesake_on_nobodys_path_costs_no_server(cistern, direct, opening):
    setup = (
        "create table acct (n int); create schema s1; create table s1.acct (n int, at date);"
        + plpgsql("look() returns int", "declare r acct%rowtype; begin return 1; end")
        + plpgsql("fixed() returns int set search_path = pg_catalog", "begin return 1; end")
    )
    steps = [(who, sql) for who in "abab" for sql in ["begin", opening, "select look()", "commit"]]
    assert compare(cistern, direct, setup, steps).log().count("new connection to server") == 1


ISOLATED = "set transaction isolation level repeatable read"
TEMP = "create temp table lines (n int)"


@pytest.mark.parametrize(
    "steps",
    [
        by("c", TEMP, "select put(7)", "table lines", "drop table lines"),
        by("c", "begin", TEMP + " on commit drop", "select put(7)", "commit"),
        by("c", "begin", extended(TEMP + " on commit drop") + SYNC, "select put(7)", "commit"),
        [("c", TEMP + " on commit delete rows"), ("b", "select put(2)"), ("c", "select put(7)")],
        by("c", "begin", f"{ISOLATED}; {TEMP} on commit drop", "select put(7)", "commit"),
        by("c", "begin", "select 1/0", f"rollback; {TEMP}", "select put(7)", "drop table lines"),
    ],
    ids=["first", "in a transaction", "extended", "travelling", "isolated", "after an error"],
)
def test_rows_for_a_temporary_table_stay_out_of_its_namesake(cistern, direct, steps):
    setup = "create table lines (n int);" + plpgsql(
        "put(p int) returns void", "begin insert into lines values (p); end"
    )
    earlier = by("a", "create temp table gone () on commit drop") + by("b", "select put(1)")
    compare(cistern, direct, setup, earlier + steps + by("b", "table lines"), busy=False)


def test_an_immutable_function_reads_its_table_again_for_a_new_client(cistern, direct):
    setup = (
        "create table rates as select 1 r;"
        + plpgsql("stored() returns int", "begin return (select r from rates); end")
        + plpgsql("rate() returns int immutable", "begin return stored(); end")
        + plpgsql("price() returns int", "begin return 10 * rate(); end")
    )
    steps = by("a", "select price()", "update rates set r = 2") + by("b", "select price()")
    compare(cistern, direct, setup, steps)


def test_a_time_constant_is_read_again_for_a_new_client(cistern, direct):
    setup = plpgsql("fresh() returns bool", "begin return now() = 'now'::timestamptz; end")
    compare(cistern, direct, setup, by("a", "select fresh()") + by("b", "select fresh()"))


@pytest.mark.parametrize("clock", ["now()", "clock_timestamp()", "current_timestamp"])
def test_an_immutable_function_reads_the_clock_again_for_a_new_client(cistern, direct, clock):
    setup = plpgsql("moment() returns timestamptz immutable", f"begin return {clock}; end")
    setup += plpgsql("fresh() returns bool", "begin return moment() >= now(); end")
    compare(cistern, direct, setup, by("a", "select fresh()") + by("b", "select fresh()"))


def test_a_function_executes_a_statement_of_any_name_on_a_busy_pool(cistern, direct):
    setup = "create table names as select 'p' n;" + plpgsql(
        "run(out r int)", "begin execute 'execute ' || (select n from names) into r; end"
    )
    compare(cistern, direct, setup, by("a", "prepare p as select 7", "select run()"))


def test_a_function_empties_a_setting_that_has_a_default(cistern, direct, cleanup):
    cleanup.callback(direct().query, "alter role alice reset all")
    setup = "alter role alice set app.tenant = main;" + plpgsql(
        "leave() returns text", "begin return set_config('app.tenant', '', false); end"
    )
    compare(cistern, direct, setup, by("a", "select leave()", "show app.tenant"), user="alice")
