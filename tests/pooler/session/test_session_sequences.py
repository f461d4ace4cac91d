"""currval and lastval give what a direct connection gives, however busy the pool is."""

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
def test_another_client_finds_no_value_in_the_query_that_ends_a_failed_transaction(
    pooler, pipelined
):
    pooler.client().query(INSERT)
    other = pooler.client()
    other.send(*(m.extended(sql) for sql in ["select 1", "begin", "select 1/0"]), SYNC)
    if not pipelined:
        assert other.reply().error.sqlstate == "22012"
        assert other.ask(query("show work_mem; select lastval()")).error.sqlstate == "25P02"
    other.send(query("rollback; select lastval()"))
    if pipelined:
        assert other.reply().error.sqlstate == "22012"
    assert other.reply().transcript()[-2:] == [("E", NOT_YET_DEFINED), ("Z", b"I")]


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


@pytest.mark.parametrize(
    "asking",
    [
        query("select lastval()"),
        query("select * from pg_catalog.lastval()"),
        query("select currval('t_id_seq')"),
        m.extended("select currval($1)", "t_id_seq") + SYNC,
        m.extended("select currval(pg_get_serial_sequence($1, $2))", "t", "id") + SYNC,
        m.parse("select lastval()", "s") + m.describe_statement("s") + m.call("s") + SYNC,
        query("begin; select 1/0") + query("rollback; select lastval()"),
        query("do $$ begin assert lastval() = 1; end $$"),
        query("select lastval(); insert into t default values; select lastval() > 1"),
    ],
)
@pytest.mark.parametrize("cache", [1, 50])
def test_a_first_call_is_right_after_others_have_used_the_server(pooler, direct, asking, cache):
    def play(client, other):
        admin.query(f"alter sequence t_id_seq restart cache {cache}")
        client.query(INSERT)
        client.query("deallocate all")
        other.query(INSERT)
        client.send(asking)
        return [client.reply().transcript() for _ in range(1 + asking.count(b"rollback"))]

    admin = direct()
    assert play(pooler.client(), pooler.client()) == play(direct(), direct())
    assert pooler.show("PINS") == []


def test_an_insert_that_takes_no_number_keeps_the_older_value(pooler, direct):
    direct().query("alter sequence t_id_seq cache 10")
    client, other = pooler.client(), pooler.client()
    client.query(INSERT)
    other.query(INSERT)
    client.query("insert into t values (99)")
    assert client.query("select lastval(), currval('t_id_seq')").rows == [("1", "1")]


def test_a_function_finds_the_value_of_an_earlier_transaction(pooler, direct):
    direct().query("create function last_id() returns int8 return lastval()")
    client, other = pooler.client(), pooler.client()
    pooler.wait_for("CATALOGS", state="current")
    client.query(INSERT)
    other.query(INSERT)
    assert client.value("select last_id()") == "1"
    assert other.value("select last_id()") == "2"
    pooler.wait_for("PINS", 0)


@pytest.mark.parametrize("asking", ["select last_id()", "table latest", "call tell(null)"])
@pytest.mark.parametrize("opening", ["select 1", "begin"])
def test_stored_code_finds_lastval_after_the_hold_is_over(pooler, direct, asking, opening):
    direct().query("""create function last_id() returns int8 return lastval();
        create view latest as select lastval(); grant all on t, t_id_seq, latest to alice;
        create procedure tell(out n int8) language plpgsql as 'begin n := lastval(); end'""")
    client, other = pooler.client(user="alice"), pooler.client(user="alice")
    pooler.wait_for("CATALOGS", state="current")
    client.query(INSERT)
    other.query(INSERT)
    client.query(opening)
    assert client.value(asking) == "1"
    client.query("create temp table gone () on commit drop; commit")
    assert pooler.client(user="alice").ask(query(asking)).error.sqlstate == NOT_YET_DEFINED
    assert other.ask(m.extended(asking), SYNC).checked().rows == [("2",)]
    assert pooler.show("PINS", reason="temp_object") == []


def test_clients_that_take_turns_use_up_one_cache(pooler, direct):
    direct().query("alter sequence t_id_seq cache 100")
    clients = [pooler.client(), pooler.client()]
    for number in range(1, 21):
        clients[number % 2].query(INSERT)
        assert clients[number % 2].value("select lastval()") == str(number)


@pytest.mark.parametrize("opening", ["select 1", "begin"])
@pytest.mark.parametrize("between", ["select set_who('a')", "table latest", "update u set n = 1"])
def test_a_cache_outlasts_code_that_does_not_read_it(cistern, direct, opening, between):
    direct().query("""create table t (id int generated always as identity (cache 100));
        create function set_who(v text) returns text return set_config('app.who', v, false);
        create view latest as select max(id) from t; create table u as select 0 as n;
        create function hook() returns trigger language plpgsql as 'begin return new; end';
        create trigger h before update on u for each row execute function hook()""")
    pooler = cistern(default_pool_size=1)
    clients = [pooler.client(), pooler.client()]
    pooler.wait_for("CATALOGS", state="current")
    for number in range(1, 21):
        for sql in [opening, between, INSERT, "commit"]:
            clients[number % 2].query(sql)
        assert clients[number % 2].value("select lastval()") == str(number)


@pytest.mark.parametrize("through", ["cistern", "direct"])
@pytest.mark.parametrize(
    "move", ["alter schema s1 rename to s2", "create schema s2; alter table s1.t set schema s2"]
)
def test_currval_follows_a_sequence_to_another_schema(cistern, direct, cleanup, move, through):
    admin = direct()
    cleanup.callback(admin.query, "drop schema if exists s1, s2 cascade")
    admin.query("create schema s1; create table s1.t (id serial)")
    pooler = cistern(default_pool_size=1)
    client, other = (pooler.client(options="-c search_path=s1,s2") for _ in range(2))
    pooler.wait_for("CATALOGS", state="current")

    def own_number():
        number = client.query(f"{INSERT} returning id").rows
        other.query(INSERT)
        reply = client.ask(query("select currval('t_id_seq')"))
        assert reply.error or reply.rows == number
        return not reply.error

    assert own_number()
    (admin if through == "direct" else other).query(move)
    assert own_number() or through == "direct"
    wait_until(own_number)


@pytest.mark.parametrize(
    "sql",
    [
        "select currval('u')",
        "select currval(null)",
        "select currval(case when currval('u') > 0 then 't_id_seq' end)",
        "select id from t where id = currval('t_id_seq')",
    ],
)
def test_currval_beside_a_cache_gives_only_the_clients_own(pooler, direct, sql):
    def play(client, other):
        admin.query("truncate t; alter sequence t_id_seq restart cache 10")
        client.query(INSERT)
        other.query(f"{INSERT}; select nextval('u')")
        reply = client.ask(query(sql))
        return reply.transcript(), str(reply.error)

    admin = direct()
    admin.query("create sequence u")
    assert play(pooler.client(), pooler.client()) == play(direct(), direct())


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
