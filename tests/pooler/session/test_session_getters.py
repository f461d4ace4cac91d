"""Helpers that are told which setting to read. It is undefined for a client that never set it."""

import pytest

from harness.messages import SYNC, extended, parse
from harness.messages import call as bind
from scripted import by, compare, plpgsql


def getter(head, value, variables=""):
    return plpgsql(f"{head} returns text", f"declare {variables} begin return {value}; end")


def in_sql(head, body):
    return f"create function {head} returns text language sql stable {body};"


def policy(condition):
    return f"alter table t enable row level security; create policy p on t using ({condition});"


def servers(pooler):
    return pooler.log().count("new connection to server")


READ = "current_setting('app.' || k, true)"
TABLE = "create table t (org text); insert into t values ('a'); grant all on t to public;"
WHOLE = getter("get(k text)", "current_setting(k, true)")
PREFIXED = getter("get(k text)", READ)
PUT = getter("put(k text, v text)", "set_config('app.' || k, v, true)")
GETTERS = {
    "whole name": (WHOLE, "get('app.who')"),
    "prefix": (PREFIXED, "get('who')"),
    "sql": (in_sql("get(varchar)", "as $$ select current_setting($1, true) $$"), "get('app.who')"),
    "standard body": (in_sql("get(k text)", f"return {READ}"), "get('WHO')"),
    "variable": (
        getter("get(k text)", "current_setting(n, true)", "n text := format('app.%I', k);"),
        "get('who')",
    ),
    "two parts": (
        getter("get(k text, n int = 0, p text = 'app')", "current_setting(p || '.' || k, true)"),
        "get(n => 1, k => 'who')",
    ),
    "wrapper": (WHOLE + getter("app(k text)", "get('app.' || k)"), "public.app('who')"),
    "beside a table": (getter("get(k text)", f"(select {READ} from other limit 1)"), "get('who')"),
    "dynamic": (
        plpgsql(
            "get(k text) returns text",
            "declare v text; begin"
            " execute 'select current_setting($1, true)' into v using 'app.' || k; return v; end",
        ),
        "get('who')",
    ),
}
INSERT = "insert into t values ('b') returning *"
CALLERS = {
    "request": ("", "select {}"),
    "block": ("", "do $$ begin assert {} is null; end $$"),
    "function": (getter("f()", "{}"), "select f()"),
    "standard body": (in_sql("f()", "return {}"), "select f()"),
    "parameter's default": (getter("f(v text = {})", "v"), "select f()"),
    "policy": (policy("{} is null"), "table t"),
    "policy with a cast": (policy("length(org) = {}::int"), "table t"),
    "view": ("create view v as select {}; grant all on v to public;", "table v"),
    "default": ("alter table t add who text default coalesce({}, 'system');", INSERT),
    "check": ("alter table t add check ({} <> '');", INSERT),
}


def after_another_set_it(cistern, direct, setup, *requests):
    steps = by("a", "set app.who = 1") + by("b", *requests)
    return compare(cistern, direct, TABLE + setup, steps, user="alice")


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("kind", ["whole name", "prefix"])
def test_it_is_undefined_whatever_calls_the_getter(cistern, direct, kind, caller):
    definition, call = GETTERS[kind]
    setup, request = CALLERS[caller]
    after_another_set_it(cistern, direct, definition + setup.format(call), request.format(call))


@pytest.mark.parametrize("caller", ["request", "policy"])
@pytest.mark.parametrize("kind", list(GETTERS)[2:])
def test_it_is_undefined_however_the_getter_is_written(cistern, direct, kind, caller):
    definition, call = GETTERS[kind]
    setup, request = CALLERS[caller]
    setup = f"insert into other default values; grant all on other to public; {setup}"
    after_another_set_it(cistern, direct, definition + setup.format(call), request.format(call))


@pytest.mark.parametrize(
    "requests",
    [
        [extended("select get($1)", "who") + SYNC],
        [parse("select get($1)", "s") + SYNC, bind("s", "other") + SYNC, bind("s", "who") + SYNC],
        ["begin", "select get('who')", "commit"],
        ["select current_setting('app.' || 'who', true)"],
        ["select put('who', coalesce(get('who'), 'guest'))"],
        ["select nullif(get('who'), 'nobody')"],
    ],
    ids=["bound", "prepared", "transaction", "no helper", "then set", "compared with other text"],
)
def test_it_is_undefined_however_the_client_asks(cistern, direct, requests):
    after_another_set_it(cistern, direct, PREFIXED + PUT, *requests)


