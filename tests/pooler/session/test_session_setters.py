"""Helpers that are told the name of a setting. It travels wherever constants give that name."""

import pytest

from harness.messages import SYNC, execute, extended, int16, int32, message, parse, text
from scripted import by, compare, plpgsql

WHO = "select nullif(current_setting('app.who', true), ''), current_setting('work_mem')"


def helper(head, body, variables=""):
    return plpgsql(f"{head} returns void", f"declare {variables} begin {body}; end")


def call(sql, *values):
    return extended(sql, *values) + SYNC


def binary_call(sql, type_oid, value):
    fields = text("") + text("") + int16(1) + int16(1) + int16(1) + int32(len(value)) + value
    return parse(sql, "", [type_oid]) + message("B", fields + int16(0)) + execute() + SYNC


PUT = helper("put(k text, v text)", "perform set_config(k, v, false)")
PREFIXED = helper("put(k text, v text)", "perform set_config('app.' || k, v, false)")
OPTIONAL = helper("put(k text, v text, l bool default true)", "perform set_config(k, v, l)")
LOGIN = helper("login(t text)", "perform put('app.who', t)")
TABLE = "create table t (k text); insert into t values ('who'); grant all on t to public;"
SET_K = "perform set_config('app.' || k, 'a', false)"
SET_N = "perform set_config(n, 'a', false)"
DYNAMIC = helper("put(k text, v text)", "execute format('set app.%I to %L', k, v)")
BLOCK = "$$ begin perform put('who', 'a'); end $$"
STANDARD = "create function put(k text, v text) returns text language sql "
EACH_SETTING = "select set_config(name, '9MB', false) from pg_settings"
NAMED = {
    "whole name": (PUT, ["select put('app.who', 'a')"]),
    "prefix": (PREFIXED, ["select put('who', 'a'), put('other', 'b')"]),
    "bound": (PREFIXED, [call("select put($1, $2)", "who", "a")]),
    "named arguments": (PREFIXED, ["select put(v => 'a', k := 'who'::text)"]),
    "in a transaction": (PUT, ["begin", "select public.put('app.who', 'a')", "commit"]),
    "in a block": (PUT, ["do $$ begin perform put('app.who', 'a'); end $$"]),
    "the client's own": ("", [call("select set_config('app.' || $1, $2, false)", "who", "a")]),
    "wrapper": (PUT + LOGIN, ["select login('a')"]),
    "wrapper with a prefix": (
        PUT + helper("ctx(key text, v text)", "perform put(concat('app.', lower(key)), v)"),
        ["select ctx('WHO', 'a')"],
    ),
    "trigger": (
        PUT + LOGIN + TABLE
        + plpgsql("tg() returns trigger", "begin perform login(new.k); return new; end")
        + "create trigger tg before insert on t for each row execute function tg()",
        ["insert into t values ('a')"],
    ),
    "constant": (
        helper("f()", "perform set_config(k, 'a', false)", "k constant text := 'app.who';"),
        ["select f()"],
    ),
    "variable": (
        helper("f(p text)", "k := 'app.' || p; perform set_config(k, 'a', false)", "k text;"),
        ["select f('who')"],
    ),
    "sql": (
        "create function put(text, text) returns text language sql"
        " as $$ select set_config(format('app.%s', $1), $2, false) $$",
        ["select put('who', 'a')"],
    ),
    "procedure": (
        "create procedure put(k text, v text) language plpgsql"
        " as $$ begin perform set_config(k, v, false); end $$",
        ["call put('app.who', 'a')"],
    ),
    "overloads": (
        helper("put(k text, v text, l bool)", "perform set_config(k, v, l)")
        + helper("put(k text)", "perform put('app.' || k, 'a', false)"),
        ["select put('who')"],
    ),
    "binary text": (PREFIXED, [binary_call("select put($1, 'a')", 25, b"who")]),
    "after a check": (
        TABLE + helper(
            "f(p text)",
            "if not exists (select from t where k = p) then raise exception 'unknown'; end if;"
            " n := 'app.' || p; perform set_config(n, 'a', false)",
            "n text;",
        ),
        ["select f('who')"],
    ),
    "local by default": (OPTIONAL + TABLE, ["select put('app.' || k, 'a') from t"]),
    "not local": (OPTIONAL, ["select put('app.who', 'a', false)"]),
    "dynamic": (
        helper("put(k text, v text)", "execute format('set %I to %L', k, v)"),
        ["select put('work_mem', '9MB')", call("select put($1, 'a')", "app.who")],
    ),
    "dynamic with quoting": (
        helper("put(k text, v text)", "execute 'set app.' || quote_ident(k) || ' = ' || v"),
        ["select put('who', 'a')"],
    ),
    "helper's name in a value": (
        PREFIXED,
        ["select put('who', 'put(k, v)')", call("select put($1, $2)", "who", "put")],
    ),
    "helper's name in a value for dynamic SQL": (
        DYNAMIC,
        ["select put('who', 'PUT /orders/1')", call("select put('who', $1)", "we put it off")],
    ),
    "helper's name in a message": (
        PUT + helper("f()", "raise debug 'calling put()'; perform put('app.who', 'a')"),
        ["select f()"],
    ),
    "helper's name as an alias": (PREFIXED, ["select put('who', 'a') as put"]),
    "casts": (
        PREFIXED,
        [call("select put(cast($1 as text), $2), put(('x')::char varying(9), '')", "who", "a")],
    ),
    "parentheses": (
        helper("f(k text)", "perform set_config(('app' || ('.' || k)), 'a', false)"),
        ["select f(('who'))"],
    ),
    "variable with a length": (
        helper("f(k text)", SET_N, "n varchar(100) := 'app.' || k;"), ["select f('who')"],
    ),
    "character varying": (
        helper("f(k character varying)", f"n := 'app.' || k; {SET_N}", "n character varying;"),
        ["select f('who')"],
    ),
    "qualified parameter": (
        helper("put(k text, v text)", "perform set_config('app.' || put.k, put.v, false)"),
        ["select put('who', 'a')"],
    ),
    "begin atomic": (
        STANDARD + "begin atomic select 1; select set_config('app.' || k, v, false); end",
        ["select put('who', 'a')"],
    ),
    "return": (STANDARD + "return set_config(k, v, false);" + LOGIN, ["select login('a')"]),
    "block after its language": (PREFIXED, [f"do language plpgsql {BLOCK}"]),
    "block before its language": (PREFIXED, [f"do {BLOCK} language 'plpgsql'"]),
    "block among statements": (PREFIXED, [f"begin; do {BLOCK}; select put('x', 'b'); commit"]),
    "dynamic with parameters": (
        helper("put(k text, v text)", "execute 'select set_config($2, $1, false)' using v, k"),
        ["select put('app.who', 'a')"],
    ),
    "dynamic from a variable": (
        helper("f(k text)", "q := format('set app.%I = %L', k, user); execute q", "q text;"),
        ["select f('who')"],
    ),
    "from pg_settings": ("", [f"{EACH_SETTING} where name = 'work_mem'"]),
    "from pg_settings, by pg_dump": (
        "",
        [
            "SELECT set_config(name, 'view, foreign-table', false) FROM pg_settings"
            " WHERE name = 'restrict_nonsystem_relation_kind'"
        ],
    ),
}  # fmt: skip

