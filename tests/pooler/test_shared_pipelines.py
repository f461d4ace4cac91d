"""With shared_pipelines on, short reads share a server and each client gets its own answer."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from harness import messages as m
from harness.system import wait_until

pytestmark = pytest.mark.threaded

# Blocks while the table is locked, and has one fingerprint whatever the number.
READ = "select 100 / {}, pg_backend_pid() from turnstile"
COUNT = "select count(*), pg_backend_pid() from (select generate_series(1, {})) numbers"
COUNTING = "state = 'active' and query like '%1000000000000%'"


@pytest.fixture
def pooler(cistern, direct):
    direct().query("create table turnstile as select 1")
    return cistern(shared_pipelines="on", workers=1, default_pool_size=8)


@contextmanager
def in_one_pass(pooler):
    """What clients send in this block, the pooler reads all at once."""
    pooler.signal(signal.SIGSTOP)
    try:
        threads = [psutil.Process(each.id) for each in psutil.Process(pooler.pid).threads()]
        wait_until(
            lambda: all(thread.status() == psutil.STATUS_STOPPED for thread in threads),
            what="the pooler to stop",
        )
        yield
    finally:
        pooler.signal(signal.SIGCONT)


def send_together(pooler, clients, requests):
    with in_one_pass(pooler):
        for client, request in zip(clients, requests):
            client.send(request)


def warm_up(pooler):
    """Leaves an idle server for each client, so that only sharing can put two on one."""
    for holder in pooler.hold_servers(8):
        holder.query("commit")
        holder.close()


def shared_replies(pooler, clients, requests, training):
    """The replies of a round in which all requests ran on one server.

    A busy machine can make any statement look slow, so this trains and tries until one does.
    """

    def attempt():
        for _ in range(10):
            clients[0].ask(training)
        send_together(pooler, clients, requests)
        replies = [client.reply() for client in clients]
        return len({row[-1] for reply in replies for row in reply.rows}) == 1 and replies

    warm_up(pooler)
    return wait_until(attempt, what="a round on one server")


def shared_reads(pooler):
    return sum(int(row["total_shared_reads"]) for row in pooler.show("WORKERS"))


def until_shared(pooler, clients, requests, training):
    """The replies of a round in which the console has counted all requests as shared."""

    def attempt():
        for _ in range(10):
            clients[0].ask(training)
        before = shared_reads(pooler)
        send_together(pooler, clients, requests)
        replies = [client.reply() for client in clients]
        return shared_reads(pooler) - before == len(clients) and replies

    return wait_until(attempt, what="a round of shared reads")


def simple(number):
    return m.query(READ.format(number))


def unnamed(number):
    return m.extended(READ.format("$1"), number) + m.SYNC


def named(number):
    return m.call("read", number) + m.SYNC


def described(number):
    parse = m.parse(READ.format("$1")) + m.describe_statement()
    return parse + m.bind("", [number]) + m.execute("", 5) + m.FLUSH + m.SYNC


def named_and_described(number):
    return m.describe_statement("read") + named(number)


@pytest.mark.parametrize("request_for", [simple, unnamed, named, described, named_and_described])
def test_each_gets_its_own_rows_or_its_own_error(pooler, direct, request_for):
    clients, oracle = [pooler.client() for _ in range(5)], direct()
    for client in (*clients, oracle):
        client.ask(m.parse(READ.format("$1"), "read"), m.SYNC).checked()
    requests = [request_for(number) for number in (1, 2, 0, 4, 5)]
    replies = shared_replies(pooler, clients, requests, request_for(1))
    assert [reply.kinds for reply in replies] == [oracle.ask(each).kinds for each in requests]
    assert [[row[0] for row in reply.rows] for reply in replies] == [
        ["100"],
        ["50"],
        [],
        ["25"],
        ["20"],
    ]
    assert replies[2].error.sqlstate == "22012"


def test_the_unnamed_statement_is_still_the_clients_own(pooler):
    clients = [pooler.client() for _ in range(2)]
    sql = "select {} + $1::int, pg_backend_pid()"
    requests = [m.extended(sql.format(base), 0) + m.SYNC for base in (10, 20)]
    shared_replies(pooler, clients, requests, requests[0])
    assert [client.ask(m.call("", 1), m.SYNC).rows[0][0] for client in clients] == ["11", "21"]


def test_clients_with_other_settings_do_not_share(pooler):
    clients = [pooler.client() for _ in range(4)]
    for client, tenant in zip(clients, "aabb"):
        client.query(f"set app.tenant = {tenant}")
    request = m.query("select current_setting('app.tenant'), pg_backend_pid()")
    shared_replies(pooler, clients[:2], [request] * 2, request)
    send_together(pooler, clients, [request] * 4)
    assert [client.reply().rows[0][0] for client in clients] == list("aabb")


def test_clients_with_other_names_share_and_keep_them(pooler):
    clients = [pooler.client() for _ in range(3)]
    for client, name in zip(clients, "abc"):
        client.query(f"set application_name = {name}")
    replies = shared_replies(pooler, clients, [simple(1)] * 3, simple(1))
    assert [reply.kinds for reply in replies] == ["TDCZ"] * 3
    own_name = m.query("select current_setting('application_name'), pg_backend_pid()")
    for _ in range(10):
        clients[0].ask(own_name)
    send_together(pooler, clients, [own_name] * 3)
    assert [client.reply().rows[0][0] for client in clients] == list("abc")


def test_the_next_client_of_a_shared_server_can_write(cistern, direct):
    direct().query("create table turnstile as select 1")
    pooler = cistern(shared_pipelines="on", workers=1, default_pool_size=1)
    clients = [pooler.client() for _ in range(2)]
    until_shared(pooler, clients, [simple(1)] * 2, simple(1))
    assert clients[0].query("insert into turnstile values (2)").kinds == "CZ"
    assert clients[0].value("show default_transaction_read_only") == "off"


@pytest.mark.parametrize(
    "sql",
    [
        "select touch(), pg_backend_pid()",
        "select pg_sleep(0), pg_backend_pid()",
        "select pg_backend_pid() from turnstile for share",
        "with w as (insert into turnstile values (2)) select pg_backend_pid()",
        "select 1 where false; select pg_backend_pid()",
    ],
)
def test_what_may_write_or_lock_has_a_server_of_its_own(pooler, direct, sql):
    direct().query(
        "create function touch() returns int language sql as 'delete from turnstile where false;"
        " select 1'"
    )
    clients = [pooler.client() for _ in range(4)]
    warm_up(pooler)
    for _ in range(20):
        clients[0].query(sql)
    send_together(pooler, clients, [m.query(sql)] * 4)
    assert len({client.reply().rows[0][-1] for client in clients}) == 4


@pytest.fixture
def behind_a_slow_one(pooler, backends):
    """A client whose shared read is long, and three whose fast reads were queued behind it."""
    slow, *others = clients = [pooler.client() for _ in range(4)]
    fast = m.query(COUNT.format(0))
    shared_replies(pooler, clients, [fast] * 4, fast)
    send_together(pooler, clients, [m.query(COUNT.format(10**12)), fast, fast, fast])
    wait_until(lambda: backends(COUNTING), what="the slow read")
    return slow, others


def test_a_slow_read_holds_nobody_up(behind_a_slow_one):
    slow, others = behind_a_slow_one
    assert [client.reply().kinds for client in others] == ["TDCZ"] * 3
    assert slow.silent()


@pytest.mark.parametrize("ending", ["cancel", "vanish"])
def test_a_slow_read_that_is_given_up_ends_on_the_server(behind_a_slow_one, backends, ending):
    slow, others = behind_a_slow_one
    getattr(slow, ending)()
    if ending == "cancel":
        assert slow.reply().error.sqlstate == "57014"
        assert slow.value("select 7") == "7"
    assert [client.reply().kinds for client in others] == ["TDCZ"] * 3
    wait_until(lambda: not backends(COUNTING), what="the slow read to end")


def test_a_large_reply_for_a_client_that_does_not_read_delays_nobody(pooler):
    deaf, other = clients = [pooler.client() for _ in range(2)]
    sql = "select repeat('x', {}), pg_backend_pid()"
    small = m.query(sql.format(1))
    shared_replies(pooler, clients, [small] * 2, small)
    send_together(pooler, clients, [m.query(sql.format(20_000_000)), small])
    assert other.reply().rows[0][0] == "x"
    assert len(deaf.reply().rows[0][0]) == 20_000_000


def test_answers_stay_with_their_clients_under_load(cistern):
    pooler = cistern(shared_pipelines="on", default_pool_size=3)

    def work(owner):
        with pooler.client() as client:
            client.ask(m.parse("select $1::int", "echo"), m.SYNC).checked()
            for number in range(owner * 1000, owner * 1000 + 150):
                assert client.value(f"select {number}") == str(number)
                assert client.ask(m.call("echo", number), m.SYNC).rows == [(str(number),)]

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(work, range(12)))


def test_by_default_a_crowd_shares_and_a_lone_client_does_not(cistern):
    pooler = cistern(workers=1)
    client = pooler.client()
    for _ in range(100):
        client.query("select 1")
    assert shared_reads(pooler) == 0
    crowd = [pooler.client() for _ in range(60)]

    def has_shared():
        for _ in range(20):
            for number, each in enumerate(crowd):
                each.begin(f"select {number}")
            assert [each.reply().rows for each in crowd] == [[(str(n),)] for n in range(60)]
        return shared_reads(pooler)

    wait_until(has_shared, what="a shared read")
