"""Code that reads a custom setting before it sets it finds it undefined, whoever else set it."""

import pytest

from harness.messages import SYNC, extended
from scripted import by, compare, plpgsql

WHO = "current_setting('app.who', true)"
CODE = (
    plpgsql("who() returns text", f"begin return {WHO}; end")
    + plpgsql("set_who(v text) returns text", "begin return set_config('app.who', v, true); end")
    + "create table t (n int); insert into t values (1); grant all on t to public;"
)
GUARD = "begin if who() is null then perform {}; new.n := 7; end if; return new; end"
TRIGGER = "create trigger guard before insert on t for each row execute function guard();"
READERS = {
    "argument": ("", f"select set_config('app.who', coalesce({WHO}, 'guest'), false)"),
    "bound name": ("", extended("select current_setting($1, true)", "app.who") + SYNC),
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


@pytest.mark.parametrize(
    "body",
    [
        "perform set_who('a'); return who()",
        "set local app.who = a; perform who(); return set_config('app.done', 'yes', true)",
        f"return set_config('app.who', coalesce(nullif({WHO}, ''), 'guest'), true)",
    ],
)
def test_code_that_cannot_tell_costs_no_server(cistern, direct, body):
    setup = CODE + plpgsql("f() returns text", f"begin {body}; end")
    pooler = compare(cistern, direct, setup, [(who, "select f()") for who in "abc"])
    assert pooler.log().count("new connection to server") == 1
