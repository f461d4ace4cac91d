"""A RESET in stored code returns to the value that its client gave at startup."""

import pytest

from harness.messages import SYNC, extended, query
from scripted import compare, plpgsql

STARTUP = "-c search_path=s1 -c work_mem=5MB -c app.tenant=acme -c role=alice"
SHOW = "select origin, current_user, current_setting('work_mem') from item"
TENANT = "show app.tenant"
TABLES = """create schema s1; create table s1.item as select 's1' as origin;
    create table public.item as select 'public' as origin;
    grant usage on schema s1 to public; grant select on s1.item, public.item to public;"""
RESETS = [
    "set search_path = public; reset search_path",
    "reset work_mem",
    "set local work_mem to default",
    "perform set_config('work_mem', null, true)",
    "perform set_config('work_mem', null, false)",
    "set role bob; reset role",
    "reset all",
    "execute 'reset work_mem'",
    "if false then reset all; reset role; end if",
]
PROTOCOLS = {"simple": query, "bind": lambda sql: extended(sql) + SYNC}


@pytest.fixture
def play(cistern, direct):
    def play(code, requests):
        setup = TABLES + plpgsql("f() returns void", f"begin {code}; end")
        steps = [("a", request) for request in requests]
        compare(cistern, direct, setup, steps, options=STARTUP)

    return play


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("code", RESETS)
def test_the_rest_of_its_transaction_has_it(play, code, protocol):
    call = "select public.f()"
    requests = ["set work_mem = '6MB'", "begin", call, SHOW, "commit", SHOW]
    requests += ["begin", "savepoint s", call, "release s", SHOW, call, SHOW, "rollback", SHOW]
    play(code, map(PROTOCOLS[protocol], [*requests, TENANT]))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "calling",
    [
        ["select public.f()", "commit and chain"],
        ["declare c cursor for select public.f()", "fetch c"],
        ["savepoint s", "select public.f()", "savepoint t", SHOW, "rollback to t"],
        ["set session authorization bob", "select public.f()"],
    ],
    ids=["chain", "cursor", "savepoint", "authorization"],
)
def test_so_has_whatever_follows_on_that_server(play, calling, protocol):
    code = "reset all; if session_user <> 'bob' then reset role; end if"
    play(code, map(PROTOCOLS[protocol], ["begin", *calling, SHOW, "commit", SHOW]))


def test_a_setting_that_code_only_could_have_reset_keeps_its_value(play):
    code = "if false then reset app.tenant; end if; set local app.tenant = ''"
    play(code, ["set app.tenant = other", "begin", "select public.f()", TENANT, "commit", TENANT])


@pytest.mark.parametrize("code", RESETS)
def test_the_rest_of_its_batch_has_it(play, code):
    play(code, [extended("select public.f()") + extended(SHOW) + SYNC, SHOW])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("end", ["rollback to s", "rollback and chain"])
def test_a_transaction_that_it_failed_can_go_on(play, end, protocol):
    requests = ["begin", "savepoint s", "select public.f()", SHOW, end, SHOW, "commit"]
    requests += ["begin", "savepoint s", "select public.f()", end, SHOW, "commit"]
    play("reset all; perform 1/0", map(PROTOCOLS[protocol], requests))


@pytest.mark.parametrize(
    "choice",
    ["SET ROLE NONE", "set local role = 'none'", "select set_config('role', 'none', true)"],
)
def test_a_client_that_wants_no_role_gets_none(play, choice):
    requests = ["begin", choice, "select public.f()", SHOW, "commit"]
    play("if false then reset role; end if", requests + ["begin", *requests[2:]])


def test_nor_does_one_whose_function_wants_none(play):
    code = "if false then reset role; end if; set role none"
    play(code, ["begin", "select public.f()", SHOW, "commit", SHOW])


def test_a_pipelined_transaction_has_it(cistern, direct):
    direct().query(plpgsql("f() returns void", "begin reset work_mem; end"))
    pooler = cistern()
    client = pooler.client(options="-c work_mem=5MB")
    pooler.wait_for("CATALOGS", state="current")
    client.send(query("select f()"), query("show work_mem"))
    assert [client.reply().rows for _ in range(2)] == [[("",)], [("5MB",)]]
