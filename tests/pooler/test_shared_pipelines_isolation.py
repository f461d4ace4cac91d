"""Sharing a pipeline shows in no reply, whatever the other clients or the operator do."""

import random
import timeit
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import messages as m
from harness.system import wait_until
from test_shared_pipelines import (
    COUNT,
    COUNTING,
    READ,
    send_together,
    shared_reads,
    shared_replies,
    warm_up,
)

pytestmark = pytest.mark.threaded


@pytest.fixture
def sharing(cistern, direct):
    direct().query("create table turnstile as select 1")
    return lambda **more: cistern(shared_pipelines="on", workers=1, default_pool_size=8, **more)


@pytest.fixture
def pooler(sharing):
    return sharing()


def together(pooler, clients, requests):
    send_together(pooler, clients, requests)
    return [client.reply() for client in clients]


def servers_of(replies):
    return {row[-1] for reply in replies for row in reply.rows}


def is_ever_shared(pooler, sql, after="select"):
    clients = [pooler.client() for _ in range(2)]
    warm_up(pooler)
    for _ in range(20):
        for _ in range(10):
            clients[0].query(sql)
            clients[0].query(after)
        replies = together(pooler, clients, [m.query(sql)] * 2)
        if len(servers_of(reply.checked() for reply in replies)) == 1:
            return True
        for client in clients:
            client.query(after)
    return False


@pytest.mark.parametrize(
    "sql",
    [
        "select ('counter'::regclass).nextval, pg_backend_pid()",
        "select n.pg_advisory_lock_shared, pg_backend_pid() from generate_series(1, 1) n",
        "select U&\"touch\" uescape '!' (), pg_backend_pid()",
        'select count(*), pg_backend_pid() from "pg_prepared_statements"',
    ],
)
def test_another_spelling_does_not_hide_a_write_or_session_state(pooler, direct, sql):
    direct().query(
        "create sequence counter; create function touch() returns int8 return nextval('counter')"
    )
    assert not is_ever_shared(pooler, sql, after="discard all")


def test_a_listed_function_is_not_shared(sharing, direct):
    direct().query("create function enter(turnstile) returns int return 1")
    pooler = sharing(session_state_functions="enter")
    sql = "select t.enter, pg_backend_pid() from turnstile t"
    assert not is_ever_shared(pooler, sql, after="discard all")


def test_nothing_is_shared_where_every_transaction_is_to_end_in_a_reset(sharing):
    assert not is_ever_shared(sharing(server_reset_query_always=1), READ.format(1))


def test_a_setting_that_a_view_changes_stays_with_its_client(pooler, direct):
    direct().query(
        "create view zones as select n, case n when 1 then"
        " set_config('TimeZone', 'Asia/Tokyo', false) end from generate_series(0, 1) n"
    )
    sql = "select current_setting('TimeZone'), z, pg_backend_pid() from zones z where n = {}"
    home = direct().value("show TimeZone")
    mover, other = clients = [pooler.client() for _ in range(2)]
    warm_up(pooler)
    for _ in range(20):
        mover.query(sql.format(0))
    replies = together(pooler, clients, [m.query(sql.format(1)), m.query(sql.format(0))])
    assert shared_reads(pooler) == 0
    assert replies[1].rows[0][0] == home
    assert mover.value("show TimeZone") == mover.parameters["TimeZone"] == "Asia/Tokyo"
    assert other.value("show TimeZone") == other.parameters["TimeZone"] == home


def test_every_client_is_told_of_a_setting_that_the_server_reloads(cistern, new_postgres):
    server = new_postgres()
    pooler = cistern(server=server, shared_pipelines="on", workers=1, default_pool_size=8)
    clients = [pooler.client() for _ in range(3)]
    request = m.query("select current_setting('IntervalStyle'), pg_backend_pid()")
    shared_replies(pooler, clients, [request] * 3, request)
    server.sql("alter system set IntervalStyle = iso_8601")
    server.sql("select pg_reload_conf()")

    def all_see_it():
        seen = [reply.rows[0][0] for reply in together(pooler, clients, [request] * 3)]
        assert [client.parameters["IntervalStyle"] for client in clients] == seen
        return seen == ["iso_8601"] * 3

    wait_until(all_see_it, what="the new setting")


def test_a_notification_for_a_view_reaches_no_other_client(cistern, direct):
    direct().query(
        "create function tune() returns int language plpgsql as 'begin listen news; return 1; end';"
        "create view radio as select tune();"
        "create view shout as select pg_notify('news', '')::text"
    )
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1)
    listener, other = pooler.client(), pooler.client()
    listener.query("select * from radio")
    for _ in range(40):
        assert other.query("select * from shout").kinds == "TDCZ"


