"""Processes behind one address forward cancel requests to each other."""

import signal

import pytest

from harness import messages as m
from harness.system import free_port, wait_until


def join(poolers, over_tcp=False):
    peers = {
        str(pooler.settings["peer_id"]): {
            "host": pooler.host if over_tcp else pooler.dir,
            "port": pooler.port,
        }
        for pooler in poolers
    }
    for pooler in poolers:
        pooler.peers = peers
        pooler.write_config()
        pooler.start()
    return poolers


@pytest.mark.threaded
@pytest.mark.parametrize("version", [m.PROTOCOL_3_0, m.PROTOCOL_3_2], ids=["3.0", "3.2"])
@pytest.mark.parametrize("over_tcp", [False, True], ids=["unix", "tcp"])
def test_a_request_sent_to_the_wrong_process_is_forwarded(new_pooler, gate, over_tcp, version):
    owner, other = join([new_pooler(peer_id=number) for number in (16383, 2)], over_tcp)
    client = owner.client(version=version)
    client.begin(gate.sql)
    gate.wait_for()
    other.dial().send(m.cancel_request(client.key))
    assert client.reply().error.sqlstate == "57014"
    assert sorted(row["peer_id"] for row in other.show("PEERS")) == [2, 16383]


def test_forwarding_in_a_circle_ends(new_pooler):
    owner = new_pooler(peer_id=1).start()
    confused = new_pooler(peer_id=2)
    confused.peers = {"1": {"host": confused.dir, "port": confused.port}}
    confused.write_config()
    request = confused.start().dial()
    request.send(m.cancel_request(owner.client().key))
    assert request.last_words() == []
    confused.wait_for_log("forwarded too many times")


def test_a_request_for_an_unknown_or_dead_peer_is_dropped(cistern):
    key = cistern(peer_id=1).client().key
    for peers in [{}, {"1": {"host": "127.0.0.1", "port": free_port()}}]:
        pooler = cistern(peer_id=2, peers=peers, cancel_wait_timeout=0.3)
        request = pooler.dial()
        request.send(m.cancel_request(key))
        request.last_words()
        assert pooler.client().value("select 1") == "1"


def test_processes_share_a_port_and_can_be_stopped_in_turn(new_pooler, gate):
    port = free_port()
    first, second = join([new_pooler(peer_id=n, so_reuseport=1, listen_port=port) for n in (1, 2)])
    clients = []

    def both_have_clients():
        clients.append(first.client())
        return all(pooler.show("CLIENTS", database="app") for pooler in (first, second))

    wait_until(both_have_clients)
    for client in clients * 2:
        client.begin(gate.sql)
        gate.wait_for()
        client.cancel()
        assert client.reply().error.sqlstate == "57014"

    first.signal(signal.SIGQUIT)
    assert first.wait() == 0
    assert [second.client().value("select 1") for _ in range(5)] == ["1"] * 5
