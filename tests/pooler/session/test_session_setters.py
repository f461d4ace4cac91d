"""Helpers that are told the name of a setting. It travels wherever constants give that name."""

import pytest

from harness.messages import SYNC, extended
from scripted import by, compare, plpgsql

WHO = "select nullif(current_setting('app.who', true), ''), current_setting('work_mem')"


def helper(head, body, variables=""):
    return plpgsql(f"{head} returns void", f"declare {variables} begin {body}; end")


def call(sql, *values):
    return extended(sql, *values) + SYNC


PUT = helper("put(k text, v text)", "perform set_config(k, v, false)")
PREFIXED = helper("put(k text, v text)", "perform set_config('app.' || k, v, false)")
OPTIONAL = helper("put(k text, v text, l bool default true)", "perform set_config(k, v, l)")
LOGIN = helper("login(t text)", "perform put('app.who', t)")
TABLE = "create table t (k text); insert into t values ('who'); grant all on t to public;"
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
}  # fmt: skip

SET_K = "perform set_config('app.' || k, 'a', false)"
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


def test_a_helper_that_is_looked_up_afterwards_does_not_pin(cistern, direct):
    pooler = cistern(default_pool_size=1)
    client, other = pooler.client(), pooler.client()
    other.query(PREFIXED)
    client.query("begin")
    client.query("select put('who', 'a')")
    client.query("commit")
    assert (other.query(WHO).rows[0][0], client.query(WHO).rows[0][0]) == (None, "a")
    assert pins(pooler) == set()