RUN = helper("run(q text)", "execute q")
GIVING = plpgsql(
    "put(k text) returns text", "begin return set_config('app.' || k, 'a', false); end"
)
SET_P_K = "perform set_config(concat('app.', p, k), 'a', false)"
UNNAMED = {
    "column": (PREFIXED, "select put(k, 'a') from t"),
    "one of two calls": (PREFIXED, "select put('other', 'b'), put(k, 'a') from t"),
    "expression": (PREFIXED, "select put(reverse('ohw'), 'a')"),
    "assigned": (helper("f(k text)", f"k := 'who'; {SET_K}"), "select f('other')"),
    "filled": (helper("f(k text)", f"select 'who' into k; {SET_K}"), "select f('other')"),
    "second target": (
        helper("f(k text)", f"select 1, 'who' into strict n, k; {SET_K}", "n int;"),
        "select f('other')",
    ),
    "loop": (
        helper("f(k text)", f"for k in select 'who' loop {SET_K}; end loop"),
        "select f('other')",
    ),
    "hidden": (
        helper("f(k text)", f"declare k text := 'who'; begin {SET_K}; end"),
        "select f('other')",
    ),
    "alias": (helper("f(k text)", f"j := 'who'; {SET_K}", "j alias for k;"), "select f('other')"),
    "two values": (
        helper("f()", f"if true then k := 'who'; else k := 'other'; end if; {SET_K}", "k text;"),
        "select f()",
    ),
    "changed by a procedure": (
        "create procedure p(inout k text) language plpgsql as $$ begin k := 'who'; end $$;"
        + helper("f(k text)", f"call p(k); {SET_K}"),
        "select f('other')",
    ),
    "column of that name": (
        "create function f(k text) returns text language sql"
        " as $$ select set_config('app.' || k, 'a', false) from t $$",
        "select f('other')",
    ),
    "view": (
        PREFIXED + "create view v as select put(k, 'a')::text from t; grant all on v to public",
        "select put('other', 'b'), * from v",
    ),
    "other overload": (
        helper("f(k text)", SET_K) + helper("f(n int)", SET_K, "k text := (table t);"),
        "select f(1)",
    ),
    "also in a block": (
        PREFIXED, "select put('other', 'b'); do $$ begin perform put (k, 'a') from t; end $$",
    ),
    "also in dynamic SQL": (
        PREFIXED + RUN, "select put('other', 'b'), run('select put (k, $$a$$) from t')",
    ),
    "also in a long value": (
        PREFIXED + RUN,
        call("select put('other', 'b'), run($1)", "select put(k, 'a') from t" + " " * 130),
    ),
    "also by name": (
        PREFIXED + helper("apply(f text)", "execute format('select %I(k, k) from t', f)"),
        "select put('other', 'b'), apply('put')",
    ),
    "also in a default": (
        GIVING + helper("f(x text default put('who'))", "perform put('other')"), "select f()",
    ),
    "also by an operator": (
        PREFIXED + "create operator ### (leftarg = text, rightarg = text, function = put);"
        + helper("f()", "perform put('other', 'b'); perform k ### 'a' from t"),
        "select f()",
    ),
    "assigned in a branch": (
        helper("f(k text)", f"if k = '' then p := 'x'; end if; {SET_P_K}", "p text;"),
        "select f('who')",
    ),
    "assigned before a handler": (
        helper(
            "f(k text)", f"perform 1 / 0; p := 'x'; exception when others then {SET_P_K}", "p text;"
        ),
        "select f('who')",
    ),
    "declared further in": (
        helper("f(k text)", f"declare p text := 'x'; begin end; {SET_P_K}", "p text;"),
        "select f('who')",
    ),
    "command that is continued": (
        helper("f(k text)", "q := 'set ' || k; q := q || 'ho = a'; execute q", "q text;"),
        "select f('app.w')",
    ),
    "command that is rewritten": (
        helper("f(k text)", "execute replace(format('set %s = a', k), '__', '.')"),
        "select f('app__who')",
    ),
    "command that is cut": (
        helper("f(k text)", "execute 'set app.' || k::varchar(3) || ' = a'"), "select f('whole')",
    ),
    "formatted command that is cut": (
        helper("f(k text)", "q := format('set app.%I = a', k::char(3)); execute q", "q text;"),
        "select f('whole')",
    ),
    "command under another name": (
        helper("f(k text, q text)", "q := 'set app.' || k; $2 := $2 || 'ho = a'; execute q"),
        "select f('w', '')",
    ),
    "column of an update": (
        "create function f(k text) returns text language sql"
        " as $$ update t set k = k returning set_config('app.' || k, 'a', false) $$",
        "select f('other')",
    ),
    "column that is preferred": (
        plpgsql(
            "f(k text) returns void", f"#variable_conflict use_column\nbegin {SET_K} from t; end"
        ),
        "select f('other')",
    ),
    "cursor's argument": (
        helper(
            "f(k text)",
            "open c('who'); fetch c into r; close c",
            "r record; c cursor (k text) for select set_config('app.' || k, 'a', false);",
        ),
        "select f('other')",
    ),
    "relation": ("create table who ();" + helper("f(k regclass)", SET_K), "select f('public.who')"),
    "padded": (helper("f(k char(8))", SET_K), call("select f($1)", "who     ")),
    "cut by a cast": (PREFIXED, "select put(cast('whole' as varchar(3)), 'a')"),
    "cut in part": (PREFIXED, "select put('what'::varchar(2) || 'o', 'a')"),
    "cut by a variable": (
        helper("f(k text)", SET_N, "n varchar(7) := 'app.' || k;"), "select f('who  ')",
    ),
    "field of a record": (
        helper("f(k text)", "select * into f from t; " + SET_K.replace("k,", "f.k,"), "f record;"),
        "select f('other')",
    ),
    "column of an alias": (
        helper("f(k text)", SET_K.replace("k,", "f.k,") + " from t f").replace(
            "declare", "#variable_conflict use_column\ndeclare"
        ),
        "select f('other')",
    ),
    "column in a standard body": (
        STANDARD + "return (select set_config('app.' || k, v, false) from t)",
        "select put('other', 'a')",
    ),
    "also as a row's field": (GIVING, "select put('other'), (k).put from t"),
    "also in a block of a function": (
        PREFIXED + helper(
            "f()", "perform put('other', 'b'); do 'begin perform put(k, k) from t; end'"
        ),
        "select f()",
    ),
    "also in a quoted block": (
        PREFIXED, f"do {BLOCK}; select put('x', 'b'); do 'begin perform put(k, k) from t; end'",
    ),
    "also in a function's dynamic SQL": (
        PREFIXED + helper("f()", "perform put('x', 'b'); execute 'select put /**/ (k, k) from t'"),
        "select f()",
    ),
    "parameter of dynamic SQL": (
        helper(
            "f(k text)",
            "execute 'select set_config($1, $2, false)' using (select 'app.' || t.k from t), k",
        ),
        "select f('app.other')",
    ),
    "command that is continued as it runs": (
        helper("f(k text)", "q := 'set ' || k; execute q || 'ho = a'", "q text;"),
        "select f('app.w')",
    ),
    "another table's names": (
        "", "select set_config(name, 'a', false) from (values ('app.who')) pg_settings (name)",
    ),
    "names joined to pg_settings": (
        "",
        "select set_config(name, 'a', false) from pg_settings s (n), (values ('app.who')) v (name)"
        " where n = 'work_mem'",
    ),
    "pg_settings behind a query's name": (
        "",
        "with pg_settings (name) as (values ('app.who')) select set_config(name, 'a', false)"
        " from pg_settings",
    ),
}  # fmt: skip