def test_a_read_between_an_insert_and_lastval_loses_nothing(pooler, direct):
    direct().query("create table t (n serial)")
    client, other = clients = [pooler.client() for _ in range(2)]
    read = m.query(READ.format(1))
    shared_replies(pooler, clients, [read] * 2, read)
    for _ in range(7):
        pooler.client().query("begin")  # Leaves one server, so the read cannot go elsewhere.
    client.query("insert into t default values")
    client.ask(read).checked()
    assert client.value("select lastval()") == "1"


def test_a_stale_statement_does_not_fail_a_fresh_one(cistern, direct):
    admin = direct()
    admin.query("create table t as select 'a'::text as v")
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=2, server_round_robin=1)
    stale, fresh = clients = [pooler.client() for _ in range(2)]
    prepare, call = m.parse("select v from t", "read") + m.SYNC, m.call("read") + m.SYNC
    for sql in ("begin", "commit"):  # Opens both servers.
        stale.query(sql)
        fresh.query(sql)
    for collation in ["C", "POSIX"] * 3:
        stale.ask(m.close_statement("read"), prepare).checked()
        for _ in range(20):
            stale.ask(call).checked()
        admin.query(f'alter table t alter v type text collate "{collation}"')
        fresh.ask(m.close_statement("read"), prepare).checked()
        assert together(pooler, clients, [call] * 2)[1].checked().rows == [("a",)]


def test_a_request_that_the_pooler_refuses_does_not_hang(sharing):
    pooler = sharing(max_packet_size=500)
    clients = [pooler.client() for _ in range(2)]
    sql = "select length($1::text), pg_backend_pid()"
    small = m.extended(sql, "x") + m.SYNC
    shared_replies(pooler, clients, [small] * 2, small)
    send_together(pooler, clients, [m.extended(sql, "x" * 600) + m.SYNC, small])
    assert clients[1].reply().rows[0][0] == "1"
    assert clients[0].last_words().error.sqlstate == "08P01"


@pytest.fixture
def slow_reader(pooler, backends):
    """A client whose shared read has turned out slow, and the process that runs it."""
    slow, other = clients = [pooler.client() for _ in range(2)]
    fast = m.query(COUNT.format(0))
    shared_replies(pooler, clients, [fast] * 2, fast)
    send_together(pooler, clients, [m.query(COUNT.format(10**12)), fast])
    other.reply()

    def counting_on_its_own():
        linked = {int(row["remote_pid"]) for row in pooler.show("SERVERS") if row["link"]}
        return linked & backends(COUNTING)

    [pid] = wait_until(counting_on_its_own, what="the slow read")
    return slow, pid


def test_a_read_behind_a_migration_runs_the_new_code_as_its_own_client(pooler, direct, backends):
    admin = direct()
    admin.query("create table notes as select unnest('{a,b}'::text[]) as owner")
    admin.query("grant select on notes to alice")
    clients = [pooler.client(user="alice", application_name=name) for name in "ab"]
    read = m.query("select owner, pg_backend_pid() from notes")
    shared_replies(pooler, clients, [read] * 2, read)
    admin.query("""begin; alter table notes enable row level security;
        create policy own on notes using (owner = current_setting('application_name'))""")
    send_together(pooler, clients, [read] * 2)
    blocked = "wait_event_type = 'Lock' and application_name in ('a', 'b')"
    wait_until(lambda: len(backends(blocked)) == 2, what="both reads to wait on their own")
    admin.query("commit")
    assert [[row[0] for row in client.reply().rows] for client in clients] == [["a"], ["b"]]


def test_a_slow_read_whose_session_is_terminated_does_not_run_again(slow_reader, direct):
    client, pid = slow_reader
    direct().query(f"select pg_terminate_backend({pid})")
    assert client.last_words().error.sqlstate == "57P01"


def test_a_slow_read_does_not_prevent_an_upgrade(pooler, slow_reader):
    client, _ = slow_reader
    pooler.upgrade()
    client.cancel()
    assert client.reply().error.sqlstate == "57014"


