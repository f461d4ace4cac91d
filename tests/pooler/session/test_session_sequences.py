"""currval and lastval give a client's own value or an error, never another client's."""

import pytest

from harness import messages as m
from harness.messages import SYNC, query
from harness.system import wait_until

NOT_YET_DEFINED = "55000"
INSERT = "insert into t default values"


@pytest.fixture
def pooler(cistern, direct):
    admin = direct()
    admin.query("create table t (id serial)")
    admin.query("create function next() returns int8 return nextval('t_id_seq')")
    return cistern(default_pool_size=1)


def test_another_client_finds_no_value(pooler):
    owner = pooler.client()
    for advance in [INSERT, "select nextval('t_id_seq')", "select next()"]:
        for request in [
            query("select lastval()"),
            m.extended("select currval('t_id_seq')") + SYNC,
            m.extended("select 1") + m.extended("select lastval()") + SYNC,
            query("do $$ begin perform lastval(); end $$"),
            query("prepare p as select lastval(); execute p"),
        ]:
            owner.query(advance)
            with pooler.client() as other:
                assert other.ask(request).error.sqlstate == NOT_YET_DEFINED


def test_another_client_finds_no_value_after_a_failed_transaction_in_a_pipeline(pooler):
    pooler.client().query(INSERT)
    other = pooler.client()
    other.send(query("select 1"), query("begin; select 1/0"), query("rollback; select lastval()"))
    assert [other.reply() for _ in range(3)][-1].error.sqlstate == NOT_YET_DEFINED


@pytest.mark.parametrize("pipelined", [False, True])
def test_another_client_gets_no_value_where_it_cannot_be_discarded(pooler, pipelined):
    pooler.client().query(INSERT)
    other = pooler.client()
    other.send(*(m.extended(sql) for sql in ["select 1", "begin", "select 1/0"]), SYNC)
    if not pipelined:
        assert other.reply().error.sqlstate == "22012"
        assert other.ask(query("show work_mem; select lastval()")).error.sqlstate == "25P02"
    other.send(query("rollback; select lastval()"))
    if pipelined:
        assert other.reply().error.sqlstate == "22012"
    assert other.last_words().error.sqlstate == "0A000"


@pytest.mark.parametrize(
    "asking",
    [
        [query("select lastval()")],
        [m.extended("select 1") + m.extended("select lastval()") + SYNC],
        [query("begin; select 1/0"), query("rollback; select lastval()")],
    ],
    ids=["simple", "extended", "after a failed transaction"],
)
def test_another_client_finds_no_value_after_an_insert_that_is_skipped(pooler, asking):
    pooler.client().query(INSERT)
    other = pooler.client()
    other.send(m.extended("select 1/0") + m.extended(INSERT) + SYNC + b"".join(asking))
    assert other.reply().error.sqlstate == "22012"
    assert ("E", NOT_YET_DEFINED) in [other.reply() for _ in asking][-1].transcript()


@pytest.mark.parametrize(
    "failure", [query("select 1/0"), m.extended("select 1/0") + SYNC], ids=["simple", "extended"]
)
def test_the_value_outlasts_an_error_in_an_earlier_batch_of_its_pipeline(pooler, failure):
    client = pooler.client()
    assert client.ask(failure + query(INSERT)).error.sqlstate == "22012"
    client.reply().checked()
    assert client.value("select lastval()") == "1"


def test_a_transaction_has_its_own_value_however_it_got_it(pooler):
    client = pooler.client()
    for sql in ["begin isolation level serializable", "select next()"]:
        client.ask(m.extended(sql), SYNC).checked()
    assert client.value("select lastval()") == "1"


def test_the_value_outlasts_the_transaction_until_another_client_uses_the_server(pooler):
    client, other = pooler.client(), pooler.client()
    client.query(INSERT)
    assert client.value("select currval('t_id_seq')") == "1"
    other.query(INSERT)
    assert client.ask(query("select currval('t_id_seq')")).error.sqlstate == NOT_YET_DEFINED


def test_a_client_that_uses_lastval_keeps_its_server_for_a_moment(pooler):
    client, other = pooler.client(), pooler.client()
    client.query(f"{INSERT}; select lastval()")
    client.query(INSERT)
    other.query(INSERT)  # Once the moment has passed.
    counts = [list(row.values()) for row in pooler.show("PIN_COUNTS", database="app")]
    assert {reason: n for _, reason, n in counts if n} == {"sequence": 1}


def open_two_servers(pooler):
    clients = pooler.hold_servers(2)
    for client in clients:
        client.query("commit")
    pooler.wait_for("SERVERS", 2, state="idle")
    return clients


def test_a_first_lastval_finds_its_server_after_other_transactions(cistern, direct):
    direct().query("create table t (id serial)")
    client, _ = open_two_servers(cistern(default_pool_size=2, server_round_robin=1))
    client.query(INSERT)
    client.ask(m.parse("select lastval()", "last"), SYNC).checked()
    assert client.ask(m.call("last"), SYNC).checked().rows == [("1",)]


def test_others_take_another_idle_server_than_the_one_with_a_new_value(cistern, direct):
    direct().query("create table t (id serial)")
    pooler = cistern(default_pool_size=2)
    other, _ = open_two_servers(pooler)

    def first_lastval_is_right():
        with pooler.client() as client:
            inserted = client.query(f"{INSERT} returning id").rows
            pooler.wait_for("SERVERS", 2, state="idle")
            other.query("select 1")
            return client.ask(query("select lastval()")).rows == inserted

    wait_until(first_lastval_is_right)  # The preference lapses if the machine stalls.
    assert not any(list(row.values())[-1] for row in pooler.show("PIN_COUNTS", database="app"))
