"""Code that reads a custom setting before it sets it finds it undefined, whoever else set it."""

import pytest

from harness.messages import SYNC, close_statement, extended, query
from scripted import by, compare, plpgsql

WHO = "current_setting('app.who', true)"
CODE = (
    plpgsql("who() returns text", f"begin return {WHO}; end")
    + plpgsql("set_who(v text) returns text", "begin return set_config('app.who', v, true); end")
    + plpgsql("get(k text) returns text", "begin return current_setting(k, true); end")
    + plpgsql("put(k text, v text) returns text", "begin return set_config(k, v, true); end")
    + plpgsql("login() returns text", "begin return put('app.who', 'b'); end")
    + "create table t (n int); insert into t values (1); grant all on t to public;"
)
GUARD = "begin if who() is null then perform {}; new.n := 7; end if; return new; end"
TRIGGER = "create trigger guard before insert on t for each row execute function guard();"
READERS = {
    "argument": ("", f"select set_config('app.who', coalesce({WHO}, 'guest'), false)"),
    "bound name": ("", extended("select current_setting($1, true)", "app.who") + SYNC),
    "after a Close": ("", close_statement("old") + extended("select who()") + SYNC),
    "name given to a helper": ("", "select get('app.who')"),
    "name bound for a helper": ("", extended("select get($1)", "app.who") + SYNC),
    "helper in code": (
        plpgsql("f() returns text", "begin return get('app.who'); end"),
        "select f()",
    ),
    "argument in code": (
        plpgsql(
            "f() returns text",
            f"begin return set_config('app.who', coalesce({WHO}, 'guest'), true); end",
        ),
        "select f()",
    ),
    "reader, then setter": (
        plpgsql("guard() returns trigger", GUARD.format("set_who('in')")) + TRIGGER,
        "insert into t values (1) returning n",
    ),
    "reader, then set_config": (
        plpgsql("guard() returns trigger", GUARD.format("set_config('app.who', 'in', true)"))
        + TRIGGER,
        "insert into t values (1) returning n",
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_it_is_undefined(cistern, direct, reader):
    setup, sql = READERS[reader]
    steps = by("b", "set app.who = b") + by("a", sql)
    compare(cistern, direct, CODE + setup, steps, user="alice")


@pytest.mark.parametrize("first", ["show transaction_isolation", "set constraints all deferred"])
def test_it_is_undefined_after_what_is_no_query(cistern, direct, first):
    steps = by("b", "set app.who = b") + by("a", "begin", first, "select who()", "commit")
    compare(cistern, direct, CODE, steps, user="alice")


@pytest.mark.parametrize("end", ["commit", "rollback"])
@pytest.mark.parametrize(
    "protocol", [str, lambda sql: extended(sql) + SYNC], ids=["simple", "bind"]
)
@pytest.mark.parametrize(
    "first",
    [
        "set work_mem = '7MB'",
        "set session app.other = 'o'",
        "set search_path = public, s1",
        "set role pg_monitor",
        "set session characteristics as transaction read only",
    ],
)
def test_a_plain_set_moves_with_its_transaction(cistern, direct, first, protocol, end):
    names = ["work_mem", "app.other", "search_path", "role", "default_transaction_read_only"]
    show = "select " + ", ".join(f"current_setting('{name}', true)" for name in names)
    opening = map(protocol, ["begin", first, "select who()", show, end])
    steps = by("b", "set app.who = b") + by("a", *opening, show) + by("b", show, "select who()")
    compare(cistern, direct, CODE, steps)


def test_it_is_undefined_for_a_client_that_listens(cistern, direct):
    direct().query(CODE)
    pooler = cistern(default_pool_size=2)
    other, client = pooler.client(), pooler.client()
    client.query("listen news")
    other.query("set app.who = b")
    client.query("begin")
    direct().query("notify news, 'during'")
    reply = client.query("select who(), array(select pg_listening_channels())")
    assert (reply.rows, reply.kinds) == ([(None, "{news}")], "TDCZ")
    client.begin("commit")
    assert b"during" in client.reply("A").of("A")[0].body


def test_a_listener_whose_transaction_has_moved_can_stop_listening(cistern, direct):
    steps = by("a", "listen news") + by("b", "set app.who = b")
    steps += by("a", "begin", "select who()", "unlisten news", "commit")
    compare(cistern, direct, CODE, steps + by("a", "select pg_listening_channels()"))


def test_an_earlier_transactions_set_outlasts_the_move(cistern, direct):
    first = query("set work_mem = '7MB'") + query("begin") + query("set local app.other = 'o'")
    pooler = cistern(default_pool_size=1)
    other, client = pooler.client(), pooler.client()
    other.query("set app.who = b")
    client.send(first + query(f"select {WHO}") + query("rollback"))
    assert [client.reply().error for _ in range(5)] == [None] * 5
    assert client.value("show work_mem") == "7MB"


@pytest.mark.parametrize(
    "setting",
    [
        "select put('app.who', 'b')",
        extended("select put($1, $2)", "app.who", "b") + SYNC,
        "select login()",
    ],
    ids=["constant", "bound", "in code"],
)
def test_it_is_undefined_after_a_helper_has_set_it(cistern, direct, setting):
    compare(cistern, direct, CODE, by("b", setting) + by("a", f"select {WHO}"), user="alice")


@pytest.mark.parametrize(
    "body",
    [
        "perform set_who('a'); return who()",
        "perform put('app.who', 'a'); return get('app.who')",
        "return coalesce(nullif(get('app.who'), ''), 'guest') || put('app.who', 'a')",
        "set local app.who = a; perform who(); return set_config('app.done', 'yes', true)",
        f"return set_config('app.who', coalesce(nullif({WHO}, ''), 'guest'), true)",
    ],
)
def test_code_that_cannot_tell_costs_no_server(cistern, direct, body):
    setup = CODE + plpgsql("f() returns text", f"begin {body}; end")
    pooler = compare(cistern, direct, setup, [(who, "select f()") for who in "abc"])
    assert pooler.log().count("new connection to server") == 1


def policy(condition):
    return f"""{CODE} alter table t enable row level security;
        create policy p on t using ({condition}) with check ({condition});"""


SET_THEN_READ = by("b", "set app.who = b") + by("a", "table t")


@pytest.mark.parametrize(
    "condition",
    [
        "n = current_setting('app.who'::varchar, true)::int",
        f"not (n = 2 or {WHO} = 'on')",
        f"n = 2 or {WHO} = ''",
        f"n = 2 or {WHO} <> 'on'",
        f"({WHO} = 'on') is null",
        f"{WHO} = 'on' or {WHO} is null",
        "current_setting('app.who') = 'on'",
    ],
)
def test_a_policy_that_can_tell_finds_it_undefined(cistern, direct, condition):
    compare(cistern, direct, policy(condition), SET_THEN_READ, user="alice")


@pytest.mark.parametrize(
    "condition", [f"n = 1 or {WHO} = 'on'", f"n = 2 or n = 1 and 'on' = {WHO}"]
)
def test_a_policy_that_cannot_tell_costs_no_server(cistern, direct, condition):
    pooler = compare(cistern, direct, policy(condition), SET_THEN_READ, user="alice")
    assert pooler.log().count("new connection to server") == 1


def test_a_check_constraint_can_tell(cistern, direct):
    setup = CODE + f"alter table t add check ({WHO} = 'on');"
    compare(cistern, direct, setup, by("b", "set app.who = b") + by("a", "update t set n = 2"))