def pins(pooler):
    return {row["reason"] for row in pooler.show("PIN_COUNTS") if row["total_count"]} - {"sequence"}


@pytest.mark.parametrize("road", NAMED)
def test_a_setting_that_constants_name_travels(cistern, direct, road):
    setup, requests = NAMED[road]
    steps = by("a", *requests, WHO) + by("b", WHO) + by("a", WHO)
    assert pins(compare(cistern, direct, setup, steps, user="alice")) == set()


@pytest.mark.parametrize("road", UNNAMED)
def test_any_other_pins(cistern, direct, road):
    setup, request = UNNAMED[road]
    steps = by("a", request, WHO) + by("b", WHO) + by("a", WHO)
    assert pins(compare(cistern, direct, TABLE + setup, steps, user="alice")) == {"other"}


@pytest.mark.parametrize(
    ("setup", "setting", "name"),
    [
        (helper("f(k int)", SET_K.replace("app.", "app.n")), call("select f($1)", "07"), "n7"),
        (helper("f(k bool)", SET_K), call("select f($1)", "t"), "true"),
        (helper("f(k name)", SET_K), f"select f('{'w' * 70}')", "w" * 63),
        ("", binary_call("select set_config('app.n' || $1, 'a', false)", 21, b"12"), "n12594"),
        ("", call("select $1::int, set_config('app.n' || $1, 'a', false)", "07"), "n7"),
    ],
    ids=["integer", "boolean", "name", "binary", "typed by its first use"],
)
def test_a_type_may_change_the_name(cistern, direct, setup, setting, name):
    show = f"select nullif(current_setting('app.{name}', true), '')"
    compare(cistern, direct, setup, by("a", setting) + by("b", show) + by("a", show), user="alice")


def test_a_helper_that_is_looked_up_afterwards_does_not_pin(cistern, direct):
    pooler = cistern(default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    other.query(PREFIXED)
    client.query("begin")
    client.query("select put('who', 'a')")
    client.query("commit")
    assert (other.query(WHO).rows[0][0], client.query(WHO).rows[0][0]) == (None, "a")
    assert pins(pooler) == set()
