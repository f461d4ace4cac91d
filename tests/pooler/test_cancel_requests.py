"""A cancel request reaches its own client's query, and no other."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import messages as m
from harness.stand_in import read_opening, relay
from harness.system import wait_until

pytestmark = pytest.mark.threaded

QUERY_CANCELED = "57014"


def is_cancel_request(opening):
    return opening[4:8] == m.cancel_request(b"")[4:8]


@pytest.fixture
def slow_cancels(pg, stand_in):
    """A way to the server on which cancel requests wait until `release` is set."""

    def serve(connection):
        opening = read_opening(connection)
        if is_cancel_request(opening):
            way.arrived.set()
            way.release.wait(60)
        relay(connection, (pg.host, pg.port), opening)

    way = stand_in(serve)
    way.arrived, way.release = threading.Event(), threading.Event()
    yield way
    way.release.set()


@pytest.mark.parametrize("version", [m.PROTOCOL_3_0, m.PROTOCOL_3_2], ids=["3.0", "3.2"])
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_running_query_is_cancelled_though_the_pool_is_full(cistern, gate, mode, version):
    client = cistern(pool_mode=mode, default_pool_size=1).client(version=version)
    client.begin(gate.sql)
    gate.wait_for()
    client.cancel()
    assert client.reply().error.sqlstate == QUERY_CANCELED
    assert client.value("select 1") == "1"


def test_each_request_cancels_its_own_query_whichever_worker_takes_it(cistern, gate):
    pooler = cistern(workers=4)
    clients = [pooler.client() for _ in range(10)]
    for client in clients:
        client.begin(gate.sql)
    gate.wait_for(10)
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(lambda client: client.cancel(), clients[::2]))
    assert [client.reply().error.sqlstate for client in clients[::2]] == [QUERY_CANCELED] * 5
    gate.open()
    assert [client.reply().error for client in clients[1::2]] == [None] * 5


def test_a_request_for_an_idle_client_spares_the_next_user_of_its_server(cistern, gate):
    pooler = cistern(default_pool_size=1)
    idle, busy = pooler.client(), pooler.client()
    idle.query("select 1")
    busy.begin(gate.sql)
    gate.wait_for()
    idle.cancel()
    assert busy.silent()
    gate.open()
    assert busy.reply().error is None
    assert idle.value("select 1") == "1"


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda key: key[:-1] + bytes([key[-1] ^ 0x80]), id="wrong end"),
        pytest.param(lambda key: key[:8], id="only the first eight bytes"),
        pytest.param(lambda key: key + b"more", id="too long"),
    ],
)
def test_a_wrong_key_cancels_nothing(cistern, gate, spoil):
    client = cistern().client(version=m.PROTOCOL_3_2)
    client.begin(gate.sql)
    gate.wait_for()
    client.key = spoil(client.key)
    client.cancel()
    assert client.silent()
    gate.open()
    assert client.reply().error is None


def test_the_server_is_held_until_a_late_cancel_has_landed(cistern, gate, slow_cancels):
    pooler = cistern(databases={"app": {"port": slow_cancels.port}}, default_pool_size=1)
    first, second = pooler.client(), pooler.client()
    first.begin(gate.sql)
    gate.wait_for()
    pooler.dial().send(m.cancel_request(first.key))
    assert slow_cancels.arrived.wait(30)
    gate.open()
    assert first.reply().error is None
    pooler.wait_for("POOLS", database="app", sv_being_canceled=1)

    second.begin("select pg_sleep(0.3)")
    pooler.wait_for("POOLS", database="app", cl_waiting=1)
    slow_cancels.release.set()
    assert second.reply().error is None


def test_a_cancel_that_never_lands_does_not_hold_the_pool_for_ever(cistern, gate, slow_cancels):
    pooler = cistern(
        databases={"app": {"port": slow_cancels.port}}, default_pool_size=1, cancel_wait_timeout=0.3
    )
    client = pooler.client()
    client.begin(gate.sql)
    gate.wait_for()
    [doomed] = gate.waiting()
    client.cancel()
    pooler.wait_for_log("cancel_wait_timeout")
    gate.open()
    client.reply()
    # The request may yet arrive, so that server must serve no one else.
    assert pooler.client().backend_pid() != doomed


def test_libpq_cancels_over_a_unix_socket(cistern, gate, pg):
    pooler = cistern(databases={"app": {"host": pg.dir}})
    connection = pooler.connect(host=str(pooler.dir))
    connection.pgconn.send_query(gate.sql.encode())
    gate.wait_for()
    connection.cancel()
    assert b"user request" in connection.pgconn.get_result().error_message


def test_a_request_may_come_over_tls(cistern, gate, client_tls, authority):
    pooler = cistern(**client_tls)
    client, request = pooler.client(), pooler.dial()
    client.begin(gate.sql)
    gate.wait_for()
    request.start_tls(authority.context())
    request.send(m.cancel_request(client.key))
    assert client.reply().error.sqlstate == QUERY_CANCELED


def test_a_request_needs_no_free_client_slot(cistern, gate):
    client = cistern(max_client_conn=1).client()
    client.begin(gate.sql)
    gate.wait_for()
    client.cancel()
    assert client.reply().error.sqlstate == QUERY_CANCELED


def test_a_stream_of_cancels_never_hits_a_bystander(cistern):
    pooler = cistern(default_pool_size=1, workers=4)
    target, bystander = pooler.client(), pooler.client()
    done = threading.Event()
    outcomes = []

    def repeat(action):
        while not done.is_set():
            action()

    def run_target():
        outcomes.append(target.ask(m.query("select pg_sleep(0.002)")).error)

    def run_bystander():
        bystander.query("select pg_sleep(0.002)")

    with ThreadPoolExecutor(3) as threads:
        jobs = [threads.submit(repeat, job) for job in (run_target, run_bystander, target.cancel)]
        try:
            wait_until(lambda: sum(map(bool, outcomes)) >= 20 or any(j.done() for j in jobs), 60)
        finally:
            done.set()
    for job in jobs:
        job.result()
