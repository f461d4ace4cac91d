"""Prepared statements of the extended protocol, on whichever server a client gets."""

import pytest

from harness import messages as m
from harness.messages import FLUSH, SYNC, call, parse, query

FAIL = m.extended("select 1/0")


def batches(*requests):
    return [(request + SYNC, "Z") for request in requests]


CONVERSATIONS = {
    "prepare, describe, run, close": batches(
        parse("select $1::int + 1 as next", "a"),
        m.describe_statement("a"),
        call("a", 1) + call("a", 2),
        m.bind("a", [3], "p") + m.describe_portal("p") + m.execute("p"),
        m.close_statement("a"),
        call("a", 1),
    ),
    "a name is used again after Close": batches(
        parse("select 1", "a") + call("a"),
        m.close_statement("a") + parse("select 2", "a") + call("a"),
        call("a"),
    ),
    "a name is used twice": batches(parse("select 1", "a"), parse("select 2", "a"), call("a")),
    "two names for one text": batches(
        parse("select 1", "a") + parse("select 1", "b"), m.close_statement("a"), call("b")
    ),
    "one text with other parameter types": batches(
        parse("select pg_typeof($1)", "a", [23]) + parse("select pg_typeof($1)", "b", [25]),
        call("a", 1) + call("b", 1),
    ),
    "an unknown name": batches(call("a"), m.describe_statement("a"), m.close_statement("a")),
    "an empty statement": batches(parse("", "a"), m.describe_statement("a") + call("a")),
    "a Parse that fails": batches(
        parse("selec", "a"), call("a"), parse("select 1", "a"), call("a")
    ),
    "a Parse that is skipped": batches(
        FAIL + parse("select 1", "a"), call("a"), parse("select 2", "a"), call("a")
    ),
    "a Close that is skipped": batches(
        parse("select 1", "a"), FAIL + m.close_statement("a"), call("a")
    ),
    "a Bind that is skipped": batches(parse("select 1", "a"), FAIL + call("a"), call("a")),
    "a Parse that is skipped after the error has arrived": [
        (FAIL + FLUSH, "E"),
        *batches(parse("select 1", "a"), call("a"), parse("select 2", "a") + call("a")),
    ],
    "a Parse is skipped while the next batch is under way": [
        (FAIL + parse("select 1", "a") + SYNC + parse("select 2", "a") + call("a") + SYNC, "ZZ"),
        *batches(call("a")),
    ],
    "a skipped Bind, then the same in the next batch": [
        *batches(parse("select 1", "a")),
        (FAIL + call("a") + SYNC + call("a") + SYNC, "ZZ"),
    ],
    "a Parse outlives a rollback": [
        (query("begin"), "Z"),
        *batches(parse("select 1", "a")),
        (query("rollback"), "Z"),
        *batches(call("a")),
    ],
    "a statement in a failed transaction": [
        *batches(parse("select 1", "a") + parse("rollback", "b")),
        (query("begin; select 1/0"), "Z"),
        *batches(call("a"), parse("select 1", "c"), call("b"), call("a"), call("c")),
    ],
    "Parse is answered on Flush": [(parse("select 1", "a") + FLUSH, "1"), *batches(call("a"))],
    "more statements than a server keeps, in one batch": batches(
        b"".join(parse(f"select {n}", f"s{n}") for n in range(8)),
        b"".join(call(f"s{n % 8}") for n in range(20)),
    ),
    "a portal outlives the eviction of its statement": batches(
        b"".join(parse(f"select {n}", f"s{n}") for n in range(8)),
        b"".join(m.bind(f"s{n}", portal=f"p{n}") for n in range(8))
        + b"".join(m.execute(f"p{n}") for n in range(8)),
    ),
    "an eviction that is skipped": batches(
        b"".join(parse(f"select {n}", f"s{n}") for n in range(8)),
        FAIL + b"".join(call(f"s{n}") for n in range(8)),
        b"".join(call(f"s{n}") for n in reversed(range(8))),
    ),
    "DEALLOCATE ALL": [
        *batches(parse("select 1", "a") + call("a")),
        (query("deallocate all"), "Z"),
        *batches(call("a"), parse("select 1", "a") + call("a")),
    ],
    "DISCARD ALL": [
        *batches(parse("select 1", "a") + call("a")),
        (query("discard all"), "Z"),
        *batches(call("a"), parse("select 1", "a") + call("a")),
    ],
    "the unnamed statement is bound after a Sync": batches(
        parse("select $1::int") + m.describe_statement(), call("", 1), call("", 2)
    ),
    "a simple query drops the unnamed statement": [
        *batches(parse("select 1")),
        (query("select 2"), "Z"),
        *batches(call()),
    ],
    "a prepared COPY": [
        *batches(parse("copy t from stdin", "a")),
        (call("a") + SYNC, "G"),
        *batches(m.copy_data(b"1\n") + m.COPY_DONE),
    ],
}


