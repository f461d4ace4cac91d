"""A temporary table is its client's own, and hides its namesake from that client's statements."""

import pytest

from harness.messages import SYNC, call, parse
from scripted import by, compare

TABLE = "create table t (v text); insert into t values ('real');"
TEMP = "create temp table t (v text)"
PREPARE = parse("delete from t where v <> $1 returning v", "p") + SYNC
WARM_UP = by("b", "create temp table gone () on commit drop")


def delete_all_but(value):
    return call("p", value) + SYNC


@pytest.mark.parametrize(
    "steps",
    [
        by("a", TEMP + " on commit delete rows", PREPARE)
        + by("b", PREPARE, delete_all_but("real"))
        + by("a", delete_all_but("x")),
        by("a", "begin", TEMP + " on commit drop", PREPARE, "commit")
        + by("b", PREPARE, delete_all_but("real"))
        + by("a", "begin", TEMP + " on commit drop", delete_all_but("x"), "commit"),
        WARM_UP + by("a", PREPARE, delete_all_but("real"), TEMP, delete_all_but("x")),
        WARM_UP + by("a", "prepare q as table t", "execute q", TEMP, "execute q"),
        WARM_UP
        + by("a", PREPARE, "begin", "do $$ begin execute 'select 1'; end $$")
        + by("a", delete_all_but("real"), TEMP, delete_all_but("x"), "commit"),
        WARM_UP
        + by("a", "select pg_advisory_lock(1)", PREPARE, "create table u ()")
        + by("a", delete_all_but("real"), TEMP, delete_all_but("x")),
    ],
    ids=["travelling", "dropped at commit", "prepared first", "by SQL", "dynamic SQL", "pinned"],
)
@pytest.mark.parametrize("busy", [False, True])
def test_a_prepared_statement_finds_it_before_its_namesake(cistern, direct, steps, busy):
    compare(cistern, direct, TABLE, steps + by("b", "table t"), busy=busy)


def test_its_defaults_stay_those_of_its_own_schema(cistern, direct):
    setup = "create schema s1; create sequence s1.q; create schema s2; create sequence s2.q start 9"
    table = "create temp table w (id int default nextval('q')) on commit delete rows"
    steps = by("a", "set search_path = s1", table) + by("b", "set search_path = s2", table)
    steps += by("a", "insert into w default values returning id", "select currval('q')")
    steps += by("a", "drop table w") + by("b", "drop table w")
    compare(cistern, direct, setup, steps, busy=False)


@pytest.mark.parametrize(
    "column, pins",
    [
        ("n int default 0 not null", 0),
        ("at timestamptz default now(), ok bool default true", 0),
        ("at timestamptz default '2020-01-01'", 1),
        ("n int default 1 + length('a')", 1),
        ("n int check (abs(n) > 0)", 1),
    ],
)
def test_it_travels_only_if_no_setting_decides_its_meaning(cistern, column, pins):
    pooler = cistern()
    client = pooler.client()
    client.query(f"create temp table w ({column}) on commit delete rows")
    client.query("select")
    assert len(pooler.show("PINS")) == pins
