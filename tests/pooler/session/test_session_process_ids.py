"""A client's process id is the one that it was given at login."""

import pytest

from harness import messages as m
from harness.messages import SYNC, query


def login_pid(client):
    return int.from_bytes(client.key[:4])


@pytest.mark.parametrize(
    "request_",
    [
        query("select pg_backend_pid()"),
        query("SELECT pg_catalog.pg_backend_pid() AS pid;"),
        m.parse("select pg_backend_pid()", "s") + m.describe_statement("s") + m.call("s") + SYNC,
    ],
)
def test_a_lone_call_gives_it(cistern, direct, request_):
    client = cistern().client()
    reply, expected = client.ask(request_), direct().ask(request_)
    assert reply.rows == [(str(login_pid(client)),)]
    assert reply.of("T") == expected.of("T")


def test_in_a_transaction_the_call_gives_the_servers(cistern, backends):
    client = cistern().client()
    client.query("begin")
    assert int(client.value("select pg_backend_pid()")) in backends()


@pytest.mark.parametrize("bound", [False, True])
def test_cancelling_it_reaches_that_client_and_no_other(cistern, gate, bound):
    pooler = cistern(default_pool_size=3)
    target, bystander, tool = (pooler.client(user="alice") for _ in range(3))
    pid = login_pid(target)
    call = m.extended("select pg_cancel_backend($1)", pid) + SYNC
    request = call if bound else query(f"select pg_cancel_backend({pid})")
    bystander.begin(gate.sql)
    gate.wait_for()
    assert tool.ask(request).rows == [("t",)]  # While it is idle.
    target.query("select 1")
    target.begin(gate.sql)
    gate.wait_for(2)
    assert tool.ask(request).rows == [("t",)]
    assert target.reply().error.sqlstate == "57014"
    gate.open()
    bystander.reply().checked()


def test_terminating_it_ends_that_client(cistern):
    pooler = cistern(default_pool_size=1)
    target, tool = pooler.client(user="alice"), pooler.client()
    assert tool.value(f"select pg_terminate_backend({login_pid(target)})") == "t"
    assert target.last_words().error.sqlstate == "57P01"
    assert tool.value(f"select pg_terminate_backend({login_pid(target)})") == "f"


def test_only_a_valid_timeout_lets_it_be_terminated(cistern, direct):
    pooler = cistern()
    target, tool, oracle = pooler.client(), pooler.client(), direct()
    for timeout in ("null", "-1"):
        request = query(f"select pg_terminate_backend({login_pid(target)}, {timeout})")
        assert tool.ask(request).transcript()[-2:] == oracle.ask(request).transcript()[-2:]
        target.query("select 1")
    assert tool.value(f"select pg_terminate_backend({login_pid(target)}, 100)") == "t"
    assert target.last_words().error.sqlstate == "57P01"


def test_the_privileges_are_postgresqls(cistern, direct, cleanup):
    pooler, admin = cistern(), direct()
    cleanup.callback(admin.query, "revoke pg_signal_backend from bob")
    cleanup.callback(admin.query, "grant execute on function pg_cancel_backend to public")

    def outcomes(connect):
        clients = {user: connect(user=user) for user in ["postgres", "alice", "bob"]}
        targets = [connect(user=user) for user in clients]
        targets.append(connect(user="postgres", role="alice"))
        return [
            caller.ask(query(f"select pg_cancel_backend({login_pid(target)})")).transcript()[-2:]
            for caller in clients.values()
            for target in [*targets, caller]
        ]

    for change in [
        "select",
        "grant pg_signal_backend to bob",
        "revoke execute on function pg_cancel_backend from public",
    ]:
        admin.query(change)
        assert outcomes(pooler.client) == outcomes(direct), change