@pytest.mark.parametrize("name", CONVERSATIONS)
@pytest.mark.parametrize("meanwhile", ["a rival uses the server", "the server is replaced"])
def test_replies_match_a_direct_connection(cistern, same_as_direct, meanwhile, name):
    pooler = cistern(default_pool_size=1, max_prepared_statements=3)
    client, rival = pooler.client(), pooler.client()
    rival.ask(parse("select 'rival'", "a"), SYNC).checked()

    def between():
        if meanwhile == "the server is replaced":
            pooler.admin("RECONNECT")
        else:
            assert rival.ask(call("a"), m.extended("select 'too'"), SYNC).rows == [
                ("rival",),
                ("too",),
            ]

    same_as_direct(client, CONVERSATIONS[name], between)


@pytest.mark.parametrize("tracking", ["on", "off"])
@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_clients_share_one_preparation_of_a_text(cistern, mode, tracking):
    pooler = cistern(pool_mode=mode, session_tracking=tracking, default_pool_size=1)
    clients = [pooler.client() for _ in range(3)]
    for number, client in enumerate(clients):
        client.ask(parse("select $1::int", f"name{number}"), SYNC).checked()
    for number, client in enumerate(clients):
        assert client.ask(call(f"name{number}", number), SYNC).rows == [(str(number),)]
    count = "select count(*) from pg_prepared_statements where statement = 'select $1::int'"
    assert clients[0].value(count) == "1"


def test_a_server_keeps_at_most_max_prepared_statements(cistern):
    # With tracking, pg_prepared_statements would list the client's own, as on a direct connection.
    pooler = cistern(default_pool_size=1, max_prepared_statements=5, session_tracking="off")
    client = pooler.client()
    for number in range(20):
        client.ask(parse(f"select {number}", f"s{number}"), call(f"s{number}"), SYNC).checked()
    assert client.value("select count(*) from pg_prepared_statements") == "5"
    assert client.ask(call("s0"), SYNC).rows == [("0",)]


def test_a_fresh_parse_never_meets_the_plan_from_before_a_schema_change(cistern):
    pooler = cistern(default_pool_size=1)
    early, late = pooler.client(), pooler.client()
    early.query("create table t as select 1 a")
    assert early.ask(parse("select * from t", "s"), call("s"), SYNC).rows == [("1",)]
    early.query("alter table t add b int default 2")
    assert late.ask(parse("select * from t", "s"), call("s"), SYNC).checked().rows == [("1", "2")]


def test_the_same_text_under_another_search_path_is_another_statement(cistern):
    pooler = cistern(default_pool_size=1)
    pooler.client().query("create table pg_am as select 'mine' as a")
    paths = {"public, pg_catalog": 1, "pg_catalog": 4}  # With the columns that each finds.
    clients = {pooler.client(search_path=path): width for path, width in paths.items()}
    for client in clients:
        client.ask(parse("select * from pg_am limit 1", "s"), SYNC).checked()
    for client in [*clients] * 2:
        assert len(client.ask(call("s"), SYNC).checked().rows[0]) == clients[client]


def test_a_client_cannot_reach_the_statement_of_another_by_its_name_on_the_server(cistern):
    pooler = cistern(default_pool_size=1)
    owner, other = pooler.client(), pooler.client()
    owner.ask(parse("select 'private'", "s"), call("s"), SYNC).checked()
    name = owner.value("select name from pg_prepared_statements")
    for guess in (name, "s"):
        assert other.ask(call(guess), SYNC).error.sqlstate == "26000"


def test_a_limit_of_zero_passes_names_through_as_pgbouncer_does(cistern):
    pooler = cistern(max_prepared_statements=0, session_tracking="off", default_pool_size=1)
    client = pooler.client()
    client.ask(parse("select 1", "mine"), SYNC).checked()
    assert client.value("select name from pg_prepared_statements") == "mine"


def test_a_bind_after_a_failed_prepare_of_its_name_finds_the_transaction_failed(cistern):
    client = cistern().client()
    client.ask(m.parse("select 1", "one"), m.SYNC).checked()
    assert client.ask(m.query("begin; prepare one as select 2")).error.sqlstate == "42P05"
    assert client.ask(m.call("one"), m.SYNC).error.sqlstate == "25P02"