@pytest.mark.parametrize("setter", ["put('who', 'b')", "set_config('app.who', 'b', true)"])
def test_a_function_that_then_sets_it_finds_it_undefined(cistern, direct, setter):
    function = getter("f()", f"coalesce(get('who'), 'none') || {setter}")
    after_another_set_it(cistern, direct, PREFIXED + PUT + function, "select f()")


@pytest.mark.parametrize("value", [f"coalesce({READ}, 'on')", "current_setting('app.' || k)"])
@pytest.mark.parametrize("condition", ["get('who') = 'on'", "nullif(get('who'), '') is null"])
def test_a_getter_may_tell_where_its_caller_cannot(cistern, direct, value, condition):
    setup = getter("get(k text)", value) + policy(condition)
    after_another_set_it(cistern, direct, setup, "table t")


@pytest.mark.parametrize(
    ("setup", "setting"),
    [
        (PUT, "select put('who', 'a')"),
        (PUT, extended("select put($1, $2)", "who", "a") + SYNC),
        (PUT + getter("login()", "put('who', 'a')"), "select login()"),
        (
            plpgsql(
                "put(k text) returns void", "begin execute format('set local app.%I = a', k); end"
            ),
            "select put('who')",
        ),
    ],
    ids=["constant", "bound", "in code", "dynamic"],
)
def test_it_is_undefined_after_a_helper_has_set_it_locally(cistern, direct, setup, setting):
    steps = by("a", setting) + by("b", "select get('who')")
    compare(cistern, direct, PREFIXED + setup, steps, user="alice")


def test_a_getter_that_has_to_be_looked_up_is_followed(cistern, direct):
    pooler = cistern(default_pool_size=1)
    other, client = pooler.client(), pooler.client()
    other.query("set app.who = a")
    other.query(PREFIXED + "create view v as select get('who')")
    try:
        assert client.query("table v").rows == [(None,)]
    finally:
        direct().query("drop function get cascade")


LENIENT = f"nullif({READ}, '')"


@pytest.mark.parametrize(
    ("definition", "condition"),
    [
        (getter("get(k text)", "nullif(current_setting(k, true), '')"), "get('app.who') is null"),
        (getter("get(k text)", LENIENT), "get('who') is null"),
        (getter("get(k text)", f"coalesce(pg_catalog.{READ}, '')"), "get('who') = ''"),
        (in_sql("get(k text)", f"return {LENIENT}"), "get('who') is null"),
        (WHOLE + getter("app(k text)", "nullif(get('app.' || k), '')"), "app('who') is null"),
        (WHOLE, "nullif(get('app.who'), '') is null"),
        (PREFIXED, "coalesce(public.get('who'), '') = ''"),
        (PREFIXED, "get('other') is null"),
    ],
    ids=["whole", "prefix", "qualified", "standard", "wrapper", "nullif", "coalesce", "other name"],
)
def test_code_that_cannot_tell_costs_no_server(cistern, direct, definition, condition):
    setup = definition + policy(condition)
    requests = ["table t", f"select {condition}"]
    assert servers(after_another_set_it(cistern, direct, setup, *requests)) == 1


@pytest.mark.parametrize("kind", ["whole name", "prefix", "standard body", "wrapper"])
def test_a_policy_that_compares_with_a_constant_costs_no_server(cistern, direct, kind):
    definition, call = GETTERS[kind]
    setup = definition + policy(f"org = 'a' and {call} = 'on'")
    assert servers(after_another_set_it(cistern, direct, setup, "table t")) == 1


@pytest.mark.parametrize(
    "requests",
    [
        ["begin", "set local app.who = a", "table t", "commit"],
        ["begin; set local app.who = a; table t; commit"],
        ["begin", extended("select put($1, $2)", "who", "a") + SYNC, "table t", "commit"],
        ["select put('who', 'a'); table t"],
        ["select * from as_tenant('a')"],
        ["select briefly()"],
    ],
    ids=["set local", "one string", "helper", "helper in one string", "function", "undone"],
)
def test_new_clients_that_set_it_first_share_a_server(cistern, direct, requests):
    function = plpgsql(
        "as_tenant(v text) returns setof t",
        "begin perform put('who', v); return query table t; end",
    )
    function += getter(
        "briefly()", "set_config('app.who', 'a', true) || get('who') || put('who', '')"
    )
    setup = TABLE + PREFIXED + PUT + function + policy("org = get('who')")
    steps = [step for client in "abc" for step in by(client, *requests)]
    assert servers(compare(cistern, direct, setup, steps, user="alice")) == 1
