"""Code that one transaction makes, runs and removes again, as tests and migrations do."""

import pytest

from harness.messages import SYNC, extended
from scripted import by, compare, plpgsql

WHO = "select nullif(current_setting('app.who', true), '')"
ISBN = "select '978-0-393-04002-1'::isbn13"
STATES = {
    "setting": ("set_config('app.who', 'a', false)", WHO),
    "extension's": ("isn_weak(true)", ISBN),
    "seed": ("setseed(0.5)", "select random() = 0.9851677175347999"),
}
SETUP = "create extension isn; create table t (n int); alter table t owner to alice;"


def function(call, head="m() returns void"):
    return f"create or replace function {head} language plpgsql as $$ begin perform {call}; end $$"


PUT = function("set_config('app.' || k, 'a', false)", "m(k text) returns void")
MANY_VIEWS = "".join(f"create view v{number} as select;" for number in range(1010))


def lives(call):
    made, run, drop = function(call), "select m()", "drop function m"
    fired = function(f"{call}; return new", "m() returns trigger")
    trigger = "create trigger m before insert on t for each row execute function m()"
    atomic = f"create procedure m() begin atomic select 1; select {call}; end"
    return {
        "dropped": ["begin", made, run, drop, "commit"],
        "in one string": [f"{made}; {run}; {drop}"],
        "in one batch": [extended(made) + extended(run) + extended(drop) + SYNC],
        "temporary": [f"{made}; {run}; {drop}".replace(" m", " pg_temp.m")],
        "replaced": ["begin", made, run, function("1"), "commit"],
        "renamed": ["begin", made, run, "alter function m rename to n", "commit"],
        "rolled back": ["begin", made, run, "rollback"],
        "failed": [f"{made}; select m(), 1 / (random() * 0)"],
        "trigger": ["begin", fired, trigger, "insert into t values (1)", drop + " cascade", "end"],
        "atomic": [f"{atomic}; call m(); drop procedure m"],
        "view": [f"create view v as select {call}::text; table v; drop view v"],
    }


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("life", lives(""))
def test_its_state_stays_with_its_client(cistern, direct, life, state):
    call, look = STATES[state]
    steps = by("a", *lives(call)[life]) + by("b", look) + by("a", look)
    compare(cistern, direct, SETUP, steps, user="alice")


def test_state_of_code_that_was_made_just_before_reaches_no_other_client(cistern, direct):
    steps = by("a", function("isn_weak(true)"), "begin", "select m()", "drop function m", "commit")
    compare(cistern, direct, SETUP, steps + by("b", ISBN), user="alice", busy=False)


@pytest.mark.parametrize("ending", ["commit", "drop function m; commit"])
def test_new_dynamic_code_keeps_the_setting_that_its_argument_names(cistern, direct, ending):
    made = plpgsql("m(q text) returns void", "begin execute q; end")
    steps = by("a", "begin", made, "select m('set app.who = a')", ending) + by("b", WHO)
    compare(cistern, direct, "", steps + by("a", WHO), user="alice")


def test_its_library_reaches_no_other_client(cistern, direct):
    made = plpgsql("m() returns void", "begin load 'auto_explain'; end")
    loaded = "select count(*) > 0 from pg_settings where name like 'auto_explain%'"
    steps = by("a", "begin", made, "select m()", "rollback") + by("b", loaded) + by("a", loaded)
    compare(cistern, direct, "", steps)


@pytest.mark.parametrize(
    "requests",
    [
        ["drop function if exists m", function("setseed(0)"), "insert into t values (1)", "end"],
        [function("setseed(0)"), "rollback"],
        [function("1"), "select m()", "rollback"],
        [PUT, "alter table t enable row level security", "drop policy if exists p on t", "end"],
        [PUT, "select m('who')", "rollback"],
        [MANY_VIEWS, "insert into t values (1)", "drop view v1", "rollback"],
    ],
    ids=["kept", "never run", "harmless", "helper", "helper's test", "large"],
)
def test_other_migrations_pin_nobody(cistern, direct, requests):
    pooler = compare(cistern, direct, SETUP, by("a", "begin", *requests, "select"), user="alice")
    pins = {row["reason"] for row in pooler.show("PIN_COUNTS") if row["total_count"]}
    assert pins <= {"sequence"}