def test_reads_that_nobody_waits_for_do_not_keep_a_server(pooler, backends):
    clients = [pooler.client() for _ in range(60)]
    fast = m.query(COUNT.format(0))

    def loses_a_server():
        """One slow reply at the end of the training, and these reads are not shared."""
        shared_replies(pooler, clients[:2], [fast] * 2, fast)
        before = backends()
        send_together(pooler, clients, [m.query(COUNT.format(300_000))] * 60)
        assert [client.reply().kinds for client in clients] == ["TDCZ"] * 60
        return before - backends()

    wait_until(loses_a_server, 60, "the pipeline's server to be replaced")


def rows_counted_in_a_millisecond(client):
    """At this machine's best pace."""
    rows = 100_000
    seconds = min(timeit.repeat(lambda: client.query(COUNT.format(rows)), number=1, repeat=10))
    return int(rows / seconds / 1000)


def test_reads_of_a_few_milliseconds_spread_over_the_pool(pooler, direct):
    clients = [pooler.client() for _ in range(24)]
    count = m.query(COUNT.format(max(8000, rows_counted_in_a_millisecond(direct()))))
    shared_replies(pooler, clients[:2], [count] * 2, count)
    for _ in range(3):
        together(pooler, clients, [count] * 24)
    assert all(len(servers_of(together(pooler, clients, [count] * 24))) > 1 for _ in range(5))


@pytest.mark.parametrize("event", ["pause", "reload", "reconnect", "upgrade"])
def test_concurrent_reads_get_the_replies_of_a_direct_connection(cistern, direct, event):
    admin = direct()
    admin.query("create table t as select n, md5(n::text) from generate_series(0, 9) n")
    admin.query("grant select on t to alice")
    pooler = cistern(shared_pipelines="on", default_pool_size=4)
    sql = "select 90 / n, md5, current_user, current_setting('app.tenant') from t where n = {}"
    requests = [m.query(sql.format(n)) for n in range(10)]
    requests += [m.extended(sql.format("$1"), n) + m.SYNC for n in range(10)]
    requests += [m.call("read", n) + m.SYNC for n in [*range(10), "not a number"]]
    states = ["set app.tenant = a", "set app.tenant = b", "set app.tenant = a; set role alice"]

    def begin(client, state):
        client.query(state)
        client.ask(m.parse(sql.format("$1"), "read"), m.SYNC).checked()
        return client

    def expected(state):
        oracle = begin(direct(), state)
        return [oracle.ask(request).transcript() for request in requests]

    def work(number):
        chance = random.Random(number)
        while not finished:
            picks = chance.choices(range(len(requests)), k=3)
            clients[number].send(*(requests[pick] for pick in picks))
            for pick in picks:
                assert clients[number].reply().transcript() == answers[number % 3][pick]
            rounds[number] += 1

    def let_all_work():
        goals = [count + 10 for count in rounds]
        wait_until(
            lambda: any(each.done() for each in running)
            or all(count >= goal for count, goal in zip(rounds, goals)),
            what="every client to get answers",
        )

    events = {
        "pause": lambda: [pooler.admin("PAUSE"), pooler.admin("RESUME")],
        "reload": lambda: [pooler.reload(shared_pipelines=each) for each in ("off", "on")],
        "reconnect": lambda: pooler.admin("RECONNECT"),
        "upgrade": pooler.upgrade,
    }
    answers = [expected(state) for state in states]
    clients = [begin(pooler.client(), states[number % 3]) for number in range(30)]
    finished, rounds = False, [0] * len(clients)
    with ThreadPoolExecutor(len(clients)) as threads:
        running = [threads.submit(work, number) for number in range(len(clients))]
        try:
            for _ in range(3):
                let_all_work()
                events[event]()
            let_all_work()
        finally:
            finished = True
        for each in running:
            each.result()


def test_a_slow_shared_read_ends_when_its_client_vanishes(slow_reader, backends):
    client, _ = slow_reader
    client.vanish()
    wait_until(lambda: not backends(COUNTING))


def test_transaction_timeout_ends_a_shared_read(pooler):
    slow, _ = clients = [pooler.client() for _ in range(2)]
    fast = m.query(COUNT.format(0))
    shared_replies(pooler, clients, [fast] * 2, fast)
    pooler.reload(transaction_timeout=1)  # Only now, as the warm-up holds transactions open.
    send_together(pooler, clients, [m.query(COUNT.format(10**12)), fast])
    assert "transaction timeout" in str(slow.last_words().error)


def test_the_console_counts_shared_reads(pooler):
    clients = [pooler.client() for _ in range(2)]
    assert shared_reads(pooler) == 0
    read = m.query(READ.format(1))
    shared_replies(pooler, clients, [read] * 2, read)
    wait_until(lambda: shared_reads(pooler) >= 2, what="the batch to be counted")
