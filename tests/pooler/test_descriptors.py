"""When descriptors run out, new clients are refused and everything else goes on."""

import psutil
import pytest

from harness import messages as m
from harness.client import ServerError
from harness.system import wait_until


@pytest.fixture
def scarce(new_pooler):
    def start(**settings):
        pooler = new_pooler(max_client_conn=1000, **settings)
        return pooler.start(launcher=["prlimit", "--nofile=100:100"])

    return start


def fill(pooler, **options):
    clients = []
    with pytest.raises(ServerError, match="out of file descriptors"):
        while len(clients) < 100:
            clients.append(pooler.client(**options))
    return clients


def test_new_clients_are_refused_and_the_old_kept(scarce):
    pooler = scarce(default_pool_size=1)
    old = fill(pooler)
    assert len(old) > 20
    assert {client.value("select 1") for client in old} == {"1"}
    process = psutil.Process(pooler.pid)
    descriptors = process.num_fds()
    for client in old[:10]:
        client.close()
    wait_until(lambda: process.num_fds() <= descriptors - 10)
    assert pooler.client().value("select 1") == "1"


def test_old_clients_still_get_new_servers(scarce):
    old = fill(scarce(default_pool_size=4))[:4]
    for client in old:
        client.query("begin")
    assert len({client.backend_pid() for client in old}) == 4


@pytest.mark.threaded
@pytest.mark.parametrize("taken_by", ["clients", "Unix clients", "silent callers", "servers"])
def test_cancels_the_console_and_a_reload_still_work(scarce, gate, taken_by):
    pooler = scarce(default_pool_size=100, tcp_defer_accept=0)
    clients = fill(pooler, address=pooler.socket_path if taken_by == "Unix clients" else None)
    busy = clients[:10]
    for client in busy:
        client.begin(gate.sql)
    gate.wait_for(len(busy))
    if taken_by == "silent callers":
        for address in [pooler.address, pooler.socket_path] * 15:
            pooler.dial(address)
    if taken_by == "servers":
        for client in clients[len(busy) :]:
            client.begin(gate.sql)
        pooler.wait_for_log("could not connect: out of file descriptors")

    for client in busy:
        pooler.dial().send(m.cancel_request(client.key))
    assert {client.reply().error.sqlstate for client in busy} == {"57014"}
    pooler.reload(query_wait_timeout=77)
    assert pooler.show("CONFIG", key="query_wait_timeout", value=77)


def test_a_cancel_may_come_over_tls(scarce, gate, client_tls, authority):
    pooler = scarce(**client_tls)
    client = fill(pooler, tls=authority.context())[0]
    client.begin(gate.sql)
    gate.wait_for()
    canceller = pooler.dial()
    canceller.start_tls(authority.context())
    canceller.send(m.cancel_request(client.key))
    assert client.reply().error.sqlstate == "57014"
